use super::*;
use crate::faults::repair;

fn in_place(size: u32) -> Scenario {
    Scenario::plain(size).by(Strategy::InPlace)
}

/// Rolls, and kills the run once its first update is done and in the record.
async fn kill_after_an_update(harness: &Harness) {
    let updated = async {
        harness.until_events(1, |what| *what == EventKind::Updated).await;
        tokio::time::sleep(seconds(2)).await;
    };
    tokio::select! {
        outcome = Box::pin(harness.roll()) => panic!("it has ended as {outcome:?}"),
        () = updated => {}
    }
    harness.check(|checker, world| checker.on_runner_lost(world));
}

#[test]
fn a_percentage_rounds_down_to_no_less_than_one_and_no_machine_is_launched() {
    for (percent, at_once) in [(10, 1), (50, 2)] {
        let mut scenario = in_place(5);
        scenario.pool().max_unavailable = Some(Amount::Percent(percent));
        play(scenario, async |harness| {
            assert_eq!(harness.plan().await.pools[0].max_unavailable, at_once);

            harness.rolls().await;

            assert_eq!((harness.machines("v2"), harness.count("machine updated")), ((5, 5), 5));
        });
    }
}

#[test]
fn a_node_that_still_shows_its_old_ready_is_not_taken_for_healthy() {
    let mut scenario = in_place(2);
    (scenario.groups[0].boot, scenario.pool().settle) = (seconds(15), Duration::ZERO);
    play(scenario, async |harness| {
        harness.rolls().await;

        let times = |wanted: EventKind| harness.events_where(|what| *what == wanted)[0].time;
        assert!(times(EventKind::Validated) > times(EventKind::Updated) + seconds(15));
    });
}

#[test]
fn a_failed_update_stays_cordoned_and_stops_the_pool_and_a_rerun_tries_it_again() {
    let mut scenario = in_place(4).with_flaw(Flaw::NeverJoins);
    scenario.pool().max_unavailable = Some(Amount::Nodes(3));
    play(scenario, async |harness| {
        for tries in 1..=2 {
            harness.fails_with("the image could not be written").await;
            assert_eq!((harness.cordoned(), harness.count("machine updated")), (vec!["workers-1".to_owned()], tries));
        }
        harness.sim.with(repair);

        harness.rolls().await;

        assert_eq!(harness.count("machine updated"), 6);
    });
}

#[test]
fn a_node_that_was_current_from_the_start_is_no_canary_for_an_update() {
    let mut scenario = in_place(4).with_flaw(Flaw::NeverJoins);
    scenario.pool().max_unavailable = Some(Amount::Nodes(3));
    play(scenario, async |harness| {
        harness.sim.with(|world| world.machines[3].image = Image::good("v2"));

        harness.fails_with("the image could not be written").await;

        assert_eq!(harness.count("machine updated"), 1);
    });
}

#[test]
fn an_update_ends_at_its_timeout() {
    let mut scenario = in_place(2);
    scenario.pool().update_timeout = seconds(2);
    play(scenario, async |harness| {
        harness.fails_with("waited 2s for its update: reimaging").await;

        assert_eq!(harness.cordoned(), ["workers-1"]);
    });
}

#[test]
fn a_node_that_only_lacked_its_proof_is_not_updated_again() {
    play(in_place(2).with_flaw(Flaw::NeverReady), async |harness| {
        harness.fails_with("its Node to be Ready").await;
        harness.sim.with(repair);

        harness.rolls().await;

        assert_eq!(harness.count("machine updated"), 2);
    });
}

#[test]
fn an_abort_leaves_the_cordon_of_a_half_updated_node_to_a_person() {
    play(in_place(2).with_flaw(Flaw::NeverJoins), async |harness| {
        harness.fails_with("the image could not be written").await;

        let outcome = harness.run(Goal::Undo, RunnerFault::None).await;

        assert!(matches!(&outcome, Outcome::Failed(cause) if cause.contains("stays cordoned")), "{outcome:?}");
        assert_eq!(harness.cordoned(), ["workers-1"]);
        assert!(!harness.plan().await.pools[0].unfinished);
    });
}

#[test]
fn an_abort_gives_back_an_updated_node_although_the_target_has_moved() {
    play(in_place(2), async |harness| {
        kill_after_an_update(harness).await;
        harness.retarget("v3");

        assert_eq!(harness.run(Goal::Undo, RunnerFault::None).await, Outcome::Done);

        assert_eq!((harness.cordoned().len(), harness.count("machine updated")), (0, 1));
    });
}

#[test]
fn a_rollback_does_not_take_an_updated_node_for_untouched_on_a_listing_from_before_its_update() {
    let mut scenario = in_place(1);
    scenario.set_max_lag(seconds(120));
    play(scenario, async |harness| {
        harness.lag_steadily();
        kill_after_an_update(harness).await;

        harness.rolls_back().await;

        let uncordons = harness.events_where(|what| matches!(what, EventKind::Restored { .. }));
        assert_eq!((harness.machines("v1"), uncordons.len()), ((1, 1), 1));
    });
}

