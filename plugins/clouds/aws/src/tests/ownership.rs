use noderoll_sdk::provider::Ability;

use super::fake::Balancer;
use super::*;

const WEB: (&str, &str) = ("role", "web");

fn by_tags(pool: Value) -> Rig {
    let rig =
        Rig::with_config(json!({"region": "eu-west-1", "tags": {"role": "web"}, "exclude": ["excluded"]}), 1, pool);
    rig.workers().tags = vec![WEB];
    rig
}

#[test]
fn a_group_that_the_pool_owns_is_listed_once_whatever_the_config_and_strategy() {
    for rig in [Rig::for_pool(1, json!({})), by_tags(json!({}))] {
        rig.add_group("bare", &[OWNED]);
        rig.add_group("excluded", &[OWNED, WEB]);
        rig.add_group("tagged", &[OWNED, WEB]);
        assert_eq!(rig.ids(), ["bare", "excluded", "tagged", WORKERS]);
    }
}

#[test]
fn another_pools_group_is_not_selected_by_tags_and_has_no_stamp_when_named() {
    let theirs = vec![WEB, (OWNED.0, "test/gpu"), STAMPED];
    let rig = by_tags(json!({}));
    rig.add_group("gpu-0123456789", &theirs);
    assert_eq!(rig.ids(), [WORKERS]);

    let rig = Rig::with_target(1, "swap");
    rig.workers().tags = theirs;
    assert_eq!(rig.listed().stamp, None);
}

#[test]
fn the_chosen_groups_may_be_gone_once_the_pool_owns_one() {
    for rig in [Rig::with_target(0, "swap"), by_tags(pool_with_target("swap")).resolved()] {
        rig.account().groups.clear();
        assert_fails(rig.list(), ErrorKind::NotFound, "no Auto Scaling group");
        rig.add_group(NEW, &[OWNED, STAMPED]);
        assert_eq!(rig.ids(), [NEW]);
    }
}

#[test]
fn a_failed_search_for_owned_groups_fails_the_listing() {
    let rig = Rig::new(1);
    rig.cloud().inject_fault("DescribeAutoScalingGroups", 1, InjectedFault::THROTTLED);
    assert_fails(rig.list(), ErrorKind::Throttled, "Rate exceeded");
}

#[test]
fn an_absent_pool_may_have_no_groups() {
    for rig in [Rig::for_pool(0, json!({"absent": true})), by_tags(json!({"absent": true}))] {
        rig.account().groups.clear();
        assert_eq!((rig.list().unwrap(), rig.preflight().unwrap()), (vec![], vec![]));
    }
}

#[test]
fn an_absent_pool_is_not_blocked_by_settings_that_affect_only_new_instances() {
    let rig = Rig::for_pool(1, json!({"absent": true}));
    rig.account().templates.clear();
    rig.account().balancers.push(Balancer::new("edge", &[]));
    rig.workers().suspend_automation();
    ["Launch", "AddToLoadBalancer"].iter().for_each(|process| rig.workers().suspend(process));
    assert_eq!((rig.findings(), rig.preflight().unwrap()), (vec![], vec![]));
}

#[test]
fn groups_are_offered_for_deletion_only_where_that_is_granted() {
    let rigs = [Rig::with_target(0, "replace"), Rig::with_target(0, "swap"), Rig::for_pool(0, json!({"absent": true}))];
    assert_eq!(rigs.map(|rig| rig.listed().can.contains(&Ability::Groups)), [false, true, true]);
}

#[test]
fn another_clusters_group_is_not_listed_and_blocks_the_pool_if_it_is_named() {
    let theirs = vec![WEB, OWNED, STAMPED, OTHER_CLUSTER];
    for rig in [Rig::for_pool(1, json!({"absent": true})), by_tags(json!({"absent": true}))] {
        rig.add_group("theirs", &theirs);
        assert_eq!(rig.ids(), [WORKERS]);
    }
    let rig = Rig::for_pool(1, json!({"absent": true}));
    rig.workers().tags = theirs;
    assert_eq!(rig.listed().stamp, None);
    assert!(summary(&rig.findings()).contains(&("other-cluster", true)));
}

#[test]
fn a_stamped_group_is_this_clusters_if_it_has_its_id_or_the_config_selects_it() {
    let claimed = |rig: &Rig| {
        let groups = rig.list().unwrap();
        assert!(groups.iter().all(|group| group.stamp.is_some() || group.id == WORKERS));
        let claimed = groups.into_iter().filter(|group| group.findings.contains(&Finding::this_cluster()));
        claimed.map(|group| group.id).collect::<Vec<_>>()
    };
    let rig = by_tags(json!({}));
    rig.add_group("by-id", &[OWNED, STAMPED, THIS_CLUSTER]);
    rig.add_group("by-tags", &[OWNED, STAMPED, WEB]);
    rig.add_group("excluded", &[OWNED, STAMPED, WEB]);
    rig.add_group("unproven", &[OWNED, STAMPED]);
    assert_eq!((rig.ids().len(), claimed(&rig)), (5, vec!["by-id".into(), "by-tags".into()]));

    let rig = Rig::for_pool(1, json!({}));
    rig.workers().tags = vec![OWNED, STAMPED];
    rig.add_group("unproven", &[OWNED, STAMPED]);
    assert_eq!(claimed(&rig), [WORKERS]);
}
