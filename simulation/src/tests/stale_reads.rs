//! Listings that lag for long, a size that overwrites another, and a watch that has gone silent.

use noderoll::{
    model::{Kind, Wait},
    sim::{App, AppKind, Settings},
};

use super::*;
use crate::faults::{scale, vanish};

fn lagging(mut scenario: Scenario, lag: u64) -> Scenario {
    scenario.set_max_lag(seconds(lag));
    scenario
}

#[test]
fn a_lag_of_two_minutes_only_slows_a_rollout() {
    for growth in [Growth::Resize, Growth::Launch, Growth::CountOfMachines] {
        play(lagging(Scenario::plain(2).in_one_zone().growing_by(growth), 120), async |harness| {
            harness.lag_steadily();
            harness.rolls().await;
            assert_eq!(harness.machines("v2"), (2, 2), "{growth:?}");
        });
    }
}

#[test]
fn no_old_node_is_touched_for_a_spare_that_never_joins_however_the_listing_lags() {
    for lag in [15, 120] {
        let mut scenario = lagging(Scenario::plain(3).with_flaw(Flaw::NeverJoins), lag);
        (scenario.groups[0].settings.max, scenario.groups[0].settings.rebalancing) = (4, false);
        play(scenario, async |harness| {
            harness.lag_steadily();
            harness.fails_with("its Node to register").await;
            assert_eq!((harness.drained().len(), harness.machines("v1")), (0, (3, 3)), "{lag}");
        });
    }
}

#[test]
fn a_listing_from_before_a_machine_was_launched_does_not_prove_that_it_has_been_removed() {
    let mut scenario = lagging(Scenario::plain(0).in_one_zone().without_surge(), 120);
    (scenario.groups[0].settings, scenario.apps) = (Settings { min: 0, max: 2, rebalancing: false }, Vec::new());
    let mut unsent_removals = 0;
    for write in 1..=40 {
        play(scenario.clone(), async |harness| {
            harness.sim.with(|world| (world.api_faults.lagging_reads, world.needs_reconcile) = (1, true));
            tokio::time::sleep(seconds(120)).await;
            harness.sim.with(|world| world.needs_reconcile |= scale(world, 0, 1).is_some());
            harness.until(|world| !world.machines.is_empty()).await;
            harness.sim.with(|world| world.machines[0].image = Image::good("v1"));
            tokio::time::sleep(seconds(45)).await;
            harness.run(Goal::Roll, RunnerFault::KilledAtWrite(write)).await;
            let has_removal = |world: &mut World| world.records.values().any(|it| it.value.contains("\"removal\""));
            if !harness.sim.with(has_removal) || harness.machines("v1").0 == 0 {
                return;
            }
            unsent_removals += 1;

            harness.lag_steadily();
            harness.rolls().await;

            assert_eq!((harness.machines("v1"), harness.machines("v2")), ((0, 1), (1, 1)), "{write}");
        });
    }
    assert!(unsent_removals > 0);
}

#[test]
fn a_surge_that_the_listing_does_not_show_is_not_taken_for_a_spare() {
    let mut scenario = lagging(Scenario::plain(3).with_flaw(Flaw::NeverJoins), 120);
    scenario.groups[0].settings = Settings { min: 0, max: 4, rebalancing: false };
    play(scenario, async |harness| {
        harness.sim.with(|world| (world.api_faults.lagging_reads, world.needs_reconcile) = (1, true));
        harness.run(Goal::Roll, RunnerFault::Killed(seconds(10))).await;
        // As release 0.1 has stored it: with the surge, and nothing to tell a stale listing by.
        harness.sim.with(|world| {
            let text = &mut world.records.get_mut("trial").unwrap().value;
            let mut record: serde_json::Value = serde_json::from_str(text).unwrap();
            record.as_object_mut().unwrap().remove("superseded").unwrap();
            record["pools"]["workers"]["groups"]["workers"].as_object_mut().unwrap().remove("newMachines").unwrap();
            *text = record.to_string();
        });
        harness.lag_steadily();
        harness.fails_with("its Node to register").await;
        assert_eq!((harness.drained().len(), harness.machines("v1")), (0, (3, 3)));
    });
}

