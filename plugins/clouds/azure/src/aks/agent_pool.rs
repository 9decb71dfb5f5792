//! A node pool as AKS describes it, its VMs, and writing it back with a change.

use noderoll_managed::{NodePool, Phase, Tags, pools};
use noderoll_sdk::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Aks, send};
use crate::arm::{self, ApiError, Arm, Provisioning, Resource, SCALE_SETS};
use crate::vm::{self, Vm};

/// On a user pool that stands in for a system pool while it is empty, which a system pool cannot be.
pub const MODE_TAG: &str = "noderoll-mode";
pub const SYSTEM: &str = "System";
/// What AKS reports and a request must not have. A `nodeImageVersion` in a request would start a rollback.
const REPORTED: [&str; 6] = [
    "currentOrchestratorVersion",
    "eTag",
    "nodeImageVersion",
    "provisioningState",
    "status",
    "virtualMachineNodesStatus",
];

pub struct AgentPool {
    pub resource: Resource,
    pub cluster: Resource,
}

impl Aks {
    pub(super) fn agent_pool(&self, name: &str) -> Result<Option<AgentPool>> {
        let found = self.agent_pools().child(name).read()?.filter(|it| !it.is_deleting());
        found.map(|resource| Ok(AgentPool { resource, cluster: self.read_cluster()? })).transpose()
    }

    pub(super) fn existing_agent_pool(&self, name: &str) -> Result<AgentPool> {
        self.agent_pool(name)?.ok_or_else(|| Error::not_found(format!("the node pool {name} is gone")))
    }
}

/// Returns a pool's properties as a request may have them. Sent back, they start no upgrade.
pub fn writable(properties: &Value) -> Value {
    let mut body = properties.clone();
    if body.is_object() && body["orchestratorVersion"].is_null() {
        body["orchestratorVersion"] = properties["currentOrchestratorVersion"].clone();
    }
    body.as_object_mut()
        .into_iter()
        .for_each(|it| it.retain(|key, it| !it.is_null() && !REPORTED.contains(&key.as_str())));
    body
}

/// Why the last operation on a cluster or a pool has failed, if it has.
pub fn failure(resource: &Resource) -> Option<String> {
    let error = ApiError::read(resource.at("/properties/status/provisioningError"));
    (resource.provisioning() == Provisioning::Failed).then(|| error.to_string())
}

/// The release in the name of a node image, such as `202612.03.0` in `AKSUbuntu-2204gen2containerd-202612.03.0`.
pub fn release(image: &str) -> &str {
    image.rsplit('-').next().unwrap_or_default()
}

impl AgentPool {
    pub fn property(&self, key: &str) -> &Value {
        &self.resource.0["properties"][key]
    }

    pub fn number(&self, key: &str) -> u32 {
        self.property(key).as_u64().and_then(|it| it.try_into().ok()).unwrap_or_default()
    }

    pub fn is_system(&self) -> bool {
        self.property("mode") == SYSTEM
    }

    pub fn is_autoscaled(&self) -> bool {
        self.property("enableAutoScaling") == true
    }

    /// Whether AKS has yet to take all its nodes to the version that it was given. Any write would resume that.
    pub fn has_unfinished_upgrade(&self) -> bool {
        let (wanted, found) = (self.property("orchestratorVersion"), self.property("currentOrchestratorVersion"));
        let differs = wanted.as_str().zip(found.as_str());
        self.resource.text("/properties/provisioningState").starts_with("Upgrading")
            || differs.is_some_and(|(wanted, found)| !noderoll_managed::Version::new(wanted).admits(found))
    }

    pub fn vms(&self, aks: &Aks) -> Result<Vec<Vm>> {
        let nodes = Arm { resource_group: self.cluster.text("/properties/nodeResourceGroup"), ..aks.arm() };
        let is_own = |set: &Resource| set.tag("aks-managed-poolName") == Some(self.name()) && !set.is_deleting();
        let sets: Vec<_> = nodes.all(SCALE_SETS).list()?.into_iter().filter(is_own).collect();
        if sets.is_empty() && self.number("count") > 0 && self.phase() != Phase::Creating {
            return Err(nodes.missing(&format!("scale set of the node pool {} that you may read", self.name())));
        }
        let mut vms = Vec::new();
        for set in sets {
            let request = nodes.one(SCALE_SETS, set.name()).child("virtualMachines").request("GET");
            vms.extend(arm::pages(request.query("$expand", "instanceView"))?.into_iter().map(Vm));
        }
        Ok(vms)
    }

    /// Writes the pool back with these changes, of which a null removes a property. The caller then waits for them.
    ///
    /// The request has to name a `count`. A lower one than the pool has VMs would make AKS choose some to delete.
    pub fn update(&self, aks: &Aks, vms: &[Vm], changes: Value, task: &str) -> Result<Progress> {
        let (name, active, wait) = (self.name(), vm::count_active(vms), pools::wait::<Aks>(task, self.name()));
        if self.has_unfinished_upgrade() {
            return Err(Error::conflict(format!(
                "an upgrade of {name} by AKS is unfinished, and a write would resume it"
            )));
        }
        if self.resource.is_busy() {
            return Ok(wait.into());
        }
        if self.is_autoscaled() && self.number("count") != active && failure(&self.resource).is_none() {
            return Ok(pools::wait::<Aks>("notice the present size of", name).into());
        }
        let mut properties = writable(self.resource.at("/properties"));
        arm::merge(&mut properties, json!({"count": active}));
        arm::merge(&mut properties, changes);
        if properties["mode"] == SYSTEM {
            arm::remove(&mut properties, "/tags", &[MODE_TAG]);
        }
        let request = aks.agent_pools().child(name).request_if_match("PUT", self.resource.text("/properties/eTag"));
        pools::await_service(send(&request.json(&json!({"properties": writable(&properties)}))), wait)
    }
}

impl NodePool for AgentPool {
    const CHOSEN_BY_SERVICE: &[&str] = &["nodeImage"];

    fn name(&self) -> &str {
        self.resource.name()
    }

    fn labels_and_taints(&self) -> [&Value; 2] {
        ["nodeLabels", "nodeTaints"].map(|key| self.property(key))
    }

    fn tags(&self) -> Tags {
        Tags::deserialize(self.property("tags")).unwrap_or_default()
    }

    fn phase(&self) -> Phase {
        match self.resource.provisioning() {
            Provisioning::Creating => Phase::Creating,
            Provisioning::Updating => Phase::Busy,
            Provisioning::Deleting => Phase::Deleting,
            // AKS says `Failed` after any operation, and a pool that has never got its image was not created.
            Provisioning::Failed if self.property("nodeImageVersion").is_null() => {
                Phase::Failed(failure(&self.resource).unwrap_or_default())
            }
            Provisioning::Succeeded | Provisioning::Failed => Phase::Ready,
        }
    }

    fn made_from(&self) -> Value {
        json!({
            "version": self.property("currentOrchestratorVersion"),
            "nodeImage": self.property("nodeImageVersion").as_str().map(release),
            "vmSize": self.property("vmSize"),
            "osSKU": self.property("osSKU"),
        })
    }
}
