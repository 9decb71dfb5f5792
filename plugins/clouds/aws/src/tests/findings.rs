use super::fake::{Activity, Balancer, Override, Spec};
use super::*;

/// A group that gives no finding.
fn without_findings(size: u32) -> Rig {
    let rig = Rig::new(size);
    rig.workers().suspend_automation();
    rig
}

/// A group with these scaling activities that is one instance below its desired capacity, with `Launch` suspended.
fn below_capacity_after(activities: Vec<Activity>) -> Rig {
    let rig = without_findings(1);
    rig.workers().suspend("Launch");
    rig.workers().desired = 2;
    rig.workers().activities = activities;
    rig
}

#[test]
fn settings_that_interfere_with_a_rollout_are_reported() {
    let cases = [
        ("<DesiredCapacityType>vcpu</DesiredCapacityType>", Some(("capacity-type", true))),
        ("<DesiredCapacityType>units</DesiredCapacityType>", None),
        ("<Operator><Principal>eks.amazonaws.com</Principal></Operator>", Some(("managed-elsewhere", true))),
        ("<Operator/>", None),
        ("<WarmPoolConfiguration><MinSize>1</MinSize></WarmPoolConfiguration>", Some(("needs-hold", false))),
        ("<CapacityRebalance>true</CapacityRebalance>", Some(("needs-hold", false))),
        ("<MaxInstanceLifetime>86400</MaxInstanceLifetime>", Some(("needs-hold", false))),
        ("<MaxInstanceLifetime>0</MaxInstanceLifetime>", None),
    ];
    for (xml, expected) in cases {
        let rig = without_findings(1);
        rig.workers().more_xml = xml;
        assert_eq!(summary(&rig.findings()), expected.as_slice(), "{xml}");
    }
}

#[test]
fn active_rebalancing_asks_for_a_hold() {
    assert_eq!(summary(&Rig::new(1).findings()), [("needs-hold", false)]);
}

#[test]
fn weights_other_than_one_block() {
    for (weight, expected) in [(1, None), (2, Some(("weighted-capacity", true)))] {
        let rig = without_findings(1);
        let entry = Override { weight: Some(weight), ..Override::of("m5.large") };
        rig.workers().source = Source::Mixed(Spec("web".into(), "1"), vec![entry]);
        assert_eq!(summary(&rig.findings()), expected.as_slice());
    }
}

#[test]
fn suspended_processes_block_where_the_rollout_needs_them() {
    let rig = without_findings(1);
    ["Launch", "Terminate", "AddToLoadBalancer"].iter().for_each(|process| rig.workers().suspend(process));
    assert_eq!(summary(&rig.preflight().unwrap()), [("launch-suspended", true)]);
    assert_eq!(summary(&rig.findings()), [("terminate-suspended", true)]);
    rig.account().balancers.push(Balancer::new("edge", &[]));
    assert_eq!(summary(&rig.findings())[..2], [("terminate-suspended", true), ("balancing-suspended", true)]);
}

#[test]
fn instances_on_standby_block_and_the_first_few_are_named() {
    let rig = without_findings(7);
    rig.workers().desired = 0;
    rig.workers().members.iter_mut().for_each(|member| member.state = "Standby");
    let findings = rig.findings();
    assert_eq!(summary(&findings), [("standby", true)]);
    assert!(findings[0].message.ends_with("i-1, i-2, i-3, i-4, i-5 and 2 more"), "{findings:?}");
}

#[test]
fn protection_blocks_an_instance_unless_the_group_protects_all() {
    let rig = without_findings(2);
    let blocked = || rig.listed().instances.iter().map(|instance| instance.blocked.is_some()).collect::<Vec<_>>();
    rig.workers().members[1].protected = true;
    assert_eq!(blocked(), [false, true]);
    assert_eq!(summary(&rig.findings()), [("protected-instances", false)]);
    rig.workers().protects_new = true;
    assert_eq!(blocked(), [false, false]);
}

#[test]
fn a_group_that_protects_all_its_instances_is_blocked_until_the_config_allows_it() {
    for (is_allowed, expected) in [(false, Some(("protected-group", true))), (true, None)] {
        let config = json!({"region": "eu-west-1", "groups": [WORKERS], "ignoreGroupProtection": is_allowed});
        let rig = Rig::with_config(config, 1, pool_with_target("replace")).resolved();
        rig.workers().protects_new = true;
        assert_eq!(summary(&rig.preflight().unwrap()), expected.as_slice());
    }
}

