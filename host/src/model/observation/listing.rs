//! A provider's listing of a pool, with stale reads filtered out.
//!
//! An eventually consistent API may return an old state after it has returned a newer one.
//! Taken at face value, that looks like someone undoing noderoll's write.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use itertools::{EitherOrBoth, Itertools};

use super::{
    ChangeLog, Moment,
    superseded::{OldFact, Superseded, find, is_alive_in},
};
use crate::model::{
    CloudWrite, Group, GroupId, Instance, InstanceId, InstanceState, Inventory, NodeRef, Record, Timestamp,
    declared_name,
};

/// How many superseded facts the record keeps. A listing that shows an older one usually shows these too.
const FACTS_TO_STORE: usize = 8;

#[derive(Debug, Default)]
pub struct Listing {
    pub revision: Option<String>,
    /// The groups, each with its instances sorted by ID.
    pub groups: Vec<Group>,
    /// The instances that have each Node. Only a repaired machine shares its Node with another instance.
    by_node: HashMap<NodeRef, Vec<InstanceId>>,
    /// When the call that gave these groups began and ended.
    pub asked: Moment,
    pub answered: Moment,
    /// When a listing last differed from the one before it.
    pub changed: Moment,
    /// When each instance that was not in the first listing turned up.
    appeared: HashMap<InstanceId, Timestamp>,
    /// When the latest new instance appeared in each group.
    launched: HashMap<GroupId, Timestamp>,
    /// The Nodes of the outdated instances that noderoll has not asked to remove, whether or not they are still listed.
    unremoved_nodes: HashSet<NodeRef>,
    /// How stale a listing may be.
    lag: Duration,
    /// The facts that stopped being true within the last `lag`, oldest first.
    superseded: Vec<Superseded>,
    /// What an earlier runner left open. It is used up by the first listing.
    open_writes: OpenWrites,
    /// The facts that last no longer than this may be about a time before the first listing.
    inherited_until: Timestamp,
    /// The instances that noderoll has asked to remove while there were such facts.
    removals: HashSet<InstanceId>,
}

/// What the record says about a pool's listings from before this runner.
#[derive(Clone, Debug, Default)]
pub struct EarlierListings {
    /// The facts that are known to be out of date.
    superseded: Vec<Superseded>,
    open_writes: OpenWrites,
}

/// The writes whose result an earlier runner has not seen, so that it could not store what they have superseded.
#[derive(Clone, Debug, Default)]
struct OpenWrites {
    /// The groups with an open resize, each with the size that it had before.
    resizes: Vec<(GroupId, u32)>,
    removals: Vec<InstanceId>,
}

impl OpenWrites {
    /// What was true before these writes and is no longer true in `groups`.
    fn superseded_in(self, groups: &[Group]) -> Vec<OldFact> {
        let passed_sizes = self.resizes.into_iter().flat_map(|(id, from)| {
            let size = groups.iter().find(|group| group.id == id).map_or(from, |group| group.size);
            (from..size).rev().map(move |size| OldFact::Size(id.clone(), size))
        });
        let removed = self.removals.into_iter().filter(|id| !is_alive_in(groups, id));
        passed_sizes.chain(removed.map(OldFact::Alive)).collect()
    }
}

impl EarlierListings {
    /// `pool` is the pool's name in the file.
    pub fn of(record: &Record, pool: &str) -> Self {
        let pools = record.pools.iter().filter(|(name, _)| declared_name(name) == pool).map(|(_, it)| it);
        let (groups, retiring) = (pools.clone().flat_map(|it| &it.groups), pools.flat_map(|it| &it.retiring));
        let open_writes = OpenWrites {
            resizes: groups.filter_map(|(id, state)| Some((id.clone(), state.resize.as_ref()?.from))).collect(),
            removals: retiring.filter(|(_, it)| it.removal().is_some()).map(|(id, _)| id.clone()).collect(),
        };
        Self { superseded: record.superseded.get(pool).cloned().unwrap_or_default(), open_writes }
    }
}

impl Listing {
    /// A listing that has yet to be answered.
    pub(super) fn new(lag: Duration, EarlierListings { superseded, open_writes }: EarlierListings) -> Self {
        Self { lag, superseded, open_writes, ..Self::default() }
    }

    pub(super) fn is_answered(&self) -> bool {
        self.asked != Moment::default()
    }

    /// The latest superseded facts about sizes, instances and groups. They hold whatever the target is.
    pub fn facts_to_store(&self) -> impl Iterator<Item = &Superseded> {
        use OldFact::{Bounds, Held, Outdated, Starting, Template};
        let is_lasting =
            |it: &&Superseded| !matches!(it.fact, Outdated(_) | Starting(_) | Template(..) | Bounds(..) | Held(..));
        self.superseded.iter().filter(is_lasting).tail(FACTS_TO_STORE)
    }

