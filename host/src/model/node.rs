use serde::{Deserialize, Serialize};

use super::{Condition, Labels, Meta, NodeRef, ObjectRef, Timestamp};
use crate::spec::Version;

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const KARPENTER_LABEL: &str = "karpenter.sh/nodepool";

/// Whether the label says where a node is, as its zone does. Storage drivers have such labels of their own.
pub fn is_topology_label(key: &str) -> bool {
    key.starts_with("topology.") || key.starts_with("failure-domain.")
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Meta,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    #[serde(rename = "providerID", skip_serializing_if = "String::is_empty")]
    pub provider_id: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unschedulable: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
}

/// A taint with all its fields, because a patch writes the whole list back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Taint {
    pub key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    pub effect: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_added: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeStatus {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub allocatable: Labels,
    pub node_info: NodeInfo,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub volumes_attached: Vec<AttachedVolume>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeInfo {
    #[serde(rename = "systemUUID")]
    pub system_uuid: String,
    #[serde(rename = "bootID")]
    pub boot_id: String,
    pub kernel_version: String,
    pub kubelet_version: String,
    pub os_image: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AttachedVolume {
    pub name: String,
}

/// A change to a Node that applies only if the Node is still at `resource_version`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodePatch {
    pub node: ObjectRef,
    pub resource_version: String,
    pub unschedulable: Option<bool>,
    /// The whole new list.
    pub taints: Option<Vec<Taint>>,
    /// A value of `None` removes the key.
    pub labels: Vec<(String, Option<String>)>,
    pub annotations: Vec<(String, Option<String>)>,
}

impl NodePatch {
    /// Whether it would change nothing.
    pub fn is_empty(&self) -> bool {
        self.unschedulable.is_none() && self.taints.is_none() && self.labels.is_empty() && self.annotations.is_empty()
    }
}

impl Node {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// The keys by which an instance may refer to it.
    pub fn keys(&self) -> impl Iterator<Item = NodeRef> {
        let keys = [
            NodeRef::new(NodeRef::ProviderId, &self.spec.provider_id),
            NodeRef::new(NodeRef::SystemUuid, &self.status.node_info.system_uuid),
            NodeRef::new(NodeRef::Uid, &self.metadata.uid),
        ];
        keys.into_iter().filter(|key| *key != NodeRef::Unknown)
    }

    pub fn is_ready(&self) -> bool {
        Condition::status_of(&self.status.conditions, "Ready") == Some("True")
    }

    /// When its readiness last changed.
    pub fn ready_transition(&self) -> Option<Timestamp> {
        self.status.conditions.iter().find(|condition| *condition.kind == "Ready")?.last_transition_time
    }

    /// Whether its kubelet has stopped reporting. No pod on it will then be confirmed as stopped.
    pub fn is_unreachable(&self) -> bool {
        Condition::status_of(&self.status.conditions, "Ready") == Some("Unknown")
    }

    pub fn kubelet(&self) -> Option<Version> {
        self.status.node_info.kubelet_version.parse().ok()
    }

    pub fn is_karpenters(&self) -> bool {
        self.metadata.labels.contains_key(KARPENTER_LABEL)
    }

    pub fn is_control_plane(&self) -> bool {
        ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"]
            .iter()
            .any(|label| self.metadata.labels.contains_key(*label))
    }
}
