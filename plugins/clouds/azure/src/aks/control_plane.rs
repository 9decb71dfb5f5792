//! Upgrading an AKS cluster's control plane, and none of its node pools.

use noderoll_managed::control_plane::Status;
use noderoll_managed::{ControlPlane, Version};
use noderoll_sdk::prelude::*;
use serde_json::json;

use super::agent_pool::{AgentPool, failure, writable};
use super::{Aks, send};
use crate::arm::{self, Resource};

/// What AKS reports and a request need not have. The service principal comes without its secret, and would be refused.
const REPORTED: [&str; 10] = [
    "azurePortalFQDN",
    "currentKubernetesVersion",
    "fqdn",
    "maxAgentPools",
    "powerState",
    "privateFQDN",
    "provisioningState",
    "resourceUID",
    "servicePrincipalProfile",
    "status",
];

impl ControlPlane for Aks {
    fn cluster_name(&self) -> &str {
        &self.cluster
    }

    fn status(&self) -> Result<Status> {
        let cluster = self.read_cluster()?;
        let version = cluster.text("/properties/currentKubernetesVersion").to_owned();
        let addresses =
            ["fqdn", "privateFQDN"].map(|key| cluster.text(&format!("/properties/{key}")).to_owned()).into();
        Ok(Status { version, addresses, is_busy: cluster.is_busy(), failure: failure(&cluster) })
    }

    /// Writes the whole cluster back, with each pool at the version that it has. Returns the ETag from before that.
    fn start_upgrade(&self, version: &Version, _: &Operation) -> Result<String> {
        let cluster = self.read_cluster()?;
        refuse_unfinished_upgrades(self, &cluster)?;
        let (etag, mut body) = (cluster.text("/eTag"), cluster.0.clone());
        arm::remove(&mut body, "", &["eTag", "id", "name", "systemData", "type"]);
        arm::remove(&mut body, "/properties", &REPORTED);
        arm::items(&mut body, "/properties/agentPoolProfiles").for_each(|profile| *profile = writable(profile));
        arm::merge(&mut body, json!({"properties": {"kubernetesVersion": version}}));
        send(&self.address().request_if_match("PUT", etag).json(&body)).map(|()| etag.to_owned())
    }

    fn failure(&self, etag_before: &str) -> Result<Option<String>> {
        let cluster = self.read_cluster()?;
        Ok(failure(&cluster).filter(|_| etag_before.is_empty() || cluster.text("/eTag") != etag_before))
    }
}

/// A write of the cluster is one of each pool too, and would make AKS go on draining such a pool.
fn refuse_unfinished_upgrades(aks: &Aks, cluster: &Resource) -> Result<()> {
    let mut pools =
        aks.agent_pools().list()?.into_iter().map(|resource| AgentPool { resource, cluster: cluster.clone() });
    pools.find(AgentPool::has_unfinished_upgrade).map_or(Ok(()), |pool| {
        Err(Error::failed(format!(
            "an upgrade of {} by AKS is unfinished: let AKS finish it first",
            pool.resource.name()
        )))
    })
}
