//! The VMs of a resource pool.

use noderoll_sdk::cloud::{Machine, NodeRef, State};
use noderoll_sdk::prelude::*;
use serde::Deserialize;
use serde_json::json;

use crate::api;

/// A clone's notes have this, and then its template's name. Proxmox does not otherwise record where a VM came from.
pub const CLONED_FROM: &str = "Cloned from ";

/// A VM's address in the API. It does not identify the VM: VMs migrate, and a VMID is reused as soon as it is free.
#[derive(Clone, Deserialize)]
pub struct Place {
    pub node: String,
    pub vmid: u32,
}

pub struct Vm {
    pub place: Place,
    /// The VM's SMBIOS UUID. Each clone gets a new one, and its kubelet reports it as the system UUID.
    pub uuid: String,
    pub name: String,
    pub is_running: bool,
    pub is_template: bool,
    pub is_protected: bool,
    description: String,
    lock: Option<String>,
}

/// Lists every VM and template of the pool. Fails instead of returning a partial list.
pub fn list(pool: &str) -> Result<Vec<Vm>> {
    let mut vms = Vec::new();
    for place in members(pool)? {
        match place.read() {
            Ok(vm) => vms.extend(vm),
            // Ignore the error only if the VM has left the pool. A destroyed VM returns 403 or 500, but so do many
            // other failures.
            Err(error) if members(pool)?.iter().any(|member| member.vmid == place.vmid) => return Err(error),
            Err(_) => {}
        }
    }
    Ok(vms)
}

/// Returns the addresses of the pool's VMs. The names and states in the response are ignored, because they come from
/// statistics that may still describe the VMID's previous owner.
fn members(pool: &str) -> Result<Vec<Place>> {
    #[derive(Deserialize)]
    struct ResourcePool {
        members: Vec<Place>,
    }
    let [ResourcePool { members }] = api::read(api::get("/pools").query("poolid", pool).query("type", "qemu"))?;
    Ok(members)
}

impl Place {
    pub fn path(&self, rest: &str) -> String {
        path!("/nodes/{}/qemu/{}", self.node, self.vmid) + rest
    }

    /// Returns a wait while any task is running on the VM.
    pub fn running_task(&self) -> Result<Option<Wait>> {
        #[derive(Deserialize)]
        struct Task {
            r#type: String,
        }
        let request = api::get(path!("/nodes/{}/tasks", self.node)).query("source", "active").query("vmid", self.vmid);
        // Count only `qm` tasks, which change the VM. An open console is a task too, but has another type.
        let busy = api::read::<Vec<Task>>(request)?.into_iter().find(|task| task.r#type.starts_with("qm"));
        Ok(busy.map(|task| api::soon(format!("task {} of VM {}", task.r#type, self.vmid))))
    }

    /// Returns why a task that has ended on this Proxmox node has failed, if it has.
    pub fn failure_of(&self, task: &str) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Status {
            exitstatus: Option<String>,
        }
        let status: Status = api::read(api::get(path!("/nodes/{}/tasks/{}/status", self.node, task)))?;
        Ok(status.exitstatus.filter(|exit| exit != "OK" && !exit.starts_with("WARNINGS")))
    }

    fn read(&self) -> Result<Option<Vm>> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Config {
            name: String,
            description: String,
            smbios1: String,
            template: u8,
            protection: u8,
            lock: Option<String>,
        }
        #[derive(Deserialize)]
        struct Current {
            status: String,
        }

        let config: Config = api::read(api::get(self.path("/config")).query("current", 1))?;
        // Treat the VM as gone. In the last stage of its destruction, only this lock is left.
        if config.lock.as_deref() == Some("destroyed") {
            return Ok(None);
        }
        let uuid = config.smbios1.split(',').find_map(|field| field.strip_prefix("uuid="));
        let uuid = uuid.ok_or_else(|| Error::other(format!("VM {} has no UUID in its SMBIOS settings", self.vmid)))?;
        let Current { status } = api::read(api::get(self.path("/status/current")))?;
        Ok(Some(Vm {
            place: self.clone(),
            uuid: uuid.to_lowercase(),
            name: config.name,
            is_running: status == "running",
            is_template: config.template != 0,
            is_protected: config.protection != 0,
            description: config.description,
            lock: config.lock,
        }))
    }
}

impl Vm {
    /// Returns why Proxmox would refuse to destroy the VM, if it would.
    pub fn obstacle(&self) -> Option<String> {
        let lock = self.lock.as_ref().map(|lock| format!("VM {} is locked ({lock})", self.place.vmid));
        lock.or_else(|| self.is_protected.then(|| format!("VM {} is protected", self.place.vmid)))
    }

    pub fn into_machine(self) -> Machine {
        let template = self.description.split_once(CLONED_FROM).and_then(|(_, rest)| rest.split_whitespace().next());
        Machine {
            made_from: json!({"template": template.unwrap_or("unknown")}),
            state: if self.is_running { State::Running } else { State::Stopped },
            blocked: self.obstacle(),
            node: NodeRef::SystemUuid(self.uuid.clone()),
            id: self.uuid,
            name: self.name,
            ..Machine::default()
        }
    }
}
