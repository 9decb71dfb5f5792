use noderoll_sdk::provider::{Ability, Launch, LaunchProgress, Launched};

use super::fake::{Override, Spec};
use super::*;

const ZONES: [&str; 3] = ["eu-west-1a", "eu-west-1b", "eu-west-1c"];
const A: Option<&str> = Some(ZONES[0]);

/// A group in three zones, with this many instances in each.
fn in_zones(counts: [u32; 3]) -> Rig {
    let rig = Rig::new(0);
    rig.workers().max = 500;
    for (n, (zone, count)) in (1..).zip(ZONES.into_iter().zip(counts)) {
        rig.workers().settings.insert(format!("AvailabilityZones.member.{n}"), zone.into());
        rig.workers().desired += count;
        (0..count).for_each(|_| drop(rig.account().launch_in(0, "InService", zone)));
    }
    rig
}

fn per_zone(rig: &Rig) -> [usize; 3] {
    ZONES.map(|zone| rig.workers().members.iter().filter(|member| member.zone == zone).count())
}

fn step(rig: &Rig, op: &mut Operation, request: &Launch) -> Result<LaunchProgress> {
    rig.host.step_launch(op, |aws, op| aws.launch(rig.host.pool(), request, op))
}

/// Repeats the call after every error, as the host does.
fn finish(rig: &Rig, op: &mut Operation, request: &Launch) -> Launched {
    let done = (0..50).find_map(|_| match step(rig, op, request) {
        Ok(LaunchProgress::Done(launched)) => Some(launched),
        _ => None,
    });
    done.expect("the launch never ends")
}

fn launch(rig: &Rig, count: u32, zone: Option<&str>) -> Launched {
    let mut op = operation();
    op.id = format!("operation-{}", rig.account().clock);
    finish(rig, &mut op, &Launch::new(WORKERS, count, zone))
}

/// Launches two instances, and stops as the reply is lost.
fn unanswered(rig: &Rig) -> (Operation, Launch) {
    let (mut op, request) = (operation(), Launch::new(WORKERS, 2, None));
    rig.cloud().inject_fault("LaunchInstances", 0, InjectedFault::ReplyLost);
    while step(rig, &mut op, &request).is_ok() {}
    (op, request)
}

#[track_caller]
fn assert_shortfall(launched: Launched, count: usize, kind: ErrorKind, words: &str) {
    assert_eq!(launched.instances.len(), count);
    assert_fails::<()>(Err(launched.shortfall.unwrap()), kind, words);
}

#[test]
fn a_launch_adds_to_a_size_that_reads_do_not_show_yet() {
    let rig = in_zones([2, 2, 0]);
    rig.cloud().lag = 60;
    rig.cloud().advance_time(1);
    (0..3).for_each(|_| rig.account().grow(0));
    let launched = launch(&rig, 2, Some(ZONES[1]));
    assert_eq!(launched, Launched { instances: vec!["i-8".into(), "i-9".into()], shortfall: None });
    assert_eq!((per_zone(&rig)[1], rig.writes()), (4, vec!["LaunchInstances".to_owned()]));
    assert_eq!(rig.workers().desired, 9);
}

#[test]
fn a_fault_at_any_request_launches_the_same_instances_once() {
    let faults: [fn() -> InjectedFault; 5] = [
        || InjectedFault::ReplyLost,
        || InjectedFault::THROTTLED,
        || InjectedFault::Refused(500, "ResourceContention", "You already have a pending update"),
        || InjectedFault::Refused(403, "ExpiredToken", "The security token included in the request is expired"),
        || InjectedFault::Proxy(403, "Forbidden"),
    ];
    for (fault, nth) in faults.into_iter().flat_map(|fault| (0..3).map(move |nth| (fault, nth))) {
        let (rig, mut op, request) = (in_zones([1, 1, 0]), operation(), Launch::new(WORKERS, 1, None));
        rig.cloud().inject_fault("", nth, fault());
        for _ in 0..2 {
            assert_eq!(finish(&rig, &mut op, &request), Launched { instances: vec!["i-3".into()], shortfall: None });
        }
        assert_eq!(per_zone(&rig), [1, 1, 1]);
    }
}

