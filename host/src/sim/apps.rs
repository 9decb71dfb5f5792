//! Workloads: their controllers and their disruption budgets.

use std::time::Duration;

use itertools::Itertools;

use super::{App, AppKind, SimPod, World};
use crate::model::{
    Budget, Change, Container, Kind, LabelSelector, Labels, Node, Object, ObjectRef, Owner, Pod, RESTARTED_AT,
    Requirements, Uid,
};

const GRACE_PERIOD: Duration = Duration::from_secs(30);

impl World {
    pub(super) fn run_controllers(&mut self) {
        let mut reconciled = Vec::new();
        for index in 0..self.apps.len() {
            let app = &mut self.apps[index];
            let is_settled = app.is_settled();
            app.settled_at = Some((app.replicas, app.budget));
            match app.kind {
                AppKind::DaemonSet | AppKind::Static => self.run_daemon_set(index),
                _ if is_settled => continue,
                AppKind::Deployment | AppKind::Custom => self.run_deployment(index),
                AppKind::StatefulSet => self.run_stateful_set(index),
            }
            reconciled.push(index);
        }
        self.schedule();
        self.run_kubelets();
        for app in 0..self.apps.len() {
            if !self.apps[app].is_settled() || reconciled.contains(&app) {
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
        let uids = if is_new { self.nodes.keys().collect_vec() } else { self.index.dirty_nodes.iter().collect() };
        let nodes = uids.into_iter().filter_map(|uid| Some(&self.nodes.get(uid)?.object));
        let names = nodes.filter(|it| self.apps[app].kind != AppKind::Static || it.is_control_plane()).map(Node::name);
        let without_pod = names.filter(|name| self.pods_on(name).all(|pod| pod.app != app));
        without_pod.map(str::to_owned).collect_vec().iter().for_each(|node| drop(self.create_pod(app, node, node)));
    }

    pub(super) fn create_pod(&mut self, app: usize, suffix: &str, node: &str) -> Uid {
        let App { namespace, name, kind, cpu, restarted_at, origin, .. } = self.apps[app].clone();
        let mut object = Pod { metadata: self.meta(&namespace, format!("{name}-{suffix}")), ..Pod::default() };
        origin.iter().for_each(|origin| origin.shape_pod(&mut object));
        let api_version = if kind == AppKind::Custom { "example.com/v1" } else { "apps/v1" }.to_owned();
        let uid = self.apps[app].id("app").uid;
        let owner = Owner { api_version, kind: kind.to_string(), name, uid, controller: true };
        if let Some(cpu) = cpu {
            let resources = Requirements { requests: Labels::from([("cpu".into(), cpu.into())]).into() };
            object.spec.containers = vec![Container { resources, ..Container::default() }].into();
        }
        object.metadata.owner_references.edit(|owners| owners.push(owner));
        object.metadata.labels.edit(|labels| labels.extend([self.apps[app].label()]));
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
        (object.spec.node_name, object.status.phase) = (node.into(), "Pending".into());
        let uid = object.metadata.uid.clone();
        self.pods.insert(uid.clone(), SimPod { object, app, bound_at: self.now, is_syncing: false });
        self.edit_pod(&uid, |_| {});
        uid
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
            id: ObjectRef {
                name: app.origin.as_ref().map_or(&app.name, |it| &it.budget_name).clone(),
                ..app.id("budget")
            },
            selector: Some(LabelSelector { match_labels: [app.label()].into(), ..LabelSelector::default() }),
            observed: true,
            allowed: healthy.saturating_sub(desired_healthy),
            expected: app.replicas,
            healthy,
            desired_healthy,
            resource_version: self.serial().to_string(),
            ..Budget::default()
        };
        self.apps[index].status = Some(status.clone());
        self.publish(Change::Put(Object::Budget(status.into())));
    }

    pub(super) fn edit_pod(&mut self, uid: &str, edit: impl FnOnce(&mut SimPod)) {
        self.index_pod(uid, false);
        let Some(pod) = self.pods.get_mut(uid) else { return };
        edit(pod);
        let change = Change::Put(Object::Pod(pod.object.clone().into()));
        self.index_pod(uid, true);
        self.publish(change);
    }

    pub fn stop_pod(&mut self, uid: &str) {
        let end = self.now + GRACE_PERIOD;
        if self.pods.get(uid).is_some_and(|pod| !pod.object.is_terminating()) {
            self.edit_pod(uid, |pod| (pod.object.metadata.deletion_timestamp, pod.is_syncing) = (Some(end), false));
        }
    }

    pub(super) fn drop_pod(&mut self, uid: &str) {
        self.index_pod(uid, false);
        if self.pods.remove(uid).is_some() {
            self.publish(Change::Deleted(Kind::Pod, uid.to_owned()));
        }
    }
}
