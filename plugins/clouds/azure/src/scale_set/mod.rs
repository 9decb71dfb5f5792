//! Virtual machine scale sets, Uniform and Flexible.

mod findings;
mod flexible;
mod launch;
mod listing;
mod model;
mod patch;
mod preflight;
mod reimage;
mod repairs;
mod resize;
mod selection;
mod swap;
mod vm_body;

use std::ops::Deref;

use noderoll_sdk::Timestamp;
use noderoll_sdk::http::Request;
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Pool, Strategy};
use serde_json::{Value, json};

pub use self::launch::{cancel_launch, launch};
pub use self::listing::list;
pub use self::model::{target_of, update_model};
pub use self::preflight::preflight;
pub use self::reimage::reimage;
pub use self::repairs::{hold, release};
pub use self::resize::resize;
pub use self::swap::{create, delete};
use crate::arm::{self, Address, Arm, Resource, SCALE_SETS, VMS};
use crate::image::Image;
use crate::removal::VmSet;
use crate::tags;
use crate::vm::{self, Vm};

pub struct ScaleSet<'a> {
    arm: Arm<'a>,
    address: Address,
    resource: Resource,
}

impl Deref for ScaleSet<'_> {
    type Target = Resource;

    fn deref(&self) -> &Resource {
        &self.resource
    }
}

impl<'a> ScaleSet<'a> {
    fn all(arm: Arm<'a>) -> Result<Vec<Self>> {
        let located = |resource: Resource| Self { arm, address: arm.one(SCALE_SETS, resource.name()), resource };
        Ok(arm.all(SCALE_SETS).list()?.into_iter().map(located).collect())
    }

    /// Reads the set with its user data, which Azure leaves out unless it is asked for.
    fn read_with_user_data(arm: Arm<'a>, name: &str) -> Result<Self> {
        let address = arm.one(SCALE_SETS, name);
        let resource = arm::send(&address.request("GET").query("$expand", "userData"))?.json()?;
        Ok(Self { arm, address, resource })
    }

    /// Returns the group ID that the host uses for this scale set.
    fn key(&self) -> String {
        self.name().to_lowercase()
    }

    fn is_flexible(&self) -> bool {
        self.text("/properties/orchestrationMode").eq_ignore_ascii_case("Flexible")
    }

    fn has(&self, vm: &Resource) -> bool {
        !self.is_flexible()
            || self.arm.is_id_of(SCALE_SETS, self.name(), vm.text("/properties/virtualMachineScaleSet/id"))
    }

    fn in_profile(&self, pointer: &str) -> &Value {
        self.at(&format!("/properties/virtualMachineProfile{pointer}"))
    }

    fn image(&self) -> Option<Image> {
        Image::requested_by(self.in_profile("/storageProfile/imageReference"))
    }

    /// Returns the VM size, or `None` for a set that uses an instance mix.
    fn vm_size(&self) -> Option<&str> {
        self.at("/sku/name").as_str().filter(|name| !name.eq_ignore_ascii_case("Mix"))
    }

    fn model_date(&self) -> Option<Timestamp> {
        self.time("/properties/virtualMachineProfile/timeCreated")
    }

    fn capacity(&self) -> u32 {
        self.at("/sku/capacity").as_u64().and_then(|capacity| capacity.try_into().ok()).unwrap_or_default()
    }

    /// Returns the capacity, excluding VMs that are being deleted. Azure's own figure may or may not still include
    /// them. A Flexible set's VMs all count, even if its capacity does not show one that was created by name yet.
    fn size(&self, vms: &[Vm]) -> u32 {
        let active = vm::count_active(vms);
        let leaving = vms.len() as u32 - active;
        let size = self.capacity().saturating_sub(leaving).max(active);
        if self.is_flexible() { size } else { size.min(self.capacity()) }
    }

    /// Builds a scale set action on one VM. It always sets `instanceIds`, because Azure would otherwise apply the
    /// action to all VMs.
    fn action(&self, name: &str, segment: &str, mut body: Value) -> Request {
        arm::merge(&mut body, json!({"instanceIds": [segment]}));
        self.address.child(name).request("POST").json(&body)
    }

    /// Whether the set bears this pool's owner, and no other cluster's ID.
    fn is_owned_by(&self, pool: &Pool) -> bool {
        self.tag(tags::OWNER) == Some(&pool.owner) && tags::other_cluster(self, pool).is_none()
    }

    /// Returns the revision that the set was created for, if this pool created it.
    fn stamp(&self, pool: &Pool) -> Option<&str> {
        self.tag(tags::REVISION).filter(|_| self.is_owned_by(pool))
    }

    /// Whether this is the set that a swap moves the pool's nodes to.
    fn is_new_set(&self, pool: &Pool) -> bool {
        pool.revision.is_some() && self.stamp(pool) == pool.revision.as_deref()
    }

    /// Whether the rollout will empty and delete the set.
    fn will_be_deleted(&self, pool: &Pool) -> bool {
        pool.settings.absent || (pool.settings.strategy == Strategy::Swap && !self.is_new_set(pool))
    }
}

impl VmSet for ScaleSet<'_> {
    fn vms(&self) -> Result<Vec<Vm>> {
        let request = if self.is_flexible() {
            self.arm.all(VMS).request("GET").query("$filter", format!("'virtualMachineScaleSet/id' eq '{}'", self.id()))
        } else {
            self.address.child("virtualMachines").request("GET")
        };
        Ok(arm::pages(request.query("$expand", "instanceView"))?
            .into_iter()
            .filter(|vm| self.has(vm))
            .map(Vm)
            .collect())
    }

    fn active_vm(&self, key: &str) -> Result<Option<Vm>> {
        // A Uniform VM's name is the set's, an underscore and its instance ID.
        let name = vm::name_in(key);
        let segment = name.rsplit_once('_').filter(|_| !self.is_flexible()).map_or(name, |(_, id)| id);
        Ok(self.vm_at(segment, key)?.filter(|vm| self.has(vm)))
    }

    fn address_of(&self, segment: &str) -> Address {
        if self.is_flexible() {
            self.arm.one(VMS, segment)
        } else {
            self.address.child("virtualMachines").child(segment)
        }
    }

    fn delete_request(&self, segment: &str) -> Request {
        self.action("delete", segment, json!({}))
    }

    fn has_standalone_nics_and_disks(&self) -> bool {
        self.is_flexible()
    }

    fn is_capacity_lagging(&self) -> Result<bool> {
        if !self.is_busy() {
            return Ok(false);
        }
        let vms = self.vms()?;
        Ok(self.size(&vms) > vm::count_active(&vms))
    }
}

/// Returns the FNV-1a hash of the texts, for names that must be short and the same in every call.
fn hash(texts: &[&str]) -> u32 {
    let bytes = texts.iter().flat_map(|text| text.bytes());
    bytes.fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
