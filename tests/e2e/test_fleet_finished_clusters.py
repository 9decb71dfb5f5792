"""A paused or rolled-back cluster stops a fleet's next cluster, and a broken one its next wave."""

import json
import re
import signal

import pytest

from lab.clusters import wave
from lab.control_plane import STATE
from lab.rollout import NAME

AWAITS_APPROVAL = "waiting for `noderoll approve"
FLEET_IS_PAUSED = "waiting for `noderoll resume -f FILE`"
REQUESTS = f"/api/v1/{STATE}/configmaps/noderoll-{NAME}.orders"


def start_with_stored_file(lab, command):
    refusal = lab.start(command, NAME, "--yes").expect(2)
    [digest] = re.findall(r"--trust-stored-file ([\w:]+)", refusal.error)
    return lab.start(command, NAME, "--yes", "--trust-stored-file", digest)


def start_three_waves(start_clusters, **pool):
    """Returns once the first wave has passed, and a boot in the second is held."""
    clusters = start_clusters("dev", "test", "prod")
    clusters.populate(1)
    clusters.upgrade()
    boots = clusters["test"].kubelets.boots
    boots.close()
    file = clusters.file(*(wave(name, name) for name in ("dev", "test", "prod")), **pool)
    run = clusters.apply(file)
    run.until("the second wave is in flight", lambda: boots.held)
    return clusters, file, run


def test_a_pause_by_name_holds_the_next_wave_even_while_the_cluster_is_checked(start_clusters):
    clusters = start_clusters("dev", "prod")
    clusters.populate(1)
    clusters.upgrade()
    dev = clusters["dev"]
    file = clusters.file(wave("dev", "dev"), wave("prod", "prod", approval=True))
    run = clusters.apply(file)
    run.until_it_says(AWAITS_APPROVAL)

    [listed] = json.loads(dev.start("list", "-o", "json").expect(0).stdout)["rollouts"]
    unfinished = f"the fleet {listed['fleet']} has not"
    assert dev.start("list").expect(0).says(unfinished)
    assert dev.start("status", NAME).expect(0).says(f"`noderoll pause {NAME}` keeps its")
    assert dev.start("abort", NAME, "--yes").expect(1).says(unfinished)

    # The check waits for the crashing pods, and the pause comes during that wait.
    clusters.crash_workload("dev")
    dev.clear_request_logs()
    clusters.start("approve", file).expect(0)
    requests = dev.cluster.audit.requests
    run.until("dev is being checked", lambda: any(it.resource == "pods" for it in requests()))
    assert dev.start("pause", NAME).expect(0).says("the fleet", "starts no")
    for pod in dev.workloads.pods("web"):
        dev.containers.recover(pod)

    run.until_it_says("dev: paused by")
    assert clusters["prod"].recorder.launches() == 0
    dev.start("resume", NAME).expect(0)
    run.expect(0)
    clusters.assert_clean({"prod": 1})
    assert dev.start("pause", NAME).expect(1).says("nothing to pause")

    # A cluster that is down when the fleet completes keeps a copy without the end.
    stored = json.loads(dev.kube.get(REQUESTS)["data"]["orders.json"])
    stored["fleet"]["rollout"]["end"] = None
    dev.kube.patch(REQUESTS, {"data": {"orders.json": json.dumps(stored)}})
    assert dev.start("list").expect(0).says(unfinished)
    clusters.start("abort", file, "--yes").expect(0)
    assert not dev.start("list").expect(0).says(unfinished)


def test_a_pause_during_a_cluster_s_last_drain_holds_the_next_cluster(start_clusters):
    clusters = start_clusters("one", "two")
    clusters.populate(1)
    clusters.upgrade()
    one, two = clusters["one"], clusters["two"]
    one.containers.stops.close()
    file = clusters.file(wave("all", "one", "two"))
    run = clusters.apply(file)
    run.until("the last node is draining", one.cordoned)

    one.start("pause", NAME).expect(0)
    one.containers.stops.open()

    run.until_it_says("one: done", "one: paused by")
    assert clusters.is_untouched("two")
    clusters.start("pause", file).expect(0)
    assert two.start("resume", NAME).expect(0).says("Resumed")
    two.kubelets.boots.close()
    one.start("resume", NAME).expect(0)
    run.until("the second cluster is in flight", lambda: two.kubelets.boots.held)

    # The clusters share the rollout's name, so a hint must name the file instead.
    run.send(signal.SIGINT)
    assert run.expect(4).says("`noderoll abort -f FILE`")
    one.start("pause", NAME).expect(0)
    assert clusters.start("plan", file).expect(0).says("`noderoll resume -f FILE`")

    two.kubelets.boots.open()
    clusters.start("resume", file).expect(0)
    clusters.apply(file).expect(0)
    clusters.assert_clean({"one": 1, "two": 1})


