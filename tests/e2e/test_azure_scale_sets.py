"""The `azure` provider on scale sets, with only the documented permissions."""

import re

import pytest

from lab.azure import COMPUTE, id_of
from lab.azure.faults import Fail, LoseReply, Stall, Throttle
from lab.azure.harness import OLD
from lab.azure.hosts import NO_CAPACITY
from lab.azure.limits import LISTINGS
from lab.azure.request_bodies import ubuntu
from lab.machines import Image
from lab.plans import Plan

NEW = "24.04.10"
NEW_CUSTOM_DATA = "I2Nsb3VkLWNvbmZpZwo="
NEW_PROFILE = {"osProfile": {"customData": NEW_CUSTOM_DATA}}
GALLERY_IMAGE = id_of(f"{COMPUTE}/galleries", "nodes/images/ubuntu")
WORKERS = {"scaleSets": ["workers"]}
CHANGE, REMOVAL = "PATCH */virtualMachineScaleSets/*", "POST */delete"
CREATION = "PUT */virtualMachines/*"


@pytest.fixture(autouse=True)
def new_image(azure):
    azure.publish(ubuntu(NEW))


def test_a_uniform_set_is_rolled_to_its_model_though_instance_ids_are_reused(lab, azure):
    workers = azure.scale_set("K8s-Workers-a", "Uniform", 3)
    azure.scale_set("k8s-ingress", "Uniform", 0)
    azure.change_model(workers, storageProfile={"imageReference": {"version": "latest"}})
    lab.workloads.deployment("web", 3, max_unavailable=1)
    azure.allow("scale sets", "latest marketplace image")
    azure.inject(LoseReply(CHANGE))
    azure.inject(LoseReply(REMOVAL))
    removal = azure.inject(Stall(REMOVAL))
    file = azure.rollout(azure.example("azure"))

    azure.kill_at(removal, lab.apply(file))
    azure.rerun(file, then=removal.resume).expect(0)

    azure.assert_settled({"K8s-Workers-a": 3, "k8s-ingress": 0}, NEW, launches=3)
    old, new = lab.recorder.machines("removed"), lab.recorder.machines("launched")
    assert {it.provider_id for it in old} & {it.provider_id for it in new}
    assert lab.recorder.peak_machines["K8s-Workers-a"] <= 5
    assert azure.calls("*k8s-ingress*") == []


def test_a_flexible_set_is_moved_to_a_target_zone_by_zone_and_keeps_no_old_nic_or_disk(lab, azure):
    old = azure.publish({"id": f"{GALLERY_IMAGE}/versions/1.9.0"})
    azure.publish({"id": f"{GALLERY_IMAGE}/versions/1.10.0"})
    azure.scale_set("workers", "Flexible", 2, old)
    lab.workloads.deployment("web", 2, max_unavailable=1)
    azure.allow("scale sets", "flexible", "flexible launch", "gallery image")
    azure.inject(Throttle(CREATION))
    azure.inject(LoseReply(CREATION))
    azure.inject(Fail(REMOVAL))
    azure.inject(LoseReply("DELETE */networkInterfaces/*"))
    new_model = azure.inject(Stall(CHANGE))
    target = {"image": {"id": GALLERY_IMAGE}, "profile": NEW_PROFILE}
    file = azure.rollout(azure.pool(WORKERS, target=target))

    azure.kill_at(new_model, lab.apply(file))
    azure.rerun(file, then=new_model.resume).expect(0)

    azure.assert_settled({"workers": 2}, "1.10.0", launches=2)
    assert {vm.custom_data for vm in azure.vms()} == {NEW_CUSTOM_DATA}
    assert lab.recorder.peak_machines["workers"] == 3
    assert sorted(vm.body["zones"] for vm in azure.vms()) == [["1"], ["2"]]
    assert [call for call in azure.calls(CHANGE) if "sku" in call.body] == []


