//! Who is in which pool: the file's pools, the providers' groups and the cluster's Nodes, joined.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::Hash,
    sync::LazyLock,
};

use itertools::Itertools;

use super::{member::Member, run::PoolRun, stamps};
use crate::{
    model::{
        ClusterView, Group, GroupId, Instance, InstanceId, InstanceSnapshot, Listing, NodeEntry, PoolKey, PoolName,
        Record, Reply, Retirement, RollbackPhase, Subject, Timestamp, Verb, declared_name, split_name,
    },
    planner::{input::PlanInput, mark::Mark, static_pods, strategy::Strategy, time::elapsed},
    spec::{self, Role, Version},
};

pub const SKIP_LABEL: &str = "noderoll.dev/skip";

static NOT_LISTED: LazyLock<Listing> = LazyLock::new(Listing::default);

/// A pool to roll: one of the file's, or one of its groups under `perGroup`. It is fixed for one round.
///
/// In a large pool, the iterators over members leave out idle nodes that are just like one that they do yield. So use
/// them to find or choose a member, and use `count` and its like to count.
pub struct ObservedPool<'a> {
    pub name: PoolName,
    /// Its position in the file.
    pub index: usize,
    pub spec: &'a spec::Pool,
    pub strategy: Strategy,
    /// A control-plane pool is observed even when it is not to be rolled.
    pub in_scope: bool,
    /// Whether the provider has answered yet. Until it has, the listing is empty.
    pub is_listed: bool,
    pub listing: &'a Listing,
    pub groups: Vec<&'a Group>,
    /// The listed groups that have the pool's stamp and may be another cluster's. They are not among `groups`.
    pub foreign_groups: Vec<&'a Group>,
    /// Under `swap`, the group that the nodes move to.
    pub new_group: Option<&'a Group>,
    pub is_rolling_back: bool,
    /// Whether only the nodes that were named on the command line are outdated.
    pub has_named_nodes: bool,
    now: Timestamp,
    /// In a rollback, the groups that the pool had before the rollout.
    previous_groups: Vec<GroupId>,
    /// The API server's version, once it has been read. The inner `None` is a version that cannot be parsed.
    pub(super) server_version: Option<Option<Version>>,

    pub(super) examined: Vec<Member<'a>>,
    /// For each class of idle nodes: one of its hidden nodes, and how many there are.
    pub(super) hidden: Vec<(Member<'a>, u32)>,
    /// While there are classes, the only Nodes outside them that may have the pool's marks.
    pub(super) examined_nodes: Option<Vec<&'a NodeEntry>>,
    positions: HashMap<&'a InstanceId, usize>,
}

/// Building it.
impl<'a> ObservedPool<'a> {
    /// The pools in scope and all control-plane pools. Control-plane pools come first, and absent pools come last
    /// among those of their role.
    pub fn all(input: PlanInput<'a>, record: &Record, runs: &BTreeMap<PoolName, PoolRun>) -> Vec<Self> {
        let mut pools = Vec::new();
        for (index, spec) in input.rollout.spec.pools.iter().enumerate() {
            let listing = input.observed.listings.get(&index);
            let is_own = |group: &&Group| {
                listing
                    .is_some_and(|listing| stamps::serves_this_cluster(group, spec, listing, record, input.cluster()))
            };
            let (own, foreign): (Vec<_>, Vec<_>) = listing.iter().flat_map(|it| &it.groups).partition(is_own);
            for (name, groups) in split(spec, listing.map(|_| &own[..]), record.pools.keys().chain(runs.keys()), record)
            {
                let is_unsplit = |chosen: &String| listing.is_none() && declared_name(chosen) == name;
                let in_scope = input.intent.covers(&name) || input.intent.pools.iter().any(is_unsplit);
                if in_scope || spec.role == Role::ControlPlane {
                    let mut pool = Self { in_scope, groups, ..Self::without_members(input, index, name, record) };
                    pool.foreign_groups.clone_from(&foreign);
                    pool.new_group = pool.strategy.find_new_group(&own, pool.target_revision(), &pool.previous_groups);
                    pool.add_members(input.cluster(), record, runs.get(&pool.name));
                    pool.check_static_pods(input.cluster());
                    pools.push(pool);
                }
            }
        }
        pools.sort_by_key(|pool| (!pool.is_control_plane(), pool.spec.absent));
        pools
    }

