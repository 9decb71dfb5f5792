//! Launching by count and zone, and launches that fail.

use noderoll::spec::{OnFailure, Zones};

use super::*;
use crate::faults::scale;

const ALL: [Growth; 4] = [Growth::Resize, Growth::Launch, Growth::SlowLaunch, Growth::CountOfMachines];

fn spread(harness: &Harness) -> Vec<(&'static str, usize)> {
    let alive = |world: &mut World| world.machines.iter().filter(|it| it.is_alive()).counts_by(|it| it.zone);
    harness.sim.with(alive).into_iter().sorted().collect()
}

#[test]
fn each_outdated_node_costs_one_launch_in_its_own_zone() {
    let modes = [Zones::Together, Zones::OneAtATime].into_iter().cartesian_product([Strategy::Replace, Strategy::Swap]);
    for ((zones, strategy), (size, surge)) in modes.cartesian_product([(6, 1), (5, 0), (7, 4)]) {
        let mut scenario = Scenario::plain(size).by(strategy).growing_by(Growth::Launch);
        (scenario.pool().zones, scenario.pool().max_surge) = (zones, Some(Amount::Nodes(surge)));
        scenario.apps.truncate(1);
        play(scenario, async |harness| {
            assert!(harness.plan().await.concerns.iter().all(|it| it.code != "extra-launches"));
            let began = spread(harness);
            harness.rolls().await;
            assert_eq!(
                (spread(harness), harness.machines("v2").1),
                (began, size as usize),
                "{zones:?} {strategy} {surge}"
            );
        });
    }
}

#[test]
fn a_drained_node_does_not_time_out_before_the_launch_that_it_waits_for() {
    let mut scenario = Scenario { apps: Vec::new(), ..Scenario::plain(2).growing_by(Growth::SlowLaunch) };
    scenario.pool().max_unavailable = Some(Amount::Nodes(1));
    (scenario.pool().max_surge, scenario.pool().canary) = (Some(Amount::Nodes(1)), Some(0));
    play(scenario, async |harness| {
        harness.sim.with(|world| world.groups[0].is_out_of_stock = true);

        harness.fails_with("could not launch an instance").await;

        assert_eq!((harness.drained().len(), harness.cordoned().len()), (1, 0));
    });
}

#[test]
fn the_target_is_not_blamed_for_a_spare_from_a_template_that_someone_else_has_set() {
    for delay in (0..400).step_by(20).map(Duration::from_millis) {
        let scenario = Scenario { apps: Vec::new(), ..Scenario::plain(1).by(Strategy::Replace) };
        play(scenario, async |harness| {
            let meddler = async {
                harness.until(|world| world.groups[0].image.name == "v2").await;
                tokio::time::sleep(delay).await;
                harness.sim.with(|world| {
                    world.groups[0].image = Image::good("other");
                    world.check(|checker, world| checker.on_new_template(world, 0));
                });
            };

            tokio::join!(biased; Box::pin(harness.rolls()), meddler);

            assert_eq!(harness.machines("v2").0, 1, "{delay:?}");
        });
    }
}

#[test]
fn plan_says_that_a_group_which_chooses_its_zones_may_launch_more() {
    play(Scenario::plain(6), async |harness| {
        assert!(harness.concern("extra-launches").await.message.contains("a few more nodes may be replaced"));
    });
}

#[test]
fn a_launch_is_never_made_twice_at_whichever_write_the_runner_is_killed() {
    let mut scenario = Scenario::plain(1).growing_by(Growth::Launch);
    (scenario.groups[0].boot, scenario.pool().settle, scenario.apps) = (seconds(2), seconds(0), Vec::new());
    kill_at_each_write(&scenario, |harness, write| {
        assert_eq!(harness.machines("v2"), (1, 1), "killed at write {write}")
    });
}

#[test]
fn a_launch_leaves_an_autoscalers_growth_whole_however_the_listing_lags() {
    let mut scenario = Scenario::plain(4).growing_by(Growth::Launch);
    (scenario.groups[0].settings.max, scenario.groups[0].settings.rebalancing) = (20, false);
    play(scenario, async |harness| {
        harness.lag_steadily();
        harness.at(1, |world| world.needs_reconcile |= scale(world, 0, 3).is_some());
        tokio::time::sleep(seconds(2)).await;
        harness.rolls().await;
        assert_eq!((harness.size(), harness.machines("v2")), (7, (7, 7)));
    });
}

