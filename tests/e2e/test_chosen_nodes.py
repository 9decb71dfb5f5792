"""Rolling some nodes and not others: by name, by age, and by a label that asks for a reboot."""

import signal
from collections import Counter

from lab.in_place import WITH_REBOOT, nodes_pool
from lab.kube import NODES
from lab.machines import Image
from lab.rollout import pool
from lab.waiting import wait_for

REBOOT = "example.com/reboot-required"


def label(lab, node, value):
    lab.kube.patch(f"{NODES}/{node}", {"metadata": {"labels": {REBOOT: value}}})


def ids(machines):
    return {machine.id for machine in machines}


def test_replace_with_no_file_takes_that_node_and_no_other_outdated_one(lab):
    workers, other = lab.outdated_group("workers", 3), lab.outdated_group("other", 1)
    lab.workloads.deployment("web", 3, max_unavailable=1)
    named, *kept = workers.machines()

    lab.start("replace", f"node/{named.node}", "--yes").expect(0)

    assert (ids(workers.outdated()), len(other.outdated())) == (ids(kept), 1)
    lab.assert_clean(launches=1)


def test_replace_with_a_file_goes_on_after_a_stop_and_is_not_mixed_with_another(lab):
    workers = lab.group("workers", 3)
    first, second, kept = workers.machines()
    file = lab.rollout(pool("workers", steps=[{"nodes": 1, "approval": True}]))

    def replace(*nodes):
        return lab.start("replace", *nodes, "-f", file, "--yes")

    assert replace(f"{kept.node}x").expect(2).says("there is no node", "did you mean")
    lab.kubelets.boots.close(after=1)
    run = replace(first.node, second.node)
    run.until("the second boot is held", lambda: lab.kubelets.boots.held)
    run.send(signal.SIGINT)
    assert run.expect(4).says("the same command continues from here")
    assert replace(kept.node).expect(2).says("an earlier `noderoll replace` is unfinished")
    lab.kubelets.boots.open()

    replace(first.node, second.node).expect(0)

    assert ids(workers.machines()) & ids([first, second, kept]) == {kept.id}
    lab.assert_clean(launches=2)


def test_replace_leaves_an_unfinished_rollout_alone(lab):
    workers = lab.outdated_group("workers", 2)
    file = lab.rollout(pool("workers"))
    lab.apply_until_stalled(file, boots=0).kill()
    lab.release_lease()

    run = lab.start("replace", workers.outdated()[0].node, "-f", file, "--yes").expect(2)

    assert run.says("the rollout lab is unfinished")


def test_nodes_past_max_age_are_replaced_once_in_a_run(lab):
    workers = lab.group("workers", 2)
    old = ids(workers.machines())
    assert lab.apply(lab.rollout(pool("workers", maxAge="30d"))).expect(0).says("up to date")
    file = lab.rollout(pool("workers", maxAge="1s", settle="2s"))
    wait_for("their age", lambda: lab.start("plan", "-f", file).expect(0).says("2 of 2 nodes"))

    assert lab.apply(file).expect(0).says("it is older than maxAge")

    assert not old & ids(workers.machines())
    lab.assert_clean(launches=2)


def test_only_labelled_nodes_are_rebooted_as_often_as_they_ask(lab):
    nodes = lab.bare_nodes("metal", 3)
    metal = nodes_pool("metal", WITH_REBOOT, None)
    metal["provider"]["config"]["outdatedLabel"] = REBOOT
    file = lab.rollout(metal)
    label(lab, nodes[2], "false")

    for due in ([], nodes[:2], nodes[:1], []):
        for node in due:
            label(lab, node, "true")
        lab.apply(file).expect(0)

    assert lab.updates.counts("rebooted") == Counter({nodes[0]: 2, nodes[1]: 1})
    lab.assert_clean(launches=0)


def test_a_selector_may_match_nothing_or_lose_its_node_in_the_reboot(lab):
    nodes = lab.bare_nodes("metal", 3)
    metal = nodes_pool("metal", WITH_REBOOT, {"name": "one"})
    metal["provider"]["config"]["selector"] = REBOOT
    file = lab.rollout(metal)
    assert lab.apply(file).expect(0).says("no node matches")
    for node in nodes[:2]:
        label(lab, node, "true")
    lab.updates.reboots.close()

    run = lab.apply(file)
    run.until("a reboot is held", lambda: lab.updates.reboots.held)
    [rebooting] = lab.cordoned()
    label(lab, rebooting, None)
    lab.updates.reboots.open()

    run.expect(0)
    assert lab.updates.counts("rebooted") == Counter(nodes[:2])
    lab.assert_clean(launches=0)


def test_replace_finds_its_node_among_many_and_labels_no_other(lab):
    workers = lab.group("workers", 8)
    old, named = ids(workers.machines()), workers.machines()[4]
    file = lab.rollout(pool("workers", nodeLabels={"team": "a"}))

    lab.start("replace", named.node, "-f", file, "--yes").expect(0)

    assert old - ids(workers.machines()) == {named.id}
    assert len(lab.kube.items(f"{NODES}?labelSelector=team=a")) == 1
    lab.assert_clean(launches=1)


def test_replace_loses_no_node_to_a_bad_image_and_rolls_no_other_back(lab):
    workers = lab.group("workers", 4)
    old, named = ids(workers.machines()), [machine.node for machine in workers.machines()[:3]]
    bad = workers.publish(Image(ready=False))
    settings = {"readyTimeout": "8s", "maxSurge": 3, "onFailure": "rollback"}
    file = lab.rollout(pool("workers", target=bad, **settings))
    lab.kubectl("cordon", *named)

    run = lab.start("replace", *named, "-f", file, "--yes").expect(1)

    assert (ids(workers.machines()), lab.recorder.launches()) == (old, 1)
    assert not run.says("canary node is healthy")
    assert not run.says("rolled back")
