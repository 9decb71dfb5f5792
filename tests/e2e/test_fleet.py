"""A fleet of real control planes, rolled in waves."""

import json
import signal

from lab.clusters import TEMPLATE, wave
from lab.machines import Image
from lab.terminal import Terminal
from lab.waiting import wait_for

LATEST = {"launchTemplate": {"name": TEMPLATE, "version": "$Latest"}}


def test_three_clusters_in_two_waves_roll_through_kills_to_the_release_of_the_first(start_clusters):
    clusters = start_clusters("dev", "prod-1", "prod-2")
    clusters.populate(2)
    proved = clusters.publish()
    waves = wave("dev", "dev", soak="1h"), wave("prod", "prod-*", approval=True, maxParallel=2)
    file = clusters.file(*waves, target=LATEST)
    plan = clusters.start("plan", file, "--detailed-exitcode").expect(5)
    assert plan.says("3 of 3 clusters to roll", "an approval, then 2 clusters, 2 at a time")
    assert all(map(clusters.is_untouched, clusters.labs))

    # It is killed in the first wave's rollout, and a newer release appears.
    clusters["dev"].kubelets.boots.close(after=1)
    first = clusters.apply(file)
    first.until("a boot is held", lambda: clusters["dev"].kubelets.boots.held)
    assert clusters.apply(file).expect(3).says("cluster dev", "is running this rollout")
    first.kill()
    clusters.publish()
    clusters["dev"].release_lease()
    clusters["dev"].kubelets.boots.open()

    # It is killed in the soak, which goes on from its start.
    second = clusters.apply(file)
    second.until_it_says("wave dev: soaking")
    second.kill()
    soaking = clusters.stage("dev")
    assert clusters.states(file) == {"dev": "soaking", "prod-1": "pending", "prod-2": "pending"}
    assert clusters.start("approve", file).expect(1).says("no wave or step")
    assert clusters.apply(file, "--max-duration", "2s").expect(4).says("wave dev: soaking")
    assert clusters.stage("dev") == soaking

    # It is killed at the approval, which is given while nothing runs.
    clusters.file(waves[0] | {"soak": "1s"}, waves[1], target=LATEST)
    third = clusters.apply(file)
    third.until_it_says("wave prod: waiting for `noderoll approve")
    third.kill()
    assert clusters.is_untouched("prod-1")
    assert clusters.is_untouched("prod-2")
    assert clusters.start("approve", file, AWS_ACCESS_KEY_ID=None).expect(0).says("wave prod")

    held = [clusters[name].kubelets.boots for name in ("prod-1", "prod-2")]
    for boots in held:
        boots.close()
    last = clusters.apply(file, "-o", "json")
    last.until("both clusters are in flight", lambda: all(boots.held for boots in held))
    for boots in held:
        boots.open()
    last.expect(0)

    assert [clusters.images(name) for name in clusters.labs] == [{proved}] * 3
    clusters.assert_clean({"dev": 2, "prod-1": 2, "prod-2": 2})
    removed = [(it["wave"], it["cluster"]) for it in last.events if it["event"] == "removed"]
    assert sorted(removed) == [("prod", "prod-1")] * 2 + [("prod", "prod-2")] * 2
    assert last.events[-2]["status"]["end"] == {"result": "completed"}
    report = clusters.start("report", file, "--save", "-").expect(0)
    assert report.says("approved wave prod", "Cluster dev", "Cluster prod-2")
    # The next rollout takes up the newer release.
    assert clusters.start("plan", file).expect(0).says("3 of 3 clusters to roll", ") is 2")


def test_a_bad_image_in_the_first_wave_leaves_the_second_untouched(start_clusters):
    clusters = start_clusters("dev", "prod")
    clusters.populate(1)
    clusters.upgrade(Image(ready=False))
    file = clusters.file(
        wave("dev", "dev"), wave("prod", "prod"), readyTimeout="3s", onFailure="rollback"
    )

    assert clusters.apply(file).expect(1).says("cluster dev: pool workers", "rolled back")

    assert clusters.states(file) == {"dev": "rolled-back", "prod": "pending"}
    # The first wave now has nothing to do, and that must not pass for a proof of the image.
    assert clusters.apply(file).expect(1).says("cluster dev: it has been rolled back")
    assert (
        clusters.apply(file, "--retry")
        .expect(1)
        .says("prod may get the target that was rolled back")
    )
    assert clusters.is_untouched("prod")
    clusters.assert_clean({"dev": 1, "prod": 0})


