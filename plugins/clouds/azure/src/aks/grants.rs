//! The requests that a pool needs, given its role and strategy.

use noderoll_managed::is_control_plane;
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{PoolSettings, Strategy};

use super::Aks;
use crate::arm::ENDPOINT;

pub fn needs(aks: &Aks, pool: &PoolSettings) -> Needs {
    let (cluster, pools) = (aks.address(), aks.agent_pools());
    let needs = Needs::new().read(ENDPOINT, [cluster.rule("GET", ""), pools.rule("GET", "")]);
    if is_control_plane(pool) {
        return needs.write(ENDPOINT, [cluster.rule("PUT", "")]);
    }
    // Only the cluster tells which its node resource group is.
    let sets = path!(
        "GET /subscriptions/{}/resourceGroups/*/providers/Microsoft.Compute/virtualMachineScaleSets",
        aks.subscription
    );
    let deletes = pool.strategy == Strategy::Swap || pool.absent;
    needs
        .read(ENDPOINT, [pools.rule("GET", "/*"), pools.rule("GET", "/*/upgradeProfiles/default")])
        .read(ENDPOINT, [format!("{sets}/*/virtualMachines"), sets])
        .write(ENDPOINT, [pools.rule("PUT", "/*"), pools.rule("POST", "/*/deleteMachines")])
        .write(ENDPOINT, deletes.then(|| pools.rule("DELETE", "/*")))
}
