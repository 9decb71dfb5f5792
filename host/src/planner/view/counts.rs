//! The pool's arithmetic: how many nodes are in which condition, for the pool and for each group.

use std::{cell::OnceCell, collections::BTreeMap, iter::repeat_n};

use super::{
    health,
    member::Member,
    pool_view::{Mode, PoolView},
    unlisted,
};
use crate::{
    model::{Ability, Group, GroupId, InstanceId, Recovery, Wait},
    spec::Window,
};

#[derive(Debug, Default)]
pub struct Counts<'a> {
    pub size: i64,
    /// `maxSurge` and `maxUnavailable` in nodes, as far as the groups' bounds allow a surge.
    pub window: Window,
    pub groups: BTreeMap<&'a GroupId, GroupCounts<'a>>,
    /// The group that launches the replacements for all the pool's nodes, if one does.
    pub new_group: Option<&'a GroupId>,
    /// Validated, schedulable and not in flight.
    pub available: i64,
    /// Of those, the ones that came with this rollout.
    pub new_available: i64,
    /// Unavailable through no fault of the new template.
    pub already_unavailable: i64,
    /// Current and validated, in the groups being rolled.
    pub validated: i64,
    /// New nodes that are requested, booting or settling.
    pub provisioning: i64,
    /// Current nodes from before this rollout that have not been validated.
    pub unvalidated_preexisting: i64,
    /// Nodes that have been removed or updated, and whose pods have yet to be ready again.
    pub recovering: i64,
    /// Every machine, with those that are requested and those that are still terminating.
    pub machines: i64,
    /// Outdated nodes that have yet to start.
    pub queued: i64,
    /// The names of the unavailable nodes, which each node in the queue may ask for.
    unavailable: OnceCell<Vec<String>>,
}

#[derive(Debug)]
pub struct GroupCounts<'a> {
    pub group: &'a Group,
    /// The owner's size. Nodes with the skip label are part of it.
    pub size: i64,
    /// noderoll's surge, as far as the listing shows it.
    pub surge: i64,
    /// The nodes in flight that have not been removed yet, and which this group has to replace.
    pub departing: i64,
    /// The queued nodes that it has to replace.
    pub queued: i64,
    /// How many of those two are in other groups.
    pub from_other_groups: i64,
    /// It is an old group that launches nothing more.
    pub is_emptying: bool,
    alive: i64,
    /// Instances that are requested and not listed yet.
    pub unlaunched: i64,
    /// Available nodes beyond the owner's size.
    pub available_beyond_size: i64,
    /// As for the pool. Each group has a template of its own to validate.
    pub validated: i64,
    pub provisioning: i64,
    /// A resize or a removal is open, so its desired size may change at any moment.
    pub is_changing_size: bool,
}

impl<'a> Counts<'a> {
    pub fn of(view: PoolView<'a, '_>) -> Self {
        let size = view.size();
        let scale_in: i64 = view.record.groups.values().map(|state| state.ledger.pending_scale_in()).sum();
        let holds_a_slot = |(id, recovery): &(&InstanceId, &Recovery)| {
            recovery.is_rollback == view.is_rolling_back
                && !(view.record.retiring.contains_key(*id) && view.is_alive(id))
        };
        let mut counts = Self {
            size: size.into(),
            window: view.spec.window(size + scale_in as u32),
            new_group: view.new_group.filter(|_| empties_old_groups(view)).map(|group| &group.id),
            groups: view.groups.iter().map(|group| (&group.id, GroupCounts::new(view, group))).collect(),
            recovering: view.record.recovering.iter().filter(holds_a_slot).count() as i64,
            ..Self::default()
        };
        view.weighted().for_each(|(member, weight)| counts.add(view, member, weight.into()));
        for group in counts.groups.values() {
            counts.provisioning += if group.is_emptying { 0 } else { group.unlaunched };
            counts.machines += group.unlaunched;
            // A group above its desired size is about to lose that many, and the cloud picks which.
            counts.available -= (group.alive - i64::from(group.group.size)).max(0);
        }
        let too_new = view.record.retiring.iter().filter_map(|(id, it)| unlisted::launched_by(view, id, it));
        counts.machines += too_new.count() as i64;
        counts.move_demand_to_new_group();
        let launching = counts.groups.values().filter(|it| it.queued + it.departing > 0 && !it.is_emptying);
        if let Some(headroom) = launching.map(GroupCounts::headroom).reduce(u32::saturating_add) {
            counts.window.surge = counts.window.surge.min(headroom);
        }
        counts
    }

    fn add(&mut self, view: PoolView, member: &Member, weight: i64) {
        let Some(group) = self.groups.get_mut(&member.group.id) else { return };
        let count_if = |condition: bool| weight * i64::from(condition);
        let retirement = view.retirement(member);
        if member.is_skipped && retirement.is_none() {
            group.available_beyond_size += count_if(member.is_alive());
            return;
        }
        self.machines += weight;
        if !member.is_alive() {
            return;
        }
        if let Some(retirement) = retirement {
            let is_cancelled = retirement.is_being_released() && !retirement.is_updated();
            group.departing += count_if(!is_cancelled);
            return;
        }
        group.queued += count_if(view.is_queued(member));
        self.queued += count_if(view.is_queued(member));
        let is_validated = !member.is_outdated() && health::is_validated(view, member);
        let may_be_canary = !view.is_passed_over(member);
        self.validated += count_if(is_validated && may_be_canary && view.is_recorded(member.group));
        group.validated += count_if(is_validated && may_be_canary);
        if member.is_serving() && (is_validated || member.is_outdated()) {
            group.available_beyond_size += weight;
            self.available += weight;
            self.new_available += count_if(!member.is_preexisting);
        } else if member.must_become_healthy() {
            self.provisioning += count_if(!is_validated);
            group.provisioning += count_if(!is_validated);
        } else {
            self.already_unavailable += weight;
            self.unvalidated_preexisting += count_if(!member.is_outdated() && !is_validated && may_be_canary);
        }
    }

