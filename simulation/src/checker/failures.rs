//! Whether a failure was deserved: some fault that can cause it must have outlasted the deadline of the failed step.

use std::time::Duration;

use noderoll::{
    model::{Failure, Step},
    sim::{Growth, World},
    spec::Pool,
};

use super::{
    Rule, Verdicts,
    fault_log::{Fault, FaultLog},
};

/// A deadline also runs while a healthy machine boots and settles, or healthy pods move. So a fault may be this much
/// shorter than the deadline that it has made noderoll miss, but no less than half of it.
const HEALTHY_PART: Duration = Duration::from_secs(90);
/// How long a node or a pod may be unhealthy once it has been healthy.
const RELAPSE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a command bears with the API server before it has begun to work.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(15);
/// What the simulated services answer when a call is lost or throttled.
const CALL_ERRORS: [&str; 3] = ["did not answer", "too many requests", "slow down"];

/// A failure that noderoll has reported, in the world's terms.
pub struct Reported<'a> {
    pub failure: &'a Failure,
    pub spec: &'a Pool,
    pub groups: &'a [usize],
    /// The machine that it names, if it names one.
    pub machine: Option<usize>,
    /// Its pool shares `maxInFlight` or a zone with other pools, and so waits for their nodes too.
    pub shares_limits: bool,
}

