use noderoll_sdk::provider::Bounds;

use super::fake::{Activity, Override, Spec};
use super::*;

fn create(undo: &Memo) -> impl Write {
    move |aws: &Aws, pool: &Pool, op: &Operation| aws.create_group(pool, Some(WORKERS), undo, op)
}

fn created(rig: &Rig) -> Asg {
    rig.run(create(&Memo::default())).unwrap();
    rig.group(NEW).clone()
}

#[test]
fn the_new_group_is_empty_launches_the_target_and_is_listed_with_its_stamp() {
    let rig = Rig::with_target(3, "swap");
    rig.workers().min = 2;
    assert_eq!(created(&rig).source, Source::template("web", "2"));
    let group = rig.list().unwrap().remove(1);
    assert_eq!((group.size, group.bounds, group.stamp.as_deref()), (0, Bounds::new(0, 10), Some(REVISION)));
    assert_eq!(rig.writes(), ["CreateAutoScalingGroup"]);
}

#[test]
fn settings_hooks_and_the_mixed_policy_are_copied() {
    let rig = Rig::with_target(1, "swap");
    let settings = settings_of(&[
        ("VPCZoneIdentifier", "subnet-1,subnet-2"),
        ("LoadBalancerNames.member.1", "edge"),
        ("TargetGroupARNs.member.1", "arn:a"),
        ("TargetGroupARNs.member.2", "arn:b"),
        ("TerminationPolicies.member.1", "OldestInstance"),
        ("TerminationPolicies.member.2", "Default"),
        ("HealthCheckGracePeriod", "90"),
        ("ServiceLinkedRoleARN", "arn:role"),
        ("CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationIds.member.1", "cr-1"),
        ("MixedInstancesPolicy.InstancesDistribution.OnDemandBaseCapacity", "1"),
    ]);
    let only_described = settings_of(&[
        ("AutoScalingGroupARN", "arn:workers"),
        ("AvailabilityZoneIds.member.1", "euw1-az1"),
        ("TrafficSources.member.1.Type", "elb"),
    ]);
    let transition = ("LifecycleTransition", "autoscaling:EC2_INSTANCE_LAUNCHING");
    let hook =
        |name| settings_of(&[("LifecycleHookName", name), transition, ("NotificationMetadata", "{'a': '<b> & c'}")]);
    rig.workers().settings.extend(settings.clone().into_iter().chain(only_described));
    rig.workers().hooks = vec![hook("join"), hook("leave")];
    rig.workers().health_check = "ELB";
    rig.workers().protects_new = true;
    rig.workers().source = Source::Mixed(Spec("web".into(), "1"), vec![Override::of("c5.large")]);

    let new = created(&rig);
    assert_eq!(new.settings, settings);
    assert_eq!((new.hooks, new.health_check, new.protects_new), (vec![hook("join"), hook("leave")], "ELB", true));
    assert_eq!(new.source, Source::Mixed(Spec("web".into(), "2"), vec![Override::of("c5.large")]));
}

#[test]
fn zones_are_copied_without_subnets_and_traffic_sources_with_vpc_lattice() {
    let rig = Rig::with_target(1, "swap");
    let mut expected = settings_of(&[
        ("AvailabilityZones.member.1", "eu-west-1b"),
        ("AvailabilityZoneImpairmentPolicy.ZonalShiftEnabled", "true"),
        ("TrafficSources.member.1.Identifier", "arn:a"),
        ("TrafficSources.member.1.Type", "elbv2"),
        ("TrafficSources.member.2.Identifier", "arn:b"),
        ("TrafficSources.member.2.Type", "vpc-lattice"),
    ]);
    rig.workers().settings = settings_of(&[("VPCZoneIdentifier", ""), ("TargetGroupARNs.member.1", "arn:a")]);
    rig.workers().settings.extend(expected.clone());
    expected.insert("SkipZonalShiftValidation".into(), "true".into());
    assert_eq!(created(&rig).settings, expected);
}

