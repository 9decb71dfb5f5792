"""The `gcp` provider, with only the permissions that are documented for each use."""

import re

import pytest

from lab.gcp import REGIONAL, ZONAL, ZONES
from lab.gcp.harness import NEW, OLD
from lab.gcp.server import Fault
from lab.plans import Plan

IN_ONE_ZONE = {"zones": [ZONES[0]], "groups": ["workers"]}
SWAP = {"strategy": "swap", "target": {"instanceTemplate": NEW}}


def test_zonal_groups_are_replaced_despite_faults_and_a_kill(lab, gcp):
    for zone in ZONES[:2]:
        gcp.upgrade(gcp.group(f"zones/{zone}", f"workers-{zone[-1]}", 1))
    for other in ("db", "workers-gpu"):
        gcp.group(ZONAL, other, 0, updatePolicy={"type": "PROACTIVE"})
    lab.workloads.deployment("web", 2, max_unavailable=1)
    gcp.allow("plan", "apply")
    gcp.compute.faults.update(
        {
            "createInstances": [Fault.THROTTLE, Fault.LOSE_REPLY],
            "deleteInstances": [Fault.LOSE_REPLY],
            "zoneOperations.get": [Fault.THROTTLE],
        }
    )
    file = gcp.example("gcp")

    first = gcp.apply_until(file, "deleteInstances")
    first.until("it asks again", lambda: len(gcp.writes("deleteInstances")) == 2)
    gcp.kill(first)
    lab.apply(file).expect(0)

    gcp.assert_rolled(2)
    assert len({call.query["requestId"] for call in gcp.writes("deleteInstances")}) == 2
    assert len({call.query["requestId"] for call in gcp.writes("createInstances")}) == 2
    assert gcp.writes("resize") == []
    assert gcp.sizes() == {"workers-a": 1, "workers-b": 1, "db": 0, "workers-gpu": 0}


def test_a_regional_group_is_replaced_with_redistribution_off_despite_a_kill(lab, gcp):
    group = gcp.group(REGIONAL, "workers", 2, listManagedInstancesResults="PAGINATED")
    lab.workloads.deployment("web", 2, max_unavailable=1)
    gcp.allow("plan", "apply", "target")
    gcp.compute.faults.update(patch=[Fault.FAIL], deleteInstances=[Fault.FAIL])
    file = gcp.example("gcp-target")

    first = gcp.apply_until(file, "createInstances")
    assert not group.redistributes
    gcp.kill(first)
    lab.apply(file).expect(0)

    assert first.says("instance redistribution in us-central1/workers will be off")
    gcp.assert_rolled(2)
    assert group.redistributes


def test_a_zonal_group_is_swapped_despite_a_kill_while_the_new_one_is_created(lab, gcp):
    ports = [{"name": "http", "port": 30080}]
    gcp.group(ZONAL, "workers", 2, namedPorts=ports)
    lab.workloads.deployment("web", 2, max_unavailable=1)
    gcp.allow("plan", "apply", "target", "swap")
    gcp.compute.faults.update(insert=[Fault.LOSE_REPLY], delete=[Fault.LOSE_REPLY])
    file = gcp.rollout(IN_ONE_ZONE, **SWAP)

    gcp.kill(gcp.apply_until(file, "insert"))
    lab.apply(file).expect(0)

    gcp.assert_rolled(2)
    [group] = gcp.project.groups.values()
    assert re.fullmatch("workers-[0-9a-f]{10}-[0-9a-f]{8}", group.name)
    assert re.search(r" noderoll\.dev/cluster=\S", group.settings["description"])
    assert group.settings["namedPorts"] == ports
    gcp.compute.writes.clear()
    lab.apply(file).expect(0)
    assert gcp.compute.writes == []


def test_a_swapped_regional_group_keeps_its_policies_despite_a_kill(lab, gcp):
    old = gcp.group(REGIONAL, "workers", 2)
    gcp.project.add_template(f"{REGIONAL}/instanceTemplates/{NEW}")
    lab.workloads.deployment("web", 2, max_unavailable=1)
    gcp.allow("plan", "apply", "target", "swap")
    policies = {key: old.settings[key] for key in ("updatePolicy", "distributionPolicy")}
    file = gcp.example("gcp-swap")

    gcp.kill(gcp.apply_until(file, "deleteInstances"))
    lab.apply(file).expect(0)

    gcp.assert_rolled(2)
    [group] = gcp.project.groups.values()
    assert group is not old
    assert {key: group.settings[key] for key in policies} == policies