    /// An old group replaces its nodes only with the surge that it has already. The new group replaces the rest.
    fn move_demand_to_new_group(&mut self) {
        let (mut departing, mut queued) = (0, 0);
        for old in self.groups.values_mut().filter(|group| group.is_emptying) {
            let spares = old.surge.max(0);
            let (own_departing, own_queued) =
                (old.departing.min(spares), old.queued.min((spares - old.departing).max(0)));
            let debt = spares - old.surge;
            departing += old.departing - own_departing + debt;
            queued += old.queued - own_queued;
            *old = GroupCounts {
                size: old.size - debt,
                surge: spares,
                departing: own_departing,
                queued: own_queued,
                ..*old
            };
        }
        if let Some(new) = self.new_group.and_then(|id| self.groups.get_mut(id)) {
            new.departing += departing;
            new.queued += queued;
            new.from_other_groups = departing + queued;
        }
    }

    pub fn group_of(&self, member: &Member) -> &GroupCounts<'a> {
        &self.groups[&member.group.id]
    }

    /// The group whose spare would take the member's place.
    pub fn replacing_group(&self, member: &Member) -> &GroupCounts<'a> {
        let own = self.group_of(member);
        self.new_group.filter(|_| own.spares() <= 0).map_or(own, |id| &self.groups[id])
    }

    /// Whether `maxSurge + maxUnavailable` nodes are in flight already.
    pub fn is_window_full(&self) -> bool {
        let departing: i64 = self.groups.values().map(|group| group.departing).sum();
        let debt: i64 = self.groups.values().map(|group| (-group.surge).max(0)).sum();
        // A node's pods and its replacement share its slot.
        let in_flight = departing + self.recovering.max(debt + self.provisioning);
        in_flight > 0 && in_flight >= i64::from(self.window.surge) + i64::from(self.window.unavailable)
    }

    /// How many departures have no spare to take their place.
    pub fn deficit(&self) -> i64 {
        self.groups.values().map(|group| (-group.spares()).max(0)).sum()
    }

    /// How many more machines `maxSurge` allows.
    pub fn room(&self) -> i64 {
        self.size + i64::from(self.window.surge) - self.machines
    }

    /// The wait for room under `maxUnavailable`.
    pub fn unavailable_wait(&self, view: PoolView) -> Wait {
        let nodes = view.members().filter(|member| !health::is_available(view, member));
        let nodes = self.unavailable.get_or_init(|| nodes.map(|member| member.name().to_owned()).collect());
        Wait::Unavailable { nodes: nodes.clone() }
    }
}

/// Unless the pool is still moving to its new group, the old groups are like any other and get back what they have
/// lost.
fn empties_old_groups(view: PoolView) -> bool {
    let keeps_new_group = view.mode() != Mode::Undo || view.is_rolling_back;
    view.mode() == Mode::Roll || (keeps_new_group && view.new_group.is_some())
}

impl<'a> GroupCounts<'a> {
    fn new(view: PoolView, group: &'a Group) -> Self {
        let resize = view.record.groups.get(&group.id).and_then(|state| state.resize.as_ref());
        let requested = group.size.max(resize.map_or(0, |resize| resize.to));
        let (size, alive) = (view.owners_size(group), view.count_in(group, |_| true).into());
        Self {
            group,
            size,
            surge: view.surge_of(group),
            departing: 0,
            queued: 0,
            from_other_groups: 0,
            is_emptying: view.is_old_group(group) && empties_old_groups(view),
            alive,
            unlaunched: (i64::from(requested) - alive).max(0),
            available_beyond_size: -size,
            validated: 0,
            provisioning: 0,
            is_changing_size: view.is_changing_size(group),
        }
    }

    /// The surge that no departure has claimed. It is negative while departures lack a replacement.
    pub fn spares(&self) -> i64 {
        self.surge - self.departing
    }

    /// The new nodes that the group owes, has requested or is validating.
    pub fn unvalidated_new(&self) -> i64 {
        (-self.spares()).max(0) + self.unlaunched + self.provisioning
    }

    /// How far above the owner's size the group can be taken.
    pub fn headroom(&self) -> u32 {
        match self.group.bounds.max {
            _ if !self.group.can(Ability::Resize) => 0,
            Some(max) if !self.group.can(Ability::Holds) => (i64::from(max) - self.size).try_into().unwrap_or_default(),
            _ => u32::MAX,
        }
    }
}

/// The queued nodes that `ObservedPool::members` leaves out: for each class, its group and at most `most` of them.
pub(super) fn hidden_queued<'a>(view: PoolView<'a, '_>, most: usize) -> impl Iterator<Item = &'a Group> {
    let hidden = view.observed.hidden.iter().filter(move |(member, _)| view.is_queued(member));
    hidden.flat_map(move |(member, count)| repeat_n(member.group, most.min(*count as usize)))
}