impl Reported<'_> {
    pub fn check(&self, world: &World, log: &FaultLog, verdicts: &mut Verdicts) {
        let has_lasted = |fault| self.effect_of(world, fault) == Effect::OnceOverdue;
        let is_deserved = log.duration(world.now, |fault| self.effect_of(world, fault) == Effect::AtOnce).is_some()
            || log.duration(world.now, has_lasted).is_some_and(|time| time >= allowing_for_health(self.deadline()))
            || (!self.failure.stops_all && is_about_flaky_calls(world, log, &self.failure.cause));
        let rule = if self.failure.stops_all { Rule::BlameDeserved } else { Rule::FailureDeserved };
        verdicts.require(world, rule, is_deserved, || format!("nothing explains this: {}", self.failure));
    }

    fn deadline(&self) -> Duration {
        match self.failure.step {
            Step::Soak | Step::Recover => RELAPSE_TIMEOUT.min(self.spec.ready_timeout),
            Step::Drain => self.spec.drain.timeout,
            _ => self.spec.ready_timeout,
        }
    }

    /// Whether this fault can make the failed step fail.
    fn effect_of(&self, world: &World, fault: Fault) -> Effect {
        use Fault::*;
        let is_named = |machine| self.machine.is_none_or(|named| named == machine);
        let is_in_pool = |machine: usize| self.groups.contains(&world.machines[machine].group);
        let says = |words| self.failure.cause.contains(words);
        // A pool waits for its own nodes, and for the control plane's.
        let is_awaited =
            |it: usize| self.shares_limits || is_in_pool(it) || world.groups[world.machines[it].group].is_control_plane;
        let (effect, applies) = match (self.failure.step, fault) {
            (Step::Validate | Step::Update, FlawedImage { machine }) => (Effect::AtOnce, is_named(machine)),
            (Step::Soak | Step::Recover | Step::Drain, FlawedImage { .. }) => (Effect::AtOnce, true),
            (Step::Update | Step::Restore, FlawedTarget) => (Effect::AtOnce, true),
            (Step::Restore, UpdateFailed { machine }) => {
                (Effect::AtOnce, self.machine == Some(machine) && says("may be half updated"))
            }
            (Step::Begin, SkipLabelLost { machine }) => {
                (Effect::AtOnce, is_in_pool(machine) && says("has changed since the plan"))
            }
            // Where a group's size is the count of its machines, losing one leaves the pool below the file's `size`.
            (Step::Begin, InstanceLost { machine }) if is_in_pool(machine) && self.spec.size.is_some() => {
                let counts_machines = world.groups[world.machines[machine].group].growth == Growth::CountOfMachines;
                (Effect::AtOnce, counts_machines && says("has changed since the plan"))
            }
            (Step::Validate, SkipLabel { machine }) => (Effect::AtOnce, is_named(machine)),
            (Step::Update | Step::Soak, InstanceLost { machine }) => (Effect::AtOnce, is_named(machine)),
            (Step::Launch, Misconfigured { group }) => (Effect::AtOnce, self.groups.contains(&group)),
            (Step::Launch, OutOfStock { group }) => {
                (Effect::OnceOverdue, self.groups.contains(&group) && !self.failure.stops_all)
            }
            (Step::Launch | Step::Begin, TemplateMoved) | (Step::Begin, TargetRejected) => (Effect::AtOnce, true),
            (Step::Begin | Step::Configure, NoProviderId { machine } | FlawedImage { machine }) => {
                (Effect::AtOnce, is_in_pool(machine))
            }

            (Step::Validate | Step::Soak, NodeDown { machine } | NoProviderId { machine }) => {
                (Effect::OnceOverdue, is_named(machine))
            }
            (Step::Validate | Step::Soak, ValidatorTraps | FlakyPlugins) => (Effect::OnceOverdue, true),
            (Step::Soak | Step::Drain | Step::Admit | Step::Restore, PolicyHolds) => (Effect::OnceOverdue, true),
            (Step::Drain, BudgetClosed | NodeDown { .. }) => (Effect::OnceOverdue, true),
            (Step::Admit, BudgetClosed) => (Effect::OnceOverdue, self.shares_limits),
            // Another pool's failed node keeps its place under `maxInFlight`, and its missing machine keeps its zone short.
            (Step::Admit, UpdateFailed { machine }) => {
                (Effect::OnceOverdue, self.shares_limits && !is_in_pool(machine) && says("maxInFlight"))
            }
            (Step::Admit, OutOfStock { group }) if !self.groups.contains(&group) => {
                (Effect::OnceOverdue, self.shares_limits && says("at full capacity"))
            }
            (Step::Recover, NodeDown { .. }) => (Effect::OnceOverdue, !self.failure.stops_all),
            (Step::Remove | Step::Update, NoProviderId { .. }) => (Effect::OnceOverdue, true),
            (Step::Remove, OrphanedNode) => (Effect::OnceOverdue, says("proof that it has no Node")),
            (Step::Admit | Step::Restore, OutOfStock { group }) => (Effect::OnceOverdue, self.groups.contains(&group)),
            (Step::Admit | Step::Restore, ValidatorTraps) => (Effect::OnceOverdue, true),
            (
                Step::Admit | Step::Restore,
                NodeDown { machine }
                | NodeCordoned { machine }
                | NoProviderId { machine }
                | Protected { machine }
                | FlawedImage { machine },
            ) => (Effect::OnceOverdue, is_awaited(machine)),
            _ => (Effect::None, false),
        };
        // A drain, a budget or a policy that takes too long says nothing about the target.
        let can_blame_target = matches!(fault, FlawedImage { .. } | FlawedTarget)
            || !matches!(self.failure.step, Step::Drain | Step::Admit | Step::Restore | Step::Remove);
        if applies && (can_blame_target || !self.failure.stops_all) { effect } else { Effect::None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    None,
    AtOnce,
    OnceOverdue,
}

/// Checks a run that has ended with an error of its own, and not with a failed pool.
pub fn check_run_error(world: &World, log: &FaultLog, verdicts: &mut Verdicts, error: &str) {
    let outage = log.duration(world.now, |fault| fault == Fault::ApiServerDown);
    let is_deserved = outage.is_some_and(|time| time >= allowing_for_health(STARTUP_TIMEOUT))
        || is_about_flaky_calls(world, log, error);
    verdicts.require(world, Rule::FailureDeserved, is_deserved, || format!("nothing explains this: {error}"));
}

fn allowing_for_health(deadline: Duration) -> Duration {
    deadline - HEALTHY_PART.min(deadline / 2)
}

fn is_about_flaky_calls(world: &World, log: &FaultLog, cause: &str) -> bool {
    CALL_ERRORS.iter().any(|error| cause.contains(error))
        && log.duration(world.now, |fault| fault == Fault::FlakyCalls).is_some()
}
