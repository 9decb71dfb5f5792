//! Fills the simulated world with copies of a real cluster's nodes and pods, and schedules by their constraints.

use std::time::Duration;

use super::{Health, Image, SimNode, World, origin::shape_node};
use crate::model::{Condition, Node, Pod, Resources};

impl World {
    /// Adds a copy of a real node. `machine` has its group, its zone and its image, if it is in a pool.
    pub fn copy_node(&mut self, real: &Node, machine: Option<(usize, &'static str, Image)>) {
        let machine = machine.map(|(group, zone, image)| self.add_running_machine(group, zone, image));
        let provider_id = format!("sim://{}", machine.map_or(real.name(), |index| &self.machines[index].id));
        let uid = self.register(real.name().to_owned(), provider_id, &[], machine);
        let is_cordoned = real.spec.unschedulable && !real.metadata.annotations.contains_key("noderoll.dev/marks");
        self.edit_node(&uid, |node| {
            shape_node(node, real);
            node.spec.unschedulable = is_cordoned;
        });
        self.set_health(&uid, if real.is_ready() { Health::Ready } else { Health::NotReady });
        // Its pods must not be evicted for the instant in which it was registered and not Ready.
        self.nodes.entry(uid).and_modify(|node| node.since -= Duration::from_secs(1));
    }

    /// Adds a ready pod of that app. A StatefulSet's pod needs its ordinal.
    pub fn copy_pod(&mut self, app: usize, ordinal: usize, node: &str) {
        let uid = self.create_pod(app, &ordinal.to_string(), node);
        let ready = Condition { kind: "Ready".into(), status: "True".into(), ..Condition::default() };
        self.edit_pod(&uid, |pod| {
            (pod.object.status.phase, pod.object.status.conditions) = ("Running".into(), vec![ready].into())
        });
    }

    /// Why the scheduler would not put the pod on the node.
    pub(super) fn obstacle_in_copy(&self, node: &SimNode, pod: &Pod) -> Option<&'static str> {
        if !pod.spec.placement.fits(&node.object) {
            return Some("node(s) did not match the pod's selectors or tolerations");
        }
        let mut free = Resources::from(node.object.status.allocatable.clone());
        let origin = node.machine.and_then(|machine| self.groups[self.machines[machine].group].origin.as_ref());
        origin.iter().for_each(|origin| free.subtract(&origin.overhead));
        self.pods_on(node.object.name()).for_each(|other| free.subtract(&other.object.requests()));
        free.lacks(&pod.requests()).next().map(|_| "node(s) had too little room")
    }
}
