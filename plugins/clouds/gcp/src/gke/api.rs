//! A client for the Kubernetes Engine API.

use noderoll_sdk::http::Request;
use noderoll_sdk::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use super::Gke;

pub const ENDPOINT: &str = "gcp/container";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    pub current_master_version: String,
    #[serde(default)]
    pub node_pools: Vec<Value>,
    #[serde(default)]
    endpoint: String,
    #[serde(default)]
    control_plane_endpoints_config: Value,
}

impl Cluster {
    pub fn addresses(&self) -> Vec<String> {
        let pointers =
            ["/dnsEndpointConfig/endpoint", "/ipEndpointsConfig/publicEndpoint", "/ipEndpointsConfig/privateEndpoint"];
        let others = pointers.into_iter().filter_map(|it| self.control_plane_endpoints_config.pointer(it)?.as_str());
        others.chain([self.endpoint.as_str()]).map(str::to_owned).collect()
    }
}

/// One of GKE's operations on a cluster.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Running {
    pub operation_type: String,
    status: String,
    pub target_link: String,
}

impl Gke {
    pub(super) fn location_path(&self) -> String {
        path!("/v1/projects/{}/locations/{}", self.project, self.location)
    }

    /// The cluster's path, followed by `rest`.
    pub(super) fn path(&self, rest: &str) -> String {
        self.location_path() + &path!("/clusters/{}", self.cluster) + rest
    }

    pub(super) fn read_cluster(&self) -> Result<Cluster> {
        Ok(serde_json::from_value(send(&http::get(ENDPOINT, self.path("")))?)?)
    }

    /// The operations on the cluster and its node pools that have not ended.
    pub(super) fn running_operations(&self) -> Result<Vec<Running>> {
        let reply = send(&http::get(ENDPOINT, self.location_path() + "/operations"))?;
        let mut all = Option::<Vec<Running>>::deserialize(&reply["operations"])?.unwrap_or_default();
        all.retain(|it| it.status != "DONE" && crate::api::name_in(&it.target_link, "clusters") == Some(&self.cluster));
        Ok(all)
    }
}

pub fn send(request: &Request) -> Result<Value> {
    let response = request.send_unchecked()?;
    if response.is_success() {
        return response.json();
    }
    let (mut error, reply) = (response.error(), response.json::<Value>().unwrap_or_default());
    let is_busy =
        ["incompatible operation", "try again"].iter().any(|words| error.message.to_lowercase().contains(words));
    error.kind = match reply["error"]["status"].as_str().unwrap_or_default() {
        "FAILED_PRECONDITION" if is_busy => ErrorKind::Throttled,
        // The next read shows the node pool that an earlier request has created.
        "ALREADY_EXISTS" | "ABORTED" => ErrorKind::Throttled,
        "FAILED_PRECONDITION" | "INVALID_ARGUMENT" => ErrorKind::Failed,
        _ => error.kind,
    };
    let remedy = if error.kind == ErrorKind::Denied { " (docs/plugins/gke.md lists the permissions)" } else { "" };
    error.message = format!("GKE answered {error}{remedy}");
    Err(error)
}
