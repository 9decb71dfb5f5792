//! What the file and a person have said about the pace: steps, zones, order, `maxInFlight` and pauses.
//!
//! These limit the start of an old node. Withdrawing a spare after a failure is not limited, and may take an old node
//! too. So a start is judged unless noderoll's status says that its pool is stopping or being undone.

use std::collections::BTreeMap;

use noderoll::{
    model::{Phase, PoolStatus, Timestamp},
    sim::{Life, World},
    spec::{Amount, PoolStep, Zones},
};

use super::{CHOICE_DELAY, Checker, PoolRules, Rule, TrackedGroup, cloud_delay};

#[derive(Default)]
pub struct Pace {
    paused_since: Option<Timestamp>,
    is_resuming: bool,
    /// The last step that has been approved, by the pool's name in noderoll's status.
    approved: BTreeMap<String, usize>,
    /// When each pool was last seen stopping or being undone.
    stopping_at: BTreeMap<String, Timestamp>,
    /// The old machines that have started, and have not been given back.
    starts: BTreeMap<usize, Start>,
    /// When each pool was last aborted or rolled back, and how many machines there were then. A forced rollout that begins
    /// after that takes them all for old, even those that had been updated in place.
    aborts: BTreeMap<String, (Timestamp, usize)>,
}

#[derive(Clone, Copy)]
struct Start {
    at: Timestamp,
    is_in_flight: bool,
    /// Its update in place is over. It is old again if the target changes, or after a rollback.
    is_updated: bool,
    /// It is part of the present pass through the steps.
    counts_for_steps: bool,
}

impl Pace {
    pub fn on_pause(&mut self, now: Timestamp) {
        self.paused_since.get_or_insert(now);
    }

    pub fn on_resuming(&mut self) {
        (self.paused_since, self.is_resuming) = (None, true);
    }

    pub fn on_resumed(&mut self, approved: &[(String, usize)]) {
        self.approved.extend(approved.iter().cloned());
        self.is_resuming = false;
    }

    /// `rollback` lifts a pause, and so does the end of the rollout.
    pub fn on_pause_lifted(&mut self) {
        self.paused_since = None;
    }

    /// A pool has been aborted or rolled back. Either ends `--force`, and the approvals.
    pub fn on_abort(&mut self, world: &World, pool: &str) {
        self.aborts.insert(pool.to_owned(), (world.now, world.machines.len()));
        self.approved.remove(pool);
    }

    pub fn on_status(&mut self, now: Timestamp, pools: &[PoolStatus]) {
        let stopping = pools.iter().filter(|pool| matches!(pool.phase, Phase::Stopping | Phase::Undoing));
        self.stopping_at.extend(stopping.map(|pool| (pool.name.clone(), now)));
    }

    /// noderoll has uncordoned the machine's node, after an update or without one.
    pub fn on_uncordon(&mut self, machine: usize, is_updated: bool) {
        match self.starts.get_mut(&machine) {
            Some(start) if is_updated => (start.is_in_flight, start.is_updated) = (false, true),
            _ => drop(self.starts.remove(&machine)),
        }
    }

    /// The steps of the pool with these machines begin again, as they do for another target.
    pub fn restart_steps(&mut self, is_in_pool: impl Fn(usize) -> bool) {
        let starts = self.starts.iter_mut().filter(|(machine, _)| is_in_pool(**machine));
        starts.for_each(|(_, start)| start.counts_for_steps = false);
    }
}

impl Checker {
    /// Notes that a machine is in flight, and judges that if it is a start. Call it before its node counts as retiring.
    pub(super) fn check_pace(&mut self, world: &World, machine: usize, is_start: bool) {
        let pool = self.pool_of(world, machine);
        let is_stopping =
            self.pace.stopping_at.get(&pool.status_name).is_some_and(|at| world.now <= *at + CHOICE_DELAY);
        // A rollback takes the nodes that have failed at once.
        let has_failed = pool.is_rolling_back && !self.has_been_available(world, machine);
        let is_limited = !is_stopping && !has_failed;
        if !self.is_old(world, machine) {
            return;
        }
        self.pace.starts.remove(&machine);
        let limits = if is_limited && is_start { self.limits_on(world, machine) } else { Vec::new() };
        for (rule, holds, when) in limits {
            self.verdicts.require(world, rule, holds, || format!("machine {machine} starts {when}"));
        }
        let start = Start { at: world.now, is_in_flight: is_limited, is_updated: false, counts_for_steps: true };
        self.pace.starts.insert(machine, start);
    }

