"""`plan` reports problems in advance, and `apply` refuses to start if one is a blocker."""

from lab import access, volumes
from lab.control_plane import RESTRICTED_USER, STATE, STATE_NAMESPACE
from lab.in_place import BY_POD, nodes_pool
from lab.kube import NODES
from lab.kubelets import Role
from lab.plans import Plan
from lab.rollout import pool
from lab.waiting import wait_for


def test_blockers_stop_apply_until_a_drain_setting_overrides_them(lab):
    [old] = lab.outdated_group("workers", 1).machines()
    lab.workloads.stateful_set("pinned", 2)
    lab.workloads.pdb("never", {"app": "pinned"}, minAvailable="100%")
    lab.workloads.stateful_set("shared", 2)
    lab.workloads.pdb("first", {"app": "shared"}, maxUnavailable=1)
    lab.workloads.pdb("second", {"app": "shared"}, maxUnavailable=1)
    lab.workloads.ownerless_pod("handmade", old.node)
    file = lab.rollout(pool("workers"))

    plan = Plan(lab, file)

    assert plan.codes("blocker") == {"impossible-budget", "overlapping-budgets", "ownerless-pod"}
    assert "/never" in plan.text("impossible-budget", "/pinned-0")
    assert "/first and" in plan.text("overlapping-budgets", "/shared-0")
    assert "/second" in plan.text("overlapping-budgets", "/shared-0")
    assert "evictOwnerless" in plan.text("ownerless-pod", "/handmade")
    assert all(it["remedy"] for it in plan.concerns if it["severity"] == "blocker")
    assert lab.apply(file).expect(1).says("never", "first", "second", "handmade", "evictOwnerless")

    allowed = Plan(lab, lab.rollout(pool("workers", drain={"evictOwnerless": True})))
    assert allowed.about("/handmade") == {"ownerless-pod": "warning"}
    skipping = Plan(lab, lab.rollout(pool("workers", drain={"onTimeout": "skip"})))
    assert skipping.codes("warning") == plan.codes("blocker")
    assert lab.writes() == []


def test_data_and_work_that_would_be_lost_are_listed_and_do_not_block(lab):
    [old] = lab.outdated_group("workers", 1).machines()
    lab.workloads.stateful_set("local", 1, spec=volumes.local_disk(lab, "ssd", old.node))
    lab.workloads.stateful_set("scratch", 2, spec=volumes.empty_dir())
    lab.workloads.deployment("lone", 1)
    lab.workloads.job("report")
    lab.workloads.job("backup", annotations={"karpenter.sh/do-not-disrupt": "true"})

    plan = Plan(lab, lab.rollout(pool("workers", drain={"destroyLocalVolumes": True})))

    assert plan.codes("blocker") == set()
    assert plan.about("/local-0")["local-volume"] == "warning"
    assert plan.about("/scratch-0") == {"empty-dir": "note"}
    assert plan.about("/lone-") == {"lone-replica": "warning"}
    assert plan.about("/report-") == {"job": "warning"}
    assert plan.about("/backup-") == {"left-to-finish": "warning"}
    assert all(it["remedy"] for it in plan.concerns if it["severity"] == "warning")


def test_a_pod_that_selects_a_label_of_only_one_old_node_has_nowhere_to_go(lab):
    labelled, *_ = lab.outdated_group("workers", 3, zones=3).machines()
    lab.kube.patch(f"{NODES}/{labelled.node}", {"metadata": {"labels": {"disk": "fast"}}})
    selectors = {
        "picky": {"disk": "fast"},
        "portable": {"kubernetes.io/os": "linux"},
        "zonal": {"topology.kubernetes.io/zone": labelled.zone},
    }
    for app, selector in selectors.items():
        lab.workloads.stateful_set(app, 2, spec={"nodeSelector": selector})

    plan = Plan(lab, lab.rollout(pool("workers")))

    assert plan.about("/portable-0") == plan.about("/zonal-0") == {}
    assert plan.about("/picky-0") == {"nowhere-to-go": "warning"}


def test_a_pod_that_does_not_tolerate_the_new_nodes_has_nowhere_to_go(lab):
    workers = lab.group("workers", 3)
    lab.workloads.stateful_set("plain", 2)
    lab.workloads.stateful_set("tolerant", 2, spec={"tolerations": [{"key": "dedicated"}]})
    workers.upgrade()
    lab.kubelets.roles["workers"] = Role(taints=("dedicated",))
    lab.grow(workers, 6)

    plan = Plan(lab, lab.rollout(pool("workers")))

    assert plan.about("/plain-0") == {"nowhere-to-go": "warning"}
    assert plan.about("/tolerant-0") == {}