#[test]
fn tags_are_copied_except_aws_tags_and_an_earlier_stamp() {
    let rig = Rig::with_target(1, "swap");
    let (name, bare) = (("Name", "a & b"), ("k8s.io/cluster-autoscaler/enabled", ""));
    rig.workers().tags = vec![OWNED, name, ("aws:cloudformation:stack-name", "s"), (STAMPED.0, "earlier"), bare];
    rig.workers().propagated = vec!["Name", OWNED.0];
    let new = created(&rig);
    assert_eq!((new.tags, new.propagated), (vec![name, bare, OWNED, STAMPED, THIS_CLUSTER], vec!["Name"]));
}

#[test]
fn suspended_processes_and_the_maximum_are_copied_as_they_were_before_the_hold() {
    for users in [vec!["ScheduledActions"], vec!["AZRebalance", "HealthCheck"]] {
        let (rig, mut held) = (Rig::with_target(3, "swap"), operation());
        rig.workers().min = 3;
        users.iter().for_each(|process| rig.workers().suspend(process));
        let hold = |aws: &Aws, pool: &Pool, op: &Operation| aws.hold(pool, WORKERS, Bounds::new(0, 12), op);
        rig.finish(&mut held, hold).unwrap();
        rig.workers().desired = 11;
        rig.run(create(&held.memo)).unwrap();
        let new = rig.group(NEW).clone();
        assert_eq!((new.max, new.suspended.iter().map(String::as_str).collect()), (10, users));
        assert_eq!(rig.host.logs(), []);
    }
}

#[test]
fn a_reply_lost_at_any_request_still_creates_one_complete_group_even_if_reads_lag() {
    for (lag, nth) in [0, 10].into_iter().flat_map(|lag| (0..11).map(move |nth| (lag, nth))) {
        let rig = Rig::with_target(1, "swap");
        ["HealthCheck", "ScheduledActions"].iter().for_each(|process| rig.workers().suspend(process));
        rig.cloud().lag = lag;
        rig.cloud().inject_fault("", nth, InjectedFault::ReplyLost);
        assert_eq!(created(&rig).suspended.len(), 2, "request {nth}");
        assert_eq!(rig.account().groups.len(), 2);
    }
}

#[test]
fn a_group_that_has_the_stamp_already_is_not_touched_whatever_its_name() {
    for name in [NEW, "adopted"] {
        let rig = Rig::with_target(1, "swap");
        rig.workers().suspend("HealthCheck");
        rig.add_group(name, &[OWNED, STAMPED, THIS_CLUSTER]);
        rig.run(create(&Memo::default())).unwrap();
        assert!(rig.writes().is_empty());
    }
}

#[test]
fn a_group_with_the_stamp_but_not_this_clusters_id_does_not_count_as_created() {
    for tags in [vec![OWNED, STAMPED], vec![OWNED, STAMPED, OTHER_CLUSTER]] {
        let rig = Rig::with_target(1, "swap");
        rig.add_group("workers-0123456789", &tags);
        assert_eq!(created(&rig).tags, [OWNED, STAMPED, THIS_CLUSTER]);
    }
}

#[test]
fn two_clusters_give_their_new_groups_different_names() {
    let mut pool = Rig::with_target(1, "swap").host.pool().clone();
    pool.settings.cluster_id = OTHER_CLUSTER.1.into();
    assert_ne!(crate::ownership::new_name(&pool, REVISION), NEW);
}

#[test]
fn someone_elses_group_of_that_name_is_reported_and_never_taken_over() {
    for tags in [vec![], vec![(OWNED.0, "staging/workers"), STAMPED], vec![OWNED, STAMPED, OTHER_CLUSTER]] {
        let rig = Rig::with_target(1, "swap");
        rig.workers().suspend("HealthCheck");
        rig.add_group(NEW, &tags);
        assert_eq!(summary(&rig.preflight().unwrap()), [("name-taken", true)]);
        assert_fails(rig.run(create(&Memo::default())), ErrorKind::Failed, "rename the pool");
        assert!(rig.writes().is_empty());
    }
}

