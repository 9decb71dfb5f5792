//! Adding VMs to an availability set, by count or up to a size. Both choose free names, and then do the same.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{LaunchProgress, Pool};
use serde::{Deserialize, Serialize};

use super::AvailabilitySet;
use super::factory::Factory;
use crate::arm::{NICS, Resource, VMS};
use crate::creation::{MAX_LAUNCH, Plan};
use crate::removal::VmSet;
use crate::vm;

const MOST_VMS: u32 = 200;

/// The memo of a resize.
#[derive(Serialize, Deserialize)]
struct Resize {
    /// The size that was first asked for. Release 0.1 did not store it.
    size: Option<u32>,
    #[serde(flatten)]
    plan: Plan,
}

pub fn launch(set: AvailabilitySet<'_>, pool: &Pool, count: u32, op: &Operation) -> Result<LaunchProgress> {
    if let Some(plan) = op.memo.read()? {
        return advance_launch(&Factory::new(set, pool, op)?, plan);
    }
    let vms = set.arm.all(VMS).list()?;
    match MOST_VMS.saturating_sub(size_of_set(set, &vms)) {
        0 => Ok(LaunchProgress::refused(full())),
        room => {
            let plan = plan(set, &vms, count.min(room).min(MAX_LAUNCH))?;
            LaunchProgress::remember(&plan, Wait::seconds(0, reason(set)))
        }
    }
}

pub fn cancel_launch(set: AvailabilitySet<'_>, pool: &Pool, op: &Operation) -> Result<LaunchProgress> {
    let Some(mut plan) = op.memo.read::<Plan>()? else { return Ok(LaunchProgress::launched(Vec::new())) };
    plan.cancel();
    advance_launch(&Factory::new(set, pool, op)?, plan)
}

fn advance_launch(factory: &Factory<'_>, mut plan: Plan) -> Result<LaunchProgress> {
    match plan.advance(factory)? {
        Some(wait) => LaunchProgress::remember(&plan, wait),
        None => Ok(plan.launched(factory)),
    }
}

/// Grows the set. If the host lowers `size` in a repetition, no more VMs are requested.
pub fn resize(set: AvailabilitySet<'_>, pool: &Pool, expected: u32, size: u32, op: &Operation) -> Result<Progress> {
    let Some(Resize { size: asked, mut plan }) = op.memo.read()? else { return begin_resize(set, expected, size) };
    let is_over = match asked {
        Some(asked) => size < asked,
        None => plan.refusal().is_some() || size <= vm::count_active(&set.vms()?),
    };
    if is_over {
        plan.cancel();
    }
    let wait = plan.advance(&Factory::new(set, pool, op)?)?;
    // A resize names no VMs, and the memo has no room for 200 of them.
    plan.created.clear();
    match (wait, plan.refusal()) {
        (Some(wait), _) => wait.remembering(&Resize { size: asked.or(Some(size)), plan }),
        (None, None) => Ok(Progress::Done),
        // Only these two kinds make the host give up a resize that may have added VMs.
        (None, Some(Error { kind: ErrorKind::Failed | ErrorKind::Denied, message, .. })) => Err(Error::failed(message)),
        (None, Some(error)) => Err(Error::new(ErrorKind::NoCapacity, error.message)),
    }
}

fn begin_resize(set: AvailabilitySet<'_>, expected: u32, size: u32) -> Result<Progress> {
    let (name, vms) = (&set.names.name, set.arm.all(VMS).list()?);
    let found = size_of_set(set, &vms);
    if found != expected {
        Err(Error::conflict(format!("{name} has {found} VMs, not {expected}")))
    } else if size < found {
        Err(Error::conflict(format!("at size {size}, {name} would lose one of its {found} VMs")))
    } else if size > MOST_VMS {
        Err(full())
    } else {
        Progress::remember(&Resize { size: Some(size), plan: plan(set, &vms, size - found)? }, reason(set))
    }
}

fn plan(set: AvailabilitySet<'_>, vms: &[Resource], count: u32) -> Result<Plan> {
    Ok(Plan::new(set.names.free_indexes(vms, &set.arm.all(NICS).list()?).take(count as usize).collect()))
}

fn size_of_set(set: AvailabilitySet<'_>, vms: &[Resource]) -> u32 {
    vms.iter().filter(|vm| set.has(vm) && !vm.is_deleting()).count() as u32
}

fn full() -> Error {
    let message = format!("an availability set holds {MOST_VMS} VMs at most: lower `maxSurge` or `size`");
    Error::new(ErrorKind::NoCapacity, message)
}

fn reason(set: AvailabilitySet<'_>) -> String {
    format!("adding VMs to {}", set.names.name)
}