    fn without_members(input: PlanInput<'a>, index: usize, name: PoolName, record: &Record) -> Self {
        let (spec, listing) = (&input.rollout.spec.pools[index], input.observed.listings.get(&index));
        let rollback = record.rollbacks.get(&name).filter(|_| input.intent.rolling_back.contains(&name));
        let previous_groups = rollback.map(|state| state.groups.clone()).unwrap_or_default();
        let version = input.observed.attempts.get(PoolKey { index, name: &name }, Subject::Cluster, Verb::ReadVersion);
        let strategy = Strategy::of(spec);
        Self {
            index,
            spec,
            strategy,
            in_scope: false,
            is_listed: listing.is_some(),
            listing: listing.unwrap_or(&NOT_LISTED),
            groups: Vec::new(),
            foreign_groups: Vec::new(),
            new_group: None,
            is_rolling_back: rollback.is_some(),
            has_named_nodes: !input.intent.nodes.is_empty() && rollback.is_none(),
            now: input.now,
            previous_groups,
            server_version: if let Some(Reply::Version(it)) = version.reply() { Some(it.parse().ok()) } else { None },
            name,
            examined: Vec::new(),
            hidden: Vec::new(),
            examined_nodes: None,
            positions: HashMap::new(),
        }
    }

    fn add_members(&mut self, cluster: &'a ClusterView, record: &Record, run: Option<&PoolRun>) {
        let is_recorded =
            |group: &Group| record.pools.get(&self.name).is_some_and(|it| it.groups.contains_key(&group.id));
        let has_a_node = |group: &Group| group.instances.iter().any(|it| cluster.node_of(&it.node).is_some());
        let foreign =
            self.groups.iter().filter(|it| !is_recorded(it) && !has_a_node(it)).map(|it| &it.id).collect_vec();
        let member = |(group, instance): (&'a Group, &'a Instance)| Member {
            is_in_foreign_group: foreign.contains(&&group.id),
            ..self.classify(group, instance, cluster, record, run)
        };
        let Some(classes) = run.and_then(|run| run.classes.as_ref()) else {
            let examined = self.instances().map(member).collect();
            return self.set_members(examined, Vec::new());
        };
        // The sentinels come last, so that they are the last to be chosen.
        let ids = classes.examined.iter().map(String::as_str).chain(classes.all.iter().map(|it| &*it.sentinel));
        let examined = ids.filter_map(|id| self.find(id)).map(member).collect();
        let hidden = classes.all.iter().filter_map(|it| Some((member(self.find(&it.representative)?), it.hidden)));
        self.set_members(examined, hidden.collect());
        self.examined_nodes = Some(classes.examined.iter().flat_map(|name| cluster.nodes_named(name)).collect());
    }

