//! Finds nodes and pods through the indexes, and keeps the indexes up to date.

use std::collections::BTreeSet;

use super::{Health, SimNode, SimPod, World};
use crate::model::Pod;

impl World {
    pub fn node_of(&self, machine: usize) -> Option<&SimNode> {
        self.nodes.get(self.index.by_machine.get(&machine)?).filter(|node| node.machine == Some(machine))
    }

    pub fn node_named(&self, name: &str) -> Option<&SimNode> {
        self.nodes.get(self.index.by_name.get(name)?)
    }

    pub fn pods_on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a SimPod> + use<'a> {
        self.index.pods_by_node.get(node).into_iter().flatten().map(|uid| &self.pods[uid])
    }

    pub fn pods_of(&self, app: usize) -> impl Iterator<Item = &Pod> {
        self.index.pods_by_app.get(&app).into_iter().flatten().map(|uid| &self.pods[uid].object)
    }

    /// Returns the schedulable nodes, the best first.
    pub(super) fn schedulable_nodes(&self) -> impl Iterator<Item = &SimNode> {
        self.index.schedulable.iter().map(|(.., uid)| &self.nodes[uid])
    }

    /// Updates the indexes for a node. Call it after any change to the node, its deletion included.
    pub(super) fn index_node(&mut self, uid: &str) {
        let index = &mut self.index;
        index.scores.remove(uid).inspect(|score| _ = index.schedulable.remove(score));
        let Some(SimNode { object, machine, health, .. }) = self.nodes.get(uid) else { return };
        index.by_name.insert(object.name().to_owned(), uid.to_owned());
        index.by_machine.extend(machine.map(|machine| (machine, uid.to_owned())));
        index.dirty_nodes.insert(uid.to_owned());
        if *health == Health::Ready && !object.spec.unschedulable && (self.is_copy || !object.is_control_plane()) {
            let pods = index.pods_by_node.get(object.name()).map_or(0, BTreeSet::len);
            let is_avoided = object.spec.taints.iter().any(|it| !self.is_copy || it.effect == "PreferNoSchedule");
            let score = (machine.is_none() && !self.is_copy, is_avoided, pods, uid.to_owned());
            index.schedulable.insert(score.clone());
            index.scores.insert(uid.to_owned(), score);
        }
    }

    /// Adds the pod to the indexes, or removes it from them.
    pub(super) fn index_pod(&mut self, uid: &str, is_present: bool) {
        let Some(SimPod { object, app, .. }) = self.pods.get(uid) else { return };
        let (index, node) = (&mut self.index, &*object.spec.node_name);
        for uids in [index.pods_by_node.entry(node.clone()).or_default(), index.pods_by_app.entry(*app).or_default()] {
            _ = if is_present { uids.insert(uid.to_owned()) } else { uids.remove(uid) };
        }
        self.apps[*app].settled_at = None;
        index.by_name.get(node).cloned().inspect(|node| self.index_node(node));
    }
}
