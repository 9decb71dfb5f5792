"""The `eks`, `aks` and `gke` providers, each under the permissions that its page lists."""

import json

import pytest

from lab.aws.faults import LoseReplies
from lab.managed.aks import Aks
from lab.managed.eks import Eks
from lab.managed.gke import Gke
from lab.managed.harness import EARLIER, PATCH, POOL, PRESENT
from lab.waiting import wait_for

EACH = pytest.mark.parametrize("service", ["eks", "aks", "gke"], indirect=True)
EKS = pytest.mark.parametrize("service", ["eks"], indirect=True)


@pytest.fixture
def service(request, lab):
    if request.param == "aks":
        return Aks(lab, request.getfixturevalue("azure"))
    return Eks(lab) if request.param == "eks" else Gke(lab, request.getfixturevalue("gcp"))


def kubelets(lab):
    return {it["status"]["nodeInfo"]["kubeletVersion"][1:5] for it in lab.cluster.nodes.all()}


def stall_at_second_boot(lab, service, file):
    lab.kubelets.boots.close(after=1)
    run = service.noderoll("apply", file)
    run.until("one node is replaced, and the next boot is held", lambda: lab.kubelets.boots.held)
    return run


@EACH
def test_a_pool_is_swapped_through_kills_and_its_copy_has_its_settings(lab, service):
    service.add_pool(2)
    lab.workloads.deployment("web", 2, max_unavailable=1)
    before, old = service.pools()[POOL], service.images()
    file = service.rollout(service.new_image())
    service.allow("replace", "swap")

    service.operations.close()
    run = service.noderoll("apply", file)
    run.until("the copy is being created", lambda: service.operations.held)
    service.kill(run)
    service.operations.open()
    service.kill(stall_at_second_boot(lab, service, file))
    lab.kubelets.boots.open()
    service.noderoll("apply", file).expect(0)

    [(name, after)] = service.pools().items()
    assert name != POOL
    assert after == before
    assert len(service.images()) == 1
    assert service.images() != old
    service.assert_clean(launches=2)
    assert service.noderoll("plan", file).expect(0).says("up to date, with 2 nodes")


@EACH
def test_a_half_done_swap_is_rolled_back_into_the_old_pool(lab, service):
    service.add_pool(2)
    lab.workloads.deployment("web", 2, max_unavailable=1)
    before, old = service.pools(), service.images()
    file = service.rollout(service.new_image(), steps=[{"nodes": 1, "approval": True}])
    service.allow("replace", "swap")
    run = service.noderoll("apply", file)
    run.until_it_says("the approval of step 1")
    service.kill(run)

    service.noderoll("rollback", file).expect(0)

    assert (service.pools(), service.images()) == (before, old)
    service.assert_clean(launches=2)


@EACH
def test_without_a_target_machines_are_replaced_inside_their_pool(lab, service):
    service.add_pool(2)
    before, old = service.pools(), set(lab.fleet.existing())
    file = service.rollout(None)
    service.allow("replace")
    assert service.noderoll("plan", file).expect(0).says("up to date")

    service.noderoll("apply", file, "--force").expect(0)

    assert service.pools() == before
    assert not old & set(lab.fleet.existing())
    # The lab's Azure puts both spares in one zone, and a third evens that out.
    service.assert_clean(launches=3 if service.plugin == "aks" else 2)