    fn set_members(&mut self, examined: Vec<Member<'a>>, hidden: Vec<(Member<'a>, u32)>) {
        self.positions = examined.iter().map(Member::id).zip(0..).collect();
        (self.examined, self.hidden) = (examined, hidden);
    }

    fn classify(
        &self,
        group: &'a Group,
        instance: &'a Instance,
        cluster: &'a ClusterView,
        rollout: &Record,
        run: Option<&PoolRun>,
    ) -> Member<'a> {
        let (record, entry) = (rollout.pools.get(&self.name), cluster.node_of(&instance.node));
        let joined =
            self.earlier_registration(cluster, instance).or(entry.map(|it| it.node.metadata.creation_timestamp));
        let is_in = |snapshot: &InstanceSnapshot| snapshot.contains(&instance.id, joined);
        // An instance whose Node was deleted before this run has no date, but an outdated one is not new.
        let is_undated = entry.is_none()
            && instance.outdated.is_some()
            && self.listing.appeared(&instance.id) <= run.and_then(PoolRun::started_at);
        let is_updated = record.and_then(|it| it.retiring.get(&instance.id)).is_some_and(Retirement::is_updated)
            || entry.is_some_and(|entry| Mark::Updated.is_ours(&entry.node));
        let is_rebalanced =
            record.and_then(|it| it.zone_rebalance.as_ref()).is_some_and(|it| it.instance == instance.id);
        let is_forced = self.forced(rollout).is_some_and(is_in);
        let is_preexisting = record.is_none_or(|record| is_in(&record.preexisting)) || is_undated || is_forced;
        // Ages are taken when the run begins, so that it has an end.
        let now = run.and_then(PoolRun::started_at).unwrap_or(self.now);
        let is_too_old = self.spec.max_age.zip(joined).is_some_and(|(age, joined)| elapsed(joined, now) > age);
        let outdated = match instance.outdated.as_deref() {
            _ if self.has_named_nodes && is_forced && !is_updated => Some("it was named"),
            _ if self.has_named_nodes && is_preexisting => None,
            _ if self.spec.absent => Some("the pool is absent"),
            None if self.is_old_group(group) => Some("its group is being swapped"),
            None if is_forced && !is_updated => Some("--force"),
            None if is_too_old && is_preexisting && !self.is_rolling_back => Some("it is older than maxAge"),
            None if is_rebalanced => Some("its zone has more than its share"),
            outdated => outdated,
        };
        let rollback = rollout.rollbacks.get(&self.name).filter(|_| self.is_rolling_back);
        Member {
            instance,
            group,
            entry,
            ready_since: entry.and_then(|entry| entry.ready_since),
            missing_static_pod: None,
            outdated,
            is_preexisting,
            is_skipped: entry.is_some_and(|entry| entry.node.metadata.labels.contains_key(SKIP_LABEL)),
            is_unfit: outdated.is_some() && rollback.is_some_and(|state| state.unfit.contains(&instance.id)),
            is_in_foreign_group: false,
        }
    }

    /// Whether `replace` leaves this old node alone. It counts as current, but may run any template.
    pub fn is_passed_over(&self, member: &Member) -> bool {
        self.has_named_nodes && member.is_preexisting && !member.is_outdated()
    }

    /// A control-plane node counts as ready only while its static pods are.
    fn check_static_pods(&mut self, cluster: &'a ClusterView) {
        if !self.is_control_plane() {
            return;
        }
        let components = static_pods::components(cluster, self.examined.iter().filter_map(Member::node));
        for member in &mut self.examined {
            member.missing_static_pod = member.node().and_then(|node| static_pods::lacking(cluster, node, &components));
            let readied = cluster.static_pod_readied(member.name());
            let ready_since = member.ready_since.filter(|_| member.missing_static_pod.is_none());
            member.ready_since = ready_since.map(|since| since.max(readied));
        }
    }

    fn find(&self, instance: &str) -> Option<(&'a Group, &'a Instance)> {
        self.groups.iter().find_map(|group| Some((*group, group.instance(instance)?)))
    }
}

/// Its groups.
impl<'a> ObservedPool<'a> {
    pub fn is_control_plane(&self) -> bool {
        self.spec.role == Role::ControlPlane
    }

