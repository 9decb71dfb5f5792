"""The current noderoll works with the plugins, rollout files and state of each earlier release.

If one of these tests fails, fix noderoll. Never change the files in `tests/frozen/`.
"""

import hashlib
import json
import re
import shutil
from base64 import b64decode

import pytest
import yaml

from lab.frozen import all_frozen
from lab.frozen_scenarios import SCENARIOS, SIZE
from lab.frozen_state import documents, restore
from lab.kube import NODES
from lab.rollout import NAME
from lab.updates import REVISION_ANNOTATION, env_vars

ALL = all_frozen()
each_frozen = pytest.mark.parametrize("frozen", ALL, ids=str)
# Release 0.1 stored no rollout file, and a fleet can only be aborted with its fleet file.
WITH_STORED_FILE = [it for it in ALL if it.release.name != "0.1" and it.scenario != "fleet"]
assert WITH_STORED_FILE


def restored(lab, frozen):
    """Returns the scenario with its frozen state in place, and that state."""
    scenario = SCENARIOS[frozen.scenario](lab, frozen.folder)
    state = restore(scenario, frozen.state())
    assert len(lab.cordoned()) == 1
    return scenario, state


def first_written(lab, key):
    """Returns the document that noderoll first wrote under this key of a ConfigMap or Secret."""
    for request in lab.cluster.audit.requests():
        if request.is_write and (text := (request.body or {}).get("data", {}).get(key)):
            return json.loads(b64decode(text) if request.resource == "secrets" else text)
    raise AssertionError(f"noderoll has not written {key}")


def fields(value, path=""):
    """Returns a document's values by path, except for empty ones, which a release may omit."""
    if not isinstance(value, dict | list):
        return {path: value} if value else {}
    if isinstance(value, list) and all(isinstance(it, str) for it in value):
        # Most lists of strings are sorted sets, whose order changes with the test's IDs.
        return {f"{path}/{it}": True for it in value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, child in children for k, v in fields(child, f"{path}/{key}").items()}


def assert_kept(lab, state, key, may_change, may_go="$^"):
    """Asserts that noderoll's first write of a document has all that was frozen in it.

    The two patterns match the start of the paths whose values that write may change or drop.
    """
    frozen, written = fields(documents(state)[key]), fields(first_written(lab, key))
    lost = {
        path: (value, written.get(path))
        for path, value in frozen.items()
        if written.get(path) != value
        and not re.match(may_go, path)
        and not (path in written and re.match(may_change, path))
    }
    assert not lost, f"{key} has lost or changed {lost}"


def assert_shown(scenario, state):
    """Asserts that `status` shows the pause, the progress and the node in flight."""
    stored = documents(state)
    [(pool_name, record)] = stored["record.json"]["pools"].items()
    status = json.loads(scenario.run("status", "-o", "json").expect(0).stdout)
    if "waves" in status:
        [[status]] = [wave["clusters"] for wave in status["waves"]]
    [pool] = status["pools"]
    assert status["pause"]["by"] == stored["orders.json"]["pause"]["by"]
    assert (pool["name"], pool["inFlight"], pool["rolled"]) == (pool_name, 1, record["rolled"])


def assert_one_new_group(lab, state):
    """Asserts that the frozen swap's new group has replaced the old one, and has its limits."""
    [new] = state["groups"].keys() - {"workers"}
    assert lab.leftovers() == [f"group {new} is new", "group workers is gone"]
    group = lab.account.live_groups()[new]
    assert (group["MinSize"], group["DesiredCapacity"], group["MaxSize"]) == (SIZE, SIZE, SIZE)
    assert group["SuspendedProcesses"] == []
    assert (lab.recorder.violations(), lab.recorder.launches()) == ([], SIZE)


def assert_used_frozen_plugins(run, frozen):
    plan = run.events[0]["plan"]
    if frozen.scenario == "fleet":
        [[plan]] = [wave["clusters"] for wave in plan["waves"]]
    assert {it["role"] for it in plan["plugins"]} == {"provider", "policy", "validator", "hook"}
    for used in plan["plugins"]:
        component = (frozen.release / f"{used['plugin']}.wasm").read_bytes()
        assert used["digest"] == f"sha256:{hashlib.sha256(component).hexdigest()}"


def remaining_old_machines(lab):
    return {machine for machine in lab.fleet.machines[:SIZE] if machine in lab.fleet.existing()}


def updates(lab):
    """Returns the node and the target of each update since the restore, in order."""
    return [(it["spec"]["nodeName"], env_vars(it)["NODEROLL_NAME"]) for it in lab.updates.pods]


