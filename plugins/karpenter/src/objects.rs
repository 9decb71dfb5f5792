//! The parts of NodePools and NodeClaims that this plugin reads.

use std::collections::BTreeMap;

use noderoll_in_place::CLUSTER;
use noderoll_sdk::prelude::*;
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub const NODE_POOLS: &str = "/apis/karpenter.sh/v1/nodepools";
pub const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
pub const POOL_LABEL: &str = "karpenter.sh/nodepool";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
/// Karpenter's hash of a NodePool's template, and the version of the way in which it is computed.
pub const HASH: &str = "karpenter.sh/nodepool-hash";
pub const HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";

pub type Labels = BTreeMap<String, String>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub uid: String,
    resource_version: String,
    generation: u64,
    deletion_timestamp: Option<String>,
    pub labels: Labels,
    pub annotations: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    conditions: Vec<Condition>,
    #[serde(rename = "providerID")]
    pub provider_id: String,
    pub node_name: String,
    pub allocatable: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    observed_generation: Option<u64>,
}

impl Status {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|it| it.r#type == kind)
    }

    pub fn is(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|it| it.status == "True")
    }
}

#[derive(Deserialize)]
pub struct NodePool {
    pub metadata: Metadata,
    pub spec: Value,
    #[serde(default)]
    pub status: Status,
}

impl NodePool {
    pub fn read(name: &str) -> Result<Option<Self>> {
        CLUSTER.get(&(NODE_POOLS.to_owned() + &path!("/{}", name))).map_err(|mut error| {
            if error.kind == ErrorKind::NotFound {
                error.message =
                    "the cluster has no karpenter.sh/v1 API: check --context, and use Karpenter 1.0 or later".into();
            }
            error
        })
    }

    pub fn existing(name: &str) -> Result<Self> {
        Self::read(name)?.ok_or_else(|| Error::not_found(format!("there is no NodePool {name}")).at("nodePools"))
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn node_class(&self) -> &str {
        self.spec["template"]["spec"]["nodeClassRef"]["name"].as_str().unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    /// Whether Karpenter has seen the present spec, so that the pool's hash and conditions are about that.
    pub fn is_reconciled(&self) -> bool {
        let seen = self.status.condition("Ready").and_then(|it| it.observed_generation);
        self.annotation(HASH).is_some() && seen.is_none_or(|generation| generation >= self.metadata.generation)
    }

    pub fn claims(&self) -> Result<Vec<Claim>> {
        CLUSTER.list(CLAIMS, &format!("{POOL_LABEL}={}", self.name()))
    }

    /// Applies a merge patch, unless the pool has changed since it was read. Karpenter writes to it often, so that passes.
    pub fn patch(&self, annotations: Map<String, Value>, spec: Value) -> Result<()> {
        let metadata = json!({"resourceVersion": self.metadata.resource_version, "annotations": annotations});
        let path = NODE_POOLS.to_owned() + &path!("/{}", self.name());
        CLUSTER.patch(&path, &json!({"metadata": metadata, "spec": spec})).map_err(|mut error| {
            if error.kind == ErrorKind::Conflict {
                error.kind = ErrorKind::Throttled;
            }
            error
        })
    }
}

#[derive(Deserialize)]
pub struct Claim {
    pub metadata: Metadata,
    spec: ClaimSpec,
    #[serde(default)]
    pub status: Status,
}

/// It leaves out the requirements, which list up to 600 instance types.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSpec {
    node_class_ref: Labels,
}

impl Claim {
    pub fn path(name: &str) -> String {
        CLAIMS.to_owned() + &path!("/{}", name)
    }

    pub fn read(name: &str) -> Result<Option<Self>> {
        CLUSTER.get(&Self::path(name))
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.get(key).map(String::as_str)
    }

    pub fn node_class(&self) -> &str {
        self.spec.node_class_ref.get("name").map_or("", String::as_str)
    }

    pub fn is_in(&self, node_pool: &str) -> bool {
        self.label(POOL_LABEL) == Some(node_pool)
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether it has a machine. Karpenter deletes a claim that it finds none for.
    pub fn is_launched(&self) -> bool {
        !self.status.provider_id.is_empty()
    }
}

pub fn is_name(name: &str) -> bool {
    let is_allowed = |it: u8| it.is_ascii_lowercase() || it.is_ascii_digit() || b"-.".contains(&it);
    name.len() <= 253 && name.starts_with(|it: char| it.is_ascii_alphanumeric()) && name.bytes().all(is_allowed)
}