#[test]
fn a_slow_launch_is_followed_until_aws_names_its_instances() {
    let rig = Rig::new(1);
    rig.account().fleet_seconds = 9;
    assert_eq!(launch(&rig, 1, A), Launched { instances: vec!["i-2".into()], shortfall: None });
    assert!(rig.count("LaunchInstances") > 2);
}

#[test]
fn a_token_that_aws_has_forgotten_is_looked_up_and_not_sent_again() {
    let rig = Rig::new(1);
    let (mut op, request) = unanswered(&rig);
    rig.account().clock += 9 * 3600;
    assert_eq!(finish(&rig, &mut op, &request).instances, ["i-2", "i-3"]);
    assert_eq!(rig.workers().desired, 3);
}

#[test]
fn a_denied_repetition_still_names_what_the_first_request_launched() {
    let rig = Rig::new(1);
    let (mut op, request) = unanswered(&rig);
    rig.cloud().denied.push("LaunchInstances");
    assert_eq!(finish(&rig, &mut op, &request).instances, ["i-2", "i-3"]);
}

#[test]
fn cancelling_launches_nothing_new_and_names_what_was_launched() {
    let cancel = |rig: &Rig, (mut op, request): (Operation, Launch)| {
        rig.host.finish_launch(&mut op, |aws, op| aws.cancel_launch(rig.host.pool(), &request, op)).unwrap()
    };
    let rig = Rig::new(1);
    assert_eq!(cancel(&rig, (operation(), Launch::new(WORKERS, 2, A))), Launched::default());
    assert!(rig.writes().is_empty());
    assert_eq!(cancel(&rig, unanswered(&rig)).instances, ["i-2", "i-3"]);
    assert_eq!(rig.workers().desired, 3);
}

#[test]
fn without_a_usable_zone_the_emptiest_gets_its_even_share() {
    let cases = [([3, 0, 1], 5, [3, 3, 1]), ([10, 0, 1], 5, [10, 3, 1]), ([2, 2, 1], 1, [2, 2, 2])];
    for (before, count, after) in cases {
        for zone in [None, Some("eu-west-1z")] {
            let rig = in_zones(before);
            assert_eq!(launch(&rig, count, zone).shortfall, None);
            assert_eq!(per_zone(&rig), after);
        }
    }
}

#[test]
fn asking_again_for_the_rest_leaves_the_zones_balanced() {
    for total in 1..=8 {
        let (rig, mut left) = (in_zones([0, 0, 0]), total);
        while left > 0 {
            left -= launch(&rig, left, None).instances.len() as u32;
        }
        let counts = per_zone(&rig);
        assert!(counts.iter().max().unwrap() - counts.iter().min().unwrap() <= 1, "{counts:?}");
    }
}

#[test]
fn one_operation_launches_at_most_100_instances() {
    let launched = launch(&in_zones([0, 0, 0]), 130, A);
    assert_eq!((launched.instances.len(), launched.shortfall), (100, None));
}

#[test]
fn a_partial_launch_raises_the_size_only_by_what_was_launched() {
    for stock in [0, 2] {
        let rig = Rig::new(1);
        rig.account().stock = Some(stock);
        assert_shortfall(launch(&rig, 3, A), stock as usize, ErrorKind::NoCapacity, "not enough capacity");
        assert_eq!(rig.workers().desired, 1 + stock);
    }
}

