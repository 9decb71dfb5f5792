//! What is told of a rollout.

use super::*;
use crate::model::{Phase, Step, Story};

impl Stage {
    async fn story(&self) -> Story {
        self.helm().story().await.unwrap().unwrap()
    }
}

#[test]
fn a_story_spans_the_runs_of_one_rollout_and_the_next_begins_another() {
    play(Scenario::plain(4).in_one_zone(), async |stage| {
        assert_eq!(stage.run(Goal::Roll, Fate::Signalled(seconds(90))).await, Outcome::Stopped);
        tokio::time::sleep(seconds(3600)).await;
        stage.rolls().await;

        let (story, evicted) = (stage.story().await, stage.told(|what| matches!(what, Happening::Evicted { .. })));
        let pool = &story.pools["workers"];
        assert_eq!((pool.removed, pool.pods_moved as usize, pool.lanes.len()), (4, evicted.len(), 8));
        assert!(story.length > 3_600_000 && pool.working < 600_000, "the time between runs is no work: {story:?}");
        assert!(pool.spent[&Step::Validate] > 3 * 10_000, "{:?}", pool.spent);
        let is_within = |[serving, floor, machines, ceiling]: [u32; 4]| serving >= floor && machines <= ceiling;
        assert!(pool.capacity.len() > 8 && pool.capacity.iter().all(|it| is_within(it.1)), "{:?}", pool.capacity);

        stage.edit_pool(|pool| drop(pool.node_labels.insert("team".into(), "blue".into())));
        assert_eq!(stage.roll().await, Outcome::Done);
        assert_eq!(stage.story().await.pools["workers"].removed, 0);
    });
}

#[test]
fn what_held_it_up_longest_comes_first() {
    play(Scenario::plain(2), async |stage| {
        stage.sim.with(|world| (world.apps[1].budget, world.is_stirred) = (Some(0), true));
        stage.scenario.ignores_blockers = true;
        stage.at(200, |world| (world.apps[1].budget, world.is_stirred) = (Some(1), true));

        stage.rolls().await;

        let story = stage.story().await;
        let (culprit, holdup) = story.worst_holdups().next().unwrap();
        assert!(culprit == "budget apps/web" && (120_000..220_000).contains(&holdup.time), "{story:?}");
    });
}

#[test]
fn the_estimate_comes_near_the_time_that_is_left() {
    play(Scenario::plain(12), async |stage| {
        let estimate = async {
            tokio::time::sleep(seconds(300)).await;
            let status = stage.plan().await.pools.remove(0).status;
            assert_eq!(status.phase, Phase::Rolling);
            (stage.sim.clock.now(), status.seconds_left.unwrap() as f64)
        };
        let ((), (then, estimate)) = tokio::join!(stage.rolls(), estimate);

        let left = stage.sim.clock.now().duration_since(then).as_secs_f64();
        assert!((0.75..1.25).contains(&(estimate / left)), "{estimate} s, and not {left}");
    });
}
