//! Virtual machine scale sets, Uniform and Flexible.

mod findings;
mod listing;
mod model;
mod preflight;
mod reimage;
mod resize;
mod selection;
mod swap;

use std::ops::Deref;

use noderoll_sdk::Timestamp;
use noderoll_sdk::http::Request;
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Pool, Strategy};
use serde_json::{Value, json};

pub use self::listing::list;
pub use self::model::{target_of, update_model};
pub use self::preflight::preflight;
pub use self::reimage::reimage;
pub use self::resize::resize;
pub use self::swap::{create, delete};
use crate::arm::{self, Address, Arm, Resource, SCALE_SETS, VMS};
use crate::image::Image;
use crate::removal::Home;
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

    /// The host's ID for it.
    fn key(&self) -> String {
        self.name().to_lowercase()
    }

    fn is_flexible(&self) -> bool {
        self.text("/properties/orchestrationMode").eq_ignore_ascii_case("Flexible")
    }

    fn in_profile(&self, pointer: &str) -> &Value {
        self.at(&format!("/properties/virtualMachineProfile{pointer}"))
    }

    fn image(&self) -> Option<Image> {
        Image::named_by(self.in_profile("/storageProfile/imageReference"))
    }

    /// A set with an instance mix has no one size.
    fn vm_size(&self) -> Option<&str> {
        self.at("/sku/name").as_str().filter(|name| !name.eq_ignore_ascii_case("Mix"))
    }

    fn model_date(&self) -> Option<Timestamp> {
        self.time("/properties/virtualMachineProfile/timeCreated")
    }

    fn capacity(&self) -> u32 {
        self.at("/sku/capacity").as_u64().and_then(|capacity| capacity.try_into().ok()).unwrap_or_default()
    }

    /// The capacity without the VMs that are being deleted, which it may or may not still count.
    fn size(&self, vms: &[Vm]) -> u32 {
        let staying = vm::staying(vms);
        let leaving = vms.len() as u32 - staying;
        self.capacity().saturating_sub(leaving).max(staying).min(self.capacity())
    }

    /// An action on one VM. Without `instanceIds`, Azure would take it to mean all.
    fn action(&self, name: &str, slot: &str, mut body: Value) -> Request {
        arm::merge(&mut body, json!({"instanceIds": [slot]}));
        self.address.child(name).request("POST").json(&body)
    }

    fn is_owned_by(&self, pool: &Pool) -> bool {
        self.tag(tags::OWNER) == Some(&pool.owner)
    }

    /// The revision for which this pool created it.
    fn stamp(&self, pool: &Pool) -> Option<&str> {
        self.tag(tags::REVISION).filter(|_| self.is_owned_by(pool))
    }

    /// Whether it is the set that a swap moves to.
    fn is_heir(&self, pool: &Pool) -> bool {
        pool.revision.is_some() && self.stamp(pool) == pool.revision.as_deref()
    }

    /// Whether the rollout will empty and delete it.
    fn is_to_go(&self, pool: &Pool) -> bool {
        pool.settings.absent || (pool.settings.strategy == Strategy::Swap && !self.is_heir(pool))
    }
}

impl Home for ScaleSet<'_> {
    fn vms(&self) -> Result<Vec<Vm>> {
        let request = if self.is_flexible() {
            self.arm.all(VMS).request("GET").query("$filter", format!("'virtualMachineScaleSet/id' eq '{}'", self.id()))
        } else {
            self.address.child("virtualMachines").request("GET")
        };
        let is_member = |vm: &Resource| {
            !self.is_flexible()
                || self.arm.is_id_of(SCALE_SETS, self.name(), vm.text("/properties/virtualMachineScaleSet/id"))
        };
        Ok(arm::pages(request.query("$expand", "instanceView"))?.into_iter().filter(is_member).map(Vm).collect())
    }

    fn address_of(&self, slot: &str) -> Address {
        if self.is_flexible() { self.arm.one(VMS, slot) } else { self.address.child("virtualMachines").child(slot) }
    }

    fn deletion_of(&self, slot: &str) -> Request {
        self.action("delete", slot, json!({}))
    }

    fn has_separate_parts(&self) -> bool {
        self.is_flexible()
    }

    fn is_recounting(&self) -> Result<bool> {
        if !self.is_busy() {
            return Ok(false);
        }
        let vms = self.vms()?;
        Ok(self.size(&vms) > vm::staying(&vms))
    }
}
