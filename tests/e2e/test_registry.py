"""Plugins in a real OCI registry."""

import json
import shutil
from hashlib import sha256
from itertools import repeat
from pathlib import Path

import pytest

from lab.process import tool
from lab.registry import PASSWORD, USER, Registry
from lab.rollout import document, pool
from lab.runs import REPOSITORY
from lab.sigstore import ISSUER, Sigstore, identity_token
from lab.stub import Stream

COMPONENT = REPOSITORY / "host/builtin/webhook.wasm"
DIGEST = f"sha256:{sha256(COMPONENT.read_bytes()).hexdigest()}"


@pytest.fixture
def registry(workdir, tmp_path):
    """Starts a registry. The user is logged in to it, and has pulled nothing yet."""
    shared, own = Path(workdir.env["XDG_CACHE_HOME"]) / "noderoll", tmp_path / "cache/noderoll"
    own.mkdir(parents=True)
    (own / "compiled").symlink_to(shared / "compiled")
    workdir.env["XDG_CACHE_HOME"] = str(own.parent)
    registry = Registry(tmp_path)
    registry.log_in(tmp_path)
    yield registry
    registry.stop()


@pytest.fixture
def name(registry):
    return f"{registry.address}/team/chat:v1"


@pytest.fixture
def pin(workdir, name):
    return workdir.run(f"plugin push {COMPONENT} oci://{name}").expect(0).stdout.strip()


def oras(workdir, command):
    return workdir.run(f"{command} --plain-http", tool("oras")).expect(0).stdout


def load(workdir, source, **settings):
    """Loads the plugin by running `plan` on a rollout file that names it."""
    plugins = {"chat": {"source": source, **settings}}
    spec = {"hooks": [{"plugin": "chat"}], "plugins": plugins}
    workdir.write("rollout.json", json.dumps(document([pool("a")], spec)))
    return workdir.run("plan -f rollout.json")


def test_oras_reads_what_was_pushed_as_a_wasm_artifact(workdir, name, pin):
    manifest = json.loads(oras(workdir, f"manifest fetch {name}"))
    config = json.loads(oras(workdir, f"manifest fetch-config {name}"))
    oras(workdir, f"pull {name}")

    assert pin == f"oci://{name}@{oras(workdir, f'resolve {name}').strip()}"
    assert manifest["mediaType"] == "application/vnd.oci.image.manifest.v1+json"
    assert manifest["config"]["mediaType"] == "application/vnd.wasm.config.v0+json"
    assert [(it["mediaType"], it["digest"]) for it in manifest["layers"]] == [
        ("application/wasm", DIGEST)
    ]
    assert (config["architecture"], config["os"]) == ("wasm", "wasip2")
    assert config["layerDigests"] == [DIGEST]
    assert "noderoll:plugin/hook@1.1.0" in config["component"]["exports"]
    assert (workdir.folder / "plugin.wasm").read_bytes() == COMPONENT.read_bytes()
    assert workdir.run(f"plugin push {COMPONENT} oci://{name}").stdout.strip() == pin


def test_what_oras_pushed_is_pulled_if_it_is_a_component(workdir, name):
    shutil.copy(COMPONENT, workdir.folder / "a.wasm")
    oras(workdir, f"push {name} a.wasm")
    assert workdir.run(f"plugin pull oci://{name}").expect(1).says("not a WebAssembly artifact")

    oras(workdir, f"push {name} a.wasm:application/wasm")
    workdir.run(f"plugin pull oci://{name} --save b.wasm").expect(0)
    assert (workdir.folder / "b.wasm").read_bytes() == COMPONENT.read_bytes()


def test_an_unpinned_source_is_refused_with_its_pin(workdir, registry, name, pin):
    run = load(workdir, f"oci://{name}").expect(2)
    assert run.says("spec.plugins.chat.source", "not pinned")
    assert pin in run.stderr

    registry.stop()
    assert load(workdir, f"oci://{name}").expect(2).says("not pinned", "could not be looked up")


@pytest.mark.parametrize("part", ["manifest", "component"])
def test_bytes_that_do_not_match_the_pinned_digest_are_neither_used_nor_cached(
    workdir, registry, pin, part
):
    stored = registry.blob(pin.split("@")[1] if part == "manifest" else DIGEST)
    right = stored.read_bytes()
    # The changed manifest or component is still valid, so only its digest can reveal the change.
    wrong = right.replace(b"plugin.wasm", b"plugin.masw").replace(b"processed-by", b"processed-BY")
    assert wrong != right
    stored.write_bytes(wrong)

    assert load(workdir, pin).expect(2).says("does not match its digest")

    stored.write_bytes(right)
    assert workdir.run(f"plugin inspect {pin}").expect(0).says(DIGEST)


