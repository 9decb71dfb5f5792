"""Growing Auto Scaling groups under stale reads, without capacity, and beside other clusters."""

from collections import Counter

import pytest

from lab.aws.faults import LAUNCH, RESIZE, Deny, Pause
from lab.aws.iam import Policy
from lab.aws.launches import NOT_ENOUGH_CAPACITY
from lab.machines import Image
from lab.plans import Plan
from lab.rollout import NAME, pool

STAMP = {"noderoll.dev/owner": f"{NAME}/workers", "noderoll.dev/revision": "0123456789"}


def writes(lab, action):
    return [call for call in lab.aws.calls if call.action == action and call.outcome == "ok"]


def roll_while_an_autoscaler_grows_to_7(lab, workers, write):
    """Rolls 4 loaded nodes. The autoscaler acts after noderoll's read, and before its write."""
    workers.upgrade()
    lab.workloads.deployment("web", 4, max_unavailable=2)
    lab.aws.behaviour.read_lag = 3
    surge = lab.aws.inject(Pause(write))
    run = lab.apply(lab.rollout(pool("workers", maxSurge=2, canary=0)))
    run.until("the first surge is in flight", lambda: surge.held)
    workers.update(DesiredCapacity=7)
    surge.release()
    run.expect(0)


def test_a_launch_does_not_overwrite_the_size_that_an_autoscaler_has_just_set(lab):
    roll_while_an_autoscaler_grows_to_7(lab, lab.group("workers", 4), LAUNCH)

    lab.assert_rolled(launches=3 + 4, resized={"workers": 7})
    assert writes(lab, "SetDesiredCapacity") == []


def test_a_resize_that_overwrites_an_autoscalers_size_loses_no_pod(lab):
    workers = lab.group("workers", 4, source="launch-configuration")
    old = workers.machines()

    roll_while_an_autoscaler_grows_to_7(lab, workers, RESIZE)

    assert int(writes(lab, "SetDesiredCapacity")[0].params["DesiredCapacity"]) < 7
    assert set(old) <= set(lab.recorder.machines("cordoned"))
    lab.assert_rolled(launches=lab.recorder.launches(), resized={"workers": 7})


@pytest.mark.parametrize("source", ["numbered", "launch-configuration"], ids=["launch", "resize"])
def test_no_old_node_is_touched_if_listings_lag_and_new_nodes_never_join(lab, source):
    workers = lab.group("workers", 2, source=source)
    if source == "launch-configuration":
        # The group needs no protection from noderoll then, which would add several lags.
        workers.protect_all()
    workers.upgrade(Image(joins=False))
    lab.workloads.deployment("web", 2, max_unavailable=1)
    old = workers.machines()
    lab.aws.behaviour.read_lag = 15

    config = {"groups": ["workers"], "ignoreGroupProtection": True}

    lab.apply(lab.rollout(pool("workers", config, listingLag="16s", readyTimeout="18s"))).expect(1)

    assert workers.machines() == old
    assert (lab.recorder.machines("cordoned"), lab.evicted()) == ([], [])
    lab.assert_clean(launches=1)


@pytest.mark.parametrize("is_denied", [False, True], ids=["launch", "resize"])
def test_a_lack_of_capacity_is_shown_and_waited_out(lab, is_denied):
    lab.outdated_group("workers", 1)
    if is_denied:
        lab.aws.inject(Deny(LAUNCH))
    lab.aws.behaviour.out_of_capacity = True
    run = lab.apply(lab.rollout(pool("workers")))

    run.until_it_says("sufficient m5.large capacity" if is_denied else NOT_ENOUGH_CAPACITY)
    lab.aws.behaviour.out_of_capacity = False

    run.expect(0)
    lab.assert_rolled(launches=1)
    assert bool(writes(lab, "SetDesiredCapacity")) == is_denied


def test_the_other_zones_are_rolled_while_one_has_no_capacity(lab):
    workers = lab.outdated_group("workers", 2, zones=2)
    first = min(machine.zone for machine in workers.machines())
    lab.aws.behaviour.zones_out_of_capacity.add(first)
    run = lab.apply(lab.rollout(pool("workers")))

    run.until("the other zone's node is replaced", lambda: len(workers.outdated()) == 1)
    assert run.says(NOT_ENOUGH_CAPACITY)
    lab.aws.behaviour.zones_out_of_capacity.clear()

    run.expect(0)
    lab.assert_rolled(launches=2)


@pytest.mark.parametrize("surge", [0, 1])
def test_the_iam_policy_of_release_0_1_still_rolls_and_plan_says_what_it_risks(lab, surge):
    lab.group("workers", 2, bounds=(0, 5)).upgrade()
    lab.workloads.deployment("web", 2, max_unavailable=1)
    lab.aws.inject(Policy.of_release_0_1())
    file = lab.rollout(pool("workers", maxSurge=surge, maxUnavailable=1 - surge))

    assert "terminates a node undrained" in Plan(lab, file).text("missing-permission", "WarmPool")
    lab.apply(file).expect(0)

    lab.assert_rolled(launches=2)


def test_a_missing_image_fails_the_pool_without_a_retry(lab):
    workers = lab.outdated_group("workers", 1)
    lab.aws.behaviour.missing_images.add(workers.image)

    run = lab.apply(lab.rollout(pool("workers"))).expect(1)

    assert run.says(f"{workers.image} does not exist")
    assert len(writes(lab, LAUNCH)) == 1
    lab.assert_clean(launches=0)


def test_groups_of_another_cluster_with_the_same_owner_are_never_touched(lab):
    lab.group("workers", 0)
    lab.group("theirs", 0, tags=STAMP | {"noderoll.dev/cluster": "another"})
    lab.group("theirs-from-0-1", 0, tags=STAMP)

    lab.apply(lab.rollout(pool("workers", absent=True))).expect(0)

    assert lab.leftovers() == ["group workers is gone"]
    assert [call for call in lab.aws.calls if call.is_write and "theirs" in str(call.params)] == []


def test_six_nodes_in_three_zones_cost_six_launches(lab):
    workers = lab.outdated_group("workers", 6, zones=3)
    before = Counter(machine.zone for machine in workers.machines())

    run = lab.apply(lab.rollout(pool("workers", maxSurge=2))).expect(0)

    lab.assert_rolled(launches=6)
    assert Counter(machine.zone for machine in workers.machines()) == before
    assert run.says("resized group workers from 6 to 7")
