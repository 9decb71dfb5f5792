use super::*;

#[test]
fn each_other_group_of_the_cluster_is_reported_as_a_stray_once() {
    let (prod, blue) = (("kubernetes.io/cluster/prod", "owned"), ("kubernetes.io/cluster/blue", "owned"));
    let rig = Rig::new(1);
    rig.account().add_version("web", "ami-2");
    rig.workers().tags = vec![prod, blue, ("team", "a")];
    rig.add_group("both", &[prod, blue]);
    rig.add_group("shared", &[(prod.0, "shared")]);
    rig.add_group("ours", &[prod, OWNED]);
    rig.add_group("staging", &[("kubernetes.io/cluster/staging", "owned"), ("team", "a")]);
    rig.add_group("leaving", &[prod]);
    rig.group("leaving").deleted_at = Some(60);
    let strays: Vec<_> = rig.preflight().unwrap().into_iter().filter_map(|finding| finding.stray).collect();
    assert_eq!(strays, ["both", "shared"]);
}

#[test]
fn resources_that_a_new_group_would_lack_block_only_for_old_groups() {
    let rig = Rig::with_target(1, "swap");
    rig.cloud().empty_first_page = true;
    assert_eq!(rig.preflight().unwrap(), []);
    rig.workers().attachments = vec!["ScalingPolicies", "ScheduledUpdateGroupActions", "NotificationConfigurations"];
    rig.workers().more_xml = "<WarmPoolConfiguration><MinSize>1</MinSize></WarmPoolConfiguration>";
    let findings = rig.preflight().unwrap();
    assert_eq!(summary(&findings), [("scheduled-actions", false), ("warm-pool", true), ("not-carried-over", true)]);
    assert!(findings[2].message.ends_with("scaling policies, scheduled actions, notifications"), "{findings:?}");

    rig.workers().tags = vec![OWNED, STAMPED];
    assert_eq!(summary(&rig.preflight().unwrap()), [("scheduled-actions", false)]);
}

#[test]
fn deletion_findings_apply_only_to_groups_that_will_be_deleted() {
    let findings = |rig: Rig| {
        rig.workers().more_xml = "<DeletionProtection>prevent-all-deletion</DeletionProtection>";
        rig.workers().tags = vec![("eks:nodegroup-name", "blue"), ("aws:cloudformation:stack-name", "nodes")];
        rig.preflight().unwrap()
    };
    let expected = [("deletion-protected", true), ("eks-owned", true)];
    assert_eq!(summary(&findings(Rig::with_target(1, "swap"))), expected);
    assert_eq!(summary(&findings(Rig::for_pool(1, json!({"absent": true})))), expected);
    assert_eq!(findings(Rig::with_target(1, "replace")), []);
}

#[test]
fn merging_groups_of_different_zones_is_blocked() {
    let rig = Rig::with_target(1, "swap");
    rig.add_group("second", &[OWNED]);
    assert_eq!(rig.preflight().unwrap(), []);
    rig.group("second").settings = settings_of(&[("AvailabilityZones.member.1", "eu-west-1b")]);
    assert_eq!(summary(&rig.preflight().unwrap()), [("unlike-groups", true)]);
}

#[test]
fn a_group_of_another_cluster_with_the_same_owner_blocks_the_pool() {
    let rig = Rig::with_target(1, "swap");
    rig.workers().tags = vec![("kubernetes.io/cluster/prod", "owned")];
    rig.add_group("theirs", &[OWNED, ("kubernetes.io/cluster/staging", "owned")]);
    assert_eq!(summary(&rig.preflight().unwrap()), [("other-cluster", true)]);
}

#[test]
fn each_denied_read_is_named_with_its_risk_and_blocks_only_a_warm_pool() {
    let rig = Rig::new(1);
    rig.cloud().denied = vec!["DescribeLifecycleHooks", "DescribeScheduledActions", "DescribeWarmPool"];
    let findings = rig.preflight().unwrap();
    assert_eq!(summary(&findings), [("missing-permission", false); 3]);
    assert!(findings[2].message.contains("SetInstanceProtection") && findings[2].message.contains("undrained"));
    rig.workers().more_xml = "<WarmPoolConfiguration/>";
    assert_eq!(summary(&rig.preflight().unwrap())[0], ("warm-pool", true));
}

#[test]
fn a_template_with_a_newer_version_than_the_group_launches_is_reported_even_if_no_node_is_outdated() {
    for (version, is_behind) in [("1", true), ("$Default", true), ("$Latest", false), ("2", false)] {
        let rig = Rig::for_pool(0, json!({}));
        rig.workers().source = Source::template("web", version);
        let found: Vec<_> = rig.preflight().unwrap().into_iter().map(|it| (it.message, it.even_if_current)).collect();
        let expected = ("workers launches version 1 of web, whose latest version is 2".to_owned(), true);
        assert_eq!(found, is_behind.then_some(expected).as_slice(), "{version}");
    }
}

#[test]
fn a_vpc_lattice_target_group_blocks_until_the_config_names_it() {
    for (ignored, expected) in [("other", Some(("vpc-lattice", true))), ("tg-0a1", None)] {
        let config = json!({"region": "eu-west-1", "groups": [WORKERS], "ignoreBalancerHealth": [ignored]});
        let rig = Rig::with_config(config, 1, pool_with_target("replace")).resolved();
        rig.workers().settings.extend(settings_of(&[
            ("TrafficSources.member.1.Type", "vpc-lattice"),
            ("TrafficSources.member.1.Identifier", "arn:aws:vpc-lattice:eu-west-1:1:targetgroup/tg-0a1"),
        ]));
        assert_eq!(summary(&rig.preflight().unwrap()), expected.as_slice());
    }
}