#[test]
fn a_rollback_believes_no_listing_from_before_the_template_was_changed() {
    play(lagging(Scenario::plain(1).by(Strategy::Replace), 120), async |harness| {
        harness.lag_steadily();
        harness.run(Goal::Roll, RunnerFault::Killed(seconds(10))).await;
        harness.rolls_back().await;
        assert_eq!(harness.sim.with(|world| world.groups[0].image.name.clone()), "v1");
    });
}

#[test]
fn a_size_that_overwrites_an_autoscalers_terminates_nothing_and_is_put_back() {
    let mut scenario = Scenario::plain(4).in_one_zone();
    let group = &mut scenario.groups[0];
    (group.protection, group.has_conditional_resize, group.settings.max) = (Some(false), false, 20);
    play(scenario, async |harness| {
        harness.lag_steadily();
        let autoscaler = async {
            harness.until(|world| world.groups[0].protection == Some(true)).await;
            harness.at(6, |world| world.needs_reconcile |= scale(world, 0, 3).is_some());
        };
        tokio::join!(Box::pin(harness.rolls()), autoscaler);
        assert_eq!((harness.notices(Notice::SizeChanged), harness.size(), harness.machines("v2")), (1, 7, (7, 7)));
    });
}

#[test]
fn the_next_runner_believes_no_listing_from_before_the_last_ones_launch() {
    play(lagging(Scenario::plain(2).in_one_zone().growing_by(Growth::Launch), 120), async |harness| {
        harness.sim.with(|world| (world.api_faults.lagging_reads, world.needs_reconcile) = (1, true));
        harness.run(Goal::Roll, RunnerFault::Killed(seconds(10))).await;
        harness.lag_steadily();
        harness.rolls().await;
        assert_eq!((harness.notices(Notice::MachineLost), harness.machines("v2")), (0, (2, 2)));
    });
}

#[test]
fn a_removal_that_the_cloud_accepts_at_the_third_try_has_time_to_be_listed() {
    play(lagging(Scenario { seed: 7, apps: Vec::new(), ..Scenario::plain(1) }, 120), async |harness| {
        harness.lag_steadily();
        let losses = async {
            harness.until(|world| world.nodes.values().any(|it| it.object.spec.unschedulable)).await;
            let cordoned_at = tokio::time::Instant::now();
            harness.sim.with(|world| world.api_faults.lost_requests = 40);
            harness.until(|world| !world.machines[0].is_alive()).await;
            harness.sim.with(|world| world.api_faults.lost_requests = 0);
            assert!(cordoned_at.elapsed() > seconds(260), "choose a seed that loses the removal twice");
        };
        tokio::join!(biased; Box::pin(harness.rolls()), losses);
    });
}

#[test]
fn a_silent_pod_watch_does_not_cost_a_workload_its_last_replica() {
    let mut scenario = Scenario::plain(2);
    scenario.apps = vec![App::new("web", AppKind::Deployment, 2, None)];
    play(scenario, async |harness| {
        harness.at(20, |world| {
            world.api_faults.silent_watch = Some(Kind::Pod);
            // The replica on the node that goes second fails, and only the pod watch could tell.
            let node = world.node_of(1).unwrap().object.name().to_owned();
            let pod = world.pods_on(&node).next().unwrap().object.metadata.uid.clone();
            world.pods.get_mut(&pod).unwrap().object.status.conditions = Default::default();
        });
        harness.run(Goal::Roll, RunnerFault::Killed(seconds(200))).await;
        assert_eq!(harness.events_where(|what| matches!(what, EventKind::Evicted { .. })), []);
        assert!(harness.has_waited_for(&Wait::Watch.to_string()));
    });
}

#[test]
fn a_silent_node_watch_passes_no_canary() {
    play(Scenario { apps: Vec::new(), ..Scenario::plain(2) }, async |harness| {
        let fault = async {
            harness.until(|world| world.node_of(2).is_some_and(|node| node.object.is_ready())).await;
            harness.at(5, |world| {
                world.api_faults.silent_watch = Some(Kind::Node);
                world.set_health(&uid(world, "workers-3"), Health::NotReady);
            });
        };
        tokio::join!(Box::pin(harness.run(Goal::Roll, RunnerFault::Killed(seconds(200)))), fault);
        assert_eq!(harness.events_where(|what| *what == EventKind::CanaryPassed), []);
        assert!(harness.has_waited_for(&Wait::Watch.to_string()));
    });
}

