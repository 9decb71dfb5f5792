//! A large rollout in which nothing goes wrong, to measure what a run costs.

use std::time::Duration;

use super::{Fate, Outcome, Scenario, Stage};
use crate::{
    planner::Goal,
    runner::RunError,
    sim::{App, AppKind, Link},
    spec::Amount,
};

const SURGE: u32 = 20;
const PODS_ON_A_NODE: u32 = 10;
const REPLICAS: u32 = 100;
const APPS_IN_A_NAMESPACE: u32 = 5;

pub struct Cost {
    pub simulated_time: Duration,
    pub longest_record: usize,
}

/// Replaces that many nodes, with the checker off. Absent: not all were replaced.
pub fn cost_of_rolling(nodes: u32) -> Result<Option<Cost>, RunError> {
    let mut scenario = Scenario::plain(nodes);
    scenario.rollout.spec.pools[0].max_surge = Some(Amount::Nodes(SURGE));
    scenario.apps.truncate(1);
    scenario.apps.extend((0..nodes * PODS_ON_A_NODE / REPLICAS).map(|number| App {
        namespace: format!("team-{}", number / APPS_IN_A_NAMESPACE),
        ..App::new(&format!("app-{number}"), AppKind::Deployment, REPLICAS, Some(REPLICAS / 4))
    }));
    Stage::play(scenario, None, async |stage| {
        stage.sim.with(|world| world.checker = None);
        let began = tokio::time::Instant::now();
        let mut runner = stage.runner(Goal::Roll, &Link::new(&stage.sim)).await;
        let vacancy = runner.await_vacancy(|_| {}).await?;
        runner.survey(true).await?;
        let outcome = stage.carry_out(runner, vacancy, Fate::Unharmed).await?;
        Ok((outcome == Outcome::Done).then(|| Cost {
            simulated_time: began.elapsed(),
            longest_record: stage.sim.peek(|world| world.longest_record),
        }))
    })
}
