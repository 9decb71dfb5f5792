//! One pool as a step sees it, and the states that a pool goes through.

use std::{ops::Deref, time::Duration};

use itertools::Itertools;

use super::{
    member::Member,
    observed::ObservedPool,
    order::PoolOrder,
    run::{PoolRun, RunStart},
};
use crate::{
    model::{
        Ability, Attempt, ClusterView, Finding, Group, GroupId, GroupRecord, InstanceId, PoolContext, PoolKey,
        PoolRecord, Record, Removal, Retirement, RollbackPhase, RollbackState, SizeLedger, Subject, Verb, WRITE_DELAY,
    },
    planner::{
        disruptions::Disruptions,
        effects::PoolScope,
        input::{Goal, PlanInput},
    },
};

/// The cloud and the API server get at least this long, since their pace has nothing to do with how fast nodes boot.
const SHORTEST_API_TIMEOUT: Duration = Duration::from_secs(2 * 60);
/// The longest interval that a provider may ask for.
const LONGEST_POLL_INTERVAL: Duration = Duration::from_secs(5 * 60);

/// An immutable view of one pool. It dereferences to the `ObservedPool`.
#[derive(Clone, Copy)]
pub struct PoolView<'a, 's> {
    pub input: PlanInput<'a>,
    pub observed: &'a ObservedPool<'a>,
    pub order: &'s PoolOrder,
    /// The pool's own record. It is empty unless `has_record`.
    pub record: &'s PoolRecord,
    pub has_record: bool,
    /// The rest of the rollout's record.
    pub rollout: &'s Record,
    pub run: &'s PoolRun,
    pub run_start: RunStart,
}

/// How far a pool has come in this run. `docs/architecture.md` has the diagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolState {
    /// It has no record: nothing temporary has been changed.
    Pending,
    /// An earlier run has left its record, and this run has not resumed it yet.
    Interrupted,
    /// Nodes come and go, as far as its `Mode` allows.
    Working,
    /// The nodes are done. Only holds, bounds, marks and the last hooks are left.
    CleaningUp,
    Ended,
}

/// What a working pool may still do. It goes by the run's goal and by what has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Roll every outdated node. A rollback is this too, against the previous target.
    Roll,
    /// The time is up: launch no more spares, but use those that there are.
    WindDown,
    /// Another pool has failed: finish the nodes in flight and withdraw the spares.
    Stop,
    /// After `abort` or a failure: give the nodes in flight back and withdraw the spares.
    Undo,
    /// Finish what can be finished, and leave the rest as it stands for a person to look at.
    Halt,
}

impl Mode {
    /// Whether old nodes may still start, and so whether the new ones are still being validated.
    pub fn is_advancing(self) -> bool {
        matches!(self, Self::Roll | Self::WindDown)
    }
}

impl<'a> Deref for PoolView<'a, '_> {
    type Target = &'a ObservedPool<'a>;

    fn deref(&self) -> &Self::Target {
        &self.observed
    }
}

impl<'a, 's> PoolView<'a, 's> {
    pub fn state(self) -> PoolState {
        match (self.run.ending(), self.has_record, self.run.started_at()) {
            (Some(_), ..) => PoolState::Ended,
            (None, false, _) => PoolState::Pending,
            (None, true, None) => PoolState::Interrupted,
            (None, true, Some(_)) if self.record.closing.is_some() => PoolState::CleaningUp,
            (None, true, Some(_)) => PoolState::Working,
        }
    }

    pub fn mode(self) -> Mode {
        match self.input.intent.goal {
            _ if self.run.halts().next().is_some() => Mode::Halt,
            Goal::Undo => Mode::Undo,
            _ if self.has_just_started_rollback() => Mode::Halt,
            _ if self.record.undo_reason.is_some() => Mode::Undo,
            _ if self.order.must_stop => Mode::Stop,
            Goal::WindDown => Mode::WindDown,
            Goal::Roll | Goal::RollBack => Mode::Roll,
        }
    }

