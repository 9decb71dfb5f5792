use noderoll_sdk::provider::Ability;

use super::fake::{Balancer, Health};
use super::*;

const TARGET_GROUP: &str = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/ingress/73e2d6bc";
const CLASSIC: &str = "edge";

fn serve(serving: bool) -> impl Write {
    move |aws: &Aws, pool: &Pool, op: &Operation| aws.set_serving(pool, WORKERS, "i-1", serving, op)
}

fn behind_balancers(names: &[&'static str]) -> Rig {
    let rig = Rig::new(2);
    rig.account().balancers = names.iter().map(|name| Balancer::new(name, &["i-1", "i-2"])).collect();
    rig
}

/// Deregisters `i-1` up to the first wait after the memo, and returns its reason.
fn first_wait(rig: &Rig) -> String {
    let mut op = operation();
    rig.step(&mut op, serve(false)).unwrap();
    let Ok(Progress::Pending { wait, .. }) = rig.step(&mut op, serve(false)) else { panic!("no wait") };
    wait.reason
}

fn unhealthy(rig: &Rig) -> Vec<String> {
    rig.findings().into_iter().filter_map(|it| Some(format!("{} in {}", it.instance?, it.balancer?))).collect()
}

fn health(rig: &Rig, id: &str) -> Vec<Option<Health>> {
    let account = rig.account();
    account.balancers.iter().map(|balancer| balancer.health(id, account.clock)).collect()
}

#[test]
fn either_kind_of_balancer_gives_a_group_the_traffic_ability() {
    for name in [TARGET_GROUP, CLASSIC] {
        assert!(behind_balancers(&[name]).listed().can.contains(&Ability::Traffic));
    }
}

#[test]
fn deregistration_is_done_only_once_connections_have_drained() {
    for name in [TARGET_GROUP, CLASSIC] {
        for before in [Health::Healthy, Health::Unknown] {
            let rig = behind_balancers(&[name]);
            rig.account().balancers[0].targets.insert("i-1".into(), before);
            rig.run(serve(false)).unwrap();
            assert_eq!((health(&rig, "i-1"), health(&rig, "i-2")), (vec![None], vec![Some(Health::Healthy)]), "{name}");
            assert_eq!(rig.writes().len(), 1);
        }
    }
}

#[test]
fn all_balancers_drain_in_parallel_and_are_named_in_the_wait() {
    let rig = behind_balancers(&[TARGET_GROUP, CLASSIC]);
    assert_eq!(first_wait(&rig), "connections are draining from ingress, edge");
    assert_eq!(rig.writes(), ["DeregisterTargets", "DeregisterInstancesFromLoadBalancer"]);
}

#[test]
fn an_unhealthy_instance_is_deregistered_too_in_case_it_recovers() {
    for name in [TARGET_GROUP, CLASSIC] {
        let rig = behind_balancers(&[name]);
        rig.account().balancers[0].targets.insert("i-1".into(), Health::Unhealthy);
        rig.run(serve(false)).unwrap();
        assert_ne!(health(&rig, "i-1"), [Some(Health::Unhealthy)]);
    }
}

#[test]
fn a_deleted_balancer_is_skipped() {
    let rig = behind_balancers(&[TARGET_GROUP, CLASSIC, "other"]);
    rig.account().balancers[..2].iter_mut().for_each(|balancer| balancer.is_deleted = true);
    rig.run(serve(false)).unwrap();
    assert_eq!(health(&rig, "i-1")[2], None);
    rig.run(serve(true)).unwrap();
    assert_eq!(health(&rig, "i-1")[2], Some(Health::Healthy));
}

#[test]
fn health_that_cannot_be_read_is_not_taken_as_drained() {
    let rig = behind_balancers(&[TARGET_GROUP]);
    rig.cloud().inject_fault("DescribeTargetHealth", 0, InjectedFault::DENIED);
    rig.cloud().inject_fault("DescribeTargetHealth", 1, InjectedFault::Proxy(200, "<html/>"));
    assert_fails(rig.run(serve(false)), ErrorKind::Denied, "not authorized");
    assert_fails(rig.run(serve(false)), ErrorKind::Other, "has no health in it");
}

#[test]
fn an_instance_stays_registered_if_its_group_uses_elb_health_checks() {
    let rig = behind_balancers(&[TARGET_GROUP]);
    rig.workers().health_check = "ELB";
    rig.run(serve(false)).unwrap();
    assert_eq!(health(&rig, "i-1"), [Some(Health::Healthy)]);
    rig.workers().suspend("HealthCheck");
    rig.run(serve(false)).unwrap();
    assert_eq!(health(&rig, "i-1"), [None]);
}

#[test]
fn an_instance_is_registered_again_unless_it_is_leaving_or_on_standby() {
    for (state, expected) in [("InService", Some(Health::Healthy)), ("Terminating", None), ("Standby", None)] {
        let rig = behind_balancers(&[TARGET_GROUP, CLASSIC]);
        rig.run(serve(false)).unwrap();
        rig.workers().members[0].state = state;
        rig.run(serve(true)).unwrap();
        assert_eq!(health(&rig, "i-1"), [expected; 2], "{state}");
    }
}

#[test]
fn an_instance_is_registered_again_only_where_it_was() {
    let (rig, mut out, mut back) = (behind_balancers(&[TARGET_GROUP, CLASSIC]), operation(), operation());
    rig.account().balancers[1].targets.remove("i-1");
    rig.finish(&mut out, serve(false)).unwrap();
    back.undo = out.memo;
    rig.finish(&mut back, serve(true)).unwrap();
    assert_eq!(health(&rig, "i-1"), [Some(Health::Healthy), None]);
}

#[test]
fn the_last_healthy_instance_stays_registered_while_another_has_yet_to_be_healthy() {
    let rig = behind_balancers(&[TARGET_GROUP]);
    rig.account().balancers[0].targets.insert("i-2".into(), Health::Initial);
    assert_eq!(first_wait(&rig), "no other instance is healthy in ingress yet");
    assert_eq!(rig.writes(), [""; 0]);
}

#[test]
fn a_listing_names_the_instances_that_a_balancer_does_not_take_for_healthy() {
    use Health::*;
    for (arn, name) in [(TARGET_GROUP, "ingress"), (CLASSIC, CLASSIC)] {
        let cases = [
            (Some(Healthy), false),
            (Some(NotInUse), false),
            (Some(Initial), true),
            (Some(Unhealthy), true),
            (None, true),
        ];
        for (health, is_reported) in cases {
            let rig = behind_balancers(&[arn]);
            rig.account().balancers[0].targets.remove("i-2");
            rig.account().balancers[0].targets.extend(health.map(|health| ("i-2".to_owned(), health)));
            assert_eq!(unhealthy(&rig), is_reported.then(|| format!("i-2 in {name}")).as_slice(), "{health:?}");
        }
    }
}

#[test]
fn an_old_instance_that_is_not_registered_and_an_ignored_balancer_are_not_reported() {
    let config = json!({"region": "eu-west-1", "groups": [WORKERS], "ignoreBalancerHealth": [CLASSIC]});
    let rig = Rig::with_config(config, 1, pool_with_target("replace")).resolved();
    rig.account().balancers = vec![Balancer::new(TARGET_GROUP, &[]), Balancer::new(CLASSIC, &[])];
    rig.account().balancers[1].targets.insert("i-1".into(), Health::Unhealthy);
    assert_eq!(unhealthy(&rig), [""; 0]);
}

#[test]
fn listings_are_spaced_to_a_third_of_the_balancers_ten_requests_a_second() {
    let rig = behind_balancers(&[TARGET_GROUP, CLASSIC]);
    let interval = rig.findings().into_iter().find_map(|finding| finding.duration).unwrap();
    let requests = rig.count("DescribeTargetHealth") + rig.count("DescribeInstanceHealth");
    assert!(requests == 2 && requests as f64 / interval.as_secs_f64() < 10.0 / 3.0);
}