#[test]
fn a_run_does_not_take_a_stale_listing_of_the_last_ones_hold_for_the_present() {
    let mut scenario = lagging(Scenario::plain(2).in_one_zone(), 60);
    scenario.groups[0].settings.max = 4;
    play(scenario, async |harness| {
        harness.sim.with(|world| (world.api_faults.lagging_reads, world.needs_reconcile) = (1, true));
        harness.kill_once(|world| !world.groups[0].settings.rebalancing).await;
        tokio::time::sleep(seconds(60)).await;
        harness.run(Goal::Undo, RunnerFault::None).await;
        assert!(harness.sim.with(|world| world.groups[0].settings.rebalancing));
        harness.lag_steadily();
        harness.rolls().await;
    });
}

#[test]
fn an_instance_that_a_scale_in_has_left_behind_takes_the_place_of_a_replacement() {
    let mut scenario = Scenario::plain(3).in_one_zone().without_surge();
    (scenario.groups[0].protection, scenario.groups[0].settings.min) = (Some(false), 0);
    play(scenario, async |harness| {
        let scale_in = async {
            harness.until_events(2, |what| matches!(what, EventKind::Draining { .. })).await;
            harness.sim.with(|world| world.needs_reconcile |= scale(world, 0, -1).is_some());
        };

        tokio::join!(harness.rolls(), scale_in);

        assert_eq!((harness.size(), harness.machines("v2").0), (2, 2));
    });
}

#[test]
fn a_scale_in_that_the_protection_holds_back_is_carried_out_by_a_drain() {
    let mut scenario = Scenario::plain(4).in_one_zone();
    (scenario.groups[0].protection, scenario.groups[0].settings.min) = (Some(false), 1);
    play(scenario, async |harness| {
        harness.at(15, |world| world.needs_reconcile |= scale(world, 0, -2).is_some());
        harness.rolls().await;
        assert_eq!((harness.size(), harness.machines("v2"), harness.drained().len()), (2, (2, 2), 4));
    });
}

#[test]
fn a_rollback_does_not_wait_out_a_lag_that_is_not_there_before_it_drains_a_new_node() {
    play(lagging(Scenario::plain(2).by(Strategy::Replace).growing_by(Growth::Launch), 120), async |harness| {
        harness.kill_once(|world| world.nodes.values().any(|it| it.object.spec.unschedulable)).await;
        let before = harness.drained().len();
        harness.run(Goal::RollBack, RunnerFault::Killed(seconds(45))).await;
        assert_eq!(harness.drained().len(), before + 1);
        harness.run(Goal::RollBack, RunnerFault::None).await;
        assert_eq!(harness.machines("v1"), (2, 2));
    });
}

#[test]
fn a_young_machine_that_vanishes_is_not_blamed_for_never_joining() {
    let mut scenario = lagging(Scenario::plain(1).growing_by(Growth::CountOfMachines), 120);
    (scenario.pool().ready_timeout, scenario.groups[0].shutdown) = (seconds(80), Duration::ZERO);
    play(scenario, async |harness| {
        harness.at(10, |world| vanish(world, world.machines.len() - 1));
        harness.rolls().await;
        assert_eq!((harness.notices(Notice::MachineLost), harness.machines("v2").0), (1, 1));
    });
}

#[test]
fn a_listing_from_before_the_rollout_does_not_end_its_rollback_in_place() {
    play(lagging(Scenario::plain(2).by(Strategy::InPlace), 120), async |harness| {
        // The cloud keeps its earlier listings only while reads may lag.
        harness.sim.with(|world| (world.api_faults.lagging_reads, world.needs_reconcile) = (1, true));
        assert_eq!(harness.run(Goal::Roll, RunnerFault::TimeUp(seconds(5))).await, Outcome::Stopped);
        assert_eq!(harness.machines("v2").0, 1);
        let lag = async {
            harness.until(|world| world.groups[0].image.name == "v1").await;
            harness.lag_steadily();
        };

        tokio::join!(harness.rolls_back(), lag);

        assert_eq!(harness.machines("v2").0, 0);
    });
}

