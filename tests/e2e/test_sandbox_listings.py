"""A provider that lies about its pool is stopped before a node is touched."""

import json

import pytest

from lab.aws.faults import Fault
from lab.kube import NODES
from lab.rollout import pool
from lab.unruly import Unruly, unruly_pool
from lab.waiting import wait_for

MOST = 2**32 - 1
# With no spare to wait for, a node that is believed to be outdated is cordoned at once.
HASTY = {"maxSurge": 0, "maxUnavailable": 1, "canary": 0}


@pytest.fixture
def unruly(lab, rig):
    return Unruly(lab, rig.cache)


def group(*instances, **fields):
    listed = [{"outdated": "it says so", **instance} for instance in instances]
    herd = {"id": "herd", "size": len(listed), "can": ["resize", "refill"], "instances": listed}
    return herd | fields


def claim(lab, node, id="one"):
    return {"id": id, "uid": lab.kube.get(f"{NODES}/{node}")["metadata"]["uid"]}


def apply(unruly, config, *others):
    file = unruly.rollout(*others, unruly_pool(config, **HASTY))
    return unruly.run("apply", "-f", file, "--yes", codes=[1, 2])


def cordons(lab):
    """Even those that were undone."""
    patches = [it for it in lab.cluster.audit.requests() if it.resource == "nodes" and it.is_write]
    return [it.name for it in patches if (it.body or {}).get("spec", {}).get("unschedulable")]


class ListedLast(Fault):
    """Under the Lease, AWS answers only once the rogue pool has acted or says that it waits."""

    def __init__(self, lab):
        self.lab = lab

    def before(self, call):
        lab = self.lab
        if lab.lease_holder():
            wait_for("its move", lambda: cordons(lab) or "rogue: waiting" in lab.runs[-1].stderr)


def test_a_listing_that_can_be_true_is_acted_on(lab, unruly):
    [node] = lab.bare_nodes("metal", 1)

    run = apply(unruly, {"groups": [group(claim(lab, node))]})

    assert "it has no remove_instance" in run.error
    assert cordons(lab) == [node]


def test_a_listing_that_cannot_be_true_is_refused(lab, unruly, subtests):
    [node] = lab.bare_nodes("metal", 1)
    one = claim(lab, node)
    for groups, lie in [
        ([group(one, {"id": "one"})], "it lists the instance `one` twice"),
        ([group(one), group()], "it lists the group `herd` twice"),
        ([group(one, one | {"id": "two"})], "it gives `two` the same node"),
        ([group(one, size=MOST)], f"it lists {MOST} instances"),
        ([group(one, bounds={"min": MOST})], f"group `herd` has a minimum size of {MOST}"),
        ([group(one | {"id": "\x1b[2J"})], "the ID of an instance holds a control character"),
    ]:
        with subtests.test(lie):
            run = apply(unruly, {"groups": groups})

            assert f"plugin `unruly` broke the contract: {lie}" in run.error
            assert lab.writes() == []


def test_one_node_cannot_be_listed_twice_under_different_keys(lab, unruly):
    [machine] = lab.group("workers", 1).machines()
    twins = claim(lab, machine.node), {"id": "two", "providerID": machine.provider_id}

    run = apply(unruly, {"groups": [group(*twins)]})

    assert cordons(lab) == []
    assert "rogue" in run.error


def test_it_cannot_claim_the_node_of_another_pool(lab, unruly):
    [machine] = lab.group("workers", 1).machines()
    config = {"groups": [group(claim(lab, machine.node))]}

    run = apply(unruly, config, pool("workers"))

    assert lab.writes() == []
    assert all(name in run.error for name in [machine.node, "workers", "rogue"])


def test_it_cannot_claim_the_node_of_another_pool_once_the_plan_is_made(lab, unruly):
    [machine] = lab.group("workers", 1).machines()
    [own] = lab.bare_nodes("metal", 1)
    honest, false = [group(claim(lab, own))], [group(claim(lab, machine.node))]
    cloud = lab.serve(lambda _: (200, json.dumps(false if lab.lease_holder() else honest)))
    unruly.endpoints["cloud"] = {"url": cloud.url}
    unruly.settings["grants"] = {"cloud": {"read": ["GET /"]}}
    config = {"groups": {"endpoint": "cloud", "method": "GET", "path": "/"}}
    lab.aws.inject(ListedLast(lab))

    run = apply(unruly, config, pool("workers"))

    assert cordons(lab) == []
    assert all(name in run.error for name in [machine.node, "workers", "rogue"])
