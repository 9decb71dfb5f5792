//! Creates a VM in steps: choose a VMID, clone the template to it, and start the clone.
//!
//! Proxmox would carry a repeated request out twice. So each step waits for the tasks that are running, and then looks.

use noderoll_sdk::cloud::{Creation, NewMachine};
use noderoll_sdk::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Target;
use crate::api::{self, ENDPOINT};
use crate::vm::{self, CLONED_FROM, Place, Vm};

#[derive(Deserialize, Serialize)]
struct Step {
    vmid: u32,
    /// The task of the last request, if its reply came.
    task: Option<String>,
}

pub fn advance(pool: &str, template: &Vm, new: &NewMachine<Target>) -> Result<Creation> {
    let next = |vmid, task| Creation::remember(&Step { vmid, task }, api::soon(format!("creating {}", new.name)));
    let Some(step) = new.memo.read::<Step>()? else { return next(api::next_vmid()?, None) };
    let place = Place { node: template.place.node.clone(), vmid: step.vmid };
    // A clone takes its VMID when it begins, and joins the pool only when it ends. It counts as a task of its template.
    let is_taken = api::is_taken(step.vmid)?;
    if let Some(wait) = template.place.running_task()?.or(place.running_task()?) {
        return Creation::remember(&step, wait);
    }
    let failure = step.task.as_deref().map(|task| place.failure_of(task)).transpose()?.flatten();
    match (vm::list(pool)?.into_iter().find(|vm| vm.name == new.name), failure) {
        (Some(vm), _) if vm.is_running => Ok(Creation::Done(vm.uuid)),
        // Proxmox does not reserve a VMID, so someone else may have been quicker.
        (None, _) if is_taken => next(api::next_vmid()?, None),
        (_, Some(why)) => Err(Error::failed(why)),
        (Some(vm), None) => {
            next(vm.place.vmid, Some(api::start_task(http::post(ENDPOINT, vm.place.path("/status/start")))?))
        }
        (None, None) => {
            let (newid, notes) = (step.vmid.to_string(), format!("{CLONED_FROM}{}", template.name));
            let fields = [("newid", &*newid), ("name", &new.name), ("pool", pool), ("description", &notes)];
            match api::start_task(http::post(ENDPOINT, template.place.path("/clone")).form(fields)) {
                Err(error) if error.kind == ErrorKind::Failed && api::is_taken(step.vmid)? => {
                    next(api::next_vmid()?, None)
                }
                task => next(step.vmid, Some(task?)),
            }
        }
    }
}