def test_missing_permissions_block_apply_and_the_listed_ones_are_enough(lab):
    lab.outdated_group("workers", 1)
    lab.workloads.deployment("web", 2, max_unavailable=1)
    access.allow(lab, ["get", "list", "watch"], ["*"])
    access.allow(lab, ["patch"], ["nodes"])
    needs_more_rights = lab.rollout(
        pool("workers", drain={"startFirst": True, "onTimeout": "force"})
    )

    lacking = Plan(lab, needs_more_rights, user=RESTRICTED_USER).text("permissions")

    for right in ("delete nodes", "create pods/eviction", "delete pods", "patch deployments"):
        assert right in lacking
    assert "patch nodes" not in lacking
    file = lab.rollout(pool("workers"))
    assert (
        lab.apply(file, user=RESTRICTED_USER).expect(1).says("delete nodes", "configmaps", "leases")
    )
    assert lab.writes() == []

    access.allow(lab, ["delete"], ["nodes"])
    access.allow(lab, ["create", "update"], ["configmaps", "leases", "pods/eviction"])
    lab.apply(file, user=RESTRICTED_USER).expect(0)
    lab.assert_rolled(launches=1)


def test_read_only_credentials_can_save_a_plan_for_others_to_apply(lab):
    lab.outdated_group("workers", 1)
    access.allow(lab, ["get", "list", "watch"], access.READ_BY_PLAN)
    file, saved = lab.rollout(pool("workers", onFailure="rollback")), lab.folder / "plan.json"

    plan = lab.start("plan", "-f", file, "--out", saved, user=RESTRICTED_USER).expect(0)

    assert plan.says("read-only", "patch nodes")
    assert not plan.says("rollback is unavailable")
    refused = lab.start("apply", "--plan", saved, user=RESTRICTED_USER).expect(1)
    assert refused.says("you may not patch nodes")
    assert lab.writes() == []
    lab.start("apply", "--plan", saved).expect(0)
    lab.assert_rolled(launches=1)


def test_read_only_credentials_can_plan_an_update_by_pod(lab):
    lab.bare_nodes("metal", 1)
    access.allow(lab, ["get", "list", "watch"], access.READ_BY_PLAN)
    file = lab.rollout(nodes_pool("metal", BY_POD, {"name": "two"}))

    plan = lab.start("plan", "-f", file, user=RESTRICTED_USER).expect(0)

    assert plan.says("read-only", "the update pod could not be checked")
    refused = lab.start("apply", "-f", file, "--yes", user=RESTRICTED_USER).expect(1)
    assert refused.says("the update pod could not be checked", "may create pods")


def test_a_read_that_rbac_denies_is_reported_with_its_remedy(lab):
    lab.outdated_group("workers", 1)
    resources = [it for it in access.READ_BY_PLAN if it != "configmaps"]
    access.allow(lab, ["get", "list", "watch"], resources)
    file = lab.rollout(pool("workers"))

    for command in (["plan", "-f", file], ["status", "lab"], ["list"]):
        run = lab.start(*command, user=RESTRICTED_USER).expect(1)
        assert run.says('resource "configmaps"', "grant this permission")


def test_apply_creates_the_default_state_namespace_and_no_other(lab):
    lab.outdated_group("workers", 1)
    file, fresh = lab.rollout(pool("workers")), {"metadata": {"name": STATE_NAMESPACE}}
    lab.cleanup.callback(lab.kube.create, "/api/v1/namespaces", fresh, ignore=[409])
    lab.kube.delete(f"/api/v1/{STATE}")
    assert lab.apply(file, "--state-namespace", "misspelt").expect(2).says("misspelt")
    wait_for("the namespace to go", lambda: not lab.kube.get(f"/api/v1/{STATE}", ignore=[404]))

    lab.start("plan", "-f", file).expect(0)
    assert not lab.kube.get(f"/api/v1/{STATE}", ignore=[404])
    lab.apply(file).expect(0)

    lab.assert_rolled(launches=1)


def test_a_caller_without_read_permission_is_told_what_is_missing(lab):
    lab.outdated_group("workers", 1)
    access.allow(lab, ["get"], ["configmaps", "leases", "namespaces"])
    access.allow(lab, ["list", "watch"], ["nodes", "pods"])

    run = lab.start("plan", "-f", lab.rollout(pool("workers")), user=RESTRICTED_USER).expect(1)

    assert run.says(RESTRICTED_USER, "cannot list")
