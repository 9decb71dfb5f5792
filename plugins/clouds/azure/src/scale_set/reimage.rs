//! Updating a VM in place: apply the latest model, and then reimage. Only a fresh OS disk picks up new custom data.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::Pool;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ScaleSet;
use crate::arm::{self, Outcome, PollUrl, Provisioning, short_wait};
use crate::leftovers::{self, Leftover};
use crate::removal::{VmSet, refuse_if_protected};
use crate::target::Target;
use crate::vm::Vm;
use crate::{latest, tags};

const FEATURE_HINT: &str = "a new image for a Flexible VM may need the subscription's feature Microsoft.Compute/ImageReferenceUpgradeForVmoVMs";

/// The memo of an in-place update.
#[derive(Clone, Serialize, Deserialize)]
struct Update {
    /// The VM's [`Vm::path_segment`].
    slot: String,
    step: Step,
    /// The operation to poll, once the step's request has been sent.
    ticket: Option<PollUrl>,
    /// For a Flexible VM: the OS disk that the next step may leave behind.
    old_disk: Option<Leftover>,
    /// For a Flexible VM: the creation time of the model that the VM is being updated to.
    model_date: Option<String>,
    /// The ID of the OS disk before the update. Release 0.1 did not store it.
    first_disk: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Step {
    Upgrade,
    Reimage,
    /// Tag the VM with its new model, and delete the OS disk that was replaced.
    Tidy,
}

pub fn reimage(set: &ScaleSet<'_>, pool: &Pool, key: &str, memo: &Memo) -> Result<Progress> {
    let gone = || Error::failed(format!("the VM {key} is gone or being deleted"));
    let Some(update) = memo.read::<Update>()? else { return begin(set, &set.active_vm(key)?.ok_or_else(gone)?) };
    let vm = set.address_of(&update.slot).read()?.map(Vm);
    let vm = vm.filter(|vm| vm.key() == key && !vm.is_deleting()).ok_or_else(gone)?;
    match (&update.ticket, update.step) {
        (Some(ticket), _) => update.handle_outcome(set, &vm, ticket.outcome()?),
        // Wait while the VM is busy: that may be an earlier attempt at this step, whose response was lost.
        _ if vm.is_busy() => Ok(wait_until_idle(&vm)),
        // The upgrade makes the VM look current, so first note that it is not.
        (None, Step::Upgrade) if set.is_flexible() && vm.tag(tags::REIMAGING).is_none() => {
            update.tag(set, &vm, vm.tags_with(tags::REIMAGING, "true"))
        }
        (None, Step::Upgrade) => update.send(set, &vm, "manualupgrade", json!({})),
        (None, Step::Reimage) => match version_to_install(set, pool, &vm)? {
            // A second wipe would make the node join twice.
            body if body == json!({}) && update.has_new_disk(&vm) => update.go_to(Step::Tidy, &vm),
            body => update.send(set, &vm, "reimage", body),
        },
        (None, Step::Tidy) => update.clean_up(set, &vm),
    }
}

fn begin(set: &ScaleSet<'_>, vm: &Vm) -> Result<Progress> {
    let update = Update {
        slot: vm.path_segment().to_owned(),
        step: Step::Upgrade,
        ticket: None,
        old_disk: if set.is_flexible() { Leftover::os_disk_of(set.arm, vm)? } else { None },
        model_date: set.model_date().filter(|_| set.is_flexible()).map(|date| date.to_string()),
        first_disk: Some(vm.os_disk_id().to_lowercase()).filter(|id| !id.is_empty()),
    };
    Progress::remember(&update, update.reason(vm))
}

impl Update {
    fn send(&self, set: &ScaleSet<'_>, vm: &Vm, action: &str, body: Value) -> Result<Progress> {
        refuse_if_protected(vm)?;
        if let Some(progress) = self.track_disk(set, vm)? {
            return Ok(progress);
        }
        let response = arm::send(&set.action(action, &self.slot, body))?;
        PollUrl::start_polling(set.arm, &response, self.reason(vm), |ticket| Self {
            ticket: Some(ticket),
            ..self.clone()
        })
    }

    /// Deletes the OS disk that was replaced, and records the current one, before the next attempt. Every attempt at
    /// every step may create a new disk. Returns `None` if the disk is unchanged.
    fn track_disk(&self, set: &ScaleSet<'_>, vm: &Vm) -> Result<Option<Progress>> {
        let Some(replaced) = self.replaced_disk(set, vm) else { return Ok(None) };
        let progress = match leftovers::delete_unattached(set.arm, &[replaced], Some(&self.slot))? {
            Progress::Done => {
                let old_disk = Leftover::os_disk_of(set.arm, vm)?;
                Progress::remember(&Self { old_disk, ..self.clone() }, self.reason(vm))?
            }
            pending => pending,
        };
        Ok(Some(progress))
    }

