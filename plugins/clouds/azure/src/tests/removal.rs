use super::*;

const DELETE: &str = "POST virtualMachineScaleSets/WORKERS/delete";
const PARTS: [&str; 2] = ["DELETE disks/a0-os", "DELETE networkInterfaces/a0-nic"];

fn remove(rig: &mut Rig, calls: usize, key: &str) -> CallResult {
    rig.calls(calls, |azure, pool, op| azure.remove_instance(pool, "workers", key, true, op))
}

fn detach(azure: &FakeAzure, vm: &str) {
    azure.edit(&format!("networkInterfaces/{vm}-nic"), json!({"properties": {"virtualMachine": null}}));
    azure.edit(&format!("disks/{vm}-os"), json!({"managedBy": null}));
}

/// A removal in which the VM `a0` has been deleted, but the response was lost.
fn deleted_with_lost_reply() -> Rig {
    let mut rig = Rig::agents(&availability_set(&["a0", "a1"]), "a{index}", description());
    assert_eq!(remove(&mut rig, 1, "a0:id"), CallResult::Pending);
    rig.assert_wrote(&[]);
    rig.azure.queue_reply("DELETE", lost_reply());
    remove(&mut rig, 1, "a0:id").assert_error(ErrorKind::Unavailable, "no answer");
    rig.assert_wrote(&["DELETE virtualMachines/a0"]);
    rig.azure.delete("virtualMachines/a0");
    rig
}

#[test]
fn an_instance_is_deleted_once_and_polled_until_the_capacity_has_dropped() {
    let mut rig = Rig::workers(&uniform(3), json!({}));
    assert_eq!(remove(&mut rig, 5, "workers_1:id1"), CallResult::Pending);
    assert_eq!(rig.assert_wrote(&[DELETE]), [json!({"instanceIds": ["1"]})]);
    rig.azure.delete(&member(1));
    rig.azure.edit(SET, state("Updating"));
    assert_eq!(remove(&mut rig, 2, "workers_1:id1"), CallResult::Pending);
    rig.azure.edit(SET, json!({"sku": {"capacity": 2}}));
    assert_eq!(remove(&mut rig, 1, "workers_1:id1"), CallResult::Done);
}

#[test]
fn a_stale_read_does_not_cause_a_second_deletion() {
    let mut rig = Rig::workers(&uniform(1), json!({}));
    remove(&mut rig, 1, "workers_0:id0");
    rig.azure.queue_reply("POST", lost_reply());
    let pool = rig.host.pool();
    let lost =
        rig.host.step(&mut rig.op, |azure, op| azure.remove_instance(pool, "workers", "workers_0:id0", true, op));
    assert_eq!(lost.unwrap_err().retry_after.unwrap().as_secs(), 10);
    remove(&mut rig, 1, "workers_0:id0");
    rig.assert_wrote(&[DELETE, DELETE]);
    rig.azure.finish_operation("Succeeded", "");
    assert_eq!(remove(&mut rig, 3, "workers_0:id0"), CallResult::Pending);
    rig.assert_wrote(&[]);
}

#[test]
fn a_not_active_error_becomes_a_wait_with_azures_message() {
    let mut rig = Rig::workers(&uniform(1), json!({}));
    rig.azure.edit(&member(0), json!({"properties": {"vmId": "895F9C34-d42d-4b7a-9c35-2e4d7b90a1f3"}}));
    let key = "workers_0:895f9c34";
    remove(&mut rig, 1, key);
    rig.azure.queue_reply("POST", error_reply(400, "InvalidParameter", "0 is not an active instanceId"));
    let step = rig.host.step(&mut rig.op, |azure, op| azure.remove_instance(rig.host.pool(), "workers", key, true, op));
    assert!(matches!(step, Ok(Progress::Pending { wait, .. }) if wait.reason.contains("0 is not an active")));
}

#[test]
fn a_reused_instance_id_is_never_deleted() {
    let mut rig = Rig::workers(&uniform(2), json!({}));
    remove(&mut rig, 1, "workers_1:earlier").assert_error(ErrorKind::NotFound, "gone");
    assert_eq!(remove(&mut rig, 1, "workers_1:id1"), CallResult::Pending);
    rig.azure.edit(&member(1), json!({"properties": {"vmId": "later"}}));
    assert_eq!(remove(&mut rig, 1, "workers_1:id1"), CallResult::Done);
    rig.assert_wrote(&[]);
}

#[test]
fn a_leaving_or_protected_instance_is_left_alone() {
    let mut rig = Rig::workers(&uniform(2), json!({}));
    rig.azure.edit(&member(0), state("Deleting"));
    remove(&mut rig, 1, "workers_0:id0").assert_error(ErrorKind::NotFound, "being deleted");
    assert_eq!(remove(&mut rig, 1, "workers_1:id1"), CallResult::Pending);
    rig.azure.edit(&member(1), json!({"properties": {"protectionPolicy": {"protectFromScaleIn": true}}}));
    remove(&mut rig, 1, "workers_1:id1").assert_error(ErrorKind::Conflict, "protectFromScaleIn");
    assert!(rig.group().instances[1].blocked.is_some());
    rig.assert_wrote(&[]);
}

