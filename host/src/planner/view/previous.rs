//! What is known, and still has to be saved, about the target that a rollback would go back to.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{changes, member::Member, pool_view::PoolView};
use crate::model::{Failure, Group, PreviousTargetQuery, RollbackPhase, RollbackState, Step};

/// The rollback state that belongs to this rollout. It stays when the rollout is given another target.
pub fn saved<'s>(view: PoolView<'_, 's>) -> Option<&'s RollbackState> {
    let is_this_rollouts = |state: &&RollbackState| match state.phase {
        RollbackPhase::Completed => revisions(view).is_subset(&state.revisions),
        phase => phase != RollbackPhase::RolledBack,
    };
    view.rollback_state().filter(is_this_rollouts).filter(|_| !is_superseded(view))
}

/// Whether something else has replaced or restarted most Ready nodes since an unfinished rollout's last run ended.
/// A rollback to the saved target would then undo that work as well.
pub fn is_superseded(view: PoolView) -> bool {
    let is_unfinished =
        view.rollback_state().is_some_and(|it| matches!(it.phase, RollbackPhase::Forward | RollbackPhase::Aborted));
    let Some(last) = view.rollout.results.get(&view.name).filter(|_| is_unfinished && !view.has_record) else {
        return false;
    };
    let nodes = view.instances().filter_map(|(_, instance)| view.cluster().node_of(&instance.node));
    let ready = nodes.filter(|entry| entry.node.is_ready());
    ready.map(|entry| if entry.node.ready_transition() > Some(last.at) { 1 } else { -1 }).sum::<i64>() > 0
}

/// What the groups that have work are being rolled to.
pub fn revisions(view: PoolView) -> BTreeSet<String> {
    view.revisions_of(view.recorded_groups().chain(changes::groups_with_work(view)))
}

/// What there is to ask the provider, if anything.
pub fn query(view: PoolView, should_save: bool) -> Option<PreviousTargetQuery> {
    let known = saved(view);
    // The odd node that a finished rollout has left behind is no reason to take the whole pool back.
    let has_no_way_back = view.spec.absent || view.is_hosted();
    if has_no_way_back || view.is_rolling_back || known.is_some_and(|it| it.phase == RollbackPhase::Completed) {
        return None;
    }
    let usable = known.filter(|state| state.obstacle.is_none());
    let is_unsaved = |group: &&Group| match view.strategy.creates_group() {
        true => usable.is_none() && view.is_old_group(group),
        false => usable.is_none_or(|state| !state.groups.contains(&group.id)),
    };
    let model = changes::model_group(view).map(|group| &group.id);
    let groups =
        changes::groups_with_work(view).into_iter().filter(is_unsaved).sorted_by_key(|it| Some(&it.id) != model);
    let samples = groups.filter_map(|group| {
        let instance = sample(view, group).map(|member| member.id().clone());
        let is_changing =
            instance.is_some() || changes::wanted_update(view, group).is_some() || Some(&group.id) == model;
        is_changing.then(|| (group.id.clone(), instance))
    });
    let samples = samples.collect_vec();
    let is_stale =
        usable.is_some_and(|it| it.phase != RollbackPhase::Forward || !revisions(view).is_subset(&it.revisions));
    let (rollout, pool) = (view.input.rollout.metadata.name.clone(), view.name.clone());
    let (is_needed, is_secret_optional) = (is_stale || !samples.is_empty(), view.input.intent.is_only_planned);
    is_needed.then_some(PreviousTargetQuery { rollout, pool, samples, should_save, is_secret_optional })
}

/// An old member of the kind that the group has most of among its Ready nodes.
pub fn sample<'a>(view: PoolView<'a, '_>, group: &Group) -> Option<&'a Member<'a>> {
    let is_old = |it: &Member| {
        it.group.id == group.id && !it.is_skipped && (it.instance.outdated.is_some() || view.is_old_group(group))
    };
    let kinds = view.count_by(|it| (is_old(it) && it.is_ready()).then_some(&it.instance.outdated));
    let old = view.observed.alive_in(group).filter(|member| is_old(member));
    old.max_by_key(|it| (it.is_ready(), kinds.get(&it.instance.outdated), it.joined()))
}

/// The refusal to roll to something that the pool has been rolled back from before.
pub fn rejected_target(view: PoolView) -> Option<Failure> {
    let state = view.rollback_state().filter(|it| !it.rejected.is_empty() && !view.input.intent.is_rolling_back())?;
    let revision = revisions(view).into_iter().find(|revision| state.rejected.contains(revision))?;
    let what = if view.target_revision().is_some() { "its target".to_owned() } else { format!("template {revision}") };
    let remedy =
        "change the target, or pass --retry to `apply` to try it again; with the operator, use `resume --retry`";
    Some(Failure::new(Step::Begin, format!("{what} has been rolled back before")).remedy(remedy))
}

/// The refusal to take a control plane back a minor version, which Kubernetes does not support.
pub fn downgrade(view: PoolView) -> Option<Failure> {
    let earlier = view.rollback_state()?.kubelet.as_ref().filter(|_| view.is_control_plane())?;
    let now = view.members().filter_map(|member| member.node()?.kubelet()).max()?;
    let cause = format!("a control plane cannot be rolled back from {now} to {earlier}");
    (now.minors_above(earlier) > 0).then(|| Failure::new(Step::Begin, cause).remedy("restore a backup instead"))
}
