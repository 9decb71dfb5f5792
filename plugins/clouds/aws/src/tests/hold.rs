use noderoll_sdk::provider::Bounds;

use super::*;

pub fn hold(min: u32, max: u32) -> impl Write {
    move |aws: &Aws, pool: &Pool, op: &Operation| aws.hold(pool, WORKERS, Bounds::new(min, max), op)
}

pub fn release_of(held: &Operation) -> impl Write {
    |aws: &Aws, pool: &Pool, op: &Operation| aws.release(pool, WORKERS, &held.memo, op)
}

pub fn release(rig: &Rig, held: &Operation) {
    let mut op = operation();
    op.id = format!("release-{}", rig.account().clock);
    rig.finish(&mut op, release_of(held)).unwrap();
}

/// A group whose minimum, desired and maximum sizes are all 3.
fn fixed_size() -> Rig {
    let rig = Rig::new(3);
    rig.workers().min = 3;
    rig.workers().max = 3;
    rig
}

fn held() -> (Rig, Operation) {
    let (rig, mut op) = (fixed_size(), operation());
    rig.finish(&mut op, hold(2, 5)).unwrap();
    (rig, op)
}

/// The minimum, the size, the maximum and the suspended processes. `{held}` stands for those that a hold suspends.
pub fn settings(rig: &Rig) -> String {
    let Asg { min, desired, max, suspended, .. } = &*rig.workers();
    format!("{min} {desired} {max} {suspended:?}")
        .replace(r#""AZRebalance", "AlarmNotification", "InstanceRefresh""#, "held")
}

#[test]
fn a_hold_widens_the_bounds_and_stops_rebalancing_until_released() {
    let (rig, op) = held();
    assert_eq!(settings(&rig), "2 3 5 {held}");
    release(&rig, &op);
    assert_eq!(settings(&rig), "3 3 3 {}");
}

#[test]
fn a_hold_cut_off_at_any_request_is_fully_undone_by_its_last_stored_memo() {
    for nth in 0..held().0.cloud().actions.len() {
        let (rig, mut op) = (fixed_size(), operation());
        rig.cloud().inject_fault("", nth, InjectedFault::ReplyLost);
        while let Ok(progress) = rig.step(&mut op, hold(2, 5)) {
            assert_ne!(progress, Progress::Done, "there was no request {nth}");
        }
        release(&rig, &op);
        assert_eq!(settings(&rig), "3 3 3 {}", "request {nth}");
    }
}

#[test]
fn settings_that_need_no_change_are_neither_written_nor_restored() {
    let (rig, mut op) = (Rig::new(3), operation());
    rig.workers().suspend_automation();
    rig.workers().protects_new = true;
    rig.finish(&mut op, hold(2, 5)).unwrap();
    release(&rig, &op);
    assert!(rig.writes().is_empty());
}

#[test]
fn a_release_keeps_settings_that_someone_else_changed() {
    let (rig, op) = held();
    rig.workers().max = 20;
    rig.workers().suspend("ScheduledActions");
    release(&rig, &op);
    assert_eq!(settings(&rig), r#"3 3 20 {"ScheduledActions"}"#);
}

#[test]
fn a_hold_that_terraform_reset_is_made_again_and_still_undone() {
    let (rig, mut op) = held();
    rig.workers().max = 3;
    rig.workers().suspended.clear();
    rig.finish(&mut op, hold(2, 6)).unwrap();
    assert_eq!(settings(&rig), "2 3 6 {held}");
    release(&rig, &op);
    assert_eq!(settings(&rig), "3 3 3 {}");
}

#[test]
fn releasing_never_lowers_the_size_that_an_autoscaler_chose() {
    let (rig, op) = held();
    rig.account().grow(0);
    release(&rig, &op);
    assert_eq!(settings(&rig), "3 4 4 {}");
}

#[test]
fn throttling_after_the_first_write_is_a_wait_since_something_has_changed() {
    let (rig, mut op) = (fixed_size(), operation());
    rig.cloud().inject_fault("SuspendProcesses", 0, InjectedFault::THROTTLED);
    rig.host.finish(&mut op, |aws, op| hold(2, 5)(aws, rig.host.pool(), op)).unwrap();
    assert_eq!(rig.count("SuspendProcesses"), 2);
    assert_eq!(settings(&rig), "2 3 5 {held}");
}

#[test]
fn a_group_that_is_deleted_or_being_deleted_needs_no_release() {
    let (rig, op) = held();
    let before = rig.writes();
    rig.workers().more_xml = "<Status>Delete in progress</Status>";
    release(&rig, &op);
    assert_eq!(rig.writes(), before);
    rig.account().groups.clear();
    release(&rig, &op);
}

#[test]
fn a_release_undoes_a_hold_that_reads_do_not_show_yet() {
    for (can_tag, room) in [(true, (2, 5)), (true, (3, 3)), (false, (2, 5))] {
        let (rig, mut op) = (fixed_size(), operation());
        rig.cloud().lag = 120;
        rig.cloud().denied.extend((!can_tag).then_some("CreateOrUpdateTags"));
        rig.finish(&mut op, hold(room.0, room.1)).unwrap();
        release(&rig, &op);
        assert_eq!(settings(&rig), "3 3 3 {}");
        assert_eq!(rig.workers().tags, []);
    }
}

#[test]
fn a_release_terminates_nothing_no_matter_when_an_autoscaler_uses_the_room() {
    let mut sizes = std::collections::BTreeSet::new();
    for (lag, calls) in [0, 9].into_iter().flat_map(|lag| (0..14).map(move |calls| (lag, calls))) {
        let ((rig, held), mut op) = (held(), operation());
        rig.cloud().lag = lag;
        let is_open = (0..calls).all(|_| rig.step(&mut op, release_of(&held)).unwrap() != Progress::Done);
        if rig.workers().max > 3 {
            rig.account().grow(0);
        }
        if is_open {
            rig.finish(&mut op, release_of(&held)).unwrap();
        }
        rig.cloud().advance_time(5);
        assert_eq!(rig.account().scaled_in, [""; 0], "lag {lag}, after {calls} calls");
        let group = rig.workers();
        assert!(!group.protects_new && group.tags.is_empty() && group.members.iter().all(|it| !it.protected));
        sizes.insert((group.desired, group.max));
    }
    assert_eq!(sizes, [(3, 3), (4, 4)].into());
}

#[test]
fn a_release_does_not_raise_the_size_of_a_group_that_has_just_been_emptied() {
    let (rig, mut op) = (fixed_size(), operation());
    rig.finish(&mut op, hold(0, 3)).unwrap();
    rig.cloud().lag = 30;
    rig.cloud().advance_time(30);
    rig.workers().desired = 0;
    rig.workers().members.clear();
    release(&rig, &op);
    assert_eq!(settings(&rig), "0 0 3 {}");
}

#[test]
fn a_hold_on_a_stale_read_does_not_narrow_an_earlier_one() {
    let (rig, mut op) = (fixed_size(), operation());
    rig.cloud().lag = 60;
    rig.finish(&mut op, hold(1, 6)).unwrap();
    rig.finish(&mut op, hold(2, 4)).unwrap();
    assert_eq!(settings(&rig), "1 3 6 {held}");
}

#[test]
fn a_release_ends_although_every_second_write_loses_its_reply() {
    let (rig, op) = held();
    for action in ["CreateOrUpdateTags", "SetInstanceProtection", "UpdateAutoScalingGroup", "DeleteTags"] {
        (0..9).for_each(|n| rig.cloud().inject_fault(action, 2 * n, InjectedFault::ReplyLost));
    }
    release(&rig, &op);
    assert_eq!(settings(&rig), "3 3 3 {}");
    assert_eq!(rig.workers().tags, []);
}

#[test]
fn a_memo_of_release_0_1_is_released() {
    let (rig, mut op) = (fixed_size(), operation());
    rig.workers().max = 4;
    rig.workers().suspend("AZRebalance");
    let memo = json!({"min": null, "max": {"was": 3, "set": [4]}, "automation": true});
    rig.step(&mut op, |_: &Aws, _: &Pool, _: &Operation| Progress::remember(&memo, "")).unwrap();
    release(&rig, &op);
    assert_eq!(settings(&rig), "3 3 3 {}");
}
