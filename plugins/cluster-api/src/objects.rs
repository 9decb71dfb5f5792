//! Cluster API's objects in v1beta2, cut down to the fields that the provider reads.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use noderoll_sdk::kube::{Condition, Owner};
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::selector::LabelSelector;
use crate::target::ImmutableSpec;

/// The keys of labels and annotations.
pub mod key {
    pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
    pub const PAUSED: &str = "cluster.x-k8s.io/paused";
    pub const AUTOSCALER_MIN: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
    pub const AUTOSCALER_MAX: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";

    /// The pool that a group was created for.
    pub const OWNER: &str = "noderoll.dev/owner";
    /// The ID of the cluster that a group was created for. Release 0.1 did not set it.
    pub const CLUSTER_ID: &str = "noderoll.dev/cluster";
    /// The revision that a group was created for.
    pub const STAMP: &str = "noderoll.dev/revision";
    /// The labels and taints in a group's template that came from the rollout file.
    pub const CARRIED: &str = "noderoll.dev/carried";
    /// What a MachineSet's Machines were created from, for the fields that the set overwrites.
    pub const EARLIER: &str = "noderoll.dev/earlier-machines";
    /// For in-place updates: the revision that a MachineSet's nodes are being updated to.
    pub const TARGET: &str = "noderoll.dev/target-revision";
    /// For in-place updates: the last revision that all of a MachineSet's nodes reached.
    pub const CURRENT: &str = "noderoll.dev/current-revision";
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Kind {
    #[default]
    MachineDeployment,
    MachineSet,
}

impl Kind {
    pub fn plural(self) -> &'static str {
        match self {
            Self::MachineDeployment => "machinedeployments",
            Self::MachineSet => "machinesets",
        }
    }

    /// Returns the key of the label that carries this kind of object's name on the objects that it owns.
    pub fn name_label(self) -> &'static str {
        match self {
            Self::MachineDeployment => "cluster.x-k8s.io/deployment-name",
            Self::MachineSet => "cluster.x-k8s.io/set-name",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: u64,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub owner_references: Vec<Owner>,
    pub creation_timestamp: Timestamp,
    pub deletion_timestamp: Option<Timestamp>,
    pub managed_fields: Vec<FieldManager>,
}

/// An entry of `managedFields`, cut down to whether its manager sets `spec.replicas`.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct FieldManager {
    pub manager: String,
    #[serde(rename = "fieldsV1")]
    pub fields: ManagedFields,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct ManagedFields {
    #[serde(rename = "f:spec")]
    pub spec: BTreeMap<String, IgnoredAny>,
}

/// An object of any kind.
#[derive(Deserialize)]
pub struct Object {
    pub metadata: Metadata,
}

impl Metadata {
    pub fn is_owned_by(&self, owner: &Self) -> bool {
        self.owner_references.iter().any(|it| it.uid == owner.uid)
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }
}

/// A MachineDeployment or a MachineSet. It displays as its kind and name.
#[derive(Clone, Deserialize)]
pub struct Scalable {
    pub kind: Kind,
    pub metadata: Metadata,
    pub spec: ScalableSpec,
    #[serde(default)]
    pub status: Status,
}

impl Scalable {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    pub fn immutable_spec(&self) -> &ImmutableSpec {
        &self.spec.template.spec.immutable_spec
    }
}

impl fmt::Display for Scalable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.metadata.name)
    }
}

#[derive(Clone, Deserialize)]
pub struct ScalableSpec {
    pub replicas: u32,
    #[serde(default)]
    pub selector: LabelSelector,
    pub template: Template,
    #[serde(default)]
    pub paused: bool,
    #[serde(default)]
    pub rollout: Rollout,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Rollout {
    pub after: Option<Timestamp>,
    pub strategy: RolloutStrategy,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct RolloutStrategy {
    #[serde(rename = "type")]
    pub kind: String,
}

#[derive(Clone, Deserialize)]
pub struct Template {
    #[serde(default)]
    pub metadata: Metadata,
    pub spec: MachineSpec,
}

#[derive(Clone, Deserialize)]
pub struct MachineSpec {
    #[serde(flatten)]
    pub immutable_spec: ImmutableSpec,
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    #[serde(default)]
    pub taints: Vec<Taint>,
    #[serde(default)]
    pub deletion: Deletion,
}

#[derive(Clone, PartialEq, Eq, Deserialize, Serialize)]
pub struct Taint {
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    pub effect: String,
    pub propagation: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Deletion {
    pub node_drain_timeout_seconds: u64,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub conditions: Vec<Condition>,
    pub phase: String,
    /// For a MachineSet: its number of Machines, including those that are being deleted.
    pub replicas: u32,
    pub node_ref: Option<Named>,
    pub failure_domain: Option<String>,
    pub deprecated: DeprecatedStatus,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct DeprecatedStatus {
    pub v1beta1: TerminalFailure,
}

/// A Machine's failure that its provider will not retry. Only providers of the v1beta1 contract report one.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TerminalFailure {
    pub failure_reason: String,
    pub failure_message: String,
}

impl Status {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }
}

#[derive(Clone, Deserialize)]
pub struct Named {
    pub name: String,
}

#[derive(Clone, Deserialize)]
pub struct Machine {
    pub metadata: Metadata,
    pub spec: MachineSpec,
    #[serde(default)]
    pub status: Status,
}

impl Machine {
    /// Returns the instance ID that the host uses: the Machine's name, and the start of its UID because names can be
    /// reused.
    pub fn id(&self) -> String {
        let Metadata { name, uid, .. } = &self.metadata;
        format!("{name}@{}", uid.get(..8).unwrap_or(uid))
    }

    pub fn is_paused(&self) -> bool {
        self.metadata.annotations.contains_key(key::PAUSED)
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Cluster {
    pub metadata: Metadata,
    pub spec: ClusterSpec,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct ClusterSpec {
    pub paused: bool,
    pub topology: Topology,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Topology {
    pub version: Option<String>,
    pub class_ref: Value,
    pub variables: Value,
    pub workers: Workers,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Workers {
    pub machine_deployments: Vec<WorkerTopology>,
}

#[derive(Clone, Deserialize)]
pub struct WorkerTopology {
    pub name: String,
    pub replicas: Option<u32>,
    #[serde(default)]
    pub metadata: Metadata,
    /// The entry's other settings, such as its class and variables.
    #[serde(flatten)]
    pub settings: BTreeMap<String, Value>,
}
