//! Which members are idle, and so may be hidden in a class. `classes.rs` says what that is for.
//!
//! Only `view` knows of the classes. The rest of the planner sees them in two ways: iterators over members yield only
//! enough of each class for one decision, and these limits say how many that is.

use std::{cmp::Reverse, collections::BTreeMap};

use itertools::Itertools;

use super::{
    classes::{Class, ClassKey, IdleClasses},
    eligibility, health, labels,
    marks::{self, WantedMarks},
    member::Member,
    observed::ObservedPool,
    pool_view::PoolView,
    run::PoolRun,
    steps,
};
use crate::{
    model::{Group, Instance, PoolName, Record, Reply, Subject, Verb},
    planner::{
        input::PlanInput,
        mark::{MARKS, Mark, OWNER},
        workloads::is_unhealthy,
    },
};

/// How many Nodes one decision patches, at most.
pub const PATCHES_AT_ONCE: usize = 32;
/// How many nodes one decision has the policies rank, at most.
pub const RANKINGS_AT_ONCE: usize = 32;
/// A policy that turns down this many nodes in a row is taken to mean the rest too.
pub const CANDIDATES_OFFERED: usize = 64;

/// Observes the pools for one round, once the nodes that have changed have left their classes.
pub fn observe_changes<'a>(
    input: PlanInput<'a>,
    record: &Record,
    runs: &mut BTreeMap<PoolName, PoolRun>,
) -> Vec<ObservedPool<'a>> {
    for run in runs.values_mut() {
        run.classes = run.classes.take().and_then(|classes| classes.apply_changes(&input.observed.change_log));
    }
    let pools = ObservedPool::all(input, record, runs);
    // A Node that is hidden in one pool, and turns up for another instance, must be seen to be listed twice.
    let hides_an_overlap = |(name, classes): (&PoolName, &IdleClasses)| {
        let mut members = pools.iter().flat_map(|pool| pool.all_members().map(move |member| (pool, member)));
        members.any(|(pool, member)| classes.named(member.name()).any(|id| pool.name != *name || id != member.id()))
    };
    if !runs.iter().filter_map(|(name, run)| Some((name, run.classes.as_ref()?))).any(hides_an_overlap) {
        return pools;
    }
    runs.values_mut().for_each(|run| run.classes = None);
    ObservedPool::all(input, record, runs)
}

/// One pool's classes, while they are being brought up to date at the end of a round.
pub struct Classes(Option<IdleClasses>);

impl Classes {
    pub fn take_from(run: &mut PoolRun) -> Self {
        Self(run.classes.take())
    }

    /// Forms the classes after a round that has examined the whole pool, and drops them once they no longer hold.
    pub fn update(self, view: PoolView) -> Self {
        debug_assert!(are_counts_exact(view), "the classes of pool {} hide a change", view.name);
        let marks = WantedMarks::of(view);
        let classes = match self.0 {
            _ if needs_every_member(view) => None,
            Some(classes) => still_hold(view, &marks, &classes).then(|| rejoin(view, &marks, classes)),
            None => Some(form(view, &marks)),
        };
        Self(classes.map(|mut classes| {
            let marked = marks::marked_nodes(view).map(|entry| entry.node.name());
            let members = view.all_members().map(|member| &**member.id()).filter(|id| classes.examined.contains(*id));
            let examined = marked.filter(|name| classes.named(name).next().is_none()).chain(members);
            classes.examined = examined.map(str::to_owned).collect();
            classes
        }))
    }

    /// Whether this round has missed members that the next one will see, so that one should follow at once.
    pub fn have_dissolved(&self, pool: &ObservedPool) -> bool {
        self.0.is_none() && !pool.hidden.is_empty()
    }

    pub fn put_into(self, run: &mut PoolRun) {
        run.classes = self.0;
    }
}

/// A scale-in takes the emptiest node and `replace` the named ones, and a class may hide those.
fn needs_every_member(view: PoolView) -> bool {
    let is_scaling_in = view.record.groups.values().any(|state| state.ledger.pending_scale_in() > 0)
        || view.spec.wanted_size().is_some_and(|wanted| wanted.max < view.size());
    is_scaling_in || view.has_named_nodes || view.order.overlap.is_some() || view.is_control_plane()
}

fn form(view: PoolView, marks: &WantedMarks) -> IdleClasses {
    let mut alike: BTreeMap<ClassKey, Vec<&Member>> = BTreeMap::new();
    for member in view.all_members() {
        key(view, marks, member).into_iter().for_each(|key| alike.entry(key).or_default().push(member));
    }
    let mut classes = IdleClasses::new(&view.examined, view.run.started_at(), &view.input.observed.change_log);
    for (key, mut members) in alike {
        // The queue goes by name, and the newest nodes count as the spares.
        let age = |member: &Member| member.joined().filter(|_| !member.is_outdated());
        members.sort_by_key(|member| (Reverse(age(member)), member.name()));
        let needed = needed_at_once(view, &key);
        classes.add_class(key, &members, needed + 1);
    }
    classes
}