def revisions(nodes):
    return [node["metadata"].get("annotations", {}).get(REVISION_ANNOTATION) for node in nodes]


def images(lab):
    return [machine.image for machine in lab.fleet.existing()]


@each_frozen
def test_a_frozen_rollout_opens_whole_and_is_finished_with_its_own_file_and_plugins(lab, frozen):
    scenario, state = restored(lab, frozen)

    assert_shown(scenario, state)
    resumed = json.loads(scenario.run("resume", "-o", "json").expect(0).stdout)
    assert resumed["clusters" if frozen.scenario == "fleet" else "lifted"]
    run = scenario.run("apply", "--yes", "-o", "json").expect(0)

    assert_kept(lab, state, "orders.json", may_change="/resumed", may_go="/pause/")
    assert_kept(lab, state, "record.json", may_change="/writtenBy|/revision")
    assert_kept(lab, state, "story.json", may_change="/(?!began|notes|runners)", may_go="/latest/")

    if frozen.scenario == "in-place":
        assert updates(lab) == [("metal-1", "later"), ("metal-2", "later")]
        assert lab.updates.counts("rebooted") == {"metal-1": 1, "metal-2": 1}
        assert revisions(lab.kube.items(NODES)) == revisions([state["nodes"]["metal-0"]]) * SIZE
        lab.assert_clean(launches=0)
    else:
        assert lab.fleet.machines[0].image not in images(lab)
        if frozen.scenario == "swap":
            assert_one_new_group(lab, state)
        else:
            lab.assert_rolled(launches=SIZE)
    assert "continued" in {event["event"] for event in run.events}
    assert_used_frozen_plugins(run, frozen)
    received = [request.json["type"] for request in scenario.receiver.requests]
    assert "started" not in received
    assert received[-1] == "finished"


@each_frozen
def test_a_frozen_rollout_is_rolled_back_by_the_current_built_in_plugins(lab, frozen):
    scenario, state = restored(lab, frozen)
    old = remaining_old_machines(lab)
    document = yaml.safe_load((frozen.folder / "rollout.yaml").read_text())
    del document["spec"]["plugins"]
    document["spec"]["pools"][0]["listingLag"] = "0s"
    # A fleet file names the rollout file beside it.
    shutil.copy(scenario.file, lab.folder)
    (lab.folder / "rollout.yaml").write_text(yaml.safe_dump(document))

    scenario.start("rollback", "-f", lab.folder / scenario.file_name, "--yes").expect(0)

    assert_kept(lab, state, "targets.json", may_change="/file/", may_go="/file/spec/plugins/")
    assert remaining_old_machines(lab) == old
    assert images(lab) == [lab.fleet.machines[0].image] * SIZE
    if frozen.scenario == "in-place":
        assert updates(lab)[0] == ("metal-1", "later")
        assert sorted(updates(lab)[1:]) == [("metal-0", "earlier"), ("metal-1", "earlier")]
        assert revisions(lab.kube.items(NODES)) == revisions([state["nodes"]["metal-2"]]) * SIZE
    # The swap has launched two new machines, and has to replace the old one that it removed.
    lab.assert_clean(launches={"in-place": 0, "swap": 3}.get(frozen.scenario, 1))


@pytest.mark.parametrize("frozen", WITH_STORED_FILE, ids=str)
def test_a_frozen_rollout_is_aborted_with_the_file_that_it_has_stored(lab, frozen):
    scenario, state = restored(lab, frozen)
    old = remaining_old_machines(lab)

    refused = scenario.start("abort", NAME, "--yes").expect(2)
    [digest] = re.findall(r"sha256:[0-9a-f]{64}", refused.error.replace(" ", ""))
    scenario.start("abort", NAME, "--yes", "--trust-stored-file", digest).expect(0)

    assert remaining_old_machines(lab) == old
    assert len(lab.fleet.existing()) == SIZE
    if frozen.scenario == "swap":
        # The node that has been rolled stays, and so does its group.
        [new] = state["groups"].keys() - {"workers"}
        assert lab.leftovers({"workers": SIZE - 1}) == [
            f"group {new} is new",
            f"group workers has minimum {SIZE - 1}, not {SIZE}",
        ]
        assert (lab.recorder.violations(), lab.recorder.launches()) == ([], 2)
    elif frozen.scenario == "in-place":
        assert updates(lab) == [("metal-1", "later")]
        lab.assert_clean(launches=0)
    else:
        lab.assert_clean(launches=1)
