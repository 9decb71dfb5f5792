//! Deleting one VM, and then its NICs and OS disk.

use noderoll_sdk::http::Request;
use noderoll_sdk::prelude::*;
use serde::{Deserialize, Serialize};

use crate::arm::{self, Address, Arm, Outcome, PollUrl, short_wait, wait_for_read_lag};
use crate::leftovers::{self, Leftover};
use crate::vm::Vm;

/// The operations that removing a VM needs from a scale set or an availability set.
pub trait VmSet {
    fn vms(&self) -> Result<Vec<Vm>>;

    fn address_of(&self, segment: &str) -> Address;

    fn delete_request(&self, segment: &str) -> Request;

    /// Whether the set's VMs have NICs and disks that are separate resources.
    fn has_standalone_nics_and_disks(&self) -> bool;

    /// Whether the set's capacity may still count a VM that is gone.
    fn is_capacity_lagging(&self) -> Result<bool>;

    /// Returns the set's VM with this key, unless it is being deleted. It reads that VM alone, to spare the listings.
    fn active_vm(&self, key: &str) -> Result<Option<Vm>>;

    fn vm_at(&self, segment: &str, key: &str) -> Result<Option<Vm>> {
        Ok(self.address_of(segment).read()?.map(Vm).filter(|vm| vm.key() == key && !vm.is_deleting()))
    }
}

/// The memo of a removal. It is stored before the VM is deleted, because the VM's NICs and disk cannot be found
/// afterwards.
#[derive(Clone, Serialize, Deserialize)]
struct Removal {
    /// The VM's [`Vm::path_segment`].
    slot: String,
    leftovers: Vec<Leftover>,
    /// The operation to poll, once the delete request has been sent.
    ticket: Option<PollUrl>,
}

pub fn remove(arm: Arm<'_>, set: &impl VmSet, key: &str, memo: &Memo) -> Result<Progress> {
    let Some(removal) = memo.read::<Removal>()? else { return begin(arm, set, key) };
    match set.address_of(&removal.slot).read()?.map(Vm) {
        Some(vm) if vm.key() == key => removal.delete(arm, set, &vm),
        _ if !removal.has_succeeded()? && set.is_capacity_lagging()? => {
            Ok(short_wait("the scale set to lower its capacity".to_owned()).into())
        }
        // A new VM has reused the name. Anything still attached belongs to that VM, so do not wait for it to detach.
        Some(_) => leftovers::delete_unattached(arm, &removal.leftovers, None),
        None => leftovers::delete_unattached(arm, &removal.leftovers, Some(&removal.slot)),
    }
}

/// Finishes a removal whose scale set has been deleted. The VM is gone too, but its NICs and disk may remain.
pub fn finish_without_set(arm: Arm<'_>, key: &str, memo: &Memo) -> Result<Progress> {
    let removal: Removal = memo.read()?.ok_or_else(|| gone(key))?;
    leftovers::delete_unattached(arm, &removal.leftovers, None)
}

fn begin(arm: Arm<'_>, set: &impl VmSet, key: &str) -> Result<Progress> {
    let vm = set.active_vm(key)?.ok_or_else(|| gone(key))?;
    refuse_if_protected(&vm)?;
    // Wait for the OS disk to exist. A disk created after the memo is stored would never be deleted.
    if set.has_standalone_nics_and_disks() && vm.may_still_get_os_disk() && Leftover::os_disk_of(arm, &vm)?.is_none() {
        return Ok(short_wait(format!("{} to get its OS disk, which is to be deleted with it", vm.name())).into());
    }
    if set.has_standalone_nics_and_disks() && vm.may_still_get_nics() {
        return Ok(short_wait(format!("{} to get its NICs, which are to be deleted with it", vm.name())).into());
    }
    let leftovers = if set.has_standalone_nics_and_disks() { Leftover::all_of(arm, &vm)? } else { Vec::new() };
    Progress::remember(&Removal { slot: vm.path_segment().to_owned(), leftovers, ticket: None }, deleting(&vm))
}

impl Removal {
    fn has_succeeded(&self) -> Result<bool> {
        Ok(matches!(self.ticket.as_ref().map(PollUrl::outcome).transpose()?, Some(Outcome::Succeeded)))
    }

    fn delete(self, arm: Arm<'_>, set: &impl VmSet, vm: &Vm) -> Result<Progress> {
        match self.ticket.as_ref().map(PollUrl::outcome).transpose()? {
            Some(Outcome::Running(poll_interval)) => Ok(Wait::new(poll_interval, deleting(vm)).into()),
            Some(Outcome::Succeeded) => Ok(short_wait(deleting(vm)).into()),
            _ if vm.is_deleting() => Ok(short_wait(deleting(vm)).into()),
            // Forget the failed operation so that the deletion is retried. The memo outlives the run, so keeping the
            // failure would block every later run too.
            Some(Outcome::Failed(fault)) => {
                let reason = format!("another try at deleting {}, which failed: {fault}", vm.name());
                wait_for_read_lag(reason).remembering(&Self { ticket: None, ..self })
            }
            Some(_) => wait_for_read_lag(deleting(vm)).remembering(&Self { ticket: None, ..self }),
            None => self.send(arm, set, vm),
        }
    }

    fn send(&self, arm: Arm<'_>, set: &impl VmSet, vm: &Vm) -> Result<Progress> {
        refuse_if_protected(vm)?;
        match arm::send(&set.delete_request(&self.slot)) {
            Ok(response) => {
                PollUrl::start_polling(arm, &response, deleting(vm), |it| Self { ticket: Some(it), ..self.clone() })
            }
            // The VM seems to have been deleted since it was read.
            Err(error) if error.kind == ErrorKind::NotFound || error.message.contains("not an active") => {
                Ok(wait_for_read_lag(format!("{} to leave the listing ({error})", vm.name())).into())
            }
            Err(error) => Err(error),
        }
    }
}

pub fn refuse_if_protected(vm: &Vm) -> Result<()> {
    vm.protection().map_or(Ok(()), |why| Err(Error::conflict(format!("{} is protected: {why}", vm.name()))))
}

fn deleting(vm: &Vm) -> String {
    format!("Azure to delete {}", vm.name())
}

fn gone(key: &str) -> Error {
    Error::not_found(format!("the VM {key} is gone or being deleted"))
}
