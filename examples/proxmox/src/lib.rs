//! A provider for Proxmox VE, which has no scaling groups. It clones a template into a resource pool.

mod api;
mod clone;
mod vm;

use noderoll_sdk::cloud::{Cloud, Creation, Machine, NewMachine};
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::Finding;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::ENDPOINT;
use crate::vm::Vm;

export!(Proxmox: Provider);

/// The VMs of one resource pool.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Proxmox {
    /// The resource pool. Every VM in it is a node, and may be destroyed.
    pool: String,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Target {
    /// The name of the template to clone, which must be in the pool too.
    template: String,
}

impl Cloud for Proxmox {
    type Target = Target;
    const PAGES_SHIFT: bool = false;

    fn needs(&self, _: &Usage) -> Result<Needs> {
        let reads = [
            "GET /access/permissions",
            "GET /cluster/nextid",
            "GET /pools",
            "GET /nodes/*/qemu/*/config",
            "GET /nodes/*/qemu/*/status/current",
            "GET /nodes/*/tasks",
            "GET /nodes/*/tasks/*/status",
        ];
        let writes = [
            "POST /nodes/*/qemu/*/clone",
            "POST /nodes/*/qemu/*/status/start",
            "POST /nodes/*/qemu/*/status/stop",
            "DELETE /nodes/*/qemu/*",
        ];
        Ok(Needs::new().read(ENDPOINT, reads).write(ENDPOINT, writes))
    }

    fn list(&self) -> Result<Vec<Machine>> {
        Ok(vm::list(&self.pool)?.into_iter().filter(|vm| !vm.is_template).map(Vm::into_machine).collect())
    }

    fn create(&self, new: &NewMachine<Target>) -> Result<Creation> {
        clone::advance(&self.pool, &self.template(&new.target)?, new)
    }

    /// Proxmox destroys no VM that is running, and carries out both requests in the background.
    fn delete(&self, machine: &Machine) -> Result<Progress> {
        let Some(vm) = vm::list(&self.pool)?.into_iter().find(|vm| vm.uuid == machine.id) else {
            return Ok(Progress::Done);
        };
        if let Some(wait) = vm.place.running_task()?.or(vm.obstacle().map(|why| Wait::seconds(5, why))) {
            return Ok(wait.into());
        }
        // Without `purge`, the next owner of the VMID would inherit its backup jobs.
        let destroy = http::delete(ENDPOINT, vm.place.path("")).query("purge", 1);
        api::start_task(if vm.is_running { http::post(ENDPOINT, vm.place.path("/status/stop")) } else { destroy })?;
        Ok(api::soon(format!("removing {}", vm.name)).into())
    }

    /// So that a rollback to a template that is gone is refused beforehand.
    fn pin(&self, target: Target) -> Result<Target> {
        self.template(&target).map(|_| target)
    }

    fn preflight(&self, target: &Target) -> Result<Vec<Finding>> {
        let (template, mut findings) = (self.template(target)?, Vec::new());
        if template.is_protected {
            let message = format!("template {} is protected, and so its clones could not be removed", template.name);
            findings.push(Finding::blocker("protected-template", message).remedy("turn off its option Protection"));
        }
        // Without Sys.Audit, Proxmox silently hides the tasks of other users, and a clone could be made twice.
        if !api::has_privilege(&format!("/nodes/{}", template.place.node), "Sys.Audit")? {
            let message = format!("the login cannot see all tasks on {}", template.place.node);
            findings.push(Finding::blocker("hidden-tasks", message).remedy("give its user Sys.Audit on /nodes"));
        }
        Ok(findings)
    }
}

impl Proxmox {
    fn template(&self, Target { template }: &Target) -> Result<Vm> {
        let mut found = vm::list(&self.pool)?.into_iter().filter(|vm| vm.is_template && vm.name == *template);
        let wrong = || {
            Error::invalid_pool("target.template", format!("pool {} needs one template called {template}", self.pool))
        };
        found.next().filter(|_| found.next().is_none()).ok_or_else(wrong)
    }
}