    /// Accepts from now on what this write may bring back, such as an earlier size.
    pub(super) fn expect(&mut self, group: &GroupId, write: &CloudWrite) {
        self.superseded.retain(|it| !it.fact.may_return_with(group, write));
        if let CloudWrite::Remove { instance, .. } = write
            && let Some((_, instance)) = find(&self.groups, instance)
        {
            self.unremoved_nodes.remove(&instance.node);
            if self.asked.time < self.inherited_until {
                self.removals.insert(instance.id.clone());
            }
        }
    }

    /// Whether the instance has the Node of an outdated one from the first listing. The cloud has then repaired that
    /// machine, which keeps its name and template and gives it a new ID.
    pub fn is_recreated(&self, instance: &Instance) -> bool {
        self.unremoved_nodes.contains(&instance.node)
    }

    pub fn instances_with(&self, node: &NodeRef) -> &[InstanceId] {
        self.by_node.get(node).map_or(&[], Vec::as_slice)
    }

    pub fn appeared(&self, instance: &InstanceId) -> Option<Timestamp> {
        self.appeared.get(instance).copied()
    }

    pub fn latest_launch(&self, group: &GroupId) -> Option<Timestamp> {
        self.launched.get(group).copied()
    }

    /// Whether it must show whatever happened up to `time`.
    pub fn has_caught_up_with(&self, time: Timestamp) -> bool {
        self.asked.time >= time + self.lag
    }

    pub(super) fn apply(&mut self, inventory: Inventory, asked: Moment, answered: Moment, change_log: &mut ChangeLog) {
        let (Inventory { revision, mut groups }, is_first) = (inventory, !self.is_answered());
        groups.iter_mut().for_each(|group| group.instances.sort_by(|a, b| a.id.cmp(&b.id)));
        self.revision = revision;
        self.superseded.retain(|it| asked.time < it.until);
        if is_first || self.groups != groups {
            let changed = changed_instances(&self.groups, &groups);
            // A newly removed or launched instance proves that the listing is newer, even if its size is an old one.
            let is_news = |id: &InstanceId| self.group_left_by(id, &groups).is_some() || self.is_launched(id, &groups);
            let is_newer = !is_first && changed.iter().any(is_news);
            // So does a launched one if a young instance is missing, which has then vanished.
            let has_launch = !is_first && changed.iter().any(|id| self.is_launched(id, &groups));
            let is_past_the_first = !is_first && changed.iter().any(|id| self.has_moved_on(id, &groups));
            let is_stale_sign = |it: &&Superseded| match it.fact {
                _ if it.until <= self.inherited_until && !is_past_the_first => true,
                OldFact::Size(..) => !is_newer,
                OldFact::Unlisted(..) => !has_launch,
                _ => true,
            };
            let predates_a_launch = !is_past_the_first && changed.iter().any(|id| self.may_be_unlaunched(id, &groups));
            if predates_a_launch || self.superseded.iter().filter(is_stale_sign).any(|it| it.fact.holds_in(&groups)) {
                return;
            }
            if is_first {
                // These may have been launched a moment ago.
                let instances = groups.iter().flat_map(|group| group.instances.iter().map(move |it| (group, it)));
                let old = instances.clone().map(|(_, it)| it).filter(|it| it.outdated.is_some() && it.is_alive());
                self.unremoved_nodes = old.map(|it| it.node.clone()).filter(|it| *it != NodeRef::Unknown).collect();
                let starting = instances.filter(|(_, it)| it.state == InstanceState::Starting);
                let facts = starting.map(|(group, it)| OldFact::Unlisted(group.id.clone(), it.id.clone()));
                self.supersede(facts, answered.time);
                let facts = std::mem::take(&mut self.open_writes).superseded_in(&groups);
                self.supersede(facts, answered.time);
                self.inherited_until = answered.time + self.lag;
            } else {
                self.note_changes(&groups, &changed, answered.time);
            }
            for id in &changed {
                change_log.add(id);
                self.index_by_node(id, &groups);
            }
            (self.groups, self.changed) = (groups, answered);
        }
        (self.asked, self.answered) = (asked, answered);
    }

    /// Updates `by_node` for an instance that is different in the listing `after`.
    fn index_by_node(&mut self, id: &InstanceId, after: &[Group]) {
        if let Some((_, was)) = find(&self.groups, id)
            && let Some(instances) = self.by_node.get_mut(&was.node)
        {
            instances.retain(|other| other != id);
            if instances.is_empty() {
                self.by_node.remove(&was.node);
            }
        }
        if let Some((_, is)) = find(after, id).filter(|(_, is)| is.node != NodeRef::Unknown) {
            self.by_node.entry(is.node.clone()).or_default().push(id.clone());
        }
    }

    /// Returns the group in which the instance was alive, if it no longer is.
    fn group_left_by(&self, instance: &InstanceId, after: &[Group]) -> Option<&Group> {
        let (group, was) = find(&self.groups, instance)?;
        (was.is_alive() && !is_alive_in(after, instance)).then_some(group)
    }