/// Hides the members that are idle again. Otherwise a large pool, whose classes last long, would examine ever more.
fn rejoin(view: PoolView, marks: &WantedMarks, mut classes: IdleClasses) -> IdleClasses {
    if !classes.is_time_to_rejoin() {
        return classes;
    }
    for member in view.all_members() {
        let key = classes.examined.contains(&**member.id()).then(|| key(view, marks, member)).flatten();
        let is_behind_sentinel = |class: &Class| {
            !member.is_outdated() || view.member(&class.sentinel).is_some_and(|it| it.name() < member.name())
        };
        if let Some(class) = classes.all.iter().position(|it| Some(&it.key) == key.as_ref() && is_behind_sentinel(it)) {
            classes.hide(member, class);
        }
    }
    classes
}

/// How many members of a class one decision may want to do something about.
fn needed_at_once(view: PoolView, key: &ClassKey) -> usize {
    let window = view.spec.window(view.size());
    let offered = if view.has_policies() { CANDIDATES_OFFERED.max(RANKINGS_AT_ONCE) } else { 0 };
    let queued = (window.surge as usize).saturating_add(window.unavailable as usize) + offered;
    let [_, outdated] = &key.outdated;
    outdated.as_ref().map_or(0, |_| queued).max(if key.needs_patch { PATCHES_AT_ONCE } else { 0 })
}

fn still_hold(view: PoolView, marks: &WantedMarks, classes: &IdleClasses) -> bool {
    let key_of = |instance| key(view, marks, view.member(instance)?);
    classes.started_at == view.run.started_at()
        && classes.all.iter().all(|class| key_of(&class.sentinel).as_ref() == Some(&class.key))
}

/// The member's class, or `None` if it has to be examined by itself.
fn key(view: PoolView, marks: &WantedMarks, member: &Member) -> Option<ClassKey> {
    let node = member.node().filter(|_| is_idle(view, member))?;
    let attempt = |verb| view.attempt(Subject::Object(&node.metadata.uid), verb);
    let (annotations, ranking) = (&node.metadata.annotations, attempt(Verb::Rank));
    let is_busy = [Verb::Mark, Verb::Check, Verb::Rank].into_iter().any(|verb| attempt(verb).running);
    let is_anothers = annotations.get(OWNER).is_some_and(|found| !marks.is_owner(found));
    let has_erred = matches!(ranking.reply(), Some(Reply::Ranks(ranks)) if ranks.iter().any(Result::is_err));
    let wanted = marks.on(member).filter(|wanted| !wanted.contains(&Mark::ScaleDownDisabled))?;
    if is_busy || is_anothers || has_erred || ranking.error().is_some() || marks::patched_at(view, node).is_some() {
        return None;
    }
    let touched = view.cluster().touched(member.name());
    Some(ClassKey {
        group: member.group.id.clone(),
        zone: member.instance.zone.clone(),
        outdated: [member.instance.outdated.clone(), member.outdated.map(str::to_owned)],
        kubelet: node.status.node_info.kubelet_version.clone(),
        is_preexisting: member.is_preexisting,
        marks: annotations.get(MARKS).cloned(),
        is_tainted: Mark::Outdated.is_on(node),
        needs_patch: marks.patch(node, &wanted, None).is_some(),
        rank: eligibility::rank(view, member),
        needs_ranking: ranking.last.as_ref().is_some_and(|last| last.started < touched),
        is_ranked: ranking.last.is_some(),
    })
}

/// Whether the member is available, and is either done or merely waits for its turn.
fn is_idle(view: PoolView, member: &Member) -> bool {
    let is_special = member.is_skipped || view.is_own_node(member) || eligibility::blocked(view, member).is_some();
    let needs_labels = labels::needs_change(view, member) || labels::withheld_taint(view, member).is_some();
    let needs_no_look = || match member.is_outdated() {
        true => member.is_preexisting && !eligibility::may_be_harming_pods(view, member),
        false => !steps::is_soaking(view) && !view.cluster().pods_on(member.name()).any(|pod| is_unhealthy(pod)),
    };
    health::is_available(view, member)
        && !(is_special || needs_labels || view.record.names(member.id(), member.name()))
        && needs_no_look()
}

/// Whether counting through the classes gives what a look at each instance would.
fn are_counts_exact<'a>(view: PoolView<'a, '_>) -> bool {
    let traits = |group: &'a Group, it: &'a Instance| {
        let node = view.cluster().node_of(&it.node).map(|entry| &entry.node);
        let node = node.map(|it| (it.is_ready(), it.spec.unschedulable, it.metadata.annotations.get(MARKS)));
        (&group.id, &it.zone, it.state, &it.outdated, &it.blocked, node)
    };
    let weighted = || view.weighted().map(|(member, count)| (traits(member.group, member.instance), count as usize));
    view.hidden.is_empty()
        || weighted().into_grouping_map().sum() == view.instances().map(|(group, it)| traits(group, it)).counts()
}
