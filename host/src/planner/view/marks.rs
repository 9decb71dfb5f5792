//! Which marks each of a pool's Nodes should have. `pool/node_patches.rs` puts them on and takes them off.

use std::time::Duration;

use itertools::Itertools;

use super::{
    hook_points, labels,
    member::Member,
    pool_view::{Mode, PoolView},
};
use crate::{
    model::{
        Ending, FailedOn, Finding, HookPoint, InstanceId, Moment, Node, NodeEntry, NodePatch, NodeState, Purpose,
        Recovery, Subject, Verb,
    },
    planner::{
        input::PlanInput,
        mark::{Mark, OWNER, set_marks},
        time::elapsed,
    },
};

/// The reasons for choosing a node hold for this long.
const CORDON_WITHIN: Duration = Duration::from_secs(5);

/// What every Node's marks depend on, worked out once.
pub struct WantedMarks<'a, 's> {
    view: PoolView<'a, 's>,
    owner: String,
    /// The newest nodes, which are still empty if any are.
    spares: Vec<&'a InstanceId>,
}

impl<'a, 's> WantedMarks<'a, 's> {
    pub fn of(view: PoolView<'a, 's>) -> Self {
        let new = view.members().filter(|member| !member.is_preexisting);
        let dated = new.filter_map(|member| Some((member.joined()?, member.id())));
        let spares = dated.k_largest(view.spec.window(view.size()).surge as usize).map(|(_, id)| id).collect();
        Self { view, owner: owner(view), spares }
    }

    pub fn is_owner(&self, owner: &str) -> bool {
        self.owner == owner
    }

    /// The marks for this member. `None` if its Node is about to go, so that its marks no longer matter.
    pub fn on(&self, member: &Member) -> Option<Vec<Mark>> {
        let view = self.view;
        let mut marks =
            vec![(Mark::PodsFailed, repels_pods(view, member)), (Mark::Updated, self.is_force_updated(member))];
        if view.record.closing.is_none() {
            let is_retiring = member.is_alive().then(|| self.is_to_be_cordoned(member))?;
            let has_run_hooks =
                member.has_mark(Mark::ReadyHookDone) || hook_points::are_done(view, HookPoint::NodeReady, member.id());
            let is_kept = is_retiring || self.is_kept_from_autoscaler(member);
            marks.extend([
                (Mark::Outdated, self.is_to_be_tainted(member, is_retiring)),
                (Mark::Avoided, is_avoided(view, member) && !member.is_skipped),
                (Mark::Cordon, is_retiring),
                (Mark::ExcludedFromLoadBalancers, is_retiring),
                (Mark::Retiring, is_retiring),
                (Mark::ScaleDownDisabled, is_kept),
                (Mark::DoNotDisrupt, is_kept && member.node().is_some_and(Node::is_karpenters)),
                (Mark::ReadyHookDone, has_run_hooks),
            ]);
        }
        Some(marks.into_iter().filter_map(|(mark, is_wanted)| is_wanted.then_some(mark)).collect())
    }

    /// The autoscaler must not take a spare, nor choose a new node where the group would then delete an old one instead.
    fn is_kept_from_autoscaler(&self, member: &Member) -> bool {
        let would_cost_another = !member.is_outdated() && member.group.finding(Finding::SCALES_IN_OLD_FIRST).is_some();
        would_cost_another || self.spares.contains(&member.id())
    }

    fn is_to_be_cordoned(&self, member: &Member) -> bool {
        let Some(retirement) = self.view.retirement(member) else { return false };
        let is_recent_choice = self.view.run.chosen.contains(member.id())
            && elapsed(retirement.since, self.view.input.now) <= cordon_within(self.view);
        match retirement.state() {
            NodeState::Cordoning => {
                member.has_mark(Mark::Retiring) || retirement.purpose == Purpose::Unfit || is_recent_choice
            }
            _ => !retirement.is_being_released(),
        }
    }

    /// A pool that is only being cleaned up gets no new taints, and a node that pods are moved back to loses its own.
    fn is_to_be_tainted(&self, member: &Member, is_retiring: bool) -> bool {
        let has_lost_its_pods = self.view.record.recovering.get(member.id()).is_some_and(|it| it.failed_on.is_some());
        let keeps_its_taint = member.has_mark(Mark::Outdated) && (is_retiring || !has_lost_its_pods);
        member.is_outdated() && !member.is_skipped && (self.view.mode().is_advancing() || keeps_its_taint)
    }

