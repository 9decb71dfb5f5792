//! Evicted pods must come back, and what happens when they do not.

use noderoll::{
    model::{Change, Notice, Object},
    sim::{App, AppKind},
    spec::{OnFailure, PluginUse, PoolStep},
};
use tokio::time::sleep;

use super::*;

const CRASH_AT_ONCE: Flaw = Flaw::PodsCrash(Duration::ZERO);

/// As many nodes as services, each with one replica of one CPU and no budget, and no other node to go to.
pub fn services(count: u32) -> Scenario {
    let mut scenario = Scenario { has_only_groups: true, ..Scenario::plain(count).in_one_zone() };
    let service = |index| App { cpu: Some("1"), ..App::new(&format!("service{index}"), AppKind::Deployment, 1, None) };
    scenario.apps = (0..count).map(service).collect();
    scenario
}

pub fn only(app: App, nodes: u32) -> Scenario {
    Scenario { apps: vec![app], ..services(nodes) }
}

pub fn soaking(mut scenario: Scenario) -> Scenario {
    scenario.pool().steps = vec![PoolStep { nodes: Amount::Nodes(1), soak: seconds(900), approval: false }];
    scenario
}

fn rolling_back(mut scenario: Scenario) -> Scenario {
    scenario.pool().on_failure = OnFailure::Rollback;
    scenario
}

pub fn with_rules(mut scenario: Scenario) -> Scenario {
    scenario.rollout.spec.policies.push(PluginUse::new("rules"));
    scenario
}

impl Harness {
    /// How many ready pods are missing, over all apps.
    fn pods_down(&self) -> u32 {
        self.sim.with(|world| {
            let ready = |app| world.pods_of(app).filter(|pod| pod.is_ready()).count() as u32;
            world.apps.iter().enumerate().map(|(index, app)| app.replicas.saturating_sub(ready(index))).sum()
        })
    }

    pub async fn most_pods_down<T>(&self, during: impl Future<Output = T>) -> u32 {
        let mut most = 0;
        let watch = async {
            loop {
                most = most.max(self.pods_down());
                sleep(Duration::from_millis(250)).await;
            }
        };
        tokio::select! { biased; _ = during => {}, _ = watch => {} }
        most
    }

    async fn until_evicted(&self) {
        self.until_events(1, |what| matches!(what, EventKind::Evicted { .. })).await;
    }
}

#[test]
fn an_image_on_which_pods_cannot_run_costs_one_canary() {
    let flaws = [
        (CRASH_AT_ONCE, "CrashLoopBackOff"),
        (Flaw::NoSandbox, "host-local"),
        (Flaw::PodsCrash(seconds(5)), "CrashLoopBackOff"),
    ];
    for (flaw, reason) in flaws {
        for strategy in [Strategy::Replace, Strategy::Swap] {
            let mut scenario = services(3).by(strategy).with_flaw(flaw);
            scenario.pool().max_surge = Some(Amount::Nodes(3));
            play(scenario, async |harness| {
                assert_eq!(harness.most_pods_down(harness.fails_with(reason)).await, 1, "{flaw:?} {strategy}");

                assert_eq!((harness.machines("v1"), harness.machines("v2"), harness.pods_down()), ((3, 3), (0, 1), 0));
                harness.is_clean();
            });
        }
    }
}

#[test]
fn a_member_that_can_neither_start_nor_stop_on_the_new_node_is_soon_back_on_the_old_one() {
    play(only(App::new("database", AppKind::StatefulSet, 1, None), 1).with_flaw(Flaw::NoSandbox), async |harness| {
        let Outcome::Failed(cause) = harness.roll().await else { panic!("it has not failed") };

        assert!(cause.contains("host-local") && !cause.contains("either"), "{cause}");
        assert_eq!((harness.machines("v1"), harness.machines("v2"), harness.pods_down()), ((1, 1), (0, 1), 0));
    });
}

#[test]
fn a_new_node_that_shuts_pods_out_or_has_a_dead_kubelet_fails_before_any_drain() {
    let flaws = [(Flaw::Tainted, "has the taint example.com/dedicated"), (Flaw::KubeletDies(seconds(1)), "")];
    for (flaw, reason) in flaws {
        play(services(2).with_flaw(flaw), async |harness| {
            assert_eq!(harness.most_pods_down(harness.fails_with(reason)).await, 0);

            assert!(
                harness
                    .events_where(|what| matches!(what, EventKind::Validated | EventKind::Evicted { .. }))
                    .is_empty()
            );
            assert_eq!((harness.machines("v1"), harness.machines("v2")), ((2, 2), (0, 1)));
        });
    }
}

