"""Automatic and requested rollbacks to the previous target, with each provider."""

import json
from collections import Counter, defaultdict

import pytest

from lab import access
from lab.azure.harness import OLD as OLD_UBUNTU
from lab.azure.request_bodies import ubuntu
from lab.capi.harness import OLD as OLD_MACHINE
from lab.control_plane import RESTRICTED_USER, STATE
from lab.gcp import ZONAL, ZONES
from lab.gcp.harness import OLD as OLD_TEMPLATE
from lab.in_place import BY_POD, nodes_pool
from lab.kubelets import WORKER_ROLE
from lab.plans import Plan
from lab.rollout import pool


def roll_back(lab, file, *flags):
    return lab.start("rollback", "-f", file, "--yes", *flags)


def images(lab):
    return [machine.image for machine in lab.fleet.existing()]


@pytest.mark.parametrize("is_killed", [False, True], ids=["unbroken", "killed"])
def test_an_image_that_turns_bad_in_the_second_soak_is_rolled_back(lab, is_killed):
    workers = lab.group("workers", 4)
    old = workers.image
    workers.upgrade()
    lab.workloads.deployment("web", 4, max_unavailable=1)
    steps = [{"nodes": 1, "soak": "1s"}, {"nodes": "50%", "soak": "1h"}]
    file = lab.rollout(pool("workers", steps=steps, onFailure="rollback", readyTimeout="25s"))

    run = lab.apply(file)
    run.until_it_says("step 2 of 2 is soaking")
    assert Counter(images(lab)) == {old: 2, workers.image: 2}
    if is_killed:
        lab.kubelets.boots.close()
    bad = workers.machines()[-1]
    lab.kubelets.by_node[bad.node].set_ready(False)
    run.until_it_says("rolling back")
    if is_killed:
        run.until("a machine of the old image boots", lambda: lab.kubelets.boots.held)
        run.kill()
        lab.release_lease()
        lab.kubelets.boots.open()
        access.allow(lab, ["get", "list", "watch"], access.READ_BY_PLAN)
        unreadable = lab.start("plan", "-f", file, user=RESTRICTED_USER).expect(1)
        assert unreadable.says("a rollback is under way", "credentials that may get that Secret")
        run = lab.apply(file)

    assert run.expect(1).says("rolled back", bad.node)
    assert images(lab) == [old] * 4
    assert workers.describe()["LaunchTemplate"]["Version"] == "1"
    lab.assert_clean(launches=4)

    workers.update(LaunchTemplate={"LaunchTemplateName": "workers", "Version": "2"})
    assert lab.apply(file).expect(1).says("has been rolled back before", "--retry")
    lab.start("plan", "-f", file, "--retry").expect(0)


def test_a_finished_swap_is_rolled_back_and_its_targets_are_kept_in_a_secret(lab):
    lab.kubelets.roles = defaultdict(lambda: WORKER_ROLE)
    workers = lab.group("workers", 1, source="$Latest")
    old = workers.image
    file = lab.rollout(pool("workers", strategy="swap", target=workers.publish()))
    assert roll_back(lab, file).expect(1).says("no rollout has saved a rollback target")
    lab.apply(file).expect(0)

    run = roll_back(lab, file, "-o", "json").expect(0)

    assert images(lab) == [old]
    assert len(lab.account.live_groups()) == 1
    assert lab.recorder.violations() == []
    events = run.events
    assert [it["result"] for it in events if it["event"] == "ended"] == ["rolled-back"]
    assert list(lab.kube.get(f"/api/v1/{STATE}/secrets/noderoll-lab")["data"]) == ["targets.json"]
    readable = json.dumps([events, lab.kube.items(f"/api/v1/{STATE}/configmaps")])
    assert "launchTemplate" not in readable


def test_a_pool_whose_previous_target_is_unknown_reports_rollback_as_unavailable(lab):
    lab.group("workers", 1, source="launch-configuration").upgrade()
    file = lab.rollout(pool("workers", onFailure="rollback"))

    assert "rollback-unavailable" in Plan(lab, file).codes("warning")
    lab.apply(file).expect(0)

    assert roll_back(lab, file).expect(1).says("it cannot be rolled back")
    lab.assert_rolled(launches=1)


def test_a_managed_instance_group_is_rolled_back(lab, gcp):
    group = gcp.group(ZONAL, "workers", 1)
    gcp.upgrade(group)
    gcp.allow("plan", "apply", "target")
    file = gcp.rollout({"zones": [ZONES[0]], "groups": ["workers"]})
    lab.apply(file).expect(0)

    roll_back(lab, file).expect(0)

    assert images(lab) == [OLD_TEMPLATE]
    lab.assert_clean(launches=2)


def test_a_scale_set_is_rolled_back(lab, azure):
    azure.scale_set("workers", "Uniform", 1)
    target = {"image": azure.publish(ubuntu("24.04.10"))}
    azure.allow("scale sets")
    file = azure.rollout(azure.pool({"scaleSets": ["workers"]}, target=target))
    lab.apply(file).expect(0)

    roll_back(lab, file).expect(0)

    azure.assert_settled({"workers": 1}, OLD_UBUNTU, launches=2)


def test_a_machine_deployment_is_rolled_back(lab, capi):
    capi.group("MachineDeployment", "workers", 1)
    target = {"infrastructureRef": capi.template("image-2")}
    file = lab.rollout(capi.pool("MachineDeployment", "workers", target=target))
    lab.apply(file).expect(0)

    roll_back(lab, file).expect(0)

    capi.assert_settled("MachineDeployment", 1, OLD_MACHINE)


def test_bare_nodes_are_rolled_back_to_the_target_of_the_previous_rollout(lab):
    [node] = lab.bare_nodes("metal", 1)

    def file(name):
        return lab.rollout(nodes_pool("metal", BY_POD, {"name": name}))

    assert "rollback-unavailable" in Plan(lab, file("one")).codes("note")
    lab.apply(file("one")).expect(0)
    lab.apply(file("two")).expect(0)

    roll_back(lab, file("two")).expect(0)

    assert lab.updates.counts("updated") == {node: 3}
    assert lab.start("plan", "-f", file("one")).expect(0).says("up to date")
