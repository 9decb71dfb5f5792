//! What OpenShift's machine-config daemon does not check: it applies whichever config it is asked for.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::Finding;
use serde_json::Value;

use crate::{CLUSTER, Node};

const API: &str = "/apis/machineconfiguration.openshift.io/v1";
const CURRENT_CONFIG: &str = "machineconfiguration.openshift.io/currentConfig";
const DESIRED_IMAGE: &str = "machineconfiguration.openshift.io/desiredImage";

pub(crate) fn reads() -> [String; 2] {
    ["machineconfigs", "machineconfigpools"].map(|resource| format!("GET {API}/{resource}/*"))
}

/// Why the node must not be asked for the config `name`, if it must not.
pub(crate) fn objection(node: &Node, name: &str) -> Option<String> {
    if node.annotation(DESIRED_IMAGE).is_some() {
        return Some("its OS comes from a layered image, which a config does not change: let OpenShift roll it".into());
    }
    let (own, wanted) = node.annotation(CURRENT_CONFIG).and_then(pool_of).zip(pool_of(name))?;
    (own != wanted)
        .then(|| format!("it is in the MachineConfigPool {own}, not {wanted}: leave it out of the `selector`"))
}

/// Checks that the config exists, and that OpenShift's own controller will not roll the same nodes.
pub(crate) fn preflight(name: &str) -> Result<Vec<Finding>> {
    match check(name) {
        Err(error) if error.kind == ErrorKind::Denied => {
            let message = format!("{name} may not exist, and its MachineConfigPool may not be paused: {error}");
            let remedy = "allow `get` on machineconfigs and machineconfigpools";
            Ok(vec![Finding::warning("missing-permission", message).remedy(remedy)])
        }
        // A cluster without this API runs the daemon alone.
        Err(error) if error.kind == ErrorKind::NotFound => Ok(Vec::new()),
        result => result.map(Vec::from_iter),
    }
}

fn check(name: &str) -> Result<Option<Finding>> {
    if CLUSTER.get_metadata::<Value>(&(API.to_owned() + &path!("/machineconfigs/{}", name)))?.is_none() {
        let finding = Finding::blocker("config-missing", format!("there is no MachineConfig {name}"));
        return Ok(Some(
            finding.remedy("take the name from `oc get machineconfigpool POOL -o yaml`, at spec.configuration"),
        ));
    }
    let Some(pool) = pool_of(name) else { return Ok(None) };
    let found: Option<Value> = CLUSTER.get(&(API.to_owned() + &path!("/machineconfigpools/{}", pool)))?;
    Ok(found.filter(|found| found["spec"]["paused"] != true).map(|_| {
        Finding::blocker("pool-not-paused", format!("OpenShift rolls the MachineConfigPool {pool} by itself"))
            .remedy("set its spec.paused to true")
    }))
}

/// Returns the MachineConfigPool in the name of a config, which is `rendered-POOL-HASH`.
fn pool_of(config: &str) -> Option<&str> {
    Some(config.strip_prefix("rendered-")?.rsplit_once('-')?.0)
}