def test_a_flexible_set_is_resized_if_the_role_may_not_create_vms(lab, azure):
    azure.scale_set("workers", "Flexible", 1, zones=["1"])
    azure.allow("scale sets", "flexible")
    target = {"image": ubuntu(NEW), "profile": NEW_PROFILE}

    lab.apply(azure.rollout(azure.pool(WORKERS, target=target))).expect(0)

    assert [call.outcome for call in azure.calls(CREATION)] == ["AuthorizationFailed"]
    assert [vm.image_version for vm in azure.vms()] == [NEW]
    azure.assert_nothing_is_orphaned()
    lab.assert_clean(launches=1)


@pytest.mark.parametrize(
    ("mode", "uses", "moment"),
    [
        ("Uniform", [], "PUT */virtualMachineScaleSets/*"),
        ("Flexible", ["flexible", "flexible launch"], REMOVAL),
    ],
    ids=["Uniform", "Flexible"],
)
def test_a_set_is_swapped_for_a_copy_with_the_latest_image(lab, azure, mode, uses, moment):
    old = azure.scale_set("workers", mode, 2, tags={"team": "web"})
    lab.workloads.deployment("web", 2, max_unavailable=1)
    azure.allow("scale sets", "swap or absent", "latest marketplace image", *uses)
    azure.inject(LoseReply("DELETE */virtualMachineScaleSets/workers"))
    unfinished = azure.inject(Stall(moment))
    file = azure.rollout(azure.example("azure-swap"))

    azure.kill_at(unfinished, lab.apply(file))
    unfinished.resume()
    lab.apply(file).expect(0)

    [new] = azure.cloud.scale_sets.all
    revision = re.fullmatch("workers-([0-9a-f]{10})-[0-9a-f]{8}", new.name)[1]
    azure.assert_settled({new.name: 2}, NEW, launches=2)
    cluster = new.tags["noderoll-cluster"]
    marks = {"noderoll-owner": "lab/workers", "noderoll-revision": revision}
    tags = {key: value for key, value in new.tags.items() if key != "noderoll-profile-date"}
    assert tags == {"team": "web", "noderoll-cluster": cluster, **marks}
    assert cluster
    assert {vm.tags["noderoll-cluster"] for vm in azure.vms()} == {cluster}
    assert new.body["zones"] == old.body["zones"]
    assert new.profile["networkProfile"] == old.profile["networkProfile"]
    assert {(vm.size, vm.custom_data) for vm in azure.vms()} == {
        ("Standard_D4s_v5", NEW_CUSTOM_DATA)
    }


@pytest.mark.parametrize(
    ("mode", "uses", "moment"),
    [
        ("Uniform", [], "POST */manualupgrade"),
        ("Flexible", ["flexible", "flexible in-place"], "POST */reimage"),
    ],
    ids=["Uniform", "Flexible"],
)
def test_a_set_is_reimaged_in_place(lab, azure, mode, uses, moment):
    pool = azure.example("azure-in-place")
    # An upgrade alone would apply the new image, but new custom data takes a reimage.
    pool["target"]["profile"] = NEW_PROFILE
    image = azure.publish(pool["target"]["image"])
    earlier = azure.publish({"id": image["id"].replace("1.34.3", "1.34.2")})
    azure.scale_set("workers", mode, 2, earlier, tags={"Cluster": "prod", "Role": "worker"})
    lab.workloads.deployment("web", 2, max_unavailable=1)
    azure.allow("scale sets", "in-place", "gallery image", *uses)
    azure.inject(Throttle("GET */operations/*"))
    unfinished = azure.inject(Stall(moment, nth=2))
    file = azure.rollout(pool)

    azure.kill_at(unfinished, lab.apply(file))
    azure.rerun(file, then=unfinished.resume).expect(0)

    azure.assert_settled({"workers": 2}, "1.34.3", launches=0)
    assert {vm.custom_data for vm in azure.vms()} == {NEW_CUSTOM_DATA}
    # Only the reimage whose outcome was unknown after the kill may be repeated.
    assert sorted(vm.reimages for vm in azure.vms()) in ([1, 1], [1, 2])
    assert lab.recorder.fewest_available["workers"] == 1


