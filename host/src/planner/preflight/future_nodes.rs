//! The nodes that pods will have to choose from once the rollout is over.

use std::collections::HashSet;

use itertools::Itertools;

use super::pool_label;
use crate::{
    model::{ClusterView, HOSTNAME_LABEL, Node, is_topology_label},
    planner::view::{Member, ObservedPool, labels},
};

/// The nodes that stay, and a guess at each group's new ones.
pub fn after_rollout(pools: &[ObservedPool], cluster: &ClusterView, rollout: &str) -> Vec<Node> {
    let pools = || pools.iter().filter(|pool| pool.in_scope);
    let rolled: HashSet<&str> = pools().flat_map(ObservedPool::members).map(Member::name).collect();
    let others = cluster.nodes().map(|entry| &*entry.node).filter(|node| !rolled.contains(node.name()));
    let of_pools = pools()
        .filter(|pool| !pool.is_to_be_emptied())
        .flat_map(|pool| nodes_to_be(pool).map(|node| labels::applied_to(node, pool.spec, rollout)));
    others.cloned().chain(of_pools).collect()
}

fn nodes_to_be(pool: &ObservedPool) -> impl Iterator<Item = Node> {
    let is_replaced = pool.strategy.replaces_machines();
    let staying = pool.members().filter(move |member| !is_replaced || member.outdated.is_none());
    let by_group = pool.all_members().filter(|_| is_replaced).chunk_by(|member| &member.group.id);
    let of_group = |members: Vec<&Member>| {
        let keys = members.first().map(|member| pool_label::keys(pool, member.group)).unwrap_or_default();
        new_nodes(&members).into_iter().map(|node| pool_label::renamed(node, &keys)).collect_vec()
    };
    let new = by_group.into_iter().flat_map(|(_, members)| of_group(members.collect())).collect_vec();
    staying.filter_map(|member| Some(Node::clone(&member.entry?.node))).chain(new)
}

/// A new node for each zone, with what the group's current nodes share or, if it has none, what its old ones do.
fn new_nodes(members: &[&Member]) -> Vec<Node> {
    let joined = || members.iter().filter_map(|member| Some((member, &*member.entry?.node)));
    let current = joined().filter(|(member, _)| member.instance.outdated.is_none());
    let model = common_to(current.map(|(_, node)| node)).or_else(|| common_to(joined().map(|(_, node)| node)));
    let in_each_zone = joined().unique_by(|(member, _)| &member.instance.zone).filter_map(|(_, neighbour)| {
        let mut node = model.clone()?;
        let place = neighbour.metadata.labels.iter().filter(|(key, _)| is_topology_label(key));
        node.metadata.labels.edit(|labels| labels.extend(place.map(|(key, value)| (key.clone(), value.clone()))));
        Some(node)
    });
    in_each_zone.collect()
}

fn common_to<'n>(mut nodes: impl Iterator<Item = &'n Node>) -> Option<Node> {
    let mut common = nodes.next()?.clone();
    common.metadata.name.clear();
    common.metadata.labels.edit(|labels| labels.remove(HOSTNAME_LABEL));
    for node in nodes {
        common.metadata.labels.edit(|labels| labels.retain(|key, value| node.metadata.labels.get(key) == Some(value)));
        common.spec.taints.retain(|taint| node.spec.taints.iter().any(|other| other.key == taint.key));
    }
    Some(common)
}