    fn is_force_updated(&self, member: &Member) -> bool {
        let view = self.view;
        let is_forcing = view.forced(view.rollout).is_some()
            && !view.input.intent.is_aborting()
            && view.record.closing != Some(Ending::UpToDate);
        let has_just_passed = view.retirement(member).is_some_and(|it| it.is_being_released() && it.is_updated());
        is_forcing && (member.has_mark(Mark::Updated) || has_just_passed)
    }

    /// The patch that gives a Node these marks and, if it is this member's, the pool's labels and taints.
    pub fn patch(&self, node: &Node, marks: &[Mark], member: Option<&Member>) -> Option<NodePatch> {
        let mut patch = NodePatch::default();
        set_marks(node, &self.owner, marks, &mut patch);
        member.into_iter().for_each(|member| labels::add_to_patch(self.view, member, &mut patch));
        if patch.is_empty() {
            return None;
        }
        // The cordon of a node that may be half updated is not lifted, but left to a person.
        let mut failed = self.view.record.retiring.values().filter(|it| it.has_failed_update()).flat_map(|it| &it.node);
        patch.unschedulable.take_if(|is_cordoned| !*is_cordoned && failed.any(|it| it.uid == node.metadata.uid));
        Some(NodePatch {
            node: node.metadata.to_ref(),
            resource_version: node.metadata.resource_version.clone(),
            ..patch
        })
    }
}

/// A node that is not cordoned this soon after it was chosen is chosen afresh. The choice is stored first, so a slow API
/// server adds to the time.
pub fn cordon_within(view: PoolView) -> Duration {
    CORDON_WITHIN + view.input.observed.store_time * 2
}

/// Whether an undo has to do without patching this Node, because the API server refuses that.
pub fn is_unpatchable(view: PoolView, node: &Node) -> bool {
    view.mode() == Mode::Undo && view.attempt(Subject::Object(&node.metadata.uid), Verb::Mark).denial().is_some()
}

/// The value of the `OWNER` annotation on this pool's Nodes.
pub fn owner(view: PoolView) -> String {
    owner_of(view.input, &view.name)
}

pub fn owner_of(input: PlanInput, pool: &str) -> String {
    format!("{}/{}/{pool}", input.intent.state_namespace, input.rollout.metadata.name)
}

/// The Nodes that have this pool's marks, also those whose instances have left the pool. Idle ones may be left out.
pub fn marked_nodes<'a>(view: PoolView<'a, '_>) -> impl Iterator<Item = &'a NodeEntry> + use<'a> {
    let (owner, nodes) = (owner(view), view.examined_nodes.clone().unwrap_or_else(|| view.cluster().nodes().collect()));
    nodes.into_iter().filter(move |entry| entry.node.metadata.annotations.get(OWNER) == Some(&owner))
}

pub fn has_any(view: PoolView) -> bool {
    let mut hidden = view.hidden.iter().filter_map(|(member, _)| member.node());
    marked_nodes(view).next().is_some() || hidden.any(|node| node.metadata.annotations.contains_key(OWNER))
}

/// Whether pods have failed on the member: in this run, or in an earlier one if it is about to be replaced.
pub fn repels_pods(view: PoolView, member: &Member) -> bool {
    let has_failed_now = view.record.pods_failed_on.contains(member.id());
    let has_failed_before = member.is_outdated() && member.has_mark(Mark::PodsFailed);
    (has_failed_now || has_failed_before) && !member.is_skipped && !view.input.intent.is_aborting()
}

/// Whether the member is of the kind that pods are being moved back from. A rollback swaps old and new.
pub fn is_avoided(view: PoolView, member: &Member) -> bool {
    let is_of_that_kind = |it: &Recovery| member.is_outdated() == (it.is_rollback != view.is_rolling_back);
    view.record.recovering.values().any(|it| it.failed_on == Some(FailedOn::NewNodes) && is_of_that_kind(it))
}

/// When a patch of this version of the Node was, or may have been, made.
pub fn patched_at(view: PoolView, node: &Node) -> Option<Moment> {
    let attempt = view.attempt(Subject::Object(&node.metadata.uid), Verb::Mark);
    let done = attempt.on(&node.metadata.resource_version).filter(|last| last.result.is_ok()).map(|last| last.finished);
    done.max(attempt.unanswered_on(&node.metadata.resource_version))
}
