use serde::{Deserialize, Serialize};

use super::{Container, Meta, Placement, PodConditions, Requirements, Resources, Shared};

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
    pub node_name: Shared<String>,
    #[serde(flatten)]
    pub placement: Shared<Placement>,
    pub priority: i32,
    #[serde(skip_serializing_if = "Shared::is_default")]
    pub priority_class_name: Shared<String>,
    /// Only the volumes that hold data: claims, `emptyDir`, `hostPath` and `ephemeral`.
    #[serde(skip_serializing_if = "Shared::is_default")]
    pub volumes: Shared<Vec<PodVolume>>,

    // Plugins are not shown the rest.
    #[serde(skip_serializing)]
    pub containers: Shared<Vec<Container>>,
    #[serde(skip_serializing)]
    pub init_containers: Shared<Vec<Container>>,
    /// The pod-level resources.
    #[serde(skip_serializing)]
    pub resources: Shared<Requirements>,
    #[serde(skip_serializing)]
    pub overhead: Shared<Resources>,
    #[serde(skip_serializing)]
    pub restart_policy: Shared<String>,
    #[serde(skip_serializing)]
    pub termination_grace_period_seconds: i64,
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
#[serde(rename_all = "camelCase", default)]
pub struct PodStatus {
    pub phase: Shared<String>,
    #[serde(skip_serializing_if = "PodConditions::is_empty")]
    pub conditions: PodConditions,

    // Plugins are not shown the rest.
    /// Why its kubelet has rejected or evicted it.
    #[serde(skip_serializing)]
    pub message: Shared<String>,
    /// Where the scheduler is preempting other pods for it.
    #[serde(skip_serializing)]
    pub nominated_node_name: Shared<String>,
    #[serde(skip_serializing)]
    pub init_container_statuses: Shared<Vec<ContainerStatus>>,
    #[serde(skip_serializing)]
    pub container_statuses: Shared<Vec<ContainerStatus>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ContainerStatus {
    pub name: String,
    pub ready: bool,
    pub restart_count: u32,
    pub state: ContainerState,
    pub last_state: ContainerState,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub waiting: Option<StateDetail>,
    pub terminated: Option<StateDetail>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StateDetail {
    pub reason: String,
    pub message: String,
    pub exit_code: i32,
}

impl Pod {
    /// `NAMESPACE/NAME`.
    pub fn name(&self) -> String {
        format!("{}/{}", *self.metadata.namespace, self.metadata.name)
    }

    /// Whether a drain skips the pod, because it belongs to its node or has finished.
    pub fn stays(&self) -> bool {
        let is_update = self.is_controlled_by("Node") && self.metadata.labels.contains_key("noderoll.dev/update");
        self.is_mirror()
            || is_update
            || self.is_controlled_by("DaemonSet")
            || (self.is_finished() && !self.is_terminating())
    }

    pub fn is_ready(&self) -> bool {
        !self.is_terminating() && self.status.conditions.is_true("Ready")
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Whether the pod counts towards its controller's replicas.
    pub fn is_active(&self) -> bool {
        !self.is_finished() && !self.is_terminating()
    }

    pub fn is_unschedulable(&self) -> bool {
        self.is_active() && self.spec.node_name.is_empty() && self.status.conditions.has_reason("Unschedulable")
    }

    pub fn is_preempted(&self) -> bool {
        self.is_terminating() && self.status.conditions.has_reason("PreemptionByScheduler")
    }

    /// Whether its kubelet reports that none of its containers has ever run.
    pub fn has_never_started(&self) -> bool {
        let mut containers = self.status.init_container_statuses.iter().chain(self.status.container_statuses.iter());
        *self.status.phase == "Pending"
            && !self.status.container_statuses.is_empty()
            && containers.all(|it| it.state.waiting.is_some() && it.restart_count == 0)
    }

    /// Whether the pod is meant to end by itself, as a Job's pods are.
    pub fn runs_to_completion(&self) -> bool {
        matches!(self.spec.restart_policy.as_str(), "Never" | "OnFailure")
    }

    /// Returns the pod's effective resource requests, as the scheduler counts them.
    pub fn requests(&self) -> Resources {
        let mut requests = Resources::of_containers(&self.spec.init_containers, &self.spec.containers);
        requests.raise_to(&self.spec.resources.requests);
        requests.add(&self.spec.overhead);
        requests.add(&Resources::one_pod());
        requests
    }

    /// Returns the names of the extended resources that it requests. A name may come more than once.
    pub fn extended_resources(&self) -> impl Iterator<Item = &str> {
        let containers = self.spec.init_containers.iter().chain(self.spec.containers.iter());
        let requests = containers.map(|it| &it.resources.requests);
        requests.chain([&self.spec.resources.requests, &self.spec.overhead]).flat_map(Resources::extended)
    }

    pub fn is_mirror(&self) -> bool {
        self.metadata.annotations.contains_key("kubernetes.io/config.mirror")
    }

    pub fn is_controlled_by(&self, kind: &str) -> bool {
        self.metadata.controller().is_some_and(|owner| owner.kind == kind)
    }

    /// The names of its PersistentVolumeClaims.
    pub fn claims(&self) -> impl Iterator<Item = String> {
        let named = self.spec.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        named.map(|claim| claim.claim_name.clone()).chain(self.ephemeral_claims())
    }

    /// The names of the claims of its generic ephemeral volumes, which are created and deleted with the pod.
    pub fn ephemeral_claims(&self) -> impl Iterator<Item = String> {
        let ephemeral = self.spec.volumes.iter().filter(|volume| volume.ephemeral.is_some());
        ephemeral.map(|volume| format!("{}-{}", self.metadata.name, volume.name))
    }
}
