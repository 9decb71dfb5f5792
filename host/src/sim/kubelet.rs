//! Nodes: how they register, become unhealthy and are deleted.

use std::time::Duration;

use itertools::Itertools;

use super::{Flaw, Health, Image, SimNode, World, origin::shape_node};
use crate::model::{Change, Condition, Kind, Labels, Node, Object, Taint, Timestamp, Uid};

const VERSION: &str = "v1.34.0";
/// The node monitor's grace period: after this long without a heartbeat, a Node becomes unreachable.
pub const GRACE_PERIOD: Duration = Duration::from_secs(40);
const FLAWED_TAINT: &str = "example.com/dedicated";
/// Kubernetes' default toleration of an unreachable node.
const POD_EVICTION_TIMEOUT: Duration = Duration::from_secs(300);

impl World {
    pub fn boot(&mut self, index: usize) {
        let machine = self.machines[index].clone();
        if !machine.is_alive()
            || machine.is_down()
            || machine.image.flaw == Some(Flaw::NeverJoins)
            || self.node_of(index).is_some()
        {
            return;
        }
        // Names are reused, as addresses are.
        let group = &self.groups[machine.group];
        let mut names = (1..).map(|number| format!("{}-{number}", group.name));
        let name = names.find(|name| self.node_named(name).is_none()).unwrap_or_default();
        let role = group.is_control_plane.then_some(("node-role.kubernetes.io/control-plane", ""));
        let labels = [("topology.kubernetes.io/zone", machine.zone)].into_iter().chain(role).collect_vec();
        let uid = self.register(name, format!("sim://{}", machine.id), &labels, Some(index));
        self.report_kubelet(&uid, &machine.image);
        if let Some(model) = self.groups[machine.group].origin.as_ref().and_then(|it| it.node_in(machine.zone)).cloned()
        {
            self.edit_node(&uid, |node| shape_node(node, &model));
        }
        if machine.image.flaw != Some(Flaw::NeverReady) {
            self.set_health_after(Duration::from_secs(1), &uid, Health::Ready);
        }
        self.schedule_node_failure(index, &uid, Duration::from_secs(1));
    }

    /// Schedules the failure that the image's flaw causes. It is skipped if the machine's image has changed by then.
    pub(super) fn schedule_node_failure(&mut self, machine: usize, uid: &str, ready_in: Duration) {
        let (image, uid) = (self.machines[machine].image.clone(), uid.to_owned());
        if let Some(Flaw::KubeletDies(lifetime)) = image.flaw {
            return self.after(ready_in + lifetime, move |world| {
                if world.machines[machine].image == image {
                    world.kill_kubelet(&uid);
                }
            });
        }
        let Some(lifetime) = image.flaw.and_then(Flaw::lifetime) else { return };
        self.after(ready_in + lifetime, move |world| {
            if world.machines[machine].image == image {
                world.set_health(&uid, Health::NotReady);
            }
        });
    }

    /// Returns the API server's version: that of the oldest control-plane kubelet, unless `has_a_stale_server` is set.
    pub(super) fn server_version(&self) -> String {
        let servers = self.nodes.values().map(|node| &node.object).filter(|node| node.is_control_plane());
        let oldest = servers.filter_map(Node::kubelet).min().filter(|_| !self.has_a_stale_server);
        oldest.map_or(VERSION.to_owned(), |version| version.to_string())
    }

    pub fn kill_kubelet(&mut self, uid: &str) {
        let (now, uid) = (self.now, uid.to_owned());
        self.nodes.get_mut(&uid).into_iter().for_each(|node| node.silent_since = Some(now));
        self.after(GRACE_PERIOD, move |world| {
            if world.nodes.get(&uid).is_some_and(|node| node.silent_since == Some(now)) {
                world.set_health(&uid, Health::Unreachable);
            }
        });
    }

