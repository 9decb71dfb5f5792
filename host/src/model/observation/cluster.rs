//! The cluster as its watches show it, indexed for the planner's questions.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
    hash::BuildHasher,
    sync::Arc,
};

use foldhash::{HashMap, HashSet, fast::FixedState};
use itertools::Itertools;

use super::{ChangeLog, Moment, index::Index, pods::Pods};
use crate::{
    model::{
        Budget, Change, ClusterError, HOSTNAME_LABEL, Kind, Node, NodeRef, Object, Pod, Shape, Timestamp, Uid, Volume,
        Workload,
    },
    spec::Version,
};

/// An object's UID is in several indexes, and in memory once for them all.
type Key = Arc<str>;

#[derive(Debug, Default)]
pub struct ClusterView {
    /// The UIDs of the objects of each kind except pods.
    known: BTreeMap<Kind, BTreeSet<Key>>,
    listed: BTreeSet<Kind>,
    pub lost: BTreeMap<Kind, ClusterError>,
    /// When a Node last registered or changed its readiness.
    pub nodes_changed: Moment,
    /// When a Node was last deleted.
    pub node_deleted: Moment,
    /// When a Node last became Ready.
    pub node_readied: Moment,

    nodes: HashMap<Key, NodeEntry>,
    pods: Pods,
    budgets: HashMap<Key, Budget>,
    workloads: HashMap<Key, Workload>,
    volumes: HashMap<Key, Volume>,

    nodes_by_ref: Index<NodeRef, Key>,
    nodes_by_name: Index<String, Key>,
    workloads_by_owner: Index<Uid, Key>,
    /// By `label_key` of one label that the selector asks for, since a namespace may have hundreds.
    budgets_by_label: Index<u64, Key>,
    volumes_by_claim: Index<(String, String), Key>,
    volumes_by_host: Index<String, Key>,
    /// When each node, or a pod on it, last changed, by the node's name.
    touched: HashMap<String, Moment>,
    /// When one of each node's static pods last became ready.
    static_pod_readied: HashMap<String, Moment>,
    /// When the first Node with each key was created, for the keys whose Node this runner has seen deleted.
    first_registered: HashMap<NodeRef, Timestamp>,
}

#[derive(Debug)]
pub struct NodeEntry {
    pub node: Arc<Node>,
    pub kubelet: Option<Version>,
    /// Since when this runner has seen it Ready, and cordoned, without a break.
    pub ready_since: Option<Moment>,
    pub cordoned_since: Option<Moment>,
}

impl ClusterView {
    #[cfg(test)]
    pub fn holding(objects: Vec<Object>) -> Self {
        let mut view = Self::default();
        objects.into_iter().for_each(|object| view.put(object, Moment::default()));
        view
    }

    /// Whether every watch is live. Otherwise anything in here may be missing or stale.
    pub fn is_complete(&self) -> bool {
        self.lost.is_empty() && self.listed.len() == Kind::ALL.len()
    }

    pub fn nodes(&self) -> impl Iterator<Item = &NodeEntry> {
        self.all(Kind::Node).filter_map(|uid| self.nodes.get(uid))
    }

    pub fn node(&self, uid: &str) -> Option<&NodeEntry> {
        self.nodes.get(uid)
    }

    /// Returns an instance's Node. A dead Node may linger beside its replacement, so a Ready one wins, then the newest.
    pub fn node_of(&self, key: &NodeRef) -> Option<&NodeEntry> {
        let matches = self.nodes_by_ref.get(key).filter_map(|uid| self.nodes.get(uid));
        matches.max_by_key(|entry| (entry.ready_since.is_some(), entry.node.metadata.creation_timestamp))
    }

    /// Returns when a Node with this key was first created, if that Node has been deleted since.
    pub fn first_registered(&self, key: &NodeRef) -> Option<Timestamp> {
        self.first_registered.get(key).copied()
    }

