//! Workloads: their controllers, the scheduler, and their disruption budgets.

use std::time::Duration;

use itertools::Itertools;

use super::{World, kubelet::Health};
use crate::model::{
    Budget, Change, Condition, Deployment, Kind, LabelSelector, Node, Object, ObjectRef, Owner, Placement, Pod,
    RESTARTED_AT, Shape, Timestamp, Workload,
};

const GRACE_PERIOD: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct App {
    pub namespace: String,
    pub name: String,
    pub kind: AppKind,
    pub replicas: u32,
    /// Its budget's `maxUnavailable`.
    pub budget: Option<u32>,
    pub start: Duration,
    pub stop: Duration,
    pub restarted_at: Option<String>,
    pub(super) status: Option<Budget>,
    /// The replicas and the budget with which its controllers have nothing left to do.
    pub(super) settled_at: Option<(u32, Option<u32>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum AppKind {
    Deployment,
    /// A pod comes back under the same name, once the old one is gone.
    StatefulSet,
    DaemonSet,
    /// A static pod on each control-plane node.
    #[display("Node")]
    Static,
}

pub struct SimPod {
    pub object: Pod,
    pub app: usize,
    pub bound_at: Timestamp,
    /// Its kubelet is starting or stopping it.
    is_tended: bool,
}

impl App {
    pub fn new(name: &str, kind: AppKind, replicas: u32, budget: Option<u32>) -> Self {
        let (start, stop) = (Duration::from_secs(4), Duration::from_secs(2));
        let (restarted_at, status, settled_at) = Default::default();
        let (namespace, name) = ("apps".to_owned(), name.to_owned());
        Self { namespace, name, kind, replicas, budget, start, stop, restarted_at, status, settled_at }
    }

    fn is_settled(&self) -> bool {
        self.settled_at == Some((self.replicas, self.budget))
    }

    fn id(&self, what: &str) -> ObjectRef {
        ObjectRef { namespace: self.namespace.clone(), name: self.name.clone(), uid: format!("{what}-{}", self.name) }
    }

    pub fn workload(&self) -> Workload {
        let (replicas, restarted_at) = (self.replicas, self.restarted_at.clone());
        let resource_version = restarted_at.clone().unwrap_or_default();
        let shape = match self.kind {
            AppKind::Deployment => Shape::Deployment(Deployment { replicas, restarted_at, ..Deployment::default() }),
            AppKind::StatefulSet => Shape::StatefulSet { replicas },
            AppKind::DaemonSet | AppKind::Static => Shape::DaemonSet(Placement::default()),
        };
        Workload { id: self.id("app"), resource_version, owner: None, shape }
    }
}

impl World {
    pub(super) fn run_controllers(&mut self) {
        let mut stirred = Vec::new();
        for index in 0..self.apps.len() {
            let app = &mut self.apps[index];
            let is_settled = app.is_settled();
            app.settled_at = Some((app.replicas, app.budget));
            match app.kind {
                AppKind::DaemonSet | AppKind::Static => self.run_daemon_set(index),
                _ if is_settled => continue,
                AppKind::Deployment => self.run_deployment(index),
                AppKind::StatefulSet => self.run_stateful_set(index),
            }
            stirred.push(index);
        }
        self.schedule();
        self.run_kubelets();
        for app in 0..self.apps.len() {
            if !self.apps[app].is_settled() || stirred.contains(&app) {
                self.run_budget(app);
            }
        }
    }

    /// After a restart, an old pod goes only once the new ones are ready.
    fn run_deployment(&mut self, app: usize) {
        let App { replicas, restarted_at, .. } = &self.apps[app];
        let live = self.pods_of(app).filter(|pod| !pod.is_terminating());
        let (new, old): (Vec<_>, Vec<_>) =
            live.partition(|pod| pod.metadata.annotations.get(RESTARTED_AT) == restarted_at.as_ref());
        let missing = (*replicas as usize).saturating_sub(new.len());
        let is_replaced = missing == 0 && new.iter().all(|pod| pod.is_ready());
        let replaced = old.iter().filter(|_| is_replaced).map(|pod| pod.metadata.uid.clone()).collect_vec();
        replaced.iter().for_each(|pod| self.stop_pod(pod));
        for _ in 0..missing {
            let suffix: String = (0..5).map(|_| self.rng.lowercase()).collect();
            self.create_pod(app, &suffix, "");
        }
    }

    fn run_stateful_set(&mut self, app: usize) {
        for ordinal in 0..self.apps[app].replicas {
            let name = format!("{}-{ordinal}", self.apps[app].name);
            if self.pods_of(app).all(|pod| pod.metadata.name != name) {
                self.create_pod(app, &ordinal.to_string(), "");
            }
        }
    }

    fn run_daemon_set(&mut self, app: usize) {
        let is_new = self.pods_of(app).next().is_none();
        let uids = if is_new { self.nodes.keys().collect_vec() } else { self.directory.stirred.iter().collect() };
        let nodes = uids.into_iter().filter_map(|uid| Some(&self.nodes.get(uid)?.object));
        let names = nodes.filter(|it| self.apps[app].kind != AppKind::Static || it.is_control_plane()).map(Node::name);
        let bare = names.filter(|name| self.pods_on(name).all(|pod| pod.app != app));
        bare.map(str::to_owned).collect_vec().iter().for_each(|node| self.create_pod(app, node, node));
    }

    fn create_pod(&mut self, app: usize, suffix: &str, node: &str) {
        let App { namespace, name, kind, restarted_at, .. } = self.apps[app].clone();
        let mut object = Pod { metadata: self.meta(&namespace, format!("{name}-{suffix}")), ..Pod::default() };
        let owner =
            Owner { kind: kind.to_string(), name: name.clone(), uid: self.apps[app].id("app").uid, controller: true };
        object.metadata.owner_references.edit(|owners| owners.push(owner));
        object.metadata.labels.edit(|labels| labels.insert("app".into(), name));
        object
            .metadata
            .annotations
            .edit(|annotations| annotations.extend(restarted_at.map(|at| (RESTARTED_AT.to_owned(), at))));
        if kind == AppKind::Static {
            object.metadata.namespace = "kube-system".into();
            object
                .metadata
                .annotations
                .edit(|annotations| annotations.insert("kubernetes.io/config.mirror".into(), String::new()));
        }
        (object.spec.node_name, object.status.phase) = (node.to_owned(), "Pending".into());
        let uid = object.metadata.uid.clone();
        self.pods.insert(uid.clone(), SimPod { object, app, bound_at: self.now, is_tended: false });
        self.edit_pod(&uid, |_| {});
    }

    fn schedule(&mut self) {
        let unbound = self.pods_on("").map(|pod| pod.object.metadata.uid.clone()).collect_vec();
        for uid in unbound {
            let Some(node) = self.best_node().map(|node| node.object.name().to_owned()) else { return };
            let now = self.now;
            self.edit_pod(&uid, |pod| (pod.object.spec.node_name, pod.bound_at) = (node, now));
        }
    }

    fn run_kubelets(&mut self) {
        let nodes = std::mem::take(&mut self.directory.stirred).into_iter().filter_map(|uid| self.nodes.get(&uid));
        let pods = nodes.flat_map(|node| self.pods_on(node.object.name()).map(|pod| (pod, node.health)));
        let unsettled = pods.filter_map(|(pod, health)| {
            let uid = &pod.object.metadata.uid;
            let has_work = match health {
                _ if pod.object.is_terminating() => health != Health::Unreachable && !pod.is_tended,
                Health::Ready => !pod.object.is_ready() && !pod.is_tended,
                _ => pod.object.is_ready(),
            };
            has_work.then(|| (uid.clone(), pod.app, pod.object.is_ready(), pod.object.is_terminating()))
        });
        for (uid, app, is_ready, is_terminating) in unsettled.sorted() {
            if is_ready {
                self.edit_pod(&uid, |pod| pod.object.status.conditions.clear());
                continue;
            }
            self.pods.get_mut(&uid).into_iter().for_each(|pod| pod.is_tended = true);
            let delay = self.about(if is_terminating { self.apps[app].stop } else { self.apps[app].start });
            self.after(delay, move |world| world.tend(&uid, is_terminating));
        }
    }

    fn tend(&mut self, uid: &str, is_stopping: bool) {
        let Some(pod) = self.pods.get_mut(uid).filter(|pod| pod.object.is_terminating() == is_stopping) else { return };
        (pod.is_tended, self.is_stirred) = (false, true);
        let node = pod.object.spec.node_name.clone();
        self.file_pod(uid, true);
        match self.node_named(&node).map(|node| node.health) {
            Some(Health::Ready | Health::NotReady) if is_stopping => self.drop_pod(uid),
            Some(Health::Ready) => self.edit_pod(uid, |pod| {
                pod.object.status.phase = "Running".into();
                pod.object.status.conditions =
                    vec![Condition { kind: "Ready".into(), status: "True".into(), ..Condition::default() }];
            }),
            _ => {}
        }
    }

    fn run_budget(&mut self, index: usize) {
        let app = &self.apps[index];
        let Some(max_unavailable) = app.budget else { return };
        let healthy = self.pods_of(index).filter(|pod| pod.is_ready()).count() as u32;
        let desired_healthy = app.replicas.saturating_sub(max_unavailable);
        if app.status.as_ref().is_some_and(|it| (it.healthy, it.desired_healthy) == (healthy, desired_healthy)) {
            return;
        }
        let status = Budget {
            id: app.id("budget"),
            selector: Some(LabelSelector {
                match_labels: [("app".into(), app.name.clone())].into(),
                ..LabelSelector::default()
            }),
            observed: true,
            allowed: healthy.saturating_sub(desired_healthy),
            expected: app.replicas,
            healthy,
            desired_healthy,
            lets_unhealthy_go: false,
            resource_version: self.serial().to_string(),
        };
        self.apps[index].status = Some(status.clone());
        self.publish(Change::Put(Object::Budget(status.into())));
    }

    fn edit_pod(&mut self, uid: &str, edit: impl FnOnce(&mut SimPod)) {
        self.file_pod(uid, false);
        let Some(pod) = self.pods.get_mut(uid) else { return };
        edit(pod);
        let change = Change::Put(Object::Pod(pod.object.clone().into()));
        self.file_pod(uid, true);
        self.publish(change);
    }

    pub fn stop_pod(&mut self, uid: &str) {
        let end = self.now + GRACE_PERIOD;
        if self.pods.get(uid).is_some_and(|pod| !pod.object.is_terminating()) {
            self.edit_pod(uid, |pod| (pod.object.metadata.deletion_timestamp, pod.is_tended) = (Some(end), false));
        }
    }

    pub(super) fn drop_pod(&mut self, uid: &str) {
        self.file_pod(uid, false);
        if self.pods.remove(uid).is_some() {
            self.publish(Change::Deleted(Kind::Pod, uid.to_owned()));
        }
    }
}
