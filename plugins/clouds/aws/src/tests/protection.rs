use super::hold::{hold, release, release_of, settings};
use super::*;

fn protecting() -> Operation {
    let mut op = operation();
    op.protect = true;
    op
}

/// A group with a maximum of 4, of whose 4 instances the user has protected `i-2`.
fn with_users_protection() -> Rig {
    let rig = Rig::new(4);
    rig.workers().max = 4;
    rig.workers().tags = vec![("team", "web")];
    rig.workers().members[1].protected = true;
    rig
}

fn protect(rig: &Rig) -> Operation {
    let mut op = protecting();
    rig.finish(&mut op, hold(0, 8)).unwrap();
    op
}

fn needs_protection(rig: &Rig) -> bool {
    rig.listed().findings.iter().any(|finding| finding.code == "needs-protection")
}

fn blocked(rig: &Rig) -> Vec<String> {
    rig.listed().instances.into_iter().filter(|it| it.blocked.is_some()).map(|it| it.id).collect()
}

fn protected(rig: &Rig) -> Vec<String> {
    rig.workers().members.iter().filter(|it| it.protected).map(|it| it.id.clone()).collect()
}

#[track_caller]
fn assert_only_users_protection(rig: &Rig, case: &str) {
    rig.cloud().advance_time(10);
    assert_eq!(protected(rig), ["i-2"], "{case}");
    assert_eq!(rig.workers().tags, [("team", "web")], "{case}");
    assert!(!rig.workers().protects_new, "{case}");
    assert_eq!(rig.account().scaled_in, [""; 0], "{case}");
}

#[test]
fn old_and_later_instances_are_protected_and_only_the_users_are_blocked() {
    let rig = with_users_protection();
    assert!(needs_protection(&rig));
    let op = protect(&rig);
    rig.account().grow(0);
    assert_eq!((protected(&rig).len(), blocked(&rig), needs_protection(&rig)), (5, vec!["i-2".to_owned()], false));
    assert_eq!(summary(&rig.listed().findings), [("protected-instances", false)]);
    assert!(rig.workers().propagated.is_empty());

    let remove =
        |id| rig.run(move |aws: &Aws, pool: &Pool, op: &Operation| aws.remove_instance(pool, WORKERS, id, true, op));
    assert_fails(remove("i-2"), ErrorKind::Conflict, "protected");
    remove("i-1").unwrap();
    rig.workers().members.remove(0);
    release(&rig, &op);
    assert_only_users_protection(&rig, "");
}

#[test]
fn an_overwritten_size_terminates_nothing_during_the_hold_or_after_it() {
    let rig = with_users_protection();
    let op = protect(&rig);
    rig.cloud().lag = 3;
    rig.cloud().advance_time(1);
    (0..3).for_each(|_| rig.account().grow(0));
    rig.run(|aws: &Aws, pool: &Pool, op: &Operation| aws.resize(pool, WORKERS, 4, 5, op)).unwrap();
    rig.cloud().advance_time(10);
    release(&rig, &op);
    assert_only_users_protection(&rig, "");
    assert_eq!(settings(&rig), "0 7 7 {}");
}

#[test]
fn a_hold_cut_off_at_any_request_blocks_no_other_instance_and_is_undone() {
    for (lag, nth) in [0, 7].into_iter().flat_map(|lag| (0..11).map(move |nth| (lag, nth))) {
        let (rig, mut op) = (with_users_protection(), protecting());
        rig.cloud().lag = lag;
        rig.cloud().lags_unevenly = true;
        rig.cloud().inject_fault("", nth, InjectedFault::ReplyLost);
        while let Ok(progress) = rig.step(&mut op, hold(0, 8)) {
            assert_ne!(progress, Progress::Done, "there was no request {nth}");
        }
        assert_eq!(blocked(&rig), ["i-2"]);
        release(&rig, &op);
        assert_only_users_protection(&rig, &format!("request {nth}, lag {lag}"));
        assert_eq!(settings(&rig), "0 4 4 {}");
    }
}

#[test]
fn a_release_cut_off_at_any_request_is_finished_by_the_same_or_a_new_operation() {
    for (nth, is_new) in (0..12).flat_map(|nth| [(nth, false), (nth, true)]) {
        let (rig, mut op) = (with_users_protection(), operation());
        let held = protect(&rig);
        rig.cloud().lag = 5;
        rig.cloud().inject_fault("", nth, InjectedFault::ReplyLost);
        while rig.step(&mut op, release_of(&held)).is_ok() {}
        assert_eq!(blocked(&rig), ["i-2"]);
        if is_new {
            release(&rig, &held)
        } else {
            rig.finish(&mut op, release_of(&held)).unwrap()
        }
        assert_only_users_protection(&rig, &format!("request {nth}"));
        assert_eq!(settings(&rig), "0 4 4 {}");
    }
}

#[test]
fn protection_that_the_user_has_just_set_is_not_taken_for_ours() {
    let rig = with_users_protection();
    rig.workers().members[1].protected = false;
    rig.cloud().lag = 30;
    rig.cloud().advance_time(30);
    rig.workers().members[1].protected = true;
    release(&rig, &protect(&rig));
    assert_only_users_protection(&rig, "");
}

#[test]
fn an_instance_that_the_user_unprotects_during_the_hold_becomes_ours() {
    let rig = with_users_protection();
    let mut op = protect(&rig);
    rig.workers().members[1].protected = false;
    assert!(needs_protection(&rig));
    rig.finish(&mut op, hold(0, 8)).unwrap();
    assert_eq!((protected(&rig).len(), blocked(&rig)), (4, vec![]));
    release(&rig, &op);
    assert_eq!(protected(&rig), [""; 0]);
}