    pub fn rollback_state(self) -> Option<&'s RollbackState> {
        self.rollout.rollbacks.get(&self.name)
    }

    /// Whether a failure in this round has started a rollback. The rest is for that, which needs another listing.
    pub fn has_just_started_rollback(self) -> bool {
        !self.is_rolling_back && self.rollback_state().is_some_and(|state| state.phase == RollbackPhase::RollingBack)
    }

    pub fn cluster(self) -> &'a ClusterView {
        self.input.cluster()
    }

    /// The tries so far at one task.
    pub fn attempt(self, subject: Subject, verb: Verb) -> &'a Attempt {
        self.input.observed.attempts.get(PoolKey { index: self.index, name: &self.name }, subject, verb)
    }

    /// The tries so far at one task about the member's Node, if it has one.
    pub fn node_attempt(self, member: &Member, verb: Verb) -> Option<&'a Attempt> {
        Some(self.attempt(Subject::Object(&member.node()?.metadata.uid), verb))
    }

    pub fn has_policies(self) -> bool {
        self.input.rollout.spec.policies_of(self.spec).next().is_some()
    }

    pub fn api_timeout(self) -> Duration {
        // A write may have to be seen not to have happened, and then be sent and seen again.
        let usual = self.spec.ready_timeout.max(SHORTEST_API_TIMEOUT).max((self.lag() + self.poll_interval() * 2) * 3);
        if self.is_hosted() { usual.max(self.spec.update_timeout) } else { usual }
    }

    /// The least time between two listings, or two polls of one operation.
    pub fn poll_interval(self) -> Duration {
        let stated = self.listing.groups.iter().filter_map(|group| group.finding(Finding::POLL_INTERVAL)?.duration);
        self.spec.poll_interval.unwrap_or_else(|| stated.max().unwrap_or_default().min(LONGEST_POLL_INTERVAL))
    }

    /// How long after a write has been sent the listing must show it, if it has happened.
    pub fn lag(self) -> Duration {
        self.spec.listing_lag + WRITE_DELAY
    }

    /// Whether the group is grown by `launch`, and not by `resize`.
    pub fn launches_by_count(self, group: &Group) -> bool {
        group.can(Ability::Launch) && !self.run.resized_groups.contains(&group.id)
    }

    /// The groups' desired sizes, less noderoll's surge and the nodes with the skip label.
    pub fn size(self) -> u32 {
        let sizes: i64 = self.groups.iter().map(|group| self.owners_size(group)).sum();
        (sizes - i64::from(self.count_skipped(|_| true))).try_into().unwrap_or_default()
    }

    pub fn owners_size(self, group: &Group) -> i64 {
        i64::from(group.size) - self.surge_of(group)
    }

    /// The ledger's surge, with the open writes that the listing already shows.
    pub fn surge_of(self, group: &Group) -> i64 {
        let Some(GroupRecord { ledger, resize, .. }) = self.record.groups.get(&group.id) else { return 0 };
        // A growth may be listed one machine at a time.
        let shown = resize.iter().filter(|it| it.to == group.size || (it.from..it.to).contains(&group.size));
        let resized = shown.map(|it| i64::from(group.size) - i64::from(it.from));
        let shrunk = self.removals_in(&group.id).filter(|(id, removal)| removal.shrink && !self.is_alive(id));
        ledger.surge() + resized.sum::<i64>() - shrunk.count() as i64
    }

    pub fn ledger(self, group: &Group) -> SizeLedger {
        self.record.groups.get(&group.id).map(|state| state.ledger).unwrap_or_default()
    }

    /// The group's open removals.
    pub fn removals_in(self, group: &GroupId) -> impl Iterator<Item = (&'s InstanceId, &'s Removal)> {
        let retiring = self.record.retiring.iter().filter(move |(_, retirement)| retirement.group == *group);
        retiring.filter_map(|(id, retirement)| Some((id, retirement.removal()?)))
    }

    pub fn is_resizing(self, group: &Group) -> bool {
        self.record.groups.get(&group.id).is_some_and(|state| state.resize.is_some())
    }

    /// Whether a resize or a removal is open, so that the group's desired size may change at any moment.
    pub fn is_changing_size(self, group: &Group) -> bool {
        self.is_resizing(group) || self.removals_in(&group.id).next().is_some()
    }

    /// Whether the record has the group, which means that the rollout may change it.
    pub fn is_recorded(self, group: &Group) -> bool {
        self.record.groups.contains_key(&group.id)
    }

    /// The listed groups that the record has.
    pub fn recorded_groups(self) -> impl Iterator<Item = &'a Group> {
        self.record.groups.keys().filter_map(move |id| self.observed.group(id))
    }

    pub fn retirement(self, member: &Member) -> Option<&'s Retirement> {
        self.record.retiring.get(member.id())
    }

    pub fn is_retiring(self, member: &Member) -> bool {
        self.retirement(member).is_some()
    }

    /// Whether the member is outdated and has yet to start.
    pub fn is_queued(self, member: &Member) -> bool {
        member.is_outdated() && !self.is_retiring(member) && !self.record.has_given_up(member.id())
    }

    pub fn is_own_node(self, member: &Member) -> bool {
        self.input.intent.own_node.as_deref() == Some(member.name())
    }

    /// The records of all pools that have one, with this pool's.
    pub fn all_records(self) -> impl Iterator<Item = (&'s str, &'s PoolRecord)>
    where
        'a: 's,
    {
        let others = self.rollout.pools.iter().map(|(name, record)| (name.as_str(), record));
        others.merge_by([(self.observed.name.as_str(), self.record)], |a, b| a.0 <= b.0)
    }

    /// What this pool's `Effects` need to know of it.
    pub fn effects_scope(self) -> PoolScope<'a> {
        let in_flight = self.all_records().flat_map(|(name, record)| {
            let retiring = record.retiring.values().filter(|it| !it.is_being_released());
            retiring.filter_map(move |it| Some((name.to_owned(), it.node.as_ref()?.uid.clone())))
        });
        let recoveries = self.all_records().flat_map(|(_, record)| record.recovering.values());
        let before_unfit = self.all_records().flat_map(|(_, record)| &record.ready_before_unfit);
        PoolScope {
            index: self.index,
            context: Some(PoolContext { name: self.name.clone(), role: self.spec.role, size: self.size() }),
            policies: self.input.rollout.spec.policies_of(self.spec).collect(),
            in_flight: in_flight.collect(),
            disruptions: Disruptions::new(self.cluster(), recoveries).with_unfit(before_unfit),
            api_timeout: self.api_timeout(),
            poll_interval: self.poll_interval(),
            lag: self.lag(),
            run_started_at: self.run_start.at,
        }
    }
}
