//! The API server: preconditions, evictions and watches.

use std::collections::BTreeMap;

use super::{AppKind, Mutation, World};
use crate::{
    model::{ApiErrorKind, Change, ClusterError, Kind, Labels, NodePatch, Object, ObjectRef, Timestamp},
    ports::{ClusterResult, Versioned},
};

impl World {
    /// Returns the initial list with which a new watch begins.
    pub fn snapshot(&self) -> Vec<Change> {
        if self.is_api_server_down {
            return Kind::ALL.map(|kind| Change::Lost(kind, unreachable_error())).into();
        }
        let nodes = self.nodes.values().map(|node| Object::Node(Box::new(node.object.clone())));
        let pods = self.pods.values().map(|pod| Object::Pod(pod.object.clone().into()));
        let budgets = self.apps.iter().filter_map(|app| app.status.clone()).map(|it| Object::Budget(it.into()));
        let workloads = self
            .apps
            .iter()
            .filter(|app| !matches!(app.kind, AppKind::Static | AppKind::Custom))
            .map(|app| Object::Workload(app.workload().into()));
        let mut all: BTreeMap<Kind, Vec<Object>> = Kind::ALL.map(|kind| (kind, Vec::new())).into();
        nodes
            .chain(pods)
            .chain(budgets)
            .chain(workloads)
            .for_each(|object| all.entry(object.kind()).or_default().push(object));
        all.into_iter().map(|(kind, objects)| Change::Listed(kind, objects)).collect()
    }

    pub fn set_api_server_down(&mut self, is_api_server_down: bool) {
        self.is_api_server_down = is_api_server_down;
        for change in self.snapshot() {
            self.watchers.retain(|watcher| watcher.send((self.now, change.clone())).is_ok());
        }
    }

    pub fn check_patch(&self, patch: &NodePatch) -> ClusterResult<()> {
        self.check_node(&patch.node)?;
        if self.nodes[&patch.node.uid].object.metadata.resource_version != patch.resource_version {
            return Err(ClusterError::new(ApiErrorKind::Conflict, "the Node has been modified"));
        }
        match self.api_faults.denies_node_patches {
            true => Err(ClusterError::new(ApiErrorKind::Admission, "an admission policy has denied the request")),
            false => Ok(()),
        }
    }

    pub fn patch_node(&mut self, patch: &NodePatch) -> ClusterResult<()> {
        self.check_patch(patch)?;
        self.report(Mutation::Patch(patch));
        self.edit_node(&patch.node.uid, |node| {
            node.spec.unschedulable = patch.unschedulable.unwrap_or(node.spec.unschedulable);
            patch.taints.iter().for_each(|taints| node.spec.taints.clone_from(taints));
            node.metadata.labels.edit(|labels| merge(labels, &patch.labels));
            node.metadata.annotations.edit(|annotations| merge(annotations, &patch.annotations));
        });
        Ok(())
    }

    pub fn delete_node(&mut self, node: &ObjectRef) -> ClusterResult<()> {
        self.check_node(node)?;
        self.report(Mutation::DeleteNode(&node.uid));
        self.drop_node(&node.uid);
        Ok(())
    }

    pub fn evict(&mut self, id: &ObjectRef, has_no_grace: bool) -> ClusterResult<()> {
        self.check_pod(id)?;
        let pod = &self.pods[&id.uid];
        let is_exempt = pod.object.is_terminating() || *pod.object.status.phase == "Pending";
        if let Some(budget) = self.apps[pod.app].status.as_ref().filter(|_| !is_exempt) {
            let is_spare =
                !pod.object.is_ready() && budget.desired_healthy > 0 && budget.healthy >= budget.desired_healthy;
            if budget.allowed == 0 && !is_spare {
                return Err(ClusterError::new(
                    ApiErrorKind::TooManyRequests,
                    "it would violate the pod's disruption budget",
                ));
            }
        }
        self.report(if has_no_grace { Mutation::EvictWithoutGrace(&id.uid) } else { Mutation::Evict(&id.uid) });
        if has_no_grace {
            self.drop_pod(&id.uid)
        } else {
            self.stop_pod(&id.uid)
        }
        Ok(())
    }

    pub fn delete_pod(&mut self, id: &ObjectRef) -> ClusterResult<()> {
        self.check_pod(id)?;
        self.report(Mutation::DeletePod(&id.uid));
        self.stop_pod(&id.uid);
        Ok(())
    }

    pub fn restart(&mut self, id: &ObjectRef, version: &str, now: Timestamp) -> ClusterResult<()> {
        let found =
            self.apps.iter_mut().find(|app| app.id("app").uid == id.uid && app.workload().resource_version == version);
        let app = found.ok_or_else(|| ClusterError::new(ApiErrorKind::Conflict, "the Deployment has been modified"))?;
        (app.restarted_at, app.settled_at) = (Some(now.to_string()), None);
        let change = Change::Put(Object::Workload(app.workload().into()));
        self.count("rolling restart");
        self.publish(change);
        Ok(())
    }

    fn check_node(&self, node: &ObjectRef) -> ClusterResult<()> {
        same_object(node, self.node_named(&node.name).map(|found| &found.object.metadata.uid))
    }

    fn check_pod(&self, pod: &ObjectRef) -> ClusterResult<()> {
        let with_same_name = || self.pods.values().find(|found| found.object.metadata.name == pod.name);
        same_object(pod, self.pods.get(&pod.uid).or_else(with_same_name).map(|found| &found.object.metadata.uid))
    }
}

pub fn unreachable_error() -> ClusterError {
    ClusterError::new(ApiErrorKind::Unavailable, "cannot reach the cluster")
}

/// Creates the entry, or replaces exactly the expected version.
pub fn put<T>(
    objects: &mut BTreeMap<String, Versioned<T>>,
    name: &str,
    new: Versioned<T>,
    expected: Option<&str>,
) -> ClusterResult<String> {
    match objects.get(name).map(|old| old.version.as_str()) {
        found if found == expected => {}
        Some(_) => return Err(ClusterError::new(ApiErrorKind::Conflict, format!("{name} has been modified"))),
        None => return Err(ClusterError::new(ApiErrorKind::NotFound, format!("{name} does not exist"))),
    }
    let version = new.version.clone();
    objects.insert(name.to_owned(), new);
    Ok(version)
}

fn same_object(wanted: &ObjectRef, found: Option<&String>) -> ClusterResult<()> {
    match found {
        Some(uid) if *uid == wanted.uid => Ok(()),
        Some(_) => Err(ClusterError::new(ApiErrorKind::Conflict, format!("{wanted} has another UID"))),
        None => Err(ClusterError::new(ApiErrorKind::NotFound, format!("{wanted} does not exist"))),
    }
}

fn merge(map: &mut Labels, changes: &[(String, Option<String>)]) {
    for (key, value) in changes {
        match value {
            Some(value) => map.insert(key.clone(), value.clone()),
            None => map.remove(key),
        };
    }
}
