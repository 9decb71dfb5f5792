//! Growing a node pool by its count, and deleting single machines from it.

use noderoll_managed::{NodePool, pools};
use noderoll_sdk::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::agent_pool::{AgentPool, MODE_TAG, SYSTEM, failure};
use super::{Aks, send};
use crate::removal::refuse_if_protected;
use crate::vm::{self, Vm};

const PAUSE_AFTER_REFUSAL_SECONDS: u64 = 30;

/// The memo of a resize.
#[derive(Serialize, Deserialize)]
struct Growth {
    /// The pool's ETag when the count was last sent. A pool that has another has been through that operation.
    sent_at: Option<String>,
}

pub fn resize(node_pool: &AgentPool, aks: &Aks, expected: u32, size: u32, memo: &Memo) -> Result<Progress> {
    let (name, vms) = (node_pool.name(), node_pool.vms(aks)?);
    let (found, etag) = (vm::count_active(&vms), node_pool.resource.text("/properties/eTag"));
    let Some(Growth { sent_at }) = memo.read()? else { return begin(node_pool, found, expected, size) };
    if node_pool.resource.is_busy() {
        return Ok(pools::wait::<Aks>("grow", name).into());
    }
    // A VM that has failed counts too. The listing shows why, and the host removes it.
    if found >= size {
        return Ok(Progress::Done);
    }
    let mut changes = if node_pool.tags().contains_key(MODE_TAG) { promotion(node_pool) } else { json!({}) };
    changes["count"] = size.into();
    let sent = match failure(&node_pool.resource).filter(|_| sent_at.is_some_and(|it| it != etag)) {
        Some(why) => Err(Error::new(ErrorKind::NoCapacity, format!("AKS could not grow {name}: {why}"))),
        None if node_pool.is_autoscaled() => Err(autoscaler_is_on(name)),
        None => node_pool.update(aks, &vms, changes, "grow"),
    };
    match sent {
        Ok(Progress::Pending { wait, .. }) => wait.remembering(&Growth { sent_at: Some(etag.to_owned()) }),
        // To fail now, it would have to delete VMs that may have pods already.
        Err(error) if found > expected && error.kind != ErrorKind::Unavailable => {
            Wait::seconds(PAUSE_AFTER_REFUSAL_SECONDS, error.message).remembering(&Growth { sent_at: None })
        }
        sent => sent,
    }
}

fn begin(node_pool: &AgentPool, found: u32, expected: u32, size: u32) -> Result<Progress> {
    let name = node_pool.name();
    if found != expected {
        Err(Error::conflict(format!("{name} has {found} VMs, not {expected}")))
    } else if size < found {
        Err(Error::conflict(format!("at size {size}, AKS would choose one of the {found} VMs of {name} to delete")))
    } else if size == found {
        Ok(Progress::Done)
    } else if node_pool.is_autoscaled() {
        Err(autoscaler_is_on(name))
    } else {
        Progress::remember(&Growth { sent_at: None }, format!("growing {name}"))
    }
}

fn autoscaler_is_on(name: &str) -> Error {
    Error::conflict(format!("AKS does not scale {name} while its autoscaler is on"))
}

/// Follows the deletion to its end, and sends it again if AKS has given it up.
pub fn remove(node_pool: &AgentPool, aks: &Aks, key: &str, memo: &Memo) -> Result<Progress> {
    let (name, vms, is_begun) = (node_pool.name(), node_pool.vms(aks)?, memo.read::<bool>()?.is_some());
    let Some(vm) = vms.iter().find(|vm| vm.key() == key && (is_begun || !vm.is_deleting())) else {
        return if is_begun { Ok(Progress::Done) } else { Err(Error::not_found(format!("{key} has left {name}"))) };
    };
    let machine = vm.text("/properties/osProfile/computerName");
    let wait = pools::wait::<Aks>(&format!("delete {machine} from"), name);
    refuse_if_protected(vm)?;
    if !is_begun {
        return Progress::remember(&true, wait.reason);
    }
    if vm.is_deleting() || node_pool.resource.is_busy() {
        return Ok(wait.into());
    }
    if node_pool.is_system() && vm::count_active(&vms) == 1 {
        return hand_over_system_mode(node_pool, aks, &vms);
    }
    let request = aks.agent_pools().child(name).child("deleteMachines").request("POST");
    pools::await_service(send(&request.json(&json!({"machineNames": [machine]}))), wait)
}

/// Makes a system pool a user pool, so that it can lose its last node. AKS allows that only beside another system pool.
fn hand_over_system_mode(node_pool: &AgentPool, aks: &Aks, vms: &[Vm]) -> Result<Progress> {
    // A copy that the autoscaler has grown has not been promoted yet.
    if let Some(other) =
        pools::members(aks)?.iter().find(|it| it.tags().contains_key(MODE_TAG) && it.number("count") > 0)
    {
        return other.update(aks, &other.vms(aks)?, promotion(other), "make a system pool of");
    }
    let min = node_pool.is_autoscaled().then_some(0);
    let changes = json!({"mode": "User", "minCount": min, "tags": {MODE_TAG: SYSTEM}});
    node_pool.update(aks, vms, changes, "make a user pool of")
}

fn promotion(node_pool: &AgentPool) -> Value {
    json!({"mode": SYSTEM, "minCount": node_pool.is_autoscaled().then(|| node_pool.number("minCount").max(1))})
}
