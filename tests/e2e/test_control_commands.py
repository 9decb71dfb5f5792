"""Rollout steps, and the commands that control a running rollout from another process."""

import json
from collections import Counter

from lab.control_plane import RUNNERS
from lab.rollout import pool


def run_control(lab, command, file, *flags):
    return lab.start(command, "-f", file, *flags, user=RUNNERS[1])


def test_steps_are_soaked_paused_approved_watched_and_reported(lab):
    workers = lab.outdated_group("workers", 3)
    lab.workloads.deployment("web", 3, max_unavailable=1)
    steps = [{"nodes": 1, "soak": "1s", "approval": True}]
    file = lab.rollout(pool("workers", steps=steps))
    assert run_control(lab, "pause", file).expect(1).says("nothing to pause")
    assert run_control(lab, "report", file).expect(1).says("has not been run")

    run = lab.apply(file)
    run.until_it_says("step 1 of 1 is soaking", "waiting for the approval of step 1")
    watch = run_control(lab, "status", file, "--watch")
    watch.until_it_says("awaiting-approval (step 1 of 1), with 2 of 3 outdated")
    assert len(workers.outdated()) == 2

    lab.kubelets.boots.close()
    assert run_control(lab, "resume", file).expect(0).says("Approved step 1 of pool workers")
    run.until("the next spare boots", lambda: lab.kubelets.boots.held)
    run_control(lab, "pause", file).expect(0)
    run.until_it_says("paused by")
    lab.kubelets.boots.open()
    run.until("the spare is proven", lambda: run.stderr.count("passed validation") == 2)
    status = json.loads(run_control(lab, "status", file, "-o", "json").expect(0).stdout)
    assert (status["pools"][0]["phase"], lab.cordoned()) == ("paused", set())

    assert run_control(lab, "resume", file).expect(0).says("Resumed the rollout")
    assert run.expect(0).says("it removed 3 nodes and moved", "Time per node, by stage:")
    assert watch.expect(0).says("up-to-date")
    lab.assert_rolled(launches=3)
    page = run_control(lab, "report", file, "--save", "-").expect(0).stdout
    assert all(f"({machine.id}): " in page for machine in lab.fleet.machines)
    new = workers.machines()[0].node
    assert "rollout lab, pool workers: passed validation" in lab.kubectl("describe", "node", new)


def test_a_running_rollout_is_taken_over_by_a_changed_file_and_by_an_abort(lab):
    workers = lab.group("workers", 2)
    file = lab.rollout(pool("workers", target=workers.publish()))
    first = lab.apply_until_stalled(file, boots=0)
    assert run_control(lab, "apply", file, "--yes").expect(3).says("is running this rollout")

    file = lab.rollout(pool("workers", target=workers.publish()))
    second = run_control(lab, "apply", file, "--yes")
    assert first.expect(3).says("has taken the rollout over with a changed file")
    second.until_it_says("continued, with 3 of 2 outdated")

    abort = lab.start("abort", "-f", file, "--yes")
    assert second.expect(3).says("has taken the rollout over to abort it")
    lab.kubelets.boots.open()
    abort.expect(0)
    assert (len(workers.machines()), lab.cordoned(), lab.recorder.violations()) == (2, set(), [])


def test_zones_are_rolled_one_at_a_time_and_end_as_balanced_as_they_began(lab):
    # With a launch configuration, AWS chooses the zone of each new instance.
    workers = lab.group("workers", 4, zones=2, source="launch-configuration")
    workers.upgrade()
    before = Counter(machine.zone for machine in workers.machines())

    run = lab.apply(lab.rollout(pool("workers", zones="one-at-a-time", maxSurge=3))).expect(0)

    down = set()
    for event in lab.recorder.history:
        if event.kind == "cordoned":
            down.add(event.machine)
        elif event.kind == "removed":
            down.discard(event.machine)
        assert len({machine.zone for machine in down}) <= 1
    assert Counter(machine.zone for machine in workers.machines()) == before
    assert run.stderr.count("draining, to even out the zones") == lab.recorder.launches() - 4
    assert (workers.outdated(), lab.leftovers()) == ([], [])
