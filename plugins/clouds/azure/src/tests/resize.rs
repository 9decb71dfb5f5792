use noderoll_sdk::testing::reply;

use super::*;

const PATCH: &str = "PATCH virtualMachineScaleSets/WORKERS if-match \"7\"";

fn capacity(capacity: u32, provisioning: &str) -> Value {
    with(state(provisioning), json!({"sku": {"capacity": capacity}}))
}

/// A set of 2 that has been told to grow to 3.
fn growing() -> Rig {
    let mut rig = Rig::workers(&uniform(2), json!({}));
    assert_eq!(rig.resize(3, 2, 3), CallResult::Pending);
    assert_eq!(rig.assert_wrote(&[PATCH]), [json!({"sku": {"capacity": 3}})]);
    rig.azure.edit(SET, capacity(3, "Updating"));
    rig
}

#[test]
fn a_scale_out_is_done_once_the_new_vm_is_allocated() {
    let mut rig = growing();
    add_member(&rig.azure, 2, state("Creating"));
    assert_eq!(rig.resize(5, 2, 3), CallResult::Pending);
    rig.azure.edit(&member(2), json!({"properties": {"instanceView": {"statuses": [{"code": "PowerState/running"}]}}}));
    assert_eq!(rig.resize(5, 2, 3), CallResult::Done);
    rig.assert_wrote(&[]);
}

#[test]
fn a_replay_after_a_lost_reply_does_not_grow_again() {
    let mut rig = growing();
    rig.op = operation();
    rig.resize(1, 2, 3).assert_error(ErrorKind::Conflict, "has size 3, not 2");
    rig.assert_wrote(&[]);
}

#[test]
fn azure_errors_map_to_the_right_error_kinds() {
    for (status, code, message, kind) in [
        (412, "PreconditionFailed", "stale", ErrorKind::Conflict),
        (409, "OperationNotAllowed", "exceeding approved Cores quota", ErrorKind::NoCapacity),
        (409, "SkuNotAvailable", "try another size", ErrorKind::NoCapacity),
        (409, "AnotherOperationInProgress", "later", ErrorKind::Throttled),
        (404, "ImageNotFound", "no such image", ErrorKind::Failed),
        (400, "SubnetIsFull", "no address left", ErrorKind::NoCapacity),
        (403, "LinkedAuthorizationFailed", "subnets/join/action", ErrorKind::Denied),
    ] {
        let mut rig = Rig::workers(&uniform(2), json!({}));
        rig.azure.queue_reply("PATCH", error_reply(status, code, message));
        rig.resize(1, 2, 3).assert_error(kind, message);
    }
}

#[test]
fn a_failed_scale_out_that_left_no_vm_restores_the_capacity_before_failing() {
    for (code, kind) in [
        ("AllocationFailed", ErrorKind::NoCapacity),
        ("SomethingNew", ErrorKind::NoCapacity),
        ("GalleryImageNotFound", ErrorKind::Failed),
    ] {
        let mut rig = growing();
        rig.azure.finish_operation("Failed", code);
        rig.azure.edit(SET, capacity(3, "Failed"));
        assert_eq!(rig.resize(3, 2, 3), CallResult::Pending);
        assert_eq!(rig.assert_wrote(&[PATCH]), [json!({"sku": {"capacity": 2}})]);
        rig.azure.edit(SET, capacity(2, "Succeeded"));
        rig.resize(1, 2, 3).assert_error(kind, &format!("{code}: why"));
    }
}

#[test]
fn a_scale_out_that_is_lowered_to_a_stale_listed_size_ends_without_another_write() {
    let mut rig = growing();
    assert_eq!(rig.resize(2, 2, 2), CallResult::Pending);
    rig.azure.finish_operation("Succeeded", "");
    assert_eq!(rig.resize(1, 2, 2), CallResult::Done);
    rig.assert_wrote(&[]);
}

#[test]
fn a_failed_scale_out_whose_vm_is_listed_late_is_done_so_that_the_vm_is_removed_by_id() {
    let mut rig = growing();
    rig.azure.finish_operation("Failed", "AllocationFailed");
    rig.azure.edit(SET, capacity(3, "Failed"));
    assert_eq!(rig.resize(1, 2, 3), CallResult::Pending);
    let step = rig.host.step(&mut rig.op, |azure, op| azure.resize(rig.host.pool(), "workers", 2, 3, op));
    assert!(matches!(step, Ok(Progress::Pending { wait, .. }) if wait.retry_after.as_secs() == 120));
    add_member(&rig.azure, 2, state("Failed"));
    assert_eq!(rig.resize(1, 2, 3), CallResult::Done);
    rig.assert_wrote(&[]);
}

#[test]
fn the_capacity_is_lowered_only_when_the_set_is_idle_and_never_below_the_vm_count() {
    let mut rig = Rig::workers(&uniform(2), json!({}));
    rig.resize(1, 2, 1).assert_error(ErrorKind::Conflict, "would delete one of its 2 VMs");
    rig.azure.edit(SET, capacity(3, "Updating"));
    assert_eq!(rig.resize(3, 3, 2), CallResult::Pending);
    rig.assert_wrote(&[]);
    rig.azure.edit(SET, state("Failed"));
    assert_eq!(rig.resize(1, 3, 2), CallResult::Pending);
    rig.assert_wrote(&[PATCH]);
}

#[test]
fn no_capacity_is_written_while_a_vm_is_being_deleted() {
    let mut rig = Rig::workers(&uniform(3), json!({}));
    rig.azure.edit(&member(0), state("Deleting"));
    assert_eq!(rig.resize(3, 2, 3), CallResult::Pending);
    rig.assert_wrote(&[]);
}

#[test]
fn a_resize_uses_the_state_of_the_set_if_its_operation_is_expired_or_preempted() {
    let forgotten = error_reply(404, "NotFound", "");
    let preempted = reply(200, json!({"status": "Canceled", "error": {"code": "OperationPreempted"}}));
    for answer in [forgotten, preempted] {
        let mut rig = growing();
        (0..2).for_each(|_| rig.azure.queue_reply("/operations/", answer.clone()));
        assert_eq!(rig.resize(1, 2, 3), CallResult::Pending);
        rig.azure.edit(SET, state("Succeeded"));
        assert_eq!(rig.resize(1, 2, 3), CallResult::Done);
    }
}

#[test]
fn a_location_is_polled_by_its_status_code() {
    let mut rig = Rig::workers(&uniform(2), json!({}));
    let mut accepted = reply(202, "").unwrap();
    accepted.headers.push(("Location".into(), "https://a/locations/eastus/operations/1?monitor=true".into()));
    rig.azure.queue_reply("PATCH", Ok(accepted));
    [202, 200].into_iter().for_each(|status| rig.azure.queue_reply("/operations/", reply(status, "")));
    assert_eq!(rig.resize(2, 2, 3), CallResult::Pending);
    assert_eq!(rig.resize(1, 2, 3), CallResult::Done);
}
