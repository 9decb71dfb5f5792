"""A workload with no PodDisruptionBudget is disrupted no more than by its own rolling update."""

import pytest

from lab import access
from lab.kube import NODES
from lab.machines import Image
from lab.rollout import pool
from lab.workloads import custom_owner


@pytest.mark.parametrize(("max_unavailable", "fewest"), [("25%", 6), (0, 7)])
def test_a_deployment_loses_its_max_unavailable_but_at_least_one(lab, max_unavailable, fewest):
    lab.outdated_group("workers", 1)
    strategy = {"rollingUpdate": {"maxUnavailable": max_unavailable}}
    lab.workloads.deployment("web", 8, strategy=strategy)
    lab.containers.starts.close()
    run = lab.apply(lab.rollout(pool("workers")))

    run.until(
        "all that may go have gone", lambda: lab.pod_log.steps().count("web gone") >= 8 - fewest
    )
    lab.containers.starts.open()

    run.expect(0)
    assert lab.recorder.fewest_ready["web"] == fewest
    lab.assert_rolled(launches=1)


def test_a_node_that_fails_validation_keeps_pods_that_cannot_be_recreated(lab):
    taint = "node.cilium.io/agent-not-ready"
    workers = lab.group("workers", 1)
    [old] = workers.machines()
    workers.upgrade(Image(startup_taint=taint, startup_time=999))
    run = lab.apply(lab.rollout(pool("workers")))
    run.until("the new node has joined", lambda: len(lab.kube.items(NODES)) == 2)
    run.kill()
    lab.release_lease()
    lab.workloads.deployment(
        "web",
        8,
        strategy={"rollingUpdate": {"maxUnavailable": 1}},
        on=next(it.node for it in workers.machines() if it is not old),
        spec={"tolerations": [{"key": taint, "operator": "Exists"}]},
    )
    access.deny_new_pods(lab)

    run = lab.apply(lab.rollout(pool("workers", readyTimeout="3s", drain={"timeout": "5s"})))

    run.expect(1)
    assert len(lab.workloads.serving("web")) == 7


def test_the_pods_of_a_stateful_set_are_evicted_one_at_a_time(lab):
    lab.outdated_group("workers", 2)
    lab.workloads.stateful_set("db", 3, start=0.5)

    lab.apply(lab.rollout(pool("workers", maxSurge=2, canary=0))).expect(0)

    assert lab.recorder.fewest_ready["db"] == 2
    lab.assert_rolled(launches=2)


def test_a_custom_controller_keeps_a_ready_replica(lab):
    lab.outdated_group("workers", 1)
    lab.workloads.custom("broker", 3, custom_owner("Kafka", "broker"), start=0.5)
    lab.recorder.required_ready["broker"] = 1

    lab.apply(lab.rollout(pool("workers"))).expect(0)

    lab.assert_rolled(launches=1)


def test_the_drain_command_keeps_only_the_last_ready_replica(lab):
    [machine] = lab.group("workers", 1).machines()
    lab.workloads.deployment("web", 4)

    run = lab.start("drain", machine.node)

    run.until("three are evicted with nowhere to go", lambda: len(lab.evicted()) == 3)
    run.until_it_says("another ready replica")
    assert len(lab.workloads.serving("web")) == 1
