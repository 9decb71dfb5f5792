"""Writing a plugin with an installed noderoll and no checkout of this repository."""

import json
import re
from hashlib import sha256

import pytest
import yaml

from lab.runs import REPOSITORY
from lab.slow_component import slow_component


def test_the_tutorial_leads_to_a_provider_that_passes_and_rolls_a_pool(workdir):
    workdir.install_toolchains()
    page = (REPOSITORY / "docs/tutorial.md").read_text()

    for kind, file, block in re.findall(r"```(console|diff) ?(\S*)\n(.*?)```", page, re.DOTALL):
        if kind == "diff":
            workdir.edit(file, diff_side(block, "-"), diff_side(block, "+"))
            continue
        for command, *shown in (it.splitlines() for it in block.split("$ ")[1:]):
            program, arguments = command.split(" ", 1)
            if program == "cd":
                workdir.cd(arguments)
                continue
            run = workdir.run(arguments).expect(1 if "FAIL" in "".join(shown) else 0)
            assert set(shown) <= set(run.stdout.splitlines())

    assert any(run.says("4 of 4 outdated", "workers: up-to-date") for run in workdir.runs)
    assert "warning" not in "".join(run.stderr for run in workdir.runs)


def diff_side(diff, sign):
    return "".join(f"{line[1:]}\n" for line in diff.splitlines() if line[:1] in (sign, " ", ""))


@pytest.mark.parametrize("role", ["policy", "validator", "hook"])
def test_a_new_rust_project_builds_and_passes(workdir, role):
    workdir.install_toolchains()
    workdir.run(f"plugin new {role} my-{role}").expect(0)
    workdir.cd(f"my-{role}")

    assert "warning" not in workdir.run("plugin build").expect(0).stderr
    assert workdir.run("plugin test").expect(0).says("passed, 0 failed")

    demo = workdir.run("demo -f rollout.yaml --speed 10000", CHAT_URL="http://127.0.0.1:1")
    if role == "hook":
        assert demo.expect(2).says("the demo reaches no real endpoint")
    else:
        assert demo.expect(0).says(f"Plugin my-{role}", "4 of 4 outdated", "workers: up-to-date")


def test_a_panic_is_shown_with_a_backtrace_of_function_names(workdir):
    workdir.install_toolchains()
    workdir.run("plugin new validator crasher").expect(0)
    workdir.cd("crasher")
    workdir.edit("src/lib.rs", "return Ok(Verdict::Pass);", "return first_of(&[]);")
    helper = "fn first_of(all: &[Verdict]) -> Result<Verdict> { Ok(all[0].clone()) }\n"
    workdir.edit("src/lib.rs", "impl Plugin", f"{helper}impl Plugin")

    workdir.run("plugin build --debug").expect(0)

    run = workdir.run("plugin test").expect(1)
    assert re.search(r"panicked at src/lib.rs:\d+:\d+: index out of bounds", run.stdout)
    assert re.search(r"backtrace: crasher::first_of < <crasher::Labelled as .*>::check", run.stdout)


@pytest.mark.parametrize(
    ("lang", "remedy"), [("rust", "rustup target add"), ("python", "pip install")]
)
def test_without_a_toolchain_the_remedy_is_named(workdir, lang, remedy):
    workdir.run(f"plugin new policy mine --lang {lang}").expect(0)

    assert workdir.run("plugin build mine", PATH="/nowhere").expect(1).says("not installed", remedy)
    assert workdir.run("plugin test -f mine/test.yaml").expect(2).says("noderoll plugin build")


def test_a_missing_rust_wasm_target_is_reported(workdir):
    workdir.run("plugin new hook mine").expect(0)
    workdir.write("rustc", "#!/bin/sh\necho /nowhere/lib\n")
    (workdir.folder / "rustc").chmod(0o755)

    run = workdir.run("plugin build mine", PATH=str(workdir.folder)).expect(1)

    assert run.says("lacks the target", "rustup target add wasm32-unknown-unknown")


def test_plugin_new_refuses_an_existing_path_or_an_invalid_name(workdir):
    workdir.write("taken", "mine")

    assert workdir.run("plugin new hook taken").expect(2).says("exists already")
    for name in ("../out", "Mine", "aws"):
        workdir.run(f"plugin new hook {name}").expect(2)
    assert [(it.name, it.read_text()) for it in workdir.folder.iterdir()] == [("taken", "mine")]