#[test]
fn a_same_named_group_that_reads_do_not_show_yet_is_not_taken_over() {
    let rig = Rig::with_target(1, "swap");
    rig.workers().suspend("HealthCheck");
    rig.cloud().lag = 20;
    rig.cloud().advance_time(20);
    rig.add_group(NEW, &[]);
    assert_fails(rig.run(create(&Memo::default())), ErrorKind::Failed, "rename the pool");
    assert!(rig.count("CreateAutoScalingGroup") > 0 && rig.group(NEW).suspended.is_empty());
}

#[test]
fn creation_waits_for_a_same_named_group_to_be_deleted() {
    let rig = Rig::with_target(1, "swap");
    rig.add_group(NEW, &[OWNED, STAMPED]);
    rig.group(NEW).deleted_at = Some(60);
    assert_eq!((rig.ids(), rig.preflight().unwrap()), (vec![WORKERS.to_owned()], vec![]));
    assert_eq!(created(&rig).deleted_at, None);
}

#[test]
fn an_exhausted_quota_and_a_missing_group_to_copy_are_reported() {
    let rig = Rig::with_target(1, "swap");
    rig.cloud().inject_fault("Create", 0, InjectedFault::Refused(400, "LimitExceeded", "You may only have 500 groups"));
    assert_fails(rig.run(create(&Memo::default())), ErrorKind::NoCapacity, "500 groups");
    let from_nothing = |aws: &Aws, pool: &Pool, op: &Operation| aws.create_group(pool, None, &Memo::default(), op);
    assert_fails(rig.run(from_nothing), ErrorKind::Failed, "no group to copy");
}

#[test]
fn a_failed_launch_in_the_new_group_is_reported() {
    let rig = Rig::with_target(1, "swap");
    created(&rig);
    rig.account().no_capacity_until = u64::MAX;
    rig.run(|aws: &Aws, pool: &Pool, op: &Operation| aws.resize(pool, NEW, 0, 1, op)).unwrap();
    let finding = rig.list().unwrap().remove(1).findings.pop().unwrap();
    assert_eq!((finding.code.as_str(), finding.message.as_str()), ("launch-failed", Activity::NO_CAPACITY));
}

#[test]
fn spot_instance_pools_are_omitted_unless_the_strategy_is_lowest_price() {
    let rig = Rig::with_target(0, "swap");
    let strategy = ("MixedInstancesPolicy.InstancesDistribution.SpotAllocationStrategy", "capacity-optimized");
    rig.workers().source = Source::Mixed(Spec("web".into(), "1"), Vec::new());
    rig.workers().settings =
        settings_of(&[strategy, ("MixedInstancesPolicy.InstancesDistribution.SpotInstancePools", "2")]);
    assert_eq!(created(&rig).settings, settings_of(&[strategy]));
}

#[test]
fn the_items_of_a_baseline_cpu_are_numbered() {
    let rig = Rig::with_target(0, "swap");
    rig.workers().source = Source::Mixed(Spec("web".into(), "1"), vec![Override::default()]);
    created(&rig);
    let body = String::from_utf8(rig.host.take_requests().pop().unwrap().body).unwrap();
    assert!(body.contains("BaselinePerformanceFactors.Cpu.Reference.item.1.InstanceFamily=m5"), "{body}");
}

#[test]
fn group_metrics_and_the_settings_from_before_a_hold_are_copied() {
    let (rig, mut held) = (Rig::with_target(1, "swap"), operation());
    let settings = [("EnabledMetrics.member.1.Metric", "GroupMinSize"), ("MaxInstanceLifetime", "86400")];
    rig.workers().settings.extend(settings_of(&settings));
    rig.workers().health_check = "ELB";
    let before = rig.workers().settings.clone();
    rig.finish(&mut held, super::hold::hold(0, 10)).unwrap();
    rig.run(create(&held.memo)).unwrap();
    let new = rig.group(NEW).clone();
    assert_eq!((new.settings, new.health_check, new.suspended.len()), (before, "ELB", 0));
}