@pytest.mark.parametrize("flaw", ["no stock", "no image"])
def test_a_vm_that_cannot_be_created_is_withdrawn_and_nothing_is_drained(lab, gcp, flaw):
    gcp.upgrade(gcp.group(ZONAL, "workers", 2))
    lab.workloads.deployment("web", 2, max_unavailable=1)
    gcp.allow("plan", "apply")
    old = lab.fleet.existing()
    if flaw == "no stock":
        gcp.datacenter.has_capacity = False
        timeout, error = "5s", "ZONE_RESOURCE_POOL_EXHAUSTED: The zone 'us-central1-a' does not"
    else:
        # A missing image must end the run at once, and not at the timeout.
        gcp.datacenter.without_image.add(NEW)
        timeout, error = "1h", "RESOURCE_NOT_FOUND: The resource 'global/images/workers-v2'"

    run = lab.apply(gcp.rollout(IN_ONE_ZONE, readyTimeout=timeout)).expect(1)

    assert error in run.error
    lab.assert_clean(launches=0)
    assert (lab.fleet.existing(), lab.evicted()) == (old, [])
    assert len(gcp.project.group(ZONAL, "workers").active_members()) == 2


def test_plan_reports_proactive_updates_autoscalers_and_backend_services(lab, gcp):
    group = gcp.group(ZONAL, "workers", 1, updatePolicy={"type": "PROACTIVE"})
    group.autoscaler_mode, group.backend_service = "ON", "edge"
    file = gcp.rollout(IN_ONE_ZONE, target=SWAP["target"])
    gcp.allow("plan")

    plan = Plan(lab, file)

    assert plan.codes("blocker") == {"proactive-updates", "autoscaler"}
    assert "--zone=us-central1-a --mode=off" in plan.text("autoscaler")
    file = gcp.rollout(IN_ONE_ZONE, **SWAP)
    assert "backend service edge" in Plan(lab, file).text("load-balanced")
    assert gcp.compute.writes == []


def test_a_new_vm_must_pass_its_health_check_while_autohealing_is_held(lab, gcp):
    healing = [{"healthCheck": "global/healthChecks/kubelet", "initialDelaySec": 300}]
    group = gcp.group(ZONAL, "workers", 1, autoHealingPolicies=healing)
    group.backend_service = "edge"
    gcp.upgrade(group)
    gcp.datacenter.unhealthy.add(NEW)
    gcp.allow("plan", "apply")
    run = lab.apply(gcp.rollout(IN_ONE_ZONE))

    run.until_it_says("load balancer edge")
    assert lab.cordoned() == set()
    assert group.settings["instanceLifecyclePolicy"] == {"onFailedHealthCheck": "DO_NOTHING"}
    gcp.datacenter.unhealthy.clear()

    run.expect(0)
    gcp.assert_rolled(1)
    assert group.settings["instanceLifecyclePolicy"] == {"onFailedHealthCheck": "DEFAULT_ACTION"}


def test_a_newer_image_in_the_templates_family_outdates_its_vms(lab, gcp):
    gcp.datacenter.families["nodes"] = OLD
    gcp.project.add_template("global/instanceTemplates/nodes")
    gcp.group(ZONAL, "workers", 1, instanceTemplate="global/instanceTemplates/nodes")
    gcp.allow("plan", "apply")
    file = gcp.rollout(IN_ONE_ZONE)
    assert Plan(lab, file).order == []

    gcp.datacenter.families["nodes"] = NEW
    lab.apply(file).expect(0)

    gcp.assert_rolled(1)


def test_an_old_vm_that_is_repaired_in_mid_roll_is_replaced_like_the_others(lab, gcp):
    group = gcp.group(ZONAL, "workers", 2)
    gcp.upgrade(group)
    gcp.allow("plan", "apply")
    run = gcp.apply_until(gcp.rollout(IN_ONE_ZONE), "createInstances")

    with gcp.datacenter.lock:
        group.repair(group.members[1])
    gcp.compute.gates["createInstances"].open()

    run.expect(0)
    assert [machine.image for machine in lab.fleet.existing()] == [NEW] * 2


def test_a_group_whose_only_old_vm_is_being_recreated_is_not_called_up_to_date(lab, gcp):
    group = gcp.group(ZONAL, "workers", 1)
    gcp.upgrade(group)
    gcp.allow("plan", "apply")
    with gcp.datacenter.lock:
        gcp.datacenter.has_capacity = False
        group.repair(group.members[0])

    assert lab.apply(gcp.rollout(IN_ONE_ZONE)).expect(1).says("under-repair")
