//! A management cluster: an API server, and controllers that work from a cache and may fall behind.

mod controllers;
mod server;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

pub use controllers::Controller;

pub const DEPLOYMENTS: &str = "machinedeployments";
pub const SETS: &str = "machinesets";
pub const MACHINES: &str = "machines";
pub const PAUSED: &str = "cluster.x-k8s.io/paused";
pub const DELETE_MACHINE: &str = "cluster.x-k8s.io/delete-machine";

/// Objects keyed by their plural resource name, oldest first.
type Store = BTreeMap<String, Vec<Arc<Value>>>;

#[derive(Default)]
pub struct FakeCluster {
    store: Store,
    cache: Store,
    /// The writes that each controller has planned but not yet applied.
    in_flight: BTreeMap<Controller, Vec<Write>>,
    clock: u64,
    rng_state: u64,
    /// The names of all Machines that were created.
    pub created: Vec<String>,
    /// The names of all Machines that were deleted, by anyone.
    pub deleted: Vec<String>,
    /// Whether MachineSets create no Machines, as when a preflight check fails.
    pub is_launching_blocked: bool,
    /// Whether the API server drops `taints` from templates, as in Cluster API 1.11.
    pub drops_taints: bool,
    /// Whether a MachineSet propagates its template's version to existing Machines, as in Cluster API 1.11.
    pub overwrites_versions: bool,
    pub serves_v1beta1_only: bool,
    /// The resources that the caller's role does not cover.
    pub forbidden: Vec<&'static str>,
    /// Controllers that do nothing for now.
    pub stalled: Vec<Controller>,
    /// With a seed, the controllers take a few random steps before each request.
    pub seed: Option<u64>,
}

enum Write {
    Create(&'static str, Value),
    Patch(&'static str, String, Value),
    Delete(&'static str, String),
}

pub fn name(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().to_owned()
}

pub fn infrastructure(name: &str) -> Value {
    json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "MetalMachineTemplate", "name": name})
}

impl FakeCluster {
    pub fn new() -> Self {
        let mut cluster = Self::default();
        cluster.create("clusters", json!({"metadata": {"name": "prod"}, "spec": {}}));
        cluster
    }

    /// Adds a MachineDeployment or MachineSet to the Cluster `prod`, with its Machines.
    pub fn add(&mut self, plural: &str, name: &str, replicas: u32) {
        let labels = json!({"cluster.x-k8s.io/cluster-name": "prod", "pool": name});
        let machine = json!({
            "clusterName": "prod",
            "version": "v1.33.0",
            "bootstrap": {"dataSecretName": "join-1"},
            "infrastructureRef": infrastructure("image-1"),
        });
        let template = json!({"metadata": {"labels": labels}, "spec": machine});
        let selector = json!({"matchLabels": labels});
        let mut spec = json!({"clusterName": "prod", "replicas": replicas, "selector": selector, "template": template});
        if plural == DEPLOYMENTS {
            spec["rollout"] = json!({"strategy": {"type": "OnDelete"}});
        }
        self.create(plural, json!({"metadata": {"name": name, "labels": labels}, "spec": spec}));
        self.settle();
    }

    pub fn all(&self, plural: &str) -> Vec<Value> {
        self.stored(plural).cloned().collect()
    }

    pub fn find(&self, plural: &str, wanted: &str) -> Option<Value> {
        self.stored(plural).find(|object| name(object) == wanted).cloned()
    }

    fn stored(&self, plural: &str) -> impl Iterator<Item = &Value> {
        self.store.get(plural).into_iter().flatten().map(Arc::as_ref)
    }

    /// Returns the names of the Machines, oldest first.
    pub fn machines(&self) -> Vec<String> {
        self.stored(MACHINES).map(name).collect()
    }

    pub fn paused(&self) -> Vec<String> {
        let objects = self.store.keys().flat_map(|plural| self.stored(plural));
        objects.filter(|object| !object["metadata"]["annotations"][PAUSED].is_null()).map(name).collect()
    }

    pub fn annotate(&mut self, plural: &str, name: &str, key: &str, value: Option<&str>) {
        self.patch(plural, name, json!({"metadata": {"annotations": {key: value}}}));
    }

    pub fn scale(&mut self, plural: &str, name: &str, replicas: u32) {
        self.patch(plural, name, json!({"spec": {"replicas": replicas}}));
    }

    pub fn edit_template(&mut self, plural: &str, name: &str, spec: Value) {
        self.patch(plural, name, json!({"spec": {"template": {"spec": spec}}}));
    }

    /// Returns the current time, which advances by one second with each write.
    pub fn now(&self) -> String {
        jiff::Timestamp::from_second(1_800_000_000 + self.clock as i64).unwrap().to_string()
    }

    pub fn create(&mut self, plural: &str, mut object: Value) {
        self.clock += 1;
        let (uid, version) = (format!("{:08x}-0000", self.clock), self.clock.to_string());
        let added = json!({"uid": uid, "resourceVersion": version, "generation": 1, "creationTimestamp": self.now()});
        crate::groups::merge(&mut object, json!({"metadata": added}));
        match plural {
            DEPLOYMENTS => object["kind"] = json!("MachineDeployment"),
            SETS => object["kind"] = json!("MachineSet"),
            MACHINES => self.created.push(name(&object)),
            _ => {}
        }
        self.store.entry(plural.to_owned()).or_default().push(Arc::new(object));
    }

    /// Applies a merge patch. An object that is being deleted is removed once it has no finalizers.
    pub fn patch(&mut self, plural: &str, wanted: &str, patch: Value) {
        let objects = self.store.entry(plural.to_owned()).or_default();
        let Some(object) = objects.iter_mut().find(|object| name(object) == wanted) else { return };
        let before = Arc::clone(object);
        let object = Arc::make_mut(object);
        crate::groups::merge(object, patch);
        if self.drops_taints {
            object.pointer_mut("/spec/template/spec").and_then(Value::as_object_mut).map(|spec| spec.remove("taints"));
        }
        if object["spec"] != before["spec"] {
            object["metadata"]["generation"] = json!(before["metadata"]["generation"].as_u64().unwrap() + 1);
        }
        if *object != *before {
            self.clock += 1;
            object["metadata"]["resourceVersion"] = json!(self.clock.to_string());
        }
        objects.retain(|it| it["metadata"]["deletionTimestamp"].is_null() || !it["metadata"]["finalizers"].is_null());
    }

    pub fn delete(&mut self, plural: &str, name: &str) {
        if self.find(plural, name).is_some_and(|object| object["metadata"]["deletionTimestamp"].is_null()) {
            self.deleted.extend((plural == MACHINES).then(|| name.to_owned()));
            self.patch(plural, name, json!({"metadata": {"deletionTimestamp": self.now()}}));
        }
    }
}