#[test]
fn a_deletion_that_fails_is_tried_again() {
    let mut rig = Rig::workers(&uniform(1), json!({}));
    remove(&mut rig, 2, "workers_0:id0");
    rig.azure.finish_operation("Failed", "InternalExecutionError");
    assert_eq!(remove(&mut rig, 4, "workers_0:id0"), CallResult::Pending);
    rig.assert_wrote(&[DELETE, DELETE]);
}

#[test]
fn after_a_crash_the_nic_and_os_disk_are_deleted_once_they_are_detached() {
    let mut rig = deleted_with_lost_reply();
    assert_eq!(remove(&mut rig, 2, "a0:id"), CallResult::Pending);
    rig.assert_wrote(&[]);
    detach(&rig.azure, "a0");
    rig.azure.queue_reply("DELETE network", error_reply(400, "NicReservedForAnotherVm", "for 180 seconds"));
    remove(&mut rig, 1, "a0:id").assert_error(ErrorKind::Throttled, "180 seconds");
    rig.assert_wrote(&PARTS);
    rig.azure.delete("disks/a0-os");
    assert_eq!(remove(&mut rig, 1, "a0:id"), CallResult::Pending);
    rig.assert_wrote(&PARTS[1..]);
    rig.azure.delete("networkInterfaces/a0-nic");
    assert_eq!(remove(&mut rig, 1, "a0:id"), CallResult::Done);
}

#[test]
fn a_vm_that_is_being_made_is_deleted_only_once_its_disk_is_known() {
    let mut rig = Rig::agents(&availability_set(&["a0"]), "a{index}", description());
    rig.azure.edit("virtualMachines/a0", state("Creating"));
    rig.azure.delete("disks/a0-os");
    assert_eq!(remove(&mut rig, 3, "a0:id"), CallResult::Pending);
    rig.assert_wrote(&[]);
    rig.azure.put("disks/a0-os", json!({}));
    remove(&mut rig, 2, "a0:id");
    rig.assert_wrote(&["DELETE virtualMachines/a0"]);
    rig.azure.delete("virtualMachines/a0");
    detach(&rig.azure, "a0");
    remove(&mut rig, 1, "a0:id");
    rig.assert_wrote(&PARTS);
}

#[test]
fn a_disk_that_cannot_outlive_its_vm_is_not_waited_for() {
    for disk in [json!({"deleteOption": "Delete"}), json!({"diffDiskSettings": {"option": "Local"}})] {
        let mut rig = Rig::agents(&availability_set(&["a0"]), "a{index}", description());
        let storage = json!({"properties": {"storageProfile": {"osDisk": disk}}});
        rig.azure.edit("virtualMachines/a0", with(state("Creating"), storage));
        rig.azure.delete("disks/a0-os");
        remove(&mut rig, 2, "a0:id");
        rig.assert_wrote(&["DELETE virtualMachines/a0"]);
    }
}

#[test]
fn a_nic_or_disk_that_was_recreated_or_attached_to_another_vm_is_kept() {
    let mut rig = deleted_with_lost_reply();
    detach(&rig.azure, "a0");
    rig.azure.edit("networkInterfaces/a0-nic", json!({"properties": {"resourceGuid": "n2"}}));
    rig.azure.edit("disks/a0-os", json!({"managedBy": id("virtualMachines/rescue")}));
    assert_eq!(remove(&mut rig, 1, "a0:id"), CallResult::Done);
    rig.assert_wrote(&[]);
}

#[test]
fn a_new_vm_of_the_same_name_is_kept_with_its_nic_and_disk() {
    let mut rig = deleted_with_lost_reply();
    rig.azure.put("virtualMachines/a0", vm("later"));
    assert_eq!(remove(&mut rig, 1, "a0:id"), CallResult::Done);
    rig.assert_wrote(&[]);
}

#[test]
fn a_flexible_vm_is_deleted_through_its_set_and_a_disk_in_another_resource_group_is_kept() {
    let mut rig = Rig::workers(&flexible(), json!({}));
    let disk = json!({"osDisk": {"managedDisk": {"id": id("disks/w-os").replace("PROD", "other")}}});
    rig.azure.edit("virtualMachines/w", json!({"properties": {"storageProfile": disk}}));
    remove(&mut rig, 1, "other:id").assert_error(ErrorKind::NotFound, "gone");
    remove(&mut rig, 2, "w:id");
    assert_eq!(rig.assert_wrote(&[DELETE]), [json!({"instanceIds": ["w"]})]);
    rig.azure.delete("virtualMachines/w");
    detach(&rig.azure, "w");
    remove(&mut rig, 1, "w:id");
    rig.assert_wrote(&["DELETE networkInterfaces/w-nic"]);
}

#[test]
fn a_flexible_vm_that_is_being_made_is_deleted_only_once_its_nics_are_known() {
    let mut rig = Rig::workers(&flexible(), json!({}));
    let network = json!({"networkProfile": {"networkInterfaces": [], "networkInterfaceConfigurations": [{}]}});
    rig.azure.edit("virtualMachines/w", with(state("Creating"), json!({"properties": network})));
    assert_eq!(remove(&mut rig, 3, "w:id"), CallResult::Pending);
    rig.assert_wrote(&[]);
    rig.azure.edit("virtualMachines/w", state("Failed"));
    remove(&mut rig, 2, "w:id");
    rig.assert_wrote(&[DELETE]);
}