    pub fn group(&self, id: &GroupId) -> Option<&'a Group> {
        self.groups.iter().find(|group| group.id == *id).copied()
    }

    /// The revision of the pool's `target`, if it has one.
    pub fn target_revision(&self) -> Option<&'a str> {
        self.listing.revision.as_deref()
    }

    /// What the group is being rolled to: the target's revision, or else the group's own template.
    pub fn revision_of(&self, group: &'a Group) -> &'a str {
        self.target_revision().unwrap_or(&group.template)
    }

    pub fn revisions_of(&self, groups: impl IntoIterator<Item = &'a Group>) -> BTreeSet<String> {
        groups.into_iter().map(|group| self.revision_of(group).to_owned()).collect()
    }

    pub fn revisions(&self) -> BTreeSet<String> {
        self.revisions_of(self.groups.iter().copied())
    }

    pub fn is_new_group(&self, group: &Group) -> bool {
        self.new_group.is_some_and(|new| new.id == group.id)
    }

    /// Whether the group is to be emptied and deleted.
    pub fn is_old_group(&self, group: &Group) -> bool {
        let stays = self.is_new_group(group) || self.previous_groups.contains(&group.id);
        self.spec.absent || (self.strategy.creates_group() && !stays)
    }

    pub fn old_groups(&self) -> impl DoubleEndedIterator<Item = &'a Group> {
        self.groups.iter().copied().filter(|group| self.is_old_group(group))
    }

    /// Whether a swap is being rolled back to a group that is still there.
    pub fn returns_to_previous_group(&self) -> bool {
        self.new_group.is_some_and(|group| self.previous_groups.contains(&group.id))
    }

    /// The one group that the pool's `size` is about.
    pub fn sized_group(&self) -> Option<&'a Group> {
        self.groups.iter().copied().filter(|group| !self.is_old_group(group)).exactly_one().ok()
    }

    pub fn is_to_be_emptied(&self) -> bool {
        self.spec.wanted_size().is_some_and(|size| size.max == 0)
    }
}

/// Its members.
impl<'a> ObservedPool<'a> {
    /// Every listed instance, idle or not, without its Node.
    pub fn instances(&self) -> impl Iterator<Item = (&'a Group, &'a Instance)> {
        self.groups.iter().flat_map(|group| group.instances.iter().map(move |instance| (*group, instance)))
    }