def test_inspect_prints_grants_that_can_be_pasted(workdir):
    component = REPOSITORY / "host/builtin/sim.wasm"
    run = workdir.run(f"plugin inspect {component} --config '{{groups: [memory]}}'").expect(0)
    assert run.says(sha256(component.read_bytes()).hexdigest(), "noderoll:plugin/provider@1.1.0")
    assert run.says("The names of the pool's groups")
    grants = yaml.safe_load(run.stdout[run.stdout.index("\ngrants:") :])
    pool = {"name": "a", "provider": {"plugin": "copy", "config": {"groups": ["memory"]}}}
    spec = {"pools": [pool], "plugins": {"copy": {"source": str(component), **grants}}}
    head = {"apiVersion": "noderoll.dev/v1", "kind": "Rollout", "metadata": {"name": "a"}}
    workdir.write("rollout.yaml", yaml.safe_dump({**head, "spec": spec}))

    workdir.run("plugin test").expect(0)

    listed = json.loads(workdir.run("plugin list -f rollout.yaml -o json").expect(0).stdout)
    roles = {it["name"]: it["roles"] for it in listed["plugins"]}
    assert (roles["copy"], roles["health"]) == (["provider"], ["policy", "validator"])


def test_inspect_derives_grants_from_the_pool_and_reports_a_bad_config(workdir):
    def actions(pool):
        run = workdir.run(
            f"plugin inspect aws --config '{{groups: [a]}}' --pool-spec '{pool}' -o json"
        )
        return json.loads(run.expect(0).stdout)["grants"]["aws/autoscaling"]["write"]

    assert "CreateAutoScalingGroup" not in actions("{maxSurge: 2}")
    swap = "{strategy: swap, target: {launchTemplate: {name: a, version: 2}}}"
    assert "CreateAutoScalingGroup" in actions(swap)
    assert workdir.run("plugin inspect sim --config '{groups: 1}'").expect(2).says("config.groups")
    assert workdir.run("plugin inspect awz").expect(2).says("did you mean `aws`?")


NODE = {"kind": "Node", "metadata": {"name": "a"}}
POD = {"kind": "Pod", "metadata": {"namespace": "db", "name": "p"}, "spec": {"nodeName": "a"}}
RULES = {"pods": [{"match": {"namespaces": ["db"]}, "action": "refuse", "reason": "primary"}]}
PROBE = {"probes": [{"endpoint": "shop", "path": "/up"}]}


def run_cases(workdir, plugin, config, *cases):
    workdir.write("objects.yaml", yaml.safe_dump_all([NODE, POD]))
    head = {"apiVersion": "noderoll.dev/v1", "kind": "PluginTest", "plugin": plugin}
    cases = [{"name": "case", "objects": ["objects.yaml"], **case} for case in cases]
    workdir.write("test.yaml", yaml.safe_dump({**head, "config": config, "cases": cases}))
    return workdir.run("plugin test -o json")


def test_each_wrong_answer_fails_its_case(workdir):
    wrong = {
        "answered `pass`, and not `wait`": {"admit": "wait"},
        "answered `0`, and not `2`": {"rank": 2},
        "(primary), and not `refuse` (replica)": {"rule": {"db/p": {"refuse": "replica"}}},
        "for db/p, answered `refuse` (primary), and not `none`": {"rule": {}},
        "the node has no pod `p`": {"rule": {"p": "refuse"}},
        'it sent [], and not ["GET /"]': {"admit": "pass", "requests": ["GET /"]},
    }

    run = run_cases(workdir, "rules", RULES, *({"expect": it} for it in wrong.values()))

    checks = json.loads(run.expect(1).stdout)["checks"]
    for words, check in zip(wrong, checks, strict=True):
        assert words in check["reason"]
    run = run_cases(workdir, "health", PROBE, {"expect": {"admit": "wait"}})
    assert run.expect(1).says("`GET /up` to `shop`, which none of the case's `replies` answers")