def test_plan_reports_blockers_with_a_read_only_role_and_apply_changes_nothing(lab, azure):
    risky = {"upgradePolicy": {"mode": "Rolling"}, "overprovision": True}
    workers = azure.scale_set("workers", "Uniform", 1, properties=risky)
    setting = {"enabled": True, "targetResourceUri": workers.id.lower()}
    azure.cloud.autoscale_settings.append({"name": "by-load", "properties": setting})
    azure.allow("scale sets", only="/read")
    debian = {"publisher": "Debian", "offer": "debian-13", "sku": "13", "version": "0.1.0"}
    file = azure.rollout(azure.pool(WORKERS, target={"image": debian}))

    plan = Plan(lab, file)

    assert plan.codes("blocker") == {"upgrade-mode", "overprovision", "autoscale", "image-fixed"}
    assert "by-load" in plan.text("autoscale")
    assert lab.apply(file).expect(1).says("Rolling")
    assert azure.writes() == []


def test_a_failed_allocation_shows_azures_message_and_the_surge_is_removed(lab, azure):
    azure.scale_set("workers", "Flexible", 2)
    lab.workloads.deployment("web", 2, max_unavailable=1)
    azure.allow("scale sets", "flexible")
    azure.cloud.hosts.sold_out.add("Standard_M128s")
    pool = azure.pool(WORKERS, target={"vmSize": "Standard_M128s"}, readyTimeout="6s")

    run = lab.apply(azure.rollout(pool))

    assert run.expect(1).says("AllocationFailed", NO_CAPACITY)
    azure.assert_settled({"workers": 2}, OLD, launches=0)
    assert lab.evictions() == []


def test_a_set_that_does_not_exist_is_reported_at_its_field_in_the_file(lab, azure):
    azure.scale_set("workers", "Uniform", 0)
    azure.allow("scale sets")
    file = azure.rollout(azure.pool({"scaleSets": ["workers", "wrokers"]}))

    assert lab.start("plan", "-f", file).expect(2).says("provider.config.scaleSets[1]", "wrokers")


def test_a_rollout_takes_under_a_third_of_each_budget_that_the_disk_driver_shares(lab, azure):
    azure.scale_set("workers", "Uniform", 2, zones=["1"])
    azure.allow("scale sets")
    azure.cloud.buckets.speed = 10

    pool = azure.pool(WORKERS, target={"image": ubuntu(NEW)}, maxSurge=2, canary=0)
    lab.apply(azure.rollout(pool)).expect(0)

    azure.assert_settled({"workers": 2}, NEW, launches=2)
    shares = azure.cloud.buckets.shares()
    assert LISTINGS.name in shares
    assert max(shares.values()) < 1 / 3, shares


def test_repairs_are_held_and_a_rewritten_flexible_set_is_not_rolled_again(lab, azure):
    repairs = {"automaticRepairsPolicy": {"enabled": True, "gracePeriod": "PT30M"}}
    workers = azure.scale_set("workers", "Flexible", 1, zones=["1"], properties=repairs)
    azure.allow("scale sets", "flexible", "flexible launch")
    removal = azure.inject(Stall(REMOVAL))
    file = azure.rollout(azure.pool(WORKERS, target={"profile": NEW_PROFILE}))

    azure.kill_at(removal, lab.apply(file))
    assert not workers.properties["automaticRepairsPolicy"]["enabled"]
    azure.rerun(file, then=removal.resume).expect(0)
    assert workers.properties["automaticRepairsPolicy"] == repairs["automaticRepairsPolicy"]
    azure.rewrite(workers)

    assert Plan(lab, file).order == []
    assert Plan(lab, azure.rollout(azure.pool(WORKERS))).codes("warning") == {"model-rewritten"}
    azure.assert_settled({"workers": 1}, OLD, launches=1)


def test_k3s_nodes_are_not_reimaged(lab, azure):
    old = azure.publish(ubuntu("24.04.8"), Image(boot=0, kubelet_version="v1.34.3+k3s1"))
    azure.scale_set("workers", "Uniform", 1, old)
    pool = azure.pool(WORKERS, strategy="in-place", target={"image": ubuntu(NEW)})

    assert Plan(lab, azure.rollout(pool)).codes("blocker") == {"node-password"}
