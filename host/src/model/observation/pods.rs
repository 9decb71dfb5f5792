//! The cluster's pods, indexed by node and by controller.

use std::{
    borrow::Borrow,
    cmp::Ordering,
    hash::{Hash, Hasher},
    sync::Arc,
};

use foldhash::HashSet;
use itertools::Either;

use super::index::Index;
use crate::model::Pod;

/// Every iterator but `all` yields pods in the order of their UIDs, so that decisions are repeatable.
#[derive(Debug, Default)]
pub struct Pods {
    all: HashSet<ByUid>,
    by_node: PodIndex,
    by_controller: PodIndex,
    /// A drain checks its workloads in every round, and most of their pods are ready.
    unready_by_controller: PodIndex,
}

type PodIndex = Index<String, ByUid>;

/// A pod that is its own key, so that an index entry is no larger than a pointer.
#[derive(Clone, Debug)]
struct ByUid(Arc<Pod>);

impl Pods {
    pub fn get(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.all.get(uid).map(|it| &it.0)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.all.iter().map(|it| &it.0)
    }

    pub fn on_node(&self, node: &str) -> impl ExactSizeIterator<Item = &Arc<Pod>> + use<'_> {
        pods_in(&self.by_node, node)
    }

    pub fn of(&self, controller: &str) -> impl ExactSizeIterator<Item = &Arc<Pod>> + use<'_> {
        pods_in(&self.by_controller, controller)
    }

    pub fn unready_of(&self, controller: &str) -> impl ExactSizeIterator<Item = &Arc<Pod>> + use<'_> {
        pods_in(&self.unready_by_controller, controller)
    }

    /// Returns a controller's pods on one node. It searches whichever of the two has fewer pods.
    pub fn of_on_node<'a>(&'a self, controller: &str, node: &str) -> impl Iterator<Item = &'a Arc<Pod>> {
        let (of_controller, on_node) = (self.of(controller), self.on_node(node));
        if of_controller.len() < on_node.len() {
            Either::Left(of_controller.filter(move |pod| *pod.spec.node_name == node))
        } else {
            Either::Right(on_node.filter(move |pod| controller_of(pod) == Some(controller)))
        }
    }

    /// Adds the pod, and returns the version of it that this one replaces.
    pub fn put(&mut self, pod: Arc<Pod>) -> Option<Arc<Pod>> {
        let before = self.remove(&pod.metadata.uid);
        self.indexes_of(&pod).for_each(|(index, key)| index.insert(key.to_owned(), ByUid(pod.clone())));
        self.all.insert(ByUid(pod));
        before
    }

    pub fn remove(&mut self, uid: &str) -> Option<Arc<Pod>> {
        let ByUid(pod) = self.all.take(uid)?;
        self.indexes_of(&pod).for_each(|(index, key)| index.remove(key, uid));
        Some(pod)
    }

    /// The indexes that the pod belongs in, each with its key there.
    fn indexes_of<'p>(&mut self, pod: &'p Pod) -> impl Iterator<Item = (&mut PodIndex, &'p str)> {
        let keys = [
            (&mut self.by_node, Some(pod.spec.node_name.as_str())),
            (&mut self.by_controller, controller_of(pod)),
            (&mut self.unready_by_controller, controller_of(pod).filter(|_| !pod.is_ready())),
        ];
        keys.into_iter().filter_map(|(index, key)| Some((index, key?)))
    }
}

fn controller_of(pod: &Pod) -> Option<&str> {
    Some(&pod.metadata.controller()?.uid)
}

fn pods_in<'i>(index: &'i PodIndex, key: &str) -> impl ExactSizeIterator<Item = &'i Arc<Pod>> + use<'i> {
    index.get(key).map(|it| &it.0)
}

impl Borrow<str> for ByUid {
    fn borrow(&self) -> &str {
        &self.0.metadata.uid
    }
}

impl Hash for ByUid {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.metadata.uid.hash(state);
    }
}

impl Ord for ByUid {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.metadata.uid.cmp(&other.0.metadata.uid)
    }
}

impl PartialOrd for ByUid {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByUid {
    fn eq(&self, other: &Self) -> bool {
        self.0.metadata.uid == other.0.metadata.uid
    }
}

impl Eq for ByUid {}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(uid: &str, controller: &str, node: &str, ready: &str) -> Arc<Pod> {
        let pod = json!({
            "metadata": {"uid": uid, "ownerReferences": [{"uid": controller, "controller": true}]},
            "spec": {"nodeName": node},
            "status": {"conditions": [{"type": "Ready", "status": ready}]},
        });
        serde_json::from_value(pod).unwrap()
    }

    fn uids<'p>(pods: impl Iterator<Item = &'p Arc<Pod>>) -> String {
        pods.map(|pod| pod.metadata.uid.as_str()).collect()
    }

    #[test]
    fn a_changed_pod_moves_between_the_indexes_and_a_removed_one_leaves_them() {
        let mut pods = Pods::default();
        pods.put(pod("b", "web", "", "False"));
        pods.put(pod("a", "web", "n1", "False"));
        assert_eq!([uids(pods.on_node("")), uids(pods.unready_of("web"))], ["b", "ab"]);

        pods.put(pod("b", "web", "n1", "True"));
        assert_eq!([uids(pods.on_node("")), uids(pods.on_node("n1")), uids(pods.unready_of("web"))], ["", "ab", "a"]);

        pods.remove("a");
        assert_eq!([uids(pods.all()), uids(pods.of("web")), uids(pods.unready_of("web"))], ["b", "b", ""]);
    }

    #[test]
    fn a_controllers_pods_on_a_node_are_found_from_either_side() {
        let mut pods = Pods::default();
        let all = [("a", "web", "n1"), ("b", "web", "n2"), ("c", "web", "n2"), ("d", "web", "n3"), ("e", "db", "n2")];
        for (uid, controller, node) in all.into_iter().chain([("f", "db", "n3")]) {
            pods.put(pod(uid, controller, node, "True"));
        }

        assert_eq!([uids(pods.of_on_node("web", "n2")), uids(pods.of_on_node("db", "n2"))], ["bc", "e"]);
    }
}
