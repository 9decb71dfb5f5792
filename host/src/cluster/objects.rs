//! Converts Kubernetes API objects to the model. Fields that are not declared here are skipped during parsing.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::model::{
    self, Condition, LabelSelector, Labels, Meta, Node, NodeSelector, Object, ObjectRef, Owner, Placement, Pod,
    PodVolume, Shape, Timestamp, Uid, Workload,
};

const MAX_ANNOTATION_LEN: usize = 1024;
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub const RECORD_KEY: &str = "record.json";
pub const REQUESTS_KEY: &str = "orders.json";

pub trait Watched: DeserializeOwned + Send + 'static {
    fn into_object(self) -> Object;
}

pub type LeaseObject = Resource<LeaseSpec>;
pub type Budget = Resource<BudgetSpec, BudgetStatus>;
pub type Deployment = Resource<DeploymentSpec>;
pub type ReplicaSet = Resource<ReplicaSetSpec>;
pub type StatefulSet = Resource<StatefulSetSpec>;
pub type DaemonSet = Resource<DaemonSetSpec>;
pub type Volume = Resource<VolumeSpec>;

/// Declares structs for parts of API objects. The API omits empty fields, so every field has a default.
macro_rules! parts {
    ($($name:ident { $($field:ident: $kind:ty),* $(,)? })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        pub struct $name { $(pub $field: $kind),* }
    )*};
}
pub(super) use parts;