#[test]
fn a_kubelet_that_dies_after_its_update_is_not_taken_at_its_word() {
    play(services(3).by(Strategy::InPlace).with_flaw(Flaw::KubeletDies(seconds(1))), async |harness| {
        harness.fails_with("").await;

        assert_eq!((harness.drained().len(), harness.cordoned().len(), harness.pods_down()), (1, 1, 0));
    });
}

#[test]
fn nodes_that_are_too_small_stop_the_roll_with_the_schedulers_message() {
    let web = App { cpu: Some("1"), ..App::new("web", AppKind::Deployment, 12, None) };
    play(only(web, 3).with_flaw(Flaw::TooSmall), async |harness| {
        let Outcome::Failed(cause) = harness.roll().await else { panic!("it has not failed") };

        assert!(cause.contains("Insufficient cpu") && !cause.contains("force"), "{cause}");
        assert_eq!((harness.machines("v1"), harness.machines("v2").0, harness.pods_down()), ((3, 3), 0, 0));
        harness.is_clean();
    });
}

#[test]
fn with_no_spare_the_pods_go_back_to_the_old_nodes_that_are_left() {
    for scenario in [services(3).without_surge(), services(3).by(Strategy::InPlace)] {
        play(scenario.with_flaw(CRASH_AT_ONCE), async |harness| {
            harness.fails_with("CrashLoopBackOff").await;

            assert_eq!((harness.machines("v1").0, harness.pods_down(), harness.cordoned().len()), (2, 0, 0));
            assert_eq!(
                harness.events_where(|what| matches!(what, EventKind::Notice { code: Notice::NodeTainted, .. })).len(),
                1
            );
        });
    }
}

#[test]
fn a_full_pool_with_no_spare_is_checked_when_its_capacity_is_back() {
    let web = App { cpu: Some("4"), ..App::new("web", AppKind::Deployment, 3, None) };
    for scenario in [only(web.clone(), 3).without_surge(), only(web, 3).by(Strategy::InPlace)] {
        play(scenario, async |harness| {
            assert!(harness.concern("will-not-fit").await.message.contains("enough cpu"));

            assert_eq!(harness.most_pods_down(harness.rolls()).await, 1);
            assert_eq!(harness.pods_down(), 0);
        });
    }
}

#[test]
fn pods_that_fail_on_new_nodes_start_a_rollback() {
    for strategy in [Strategy::Replace, Strategy::Swap, Strategy::InPlace] {
        play(rolling_back(services(3).by(strategy).with_flaw(CRASH_AT_ONCE)), async |harness| {
            assert_eq!(harness.roll().await, Outcome::RolledBack, "{strategy}");

            assert_eq!(
                (harness.machines("v1").0, harness.machines("v2").0, harness.pods_down()),
                (3, 0, 0),
                "{strategy}"
            );
            harness.is_clean();
        });
    }
}

#[test]
fn a_workload_that_fails_in_a_soak_fails_the_soak() {
    let scenario = || soaking(services(3).with_flaw(Flaw::PodsCrash(seconds(300))));
    play(scenario(), async |harness| {
        harness.fails_with("has been ready on old nodes, and is not on new ones").await;

        assert_eq!((harness.machines("v1").0, harness.pods_down()), (2, 0));
    });
    play(rolling_back(scenario()), async |harness| {
        assert_eq!(harness.roll().await, Outcome::RolledBack);

        assert_eq!((harness.machines("v1").0, harness.machines("v2").0, harness.pods_down()), (3, 0, 0));
    });
}

#[test]
fn a_soak_still_knows_the_moved_workloads_after_a_kill() {
    play(soaking(services(3).with_flaw(Flaw::PodsCrash(seconds(300)))), async |harness| {
        assert_eq!(harness.run(Goal::Roll, RunnerFault::Killed(seconds(200))).await, Outcome::Killed);

        harness.fails_with("has been ready on old nodes, and is not on new ones").await;
    });
}

#[test]
fn a_run_killed_at_any_write_still_brings_the_pods_back() {
    for write in 1.. {
        let mut was_killed = false;
        play(services(2).with_flaw(CRASH_AT_ONCE), async |harness| {
            was_killed = harness.run(Goal::Roll, RunnerFault::KilledAtWrite(write)).await == Outcome::Killed;
            sleep(seconds(15)).await;
            harness.fails_with("CrashLoopBackOff").await;

            assert_eq!(
                (harness.machines("v1"), harness.machines("v2").0, harness.pods_down()),
                ((2, 2), 0, 0),
                "write {write}"
            );
            harness.is_clean();
        });
        if !was_killed {
            return assert!(write > 30);
        }
    }
}

