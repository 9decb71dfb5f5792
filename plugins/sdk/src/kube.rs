//! Nodes and pods, cut down to the fields that the host passes on.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

/// A Kubernetes Node.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Node {
    /// Its name, labels and so on.
    pub metadata: Metadata,
    /// What was asked of it.
    pub spec: NodeSpec,
    /// What its kubelet reports.
    pub status: NodeStatus,
}

impl Node {
    /// The condition of this type, such as `Ready`.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind)
    }
}

/// A Kubernetes Pod. It displays as `namespace/name`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Pod {
    /// Its name, labels and so on.
    pub metadata: Metadata,
    /// What was asked of it.
    pub spec: PodSpec,
    /// How it is doing.
    pub status: PodStatus,
}

impl Pod {
    /// Whether its `Ready` condition is true.
    pub fn is_ready(&self) -> bool {
        self.status.conditions.iter().any(|condition| condition.kind == "Ready" && condition.is_true())
    }

    /// Whether it is being deleted.
    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether it has succeeded or failed.
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Whether it mirrors one of the kubelet's static pods.
    pub fn is_mirror(&self) -> bool {
        self.metadata.annotations.contains_key("kubernetes.io/config.mirror")
    }

    /// Its owner of this kind, such as `DaemonSet`.
    pub fn owner(&self, kind: &str) -> Option<&Owner> {
        self.metadata.owner_references.iter().find(|owner| owner.kind == kind)
    }
}

impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.metadata.namespace, self.metadata.name)
    }
}

/// An object's `metadata`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Metadata {
    /// May be reused by a later object.
    pub name: String,
    /// Empty for a node.
    pub namespace: String,
    /// Never reused.
    pub uid: String,
    /// All its labels.
    pub labels: BTreeMap<String, String>,
    /// Its annotations of up to 1 KiB.
    pub annotations: BTreeMap<String, String>,
    /// The objects that it belongs to.
    pub owner_references: Vec<Owner>,
    /// What holds up its deletion.
    pub finalizers: Vec<String>,
    /// When it was created.
    pub creation_timestamp: Option<Timestamp>,
    /// Set once it is being deleted.
    pub deletion_timestamp: Option<Timestamp>,
}

impl Metadata {
    /// The value of a label.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }
}

/// An entry of `ownerReferences`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Owner {
    /// Such as `ReplicaSet` or `Job`.
    pub kind: String,
    /// The owner's name.
    pub name: String,
    /// The owner's UID.
    pub uid: String,
    /// Whether this owner manages the object.
    pub controller: Option<bool>,
}

/// An entry of `status.conditions`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Condition {
    /// Its `type`.
    #[serde(rename = "type")]
    pub kind: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// The cause in one word.
    pub reason: Option<String>,
    /// The cause in a sentence.
    pub message: Option<String>,
    /// When the status last changed.
    pub last_transition_time: Option<Timestamp>,
    /// The object's generation that it speaks of, where its controller says so.
    pub observed_generation: Option<u64>,
}

impl Condition {
    /// Whether the status is `True`.
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

/// A node's `spec`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct NodeSpec {
    /// The cloud's name for the machine.
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    /// Whether it is cordoned.
    pub unschedulable: bool,
    /// What keeps pods off it.
    pub taints: Vec<Taint>,
}

/// An entry of a node's `taints`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Taint {
    /// Its key.
    pub key: String,
    /// Its value.
    pub value: Option<String>,
    /// `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
    pub effect: String,
}

/// A node's `status`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeStatus {
    /// `Ready` and others.
    pub conditions: Vec<Condition>,
    /// The quantity of each resource, such as `3920m` or `16Gi`.
    pub allocatable: BTreeMap<String, String>,
    /// `kubeletVersion`, `kernelVersion`, `bootID` and so on.
    pub node_info: Value,
    /// The volumes attached to the machine.
    pub volumes_attached: Vec<Value>,
}

/// A pod's `spec`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct PodSpec {
    /// The node that it is bound to.
    pub node_name: Option<String>,
    /// Labels that its node must have.
    pub node_selector: BTreeMap<String, String>,
    /// Its required `nodeAffinity`.
    pub affinity: Value,
    /// The taints that it tolerates.
    pub tolerations: Vec<Value>,
    /// Its priority as a number.
    pub priority: Option<i32>,
    /// Its priority by name.
    pub priority_class_name: Option<String>,
    /// Each volume's name and kind, and a claim's name.
    pub volumes: Vec<Value>,
}

/// A pod's `status`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PodStatus {
    /// `Pending`, `Running`, `Succeeded`, `Failed` or `Unknown`.
    pub phase: String,
    /// `Ready` and others.
    pub conditions: Vec<Condition>,
}