def test_a_damaged_cache_is_not_used(workdir, registry, pin, tmp_path):
    workdir.run(f"plugin pull {pin}").expect(0)
    kept = tmp_path / "cache/noderoll/pulled" / DIGEST.removeprefix("sha256:")
    shutil.copy(REPOSITORY / "host/builtin/sim.wasm", kept)

    assert workdir.run(f"plugin inspect {pin}").expect(0).says(DIGEST)
    assert kept.read_bytes() == COMPONENT.read_bytes()


def test_credentials_come_from_docker_and_its_helpers(workdir, registry, pin, tmp_path):
    registry.log_in(tmp_path, password="wrong")
    assert workdir.run(f"plugin pull {pin}").expect(1).says("refused", "docker login")
    config = tmp_path / ".docker/config.json"
    config.unlink()
    assert workdir.run(f"plugin pull {pin}").expect(1).says("needs a login")
    assert (
        workdir.run(f"plugin push {COMPONENT} {pin.split('@')[0]}").expect(1).says("needs a login")
    )

    config.write_text(json.dumps({"credHelpers": {registry.address: "lab"}}))
    answer = json.dumps({"Username": USER, "Secret": PASSWORD})
    workdir.write("docker-credential-lab", f"#!/bin/sh\nread -r server\necho '{answer}'\n")
    (workdir.folder / "docker-credential-lab").chmod(0o755)
    workdir.run(f"plugin pull {pin}", PATH=str(workdir.folder)).expect(0)


def test_a_failed_helper_is_named_and_podmans_login_is_used(workdir, registry, pin, tmp_path):
    config = tmp_path / ".docker/config.json"
    login = config.read_text()
    config.write_text(json.dumps({"credHelpers": {registry.address: "lab"}}))
    workdir.write("docker-credential-lab", "#!/bin/sh\nread -r server\necho it is locked; exit 1\n")
    (workdir.folder / "docker-credential-lab").chmod(0o755)
    assert workdir.run(f"plugin pull {pin}", PATH=str(workdir.folder)).expect(1).says("is locked")

    config.unlink()
    workdir.write("auth.json", login)
    workdir.run(f"plugin pull {pin}", REGISTRY_AUTH_FILE="auth.json").expect(0)


def test_a_file_that_is_not_a_plugin_is_not_pushed(workdir, name):
    workdir.write("notes.wasm", "notes")

    assert workdir.run(f"plugin push notes.wasm oci://{name}").expect(2).says("not a WebAssembly")
    assert workdir.run(f"plugin pull oci://{name}").expect(1).says("manifest unknown")


def test_a_pulled_plugin_serves_a_rollout_offline(lab, workdir, registry, name, pin):
    assert workdir.run(f"plugin pull oci://{name}").expect(0).stdout.strip() == pin
    registry.stop()
    lab.outdated_group("workers", 1)
    chat = lab.serve(lambda _: (200, {}))
    file = lab.rollout(
        pool("workers"),
        hooks=[{"plugin": "chat", "config": {"endpoint": "chat", "events": ["finished"]}}],
        endpoints={"chat": {"url": chat.url}},
        plugins={"chat": {"source": pin, "grants": {"chat": {"write": ["POST /"]}}}},
    )

    env = {"XDG_CACHE_HOME": workdir.env["XDG_CACHE_HOME"]}
    run = lab.start("apply", "-f", file, "--yes", env=env).expect(0)

    lab.assert_rolled(launches=1)
    assert [request.json["type"] for request in chat.requests] == ["finished"]
    assert run.says(f"Plugin chat (hook; {pin}) may write chat: POST /")


def test_a_registry_on_loopback_may_have_tls(lab, workdir, tmp_path):
    registry = Registry(tmp_path, lab.cluster.certificate)
    lab.cleanup.callback(registry.stop)
    registry.log_in(tmp_path)
    source, trust = (
        f"oci://{registry.address}/a:v1",
        {"SSL_CERT_FILE": str(lab.cluster.certificate[0])},
    )

    workdir.run(f"plugin push {COMPONENT} {source}", **trust).expect(0)
    workdir.run(f"plugin pull {source}", **trust).expect(0)
    assert workdir.run(f"plugin pull {source}").expect(1).says("certificate", "SSL_CERT_FILE")


@pytest.mark.parametrize("part", ["manifest", "token", "error"])
def test_an_endless_reply_is_refused_at_its_limit(lab, workdir, part):
    def answer(request):
        if part == "token" and not request.path.startswith("/token"):
            return 401, Stream(headers={"WWW-Authenticate": f'Bearer realm="{server.url}/token"'})
        return 404 if part == "error" else 200, Stream(repeat(b" " * 65536))

    server = lab.serve(answer)

    assert (
        workdir.run(f"plugin pull oci://{server.address}/a:v1").expect(1).says("more than 4096 KiB")
    )


