use super::*;

fn delete(name: &str) -> impl Write {
    move |aws: &Aws, pool: &Pool, op: &Operation| aws.delete_group(pool, name, op)
}

fn absent(size: u32) -> Rig {
    Rig::for_pool(size, json!({"absent": true}))
}

/// Creates empty groups with these names that share the launch configuration `old`.
fn configured(names: &[&str]) -> Rig {
    let rig = absent(0);
    rig.account().groups.clear();
    for name in names {
        rig.account().add_group(name, 0, Source::Configuration("old"));
    }
    rig
}

#[test]
fn an_empty_group_is_deleted_once_and_is_no_longer_listed() {
    let rig = absent(0);
    rig.run(delete(WORKERS)).unwrap();
    assert!(rig.workers().deleted_at.is_some());
    assert_eq!(rig.list().unwrap(), []);
    rig.run(delete(WORKERS)).unwrap();
    rig.cloud().advance_time(60);
    rig.run(delete(WORKERS)).unwrap();
    assert_eq!(rig.writes(), ["DeleteAutoScalingGroup"]);
}

#[test]
fn a_group_with_a_size_or_a_leaving_instance_is_refused() {
    let (wanting, leaving) = (absent(0), absent(1));
    wanting.workers().suspend("Launch");
    wanting.workers().desired = 1;
    leaving.workers().desired = 0;
    leaving.workers().members[0].state = "Terminating:Wait";
    for rig in [wanting, leaving] {
        assert_fails(rig.run(delete(WORKERS)), ErrorKind::Conflict, "still has");
        assert!(rig.writes().is_empty());
    }
}

#[test]
fn an_instance_that_reads_do_not_show_yet_is_not_deleted_with_its_group() {
    let rig = absent(0);
    rig.cloud().lag = 5;
    rig.cloud().advance_time(5);
    rig.account().grow(0);
    assert_fails(rig.run(delete(WORKERS)), ErrorKind::Conflict, "there are instances");
    assert_eq!(rig.workers().deleted_at, None);
}

#[test]
fn a_warm_pool_is_left_for_the_user_to_delete() {
    let rig = absent(0);
    rig.workers().more_xml = "<WarmPoolConfiguration><MinSize>1</MinSize></WarmPoolConfiguration>";
    assert_fails(rig.run(delete(WORKERS)), ErrorKind::Failed, "delete its warm pool");
}

#[test]
fn a_shared_launch_configuration_is_deleted_with_the_last_group_that_uses_it() {
    let rig = configured(&["a", "b"]);
    rig.cloud().page_size = 1;
    rig.run(delete("a")).unwrap();
    assert_eq!(rig.writes(), ["DeleteAutoScalingGroup"]);
    rig.run(delete("b")).unwrap();
    assert!(rig.account().configurations.is_empty());
}

#[test]
fn a_reply_lost_at_any_request_leaves_no_launch_configuration_even_if_reads_lag() {
    for (lag, nth) in [0, 10].into_iter().flat_map(|lag| (0..25).map(move |nth| (lag, nth))) {
        let rig = configured(&[WORKERS]);
        rig.cloud().lag = lag;
        rig.cloud().inject_fault("", nth, InjectedFault::ReplyLost);
        rig.run(delete(WORKERS)).unwrap();
        let account = rig.account();
        assert!(account.groups.is_empty() && account.configurations.is_empty(), "request {nth}");
    }
}

#[test]
fn a_launch_configuration_that_is_gone_already_is_no_error() {
    let rig = configured(&[WORKERS]);
    rig.account().configurations.clear();
    rig.run(delete(WORKERS)).unwrap();
}