    /// The members, with those that are terminating or have the skip label.
    pub fn all_members(&self) -> impl Iterator<Item = &Member<'a>> {
        self.examined.iter()
    }

    /// The members that count towards the pool's size.
    pub fn members(&self) -> impl Iterator<Item = &Member<'a>> {
        self.all_members().filter(|member| member.is_counted())
    }

    pub fn outdated(&self) -> impl Iterator<Item = &Member<'a>> {
        self.members().filter(|member| member.is_outdated())
    }

    pub fn current(&self) -> impl Iterator<Item = &Member<'a>> {
        self.members().filter(|member| !member.is_outdated())
    }

    pub fn has_outdated(&self) -> bool {
        self.outdated().next().is_some()
    }

    /// The group's members that are not terminating, with one for each class of idle nodes.
    pub fn alive_in(&self, group: &Group) -> impl Iterator<Item = &Member<'a>> {
        self.weighted().map(|(member, _)| member).filter(move |member| member.group.id == group.id && member.is_alive())
    }

    /// A member that is not idle. Every member that the record names is one.
    pub fn member(&self, instance: &InstanceId) -> Option<&Member<'a>> {
        self.positions.get(instance).map(|position| &self.examined[*position])
    }

    pub fn member_named(&self, name: &str) -> Option<&Member<'a>> {
        self.all_members().find(|member| member.name() == name)
    }

    pub fn is_alive(&self, instance: &InstanceId) -> bool {
        self.member(instance).is_some_and(Member::is_alive)
    }

    /// Each member with the number of nodes that it stands for.
    pub(super) fn weighted(&self) -> impl Iterator<Item = (&Member<'a>, u32)> {
        self.examined.iter().map(|member| (member, 1)).chain(self.hidden.iter().map(|(member, count)| (member, *count)))
    }

    /// Counts the members that match, among all of them: also those that are terminating or have the skip label.
    pub fn count_all(&self, matches: impl Fn(&Member<'a>) -> bool) -> u32 {
        self.weighted().filter(|(member, _)| matches(member)).map(|(_, count)| count).sum()
    }

    /// Counts the members that match, among those that count towards the pool's size.
    pub fn count(&self, matches: impl Fn(&Member<'a>) -> bool) -> u32 {
        self.count_all(|member| member.is_counted() && matches(member))
    }

    /// Counts the group's members that match and are not terminating.
    pub fn count_in(&self, group: &Group, matches: impl Fn(&Member<'a>) -> bool) -> u32 {
        self.count_all(|member| member.group.id == group.id && member.is_alive() && matches(member))
    }

    /// Counts the members that are not terminating by a key. One whose key is `None` is not counted.
    pub fn count_by<K: Eq + Hash>(&self, key: impl Fn(&Member<'a>) -> Option<K>) -> HashMap<K, u32> {
        let alive = self.weighted().filter(|(member, _)| member.is_alive());
        alive.filter_map(|(member, count)| Some((key(member)?, count))).into_grouping_map().sum()
    }

    pub fn count_outdated(&self) -> u32 {
        self.count(Member::is_outdated)
    }

    /// Counts the nodes with the skip label in the groups that match.
    pub fn count_skipped(&self, matches: impl Fn(&Group) -> bool) -> u32 {
        self.count_all(|member| member.is_skipped && member.is_alive() && matches(member.group))
    }

    pub fn has_the_only_api_server(&self, cluster: &ClusterView) -> bool {
        let [only] = self.examined.as_slice() else { return false };
        let is_another = |entry: &NodeEntry| entry.node.is_control_plane() && entry.node.name() != only.name();
        self.is_control_plane() && !cluster.nodes().any(is_another)
    }

    /// The instances that `--force` has to roll. `None` if it is not under way, or a rollback has ended it.
    pub fn forced<'r>(&self, record: &'r Record) -> Option<&'r InstanceSnapshot> {
        let forced = record.forced.get(&self.name).filter(|forced| !forced.done && !self.is_rolling_back);
        forced.map(|forced| &forced.snapshot)
    }

    /// Notes which instances the pool has now.
    pub fn snapshot(&self, cluster: &ClusterView) -> InstanceSnapshot {
        let joined = |instance: &Instance| Some(cluster.node_of(&instance.node)?.node.metadata.creation_timestamp);
        let dates = || self.instances().map(|(_, instance)| (&instance.id, joined(instance)));
        let joined_before = dates().filter_map(|(_, at)| at).max().unwrap_or_default();
        let undated = dates().filter(|(_, at)| at.is_none_or(|at| at >= joined_before));
        InstanceSnapshot { joined_before, also: undated.map(|(id, _)| id.clone()).collect() }
    }

    /// When the instance first had a Node, if that Node has been deleted. A cloud may give a new instance the provider
    /// ID of an old one, so a Node from before the instance was listed does not count.
    pub fn earlier_registration(&self, cluster: &ClusterView, instance: &Instance) -> Option<Timestamp> {
        let is_its_own = |created: &Timestamp| self.listing.appeared(&instance.id).is_none_or(|at| at <= *created);
        cluster.first_registered(&instance.node).filter(is_its_own)
    }
}

/// The pools that one of the file's stands for, each with its groups. `known` are the names of pools that have run.
fn split<'a, 'r>(
    spec: &spec::Pool,
    listed: Option<&[&'a Group]>,
    known: impl Iterator<Item = &'r PoolName>,
    record: &'r Record,
) -> Vec<(PoolName, Vec<&'a Group>)> {
    let groups = || listed.into_iter().flatten().copied();
    if !spec.per_group || listed.is_none() {
        return vec![(spec.name.clone(), groups().collect())];
    }
    let name_of = |group: &Group| split_name(&spec.name, &group.id);
    // A group that is no longer listed may still have things to undo, or a result to report.
    let rolling_back = record.rollbacks.iter().filter(|(_, state)| state.phase == RollbackPhase::RollingBack);
    let known = known.chain(rolling_back.map(|(name, _)| name));
    let known = known.filter(|name| **name != spec.name && declared_name(name) == spec.name).cloned();
    let names: BTreeSet<PoolName> = groups().map(name_of).chain(known).collect();
    let own = |name: &str| groups().filter(|group| name.get(spec.name.len() + 1..) == Some(&group.id)).collect();
    names.into_iter().map(|name| (name.clone(), own(&name))).collect()
}