#[test]
fn protection_is_still_told_apart_after_terraform_has_removed_the_tags() {
    for holds_again in [false, true] {
        let rig = with_users_protection();
        let mut op = protect(&rig);
        rig.workers().tags.truncate(1);
        rig.workers().protects_new = false;
        if holds_again {
            rig.finish(&mut op, hold(0, 8)).unwrap();
            assert_eq!(blocked(&rig), ["i-2"]);
        }
        release(&rig, &op);
        assert_only_users_protection(&rig, "");
    }
}

#[test]
fn hold_and_release_wait_for_pending_instances() {
    let (rig, mut op) = (with_users_protection(), protecting());
    let wait_for_service = |op: &mut Operation, write: &dyn Fn(&Aws, &Pool, &Operation) -> Result<Progress>| {
        rig.workers().members[3].state = "Pending:Wait";
        assert!((0..20).all(|_| rig.step(op, write).unwrap() != Progress::Done));
        rig.workers().members[3].state = "InService";
        rig.finish(op, write).unwrap();
    };
    wait_for_service(&mut op, &hold(0, 8));
    assert_eq!(protected(&rig).len(), 4);
    wait_for_service(&mut operation(), &release_of(&op));
    assert_only_users_protection(&rig, "");
}

#[test]
fn more_protected_instances_than_fit_in_a_call_a_tag_or_a_memo_are_kept_apart() {
    let rig = Rig::new(320);
    rig.workers().max = 320;
    for (n, member) in rig.workers().members.iter_mut().enumerate() {
        (member.id, member.protected) = (format!("i-{n:017x}"), n < 200);
    }
    let users = protected(&rig);
    let op = protect(&rig);
    assert_eq!((protected(&rig).len(), &blocked(&rig)), (320, &users));
    release(&rig, &op);
    assert_eq!(protected(&rig), users);
    assert_eq!(rig.workers().tags, []);
}

#[test]
fn a_group_that_protects_all_its_instances_is_left_as_it_is() {
    let rig = Rig::new(0);
    rig.workers().protects_new = true;
    rig.workers().max = 1;
    rig.account().grow(0);
    assert!(!needs_protection(&rig));
    release(&rig, &protect(&rig));
    assert_eq!((rig.count("SetInstanceProtection"), protected(&rig).len()), (0, 1));
    assert!(rig.workers().protects_new);
    assert_eq!(rig.workers().tags, []);
}

#[test]
fn a_missing_permission_is_named_and_the_hold_can_still_be_released() {
    for action in ["CreateOrUpdateTags", "SetInstanceProtection"] {
        let (rig, mut op) = (with_users_protection(), operation());
        rig.cloud().denied.push(action);
        rig.finish(&mut op, hold(0, 8)).unwrap();
        op.protect = true;
        assert_fails(rig.finish(&mut op, hold(0, 8)), ErrorKind::Denied, "allow autoscaling:CreateOrUpdateTags");
        release(&rig, &op);
        assert_only_users_protection(&rig, action);
        assert_eq!(settings(&rig), "0 4 4 {}");
    }
}

#[test]
fn a_group_with_no_room_for_tags_says_so() {
    let rig = Rig::new(1);
    rig.workers().tags = vec![("taken", ""); 50];
    assert_fails(rig.finish(&mut protecting(), hold(0, 8)), ErrorKind::Failed, "remove some of the group's tags");
}

#[test]
fn a_swaps_new_group_inherits_neither_the_protection_nor_its_tags() {
    let rig = Rig::with_target(2, "swap");
    rig.workers().members[0].protected = true;
    let held = protect(&rig);
    rig.run(|aws: &Aws, pool: &Pool, op: &Operation| aws.create_group(pool, Some(WORKERS), &held.memo, op)).unwrap();
    let new = rig.group(NEW).clone();
    assert_eq!((new.protects_new, new.tags), (false, vec![OWNED, STAMPED, THIS_CLUSTER]));
}

#[test]
fn lowering_the_size_terminates_nothing_under_the_longest_lag() {
    for (is_protected, returns) in [false, true].into_iter().flat_map(|it| (0..8).map(move |n| (it, n * 5))) {
        let rig = Rig::new(2);
        let held = is_protected.then(|| protect(&rig));
        let now = rig.account().clock;
        rig.account().no_capacity_until = now + 125 + returns;
        rig.workers().desired = 3;
        rig.cloud().lag = 120;
        // An earlier suspension makes old descriptions look as if they showed the one that the resize makes.
        rig.workers().suspend("Launch");
        rig.cloud().advance_time(120);
        rig.workers().suspended.remove("Launch");
        let outcome = rig.run(|aws: &Aws, pool: &Pool, op: &Operation| aws.resize(pool, WORKERS, 3, 2, op));
        assert!(outcome.is_ok() || outcome.is_err_and(|error| error.kind == ErrorKind::Conflict));
        rig.cloud().advance_time(10);
        // A protected group may lose the instance that is still pending, which runs no pods.
        let may_go = |id: &String| held.is_some() && id == "i-3";
        assert!(rig.account().scaled_in.iter().all(may_go), "protected: {is_protected}, stock at {returns}");
    }
}

#[test]
fn a_protected_group_is_lowered_without_waiting_for_the_longest_lag() {
    let rig = Rig::new(2);
    protect(&rig);
    rig.account().no_capacity_until = u64::MAX;
    rig.workers().desired = 3;
    let start = rig.account().clock;
    rig.run(|aws: &Aws, pool: &Pool, op: &Operation| aws.resize(pool, WORKERS, 3, 2, op)).unwrap();
    assert!(rig.account().clock - start < 30);
}
