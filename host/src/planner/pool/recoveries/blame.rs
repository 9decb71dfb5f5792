//! Failing the target for pods that fail on its nodes.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::placement;
use crate::{
    model::{ClusterView, FailedOn, Failure, Group, InstanceId, Node, Pod},
    planner::{
        effects::Effects,
        mark::Mark,
        pool::{
            failure::{FailureKind, fail},
            handle::PoolMut,
        },
        view::{Member, ObservedPool, PoolView},
    },
};

/// Fails the target, and marks the nodes that these pods are to be moved back from.
pub fn fail_the_target<'p>(
    pool: &mut PoolMut,
    effects: &mut Effects,
    failure: Failure,
    pods: impl Iterator<Item = &'p Pod>,
) {
    fail(pool, effects, FailureKind::BadTarget, failure);
    let view = pool.view();
    if !has_nodes_to_go_back_to(view) {
        return;
    }
    let nodes: BTreeSet<&str> =
        pods.filter(|pod| !placement::cannot_move(view, pod)).map(|pod| pod.spec.node_name.as_str()).collect();
    // While no new node has run a moved pod, none is any better than those.
    let is_untried = |member: &Member| !view.record.has_run_moved_pod && !member.is_preexisting && !nodes.is_empty();
    let bad = view.current().filter(|member| nodes.contains(member.name()) || is_untried(member));
    let (bad, is_rolling_back) = (bad.map(|member| member.id().clone()).collect_vec(), view.is_rolling_back);
    pool.record.pods_failed_on.extend(bad);
    let others = pool.record.recovering.values_mut().filter(|it| it.is_rollback == is_rolling_back);
    others.for_each(|other| other.failed_on = Some(FailedOn::NewNodes));
}

/// Whether the pool has old nodes left, or is about to get them back by a rollback.
pub fn has_nodes_to_go_back_to(view: PoolView) -> bool {
    view.has_outdated() || view.has_just_started_rollback()
}

/// Whether the node is in one of these groups and on the target. It may be an idle member.
pub fn is_new_node(pool: &ObservedPool, cluster: &ClusterView, groups: &[&Group], name: &str) -> bool {
    let is_current = |id: &InstanceId| {
        let mut listed = groups.iter().filter(|group| !pool.is_old_group(group)).filter_map(|it| it.instance(id));
        listed.any(|it| it.outdated.is_none()) && pool.member(id).is_none_or(|member| !member.is_outdated())
    };
    let is_on_the_target = |node: &Node| node.name() == name && !Mark::Outdated.is_ours(node);
    cluster.nodes_named(name).flat_map(|entry| entry.node.keys()).any(|key| {
        pool.listing.instances_with(&key).iter().any(is_current)
            && cluster.node_of(&key).is_some_and(|entry| is_on_the_target(&entry.node))
    })
}
