"""`plan` names the pods that will not fit, and what would stall a drain."""

from lab import volumes
from lab.kube import name, pod_path
from lab.machines import Image
from lab.plans import Plan
from lab.rollout import pool
from lab.waiting import wait_for
from lab.workloads import custom_owner


def plan(lab, **settings):
    return Plan(lab, lab.rollout(pool("workers", **settings)))


def will_not_fit(lab, **settings):
    """Returns the names of the pods that the plan reports as `will-not-fit`."""
    found = [it for it in plan(lab, **settings).concerns if it["code"] == "will-not-fit"]
    return {
        name(pod) for pod in lab.cluster.pods.all() for it in found if name(pod) in it["message"]
    }


def pdb_path(lab, pdb):
    return f"/apis/policy/v1/namespaces/{lab.namespace}/poddisruptionbudgets/{pdb}"


def test_a_pool_that_is_full_by_requests_needs_a_surge(lab):
    lab.outdated_group("workers", 6)
    lab.workloads.deployment("web", 24, resources={"cpu": "970m"})

    assert will_not_fit(lab, maxSurge=0, maxUnavailable=3)
    assert not will_not_fit(lab, maxSurge=3)


def test_a_pool_that_is_full_by_the_count_of_pods_needs_a_surge(lab):
    small = Image(allocatable={"pods": "3"})
    lab.group("workers", 2, image=small).upgrade(small)
    lab.workloads.deployment("web", 3)
    assert not will_not_fit(lab, maxSurge=0, maxUnavailable=1)

    lab.workloads.deployment("api", 3)

    assert will_not_fit(lab, maxSurge=0, maxUnavailable=1)
    assert not will_not_fit(lab, maxSurge=1)


def test_capacity_in_another_zone_does_not_help_a_pod_with_a_zonal_volume(lab):
    zone = lab.outdated_group("workers", 4, zones=2).machines()[0].zone
    for app in ("one", "two"):
        disk = volumes.zonal_disk(lab, app, zone)
        lab.workloads.stateful_set(app, 1, resources={"cpu": "3"}, spec=disk)
    lab.workloads.stateful_set("diskless", 1, resources={"cpu": "3"})

    unfit = will_not_fit(lab, maxSurge=0, maxUnavailable=1)

    assert unfit
    assert unfit <= {"one-0", "two-0"}


def test_a_pdb_that_its_controller_cannot_sync_is_named(lab):
    lab.outdated_group("workers", 1)
    lab.workloads.custom("broker", 3, custom_owner("Kafka", "broker"))
    spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "broker"}}}
    pdbs, _, pdb = pdb_path(lab, "brokers").rpartition("/")
    lab.kube.create(pdbs, {"metadata": {"name": pdb}, "spec": spec})

    def failure():
        conditions = lab.kube.get(pdb_path(lab, pdb))["status"].get("conditions", [])
        return next((it["message"] for it in conditions if it["reason"] == "SyncFailed"), None)

    message = wait_for("the budget to fail", failure)

    found = plan(lab)
    assert "budget-sync-failed" in found.about("/brokers")
    assert message in found.text("budget-sync-failed")


def test_a_grace_period_longer_than_the_drain_timeout_is_named(lab):
    lab.outdated_group("workers", 1)
    lab.workloads.stateful_set("slow", 2, spec={"terminationGracePeriodSeconds": 3600})

    assert "long-grace-period" in plan(lab).about("/slow-")
    for drain in ({"timeout": "2h"}, {"gracePeriod": "1m"}):
        assert "long-grace-period" not in plan(lab, drain=drain).about("/slow-")


def test_a_deployment_that_tolerates_the_cordon_is_named_and_a_daemon_set_is_not(lab):
    lab.outdated_group("workers", 1)
    lab.workloads.deployment("clingy", 2, spec={"tolerations": [{"operator": "Exists"}]})
    lab.workloads.daemon_set("agent")

    found = plan(lab)

    assert "tolerates-cordon" in found.about("/clingy")
    assert found.about("/agent") == {}


def test_a_pdb_that_an_operator_unblocks_after_the_cordon_is_only_a_warning(lab):
    [old] = lab.outdated_group("workers", 1).machines()
    [other] = lab.group("others", 1).machines()
    database = custom_owner("Cluster", "db", "postgresql.cnpg.io/v1")
    lab.workloads.custom("first", 1, database, on=old.node)
    lab.workloads.custom("second", 1, database, on=other.node)
    [first], [second] = lab.workloads.pods("first"), lab.workloads.pods("second")

    def set_role(pod, role):
        lab.kube.patch(pod_path(pod), {"metadata": {"labels": {"role": role}}})

    set_role(first, "primary")
    wait_for("the label", lambda: "role" in lab.workloads.pods("first")[0]["metadata"]["labels"])
    lab.workloads.pdb("db-primary", {"role": "primary"}, minAvailable=1)
    assert plan(lab).about("/db-primary") == {"impossible-budget": "blocker"}
    lab.kube.patch(pdb_path(lab, "db-primary"), {"metadata": {"ownerReferences": [database]}})

    assert plan(lab).about("/db-primary") == {"controller-budget": "warning"}
    run = lab.apply(lab.rollout(pool("workers")))
    run.until("the primary's node is cordoned", lambda: old.node in lab.cordoned())
    assert lab.evicted() == []
    set_role(second, "primary")
    set_role(first, "replica")

    run.expect(0)
    lab.assert_rolled(launches=1)
