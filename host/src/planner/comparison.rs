//! Comparing a new node with the old ones that it stands in for.

use std::{cell::LazyCell, collections::BTreeSet};

use itertools::Itertools;

use super::workloads::is_excused;
use crate::{
    model::{ClusterView, HOSTNAME_LABEL, Node, Pod, Resources, Uid, is_topology_label},
    spec::printable,
};

/// What about the new node keeps out a pod that has to leave an old one, and that no other node would take.
pub fn shut_out<'n>(
    cluster: &ClusterView,
    new: &Node,
    old: impl Iterator<Item = &'n Node>,
    others: impl Fn() -> Vec<&'n Node>,
) -> Option<String> {
    let others = LazyCell::new(others);
    old.into_iter().find_map(|old| {
        let in_its_place = LazyCell::new(|| in_place_of(new, old));
        let pods = cluster.pods_on(old.name()).filter(|pod| pod.is_ready() && !pod.stays() && !is_excused(pod));
        let mut returning = pods.filter(|pod| pod.metadata.controller().is_some() && !pod.runs_to_completion());
        returning.find_map(|pod| {
            let new = if pod.spec.placement.has_selectors() { &in_its_place } else { new };
            let difference = obstacle(pod, new).filter(|_| obstacle(pod, old).is_none())?;
            let is_stranded = others.iter().all(|other| obstacle(pod, other).is_some());
            is_stranded.then(|| {
                printable(&format!("{}, and so cannot run pod {}", difference.text(pod, new, old), pod.name()), 500)
            })
        })
    })
}

/// Those that belong on some of these nodes, and have a ready pod on none of them.
pub fn broken_daemon_sets<'n>(cluster: &ClusterView, nodes: impl Iterator<Item = &'n Node>) -> BTreeSet<Uid> {
    let (mut due, mut working) = (BTreeSet::new(), BTreeSet::new());
    for node in nodes.filter(|node| node.is_ready()) {
        due.extend(cluster.daemon_sets_for(node).map(|set| &set.id.uid));
        let ready = cluster.pods_on(node.name()).filter(|pod| pod.is_ready());
        working.extend(ready.filter_map(|pod| Some(&pod.metadata.controller()?.uid)));
    }
    due.into_iter().filter(|uid| !working.contains(uid)).cloned().collect()
}

enum Obstacle {
    Taint(String),
    Labels,
    Resource(String),
}

fn obstacle(pod: &Pod, node: &Node) -> Option<Obstacle> {
    if let Some(taint) = pod.spec.placement.untolerated(node) {
        let value = if taint.value.is_empty() { String::new() } else { format!("={}", taint.value) };
        return Some(Obstacle::Taint(format!("{}{value}:{}", taint.key, taint.effect)));
    }
    if !pod.spec.placement.selects(node) {
        return Some(Obstacle::Labels);
    }
    // The scheduler is the judge of CPU and memory.
    let allocatable = LazyCell::new(|| Resources::from(node.status.allocatable.clone()));
    let lacking = pod.extended_resources().filter(|name| allocatable.get(name).max(0) < pod.requests().get(name));
    lacking.min().map(|name| Obstacle::Resource(name.to_owned()))
}

impl Obstacle {
    fn text(&self, pod: &Pod, new: &Node, old: &Node) -> String {
        match self {
            Self::Taint(taint) => format!("it has the taint {taint}"),
            Self::Resource(name) => format!("it lacks the resource {name}"),
            Self::Labels => {
                let (new, old) = (&new.metadata.labels, &old.metadata.labels);
                let differing = pod.spec.placement.label_keys().unique().filter(|key| new.get(*key) != old.get(*key));
                let mut differences = differing.map(|key| match (old.get(key), new.get(key)) {
                    (Some(value), _) => format!("it lacks the label {key}={value}"),
                    (None, value) => format!("it has the label {key}={}", value.map_or("", String::as_str)),
                });
                differences.join(" and ")
            }
        }
    }
}

