use super::fake::Member;
use super::hold::{hold, release, settings};
use super::*;

const AUTOMATION: [(&str, &str); 5] = [
    ("CapacityRebalance", "true"),
    ("MaxInstanceLifetime", "604800"),
    ("WarmPoolConfiguration.MinSize", "1"),
    ("WarmPoolConfiguration.PoolState", "Hibernated"),
    ("WarmPoolConfiguration.InstanceReusePolicy.ReuseOnScaleIn", "true"),
];

fn with_automation() -> Rig {
    let rig = Rig::new(3);
    rig.workers().settings.extend(settings_of(&AUTOMATION));
    rig.workers().health_check = "ELB,EBS";
    rig.workers().warm_members = vec![Member { id: "i-warm".into(), state: "Warmed:Stopped", ..Member::default() }];
    rig
}

fn held(rig: &Rig) -> Operation {
    let mut op = operation();
    rig.finish(&mut op, hold(0, 10)).unwrap();
    op
}

#[test]
fn all_that_terminates_undrained_is_off_during_a_hold_and_restored_even_from_lagging_reads() {
    for lag in [0, 60] {
        let rig = with_automation();
        let before = rig.workers().settings.clone();
        rig.cloud().lag = lag;
        let op = held(&rig);
        let group = rig.workers().clone();
        let values = AUTOMATION.map(|(path, _)| group.settings[path].as_str());
        assert_eq!((values, group.health_check), (["false", "0", "0", "Hibernated", "false"], "EBS"));
        assert!(settings(&rig) == "0 3 10 {held}" && group.members.iter().all(|member| member.protected));
        assert_eq!(group.warm_members[0].state, "Warmed:Terminating");

        release(&rig, &op);
        let group = rig.workers().clone();
        assert_eq!((group.settings, group.health_check, group.suspended.len()), (before, "ELB,EBS", 0));
    }
}

#[test]
fn a_held_group_asks_for_no_further_hold() {
    let rig = with_automation();
    held(&rig);
    assert_eq!(rig.findings(), []);
}

#[test]
fn a_lifetime_or_a_warm_pool_that_someone_has_set_during_the_hold_stays() {
    let rig = with_automation();
    let op = held(&rig);
    let theirs = [("MaxInstanceLifetime", "86400"), ("WarmPoolConfiguration.MinSize", "5")];
    rig.workers().settings.extend(settings_of(&theirs));
    release(&rig, &op);
    assert!(theirs.iter().all(|(path, value)| rig.workers().settings[*path] == *value));
}

#[test]
fn a_scheduled_scale_in_during_a_hold_terminates_nothing() {
    let rig = Rig::new(3);
    held(&rig);
    rig.workers().desired = 1;
    rig.cloud().advance_time(10);
    assert_eq!(rig.account().scaled_in, [""; 0]);
}

#[test]
fn a_role_that_may_not_protect_instances_still_holds_the_group_and_is_told_the_risk() {
    for action in ["CreateOrUpdateTags", "SetInstanceProtection"] {
        let rig = Rig::new(3);
        rig.cloud().denied = vec![action];
        let op = held(&rig);
        assert_eq!(settings(&rig), "0 3 10 {held}");
        assert!(matches!(&rig.host.logs()[..], [(_, warning)] if warning.contains("undrained")), "{action}");
        release(&rig, &op);
        assert!(settings(&rig) == "0 3 10 {}" && rig.workers().tags.is_empty(), "{action}");
    }
}

#[test]
fn rebalancing_stays_suspended_only_if_the_zones_have_become_uneven_during_the_hold() {
    for (before, after, expected) in [("b", "b", "{}"), ("a", "a", "{}"), ("b", "a", r#"{"AZRebalance"}"#)] {
        let rig = Rig::new(2);
        rig.workers().settings.insert("AvailabilityZones.member.2".into(), "eu-west-1b".into());
        rig.workers().members[1].zone = format!("eu-west-1{before}");
        let op = held(&rig);
        rig.workers().members[1].zone = format!("eu-west-1{after}");
        release(&rig, &op);
        assert_eq!(settings(&rig), format!("0 2 10 {expected}"));
        assert_eq!(
            rig.host.logs().iter().any(|(_, it)| it.contains("--scaling-processes AZRebalance")),
            before != after
        );
    }
}

#[test]
fn an_instance_refresh_that_was_started_during_the_hold_stays_suspended() {
    let rig = Rig::new(3);
    let op = held(&rig);
    rig.workers().refreshes = vec!["Pending"];
    release(&rig, &op);
    assert_eq!(settings(&rig), r#"0 3 10 {"InstanceRefresh"}"#);
    assert!(rig.host.logs()[0].1.contains("refresh-0"));
}