def test_a_wave_that_does_not_stay_healthy_stops_the_fleet_and_is_rolled_back(start_clusters):
    clusters = start_clusters("dev", "prod")
    clusters.populate(1)
    dev, before = clusters["dev"], clusters.images("dev")
    dev.workloads.deployment("broken", 1, start="never")
    clusters.upgrade()
    waves = wave("dev", "dev", soak="1h"), wave("prod", "prod")
    file = clusters.file(*waves, drain={"recoveryTimeout": "8s"})

    run = clusters.apply(file)
    run.until_it_says("wave dev: soaking")
    for pod in dev.workloads.pods("web"):
        dev.containers.crash(pod)
    assert run.expect(1).says("cluster dev", "/web has been ready on old nodes, and is not")

    # Beginning another rollout, with another target, does not excuse what the image has broken.
    assert clusters.start("abort", file, "--yes").expect(0).says("has aborted it")
    clusters.file(*waves, drain={"recoveryTimeout": "8s"}, version="v1.34.3")
    assert clusters.apply(file).expect(1).says("/web has been ready on old nodes")
    assert clusters.states(file) == {"dev": "unhealthy", "prod": "pending"}
    for pod in dev.workloads.pods("web"):
        dev.containers.recover(pod)
    clusters.start("rollback", file, "--yes").expect(0)

    assert clusters.images("dev") == before
    assert clusters.is_untouched("prod")
    assert dev.leftovers() == []


def test_a_fleet_is_paused_taken_over_and_aborted_and_notices_a_moved_template(start_clusters):
    clusters = start_clusters("dev", "prod")
    clusters.populate(1)
    clusters.upgrade()
    prod = clusters["prod"]
    file = clusters.file(wave("dev", "dev"), wave("prod", "prod", approval=True))
    terminal = Terminal(clusters.first)
    prod.end_setup()
    first = terminal.start("apply", "-f", file, "--yes", "--kubeconfig", clusters.kubeconfig)
    first.until("it awaits approval", lambda: terminal.shows("waiting for `noderoll approve"))
    assert terminal.shows("dev dev")

    second = clusters.apply(file)
    first.until("it is taken over", lambda: terminal.shows("has taken the fleet over"))
    first.expect(3)
    clusters.groups["prod"].upgrade()
    clusters.start("approve", file).expect(0)
    assert second.expect(1).says("cluster prod: its template or target has changed")

    # That begins the waves again, so the earlier approval does not count.
    third = clusters.apply(file)
    third.until_it_says(
        "again at the first wave", "may not have been tried", "waiting for `noderoll approve"
    )
    clusters.start("pause", file).expect(0)
    clusters.start("approve", file).expect(0)
    third.until_it_says("prod: paused by")
    assert prod.recorder.launches() == 0
    prod.kubelets.boots.close()
    clusters.start("resume", file).expect(0)
    third.until("a boot is held", lambda: prod.kubelets.boots.held)

    abort = clusters.start("abort", file, "--yes")
    assert third.expect(3).says("has aborted it")
    prod.kubelets.boots.open()
    abort.expect(0)
    assert clusters.states(file) == {"dev": "passed", "prod": "aborted"}
    assert len(clusters.groups["prod"].outdated()) == 1
    clusters.assert_clean({"dev": 1, "prod": 1})


