//! Upgrading an EKS cluster's control plane.

use noderoll_managed::control_plane::{Status, wanted_version};
use noderoll_managed::{ControlPlane, Version};
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Pool};
use serde_json::{Value, json};

use super::{Eks, api};

impl ControlPlane for Eks {
    fn cluster_name(&self) -> &str {
        &self.cluster
    }

    fn status(&self) -> Result<Status> {
        let cluster: Value = api::send(&self.request("GET", ""), "cluster")?;
        let addresses = vec![text(&cluster["endpoint"]).replace("https://", "")];
        Ok(Status {
            version: text(&cluster["version"]),
            addresses,
            is_busy: cluster["status"] != "ACTIVE",
            failure: None,
        })
    }

    fn start_upgrade(&self, version: &Version, op: &Operation) -> Result<String> {
        let body = json!({"version": version, "clientRequestToken": op.id});
        Ok(text(&api::send::<Value>(&self.request("POST", "/updates").json(&body), "update")?["id"]))
    }

    fn failure(&self, upgrade: &str) -> Result<Option<String>> {
        let update: Value = api::send(&self.request("GET", &path!("/updates/{}", upgrade)), "update")?;
        let status = update["status"].as_str().filter(|status| matches!(*status, "Failed" | "Cancelled"));
        Ok(status.map(|status| update["errors"][0]["errorMessage"].as_str().unwrap_or(status).to_owned()))
    }
}

impl Eks {
    /// Reports what EKS knows to break under the wanted version, such as a removed API that is still in use.
    pub(super) fn failed_insights(&self, pool: &Pool) -> Result<Vec<Finding>> {
        let Some(version) = wanted_version(pool)? else { return Ok(Vec::new()) };
        if version.admits(&self.status()?.version) {
            return Ok(Vec::new());
        }
        let filter =
            json!({"categories": ["UPGRADE_READINESS"], "kubernetesVersions": [version], "statuses": ["ERROR"]});
        let page = |body: Value| self.request("POST", "/insights").json(&body);
        let next = |token: &str| page(json!({"filter": filter, "nextToken": token}));
        let insights: Vec<Value> = api::list(page(json!({"filter": filter})), "insights", next)?;
        let finding = |it: &Value| {
            let message = format!("EKS reports: {}: {}", text(&it["name"]), text(&it["insightStatus"]["reason"]));
            let command = format!("aws eks describe-insight --cluster-name {} --id {}", self.cluster, text(&it["id"]));
            Finding::blocker("upgrade-insight", message).remedy(format!("see `{command}`"))
        };
        Ok(insights.iter().map(finding).collect())
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