def test_a_mistake_in_a_case_is_shown_at_its_field(workdir):
    for field, case in {
        "cases[0].expect": {"expect": {}},
        "cases[0].expect.admit": {"expect": {"admit": "pas"}},
        "cases[0].node": {"node": "b", "expect": {"rank": 0}},
        "cases[0].objects[0]": {"objects": ["gone.yaml"], "expect": {"rank": 0}},
        "cases[0].config.pods": {"config": {"pods": 1}, "expect": {"rank": 0}},
        "cases[0].plugin": {"config": RULES, "expect": {"check": "pass"}},
    }.items():
        assert f"{field}:" in run_cases(workdir, "rules", RULES, case).expect(2).error


def test_replies_can_match_a_query_and_come_in_order(workdir):
    config = {
        "probes": [
            {"endpoint": "shop", "path": path} for path in ("/up?a=1&b=2", "/up?a=2", "/up?a=2")
        ]
    }
    up = {"endpoint": "shop", "request": "GET /up?a=2", "times": 1}
    down = {"endpoint": "shop", "request": "GET /up?a=2", "status": 503}
    first = {"endpoint": "shop", "request": "GET /up?b=2"}
    cases = [
        {"replies": [up, up, down, first], "expect": {"admit": "pass"}},
        {"replies": [up, down, first], "expect": {"admit": {"wait": "503"}}},
    ]

    run_cases(workdir, "health", config, *cases).expect(0)


def test_a_cases_real_exchanges_are_recorded_without_credentials_and_replayed(lab, workdir):
    shop = lab.serve(lambda request: (503, f"closed for {request.headers['Authorization']}"))
    run_cases(workdir, "health", PROBE, {"expect": {"admit": {"wait": "503"}}}).expect(1)
    endpoints = {"shop": {"url": shop.url, "auth": {"bearer": {"env": "TOKEN"}}}}
    workdir.edit("test.yaml", "kind:", f"endpoints: {json.dumps(endpoints)}\nkind:")
    assert workdir.run("plugin test --record test.yaml").expect(2).says("is not a recording")

    workdir.run("plugin test --record shop.json", TOKEN="open-sesame").expect(0)
    workdir.run("plugin test --replay shop.json").expect(0)

    recording = (workdir.folder / "shop.json").read_text()
    assert ("closed for" in recording, "sesame" in recording, len(shop.requests)) == (
        True,
        False,
        1,
    )


@pytest.mark.parametrize(
    ("lang", "own", "helper"),
    [("rust", "src/lib.rs", "sdk/src/lib.rs"), ("python", "app.py", "growth.py")],
)
def test_update_restores_the_sdk_and_loses_nothing(workdir, lang, own, helper):
    workdir.run(f"plugin new provider mine --lang {lang}").expect(0)
    workdir.cd("mine")
    current = (workdir.folder / helper).read_text()
    assert workdir.run("plugin update").expect(0).says("up to date")
    workdir.write(own, "my code")
    workdir.write(helper, "an older SDK")

    workdir.run("plugin update").expect(0)

    assert [(workdir.folder / it).read_text() for it in (own, helper)] == ["my code", current]
    assert [it.read_text() for it in workdir.folder.glob(f".replaced/*/{helper}")] == [
        "an older SDK"
    ]
    assert workdir.run("plugin update ..").expect(2).says("plugin new")


def test_inspect_shows_privileged_fields_and_what_a_new_version_asks_for(workdir):
    config = "{metadata: {a: b}, networks: [00000000-0000-0000-0000-000000000000]}"
    assert (
        workdir.run(f"plugin inspect openstack --config '{config}'")
        .expect(0)
        .says("Privileged fields", "target.userData")
    )

    old = REPOSITORY / "tests/frozen/0.1"
    [aws] = sorted(old.rglob("aws.wasm"))[:1]
    run = workdir.run(f"plugin inspect aws --since {aws} --config '{{groups: [a]}}'").expect(0)
    assert "+ write `LaunchInstances` on `aws/autoscaling`" in run.stdout
    assert "+ write `SetDesiredCapacity`" not in run.stdout


def test_a_small_component_that_is_slow_to_compile_is_refused(workdir):
    (workdir.folder / "slow.wasm").write_bytes(slow_component())

    assert (
        workdir.run("plugin inspect slow.wasm").expect(2).says("to compile, the limit for its size")
    )
