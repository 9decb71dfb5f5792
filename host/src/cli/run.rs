//! What `apply`, `replace`, `abort` and `rollback` share: show the plan, ask, take the rollout over, and run it.

use std::time::Duration;

use itertools::Itertools;

use super::{
    exit::{Code, Exit, resume_or_abort_hint},
    prompt,
    run_output::RunOutput,
    setup::Setup,
    signals,
};
use crate::{
    model::{Phase, Plan, PoolStatus, StopRequest},
    planner::{Goal, Intent},
    runner::{FreeLease, RolloutControl, RunError},
};

#[derive(Clone, Copy)]
pub struct RunOptions<'a> {
    pub goal: Goal,
    pub is_confirmed: bool,
    pub max_duration: Option<Duration>,
    pub output: &'a dyn RunOutput,
    /// The run is refused if it would do anything else.
    pub expected: Option<&'a dyn ExpectedPlan>,
}

/// What has been agreed before a run, such as a saved plan.
pub trait ExpectedPlan {
    fn check(&self, plan: &Plan, setup: &Setup) -> Result<(), Exit>;
}

/// How one run has ended.
pub enum Outcome {
    /// It has changed nothing, for this reason or for want of work.
    NotBegun(Result<(), Exit>),
    Ended(Result<(), Exit>),
    /// Someone has asked for an abort or a rollback.
    Interrupted(RolloutControl, StopRequest),
}

impl Outcome {
    pub fn into_result(self) -> Result<(), Exit> {
        match self {
            Self::NotBegun(result) | Self::Ended(result) => result,
            Self::Interrupted(_, request) => Err(Exit::stopped(format!("{} has stopped this run", request.by))),
        }
    }
}

impl<'a> RunOptions<'a> {
    /// A run that rolls, once the user has confirmed its plan.
    pub fn new(output: &'a dyn RunOutput) -> Self {
        Self { goal: Goal::Roll, is_confirmed: false, max_duration: None, output, expected: None }
    }

    /// Returns the command's name, and the purpose that it gives when it takes over from a live runner.
    pub fn command_and_purpose(self, intent: &Intent) -> (&'static str, &'static str) {
        match self.goal {
            Goal::Undo => ("abort", "to abort it"),
            Goal::RollBack => ("rollback", "to roll it back"),
            _ if !intent.nodes.is_empty() => ("replace", "to replace nodes"),
            Goal::Roll | Goal::WindDown => ("apply", "with a changed file"),
        }
    }

    pub async fn run_with_setup(self, setup: impl Future<Output = Result<Setup, Exit>>) -> Outcome {
        let mut stop = match signals::stop_requested() {
            Ok(stop) => Box::pin(stop),
            Err(error) => return Outcome::NotBegun(Err(error.into())),
        };
        let prepared = tokio::select! {
            () = &mut stop => Err(Exit::stopped_before_a_change()),
            prepared = async { self.prepare(setup.await?).await } => prepared,
        };
        let (Setup { file, runner, .. }, free_lease) = match prepared {
            Ok(Some(prepared)) => prepared,
            refused => return Outcome::NotBegun(refused.map(drop)),
        };
        let control = runner.control().clone();
        // A fleet's clusters may share the rollout's name, so a command by name could reach the wrong one.
        let is_in_fleet = runner.intent().fleet_rollout.is_some();
        let hint = &resume_or_abort_hint(if is_in_fleet { "-f FILE" } else { &control.rollout });
        let wind_down_at = self.max_duration.map(|limit| runner.now() + limit);
        match runner.roll(free_lease, wind_down_at, stop, self.output.sink().as_mut()).await {
            Ok((pools, history)) => {
                self.output.show_results(&pools, &history);
                Outcome::Ended(self.exit_status(&pools, hint))
            }
            Err(RunError::AskedToStop(request)) => Outcome::Interrupted(control, request),
            Err(error @ RunError::Interrupted) => Outcome::Ended(Err(Exit::new(Code::Stopped, error).advise(hint))),
            Err(error) => Outcome::Ended(Err(Exit::of_run(error, &file))),
        }
    }