#[test]
fn only_errors_of_configuration_fail_a_launch() {
    let no_image = ("InvalidAMIID.NotFound", "The image id '[ami-1]' does not exist");
    let no_stock = ("InsufficientInstanceCapacity", "There is no Spot capacity available");
    let cases = [
        (vec![no_image], 0, ErrorKind::Failed),
        (vec![("InvalidParameterValue", "Invalid IAM Instance Profile name")], 0, ErrorKind::Failed),
        (vec![no_image, no_stock], 0, ErrorKind::NoCapacity),
        (vec![no_image], 1, ErrorKind::NoCapacity),
        (vec![("InvalidAMIID.Unavailable", "AMI 'ami-1' is pending, and cannot be run")], 0, ErrorKind::NoCapacity),
        (vec![("VcpuLimitExceeded", "You have requested more vCPUs than your limit")], 0, ErrorKind::NoCapacity),
        (vec![("SpotMaxPriceTooLow", "Your Spot request price is too low")], 0, ErrorKind::NoCapacity),
        (vec![("SomethingNew", "It went wrong")], 0, ErrorKind::NoCapacity),
        (vec![("RequestLimitExceeded", "Request limit exceeded.")], 0, ErrorKind::Throttled),
        (vec![("UnauthorizedOperation", "You may not")], 0, ErrorKind::Unsupported),
    ];
    for (errors, stock, kind) in cases {
        let (rig, message) = (Rig::new(1), errors.last().unwrap().1);
        rig.account().stock = Some(stock);
        rig.account().fleet_errors = errors;
        assert_shortfall(launch(&rig, 2, A), stock as usize, kind, message);
    }
    let rig = Rig::new(1);
    rig.account().fleet_errors = vec![no_stock];
    assert_eq!(launch(&rig, 2, A).shortfall, None);
}

#[test]
fn a_refused_request_ends_the_launch_with_a_shortfall() {
    let permissions = "autoscaling:LaunchInstances, ec2:CreateFleet";
    let refused = |code, message| InjectedFault::Refused(400, code, message);
    let cases = [
        (InjectedFault::DENIED, ErrorKind::Unsupported, permissions),
        (refused("InvalidAction", "Could not find operation"), ErrorKind::Unsupported, permissions),
        (refused("ValidationError", "This cannot be done"), ErrorKind::Unsupported, "cannot be done"),
        (refused("ValidationError", "The key pair 'ops' does not exist"), ErrorKind::Failed, "key pair"),
        (refused("ValidationError", "The Availability Zone is invalid"), ErrorKind::Conflict, "Zone"),
    ];
    for (fault, kind, words) in cases {
        let rig = Rig::new(1);
        rig.cloud().inject_fault("LaunchInstances", 0, fault);
        assert_shortfall(launch(&rig, 1, A), 0, kind, words);
    }
}

#[test]
fn a_full_suspended_or_unlisted_group_is_a_conflict() {
    let conflicts = |change: fn(&mut Asg), words| {
        let rig = Rig::new(1);
        change(&mut rig.workers());
        assert_shortfall(launch(&rig, 1, A), 0, ErrorKind::Conflict, words);
    };
    conflicts(|group| group.max = 1, "Maximum Size");
    conflicts(|group| group.suspend("Launch"), "suspended");
    conflicts(|group| group.name = "other".into(), "does not list");
}

#[test]
fn the_ability_is_declared_only_where_launch_instances_works() {
    fn mixed(group: &mut Asg, base: &str, percentage: &str, weight: Option<u32>) {
        group.source = Source::Mixed(Spec("web".into(), "1"), vec![Override { weight, ..Override::of("m5.large") }]);
        group.settings.extend(settings_of(&[
            ("MixedInstancesPolicy.InstancesDistribution.OnDemandBaseCapacity", base),
            ("MixedInstancesPolicy.InstancesDistribution.OnDemandPercentageAboveBaseCapacity", percentage),
        ]));
    }
    let works = |change: fn(&mut Asg)| {
        let rig = Rig::new(0);
        change(&mut rig.workers());
        let is_declared = rig.listed().can.contains(&Ability::Launch);
        let shortfall = launch(&rig, 1, A).shortfall.map(|error| error.kind);
        assert_eq!(shortfall, (!is_declared).then_some(ErrorKind::Unsupported));
        is_declared
    };
    assert!(works(|group| mixed(group, "2", "100", None)));
    assert!(works(|group| mixed(group, "0", "0", None)));
    assert!(!works(|group| mixed(group, "1", "0", None)));
    assert!(!works(|group| mixed(group, "0", "50", None)));
    assert!(!works(|group| mixed(group, "0", "100", Some(2))));
    assert!(!works(|group| group.source = Source::Configuration("lc")));
    assert!(!works(|group| group.more_xml = "<WarmPoolConfiguration><MinSize>1</MinSize></WarmPoolConfiguration>"));
}
