//! What `apply`, `replace`, `abort` and `rollback` share: show the plan, ask, take the rollout over, and run it.

use std::time::Duration;

use itertools::Itertools;
use serde_json::json;

use super::{
    exit::{Code, Exit, RESUME_OR_ABORT_HINT},
    plan::refuse_if_blocked,
    prompt,
    saved_plan::SavedPlan,
    setup::{RolloutFlags, Setup},
    signals,
    terminal::{self, Format},
    view,
};
use crate::{
    model::{History, Phase, Plan, PoolStatus, StopRequest},
    planner::{Goal, Intent},
    plugin::Credentials,
    runner::{FreeLease, RolloutControl, RunError},
    spec::File,
};

#[derive(Clone, Copy, Default)]
pub struct RunOptions<'a> {
    pub goal: Goal,
    pub is_confirmed: bool,
    pub max_duration: Option<Duration>,
    pub format: Format,
    /// The run is refused if it would do anything else.
    pub saved_plan: Option<&'a SavedPlan>,
    /// Leaves out the pools that have no outdated node.
    pub is_for_named_nodes: bool,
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

impl RunOptions<'_> {
    pub async fn run(self, flags: &RolloutFlags, file: &File, intent: Intent) -> Outcome {
        self.run_with_setup(flags.set_up(file.clone(), Intent { goal: self.goal, ..intent }, Credentials::All)).await
    }

    /// Returns the command's name, and the purpose that it gives when it takes over from a live runner.
    pub fn command_and_purpose(self) -> (&'static str, &'static str) {
        match self.goal {
            Goal::Undo => ("abort", "to abort it"),
            Goal::RollBack => ("rollback", "to roll it back"),
            _ if self.is_for_named_nodes => ("replace", "to replace nodes"),
            Goal::Roll | Goal::WindDown => ("apply", "with a changed file"),
        }
    }

    pub async fn run_with_setup(self, setup: impl Future<Output = Result<Setup, Exit>>) -> Outcome {
        let mut stop = match signals::stop_requested() {
            Ok(stop) => Box::pin(stop),
            Err(error) => return Outcome::NotBegun(Err(error.into())),
        };
        let prepared = tokio::select! {
            () = &mut stop => Err(Exit::new(Code::Stopped, "stopped before anything was changed")),
            prepared = async { self.prepare(setup.await?).await } => prepared,
        };
        let (Setup { file, runner, .. }, free_lease) = match prepared {
            Ok(Some(prepared)) => prepared,
            refused => return Outcome::NotBegun(refused.map(drop)),
        };
        let control = runner.control().clone();
        let wind_down_at = self.max_duration.map(|limit| runner.now() + limit);
        match runner.roll(free_lease, wind_down_at, stop, view::sink(self.format).as_mut()).await {
            Ok((pools, history)) => {
                self.show_results(&pools, &history);
                Outcome::Ended(self.exit_status(&pools))
            }
            Err(RunError::AskedToStop(request)) => Outcome::Interrupted(control, request),
            Err(error) => Outcome::Ended(Err(Exit::of_run(error, &file))),
        }
    }

    fn show_results(self, pools: &[PoolStatus], history: &History) {
        let summary = view::Summary::of(history);
        match self.format {
            Format::Text => {
                terminal::print(&format!("{}\n", view::results(pools)));
                summary.sentences().iter().for_each(|sentence| terminal::print(&terminal::sanitize(sentence)));
            }
            Format::Json => {
                let time = history.began + Duration::from_millis(history.length);
                terminal::print_json_line(&json!({"time": time, "event": "summary", "summary": summary}));
            }
        }
    }

    /// Shows the plan, asks for confirmation, and takes over from a live runner. Returns `None` if there is no work.
    async fn prepare(self, mut setup: Setup) -> Result<Option<(Setup, FreeLease)>, Exit> {
        if setup.conflicts_with_operator && self.goal == Goal::Roll {
            return Err(Exit::new(
                Code::Held,
                "the operator runs this rollout by other pools, and would undo this run",
            )
            .advise("give it this file with `kubectl apply`, or delete its Rollout resource first"));
        }
        let on_wait = |holder: &str| {
            terminal::eprint(&terminal::sanitize(&format!("{holder} holds the Lease; seeing whether it is alive")))
        };
        let free_lease = match setup.runner.await_free_lease(on_wait).await {
            Err(RunError::Held { holder }) => Err(holder),
            free_lease => Ok(free_lease?),
        };
        let plan = self.plan(&mut setup, free_lease.as_ref().err()).await?;
        self.saved_plan.iter().try_for_each(|saved| saved.check(&plan, &setup))?;
        self.show(&plan);
        refuse_if_blocked(&plan)?;
        let (has_work, question) = match self.goal {
            Goal::Undo => {
                (plan.is_unfinished() || plan.pause.is_some(), "Uncordon the nodes in flight and withdraw the spares?")
            }
            Goal::RollBack if !plan.rolls_back() => return Ok(None),
            _ if plan.rolls_back() => (true, "Roll these nodes back?"),
            _ if plan.pools.iter().any(|pool| !pool.status.changes.is_empty()) => (true, "Make these changes?"),
            _ => (plan.has_work(), "Roll these nodes?"),
        };
        if !has_work && free_lease.is_ok() {
            return Ok(None);
        }
        let (_, purpose) = self.command_and_purpose();
        if let Err(holder) = &free_lease {
            terminal::eprint(&terminal::sanitize(&format!(
                "{holder} is running this rollout; this takes it over {purpose}"
            )));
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
        if let Some(holder) = live_runner.filter(|_| self.goal == Goal::Roll)
            && (self.is_for_named_nodes || self.saved_plan.is_some() || !setup.runner.has_another_file().await?)
        {
            return Err(RunError::Held { holder: holder.clone() }.into());
        }
        if self.is_for_named_nodes {
            let pools = setup.plan(false).await?.pools.into_iter().filter(|it| it.unfinished || !it.order.is_empty());
            setup.runner.narrow_to(pools.map(|pool| pool.status.name).collect());
        }
        setup.plan(self.goal != Goal::Undo).await
    }

    fn show(self, plan: &Plan) {
        let format = self.format;
        let text = match self.goal {
            Goal::Undo => view::unfinished(plan),
            Goal::RollBack => view::rollback(plan),
            _ => view::plan(plan, view::Grants::OfOwnPlugins),
        };
        if format == Format::Json {
            terminal::print_json_line(&json!({"time": plan.time, "event": "planned", "plan": plan}));
        } else {
            terminal::print(&format!("{text}\n"));
        }
        // The user must see the plan before confirming it, even if stdout is JSON or redirected.
        if !self.is_confirmed && (format == Format::Json || !console::user_attended()) {
            terminal::eprint(&text);
        }
    }

    fn exit_status(self, pools: &[PoolStatus]) -> Result<(), Exit> {
        let in_phase = |phase: Phase| pools.iter().filter(move |pool| pool.phase == phase);
        let rolled_back = in_phase(Phase::RolledBack).map(|pool| pool.name.as_str()).collect_vec();
        // A requested rollback that completed is a success, whatever failure led to it.
        let failed = pools.iter().filter(|pool| self.goal == Goal::Roll || pool.phase != Phase::RolledBack);
        let failures = failed.flat_map(|pool| pool.failures.iter().map(|failure| (Some(pool.name.as_str()), failure)));
        let mut exit = Exit::failures(failures);
        if self.goal == Goal::Roll && !rolled_back.is_empty() {
            let rollback_exit = |code| {
                Exit::new(code, format!("rolled back: pool {}", rolled_back.join(", pool "))).advise(
                    "apply again with a mended template or target; the same one is tried again only with --retry",
                )
            };
            exit =
                Some(exit.map_or_else(|| rollback_exit(Code::Failed), |exit| exit.and(rollback_exit(Code::Stopped))));
        }
        match (exit, in_phase(Phase::Stopped).next()) {
            (Some(exit), _) if pools.iter().any(PoolStatus::has_temporary_changes) => Err(exit.and(
                Exit::new(Code::Stopped, "cordons, spare nodes and holds are left as they stand")
                    .advise(RESUME_OR_ABORT_HINT),
            )),
            (Some(exit), _) => Err(exit),
            (None, Some(_)) if self.max_duration.is_some() => Err(Exit::stopped("stopped at --max-duration")),
            (None, Some(pool)) if matches!(self.goal, Goal::Roll | Goal::Undo) => {
                Err(Exit::new(Code::Failed, format!("pool {} was left outdated", pool.name))
                    .advise("an earlier pool has to be finished first; `noderoll plan` shows what is left"))
            }
            (None, _) => Ok(()),
        }
    }
}