    /// Shows the plan, asks for confirmation, and takes over from a live runner. Returns `None` if there is no work.
    async fn prepare(self, mut setup: Setup) -> Result<Option<(Setup, FreeLease)>, Exit> {
        if setup.conflicts_with_operator && self.goal == Goal::Roll {
            return Err(Exit::new(
                Code::Held,
                "the operator runs this rollout with different pools, and would undo this run",
            )
            .advise("give it this file with `kubectl apply`, or delete its Rollout resource first"));
        }
        let on_wait =
            |holder: &str| self.output.say(&format!("{holder} holds the Lease; checking whether it is alive"));
        let free_lease = match setup.runner.await_free_lease(on_wait).await {
            Err(RunError::Held { holder }) => Err(holder),
            free_lease => Ok(free_lease?),
        };
        let plan = self.plan(&mut setup, free_lease.as_ref().err()).await?;
        self.expected.iter().try_for_each(|expected| expected.check(&plan, &setup))?;
        self.output.show_plan(&plan, self.goal, !self.is_confirmed);
        Exit::unless_blocked(&plan)?;
        let (has_work, question) = match self.goal {
            Goal::Undo => (
                plan.is_unfinished() || plan.pause.is_some(),
                "Uncordon the nodes in flight and remove the surge nodes?",
            ),
            Goal::RollBack if !plan.rolls_back() => return Ok(None),
            _ if plan.rolls_back() => (true, "Roll these nodes back?"),
            _ if plan.pools.iter().any(|pool| !pool.status.changes.is_empty()) => (true, "Make these changes?"),
            _ => (plan.has_work(), "Roll these nodes?"),
        };
        if !has_work && free_lease.is_ok() {
            return Ok(None);
        }
        let (_, purpose) = self.command_and_purpose(setup.runner.intent());
        if let Err(holder) = &free_lease {
            self.output.say(&format!("{holder} is running this rollout; this takes it over {purpose}"));
        }
        if !self.is_confirmed {
            setup.runner.meanwhile(prompt::confirm(question)).await?;
        }
        let free_lease = match free_lease {
            Ok(free_lease) => free_lease,
            Err(holder) => setup.runner.take_over(&holder, purpose).await?,
        };
        Ok(Some((setup, free_lease)))
    }

    /// Makes the plan. Fails if another runner is live, unless this is an abort, a rollback or a changed file.
    async fn plan(self, setup: &mut Setup, live_runner: Option<&String>) -> Result<Plan, Exit> {
        let is_for_named_nodes = !setup.runner.intent().nodes.is_empty() && self.goal == Goal::Roll;
        if let Some(holder) = live_runner.filter(|_| self.goal == Goal::Roll)
            && (is_for_named_nodes || self.expected.is_some() || !setup.runner.has_another_file().await?)
        {
            return Err(RunError::Held { holder: holder.clone() }.into());
        }
        if is_for_named_nodes {
            let pools = setup.plan(false).await?.pools.into_iter().filter(|it| it.unfinished || !it.order.is_empty());
            setup.runner.narrow_to(pools.map(|pool| pool.status.name).collect());
        }
        setup.plan(self.goal != Goal::Undo).await
    }

    fn exit_status(self, pools: &[PoolStatus], hint: &str) -> Result<(), Exit> {
        let in_phase = |phase: Phase| pools.iter().filter(move |pool| pool.phase == phase);
        let rolled_back = in_phase(Phase::RolledBack).map(|pool| pool.name.as_str()).collect_vec();
        // A requested rollback that completed is a success, whatever failure led to it.
        let failed = pools.iter().filter(|pool| self.goal == Goal::Roll || pool.phase != Phase::RolledBack);
        let failures = failed.flat_map(|pool| pool.failures.iter().map(|failure| (Some(pool.name.as_str()), failure)));
        let mut exit = Exit::failures(failures);
        if self.goal == Goal::Roll && !rolled_back.is_empty() {
            let rollback_exit = |code| {
                Exit::new(code, format!("rolled back: pool {}", rolled_back.join(", pool "))).advise(
                    "apply again with a fixed template or target; the same one is tried again only with --retry",
                )
            };
            exit =
                Some(exit.map_or_else(|| rollback_exit(Code::Failed), |exit| exit.and(rollback_exit(Code::Stopped))));
        }
        match (exit, in_phase(Phase::Stopped).next()) {
            (Some(exit), _) if pools.iter().any(PoolStatus::has_temporary_changes) => {
                Err(exit.and(Exit::new(Code::Stopped, "cordons, surge nodes and holds stay in place").advise(hint)))
            }
            (Some(exit), _) => Err(exit),
            (None, Some(_)) if self.max_duration.is_some() => Err(Exit::at_max_duration()),
            (None, Some(pool)) if matches!(self.goal, Goal::Roll | Goal::Undo) => {
                Err(Exit::new(Code::Failed, format!("pool {} was left outdated", pool.name))
                    .advise("an earlier pool has to be finished first; `noderoll plan -f FILE` shows what is left"))
            }
            (None, _) => Ok(()),
        }
    }
}
