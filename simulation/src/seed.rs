//! One seed: a rollout through runs with faults, and then through runs without.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use itertools::Itertools;
use noderoll::{planner::Goal, plugin::Sandbox};

use crate::{Harness, Outcome, RunnerFault, Scenario, checker::Verdicts, faults, monitor::Watched};

/// A failure left over from the faulty runs may cost a run, and so may each kind of lasting fault.
const RUNS_TO_RECOVER: usize = 3;
const LARGE_POOLS_EVERY: u64 = 100;

#[derive(Debug)]
pub struct Report {
    pub seed: u64,
    pub verdicts: Verdicts,
    /// How often each fault and outcome occurred.
    pub counts: BTreeMap<&'static str, u32>,
    pub trace_hash: String,
}

/// Runs a seed. With a sandbox, the real `sim` and `health` components take the place of the native plugins.
pub fn run_seed(seed: u64, sandbox: Option<Arc<Sandbox>>) -> Report {
    let scenario = Scenario::draw(seed, sandbox.is_some());
    let scenario =
        if seed % LARGE_POOLS_EVERY == LARGE_POOLS_EVERY - 1 { scenario.with_large_pools() } else { scenario };
    Harness::play(
        scenario.with_workload_faults().with_pacing().with_rollbacks().with_recurring_names().with_clouds(),
        sandbox,
        async |harness| {
            let runs = async {
                run_with_faults(harness).await;
                run_to_the_end(harness).await;
            };
            tokio::select! {
                biased;
                () = runs => {}
                never = harness.steer() => match never {},
            }
            harness.sim.with(|world| {
                let (verdicts, trace_hash) =
                    world.watchers(|it, _| (std::mem::take(&mut it.checker.verdicts), it.trace.hash()));
                Report { seed, verdicts, counts: std::mem::take(&mut world.counts), trace_hash }
            })
        },
    )
}

async fn run_with_faults(harness: &Harness) {
    harness.sim.with(|world| faults::schedule(world, &harness.scenario));
    for (goal, runner_fault) in &harness.scenario.faulty_runs {
        harness.run(*goal, *runner_fault).await;
        tokio::time::sleep(harness.sim.with(|world| world.span(0..=40_000))).await;
    }
    harness.sim.with(faults::stop_transient);
    // Whatever was on its way has landed by then.
    tokio::time::sleep(Duration::from_secs(10)).await;
}

/// With no more faults, a run either finishes or names a cause, and finishes once that is fixed.
async fn run_to_the_end(harness: &Harness) {
    let (mut goal, has_only_runner_faults) = (harness.scenario.last_goal, harness.scenario.has_only_runner_faults());
    let mut outcome = harness.run(goal, RunnerFault::None).await;
    if outcome == Outcome::RolledBack && goal == Goal::Roll {
        // That run has ended an earlier one's rollback, or begun its own.
        outcome = harness.run(goal, RunnerFault::None).await;
    }
    for _ in 0..RUNS_TO_RECOVER + usize::from(harness.scenario.may_roll_back()) {
        match (&outcome, goal) {
            _ if has_only_runner_faults => break,
            (Outcome::Done, _) | (Outcome::RolledBack, Goal::RollBack) => break,
            (Outcome::Refused(why), Goal::RollBack) if why.contains("roll") => goal = Goal::Undo,
            (Outcome::Refused(why), _) if why.contains("the only control-plane node") => {
                harness.sim.with(faults::replace_lost_control_plane_machines);
            }
            _ => {}
        }
        harness.sim.with(faults::repair);
        harness.retries.store(true, Ordering::Relaxed);
        tokio::time::sleep(Duration::from_secs(90)).await;
        outcome = harness.run(goal, RunnerFault::None).await;
    }
    let outcome = if outcome == Outcome::RolledBack && goal == Goal::RollBack { Outcome::Done } else { outcome };
    harness.check(|checker, world| checker.at_the_end(world, &outcome, goal, has_only_runner_faults));
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seed = self.seed;
        let firsts = self.verdicts.violations.iter().unique_by(|violation| violation.rule).join("; ");
        write!(f, "seed {seed}: {firsts}; replay it with `make soak ARGS='--replay {seed}'`")
    }
}
