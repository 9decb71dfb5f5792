//! Upgrading a GKE cluster's control plane.

use noderoll_managed::control_plane::Status;
use noderoll_managed::{ControlPlane, Version};
use noderoll_sdk::prelude::*;
use serde_json::json;

use super::Gke;
use super::api::{ENDPOINT, send};

impl ControlPlane for Gke {
    fn cluster_name(&self) -> &str {
        &self.cluster
    }

    fn status(&self) -> Result<Status> {
        // The version is read first, so that an upgrade which starts in between is not taken for one that has ended.
        let cluster = self.read_cluster()?;
        let is_busy = self.running_operations()?.iter().any(|it| it.operation_type == "UPGRADE_MASTER");
        Ok(Status { addresses: cluster.addresses(), version: cluster.current_master_version, is_busy, failure: None })
    }

    fn start_upgrade(&self, version: &Version, _: &Operation) -> Result<String> {
        let operation =
            send(&http::post(ENDPOINT, self.path(":updateMaster")).json(&json!({"masterVersion": version})))?;
        Ok(operation["name"].as_str().unwrap_or_default().to_owned())
    }

    fn failure(&self, upgrade: &str) -> Result<Option<String>> {
        let operation = send(&http::get(ENDPOINT, self.location_path() + &path!("/operations/{}", upgrade)))?;
        Ok(operation["error"]["message"].as_str().map(str::to_owned))
    }
}