#[test]
fn a_lack_of_stock_is_shown_and_waited_out() {
    for growth in ALL {
        play(Scenario::plain(2).in_one_zone().growing_by(growth), async |harness| {
            harness.sim.with(|world| world.groups[0].is_out_of_stock = true);
            harness.at(100, |world| world.groups[0].is_out_of_stock = false);
            harness.rolls().await;
            assert!(harness.has_waited_for("no machines of this type left"), "{growth:?}");
            assert_eq!(harness.machines("v2"), (2, 2));
        });
    }
}

#[test]
fn a_lack_of_stock_that_lasts_fails_the_run_and_rejects_no_target() {
    for growth in ALL {
        let mut scenario = Scenario::plain(2).by(Strategy::Replace).growing_by(growth);
        scenario.pool().on_failure = OnFailure::Rollback;
        play(scenario, async |harness| {
            harness.sim.with(|world| world.groups[0].is_out_of_stock = true);
            harness.fails_with("could not launch an instance in 4m: the zone has no machines").await;
            assert_eq!((harness.size(), harness.machines("v1")), (2, (2, 2)), "{growth:?}");
            harness.sim.with(|world| world.groups[0].is_out_of_stock = false);
            harness.rolls().await;
        });
    }
}

#[test]
fn a_replacement_that_cannot_be_launched_is_left_to_the_group() {
    for growth in [Growth::Launch, Growth::SlowLaunch] {
        play(Scenario::plain(2).without_surge().growing_by(growth), async |harness| {
            harness.sim.with(|world| world.groups[0].is_out_of_stock = true);
            harness.fails_with("could not launch an instance in 4m").await;
            assert_eq!((harness.size(), harness.machines("v1").0), (2, 1), "{growth:?}");
        });
    }
}

#[test]
fn an_error_of_configuration_fails_at_once() {
    for growth in [Growth::Resize, Growth::Launch] {
        play(Scenario::plain(2).growing_by(growth), async |harness| {
            let began = harness.sim.clock.now();
            harness.sim.with(|world| world.groups[0].is_misconfigured = true);
            harness.fails_with("could not launch an instance: its image does not exist").await;
            assert!(harness.sim.clock.now() < began + seconds(60) && harness.size() == 2, "{growth:?}");
        });
    }
}

#[test]
fn abort_cancels_a_launch_that_is_waiting_for_stock() {
    play(Scenario::plain(2).growing_by(Growth::SlowLaunch), async |harness| {
        harness.sim.with(|world| world.groups[0].is_out_of_stock = true);
        harness.run(Goal::Roll, RunnerFault::Killed(seconds(20))).await;
        harness.sim.with(|world| world.groups[0].is_out_of_stock = false);
        assert_eq!(harness.run(Goal::Undo, RunnerFault::None).await, Outcome::Done);
        harness.is_clean();
        assert_eq!(harness.machines("v2"), (0, 0));
    });
}

#[test]
fn a_resize_that_is_repeated_after_a_scale_in_is_reported() {
    let scenario = Scenario::plain(2).in_one_zone().growing_by(Growth::CountOfMachines);
    play(Scenario { apps: Vec::new(), ..scenario }, async |harness| {
        harness.lag_steadily();
        harness.kill_once(|world| world.groups[0].size == 3 && !world.groups[0].is_creating).await;
        harness.sim.with(|world| crate::faults::vanish(world, 0));
        harness.rolls().await;
        assert_eq!((harness.size(), harness.notices(Notice::Assumed)), (2, 1));
    });
}

#[test]
fn a_resize_that_runs_into_a_lowered_maximum_leaves_no_machine_behind() {
    let mut scenario = Scenario::plain(2).in_one_zone().growing_by(Growth::CountOfMachines);
    (scenario.groups[0].settings.max, scenario.pool().max_surge, scenario.pool().canary) =
        (3, Some(Amount::Nodes(2)), Some(0));
    play(scenario, async |harness| {
        let terraform = async {
            harness.until(|world| world.groups[0].size == 3).await;
            harness.sim.with(|world| {
                world.groups[0].settings = world.check(|checker, _| checker.owners_settings(0));
                world.check(|checker, world| checker.on_reconfiguring(world, 0));
            });
        };
        tokio::join!(Box::pin(harness.rolls()), terraform);
        assert_eq!(harness.size(), 2);
    });
}