#[test]
fn however_often_a_bad_image_is_tried_again_it_costs_one_service_and_never_succeeds() {
    for scenario in [services(3).without_surge(), services(3).by(Strategy::InPlace)] {
        let mut scenario = scenario.with_flaw(CRASH_AT_ONCE);
        scenario.apps.iter_mut().for_each(|app| app.cpu = Some("3"));
        play(scenario, async |harness| {
            harness.fails_with("CrashLoopBackOff").await;
            for _ in 0..3 {
                harness.fails_with("still not back").await;
            }

            assert_eq!((harness.drained().len(), harness.pods_down()), (1, 1));
        });
    }
}

#[test]
fn a_slow_pod_keeps_its_old_machine_until_the_recovery_timeout() {
    let slow = |start| {
        let mut scenario = services(1);
        scenario.pool().drain.recovery_timeout = seconds(600);
        play(scenario, async |harness| {
            harness.sim.with(|world| world.apps[0].start = seconds(start));
            let machine_is_kept = async {
                harness.until_evicted().await;
                sleep(seconds(290)).await;
                assert_eq!((harness.machines("v1").0, harness.cordoned().len()), (1, 1));
                harness.sim.with(|world| world.apps[0].start = seconds(4));
            };
            match tokio::join!(harness.roll(), machine_is_kept).0 {
                Outcome::Failed(cause) => {
                    assert!(start > 600 && cause.contains("0 of 1 pods ready after 10m"), "{cause}");
                    harness.expect_failure("0 of 1 pods ready after 10m");
                }
                outcome => assert!(start < 600 && outcome == Outcome::Done, "{outcome:?}"),
            }
            assert_eq!(harness.pods_down(), 0);
        });
    };
    slow(400);
    slow(2000);
}

#[test]
fn a_workload_that_was_broken_before_does_not_hold_the_roll() {
    let mut scenario = services(2);
    scenario.apps.push(App { is_broken: true, ..App::new("broken", AppKind::Deployment, 2, None) });
    scenario.apps.push(App { is_broken: true, ..App::new("agent", AppKind::DaemonSet, 0, None) });
    play(scenario, async |harness| {
        assert!(harness.concern("broken-daemon-set").await.message.contains("apps/agent"));

        harness.rolls().await;
    });
}

#[test]
fn a_policy_can_excuse_a_workload() {
    let preview = App::new("preview", AppKind::Deployment, 2, None);
    play(with_rules(only(App { replicas: 1, ..preview }, 2)).with_flaw(CRASH_AT_ONCE), async |harness| {
        assert_eq!((harness.roll().await, harness.pods_down()), (Outcome::Done, 1));
    });
}

#[test]
fn a_workload_that_is_scaled_down_in_mid_drain_is_not_waited_for() {
    for kind in [AppKind::Deployment, AppKind::Custom] {
        play(only(App::new("web", kind, 1, None), 1), async |harness| {
            harness.sim.with(|world| world.apps[0].start = seconds(3600));
            let scale_down = async {
                harness.until_evicted().await;
                harness.sim.with(|world| {
                    world.apps[0].replicas = 0;
                    world.publish(Change::Put(Object::Workload(world.apps[0].workload().into())));
                    let pods: Vec<_> = world.pods.keys().cloned().collect();
                    pods.iter().for_each(|pod| world.stop_pod(pod));
                });
            };
            tokio::join!(harness.rolls(), scale_down);
        });
    }
}

#[test]
fn a_workload_with_no_budget_loses_no_more_than_in_its_own_update() {
    for (kind, most) in [(AppKind::StatefulSet, 1), (AppKind::Deployment, 1), (AppKind::Custom, 2)] {
        for nodes in [1, 3] {
            let mut scenario = only(App::new("web", kind, 3, None), nodes);
            (scenario.pool().max_surge, scenario.pool().canary) = (Some(Amount::Nodes(3)), Some(0));
            play(scenario, async |harness| {
                let down = harness.most_pods_down(harness.rolls()).await;

                assert!((1..=most).contains(&down), "{kind} on {nodes} nodes has lost {down}");
            });
        }
    }
}

#[test]
fn a_policy_that_objects_in_a_soak_fails_it_and_lets_the_rollback_pass() {
    play(rolling_back(soaking(with_rules(services(3)))), async |harness| {
        let alarm = async {
            harness.until_soak(1).await;
            sleep(seconds(300)).await;
            harness.sim.with(|world| world.rules.alarmed = Some(world.now));
        };

        assert_eq!(tokio::join!(harness.roll(), alarm).0, Outcome::RolledBack);
        assert_eq!((harness.machines("v1").0, harness.machines("v2")), (3, (0, 1)));
    });
}
