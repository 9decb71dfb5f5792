"""New nodes that join late, join unhealthy or never join."""

import pytest

from lab.aws.launches import NOT_ENOUGH_CAPACITY
from lab.kubelets import CONTROL_PLANE_ROLE
from lab.machines import Image
from lab.rollout import pool

BAD_IMAGES = {
    "never joins": Image(joins=False),
    "joins NotReady": Image(ready=False),
    "relapses": Image(not_ready_after=0.3),
    "keeps its start-up taint": Image(
        startup_taint="node.cloudprovider.kubernetes.io/uninitialized", startup_time=3600
    ),
    "is newer than the API server": Image(kubelet_version="v1.35.0"),
}


@pytest.mark.parametrize("flaw", BAD_IMAGES)
def test_a_bad_image_costs_one_canary_and_no_old_node(lab, flaw):
    lab.outdated_group("workers", 4, BAD_IMAGES[flaw])
    lab.workloads.deployment("web", 4, max_unavailable=1)
    file = lab.rollout(pool("workers", maxSurge=3, settle="2s", readyTimeout="4s"))

    run = lab.apply(file).expect(1)

    lab.assert_clean(launches=1)
    assert lab.recorder.machines("removed") == lab.recorder.machines("launched")
    assert lab.evicted() == []
    assert run.says("workers")


def test_a_failed_control_plane_node_stops_the_workers_too(lab):
    masters = lab.group("masters", 3, role=CONTROL_PLANE_ROLE)
    masters.upgrade(Image(joins=False))
    lab.outdated_group("workers", 1)
    first = pool("masters", role="control-plane", maxSurge=1, readyTimeout="2s")
    first["etcdMemberRemoval"] = "automatic"

    lab.apply(lab.rollout(first, pool("workers"))).expect(1)

    assert len(masters.outdated()) == 3
    assert (lab.recorder.launches("masters"), lab.recorder.launches("workers")) == (1, 0)
    assert lab.recorder.machines("cordoned", "workers") == []


def test_a_node_that_goes_not_ready_while_settling_counts_only_after_it_recovers(lab):
    lab.outdated_group("workers", 1, Image(not_ready_after=0.5, not_ready_for=2.5))

    lab.apply(lab.rollout(pool("workers", settle="2s"))).expect(0)

    lab.assert_rolled(launches=1)
    steps = [event.kind for event in lab.recorder.history]
    assert steps[:4] == ["launched", "available", "available", "cordoned"]


def test_without_capacity_nothing_is_drained_and_the_clouds_message_is_shown(lab):
    lab.outdated_group("workers", 2)
    lab.workloads.deployment("web", 2, max_unavailable=1)
    lab.aws.behaviour.out_of_capacity = True

    run = lab.apply(lab.rollout(pool("workers", readyTimeout="4s"))).expect(1)

    assert run.says(NOT_ENOUGH_CAPACITY)
    assert lab.recorder.history == []
    lab.assert_clean(launches=0)


@pytest.mark.parametrize("obstacle", ["launch", "refresh"])
def test_plan_reports_a_suspended_launch_process_or_an_instance_refresh(lab, obstacle):
    workers = lab.outdated_group("workers", 1)
    if obstacle == "launch":
        workers.suspend("Launch")
    else:
        lab.account.autoscaling.start_instance_refresh(AutoScalingGroupName="workers")

    run = lab.start("plan", "-f", lab.rollout(pool("workers"))).expect(1)

    assert run.says("workers", obstacle)
