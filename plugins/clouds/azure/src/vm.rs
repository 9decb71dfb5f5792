//! A virtual machine, whether it belongs to a scale set or to an availability set.

use std::ops::Deref;

use noderoll_sdk::provider::{Finding, Instance, NodeRef, Pool, State};
use serde_json::Value;

use crate::arm::{ApiError, Provisioning, Resource};
use crate::image::Image;
use crate::tags;

pub struct Vm(pub Resource);

impl Deref for Vm {
    type Target = Resource;

    fn deref(&self) -> &Resource {
        &self.0
    }
}

impl Vm {
    /// Returns the instance ID that the host uses for this VM. It includes the start of the random `vmId`, to
    /// distinguish the VM from others that have had the same name.
    pub fn key(&self) -> String {
        key(self.name(), &self.short_id())
    }

    /// Returns the start of the `vmId`. It is empty until Azure has assigned one.
    pub fn short_id(&self) -> String {
        self.text("/properties/vmId").chars().take(8).collect()
    }

    /// Returns the last segment of the VM's resource path: its instance ID in a Uniform set, and its name otherwise.
    pub fn path_segment(&self) -> &str {
        self.at("/instanceId").as_str().unwrap_or(self.name())
    }

    pub fn image(&self) -> Option<Image> {
        Image::installed_by(self.at("/properties/storageProfile/imageReference"))
    }

    pub fn size(&self) -> Option<&str> {
        self.at("/properties/hardwareProfile/vmSize").as_str().or(self.at("/sku/name").as_str())
    }

    pub fn os_disk_id(&self) -> &str {
        self.text("/properties/storageProfile/osDisk/managedDisk/id")
    }

    /// Whether the VM is still being created, with an OS disk that Azure would not delete along with it.
    pub fn may_still_get_os_disk(&self) -> bool {
        let disk = self.at("/properties/storageProfile/osDisk");
        self.provisioning() == Provisioning::Creating
            && disk["deleteOption"] != "Delete"
            && disk["diffDiskSettings"].is_null()
    }

    /// Whether the VM is still being created, and Azure has yet to create its NICs from their configurations.
    pub fn may_still_get_nics(&self) -> bool {
        self.provisioning() == Provisioning::Creating
            && self.items("/properties/networkProfile/networkInterfaces").len()
                < self.items("/properties/networkProfile/networkInterfaceConfigurations").len()
    }

    pub fn protection(&self) -> Option<String> {
        let is_true = |flag: &&str| self.is_true(&format!("/properties/protectionPolicy/{flag}"));
        ["protectFromScaleSetActions", "protectFromScaleIn"].into_iter().find(is_true).map(|it| format!("it has {it}"))
    }

    pub fn is_in_standby_pool(&self) -> bool {
        self.is_true("/properties/instanceView/isVMInStandbyPool")
    }

    /// Whether Azure has finished allocating a host for the VM, successfully or not.
    pub fn is_past_allocation(&self) -> bool {
        self.provisioning() != Provisioning::Creating || self.power_state().as_deref() == Some("running")
    }

    /// Converts the VM to an instance. Returns `None` until Azure has assigned the `vmId` that its key needs.
    pub fn instance(&self, pool: &Pool, outdated: Option<String>) -> Option<Instance> {
        (!self.text("/properties/vmId").is_empty()).then(|| Instance {
            id: self.key(),
            node: NodeRef::ProviderId(format!("azure://{}", self.id())),
            zone: self.at("/zones/0").as_str().map(|zone| format!("{}-{zone}", self.location().to_lowercase())),
            state: self.state(),
            outdated,
            blocked: self.protection().or_else(|| {
                let other = tags::other_cluster(self, pool)?;
                Some(format!("it was created for the cluster {other}, as its tag {} says", tags::CLUSTER))
            }),
        })
    }

    /// Maps the provisioning and power states to an instance state. `Updating` counts as running, because a VM enters
    /// that state whenever a pod's disk is attached.
    fn state(&self) -> State {
        match (self.provisioning(), self.power_state().as_deref()) {
            (Provisioning::Deleting, _) => State::Leaving,
            (Provisioning::Creating, _) => State::Starting,
            // The state is that of the latest operation, such as attaching a disk. The VM's Node shows whether it works.
            (Provisioning::Failed, Some("running")) => State::Running,
            (Provisioning::Failed, _) => State::Failed,
            (_, Some("starting")) => State::Starting,
            (_, Some("stopping" | "stopped" | "deallocating" | "deallocated")) => State::Stopped,
            _ => State::Running,
        }
    }

    fn power_state(&self) -> Option<String> {
        self.status("powerstate/").map(|(state, _)| state.to_lowercase())
    }

    /// Finds the instance view status whose code starts with `prefix`, and returns the rest of the code with the
    /// status.
    fn status(&self, prefix: &str) -> Option<(&str, &Value)> {
        self.items("/properties/instanceView/statuses").iter().find_map(|status| {
            let (start, rest) = status["code"].as_str()?.split_at_checked(prefix.len())?;
            start.eq_ignore_ascii_case(prefix).then_some((rest, status))
        })
    }

    fn failure(&self) -> Finding {
        let (code, status) = self.status("provisioningstate/failed/").unwrap_or(("", &Value::Null));
        let error = ApiError::new(code, status["message"].as_str().unwrap_or_default());
        let at = status["time"].as_str().and_then(|time| time.parse().ok()).or(self.time("/properties/timeCreated"));
        let is_final = error.is_misconfiguration() && self.state() == State::Failed;
        let report = if is_final { Finding::launch_rejected } else { Finding::launch_failed };
        report(at.unwrap_or_default(), format!("{}: {error}", self.name()))
    }
}

pub fn key(name: &str, short_id: &str) -> String {
    format!("{name}:{short_id}").to_lowercase()
}

/// Returns the VM's name, in lower case, from its [`Vm::key`].
pub fn name_in(key: &str) -> &str {
    key.rsplit_once(':').map_or(key, |(name, _)| name)
}

/// Reports the latest error among the VMs that have failed. An old VM that still runs is left out, because its error,
/// such as a disk that did not attach, is not that of a launch. That of a new one is shown if its Node does not come.
pub fn last_failure(vms: &[Vm], instances: &[Instance]) -> Option<Finding> {
    let counts = |it: &&Instance| it.state == State::Failed || it.outdated.is_none();
    let counted: Vec<_> = instances.iter().filter(counts).map(|it| &it.id).collect();
    let failed = vms.iter().filter(|vm| vm.provisioning() == Provisioning::Failed && counted.contains(&&vm.key()));
    failed.map(Vm::failure).max_by_key(|finding| finding.at)
}

/// Counts the VMs that are not being deleted.
pub fn count_active(vms: &[Vm]) -> u32 {
    vms.iter().filter(|vm| !vm.is_deleting()).count() as u32
}