#[test]
fn every_command_in_a_remedy_names_the_group() {
    let rig = Rig::with_target(2, "swap");
    rig.workers().suspend("Terminate");
    rig.workers().refreshes = vec!["Pending"];
    rig.workers().more_xml = "<DeletionProtection>prevent-all-deletion</DeletionProtection><WarmPoolConfiguration/>";
    rig.workers().members[0].state = "Standby";
    rig.workers().members[1].protected = true;
    let findings = [rig.findings(), rig.preflight().unwrap()].concat();
    let commands: Vec<_> = findings.into_iter().filter_map(|it| it.remedy).filter(|it| it.contains("`aws ")).collect();
    assert_eq!(commands.len(), 6);
    assert!(commands.iter().all(|it| it.contains("--auto-scaling-group-name 'workers'")), "{commands:?}");
}

#[test]
fn retained_instances_are_a_warning() {
    let rig = without_findings(2);
    rig.workers().desired = 1;
    rig.workers().members[0].state = "Terminating:Retained";
    assert_eq!(summary(&rig.findings()), [("retained-instances", false)]);
}

#[test]
fn only_an_instance_refresh_that_is_active_blocks() {
    let active = ["Pending", "InProgress", "Baking", "Cancelling", "RollbackInProgress"];
    for status in active.into_iter().chain(["Successful", "Failed", "Cancelled", "RollbackSuccessful"]) {
        let rig = without_findings(1);
        rig.cloud().empty_first_page = true;
        rig.workers().refreshes = vec!["Successful", status];
        let expected = active.contains(&status).then_some(("instance-refresh", true));
        assert_eq!(summary(&rig.preflight().unwrap()), expected.as_slice(), "{status}");
    }
}

#[test]
fn refreshes_that_cannot_be_read_block() {
    let rig = without_findings(1);
    rig.cloud().inject_fault("DescribeInstanceRefreshes", 0, InjectedFault::THROTTLED);
    rig.cloud().inject_fault("DescribeInstanceRefreshes", 1, InjectedFault::DENIED);
    assert_fails(rig.preflight(), ErrorKind::Throttled, "Rate exceeded");
    assert_eq!(summary(&rig.preflight().unwrap()), [("instance-refresh-unknown", true)]);
}

#[test]
fn a_failed_launch_is_quoted_with_its_time() {
    let rig = without_findings(1);
    rig.account().no_capacity_until = u64::MAX;
    rig.workers().desired = 2;
    rig.cloud().advance_time(5);
    rig.workers().suspend("Launch");
    rig.cloud().empty_first_page = true;
    let at = "2027-01-04T09:00:05Z".parse().unwrap();
    assert_eq!(rig.findings(), [Finding::launch_failed(at, Activity::NO_CAPACITY)]);
    rig.workers().desired = 1;
    assert_eq!(rig.findings(), []);
}

#[test]
fn a_failure_followed_by_a_later_launch_is_not_reported() {
    let failed = Activity::new(1, "Failed", "Launching a new EC2 instance.  Status Reason: no stock");
    let later = Activity::new(2, "InProgress", "Launching a new EC2 instance: i-2");
    assert_eq!(below_capacity_after(vec![failed, later]).findings(), []);
}

#[test]
fn termination_and_warm_pool_activities_are_ignored_when_looking_for_failed_launches() {
    let others = |status| {
        let descriptions = ["Terminating EC2 instance: i-7", "Launching a new EC2 instance into warm pool: i-8"];
        descriptions.map(|description| Activity::new(2, status, description)).to_vec()
    };
    assert_eq!(below_capacity_after(others("Failed")).findings(), []);
    let failed = Activity::new(1, "Cancelled", "Launching a new EC2 instance: i-2");
    let findings = below_capacity_after([vec![failed], others("Successful")].concat()).findings();
    assert_eq!(summary(&findings), [("launch-failed", false)]);
}

#[test]
fn only_an_error_of_configuration_rejects_a_launch() {
    let cases = [
        ("The AMI ID ami-1 does not exist. Launching EC2 instance failed.", "launch-rejected"),
        ("The key pair ops does not exist. Launching EC2 instance failed.", "launch-rejected"),
        ("Value (node) for parameter iamInstanceProfile.name is invalid.", "launch-rejected"),
        ("Invalid device name upload. Launching EC2 instance failed.", "launch-rejected"),
        ("AMI ami-1 is pending, and cannot be run. Launching EC2 instance failed.", "launch-failed"),
        ("Your Spot request price of 0.015 is lower than the minimum required", "launch-failed"),
        ("20 instance(s) are already running. Launching EC2 instance failed.", "launch-failed"),
        (
            "Your requested instance type (m5.large) is not supported in your requested Availability Zone",
            "launch-failed",
        ),
        ("Something new went wrong.", "launch-failed"),
    ];
    for (message, code) in cases {
        let failed = Activity { message: Some(message), ..Activity::new(1, "Failed", "Launching a new EC2 instance.") };
        assert_eq!(summary(&below_capacity_after(vec![failed]).findings()), [(code, false)], "{message}");
    }
}
