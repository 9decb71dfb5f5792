//! A person who pauses a live runner, or takes over from it.

use tokio::time::sleep;

use super::*;
use crate::model::Phase;

impl Stage {
    async fn until_a_node_is_in_flight(&self) {
        while self.cordoned().is_empty() {
            sleep(Duration::from_millis(100)).await;
        }
    }
}

#[test]
fn a_pause_finishes_the_node_in_flight_and_starts_no_more() {
    play(Scenario::plain(4), async |stage| {
        let person = async {
            stage.until_a_node_is_in_flight().await;
            stage.pause().await;
            sleep(seconds(1800)).await;
            assert_eq!((stage.machines("v1").0, stage.machines("v2").1, stage.cordoned()), (3, 1, vec![]));
            assert_eq!(stage.plan().await.pools[0].status.phase, Phase::Paused);
            stage.resume().await;
        };
        tokio::join!(stage.rolls(), person);
    });
}

#[test]
fn a_pause_holds_the_next_runner_too_until_its_deadline_and_an_abort_lifts_it() {
    let mut scenario = Scenario::plain(4);
    scenario.rollout.spec.pause_timeout = Some(seconds(600));
    play(scenario, async |stage| {
        stage.run(Goal::Roll, Fate::Killed(seconds(10))).await;
        stage.pause().await;
        stage.concern("paused").await;

        stage.fails_with("waited 10m for `noderoll resume`, as someone has paused").await;
        assert_eq!(stage.drained(), [""; 0]);

        assert_eq!(stage.run(Goal::Undo, Fate::Unharmed).await, Outcome::Done);
        assert_eq!((stage.plan().await.pause, stage.machines("v2").0), (None, 0));
    });
}

#[test]
fn a_rollout_that_is_not_under_way_cannot_be_paused() {
    play(Scenario::plain(1), async |stage| {
        stage.pause().await;
        assert_eq!(stage.count("paused"), 0);
        stage.rolls().await;
    });
}

#[test]
fn a_live_runner_gives_way_to_an_abort() {
    play(Scenario::plain(4), async |stage| {
        assert_eq!(stage.run(Goal::Roll, Fate::TakenOver(seconds(20), Goal::Undo)).await, Outcome::GaveWay);

        assert_eq!((stage.count("run: aborted cleanly"), stage.machines("v1").0), (1, 4));
        assert_eq!((stage.groups(), stage.cordoned()), (vec!["workers 4 (4-4)".to_owned()], vec![]));
    });
}
