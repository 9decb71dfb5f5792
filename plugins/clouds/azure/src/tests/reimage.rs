use super::*;

const UPGRADE: &str = "POST virtualMachineScaleSets/WORKERS/manualupgrade";
const REIMAGE: &str = "POST virtualMachineScaleSets/WORKERS/reimage";
const KEY: &str = "workers_1:id1";

fn update(rig: &mut Rig, calls: usize, key: &str) -> CallResult {
    rig.calls(calls, |azure, pool, op| azure.update_instance(pool, "workers", key, op))
}

fn in_place(azure: &FakeAzure) -> Rig {
    Rig::workers(azure, json!({"strategy": "in-place"}))
}

/// An update in which the model has been applied, and the reimage is next.
fn upgraded(azure: &FakeAzure, key: &str) -> Rig {
    let mut rig = in_place(azure);
    if key == "w:id" {
        update(&mut rig, 2, key);
        azure.edit("virtualMachines/w", rig.assert_wrote(&["PATCH virtualMachines/w"]).remove(0));
    }
    assert_eq!(update(&mut rig, 4, key), CallResult::Pending);
    rig.assert_wrote(&[UPGRADE]);
    azure.finish_operation("Succeeded", "");
    assert_eq!(update(&mut rig, 1, key), CallResult::Pending);
    rig
}

fn replace_disk(azure: &FakeAzure, old: &str, new: &str) {
    let storage = json!({"storageProfile": {"osDisk": {"managedDisk": {"id": id(new)}}}});
    azure.edit("virtualMachines/w", json!({"properties": storage}));
    azure.edit(old, json!({"managedBy": null}));
    azure.put(new, json!({"managedBy": id("virtualMachines/w")}));
}

#[test]
fn a_vm_gets_the_model_and_then_one_reimage_to_its_version() {
    let mut rig = upgraded(&uniform(2), KEY);
    rig.azure.edit(SET, in_profile(json!({"storageProfile": {"imageReference": ubuntu("2.0.0")}})));
    assert_eq!(update(&mut rig, 4, KEY), CallResult::Pending);
    rig.azure.finish_operation("Succeeded", "");
    assert_eq!(update(&mut rig, 2, KEY), CallResult::Done);
    assert_eq!(rig.assert_wrote(&[REIMAGE]), [json!({"instanceIds": ["1"], "exactVersion": "2.0.0"})]);
}

#[test]
fn a_target_without_an_image_keeps_the_version_though_the_model_says_latest() {
    let mut rig = Rig::workers(&uniform(2), json!({"strategy": "in-place", "target": {"vmSize": "D4"}}));
    rig.azure.edit(SET, in_profile(json!({"storageProfile": {"imageReference": ubuntu("latest")}})));
    update(&mut rig, 2, KEY);
    rig.azure.finish_operation("Succeeded", "");
    assert_eq!(update(&mut rig, 2, KEY), CallResult::Pending);
    assert_eq!(rig.assert_wrote(&[UPGRADE, REIMAGE])[1], json!({"instanceIds": ["1"]}));
}

#[test]
fn a_reused_instance_id_is_never_reimaged() {
    let mut rig = upgraded(&uniform(2), KEY);
    rig.azure.edit(&member(1), json!({"properties": {"vmId": "later"}}));
    update(&mut rig, 1, KEY).assert_error(ErrorKind::Failed, "gone");
    rig.assert_wrote(&[]);
}

#[test]
fn a_reimage_whose_reply_was_lost_is_repeated_only_once_it_has_ended() {
    let mut rig = upgraded(&uniform(2), KEY);
    rig.azure.queue_reply("reimage", lost_reply());
    update(&mut rig, 1, KEY).assert_error(ErrorKind::Unavailable, "no answer");
    rig.azure.edit(&member(1), state("Updating"));
    update(&mut rig, 3, KEY);
    rig.assert_wrote(&[REIMAGE]);
    rig.azure.edit(&member(1), state("Succeeded"));
    update(&mut rig, 3, KEY);
    rig.assert_wrote(&[REIMAGE]);
}

#[test]
fn a_preempted_reimage_is_retried_once_the_set_is_idle_and_a_failed_one_is_not() {
    let mut rig = upgraded(&uniform(2), KEY);
    update(&mut rig, 1, KEY);
    rig.azure.finish_operation("Canceled", "OperationPreempted");
    rig.azure.edit(SET, state("Updating"));
    assert_eq!(update(&mut rig, 3, KEY), CallResult::Pending);
    rig.assert_wrote(&[REIMAGE]);
    rig.azure.edit(SET, state("Succeeded"));
    update(&mut rig, 2, KEY);
    rig.azure.finish_operation("Failed", "OSProvisioningTimedOut");
    update(&mut rig, 1, KEY).assert_error(ErrorKind::Failed, "OSProvisioningTimedOut");
    rig.assert_wrote(&[REIMAGE]);
}