    /// Whether the instance is one that no earlier listing has had.
    fn is_launched(&self, instance: &InstanceId, after: &[Group]) -> bool {
        find(&self.groups, instance).is_none() && is_alive_in(after, instance)
    }

    /// Whether the instance has changed in a way that a listing from before the first one could not show. Such a listing
    /// may lack an instance that was launched later, and have one that has vanished since.
    fn has_moved_on(&self, instance: &InstanceId, after: &[Group]) -> bool {
        let listed = find(after, instance).map(|(_, it)| it);
        let has_left =
            self.group_left_by(instance, after).is_some() && (listed.is_some() || self.removals.contains(instance));
        let is_young = |it: &Instance| it.state == InstanceState::Starting || it.outdated.is_none();
        has_left || (self.is_launched(instance, after) && listed.is_some_and(is_young))
    }

    /// Whether the instance is missing from a group that was resized shortly before the first listing.
    fn may_be_unlaunched(&self, instance: &InstanceId, after: &[Group]) -> bool {
        let inherited = || self.superseded.iter().filter(|it| it.until <= self.inherited_until);
        self.group_left_by(instance, after)
            .is_some_and(|group| inherited().any(|it| matches!(&it.fact, OldFact::Size(id, _) if *id == group.id)))
    }

    fn supersede(&mut self, facts: impl IntoIterator<Item = OldFact>, now: Timestamp) {
        self.superseded.extend(facts.into_iter().map(|fact| Superseded { fact, until: now + self.lag }));
    }

    fn note_changes(&mut self, groups: &[Group], changed: &BTreeSet<InstanceId>, now: Timestamp) {
        let (mut superseded, mut groups_with_removal) = (Vec::new(), HashSet::new());
        for id in changed {
            match (find(&self.groups, id), find(groups, id)) {
                (None, Some((group, _))) => {
                    self.appeared.insert(id.clone(), now);
                    self.launched.insert(group.id.clone(), now);
                    superseded.push(OldFact::Unlisted(group.id.clone(), id.clone()));
                }
                (Some(_), None) => {
                    self.appeared.remove(id);
                    superseded.push(OldFact::Listed(id.clone()));
                }
                (Some((_, was)), Some((_, is))) if was.outdated.is_some() && is.outdated.is_none() => {
                    superseded.push(OldFact::Outdated(id.clone()));
                }
                (Some((_, was)), Some((_, is))) if was.state == InstanceState::Starting && is.state != was.state => {
                    superseded.push(OldFact::Starting(id.clone()));
                }
                _ => {}
            }
            if let Some(group) = self.group_left_by(id, groups) {
                superseded.push(OldFact::Alive(id.clone()));
                groups_with_removal.insert(group.id.clone());
            }
        }
        superseded.extend(lacking(groups, &self.groups).map(OldFact::GroupListed));
        superseded.extend(lacking(&self.groups, groups).map(OldFact::GroupUnlisted));
        for (was, is) in self.groups.iter().filter_map(|was| Some((was, groups.iter().find(|is| is.id == was.id)?))) {
            if was.template != is.template {
                superseded.push(OldFact::Template(was.id.clone(), was.template.clone()));
            }
            // A removal tells old listings from new ones by itself, and an earlier size may validly recur after it.
            if was.size != is.size && !groups_with_removal.contains(&was.id) {
                superseded.push(OldFact::Size(was.id.clone(), was.size));
            }
        }
        self.superseded.retain(|it| match &it.fact {
            OldFact::Size(group, _) => !groups_with_removal.contains(group),
            OldFact::GroupUnlisted(id) => groups.iter().any(|group| group.id == *id),
            _ => true,
        });
        self.supersede(superseded, now);
    }
}

/// The IDs that `groups` lacks of those in `others`.
fn lacking<'a>(groups: &'a [Group], others: &'a [Group]) -> impl Iterator<Item = GroupId> {
    others.iter().filter(|other| groups.iter().all(|group| group.id != other.id)).map(|other| other.id.clone())
}

/// Returns the instances that were added, removed or changed. Each group's instances must be sorted.
fn changed_instances(before: &[Group], after: &[Group]) -> BTreeSet<InstanceId> {
    fn instances_of<'a>(groups: &'a [Group], id: &str) -> &'a [Instance] {
        groups.iter().find(|group| group.id == id).map_or(&[], |group| &group.instances)
    }
    let pairs = before.iter().chain(after).map(|group| &group.id).unique().flat_map(|id| {
        instances_of(before, id).iter().merge_join_by(instances_of(after, id), |was, is| was.id.cmp(&is.id))
    });
    let changed = pairs.filter(|pair| !matches!(pair, EitherOrBoth::Both(was, is) if was == is));
    changed.map(|pair| pair.into_left().id.clone()).collect()
}