#[test]
fn a_listing_from_before_the_last_runs_update_is_no_change_since_the_plan() {
    let mut scenario = in_place(1);
    scenario.set_max_lag(seconds(120));
    scenario.groups[0].settings.rebalancing = false;
    play(scenario, async |harness| {
        harness.sim.with(|world| (world.api_faults.lagging_reads, world.needs_reconcile) = (1, true));
        harness.rolls().await;
        let mut runner = harness.runner(Goal::Roll, &Connection::new(&harness.sim)).await;
        let free_lease = runner.await_free_lease(|_| {}).await.unwrap();
        assert!(runner.plan(true).await.unwrap().templates().is_empty());
        harness.lag_steadily();

        assert_eq!(harness.execute(runner, free_lease, RunnerFault::None).await.unwrap(), Outcome::Done);

        assert_eq!(harness.count("machine updated"), 1);
    });
}

#[test]
fn force_updates_each_current_node_once_however_often_it_is_stopped() {
    let scenario = Scenario { force: true, ..in_place(4).up_to_date() };
    play(scenario, async |harness| {
        assert_eq!(harness.run(Goal::Roll, RunnerFault::TimeUp(seconds(100))).await, Outcome::Stopped);

        harness.rolls().await;

        assert_eq!(harness.count("machine updated"), 4);
    });
}

#[test]
fn force_updates_a_node_once_at_whichever_write_it_is_killed() {
    let scenario = Scenario { force: true, ..in_place(1).up_to_date() };

    let writes = kill_at_each_write(&scenario, |harness, write| {
        assert_eq!(harness.count("machine updated"), 1, "killed at write {write}");
    });

    assert!(writes > 10);
}

#[test]
fn pods_that_come_while_no_runner_watches_are_moved_before_the_update_goes_on() {
    for write in 8..30 {
        play(in_place(2), async |harness| {
            harness.run(Goal::Roll, RunnerFault::KilledAtWrite(write)).await;
            harness.sim.with(|world| {
                crate::faults::ExternalFault::OperatorUncordons.inject(world);
                world.apps[1].replicas += 4;
            });
            tokio::time::sleep(seconds(60)).await;

            harness.rolls().await;
        });
    }
}

#[test]
fn plan_warns_that_a_dead_node_would_go_first() {
    play(in_place(3), async |harness| {
        harness.break_node("workers-3", Health::Unreachable).await;

        assert!(harness.concern("node-down").await.message.ends_with("workers-3"));
    });
}

#[test]
fn the_boot_id_of_a_failed_update_is_no_proof_of_the_next() {
    let mut scenario = in_place(1);
    (scenario.pool().update_timeout, scenario.pool().settle) = (seconds(2), Duration::ZERO);
    play(scenario, async |harness| {
        harness.fails_with("waited 2s for its update").await;
        harness.edit_pool(|pool| pool.update_timeout = seconds(240));
        let late_news = async {
            harness.until_events(1, |what| *what == EventKind::Updated).await;
            harness.sim.with(|world| {
                world.edit_node(&uid(world, "workers-1"), |node| node.status.node_info.boot_id = "earlier".into())
            });
            harness.until_events(1, |what| *what == EventKind::Validated).await;
            assert!(!harness.sim.with(|world| world.machines[0].is_down()));
        };

        tokio::join!(biased; harness.rolls(), late_news);
    });
}

#[test]
fn a_node_does_not_go_down_on_a_cordon_that_only_a_lagging_watch_still_shows() {
    const INTERVAL: u64 = 60;
    for early in 1..=8 {
        let mut scenario = in_place(2);
        (scenario.apps, scenario.pool().interval) = (Vec::new(), seconds(INTERVAL));
        play(scenario, async |harness| {
            harness.sim.with(|world| world.api_faults.watch_lag = seconds(4));
            // The second node gets a stray cordon of noderoll's, which is lifted just before its turn comes.
            let stray_cordon = async {
                harness.until_events(1, |what| *what == EventKind::Drained).await;
                let cordoned = harness.sim.with(|world| world.node_named("workers-1").unwrap().object.clone());
                harness.until_events(1, |what| matches!(what, EventKind::Restored { .. })).await;
                harness.at(INTERVAL - early, move |world| {
                    world.edit_node(&uid(world, "workers-2"), |node| {
                        node.metadata.annotations = cordoned.metadata.annotations;
                        (node.spec.unschedulable, node.spec.taints) = (true, cordoned.spec.taints);
                    })
                });
            };

            tokio::join!(biased; harness.rolls(), stray_cordon);
        });
    }
}