/// A new node has a name of its own and may be in another zone, neither of which is its template's doing.
fn in_place_of(new: &Node, old: &Node) -> Node {
    let is_its_own = |key: &String| key == HOSTNAME_LABEL || is_topology_label(key);
    let places = old.metadata.labels.iter().filter(|(key, _)| is_its_own(key));
    let mut node = new.clone();
    node.metadata.name.clone_from(&old.metadata.name);
    node.metadata.labels.edit(|labels| labels.extend(places.map(|(key, value)| (key.clone(), value.clone()))));
    node
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        model::{Placement, Shape},
        planner::fixture::{Cluster, crashing, merged, node, owned_by, requesting},
    };

    /// Compares two nodes, with one pod on the old one.
    fn compare(old: Value, new: Value, pod: Value) -> Option<String> {
        let cluster = Cluster::default().node("old", old).node("new", new).pod("web-a", "old", pod).view();
        shut_out(&cluster, node(&cluster, "new"), [node(&cluster, "old")].into_iter(), Vec::new)
    }

    fn tainted(effect: &str) -> Value {
        json!({"spec": {"taints": [{"key": "team", "value": "ml", "effect": effect}]}})
    }

    fn labelled(key: &str, value: &str) -> Value {
        json!({"metadata": {"labels": {key: value}}})
    }

    fn selecting(key: &str, value: &str) -> Value {
        json!({"spec": {"nodeSelector": {key: value}}})
    }

    #[test]
    fn it_names_the_taint_label_or_resource_that_shuts_a_pod_out() {
        let gpu = json!({"status": {"allocatable": {"nvidia.com/gpu": "1"}}});
        let found = [
            compare(json!({}), tainted("NoSchedule"), json!({})),
            compare(labelled("disk", "ssd"), json!({}), selecting("disk", "ssd")),
            compare(gpu, json!({}), requesting("nvidia.com/gpu", "1")),
        ];

        let expected =
            ["has the taint team=ml:NoSchedule", "lacks the label disk=ssd", "lacks the resource nvidia.com/gpu"];
        assert_eq!(found, expected.map(|what| Some(format!("it {what}, and so cannot run pod shop/web-a"))));
    }

    #[test]
    fn a_difference_that_keeps_no_pod_out_is_no_fault() {
        let tolerant = json!({"spec": {"tolerations": [{"key": "team", "operator": "Exists"}]}});
        let zone = "topology.kubernetes.io/zone";

        assert_eq!(compare(json!({}), tainted("PreferNoSchedule"), json!({})), None);
        assert_eq!(compare(json!({}), tainted("NoSchedule"), tolerant), None);
        assert_eq!(compare(json!({}), tainted("NoSchedule"), owned_by("DaemonSet", "agent")), None);
        assert_eq!(compare(tainted("NoSchedule"), tainted("NoSchedule"), json!({})), None);
        assert_eq!(compare(labelled(zone, "a"), labelled(zone, "b"), selecting(zone, "a")), None);
    }

    #[test]
    fn a_pod_that_another_node_would_take_is_not_shut_out() {
        let nodes =
            Cluster::default().node("old", json!({})).node("new", tainted("NoSchedule")).node("other", json!({}));
        let cluster = nodes.pod("web-a", "old", json!({})).view();
        let [old, new, other] = ["old", "new", "other"].map(|name| node(&cluster, name));

        assert_eq!(shut_out(&cluster, new, [old].into_iter(), || vec![other]), None);
    }

    #[test]
    fn a_daemon_set_is_broken_only_if_it_works_on_no_node() {
        let mut cluster = Cluster::default().node("a", json!({})).node("b", json!({}));
        for (set, on_b) in [("broken", crashing(0)), ("patchy", json!({}))] {
            cluster = cluster.workload(set, Shape::DaemonSet(Placement::default()));
            cluster = cluster.pod(&format!("{set}-a"), "a", merged(crashing(0), owned_by("DaemonSet", set)));
            cluster = cluster.pod(&format!("{set}-b"), "b", merged(on_b, owned_by("DaemonSet", set)));
        }
        let cluster = cluster.view();

        assert_eq!(broken_daemon_sets(&cluster, cluster.nodes().map(|it| &*it.node)), ["broken".to_owned()].into());
    }
}
