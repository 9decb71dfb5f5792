//! Nothing is done to a group while the cloud may rebalance it.

use noderoll::sim::Settings;
use tokio::time::sleep;

use super::*;
use crate::faults::{register_again, scale, skip_node};

/// Someone puts the group's own settings back, with a higher maximum, well before the next run.
async fn undo_the_hold(harness: &Harness) {
    harness.sim.with(|world| {
        let settings = world.check(|checker, _| checker.owners_settings(0));
        world.configure(0, Settings { max: 20, ..settings }).unwrap();
        world.check(|checker, world| checker.on_reconfiguring(world, 0));
    });
    sleep(seconds(60)).await;
}

#[test]
fn a_growth_that_the_last_runner_left_open_waits_for_an_undone_hold() {
    for growth in [Growth::SlowLaunch, Growth::CountOfMachines] {
        play(Scenario::plain(2).in_one_zone().growing_by(growth), async |harness| {
            harness.run(Goal::Roll, RunnerFault::Killed(seconds(2))).await;
            assert_eq!((harness.size(), harness.sim.with(|world| world.groups[0].settings.rebalancing)), (2, false));
            undo_the_hold(harness).await;
            harness.rolls().await;
        });
    }
}

#[test]
fn a_scale_in_that_the_protection_holds_back_waits_for_an_undone_hold() {
    let mut scenario = Scenario::plain(2).in_one_zone();
    (scenario.groups[0].protection, scenario.groups[0].settings.min) = (Some(false), 1);
    // The seed varies whether the hold or the resize would land first.
    for seed in 0..6 {
        play(Scenario { seed, ..scenario.clone() }, async |harness| {
            harness.run(Goal::Roll, RunnerFault::Killed(seconds(15))).await;
            harness.sim.with(|world| scale(world, 0, -1).unwrap());
            undo_the_hold(harness).await;
            harness.rolls().await;
            assert_eq!(harness.size(), 1);
        });
    }
}

#[test]
fn a_run_that_is_winding_down_starts_no_node_in_a_group_that_it_has_not_claimed() {
    let mut scenario = Scenario::plain(1).in_one_zone().by(Strategy::Swap);
    scenario.groups.push(CloudGroup::new("others", 1, "v1"));
    scenario.pool().provider.config["groups"] = serde_json::json!(["workers", "others"]);
    play(scenario, async |harness| {
        let node = harness.sim.with(|world| uid(world, "others-1"));
        harness.sim.with(|world| skip_node(world, &node));
        harness.at(15, move |world| register_again(world, &node));
        assert_eq!(harness.run(Goal::Roll, RunnerFault::TimeUp(seconds(10))).await, Outcome::Stopped);
        assert_eq!(harness.drained(), ["workers-1"]);
    });
}

#[test]
fn a_run_that_finishes_an_earlier_release_believes_no_listing_of_that_hold() {
    let mut scenario = Scenario::plain(1).growing_by(Growth::SlowLaunch);
    scenario.set_max_lag(seconds(60));
    scenario.groups[0].settings.max = 4;
    let is_killed_after_the_release = |write: u32| {
        let mut is_released = false;
        play(scenario.clone(), async |harness| {
            harness.sim.with(|world| (world.api_faults.lagging_reads, world.needs_reconcile) = (1, true));
            harness.sim.with(|world| world.groups[0].is_out_of_stock = true);
            harness.run(Goal::Roll, RunnerFault::Killed(seconds(5))).await;
            harness.sim.with(|world| world.groups[0].is_out_of_stock = false);
            sleep(seconds(90)).await;
            harness.run(Goal::Undo, RunnerFault::KilledAtWrite(write)).await;
            sleep(seconds(1)).await;
            is_released = harness.sim.with(|world| world.groups[0].settings.rebalancing);
            if is_released {
                harness.lag_steadily();
                harness.rolls().await;
            }
        });
        is_released
    };
    assert!((1..100).any(is_killed_after_the_release));
}

#[test]
fn a_growth_that_an_outage_has_kept_from_being_sent_waits_for_a_fresh_listing() {
    for (growth, millisecond) in [Growth::Launch, Growth::Resize].into_iter().cartesian_product((0..400).step_by(20)) {
        play(Scenario::plain(1).growing_by(growth), async |harness| {
            let outage = async {
                harness.until(|world| !world.groups[0].settings.rebalancing).await;
                sleep(Duration::from_millis(millisecond)).await;
                harness.sim.with(|world| world.set_api_server_down(true));
                undo_the_hold(harness).await;
                harness.sim.with(|world| world.set_api_server_down(false));
            };
            tokio::join!(Box::pin(harness.rolls()), outage);
        });
    }
}

#[test]
fn a_slow_growth_goes_on_after_an_outage_only_with_a_fresh_listing() {
    for (growth, seed) in [Growth::SlowLaunch, Growth::CountOfMachines].into_iter().cartesian_product(0..4) {
        play(Scenario { seed, ..Scenario::plain(1).growing_by(growth) }, async |harness| {
            let outage = async {
                harness.until(|world| !world.groups[0].settings.rebalancing).await;
                sleep(seconds(1)).await;
                assert_eq!(harness.size(), 1, "the cloud must still be working on the growth");
                harness.sim.with(|world| world.set_api_server_down(true));
                undo_the_hold(harness).await;
                harness.sim.with(|world| world.set_api_server_down(false));
            };
            tokio::join!(Box::pin(harness.rolls()), outage);
        });
    }
}

#[test]
fn an_update_and_two_holds_that_each_wait_out_the_lag_do_not_time_the_pool_out() {
    // With some lags, the last poll before the listing catches up comes just too early.
    for lag in (60..=120).step_by(5) {
        let mut scenario = Scenario::plain(1).by(Strategy::Replace);
        scenario.set_max_lag(seconds(lag));
        scenario.groups[0].protection = Some(false);
        play(scenario, async |harness| {
            harness.lag_steadily();
            harness.rolls().await;
        });
    }
}
