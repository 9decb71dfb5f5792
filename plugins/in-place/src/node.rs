//! Nodes, cut down to what an update looks at.

use noderoll_sdk::kube::{Condition, Metadata};
use noderoll_sdk::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::CLUSTER;

/// The annotation that replaces the revision stamp while an update is unfinished, because a half-updated node has no
/// revision.
pub(crate) const UPDATING: &str = "noderoll.dev/updating";

/// A Node of the cluster being rolled.
#[derive(Clone, Debug, Deserialize)]
pub struct Node {
    /// The Node's name, UID, labels and annotations.
    pub metadata: Metadata,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    node_info: Info,
    conditions: Vec<Condition>,
}

/// The Node's `status.nodeInfo`. The kubelet updates these fields together, in one write.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Info {
    #[serde(rename = "bootID")]
    pub boot_id: String,
    pub kernel_version: String,
    pub kubelet_version: String,
}

impl Node {
    /// Lists the nodes that a label selector matches. An empty selector matches all.
    pub fn list(selector: &str) -> Result<Vec<Self>> {
        CLUSTER.list("/api/v1/nodes", selector)
    }

    /// The node of this name, if there is one.
    pub fn get(name: &str) -> Result<Option<Self>> {
        CLUSTER.get(&path!("/api/v1/nodes/{}", name))
    }

    pub(crate) fn info(&self) -> &Info {
        &self.status.node_info
    }

    /// Whether the node reports a boot ID that differs from `boot_id`.
    pub(crate) fn has_booted_since(&self, boot_id: &str) -> bool {
        ![boot_id, ""].contains(&self.info().boot_id.as_str())
    }

    /// Whether the node's `Ready` condition is `False` or `Unknown`.
    pub(crate) fn is_not_ready(&self) -> bool {
        self.status.conditions.iter().any(|condition| condition.kind == "Ready" && !condition.is_true())
    }

    /// Returns an annotation's value. An empty value counts as absent.
    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(crate) fn unlabel(&self, key: &str) -> Result<()> {
        let patch = json!({"metadata": {"uid": self.metadata.uid, "labels": {key: null}}});
        CLUSTER.patch(&path!("/api/v1/nodes/{}", self.metadata.name), &patch)
    }

    /// Sets or removes annotations in one patch. Nothing is written if they already match.
    pub(crate) fn annotate(&self, wanted: &[(&str, Option<&str>)]) -> Result<()> {
        if wanted.iter().all(|&(key, value)| self.annotation(key) == value) {
            return Ok(());
        }
        let annotations: Value = wanted.iter().copied().collect();
        let patch = json!({"metadata": {"uid": self.metadata.uid, "annotations": annotations}});
        CLUSTER.patch(&path!("/api/v1/nodes/{}", self.metadata.name), &patch)
    }
}
