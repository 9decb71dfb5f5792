//! Adding and deleting a node pool's VMs, each in the managed instance group of its zone.

use noderoll_managed::NodePool;
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Launch, LaunchProgress};
use serde::{Deserialize, Serialize};

use super::node_pool::GkePool;
use crate::location::Address;
use crate::mig::Mig;
use crate::operation::request_id;
use crate::{launch, size};

/// Leaves each step of a resize this many request IDs of its own.
const REQUESTS_PER_STEP: u32 = 1 << 16;
const PAUSE_AFTER_REFUSAL_SECONDS: u64 = 30;

/// Runs `step` in the group of the requested zone. Without such a zone, the smallest group gets one VM, and the host asks
/// for the next.
pub fn launch(
    node_pool: &GkePool,
    request: &Launch,
    step: fn(&Address, u32, &Operation) -> Result<LaunchProgress>,
    op: &Operation,
) -> Result<LaunchProgress> {
    let groups = node_pool.groups()?;
    let in_zone = groups.iter().find(|group| Some(&group.address.location.name) == request.zone.as_ref());
    let count = if in_zone.is_some() || groups.len() == 1 { request.count } else { request.count.min(1) };
    let group = match launch::base_name(&op.memo)? {
        Some(name) => groups.iter().find(|group| group.base_instance_name == name),
        None => in_zone.or(groups.iter().min_by_key(|group| group.target_size)),
    };
    let gone = || Error::conflict(format!("{} has no instance group to launch in", node_pool.name()));
    group.map_or_else(|| Ok(LaunchProgress::refused(gone())), |group| step(&group.address, count, op))
}

pub fn remove(node_pool: &GkePool, vm: &str, op: &Operation) -> Result<Progress> {
    // The cluster autoscaler finds a VM's group in the same way.
    let group = node_pool.groups()?.into_iter().find(|group| vm.starts_with(&format!("{}-", group.name_prefix())));
    let group = group.ok_or_else(|| Error::not_found(format!("{vm} is in no group of {}", node_pool.name())))?;
    size::remove(&group.address, vm, op)
}

/// The memo of a resize, which goes by one VM at a time, so that the zones stay even.
#[derive(Default, Serialize, Deserialize)]
struct Resize {
    done: u32,
    /// How many steps have begun, of which some may have failed.
    begun: u32,
    step: Option<Step>,
}

#[derive(Serialize, Deserialize)]
struct Step {
    zone: String,
    /// The size of that zone's group before the step.
    from: u32,
    memo: Memo,
}

pub fn resize(node_pool: &GkePool, expected: u32, size: u32, op: &Operation) -> Result<Progress> {
    let (name, groups, is_growing) = (node_pool.name(), node_pool.groups_with_members()?, size > expected);
    let mut resize = match op.memo.read()? {
        Some(resize) => resize,
        None => check(name, &groups, expected, size).map(|()| Resize::default())?,
    };
    let reason = format!("Compute Engine to resize {name} to {size}");
    let Some(step) = resize.step.take() else {
        let next = match is_growing {
            true => groups.iter().min_by_key(|group| group.target_size),
            false => groups.iter().find(|group| group.unlaunched().next().is_some()),
        };
        let Some(group) = next.filter(|_| resize.done < size.abs_diff(expected)) else { return Ok(Progress::Done) };
        resize.step =
            Some(Step { zone: group.address.location.name.clone(), from: group.target_size, memo: Memo::default() });
        resize.begun += 1;
        return Progress::remember(&resize, reason);
    };
    let group = groups.iter().find(|group| group.address.location.name == step.zone);
    let group = group.ok_or_else(|| Error::conflict(format!("{name} is no longer in {}", step.zone)))?;
    let mut own = op.clone();
    (own.id, own.memo) = (request_id(op, resize.begun.wrapping_mul(REQUESTS_PER_STEP)), step.memo.clone());
    let to = if size < expected { step.from.saturating_sub(1) } else { step.from + 1 };
    match size::resize(&group.address, step.from, to, &own) {
        Ok(Progress::Done) => Progress::remember(&Resize { done: resize.done + 1, ..resize }, reason),
        Ok(Progress::Pending { wait, memo }) => {
            let memo = if memo == Memo::default() { step.memo.clone() } else { memo };
            wait.remembering(&Resize { step: Some(Step { memo, ..step }), ..resize })
        }
        // To fail now, it would have to undo the earlier steps.
        Err(error) if resize.done > 0 && !matches!(error.kind, ErrorKind::Throttled | ErrorKind::Unavailable) => {
            Wait::seconds(PAUSE_AFTER_REFUSAL_SECONDS, error.message).remembering(&resize)
        }
        Err(error) => Err(error),
    }
}

fn check(name: &str, groups: &[Mig], expected: u32, size: u32) -> Result<()> {
    let found: u32 = groups.iter().map(|group| group.target_size).sum();
    let unlaunched = groups.iter().flat_map(Mig::unlaunched).count() as u32;
    if found != expected || groups.is_empty() {
        Err(Error::conflict(format!("{name} has size {found} in {} zones, and not {expected}", groups.len())))
    } else if size.saturating_add(unlaunched) < found {
        Err(Error::conflict(format!("at size {size}, {name} would lose a VM of Compute Engine's choosing")))
    } else {
        Ok(())
    }
}
