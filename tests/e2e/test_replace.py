"""Replacing the nodes of a pool when nothing goes wrong."""

import pytest

from lab.kubelets import CONTROL_PLANE_ROLE
from lab.machines import Image
from lab.rollout import pool


def test_the_demo_needs_no_cluster_or_cloud(lab):
    nothing = dict.fromkeys(["KUBECONFIG", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])

    lab.start("demo", env=nothing).expect(0)

    assert lab.cluster.audit.requests() == []
    assert lab.aws.calls == []


def test_the_demo_refuses_a_step_that_nobody_could_approve(lab):
    workers = {"name": "workers", "provider": {"plugin": "sim", "config": {"groups": ["memory"]}}}
    file = lab.rollout(workers | {"steps": [{"nodes": 1, "approval": True}]})

    assert lab.start("demo", "-f", file).expect(2).says("cannot reach the demo")


def test_twelve_nodes_are_replaced_cleanly_and_a_second_run_writes_nothing(lab):
    workers = lab.group("workers", 12, bounds=(3, 13))
    for app in ("web", "api", "queue"):
        lab.workloads.deployment(app, 12, max_unavailable=3)
    workers.suspend("ScheduledActions")
    workers.upgrade()
    file = lab.rollout(pool("workers", maxSurge=3))

    lab.apply(file).expect(0)

    lab.assert_rolled(launches=12)
    assert 13 < lab.recorder.peak_machines["workers"] <= 15
    assert lab.recorder.fewest_available["workers"] == 12
    assert lab.aws.rejections == []

    lab.clear_request_logs()
    lab.apply(file).expect(0)
    assert lab.writes() == []


def test_plan_and_status_write_nothing(lab):
    workers = lab.outdated_group("workers", 2)
    lab.workloads.deployment("web", 2, max_unavailable=1)
    file = lab.rollout(pool("workers"))

    plan = lab.start("plan", "-f", file).expect(0)
    status = lab.start("status", "-f", file).expect(0)

    assert plan.says(*(machine.node for machine in workers.outdated()))
    assert "workers" in status.stdout
    assert [request for request in lab.cluster.audit.requests() if request.is_write] == []
    assert lab.writes() == []


def test_every_line_of_json_output_is_an_event(lab):
    [old] = lab.outdated_group("workers", 1).machines()

    run = lab.apply(lab.rollout(pool("workers")), "-o", "json").expect(0)

    events = run.events
    assert len(events) > 1
    assert all(isinstance(event, dict) for event in events)
    assert old.node in run.stdout
    lab.assert_rolled(launches=1)


@pytest.mark.parametrize("source", ["$Latest", "$Default", "mixed", "ssm", "launch-configuration"])
def test_only_instances_from_an_older_image_are_replaced(lab, source):
    workers = lab.group("workers", 1, bounds=(0, 2), source=source)
    workers.upgrade()
    lab.grow(workers, 2)
    if source == "$Default":
        lab.account.add_version("workers", "ami-0000dead")
    policy = workers.describe().get("MixedInstancesPolicy")

    lab.apply(lab.rollout(pool("workers"))).expect(0)

    lab.assert_rolled(launches=1)
    assert workers.describe().get("MixedInstancesPolicy") == policy


def test_a_group_whose_bounds_equal_its_size_has_them_restored(lab):
    lab.group("workers", 3, bounds=(3, 3)).upgrade()
    lab.workloads.deployment("web", 3, max_unavailable=1)

    lab.apply(lab.rollout(pool("workers"))).expect(0)

    lab.assert_rolled(launches=3)
    assert lab.recorder.peak_machines["workers"] == 4
    assert lab.recorder.fewest_available["workers"] == 3


def test_without_a_surge_the_group_never_has_an_extra_machine(lab):
    lab.group("workers", 3, bounds=(3, 3)).upgrade()
    lab.workloads.deployment("web", 3, max_unavailable=1)

    lab.apply(lab.rollout(pool("workers", maxSurge=0))).expect(0)

    lab.assert_rolled(launches=3)
    assert lab.recorder.peak_machines["workers"] == 3
    assert lab.recorder.fewest_available["workers"] == 2


def test_a_terminating_instance_counts_towards_max_surge_until_it_is_gone(lab):
    lab.outdated_group("workers", 2)
    lab.aws.behaviour.terminating_time = 1.5

    lab.apply(lab.rollout(pool("workers"))).expect(0)

    lab.assert_rolled(launches=2)
    assert lab.recorder.peak_machines["workers"] == 3


def test_the_control_plane_goes_first_and_one_node_at_a_time(lab):
    lab.outdated_group("workers", 2)
    lab.group("masters", 3, role=CONTROL_PLANE_ROLE).upgrade(Image(boot=0.5))
    lab.workloads.deployment("web", 2, max_unavailable=1)
    masters = pool("masters", role="control-plane", etcdMemberRemoval="automatic")
    file = lab.rollout(pool("workers"), masters)

    lab.apply(file).expect(0)

    lab.assert_rolled(launches=5)
    groups = [event.machine.group for event in lab.recorder.history]
    assert "masters" not in groups[groups.index("workers") :]
    assert lab.recorder.fewest_available["masters"] == 2
    assert lab.recorder.peak_machines["masters"] == 3
