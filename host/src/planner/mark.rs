//! What noderoll puts on Nodes for the length of a rollout.
//!
//! Each Node says in an annotation which of its marks are noderoll's, and gets that annotation in the same patch as
//! the marks. So a mark that someone else had set is never taken off.

use itertools::Itertools;

use crate::model::{Labels, Node, NodePatch, Taint};

/// `NAMESPACE/ROLLOUT/POOL`, with the namespace of the record.
pub const OWNER: &str = "noderoll.dev/owner";
/// The names of the marks that are noderoll's, joined by commas.
pub const MARKS: &str = "noderoll.dev/marks";
const OUTDATED_TAINT: &str = "noderoll.dev/outdated";
const AVOIDED_TAINT: &str = "noderoll.dev/avoided";
pub const PODS_FAILED_TAINT: &str = "noderoll.dev/pods-failed";
const EXCLUDE_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const SCALE_DOWN_ANNOTATION: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const DISRUPTION_ANNOTATION: &str = "karpenter.sh/do-not-disrupt";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// A `PreferNoSchedule` taint on each outdated node, so that most pods move only once.
    Outdated,
    /// A taint on every new node, while pods that have failed on one are moved back to the old ones.
    Avoided,
    /// A taint on a new node on which pods have failed. It outlasts the run, or that empty node would attract pods.
    PodsFailed,
    Cordon,
    ExcludedFromLoadBalancers,
    /// Keeps the cluster autoscaler from removing an empty spare, or a node that is being drained.
    ScaleDownDisabled,
    /// The same, for a node of Karpenter's.
    DoNotDisrupt,
    /// noderoll has begun to retire the node. This and the next two stand only in the annotation.
    Retiring,
    /// The `node-ready` hooks have been called for the node.
    ReadyHookDone,
    /// `--force` has updated the node in place. Nothing else would show that, so this lasts until `--force` is over.
    Updated,
}

impl Mark {
    const ALL: [Self; 10] = [
        Self::Outdated,
        Self::Avoided,
        Self::PodsFailed,
        Self::Cordon,
        Self::ExcludedFromLoadBalancers,
        Self::ScaleDownDisabled,
        Self::DoNotDisrupt,
        Self::Retiring,
        Self::ReadyHookDone,
        Self::Updated,
    ];

    /// What an outdated node has while it is drained.
    pub const OF_A_DRAIN: [Self; 5] =
        [Self::Outdated, Self::Cordon, Self::ExcludedFromLoadBalancers, Self::ScaleDownDisabled, Self::Retiring];

    /// Its name in the annotation. Nodes keep these from one release to the next.
    fn name(self) -> &'static str {
        match self {
            Self::Outdated => "outdated",
            Self::Avoided => "avoided",
            Self::PodsFailed => "pods-failed",
            Self::Cordon => "cordon",
            Self::ExcludedFromLoadBalancers => "excluded",
            Self::ScaleDownDisabled => "kept",
            Self::DoNotDisrupt => "do-not-disrupt",
            Self::Retiring => "retiring",
            Self::ReadyHookDone => "greeted",
            Self::Updated => "updated",
        }
    }

    /// Whether noderoll has put this mark on the Node.
    pub fn is_ours(self, node: &Node) -> bool {
        node.metadata.annotations.get(MARKS).is_some_and(|marks| marks.split(',').any(|mark| mark == self.name()))
    }

    /// Whether the Node has this mark, whoever put it there.
    pub fn is_on(self, node: &Node) -> bool {
        match self {
            _ if let Some((key, _)) = self.taint() => node.spec.taints.iter().any(|taint| taint.key == key),
            Self::Cordon => node.spec.unschedulable,
            Self::ExcludedFromLoadBalancers => node.metadata.labels.contains_key(EXCLUDE_LABEL),
            Self::ScaleDownDisabled => node.metadata.annotations.contains_key(SCALE_DOWN_ANNOTATION),
            Self::DoNotDisrupt => node.metadata.annotations.contains_key(DISRUPTION_ANNOTATION),
            _ => self.is_ours(node),
        }
    }

    /// The key and the effect, for a mark that is a taint.
    fn taint(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Outdated => Some((OUTDATED_TAINT, "PreferNoSchedule")),
            Self::Avoided => Some((AVOIDED_TAINT, "NoSchedule")),
            Self::PodsFailed => Some((PODS_FAILED_TAINT, "NoSchedule")),
            _ => None,
        }
    }

    fn set(self, on: bool, node: &Node, patch: &mut NodePatch) {
        const VALUE: &str = "true";
        let change = |key: &str, found: &Labels| {
            // A value that someone has changed since is theirs.
            let is_ours = found.get(key).is_some_and(|value| value == VALUE);
            (on || is_ours).then(|| (key.to_owned(), on.then(|| VALUE.to_owned())))
        };
        match self {
            _ if let Some((key, effect)) = self.taint() => {
                let taints = patch.taints.get_or_insert_with(|| node.spec.taints.clone());
                taints.retain(|taint| taint.key != key);
                taints.extend(on.then(|| Taint { key: key.into(), effect: effect.into(), ..Taint::default() }));
            }
            Self::Cordon => patch.unschedulable = Some(on),
            Self::ExcludedFromLoadBalancers => patch.labels.extend(change(EXCLUDE_LABEL, &node.metadata.labels)),
            Self::ScaleDownDisabled => {
                patch.annotations.extend(change(SCALE_DOWN_ANNOTATION, &node.metadata.annotations));
            }
            Self::DoNotDisrupt => patch.annotations.extend(change(DISRUPTION_ANNOTATION, &node.metadata.annotations)),
            _ => {}
        }
    }
}

/// Adds to the patch what leaves the Node with the wanted marks, and with no others of noderoll's.
pub fn set_marks(node: &Node, owner: &str, wanted: &[Mark], patch: &mut NodePatch) {
    let is_wrong = |mark: &Mark| if wanted.contains(mark) { !mark.is_on(node) } else { mark.is_ours(node) };
    if !Mark::ALL.iter().any(is_wrong) {
        return;
    }
    Mark::ALL.into_iter().filter(is_wrong).for_each(|mark| mark.set(wanted.contains(&mark), node, patch));
    let ours = Mark::ALL.into_iter().filter(|mark| wanted.contains(mark) && (mark.is_ours(node) || !mark.is_on(node)));
    let ours = Some(ours.map(Mark::name).join(",")).filter(|names| !names.is_empty());
    patch.annotations.push((OWNER.to_owned(), ours.as_ref().map(|_| owner.to_owned())));
    patch.annotations.push((MARKS.to_owned(), ours));
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn patch(node: Value, wanted: &[Mark]) -> NodePatch {
        let mut patch = NodePatch::default();
        set_marks(&serde_json::from_value(node).unwrap(), "owner", wanted, &mut patch);
        patch
    }

    #[test]
    fn a_cordon_that_was_there_before_is_neither_claimed_nor_lifted() {
        let cordoned = |marks| json!({"metadata": {"annotations": {MARKS: marks}}, "spec": {"unschedulable": true}});

        let retiring = patch(cordoned(""), &[Mark::Cordon, Mark::Retiring]);
        assert!(retiring.annotations.contains(&(MARKS.into(), Some("retiring".into()))));
        assert_eq!(patch(cordoned("retiring"), &[]).unschedulable, None);
        assert_eq!(patch(cordoned("cordon,retiring"), &[]).unschedulable, Some(false));
    }
}
