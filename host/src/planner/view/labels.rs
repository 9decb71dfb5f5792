//! `nodeLabels` and `nodeTaints`, which stay when the rollout is over.
//!
//! Each Node lists the ones that a rollout has given it in annotations of that rollout's own. So a label that is
//! dropped from the file can be taken off, and nobody else's is.

use itertools::Itertools;

use super::{member::Member, pool_view::PoolView};
use crate::{
    model::{Failure, Node, NodePatch, Step, Taint},
    spec::{self, NodeTaint, TaintEffect},
};

pub fn needs_change(view: PoolView, member: &Member) -> bool {
    let mut patch = NodePatch::default();
    add_to_patch(view, member, &mut patch);
    !patch.is_empty()
}

/// Adds to the patch the labels and taints that the member's Node has to gain or lose.
pub fn add_to_patch(view: PoolView, member: &Member, patch: &mut NodePatch) {
    let applies = !view.input.intent.is_aborting() && !view.spec.absent && member.is_counted();
    let Some(node) = member.node().filter(|_| applies && !view.is_passed_over(member)) else { return };
    let has_had_any =
        || node.metadata.annotations.keys().any(|key| key.starts_with("labels.") || key.starts_with("taints."));
    if !view.spec.node_labels.is_empty() || !view.spec.node_taints.is_empty() || has_had_any() {
        add_labels(view, node, patch);
        add_taints(view, node, patch);
    }
}

fn add_labels(view: PoolView, node: &Node, patch: &mut NodePatch) {
    let (wanted, found) = (&view.spec.node_labels, &node.metadata.labels);
    let list = list_annotation("labels", &view.input.rollout.metadata.name);
    let wrong = wanted.iter().filter(|(key, value)| found.get(*key) != Some(value));
    patch.labels.extend(wrong.map(|(key, value)| (key.clone(), Some(value.clone()))));
    patch
        .labels
        .extend(entries(node, &list).filter(|key| !wanted.contains_key(*key)).map(|key| (key.to_owned(), None)));
    set_list(node, list, wanted.keys().join(","), patch);
}

fn add_taints(view: PoolView, node: &Node, patch: &mut NodePatch) {
    let wanted =
        view.spec.node_taints.iter().filter(|it| pod_deleted_by(view, it, node).is_none()).map(taint).collect_vec();
    let list = list_annotation("taints", &view.input.rollout.metadata.name);
    let found = patch.taints.as_ref().unwrap_or(&node.spec.taints);
    let is_wanted = |it: &Taint| wanted.iter().any(|other| is_same(it, other));
    let is_ours =
        |it: &Taint| wanted.iter().any(|other| name(other) == name(it)) || entries(node, &list).contains(&*name(it));
    let kept = found.iter().filter(|it| is_wanted(it) || !is_ours(it));
    let missing = wanted.iter().filter(|it| !found.iter().any(|other| is_same(it, other)));
    let taints = kept.chain(missing).cloned().collect_vec();
    if taints != *found {
        patch.taints = Some(taints);
    }
    set_list(node, list, wanted.iter().map(name).join(","), patch);
}

/// A pod that the taint would delete. `NoExecute` asks neither its PodDisruptionBudget nor the policies.
fn pod_deleted_by(view: PoolView, wanted: &NodeTaint, node: &Node) -> Option<String> {
    let taint = (wanted.effect == TaintEffect::NoExecute).then(|| taint(wanted))?;
    let is_there = node.spec.taints.iter().any(|other| is_same(&taint, other));
    let mut pods = view.cluster().pods_on(node.name()).filter(|_| !is_there);
    pods.find(|pod| !pod.stays() && !pod.spec.placement.tolerates_for_good(&taint)).map(|pod| pod.name())
}

/// Why one of the file's taints is not put on this member, if one is not.
pub fn withheld_taint(view: PoolView, member: &Member) -> Option<Failure> {
    let node = member.node().filter(|_| !view.spec.absent && !view.is_passed_over(member))?;
    let (taint, pod) = view.spec.node_taints.iter().find_map(|it| Some((it, pod_deleted_by(view, it, node)?)))?;
    let cause = format!("the taint {}:NoExecute would delete pod {pod} without a drain", taint.key);
    let remedy = "apply it as NoSchedule first, and move the pods that do not tolerate it with `noderoll drain`";
    Some(Failure::new(Step::Mark, cause).on(node.name()).remedy(remedy))
}

/// The Node as it will be with the pool's labels and taints.
pub fn applied_to(mut node: Node, pool: &spec::Pool, rollout: &str) -> Node {
    let given = |kind| entries(&node, &list_annotation(kind, rollout)).map(str::to_owned).collect_vec();
    let (labels, taints) = (given("labels"), given("taints"));
    node.metadata.labels.edit(|all| all.retain(|key, _| !labels.contains(key)));
    node.metadata.labels.edit(|all| all.extend(pool.node_labels.clone()));
    node.spec.taints.retain(|it| !taints.contains(&name(it)));
    node.spec.taints.extend(pool.node_taints.iter().map(taint));
    node
}

fn list_annotation(kind: &str, rollout: &str) -> String {
    format!("{kind}.noderoll.dev/{rollout}")
}

fn entries<'n>(node: &'n Node, list: &str) -> impl Iterator<Item = &'n str> + use<'n> {
    node.metadata.annotations.get(list).into_iter().flat_map(|entries| entries.split(','))
}

fn set_list(node: &Node, list: String, entries: String, patch: &mut NodePatch) {
    let entries = Some(entries).filter(|entries| !entries.is_empty());
    if node.metadata.annotations.get(&list) != entries.as_ref() {
        patch.annotations.push((list, entries));
    }
}

fn taint(NodeTaint { key, value, effect }: &NodeTaint) -> Taint {
    Taint { key: key.clone(), value: value.clone(), effect: effect.to_string(), time_added: None }
}

fn name(taint: &Taint) -> String {
    format!("{}:{}", taint.key, taint.effect)
}

fn is_same(a: &Taint, b: &Taint) -> bool {
    (&a.key, &a.value, &a.effect) == (&b.key, &b.value, &b.effect)
}