@pytest.mark.parametrize("begins_again", [False, True])
def test_a_pause_of_a_cluster_in_flight_holds_the_next_cluster(start_clusters, begins_again):
    clusters = start_clusters("one", "two", "three")
    clusters.populate(1)
    clusters.upgrade()
    one, two = clusters["one"], clusters["two"]
    one.kubelets.boots.close()
    two.kubelets.boots.close()
    file = clusters.file(wave("all", "one", "two", "three", maxParallel=2))
    run = clusters.apply(file)
    run.until("two are in flight", lambda: one.kubelets.boots.held and two.kubelets.boots.held)

    one.start("pause", NAME).expect(0)
    if begins_again:
        run.kill()
        one.release_lease()
        two.release_lease()
        clusters.groups["three"].upgrade()
        run = clusters.apply(file)
    one.kubelets.boots.open()
    two.kubelets.boots.open()

    run.until_it_says("two: done")
    three = clusters["three"].recorder
    # When the waves begin again, the paused cluster's own start waits too.
    waits = 2 if begins_again else 1
    run.until(
        "the next cluster waits",
        lambda: run.transcript().count(FLEET_IS_PAUSED) >= waits or three.launches(),
    )
    assert three.launches() == 0
    one.start("resume", NAME).expect(0)
    run.expect(0)
    assert clusters.groups["three"].outdated() == []


def test_a_wave_waits_for_a_cluster_that_cannot_say_whether_it_is_paused(start_clusters):
    clusters, file, run = start_three_waves(start_clusters)
    dev = clusters["dev"]
    dev.start("pause", NAME).expect(0)

    with dev.cluster.api_server_down():
        clusters["test"].kubelets.boots.open()
        status, approve = clusters.start("status", file), clusters.start("approve", file)
        assert status.expect(1).says("it is not known which wave is next")
        assert approve.expect(1).says("while a cluster of wave dev cannot be read")
        run.until_it_says("dev: no further cluster starts until this one can be read")
    run.until_it_says("dev: paused by")
    assert clusters.is_untouched("prod")

    dev.start("resume", NAME).expect(0)
    run.expect(0)
    assert clusters.groups["prod"].outdated() == []


def test_a_first_wave_that_breaks_during_the_second_stops_the_third(start_clusters):
    clusters, _, run = start_three_waves(start_clusters, drain={"recoveryTimeout": "8s"})

    clusters.crash_workload("dev")
    clusters["test"].kubelets.boots.open()

    assert run.expect(1).says("cluster dev", "/web has been ready on old nodes")
    assert clusters.is_untouched("prod")


def test_a_first_wave_that_is_rolled_back_on_its_own_stops_the_third(start_clusters):
    clusters = start_clusters("dev", "test", "prod")
    clusters.populate(1)
    for name in ("dev", "prod"):
        clusters.groups[name].upgrade()
    dev, test = clusters["dev"], clusters["test"]
    waves = wave("dev", "dev"), wave("test", "test"), wave("prod", "prod", approval=True)
    file = clusters.file(*waves)
    run = clusters.apply(file)
    run.until_it_says(AWAITS_APPROVAL)

    start_with_stored_file(dev, "rollback").expect(0)
    clusters.start("approve", file).expect(0)

    assert run.expect(1).says("cluster dev", "it has been rolled back", "rollback -f FILE")
    assert clusters["prod"].recorder.launches() == 0
    # A cluster that has never had a node to roll can be steered by name too.
    assert test.start("list").expect(0).says(NAME, "has not")
    test.start("pause", NAME).expect(0)


def test_a_fleet_does_not_complete_after_a_cluster_has_been_rolled_back(start_clusters):
    clusters = start_clusters("dev", "prod")
    clusters.populate(1)
    clusters.upgrade()
    dev, boots = clusters["dev"], clusters["prod"].kubelets.boots
    boots.close()
    run = clusters.apply(clusters.file(wave("dev", "dev"), wave("prod", "prod")))
    run.until("the last cluster is in flight", lambda: boots.held)

    start_with_stored_file(dev, "rollback").expect(0)
    boots.open()

    assert run.expect(1).says("cluster dev", "it has been rolled back")
    assert not run.says("every wave has passed")


def abort_a_rollback(lab):
    lab.kubelets.boots.close()
    rollback = start_with_stored_file(lab, "rollback")
    rollback.until("it is in flight", lambda: lab.kubelets.boots.held)
    rollback.kill()
    lab.release_lease()
    lab.kubelets.boots.open()
    start_with_stored_file(lab, "abort").expect(0)


def test_an_aborted_rollback_stops_the_fleet_until_there_is_a_new_template(start_clusters):
    clusters, file, run = start_three_waves(start_clusters)
    abort_a_rollback(clusters["dev"])

    clusters["test"].kubelets.boots.open()

    assert run.expect(1).says("cluster dev", "it has been rolled back")
    assert clusters.apply(file).expect(1).says("its rollback was aborted")
    assert clusters.is_untouched("prod")
    clusters.upgrade()
    clusters.start("plan", file).expect(0)


def test_a_fleet_does_not_complete_by_finishing_an_aborted_rollback(start_clusters):
    clusters = start_clusters("dev", "prod")
    clusters.populate(1)
    clusters.upgrade()
    run = clusters.apply(clusters.file(wave("dev", "dev"), wave("prod", "prod", soak="1h")))
    run.until_it_says("wave prod: soaking")
    run.kill()
    abort_a_rollback(clusters["prod"])

    run = clusters.apply(clusters.file(wave("dev", "dev"), wave("prod", "prod")))

    assert run.expect(1).says("its rollback was aborted", "cannot complete")
