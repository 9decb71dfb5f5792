//! A person who pauses a live runner, or takes over from it.

use noderoll::model::Phase;
use tokio::time::sleep;

use super::*;
use crate::faults::scale;

impl Harness {
    async fn until_a_node_is_in_flight(&self) {
        while self.cordoned().is_empty() {
            sleep(Duration::from_millis(100)).await;
        }
    }
}

#[test]
fn a_pause_finishes_the_node_in_flight_and_starts_no_more() {
    play(Scenario::plain(4), async |harness| {
        let person = async {
            harness.until_a_node_is_in_flight().await;
            harness.pause().await;
            sleep(seconds(1800)).await;
            assert_eq!((harness.machines("v1").0, harness.machines("v2").1, harness.cordoned()), (3, 1, vec![]));
            assert_eq!(harness.plan().await.pools[0].status.phase, Phase::Paused);
            harness.resume().await;
        };
        tokio::join!(harness.rolls(), person);
    });
}

#[test]
fn a_pause_holds_the_next_runner_too_until_its_deadline_and_an_abort_lifts_it() {
    let mut scenario = Scenario::plain(4);
    scenario.rollout.spec.pause_timeout = Some(seconds(600));
    play(scenario, async |harness| {
        harness.run(Goal::Roll, RunnerFault::Killed(seconds(10))).await;
        harness.pause().await;
        harness.concern("paused").await;

        harness.fails_with("waited 10m for `noderoll resume NAME`, as someone has paused").await;
        assert_eq!(harness.drained(), [""; 0]);

        assert_eq!(harness.run(Goal::Undo, RunnerFault::None).await, Outcome::Done);
        assert_eq!((harness.plan().await.pause, harness.machines("v2").0), (None, 0));
    });
}

#[test]
fn a_paused_rollout_leaves_the_size_that_an_autoscaler_sets() {
    let mut scenario = Scenario::plain(2).in_one_zone();
    let group = &mut scenario.groups[0];
    (group.protection, group.settings.min, group.settings.max) = (Some(false), 1, 5);
    play(scenario, async |harness| {
        let others = async {
            harness.until(|world| world.machines.len() == 3).await;
            harness.pause().await;
            harness.sim.with(|world| world.needs_reconcile |= scale(world, 0, -1).is_some());
            sleep(seconds(300)).await;
            assert_eq!((harness.size(), harness.machines("v1").0), (2, 2));
            harness.sim.with(|world| world.needs_reconcile |= scale(world, 0, 1).is_some());
            sleep(seconds(300)).await;
            harness.resume().await;
        };

        tokio::join!(harness.rolls(), others);

        assert_eq!((harness.size(), harness.machines("v2")), (2, (2, 2)));
    });
}

#[test]
fn a_rollout_that_is_not_under_way_cannot_be_paused() {
    play(Scenario::plain(1), async |harness| {
        harness.pause().await;
        assert_eq!(harness.count("paused"), 0);
        harness.rolls().await;
    });
}

#[test]
fn a_live_runner_gives_way_to_an_abort() {
    play(Scenario::plain(4), async |harness| {
        assert_eq!(harness.run(Goal::Roll, RunnerFault::TakenOver(seconds(20), Goal::Undo)).await, Outcome::GaveWay);

        assert_eq!((harness.count("run: aborted cleanly"), harness.machines("v1").0), (1, 4));
        assert_eq!((harness.groups(), harness.cordoned()), (vec!["workers 4 (4-4)".to_owned()], vec![]));
    });
}