#[test]
fn a_listing_from_before_the_rollout_does_not_end_a_rollback_in_place_that_writes_no_template() {
    let mut scenario = lagging(Scenario::plain(2).up_to_date(), 120);
    scenario.pool().strategy = Strategy::InPlace;
    play(scenario, async |harness| {
        let set_template = |image: &str| {
            harness.sim.with(|world| (world.groups[0].image, world.needs_reconcile) = (Image::good(image), true));
        };
        harness.sim.with(|world| (world.api_faults.lagging_reads, world.needs_reconcile) = (1, true));
        tokio::time::sleep(seconds(1)).await;
        set_template("v2");
        assert_eq!(harness.run(Goal::Roll, RunnerFault::TimeUp(seconds(5))).await, Outcome::Stopped);
        assert_eq!(harness.machines("v2").0, 1);
        set_template("v1");
        harness.lag_steadily();

        harness.rolls_back().await;

        assert_eq!(harness.machines("v2").0, 0);
    });
}

/// Rolls with listings that are fresh until the runner has resumed, and then as old as they may be.
async fn rolls_with_late_lag(harness: &Harness) {
    let lag = async {
        harness.until_events(1, |what| matches!(what, EventKind::Continued { .. })).await;
        harness.lag_steadily();
    };
    tokio::join!(Box::pin(harness.rolls()), lag);
}

#[test]
fn the_next_runner_believes_no_listing_from_before_a_growth_that_its_first_listing_shows() {
    for (growth, write) in [Growth::Resize, Growth::Launch].into_iter().cartesian_product(1..40) {
        play(lagging(Scenario::plain(1).growing_by(growth), 120), async |harness| {
            harness.sim.with(|world| (world.api_faults.lagging_reads, world.needs_reconcile) = (1, true));
            harness.run(Goal::Roll, RunnerFault::KilledAtWrite(write)).await;
            tokio::time::sleep(seconds(20)).await;
            if harness.size() == 2 {
                rolls_with_late_lag(harness).await;
                assert_eq!(harness.notices(Notice::MachineLost), 0, "{growth:?}, killed at write {write}");
            }
        });
    }
}

#[test]
fn a_machine_that_vanished_between_two_runs_does_not_make_a_stale_listing_look_new() {
    let mut scenario = lagging(Scenario::plain(2).in_one_zone().growing_by(Growth::Launch), 120);
    scenario.groups[0].shutdown = Duration::ZERO;
    play(scenario, async |harness| {
        harness.sim.with(|world| (world.api_faults.lagging_reads, world.needs_reconcile) = (1, true));
        harness.run(Goal::Roll, RunnerFault::Killed(seconds(10))).await;
        harness.sim.with(|world| vanish(world, 0));
        tokio::time::sleep(seconds(20)).await;
        rolls_with_late_lag(harness).await;
        assert_eq!(harness.notices(Notice::MachineLost), 0);
    });
}

#[test]
fn the_next_runner_believes_no_listing_from_before_a_removal_that_its_first_listing_shows() {
    let mut scenario = lagging(Scenario::plain(2).in_one_zone().without_surge(), 120);
    scenario.groups[0].settings = Settings { min: 0, max: 2, rebalancing: false };
    scenario.groups[0].shutdown = Duration::ZERO;
    for seed in 0..3 {
        play(Scenario { seed, ..scenario.clone() }, async |harness| {
            harness.lag_steadily();
            harness.kill_once(|world| !world.machines[0].is_alive()).await;
            harness.sim.with(|world| (world.api_faults.lagging_reads, world.api_faults.min_lag) = (1, Duration::ZERO));
            let faults = async {
                // The growth that follows is lost, and the listing from before the removal has its size.
                while !harness.sim.with(|world| world.records["trial"].value.contains("\"resize\":{")) {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                harness.lag_steadily();
                harness.sim.with(|world| world.api_faults.lost_requests = 100);
                tokio::time::sleep(seconds(1)).await;
                harness.sim.with(|world| world.api_faults.lost_requests = 0);
            };

            tokio::join!(Box::pin(harness.rolls()), faults);

            assert_eq!((harness.size(), harness.machines("v2").0), (2, 2), "{seed}");
        });
    }
}