def test_a_token_is_fetched_for_the_repositorys_own_challenge(lab, workdir):
    def answer(request):
        if request.path == "/token?service=lab&scope=repository%3Ateam%2Fa%3Apull":
            return 200, {"access_token": "granted"}
        if request.headers["Authorization"] == "Bearer granted":
            return 404, {"errors": [{"message": "let in, and not found"}]}
        challenge = f'Bearer realm="{server.url}/token",service="lab"'
        return 401, Stream(headers={"WWW-Authenticate": challenge})

    server = lab.serve(answer)

    assert workdir.run(f"plugin pull oci://{server.address}/team/a:v1").expect(1).says("let in")


def cosign(workdir, command):
    return workdir.run(command, tool("cosign"), COSIGN_PASSWORD="").expect(0)


# With these two files, which name no service, cosign contacts nothing but the registry.
OFFLINE = "--yes --signing-config signing.json --trusted-root root.json"
AS_COSIGN_2 = (
    "--yes --new-bundle-format=false --use-signing-config=false --tlog-upload=false "
    "--trusted-root root.json"
)


@pytest.fixture
def keys(workdir):
    for owner in ("author", "stranger"):
        cosign(workdir, f"generate-key-pair --output-key-prefix {owner}")
    cosign(workdir, "signing-config create --out signing.json")
    cosign(workdir, "trusted-root create --out root.json")


@pytest.mark.usefixtures("keys")
@pytest.mark.parametrize("flags", [OFFLINE, AS_COSIGN_2], ids=["bundle", "simple"])
def test_a_plugin_loads_only_with_a_signature_by_a_named_key(workdir, registry, name, pin, flags):
    def refusal(source):
        return load(workdir, source, signedBy=[{"key": "author.pub"}]).expect(2).error

    image = f"{name.removesuffix(':v1')}@{pin.split('@')[1]}"
    assert "spec.plugins.chat.signedBy" in refusal(pin)
    assert "it has no signature" in refusal(pin)
    cosign(workdir, f"sign --key stranger.key {flags} {image}")
    assert "is not signed by the key" in refusal(pin)

    cosign(workdir, f"sign --key author.key {flags} {image}")
    workdir.run(f"plugin pull oci://{name} --key author.pub").expect(0)

    # The signatures are copied to another artifact, as whoever runs the registry could.
    other = workdir.run(f"plugin push {COMPONENT.with_stem('sim')} oci://{name}").stdout.strip()
    signed, forged = (it.split("@")[1].replace(":", "-") for it in (pin, other))
    suffix = ".sig" if flags == AS_COSIGN_2 else ""
    oras(workdir, f"tag {name.removesuffix('v1')}{signed}{suffix} {forged}{suffix}")
    assert "is not signed by" in refusal(other)
    assert "it has no signature" not in refusal(other)

    registry.stop()
    assert "signedBy" not in refusal(pin), "only the hook's missing config is refused"


@pytest.mark.usefixtures("keys")
def test_an_attestation_is_not_taken_for_a_signature(workdir, name, pin):
    workdir.write("scan.json", "{}")
    image = f"{name.removesuffix(':v1')}@{pin.split('@')[1]}"
    cosign(
        workdir,
        "attest --key author.key --predicate scan.json --type https://lab.test/scan "
        f"{OFFLINE} {image}",
    )

    assert workdir.run(f"plugin pull {pin} --key author.pub").expect(1).says("not a signature")
    assert workdir.run(f"plugin pull {pin} --key author.key").expect(1).says("not a public key")


def test_a_keyless_signature_needs_its_identity_issuer_and_root(lab, workdir, name, pin, tmp_path):
    sigstore = Sigstore(tmp_path / "sigstore")
    url = lab.serve(sigstore.answer).url
    workdir.write("root.json", json.dumps(sigstore.trusted_root(url)))
    workdir.write("other.json", json.dumps(Sigstore(tmp_path / "other").trusted_root(url)))
    since = "api-version=1,start-time=2020-01-01T00:00:00Z,operator=lab"
    services = f"--fulcio url={url},{since} --oidc-provider url={url},{since}"
    services += f" --tsa url={url}/timestamp,{since}"
    cosign(workdir, f"signing-config create {services} --tsa-config ANY --out signing.json")
    image = f"{name.removesuffix(':v1')}@{pin.split('@')[1]}"
    cosign(workdir, f"sign --identity-token {identity_token('me@lab.test')} {OFFLINE} {image}")

    def pull(identity="me@lab.test", issuer=ISSUER, root="--trusted-root root.json"):
        return workdir.run(f"plugin pull {pin} --identity {identity} --issuer {issuer} {root}")

    pull().expect(0)
    for wrong in [{"identity": "you@lab.test"}, {"issuer": "https://other.test"}, {"root": ""}]:
        assert pull(**wrong).expect(1).says("is not signed by")
    assert pull(root="--trusted-root other.json").expect(1).says("is not signed by")
