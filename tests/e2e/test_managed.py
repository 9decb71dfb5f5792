"""The `eks`, `aks` and `gke` providers, each under the permissions that its page lists."""

import json

import pytest

from lab.aws.faults import LoseReplies
from lab.clusters import fleet_file
from lab.gcp import ZONES
from lab.kube import NODES
from lab.managed.aks import Aks
from lab.managed.eks import Eks
from lab.managed.gke import NAME, Gke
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


@pytest.mark.parametrize(
    ("service", "field"), [("eks", "releaseVersion"), ("aks", "nodeImage")], indirect=["service"]
)
def test_a_fleet_keeps_to_the_release_that_was_the_latest_at_its_start(lab, service, field):
    service.add_pool(1)
    service.rollout({field: "latest"})
    file = fleet_file(
        lab.folder, {"name": "all", "approval": True, "clusters": [{"context": "lab"}]}
    )

    def pins():
        plan = json.loads(service.noderoll("plan", file, "-o", "json").expect(0).stdout)
        return plan["pins"], plan["resumes"] is not None

    run = service.noderoll("apply", file, "--force")
    run.until_it_says("waiting for `noderoll approve")
    [pinned], _ = pins()
    service.new_image()

    assert pins() == ([pinned], True)
    service.noderoll("abort", file).expect(0)
    run.expect(3)
    [newer], _ = pins()
    assert newer["value"] > pinned["value"]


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


@pytest.mark.parametrize("service", ["gke"], indirect=True)
def test_a_swap_over_three_zones_that_stops_halfway_keeps_its_minimum(lab, service):
    autoscaling = {"enabled": True, "minNodeCount": 1, "maxNodeCount": 3}
    pool = {"name": POOL, "initialNodeCount": 1, "locations": ZONES[:3], "autoscaling": autoscaling}
    pool["config"] = {"machineType": "e2-standard-4", "imageType": "COS_CONTAINERD"}
    pool["config"]["labels"] = {"team": "shop"}
    pool["networkConfig"] = {"podRange": "pods"}
    service.client.nodePools().create(parent=NAME, body={"nodePool": pool}).execute()
    service.await_nodes(3)
    service.allow("replace", "swap")
    file = service.rollout(service.new_image())
    run = stall_at_second_boot(lab, service, file)
    run.until_it_says(": removed")
    service.kill(run)
    assert service.noderoll("abort", file).expect(0).says("1 to 9")
    lab.kubelets.boots.open()

    service.noderoll("apply", file).expect(0)

    [bounds] = [it["autoscaling"] for it in service.pools().values()]
    assert bounds == {"enabled": True, "totalMinNodeCount": 3, "totalMaxNodeCount": 9}


@pytest.mark.parametrize("service", ["gke"], indirect=True)
def test_a_control_plane_with_a_later_patch_than_its_target_is_left_alone(service):
    service.allow("replace")
    example = service.example()
    example.spec["pools"][1:] = []
    example.spec["pools"][0]["target"]["version"] = "1.34.1-gke.500"

    assert service.noderoll("apply", example.write()).expect(0).says("up to date")


@EKS
def test_changes_to_the_old_pool_in_mid_swap_are_not_lost(lab, service):
    service.add_pool(2)
    target = service.new_image()
    run = service.noderoll("apply", service.rollout(target, steps=[{"nodes": 1, "approval": True}]))
    run.until_it_says("the approval of step 1")
    service.kill(run)
    service.client.update_nodegroup_config(
        clusterName="prod", nodegroupName=POOL, scalingConfig={"maxSize": 9}
    )
    service.node_groups[POOL]["labels"] = {"team": "shop", "added": "later"}
    file = service.rollout(target)

    assert service.noderoll("apply", file).expect(1).says("has the label added=later")
    for node_group in service.node_groups.values():
        node_group["labels"] = {"team": "shop", "added": "later"}
    service.noderoll("apply", file).expect(0)

    [copy] = service.pools()
    assert service.node_groups[copy]["scalingConfig"]["maxSize"] == 9


@EKS
def test_a_launch_template_must_have_the_disk_and_can_be_rolled_back_from(lab, service):
    service.add_pool(1)
    ec2, data = lab.account.ec2, {"InstanceType": "m6i.large"}
    ec2.create_launch_template(LaunchTemplateName="mine", LaunchTemplateData=data)
    file = service.rollout({"launchTemplate": {"name": "mine", "version": "$Latest"}})
    assert service.noderoll("plan", file).expect(1).says("has a `diskSize`")
    data["BlockDeviceMappings"] = [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 80}}]
    ec2.create_launch_template_version(LaunchTemplateName="mine", LaunchTemplateData=data)

    service.noderoll("apply", file).expect(0)
    [copy] = service.pools()
    assert not service.node_groups[copy].get("instanceTypes")
    service.noderoll("rollback", file).expect(0)

    [back] = service.pools()
    assert not service.node_groups[back].get("launchTemplate")


@EKS
def test_plan_blocks_a_copy_that_eks_would_refuse_and_a_pinned_pod_beside_a_skip(lab, service):
    service.start_at_earlier_version()
    service.add_pool(2)
    lab.workloads.deployment("pinned", 2, spec={"nodeSelector": {service.pool_label: POOL}})
    [skipped] = {it.node for it in lab.fleet.existing()} - {min(lab.workloads.nodes("pinned"))}
    lab.kube.patch(f"{NODES}/{skipped}", {"metadata": {"labels": {"noderoll.dev/skip": "true"}}})
    example = service.example()
    control_plane, workers = example.spec["pools"]
    control_plane["target"]["version"], workers["target"] = PRESENT, service.new_image()

    run = service.noderoll("plan", example.write()).expect(1)

    assert run.says(
        "creates no group at v1.33 under a control plane at v1.34", "selected by its name"
    )