    fn replaced_disk(&self, set: &ScaleSet<'_>, vm: &Vm) -> Option<Leftover> {
        self.old_disk.clone().filter(|disk| !disk.is_at(set.arm, vm.os_disk_id()))
    }

    /// Deletes the replaced disk, and then fails the update. The next run starts with an empty memo, so it could not
    /// find the disk.
    fn fail(&self, set: &ScaleSet<'_>, vm: &Vm, cause: &str) -> Result<Progress> {
        match leftovers::delete_unattached(set.arm, self.replaced_disk(set, vm).as_slice(), None)? {
            Progress::Done => Err(Error::failed(format!("Azure could not update {}: {cause}", vm.name()))),
            pending => Ok(pending),
        }
    }

    fn handle_outcome(&self, set: &ScaleSet<'_>, vm: &Vm, outcome: Outcome) -> Result<Progress> {
        let step = match (outcome, self.step) {
            (Outcome::Running(poll_interval), _) => return Ok(Wait::new(poll_interval, self.reason(vm)).into()),
            (Outcome::Failed(fault), Step::Upgrade) if set.is_flexible() => {
                return self.fail(set, vm, &format!("{fault} ({FEATURE_HINT})"));
            }
            (Outcome::Failed(fault), _) => return self.fail(set, vm, &fault.to_string()),
            // Wait for the set to be idle. Resending now would in turn preempt the update of another VM.
            (Outcome::Preempted, _) if set.is_busy() => return Ok(wait_until_idle(vm)),
            (Outcome::Preempted, step) => {
                // A new disk may now be from a reimage that has not finished.
                let first_disk = self.first_disk.clone().filter(|_| matches!(step, Step::Upgrade));
                return Self { first_disk, ..self.clone() }.go_to(step, vm);
            }
            (Outcome::Unknown, _) if vm.is_busy() => return Ok(wait_until_idle(vm)),
            (Outcome::Unknown, _) if vm.provisioning() == Provisioning::Failed => {
                return self.fail(set, vm, "see its instance view");
            }
            (_, Step::Upgrade) => Step::Reimage,
            (_, Step::Reimage | Step::Tidy) => Step::Tidy,
        };
        self.go_to(step, vm)
    }

    fn go_to(&self, step: Step, vm: &Vm) -> Result<Progress> {
        let next = Self { step, ticket: None, ..self.clone() };
        Progress::remember(&next, next.reason(vm))
    }

    /// Whether the VM has a new OS disk, as it gets from an upgrade to another image.
    fn has_new_disk(&self, vm: &Vm) -> bool {
        let is_new = |first: &String| !vm.os_disk_id().is_empty() && !first.eq_ignore_ascii_case(vm.os_disk_id());
        vm.provisioning() == Provisioning::Succeeded && self.first_disk.as_ref().is_some_and(is_new)
    }

    fn tag(&self, set: &ScaleSet<'_>, vm: &Vm, tags: Value) -> Result<Progress> {
        arm::send(&set.address_of(&self.slot).patch_request(vm).json(&json!({"tags": tags})))?;
        Ok(short_wait(self.reason(vm)).into())
    }

    fn clean_up(&self, set: &ScaleSet<'_>, vm: &Vm) -> Result<Progress> {
        let mut tags = self.model_date.as_ref().map_or(vm.at("/tags").clone(), |date| vm.tags_with(tags::MODEL, date));
        arm::remove(&mut tags, "", &[tags::REIMAGING]);
        if tags != *vm.at("/tags") {
            return self.tag(set, vm, tags);
        }
        leftovers::delete_unattached(set.arm, self.replaced_disk(set, vm).as_slice(), Some(&self.slot))
    }

    fn reason(&self, vm: &Vm) -> String {
        match self.step {
            Step::Upgrade => format!("applying the model to {}", vm.name()),
            Step::Reimage => format!("reimaging {}", vm.name()),
            Step::Tidy => format!("finishing the update of {}", vm.name()),
        }
    }
}

/// Returns the reimage body, with `exactVersion` if the VM needs a different image version. Without that, a reimage
/// keeps the VM's version even if the model says `latest`.
///
/// `latest` is resolved only if the pool has no target. A target has either pinned the model's image already, or does
/// not ask for a new image.
fn version_to_install(set: &ScaleSet<'_>, pool: &Pool, vm: &Vm) -> Result<Value> {
    let wanted = match set.image() {
        Some(image) if pool.target::<Target>()?.is_none() => Some(latest::pin(set.arm, image, set.location())?),
        image => image,
    };
    let installed = vm.image().and_then(|image| image.version);
    let version = wanted.and_then(|image| image.version).filter(|version| installed.as_ref() != Some(version));
    Ok(version.map_or_else(|| json!({}), |version| json!({"exactVersion": version})))
}

fn wait_until_idle(vm: &Vm) -> Progress {
    short_wait(format!("Azure is working on {}", vm.name())).into()
}