    /// Updates the Node as a starting kubelet does. An image named such as `k8s-v1.33.0` brings that version.
    pub fn report_kubelet(&mut self, uid: &str, image: &Image) {
        let Some(node) = self.nodes.get_mut(uid) else { return };
        node.silent_since = None;
        if self.is_copy {
            return;
        }
        let mut reported = node.object.clone();
        if let Some(version) = image.name.strip_prefix("k8s-") {
            version.clone_into(&mut reported.status.node_info.kubelet_version);
        }
        reported.status.allocatable = allocatable(if image.flaw == Some(Flaw::TooSmall) { "900m" } else { "4" });
        let taint = Taint { key: FLAWED_TAINT.into(), effect: "NoSchedule".into(), ..Taint::default() };
        reported.spec.taints.retain(|it| *it != taint);
        reported.spec.taints.extend((image.flaw == Some(Flaw::Tainted)).then_some(taint));
        if reported != node.object {
            self.edit_node(uid, |node| *node = reported);
        }
    }

    pub fn register(
        &mut self,
        name: String,
        provider_id: String,
        labels: &[(&str, &str)],
        machine: Option<usize>,
    ) -> Uid {
        let mut object = Node { metadata: self.meta("", name), ..Node::default() };
        let labels = labels.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned()));
        object.metadata.labels = Labels::from_iter(labels).into();
        object.spec.provider_id = provider_id;
        object.status.node_info.kubelet_version = VERSION.to_owned();
        object.status.allocatable = allocatable(if machine.is_some() { "4" } else { "1000" });
        let uid = object.metadata.uid.clone();
        self.nodes.insert(
            uid.clone(),
            SimNode { object, machine, health: Health::Ready, since: self.now, silent_since: None },
        );
        self.set_health(&uid, Health::NotReady);
        uid
    }

    pub fn edit_node(&mut self, uid: &str, edit: impl FnOnce(&mut Node)) {
        let version = self.serial().to_string();
        let Some(SimNode { object, .. }) = self.nodes.get_mut(uid) else { return };
        edit(object);
        object.metadata.resource_version = version;
        let change = Change::Put(Object::Node(Box::new(object.clone())));
        self.index_node(uid);
        self.publish(change);
    }

    pub fn set_health_after(&mut self, delay: Duration, uid: &str, health: Health) {
        let uid = uid.to_owned();
        self.after(delay, move |world| world.set_health(&uid, health));
    }

    pub fn set_health(&mut self, uid: &str, health: Health) {
        let now = self.now;
        let Some(node) = self.nodes.get_mut(uid) else { return };
        let is_up = node.machine.is_none_or(|it| self.machines[it].is_alive() && !self.machines[it].is_down());
        let health = if is_up { health } else { Health::Unreachable };
        if node.health == health {
            return;
        }
        (node.health, node.since) = (health, now);
        let status = match health {
            Health::Ready => "True",
            Health::NotReady => "False",
            Health::Unreachable => "Unknown",
        };
        let ready = Condition {
            kind: "Ready".into(),
            status: status.into(),
            last_transition_time: Some(now),
            ..Condition::default()
        };
        self.edit_node(uid, |node| node.status.conditions = vec![ready]);
        if health != Health::Ready {
            let uid = uid.to_owned();
            self.after(POD_EVICTION_TIMEOUT, move |world| world.evict_from_unready_node(&uid, now));
        }
    }

    fn evict_from_unready_node(&mut self, uid: &str, since: Timestamp) {
        let Some(node) = self.nodes.get(uid).filter(|node| node.since == since) else { return };
        let pods = self.pods_on(node.object.name()).filter(|pod| !pod.object.stays());
        pods.map(|pod| pod.object.metadata.uid.clone()).collect_vec().iter().for_each(|pod| self.stop_pod(pod));
    }

    pub(super) fn power_off(&mut self, machine: usize) {
        let Some(uid) = self.node_of(machine).map(|node| node.object.metadata.uid.clone()) else { return };
        self.set_health(&uid, Health::Unreachable);
        if self.deletes_nodes {
            let delay = self.span(1_000..=20_000);
            self.after(delay, move |world| world.drop_node(&uid));
        }
    }

    pub fn drop_node(&mut self, uid: &str) {
        let Some(node) = self.nodes.remove(uid) else { return };
        self.index_node(uid);
        self.publish(Change::Deleted(Kind::Node, uid.to_owned()));
        let orphans = self.pods_on(node.object.name()).map(|pod| pod.object.metadata.uid.clone()).collect_vec();
        orphans.iter().for_each(|pod| self.drop_pod(pod));
    }
}

fn allocatable(cpu: &str) -> Labels {
    [("cpu", cpu), ("pods", "1000")].map(|(name, amount)| (name.to_owned(), amount.to_owned())).into()
}
