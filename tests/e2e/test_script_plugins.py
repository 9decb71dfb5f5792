"""Plugins in Python and JavaScript: the examples that `make examples` has built, and new projects.

Compiling a component is slow, so each component has a single test, which is the first to load it.
"""

from datetime import UTC, datetime, timedelta

import pytest
import yaml

from lab.examples import Example
from lab.kube import NODES, pod_path
from lab.runs import REPOSITORY

COMPILE_TIMEOUT = 1200
BUSY_UNTIL = "example.com/busy-until"


def run_own_cases(lab, project):
    folder = REPOSITORY / "examples" / project
    if not (folder / "plugin.wasm").is_file():
        pytest.fail(f"{project} is not built: run `make examples`")
    # With more threads, compilation could finish before noderoll prints that it is compiling.
    run = lab.start("plugin", "test", "-f", folder / "test.yaml", env={"RAYON_NUM_THREADS": "2"})

    assert run.wait(COMPILE_TIMEOUT) == 0
    assert "compiling" in run.stderr
    cases = yaml.safe_load((folder / "test.yaml").read_text())["cases"]
    assert run.says(*(f"ok {case['name']}" for case in cases))


def own_rollout(lab, project, **urls):
    (lab.folder / "examples").mkdir()
    example = Example(f"{project}/rollout", lab.folder, **urls)
    component = f"examples/{project}/plugin.wasm"
    (lab.folder / component).symlink_to(REPOSITORY / component)
    return example


def hours_from_now(hours):
    return (datetime.now(UTC) + timedelta(hours=hours)).isoformat()


def test_the_python_policy_waits_for_an_approved_change_and_then_for_a_busy_pod(lab):
    lab.outdated_group("workers", 1)
    lab.workloads.stateful_set("db", 1, annotations={BUSY_UNTIL: hours_from_now(2)})
    run_own_cases(lab, "drain-policy")
    change = {"id": "C1", "state": "draft", "start": hours_from_now(-1), "end": hours_from_now(2)}
    calendar = lab.serve(lambda _: (200, {"changes": [change]}))
    example = own_rollout(lab, "drain-policy", calendar=calendar.url)
    example.spec["policies"][0]["config"]["recheckSeconds"] = 1

    run = lab.start("apply", "-f", example.write(), "--yes", env={"CALENDAR_TOKEN": "token"})

    run.until_it_says("waiting for policy drain-policy", "shop has no approved change")
    assert lab.cordoned() == set()
    change["state"] = "approved"

    run.until_it_says("db-0 must wait: it is busy until")
    assert len(lab.cordoned()) == 1
    assert lab.evictions() == []
    [pod] = lab.workloads.pods("db")
    lab.kube.patch(pod_path(pod), {"metadata": {"annotations": {BUSY_UNTIL: None}}})

    run.expect(0)
    lab.assert_rolled(launches=1)
    assert lab.evicted() == ["db-0"]
    sent = {(it.method, it.path, it.headers["Authorization"]) for it in calendar.requests}
    assert sent == {("GET", "/v1/services/shop/changes", "Bearer token")}


def test_the_javascript_validator_keeps_the_old_node_until_the_new_one_is_scanned(lab):
    lab.outdated_group("workers", 1)
    lab.workloads.deployment("web", 1)
    run_own_cases(lab, "security-scan")
    scans = {}
    scanner = lab.serve(lambda it: (200, scans[it.path]) if it.path in scans else (404, {}))
    example = own_rollout(lab, "security-scan", scanner=scanner.url)

    run = lab.start("apply", "-f", example.write(), "--yes", env={"SCANNER_TOKEN": "token"})

    run.until_it_says("has not been scanned since it booted")
    run.until("it has asked again", lambda: len(scanner.requests) > 1)
    assert lab.cordoned() == set()
    new = lab.fleet.machines[-1].node
    scans[f"/v1/hosts/{new}/scan"] = {
        "state": "complete",
        "bootId": lab.kube.get(f"{NODES}/{new}")["status"]["nodeInfo"]["bootID"],
        "findings": [{"id": "VULN-100", "severity": "low", "package": "curl"}],
    }

    run.expect(0)
    lab.assert_rolled(launches=1)
    assert {it.headers["Authorization"] for it in scanner.requests} == {"Bearer token"}


ROLES = ["provider", "policy", "validator", "hook"]
ALL_ROLES_WORLD = "package local:plugin; world plugin {{ {} }}"
ALL_ROLES_APP = """
import json
import hook, policy, provider, validator

Provider, Validator, Hook = provider.Provider, validator.Validator, hook.Hook
Launcher = provider.Launcher

class About(provider.About):
    def needs(self, usage):
        return globals()[json.loads(usage)["role"]].About().needs(usage)

class Policy(policy.Policy):
    def rank(self, config, context):
        return json.loads(context)["no such key"]
"""


def test_new_python_projects_pass_and_an_exception_is_shown(workdir):
    """The four projects are built as one component, which saves three compilations."""
    workdir.install_toolchains()
    for role in ROLES:
        workdir.run(f"plugin new {role} {role} --lang python").expect(0)
        (workdir.folder / role / "app.py").rename(workdir.folder / f"provider/{role}.py")
    texts = [(workdir.folder / role / "wit/world.wit").read_text() for role in ROLES]
    worlds = " ".join(line for text in texts for line in text.splitlines() if "include" in line)
    workdir.write("provider/wit/world.wit", ALL_ROLES_WORLD.format(worlds))
    workdir.write("provider/app.py", ALL_ROLES_APP)
    workdir.run("plugin build provider").expect(0)

    for role in ROLES:
        workdir.cd(role)
        if role != "provider":
            (workdir.folder / "plugin.wasm").symlink_to("../provider/plugin.wasm")
        workdir.run("plugin test").expect(0)
        workdir.cd("..")
    assert (
        workdir.run("demo -f provider/rollout.yaml --speed 10000").expect(0).says("4 of 4 outdated")
    )

    workdir.edit("policy/test.yaml", "admit: pass", "rank: 0")
    run = workdir.run("plugin test -f policy/test.yaml").expect(1)
    assert run.says("crashed", 'app.py", line', "in rank", "KeyError: 'no such key'")