parts! {
    Header { namespace: String, name: String, uid: Uid, resource_version: String, generation: i64, owner_references: Vec<Owner> }
    BudgetSpec { selector: Option<LabelSelector>, unhealthy_pod_eviction_policy: String }
    BudgetStatus {
        observed_generation: i64, disruptions_allowed: i32, expected_pods: i32, current_healthy: i32, desired_healthy: i32,
        conditions: Vec<Condition>,
    }
    DeploymentSpec { replicas: u32, paused: bool, strategy: Strategy, template: AnnotatedTemplate }
    Strategy { r#type: String, rolling_update: RollingUpdate }
    RollingUpdate { max_surge: IntOrString, max_unavailable: IntOrString }
    AnnotatedTemplate { metadata: Annotated }
    Annotated { annotations: Labels }
    ReplicaSetSpec { replicas: u32 }
    StatefulSetSpec { replicas: u32, pod_management_policy: String }
    DaemonSetSpec { template: PlacedTemplate }
    PlacedTemplate { spec: Placement }
    VolumeSpec {
        access_modes: Vec<String>, claim_ref: Option<Header>, csi: Option<Csi>,
        local: Option<IgnoredAny>, host_path: Option<IgnoredAny>, node_affinity: VolumeAffinity,
    }
    Csi { driver: String, volume_handle: String }
    VolumeAffinity { required: Option<NodeSelector> }
    LeaseSpec { holder_identity: String, renew_time: Timestamp, lease_duration_seconds: u32 }
}

#[derive(Clone, Deserialize)]
pub struct ConfigMap {
    pub metadata: Meta,
    #[serde(default)]
    pub data: Labels,
}

/// Any object, with only its metadata parsed.
#[derive(Deserialize)]
pub struct Stamp {
    pub metadata: Header,
}

#[derive(Deserialize)]
pub struct Resource<Spec, Status = IgnoredAny> {
    pub metadata: Header,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    status: Status,
}

/// Parses an object as `kubectl get` prints it, and trims it like a watched object. Returns `None` for a kind that
/// plugins are not shown.
pub fn read_object(object: serde_json::Value) -> serde_json::Result<Option<Object>> {
    fn read<T: Watched>(object: serde_json::Value) -> serde_json::Result<Option<Object>> {
        Ok(Some(serde_json::from_value::<T>(object)?.into_object()))
    }
    match object["kind"].as_str() {
        Some("Node") => read::<Node>(object),
        Some("Pod") => read::<Pod>(object),
        Some("DaemonSet") => read::<DaemonSet>(object),
        Some(_) if object["apiVersion"].is_string() => Ok(None),
        _ => Err(serde::de::Error::custom("it has no `apiVersion` and `kind`")),
    }
}

pub fn trim_node(mut node: Node) -> Node {
    trim_annotations(&mut node.metadata);
    node
}

pub fn trim_pod(mut pod: Pod) -> Pod {
    trim_annotations(&mut pod.metadata);
    pod.metadata.resource_version = String::new();
    let holds_data = |it: &PodVolume| {
        it.persistent_volume_claim.is_some()
            || it.empty_dir.is_some()
            || it.host_path.is_some()
            || it.ephemeral.is_some()
    };
    pod.spec.volumes =
        pod.spec.volumes.iter().filter(|it| holds_data(it)).cloned().collect::<Box<_>>().into_vec().into();
    if pod.is_ready() {
        (pod.status.container_statuses, pod.status.init_container_statuses) = Default::default();
    }
    pod
}

fn trim_annotations(meta: &mut Meta) {
    let is_ours = |key: &str| key.contains("noderoll.dev/");
    let should_save =
        |key: &str, value: &str| is_ours(key) || (value.len() <= MAX_ANNOTATION_LEN && key != LAST_APPLIED);
    if !meta.annotations.iter().all(|(key, value)| should_save(key, value)) {
        meta.annotations.edit(|annotations| annotations.retain(|key, value| should_save(key, value)));
    }
}

impl Header {
    fn id(&self) -> ObjectRef {
        ObjectRef { namespace: self.namespace.clone(), name: self.name.clone(), uid: self.uid.clone() }
    }

    pub(super) fn into_workload(self, shape: Shape) -> Object {
        let owner = self.owner_references.iter().find(|owner| owner.controller).map(|owner| owner.uid.clone());
        Object::Workload(Box::new(Workload { id: self.id(), resource_version: self.resource_version, owner, shape }))
    }
}

impl Watched for Node {
    fn into_object(self) -> Object {
        Object::Node(Box::new(trim_node(self)))
    }
}

impl Watched for Pod {
    fn into_object(self) -> Object {
        Object::Pod(trim_pod(self).into())
    }
}

impl Watched for Budget {
    fn into_object(self) -> Object {
        let Self { metadata, spec, status } = self;
        let count = |count: i32| count.max(0).unsigned_abs();
        let is_custom =
            |owner: &&Owner| owner.api_version.split_once('/').is_some_and(|(group, _)| group.contains('.'));
        let sync_failure = status.conditions.iter().find(|condition| *condition.reason == "SyncFailed");
        Object::Budget(Box::new(model::Budget {
            id: metadata.id(),
            operator: metadata.owner_references.iter().find(is_custom).map(|it| format!("{} {}", it.kind, it.name)),
            sync_failure: sync_failure.map(|condition| condition.message.to_string()),
            resource_version: metadata.resource_version,
            selector: spec.selector,
            observed: status.observed_generation >= metadata.generation,
            allowed: count(status.disruptions_allowed),
            expected: count(status.expected_pods),
            healthy: count(status.current_healthy),
            desired_healthy: count(status.desired_healthy),
            lets_unhealthy_go: spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        }))
    }
}

impl Watched for Deployment {
    fn into_object(mut self) -> Object {
        self.metadata.into_workload(Shape::Deployment(model::Deployment {
            replicas: self.spec.replicas,
            paused: self.spec.paused,
            max_unavailable: self.spec.strategy.max_unavailable(self.spec.replicas),
            restarted_at: self.spec.template.metadata.annotations.remove(model::RESTARTED_AT),
        }))
    }
}

impl Strategy {
    /// Resolves `maxUnavailable` to a number of pods as the Deployment controller does: `maxSurge` rounds up,
    /// `maxUnavailable` rounds down, and if both are 0 then one pod may be unavailable.
    fn max_unavailable(&self, replicas: u32) -> u32 {
        let hundredths = |amount: &IntOrString| match amount {
            IntOrString::Int(pods) => i64::from(*pods) * 100,
            IntOrString::String(text) => {
                text.trim_end_matches('%').parse::<i32>().map_or(0, i64::from) * i64::from(replicas)
            }
        };
        let RollingUpdate { max_surge, max_unavailable } = &self.rolling_update;
        let unavailable = (hundredths(max_unavailable) / 100).max((hundredths(max_surge) == 0).into());
        if self.r#type == "Recreate" { replicas } else { unavailable.try_into().unwrap_or(replicas) }
    }
}

impl Watched for ReplicaSet {
    fn into_object(self) -> Object {
        self.metadata.into_workload(Shape::ReplicaSet { replicas: self.spec.replicas })
    }
}

impl Watched for StatefulSet {
    fn into_object(self) -> Object {
        let is_ordered = self.spec.pod_management_policy != "Parallel";
        self.metadata.into_workload(Shape::StatefulSet { replicas: self.spec.replicas, is_ordered })
    }
}

impl Watched for DaemonSet {
    fn into_object(self) -> Object {
        self.metadata.into_workload(Shape::DaemonSet(self.spec.template.spec))
    }
}

impl Watched for Volume {
    fn into_object(self) -> Object {
        let Self { metadata, spec, .. } = self;
        let names_a_host = spec.node_affinity.required.iter().flat_map(NodeSelector::hosts).next().is_some();
        Object::Volume(Box::new(model::Volume {
            id: metadata.id(),
            claim: spec.claim_ref.map(|claim| claim.id()),
            attached_as: spec.csi.map(|csi| format!("kubernetes.io/csi/{}^{}", csi.driver, csi.volume_handle)),
            node_local: spec.local.is_some() || spec.host_path.is_some() || names_a_host,
            affinity: spec.node_affinity.required,
            single_node: !spec.access_modes.iter().any(|mode| mode.ends_with("Many")),
        }))
    }
}