    /// The limits that apply to this start, each with whether it holds and with the words for a breach.
    fn limits_on(&self, world: &World, machine: usize) -> Vec<(Rule, bool, &'static str)> {
        let pool = self.pool_of(world, machine);
        let is_down =
            |(other, start): &(&usize, &Start)| start.is_in_flight && world.machines[**other].life != Life::Gone;
        let down = || self.pace.starts.iter().filter(is_down).map(|(other, _)| *other);
        let is_zoned = |machine| self.pool_of(world, machine).spec.zones == Zones::OneAtATime;
        let mut limits = Vec::new();
        if self.has_pauses {
            let is_paused = self.pace.paused_since.is_some_and(|since| since + CHOICE_DELAY < world.now);
            limits.push((Rule::Pause, !is_paused, "during a pause"));
        }
        if let Some(most) = self.max_in_flight {
            limits.push((Rule::MaxInFlight, down().count() < most as usize, "past maxInFlight"));
        }
        if is_zoned(machine) {
            let is_elsewhere = |other| is_zoned(other) && world.machines[other].zone != world.machines[machine].zone;
            limits.push((Rule::OneZone, !down().any(is_elsewhere), "while another zone is down"));
        }
        // A rollback follows neither `after` nor the steps.
        if self.pools.iter().any(|pool| pool.is_rolling_back) {
            return limits;
        }
        if !pool.spec.after.is_empty() {
            let is_awaited = |other: usize| {
                world.machines[other].is_alive()
                    && self.is_overdue(world, other)
                    && pool.spec.after.contains(&self.pool_of(world, other).spec.name)
            };
            let is_early = (0..world.machines.len()).any(is_awaited);
            limits.push((Rule::PoolOrder, !is_early, "before the pool that it comes after is done"));
        }
        let approval = self.is_within_approved_steps(world, pool, machine);
        limits.extend(approval.map(|holds| (Rule::StepApproval, holds, "past a step that has not been approved")));
        limits.extend(
            self.has_soaked(world, pool).map(|holds| (Rule::StepSoak, holds, "past a step that has not soaked")),
        );
        limits
    }

    /// Whether enough old nodes are left for the steps after the next approval. `None` if no approval is due.
    fn is_within_approved_steps(&self, world: &World, pool: &PoolRules, machine: usize) -> Option<bool> {
        let approved = self.pace.approved.get(&pool.status_name).copied().unwrap_or_default();
        let step = pool.spec.steps.iter().skip(approved).find(|step| step.approval)?;
        let is_within = |groups: &[usize]| {
            let machines = groups.iter().flat_map(|group| world.members(*group));
            let abort = self.pace.aborts.get(&pool.status_name).filter(|_| self.is_forced);
            let is_waiting = |other: usize| {
                let is_due_again =
                    |start: &Start| self.is_old(world, other) || abort.is_some_and(|(at, _)| start.at < *at);
                other != machine && self.pace.starts.get(&other).is_none_or(|it| it.is_updated && is_due_again(it))
            };
            let is_old = |it: usize| self.is_old(world, it) || abort.is_some_and(|(_, machines)| it < *machines);
            let left = machines.filter(|(it, found)| found.is_alive() && is_old(*it) && is_waiting(*it));
            let sum = |part: &dyn Fn(usize) -> i64| groups.iter().map(|group| part(*group)).sum::<i64>();
            let smallest =
                sum(&|it| self.groups[it].smallest - self.groups[it].skipped - self.size_errors.shortfall(it));
            let largest = sum(&|it| self.groups[it].largest + self.allowance(it));
            // noderoll may not have seen yet that someone has taken an old node.
            let unseen = sum(&|it| i64::from(world.now <= self.groups[it].changed_at + cloud_delay(world)));
            left.count() as i64 + unseen >= smallest - nodes_of(step, largest)
        };
        // A step is about the groups that had work when the steps began, which may be this machine's alone.
        let holds = is_within(&pool.groups) || is_within(&self.sibling_groups(world.machines[machine].group));
        // The steps do not hold a shrink back, and that takes old nodes first.
        let machines: i64 = pool.groups.iter().map(|group| i64::from(world.alive_in(*group))).sum();
        let is_shrinking = pool.size.as_ref().is_some_and(|size| machines > *size.end());
        (!self.pace.is_resuming && !is_shrinking).then_some(holds)
    }

    /// Whether each step that lies behind has had its soak. `None` unless it is known which node ended such a step.
    fn has_soaked(&self, world: &World, pool: &PoolRules) -> Option<bool> {
        let starts =
            self.pace.starts.iter().filter(|(machine, _)| pool.groups.contains(&world.machines[**machine].group));
        let times: Option<Vec<Timestamp>> =
            starts.map(|(_, start)| start.counts_for_steps.then_some(start.at)).collect();
        let is_undisturbed = |group: &TrackedGroup| {
            group.external_changes + group.skipped == 0 && group.smallest == group.largest && !group.has_new_template
        };
        let mut times = times.filter(|_| pool.groups.iter().all(|group| is_undisturbed(&self.groups[*group])))?;
        times.sort();
        let size = pool.groups.iter().map(|group| self.groups[*group].size).sum();
        let soaks = pool.spec.steps.iter().filter(|step| !step.soak.is_zero());
        let ends = soaks.filter_map(|step| Some(*times.get(nodes_of(step, size) as usize - 1)? + step.soak));
        ends.max().map(|end| end <= world.now)
    }
}

fn nodes_of(step: &PoolStep, size: i64) -> i64 {
    match step.nodes {
        Amount::Nodes(nodes) => nodes.into(),
        Amount::Percent(percent) => ((size * i64::from(percent) + 99) / 100).max(1),
    }
}
