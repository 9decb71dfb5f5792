//! What is told of a rollout.

use noderoll::model::{History, Phase, Step};

use super::*;

impl Harness {
    async fn history(&self) -> History {
        self.control().history().await.unwrap().unwrap()
    }
}

#[test]
fn a_history_spans_the_runs_of_one_rollout_and_the_next_begins_another() {
    play(Scenario::plain(4).in_one_zone(), async |harness| {
        assert_eq!(harness.run(Goal::Roll, RunnerFault::Interrupted(seconds(90))).await, Outcome::Stopped);
        tokio::time::sleep(seconds(3600)).await;
        harness.rolls().await;

        let (history, evicted) =
            (harness.history().await, harness.events_where(|what| matches!(what, EventKind::Evicted { .. })));
        let pool = &history.pools["workers"];
        assert_eq!((pool.removed, pool.pods_moved as usize, pool.lanes.len()), (4, evicted.len(), 8));
        assert!(history.length > 3_600_000 && pool.working < 600_000, "the time between runs is no work: {history:?}");
        assert!(pool.spent[&Step::Validate] > 3 * 10_000, "{:?}", pool.spent);
        let is_within = |[serving, floor, machines, ceiling]: [u32; 4]| serving >= floor && machines <= ceiling;
        assert!(pool.capacity.len() > 8 && pool.capacity.iter().all(|it| is_within(it.1)), "{:?}", pool.capacity);

        harness.edit_pool(|pool| drop(pool.node_labels.insert("team".into(), "blue".into())));
        assert_eq!(harness.roll().await, Outcome::Done);
        assert_eq!(harness.history().await.pools["workers"].removed, 0);
    });
}

#[test]
fn what_held_it_up_longest_comes_first() {
    play(Scenario::plain(2), async |harness| {
        harness.sim.with(|world| (world.apps[1].budget, world.needs_reconcile) = (Some(0), true));
        harness.scenario.ignores_blockers = true;
        harness.at(200, |world| (world.apps[1].budget, world.needs_reconcile) = (Some(1), true));

        harness.rolls().await;

        let history = harness.history().await;
        let (culprit, holdup) = history.worst_holdups().next().unwrap();
        assert!(culprit == "PodDisruptionBudget apps/web" && (120_000..220_000).contains(&holdup.time), "{history:?}");
    });
}

#[test]
fn the_estimate_comes_near_the_time_that_is_left() {
    play(Scenario::plain(12), async |harness| {
        let estimate = async {
            tokio::time::sleep(seconds(300)).await;
            let status = harness.plan().await.pools.remove(0).status;
            assert_eq!(status.phase, Phase::Rolling);
            (harness.sim.clock.now(), status.seconds_left.unwrap() as f64)
        };
        let ((), (then, estimate)) = tokio::join!(harness.rolls(), estimate);

        let left = harness.sim.clock.now().duration_since(then).as_secs_f64();
        assert!((0.75..1.25).contains(&(estimate / left)), "{estimate} s, and not {left}");
    });
}
