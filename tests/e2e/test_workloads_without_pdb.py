"""A workload with no PodDisruptionBudget is disrupted no more than by its own rolling update."""

import pytest

from lab import access
from lab.kube import NODES
from lab.machines import Image
from lab.rollout import pool
from lab.waiting import wait_for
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


def run_web_on_a_node_that_will_fail(lab, **rolling_update):
    """Leaves a rollout whose new node never passes validation, and has all 8 pods of `web`."""
    taint = "node.cilium.io/agent-not-ready"
    workers = lab.group("workers", 1)
    [old] = workers.machines()
    workers.upgrade(Image(startup_taint=taint, startup_time=999))
    run = lab.apply(lab.rollout(pool("workers")))
    run.until("the new node has joined", lambda: len(lab.kube.items(NODES)) == 2)
    run.kill()
    lab.release_lease()
    lab.kubectl("cordon", old.node)
    tolerant = {"tolerations": [{"key": taint, "operator": "Exists"}]}
    lab.workloads.deployment("web", 8, strategy={"rollingUpdate": rolling_update}, spec=tolerant)
    lab.kubectl("uncordon", old.node)
    return next(it.node for it in workers.machines() if it is not old)


def fail_validation(lab):
    lab.apply(lab.rollout(pool("workers", readyTimeout="3s", drain={"timeout": "5s"}))).expect(1)


@pytest.mark.parametrize("replicas", [8, 9])
def test_a_failed_node_gives_up_only_one_pod_that_cannot_be_recreated(lab, replicas):
    run_web_on_a_node_that_will_fail(lab, maxUnavailable=1)
    access.deny_new_pods(lab)
    # A replica that has never had a pod does not hold the drain up.
    lab.workloads.patch_deployment("web", replicas=replicas)

    fail_validation(lab)

    assert len(lab.workloads.serving("web")) == 7


def test_a_failed_node_gives_up_only_one_pod_of_a_deployment_whose_update_is_stuck(lab):
    new = run_web_on_a_node_that_will_fail(lab, maxUnavailable=0, maxSurge="100%")
    lab.containers.starts.close()
    lab.kubectl("cordon", new)
    lab.workloads.set_image("web", "stuck")
    wait_for("the surge pods", lambda: len(lab.workloads.pods("web")) == 16)
    lab.kubectl("uncordon", new)

    fail_validation(lab)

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
