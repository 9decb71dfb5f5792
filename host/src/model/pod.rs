use serde::{Deserialize, Serialize};

use super::{Condition, Meta, Placement, Shared};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Meta,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSpec {
    pub node_name: String,
    #[serde(flatten)]
    pub placement: Shared<Placement>,
    pub priority: i32,
    #[serde(skip_serializing_if = "Shared::is_default")]
    pub priority_class_name: Shared<String>,
    /// Only those that hold data: claims, `emptyDir`, `hostPath` and `ephemeral`.
    #[serde(skip_serializing_if = "Shared::is_default")]
    pub volumes: Shared<Vec<PodVolume>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodVolume {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub persistent_volume_claim: Option<ClaimSource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub empty_dir: Option<Present>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_path: Option<Present>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ephemeral: Option<Present>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClaimSource {
    pub claim_name: String,
}

/// An object whose fields do not matter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Present {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodStatus {
    pub phase: Shared<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl Pod {
    /// `NAMESPACE/NAME`.
    pub fn name(&self) -> String {
        format!("{}/{}", *self.metadata.namespace, self.metadata.name)
    }

    /// A drain leaves it alone: it belongs to its node, or has ended.
    pub fn stays(&self) -> bool {
        let is_update = self.is_controlled_by("Node") && self.metadata.labels.contains_key("noderoll.dev/update");
        self.is_mirror()
            || is_update
            || self.is_controlled_by("DaemonSet")
            || (self.is_finished() && !self.is_terminating())
    }

    pub fn is_ready(&self) -> bool {
        !self.is_terminating() && Condition::status_of(&self.status.conditions, "Ready") == Some("True")
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn is_mirror(&self) -> bool {
        self.metadata.annotations.contains_key("kubernetes.io/config.mirror")
    }

    pub fn is_controlled_by(&self, kind: &str) -> bool {
        self.metadata.controller().is_some_and(|owner| owner.kind == kind)
    }

    /// The names of its PersistentVolumeClaims.
    pub fn claims(&self) -> impl Iterator<Item = String> {
        self.spec.volumes.iter().filter_map(|volume| match volume {
            PodVolume { persistent_volume_claim: Some(claim), .. } => Some(claim.claim_name.clone()),
            PodVolume { ephemeral: Some(_), name, .. } => Some(format!("{}-{name}", self.metadata.name)),
            _ => None,
        })
    }
}
