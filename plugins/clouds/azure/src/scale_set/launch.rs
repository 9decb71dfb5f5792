//! Adding VMs to a Flexible scale set by name and zone, which raises its capacity without naming it.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Launch, LaunchProgress, Pool};
use serde::{Deserialize, Serialize};

use super::vm_body::VmBody;
use super::{ScaleSet, hash, model};
use crate::arm::{Arm, short_wait};
use crate::config::Azure;
use crate::creation::{MAX_LAUNCH, Plan, Step, VmFactory};
use crate::removal::VmSet;
use crate::target::Target;

const ACTIONS: &str = "Microsoft.Compute/virtualMachines/write, Microsoft.Network/networkInterfaces/write and \
                       Microsoft.Network/networkInterfaces/join/action";

/// The memo of a launch.
#[derive(Serialize, Deserialize)]
struct Record {
    /// The zone of each VM, by index. It is empty for a set without zones.
    zones: Vec<String>,
    plan: Plan,
}

struct Factory<'a> {
    arm: Arm<'a>,
    set: &'a str,
    operation: &'a str,
    zones: &'a [String],
    /// Absent once the launch is cancelled.
    body: Option<VmBody>,
}

pub fn launch(config: &Azure, pool: &Pool, request: &Launch, op: &Operation) -> Result<LaunchProgress> {
    let (set, target) = (ScaleSet::read_with_user_data(config.arm(), &request.group)?, pool.target::<Target>()?);
    let body = VmBody::of(&set, pool, target.as_ref()).map_err(|why| unsupported(&request.group, &why));
    match (op.memo.read::<Record>()?, body) {
        (None, Err(error)) => Ok(LaunchProgress::refused(error)),
        // A VM that is older than the model would count as outdated.
        (None, Ok(_)) if target.is_some_and(|target| model::changes(&set, pool, &target).is_some()) => {
            Ok(short_wait(format!("the model of {} to have the target", set.name())).into())
        }
        (None, Ok(_)) => {
            let count = request.count.min(MAX_LAUNCH);
            let record = Record { zones: zones(&set, request, count)?, plan: Plan::new((0..count).collect()) };
            LaunchProgress::remember(&record, Wait::seconds(0, format!("adding VMs to {}", set.name())))
        }
        (Some(record), Ok(body)) => record.advance(config.arm(), request, op, Some(body)),
        (Some(mut record), Err(error)) => {
            record.plan.refuse(error);
            record.advance(config.arm(), request, op, None)
        }
    }
}

pub fn cancel_launch(arm: Arm<'_>, request: &Launch, op: &Operation) -> Result<LaunchProgress> {
    match op.memo.read::<Record>()? {
        Some(record) => record.advance(arm, request, op, None),
        None => Ok(LaunchProgress::launched(Vec::new())),
    }
}

/// Chooses the zone of each VM: the one asked for if the set has it, and otherwise the emptiest.
fn zones(set: &ScaleSet<'_>, request: &Launch, count: u32) -> Result<Vec<String>> {
    let own: Vec<_> = set.items("/zones").iter().filter_map(|zone| zone.as_str()).collect();
    let wanted = request.zone.as_deref().and_then(|zone| zone.rsplit('-').next());
    if let Some(zone) = wanted.filter(|zone| own.contains(zone)) {
        return Ok(vec![zone.to_owned(); count as usize]);
    }
    let vms = if own.is_empty() { Vec::new() } else { set.vms()? };
    let size = |zone| vms.iter().filter(|vm| !vm.is_deleting() && vm.text("/zones/0") == zone).count();
    let mut sizes: Vec<_> = own.into_iter().map(|zone| (size(zone), zone)).collect();
    let add_to_emptiest = |_| {
        let (size, zone) = sizes.iter_mut().min()?;
        *size += 1;
        Some((*zone).to_owned())
    };
    Ok((0..count).filter_map(add_to_emptiest).collect())
}

impl Record {
    fn advance(
        mut self,
        arm: Arm<'_>,
        request: &Launch,
        op: &Operation,
        body: Option<VmBody>,
    ) -> Result<LaunchProgress> {
        if body.is_none() {
            self.plan.cancel();
        }
        let factory = Factory { arm, set: &request.group, operation: &op.id, zones: &self.zones, body };
        match self.plan.advance(&factory)? {
            Some(wait) => LaunchProgress::remember(&self, wait),
            None => Ok(self.plan.launched(&factory)),
        }
    }
}

impl VmFactory for Factory<'_> {
    const HAS_SEPARATE_NICS: bool = false;

    fn arm(&self) -> Arm<'_> {
        self.arm
    }

    fn operation(&self) -> &str {
        self.operation
    }

    /// Returns a name of the form that Azure gives, in at most 64 characters.
    fn name(&self, index: u32) -> String {
        format!("{:.55}_{:08x}", self.set, self.number(index))
    }

    fn create(&self, index: u32) -> Result<Step> {
        let Some(body) = &self.body else { return self.cancel(index) };
        if let Some(vm) = self.address(index).read()? {
            return Ok(self.found(vm));
        }
        let zone = self.zones.get(index as usize).map(String::as_str);
        Ok(match self.request_vm(index, &body.for_vm(self.number(index), zone, self.operation))? {
            Step::Absent(Some(error)) => Step::Absent(Some(self.shortfall(error))),
            step => step,
        })
    }

    fn cancel(&self, index: u32) -> Result<Step> {
        Ok(self.address(index).read()?.map_or(Step::Unconfirmed(None), |vm| self.found(vm)))
    }
}

impl Factory<'_> {
    fn number(&self, index: u32) -> u32 {
        hash(&[self.operation]).wrapping_add(index)
    }

    /// Classifies a refusal. Azure has accepted the same settings as the set's model, so an objection to them may be
    /// about this way of creating a VM. The host then raises the capacity, which shows whether the model is at fault.
    fn shortfall(&self, error: Error) -> Error {
        match error.kind {
            ErrorKind::NoCapacity => error,
            ErrorKind::Denied => unsupported(self.set, &format!("that takes the actions {ACTIONS} ({error})")),
            _ => unsupported(self.set, &error.message),
        }
    }
}

fn unsupported(set: &str, why: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("VMs cannot be added to {set} by name: {why}"))
}