@EACH
def test_one_file_takes_the_control_plane_up_a_version_and_then_the_workers(lab, service):
    service.start_at_earlier_version()
    service.add_pool(1)
    example = service.example()
    control_plane, workers = example.spec["pools"]
    control_plane["target"]["version"] = workers["target"]["version"] = float(PRESENT)
    file = example.write()
    service.allow("replace", "swap", "control-plane")
    assert service.noderoll("plan", file).expect(0).says("cannot be stopped or rolled back")
    assert service.noderoll("apply", file, "--pool", POOL).expect(1).says("finished first")

    service.fails_upgrades = True
    assert service.noderoll("apply", file).expect(1).says("no free addresses")
    service.fails_upgrades = False
    service.operations.close()
    run = service.noderoll("apply", file)
    run.until("the upgrade is under way", lambda: service.operations.held)
    service.kill(run)
    run = service.noderoll("apply", file)
    run.until_it_says(f"to reach {PRESENT}")
    assert (len(service.operations.held), list(service.pools())) == (1, [POOL])
    service.operations.open()
    run.expect(0)

    wait_for("the old Node to be gone", lambda: kubelets(lab) == {PRESENT})
    service.assert_clean(launches=1)
    assert service.noderoll("plan", file).expect(0).says("up to date, a hosted control plane")


@EACH
def test_plan_finds_a_pool_that_is_owned_or_selected_by_its_name(lab, service):
    service.add_pool(1, tags={"managed-by": "terraform"})
    lab.workloads.deployment("pinned", 1, spec={"nodeSelector": {service.pool_label: POOL}})
    lab.workloads.daemon_set("agent", spec={"nodeSelector": {service.pool_label: POOL}})
    lab.workloads.deployment("free", 1, spec={"nodeSelector": {"team": "shop"}})
    [stray] = lab.bare_nodes("metal", 1)
    file = service.rollout(service.new_image())
    service.allow("replace", "swap")

    plan = json.loads(service.noderoll("plan", file, "-o", "json").expect(1).stdout)

    blockers = {it["code"]: it["message"] for it in plan["concerns"] if it["severity"] == "blocker"}
    assert blockers.keys() == {"pool-owned", "selects-pool-name"}
    named = [it for it in ("pinned", "agent", "free") if it in blockers["selects-pool-name"]]
    assert named == ["pinned", "agent"]
    assert plan["unpooled"] == [{"manager": None, "nodes": [stray]}]
    assert service.noderoll("status", file).expect(0).says("in no pool, and so not checked: 1 node")


@EKS
def test_skew_another_cluster_an_insight_or_a_policy_holds_the_control_plane_back(lab, service):
    service.start_at_earlier_version()
    service.add_pool(1)
    example = service.example()
    control_plane, workers = example.spec["pools"]
    control_plane["target"]["version"] = "1.35"
    # Without the proxy, the API server has another version than the cluster in the config.
    direct = {"KUBECONFIG": lab.environment()["KUBECONFIG"]}
    del workers["target"], workers["strategy"]
    assert service.noderoll("plan", example.write()).expect(1).says("skips a minor version")
    control_plane["target"]["version"] = PRESENT
    assert (
        lab.start("plan", "-f", example.write(), env=service.environment | direct)
        .expect(1)
        .says("is at v1.34")
    )
    service.insights.append(
        {"id": "a1", "name": "Removed APIs", "insightStatus": {"status": "ERROR"}}
    )
    assert service.noderoll("apply", example.write()).expect(1).says("Removed APIs")

    service.insights.clear()
    freeze = {"from": "2020-01-01", "to": "2099-01-01"}
    example.spec["policies"] = [
        {"plugin": "rules", "config": {"timeZone": "UTC", "freezes": [freeze]}}
    ]
    service.noderoll("apply", example.write()).until_it_says("waiting for policy rules")
    assert (service.version, kubelets(lab)) == (EARLIER, {PATCH[EARLIER][:4]})
    assert not [call for call in lab.aws.calls if call.is_write]


@EKS
def test_a_finished_swap_is_rolled_back_with_another_copy_although_replies_are_lost(lab, service):
    service.add_pool(1)
    before, old = service.pools()[POOL], service.images()
    file = service.rollout(service.new_image())
    lab.aws.inject(LoseReplies(every=3))
    service.noderoll("apply", file).expect(0)

    service.noderoll("rollback", file).expect(0)

    assert (list(service.pools().values()), service.images()) == ([before], old)
    service.assert_clean(launches=2)