#[test]
fn the_vm_state_is_used_if_the_poll_url_is_too_long_for_a_memo() {
    let mut rig = upgraded(&uniform(2), KEY);
    rig.azure.pad_poll_urls(4000);
    let progress = rig.host.step(&mut rig.op, |azure, op| azure.update_instance(rig.host.pool(), "workers", KEY, op));
    assert!(matches!(progress, Ok(Progress::Pending { wait, .. }) if wait.retry_after.as_secs() == 10));
    rig.azure.edit(&member(1), state("Updating"));
    assert_eq!(update(&mut rig, 3, KEY), CallResult::Pending);
    rig.azure.edit(&member(1), state("Succeeded"));
    assert_eq!(update(&mut rig, 2, KEY), CallResult::Done);
    rig.assert_wrote(&[REIMAGE]);
}

#[test]
fn a_flexible_vm_is_tagged_with_its_model_and_its_replaced_disk_is_deleted() {
    let mut rig = upgraded(&flexible(), "w:id");
    update(&mut rig, 1, "w:id");
    rig.azure.finish_operation("Succeeded", "");
    replace_disk(&rig.azure, "disks/w-os", "disks/fresh");
    rig.azure.edit("virtualMachines/w", json!({"tags": {"own": "x"}}));
    update(&mut rig, 2, "w:id");
    let tags = rig.assert_wrote(&[REIMAGE, "PATCH virtualMachines/w"]).remove(1);
    assert_eq!(tags, json!({"tags": {"own": "x", "noderoll-model": "2026-01-01T00:00:00Z"}}));
    rig.azure.edit("virtualMachines/w", json!({"tags": null}));
    rig.azure.edit("virtualMachines/w", tags);
    update(&mut rig, 1, "w:id");
    rig.assert_wrote(&["DELETE disks/w-os"]);
    rig.azure.delete("disks/w-os");
    assert_eq!(update(&mut rig, 1, "w:id"), CallResult::Done);
}

#[test]
fn no_disk_is_left_by_a_reimage_that_is_repeated_and_then_fails() {
    let mut rig = upgraded(&flexible(), "w:id");
    update(&mut rig, 1, "w:id");
    replace_disk(&rig.azure, "disks/w-os", "disks/second");
    rig.azure.finish_operation("Canceled", "OperationPreempted");
    update(&mut rig, 2, "w:id");
    rig.assert_wrote(&[REIMAGE, "DELETE disks/w-os"]);
    rig.azure.delete("disks/w-os");
    update(&mut rig, 2, "w:id");
    replace_disk(&rig.azure, "disks/second", "disks/third");
    rig.azure.finish_operation("Failed", "OSProvisioningTimedOut");
    assert_eq!(update(&mut rig, 1, "w:id"), CallResult::Pending);
    rig.assert_wrote(&[REIMAGE, "DELETE disks/second"]);
    rig.azure.delete("disks/second");
    rig.azure.finish_operation("Failed", "OSProvisioningTimedOut");
    update(&mut rig, 1, "w:id").assert_error(ErrorKind::Failed, "OSProvisioningTimedOut");
}

#[test]
fn a_vm_that_got_a_new_disk_from_the_upgrade_is_not_wiped_again() {
    let disk = |name: &str| json!({"properties": {"storageProfile": {"osDisk": {"managedDisk": {"id": id(name)}}}}});
    let azure = uniform(2);
    azure.edit(&member(1), disk("disks/first"));
    let mut rig = upgraded(&azure, KEY);
    azure.edit(&member(1), disk("disks/second"));
    assert_eq!(update(&mut rig, 2, KEY), CallResult::Done);
    rig.assert_wrote(&[]);
}

#[test]
fn a_failed_upgrade_of_a_flexible_vm_names_the_feature_that_it_may_need() {
    let mut rig = in_place(&flexible());
    rig.azure.edit("virtualMachines/w", json!({"tags": {"noderoll-reimaging": "true"}}));
    update(&mut rig, 2, "w:id");
    rig.azure.finish_operation("Failed", "OperationNotAllowed");
    update(&mut rig, 1, "w:id").assert_error(ErrorKind::Failed, "ImageReferenceUpgradeForVmoVMs");
}