    pub fn is_cordoned(&self, node: &str) -> bool {
        self.nodes_named(node).any(|entry| entry.cordoned_since.is_some())
    }

    pub fn nodes_named(&self, name: &str) -> impl Iterator<Item = &NodeEntry> + use<'_> {
        self.nodes_by_name.get(name).filter_map(|uid| self.nodes.get(uid))
    }

    pub fn touched(&self, node: &str) -> Moment {
        self.touched.get(node).copied().unwrap_or_default()
    }

    pub fn static_pod_readied(&self, node: &str) -> Moment {
        self.static_pod_readied.get(node).copied().unwrap_or_default()
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.pods.on_node(node)
    }

    pub fn pod(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.pods.get(uid)
    }

    pub fn workload(&self, uid: &str) -> Option<&Workload> {
        self.workloads.get(uid)
    }

    /// A pod's topmost known controller: its Deployment rather than its ReplicaSet.
    pub fn workload_of(&self, pod: &Pod) -> Option<&Workload> {
        let owner = self.workload(&pod.metadata.controller()?.uid)?;
        owner.owner.as_deref().and_then(|uid| self.workload(uid)).or(Some(owner))
    }

    /// Names the pod's workload for people, such as `Deployment shop/web`.
    pub fn workload_name(&self, pod: &Pod) -> Option<String> {
        let controller = pod.metadata.controller()?;
        Some(match self.workload_of(pod) {
            Some(workload) => format!("{:?} {}", workload.kind(), workload.id),
            None => format!("{} {}/{}", controller.kind, *pod.metadata.namespace, controller.name),
        })
    }

    /// The pods that an owner controls, itself or through its ReplicaSets.
    pub fn pods_of<'a>(&'a self, owner: &str) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        let indirect = self.workloads_by_owner.get(owner).flat_map(|child| self.pods.of(child));
        self.pods.of(owner).chain(indirect)
    }

    /// Those of `pods_of` that are not ready.
    pub fn unready_pods_of(&self, owner: &str) -> Vec<&Arc<Pod>> {
        self.with_children(owner).flat_map(|controller| self.pods.unready_of(controller)).collect()
    }

    /// Those of `pods_of` that are on one node.
    pub fn pods_of_on(&self, owner: &str, node: &str) -> Vec<&Arc<Pod>> {
        self.with_children(owner).flat_map(|controller| self.pods.of_on_node(controller, node)).collect()
    }

    pub fn count_ready_pods_of(&self, owner: &str) -> u32 {
        let ready = |controller| self.pods.of(controller).len() - self.pods.unready_of(controller).len();
        self.with_children(owner).map(ready).sum::<usize>() as u32
    }

    fn with_children<'a>(&'a self, owner: &'a str) -> impl Iterator<Item = &'a str> {
        [owner].into_iter().chain(self.workloads_by_owner.get(owner).map(|child| &**child))
    }

    pub fn daemon_sets_for<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Workload> {
        let all = self.all(Kind::DaemonSet).filter_map(|uid| self.workloads.get(uid));
        all.filter(|workload| matches!(&workload.shape, Shape::DaemonSet(placement) if placement.fits(node)))
    }

    pub fn budgets_of(&self, pod: &Pod) -> Vec<&Budget> {
        let (namespace, labels) = (pod.metadata.namespace.as_str(), &pod.metadata.labels);
        let keys = labels.iter().map(Some).chain([None]).map(|label| label_key(namespace, label));
        let candidates = keys.flat_map(|key| self.budgets_by_label.get(&key)).sorted().dedup();
        let budgets = candidates.filter_map(|uid| self.budgets.get(uid)).filter(|it| it.id.namespace == namespace);
        budgets.filter(|budget| budget.selector.as_ref().is_some_and(|it| it.picks(labels))).collect()
    }

    pub fn volumes_of(&self, pod: &Pod) -> Vec<&Volume> {
        let uids =
            pod.claims().flat_map(|claim| self.volumes_by_claim.get(&(pod.metadata.namespace.to_string(), claim)));
        uids.filter_map(|uid| self.volumes.get(uid)).collect()
    }

    /// The volumes whose node affinity names the node, whether or not a pod uses them.
    pub fn volumes_tied_to(&self, node: &Node) -> impl Iterator<Item = &Volume> {
        let hostname = node.metadata.labels.get(HOSTNAME_LABEL).filter(|hostname| *hostname != node.name());
        let uids = hostname.into_iter().chain([&node.metadata.name]).flat_map(|host| self.volumes_by_host.get(host));
        uids.filter_map(|uid| self.volumes.get(uid))
    }

    fn all(&self, kind: Kind) -> impl Iterator<Item = &Key> {
        self.known.get(&kind).into_iter().flatten()
    }

    /// Logs the names of the Nodes that a change affects. Call it before the change is applied.
    pub(super) fn log_changed_nodes(&self, change: &Change, change_log: &mut ChangeLog) {
        match change {
            Change::Put(Object::Node(node)) => self.log_changed_node(node, change_log),
            Change::Put(Object::Pod(pod)) => change_log.add(&pod.spec.node_name),
            Change::Deleted(Kind::Node, uid) => {
                self.node(uid).iter().for_each(|entry| change_log.add(entry.node.name()))
            }
            Change::Deleted(Kind::Pod, uid) => {
                self.pods.get(uid).iter().for_each(|pod| change_log.add(&pod.spec.node_name))
            }
            Change::Listed(Kind::Node | Kind::Pod, _) => change_log.invalidate(),
            _ => {}
        }
    }

    /// Logs the Node, and any other Node with the same key, which it may replace.
    fn log_changed_node(&self, node: &Node, change_log: &mut ChangeLog) {
        let with_same_key = node.keys().filter_map(|key| self.node_of(&key)).map(|entry| entry.node.name());
        with_same_key.filter(|name| *name != node.name()).chain([node.name()]).for_each(|name| change_log.add(name));
    }

    pub(super) fn apply(&mut self, change: Change, now: Moment) {
        match change {
            Change::Put(object) => self.put(object, now),
            Change::Deleted(kind, uid) => self.delete(kind, &uid, now),
            Change::Lost(kind, error) => drop(self.lost.insert(kind, error)),
            Change::Resumed(kind) => drop(self.lost.remove(&kind)),
            Change::Listed(kind, objects) => {
                self.missing_from(kind, &objects).iter().for_each(|uid| self.delete(kind, uid, now));
                objects.into_iter().for_each(|object| self.put(object, now));
                self.listed.insert(kind);
                self.lost.remove(&kind);
            }
        }
    }

    /// The UIDs of the known objects that a new list lacks.
    fn missing_from(&self, kind: Kind, listed: &[Object]) -> Vec<Uid> {
        let listed = LazyCell::new(|| listed.iter().map(|object| object.uid().as_str()).collect::<HashSet<_>>());
        let pods = (kind == Kind::Pod).then(|| self.pods.all()).into_iter().flatten();
        let known = self.all(kind).map(|uid| &**uid).chain(pods.map(|pod| pod.metadata.uid.as_str()));
        known.filter(|uid| !listed.contains(uid)).map(str::to_owned).collect()
    }

    fn put(&mut self, object: Object, now: Moment) {
        let (kind, uid) = (object.kind(), Key::from(object.uid().as_str()));
        self.index(kind, &uid, false, now);
        match object {
            Object::Pod(pod) => return self.put_pod(pod, now),
            Object::Node(node) => self.put_node(uid.clone(), *node, now),
            Object::Budget(budget) => drop(self.budgets.insert(uid.clone(), *budget)),
            Object::Workload(workload) => drop(self.workloads.insert(uid.clone(), *workload)),
            Object::Volume(volume) => drop(self.volumes.insert(uid.clone(), *volume)),
        }
        self.index(kind, &uid, true, now);
        self.known.entry(kind).or_default().insert(uid);
    }

    fn put_pod(&mut self, pod: Arc<Pod>, now: Moment) {
        let before = self.pods.put(pod.clone());
        if pod.is_mirror() && pod.is_ready() && !before.as_ref().is_some_and(|was| was.is_ready()) {
            self.static_pod_readied.insert(pod.spec.node_name.to_string(), now);
        }
        before.iter().chain([&pod]).for_each(|pod| self.touch_node_of(pod, now));
    }

    fn touch_node_of(&mut self, pod: &Pod, now: Moment) {
        if let Some(touched) = self.touched.get_mut(&*pod.spec.node_name) {
            *touched = now;
        }
    }

    fn put_node(&mut self, uid: Key, node: Node, now: Moment) {
        let before = self.nodes.get(&uid);
        // A new transition time shows that the Node was not Ready during a gap between watches.
        let unbroken = before.filter(|before| before.node.ready_transition() == node.ready_transition());
        let ready_since = node.is_ready().then(|| unbroken.and_then(|it| it.ready_since).unwrap_or(now));
        let cordoned_since = node.spec.unschedulable.then(|| before.and_then(|it| it.cordoned_since).unwrap_or(now));
        if before.is_none_or(|it| it.ready_since != ready_since || it.node.spec.provider_id != node.spec.provider_id) {
            self.nodes_changed = now;
        }
        self.node_readied = self.node_readied.max(ready_since.unwrap_or_default());
        self.nodes
            .insert(uid, NodeEntry { kubelet: node.kubelet(), node: Arc::new(node), ready_since, cordoned_since });
    }

    fn delete(&mut self, kind: Kind, uid: &str, now: Moment) {
        self.index(kind, &uid.into(), false, now);
        self.known.entry(kind).or_default().remove(uid);
        match kind {
            Kind::Node => {
                self.node_deleted = now;
                if let Some(entry) = self.nodes.remove(uid) {
                    for key in entry.node.keys() {
                        self.first_registered.entry(key).or_insert(entry.node.metadata.creation_timestamp);
                    }
                    self.touched.remove(entry.node.name());
                    self.static_pod_readied.remove(entry.node.name());
                }
            }
            Kind::Pod => self.pods.remove(uid).iter().for_each(|pod| self.touch_node_of(pod, now)),
            Kind::Budget => drop(self.budgets.remove(uid)),
            Kind::Volume => drop(self.volumes.remove(uid)),
            _ => drop(self.workloads.remove(uid)),
        }
    }

    /// Enters the stored object in its indexes, or takes it out of them.
    fn index(&mut self, kind: Kind, uid: &Key, present: bool, now: Moment) -> Option<()> {
        match kind {
            Kind::Node => {
                let node = &self.nodes.get(uid)?.node;
                self.touched.insert(node.name().to_owned(), now);
                self.nodes_by_name.set(node.name().to_owned(), uid, present);
                node.keys().for_each(|key| self.nodes_by_ref.set(key, uid, present));
            }
            // `Pods` has its own indexes.
            Kind::Pod => {}
            Kind::Budget => {
                let Budget { id, selector, .. } = self.budgets.get(uid)?;
                let key = label_key(&id.namespace, selector.as_ref()?.match_labels.iter().next());
                self.budgets_by_label.set(key, uid, present);
            }
            Kind::Volume => {
                let volume = self.volumes.get(uid)?;
                volume.hosts().for_each(|host| self.volumes_by_host.set(host.clone(), uid, present));
                let claim = volume.claim.clone()?;
                self.volumes_by_claim.set((claim.namespace, claim.name), uid, present);
            }
            _ => self.workloads_by_owner.set(self.workloads.get(uid)?.owner.clone()?, uid, present),
        }
        Some(())
    }
}

/// A hash of a label in a namespace. `None` stands for the selectors that ask for no one label.
fn label_key(namespace: &str, label: Option<(&String, &String)>) -> u64 {
    FixedState::default().hash_one((namespace, label))
}
