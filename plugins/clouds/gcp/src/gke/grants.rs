//! The requests that a pool needs, given its role and strategy.

use noderoll_managed::is_control_plane;
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::PoolSettings;

use super::Gke;
use super::api::ENDPOINT;
use crate::api as compute;
use crate::grants::{creates_groups, deletes_groups};
use crate::location::GROUPS;

pub fn needs(gke: &Gke, pool: &PoolSettings) -> Needs {
    let rule = |method: &str, rest: &str| format!("{method} {}", gke.path(rest));
    let operations = format!("GET {}/operations", gke.location_path());
    let needs = Needs::new().read(ENDPOINT, [rule("GET", ""), operations.clone()]);
    if is_control_plane(pool) {
        return needs.read(ENDPOINT, [format!("{operations}/*")]).write(ENDPOINT, [rule("POST", ":updateMaster")]);
    }
    // Only the node pool tells its zones and the names of its groups.
    let zones = compute::ROOT.to_owned() + &path!("/projects/{}/zones/*", gke.project);
    let on_group = |method: &str, rest: &str| format!("{method} {zones}/{GROUPS}/*{rest}");
    needs
        .write(ENDPOINT, [rule("POST", "/nodePools/*")])
        .write(ENDPOINT, creates_groups(pool).then(|| rule("POST", "/nodePools")))
        .write(ENDPOINT, deletes_groups(pool).then(|| rule("DELETE", "/nodePools/*")))
        .read(
            compute::ENDPOINT,
            [on_group("GET", ""), on_group("GET", "/listErrors"), format!("GET {zones}/operations/*")],
        )
        .read(compute::ENDPOINT, [on_group("POST", "/listManagedInstances")])
        .write(compute::ENDPOINT, ["/createInstances", "/deleteInstances", "/resize"].map(|it| on_group("POST", it)))
}