def test_a_failure_starts_no_further_cluster_and_each_has_its_own_credentials(start_clusters):
    clusters = start_clusters("east", "west")
    clusters.populate(1)
    clusters.upgrade()
    lab = clusters.first
    key = lab.aws.keys.issue("profile-east")
    profile = (
        f"[profile east]\naws_access_key_id = {key.id}\naws_secret_access_key = {key.secret}\n"
    )
    (lab.folder / ".aws").mkdir()
    (lab.folder / ".aws/config").write_text(profile)
    role = {"roleArn": "arn:aws:iam::123456789012:role/{{context}}", "externalId": "fleet"}
    entries = [
        {"context": "east", "identity": {"aws": {"profile": "east"}}},
        {"context": "west", "identity": {"aws": role}},
    ]
    file = clusters.file(wave("all", *entries))

    twice = clusters.write_kubeconfig({"east": "east", "west": "east", "other": "west"})
    same = clusters.start("apply", file, "--yes", KUBECONFIG=str(twice)).expect(2)
    assert same.says("`west` and `east` are the same cluster")
    with clusters["west"].cluster.api_server_down():
        assert clusters.apply(file).expect(1).says("cluster west: cannot reach")
        assert clusters.start("status", file).expect(1).says("unreachable")
    assert clusters.is_untouched("east")

    lab.kubelets.boots.close()
    run = clusters.apply(file)
    run.until("a boot is held", lambda: lab.kubelets.boots.held)
    run.send(signal.SIGINT)
    run.expect(4)
    run = clusters.apply(file)
    run.until_it_says("east workers: continued")
    lab.kubelets.boots.open()
    lab.containers.stops.close()
    wait_for("a drain", lab.cordoned)
    by_name = lab.start("abort", "lab", "--yes")
    lab.containers.stops.open()
    by_name.expect(0)
    assert run.expect(3).says("cluster east", "has aborted the rollout")
    assert clusters.is_untouched("west")

    clusters.apply(file, "--audit-log", lab.folder / "audit").expect(0)

    def users(group):
        return {call.user for call in lab.aws.calls if group in call.params.values()} - {"noderoll"}

    assert (users("east"), users("west")) == (
        {"profile-east"},
        {"arn:aws:iam::123456789012:role/west"},
    )
    assert {call.action for call in lab.aws.calls if call.user == "noderoll"} == {"AssumeRole"}
    lines = (lab.folder / "audit").read_text().splitlines()
    assert {json.loads(line)["cluster"] for line in lines} == {"east", "west"}


def test_no_cluster_starts_while_one_in_flight_cannot_be_reached(start_clusters):
    clusters = start_clusters("one", "two", "three")
    clusters.populate(1)
    clusters.upgrade()
    held = [clusters[name].kubelets.boots for name in ("one", "two")]
    for boots in held:
        boots.close()
    run = clusters.apply(clusters.file(wave("all", "one", "two", "three", maxParallel=2)))
    run.until("both clusters are in flight", lambda: all(boots.held for boots in held))

    with clusters["two"].cluster.api_server_down():
        run.until_it_says("two waiting for the API server")
        held[0].open()
        run.until_it_says("three: waiting until the clusters in flight can be reached")
        assert clusters.is_untouched("three")
    held[1].open()

    run.expect(0)
    assert clusters.groups["three"].outdated() == []


def test_a_fleet_is_stopped_without_its_first_cluster_and_checks_it_after_the_pause(start_clusters):
    clusters = start_clusters("dev", "prod")
    clusters.populate(1)
    clusters.upgrade()
    dev, waves = clusters["dev"], (wave("dev", "dev"), wave("prod", "prod"))
    file = clusters.file(*waves, drain={"recoveryTimeout": "4s"})
    dev.kubelets.boots.close()
    run = clusters.apply(file)
    run.until("a boot is held", lambda: dev.kubelets.boots.held)

    with dev.cluster.api_server_down():
        assert clusters.start("abort", file, "--yes").expect(1).says("other clusters are paused")
    dev.kubelets.boots.open()
    run.until_it_says("wave dev: passed", "prod: paused by")
    clusters.crash_workload("dev")
    clusters.start("resume", file).expect(0)

    assert run.expect(1).says("cluster dev", "/web has been ready on old nodes")
    assert clusters["prod"].recorder.launches() == 0


def test_a_last_wave_that_has_become_outdated_meanwhile_does_not_pass(start_clusters):
    clusters = start_clusters("dev", "prod")
    clusters.populate(1)
    clusters.groups["dev"].upgrade()
    boots = clusters["dev"].kubelets.boots
    boots.close()
    run = clusters.apply(clusters.file(wave("dev", "dev"), wave("prod", "prod")))
    run.until("a boot is held", lambda: boots.held)

    clusters.groups["prod"].upgrade()
    boots.open()

    assert run.expect(1).says("cluster prod: its template or target has changed")
