//! What the record keeps of the workloads that a drain has disrupted, until they are as ready as they were.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{ObjectRef, Pod, Timestamp, Uid};

/// The allowed skew between the API server's clock, which dates pods to the second, and the runner's.
const CLOCK_SKEW: Duration = Duration::from_secs(2);

/// The workloads that one node's drain has taken pods from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Recovery {
    pub node: String,
    pub since: Timestamp,
    /// By the UID of the pods' controller.
    pub workloads: BTreeMap<Uid, Expected>,
    /// Whether the drain was part of a rollback.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_rollback: bool,
    /// Set once the replacements have failed, and the pods are being brought back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_on: Option<FailedOn>,
}

impl Recovery {
    /// Whether the drain began before the pod was created.
    pub fn began_before(&self, pod: &Pod) -> bool {
        pod.is_created_since(self.since)
    }
}

impl Pod {
    /// Whether it may have been created at or after this time on the runner's clock.
    pub fn is_created_since(&self, time: Timestamp) -> bool {
        self.metadata.creation_timestamp + CLOCK_SKEW >= time
    }
}

/// The recoveries that a pool has stopped waiting for, merged into one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unrecovered {
    /// What its groups were being rolled to.
    #[serde(rename = "aims")]
    pub revisions: BTreeSet<String>,
    pub recovery: Recovery,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Expected {
    /// How many ready pods it had in the whole cluster.
    pub ready: u32,
    /// How many of those were on the node.
    pub moved: u32,
    /// How many of its pods were unschedulable before the pool began, and may be so again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backlog: Option<u32>,
    /// Their `controller-revision-hash`, which only a StatefulSet's pods and the like have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The controller, if it is of a kind that noderoll does not watch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom: Option<CustomController>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CustomController {
    pub api_version: String,
    pub kind: String,
    #[serde(flatten)]
    pub id: ObjectRef,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FailedOn {
    /// The pods failed on new nodes, so no pod is scheduled to those until the workloads have recovered.
    NewNodes,
    OtherNodes,
}

/// A workload that has recovered from a drain.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moved {
    pub ready: u32,
    /// When the newest of its ready pods was created.
    pub newest: Timestamp,
}

/// What a custom controller's own object says about how many pods it wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    /// Its `spec.replicas`, or 0 if it has been deleted.
    Replicas(u32),
    Unstated,
}

/// A Kubernetes Event about a pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodEvent {
    pub reason: String,
    pub message: String,
    pub is_warning: bool,
    /// When it last happened.
    pub time: Timestamp,
}
