//! An availability set. It has no model and no desired size: its size is the number of its VMs.

mod factory;
mod growth;
mod names;
mod validation;
mod vm_spec;

use noderoll_sdk::http::Request;
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Ability, Group, Pool, PoolSettings, Strategy};
use serde_json::json;

pub use self::growth::{cancel_launch, launch, resize};
pub use self::names::Names;
use self::vm_spec::VmSpec;
use crate::arm::{AVAILABILITY_SETS, Address, Arm, Provisioning, Resource, VMS, merge};
use crate::removal::VmSet;
use crate::target::{self, Target};
use crate::vm::{self, Vm};
use crate::{rate_limits, tags};

#[derive(Clone, Copy)]
pub struct AvailabilitySet<'a> {
    pub arm: Arm<'a>,
    pub names: &'a Names,
}

impl AvailabilitySet<'_> {
    pub fn validate(self, pool: &PoolSettings, target: Option<&Target>) -> Result<()> {
        self.names.validate()?;
        if pool.absent {
            return Err(Error::invalid_pool("absent", "an availability set is not deleted: empty it with `size: 0`"));
        }
        if pool.strategy != Strategy::Replace {
            return Err(Error::invalid_pool("strategy", "an availability set can only be rolled with `replace`"));
        }
        let message = "an availability set has no model: give the pool a `target` that describes a VM";
        let target = target.ok_or_else(|| Error::invalid_config("availabilitySet", message))?;
        VmSpec::of(target)?.validate(self.names)?;
        target.validate_image("target.vm.properties.storageProfile.imageReference")
    }

    pub fn read(self) -> Result<Resource> {
        let name = &self.names.name;
        let set = self.arm.one(AVAILABILITY_SETS, name).read()?;
        set.ok_or_else(|| self.arm.missing(&format!("availability set {name}")).at("availabilitySet.name"))
    }

    pub fn describe(self, pool: &Pool) -> Result<Group> {
        let (set, revision, mut vms) = (self.read()?, target::revision(pool)?, self.vms()?);
        // Fetch instance views only for failed VMs, because each costs a request.
        for vm in vms.iter_mut().filter(|vm| vm.provisioning() == Provisioning::Failed) {
            if let Some(Resource(view)) = self.address_of(vm.name()).child("instanceView").read()? {
                merge(&mut vm.0.0, json!({"properties": {"instanceView": view}}));
            }
        }
        let difference = |vm: &Vm| match vm.tag(tags::REVISION) {
            None => Some("it was not made from the target".to_owned()),
            Some(own) => (own != revision).then(|| format!("revision {own}, not {revision}")),
        };
        let instances: Vec<_> = vms.iter().filter_map(|vm| vm.instance(pool, difference(vm))).collect();
        Ok(Group {
            id: set.name().to_lowercase(),
            size: vm::count_active(&vms),
            template: revision.to_owned(),
            can: vec![Ability::Resize, Ability::Launch],
            findings: vm::last_failure(&vms, &instances)
                .into_iter()
                .chain([rate_limits::for_availability_set()])
                .collect(),
            instances,
            ..Group::default()
        })
    }

    fn has(self, vm: &Resource) -> bool {
        self.arm.is_id_of(AVAILABILITY_SETS, &self.names.name, vm.text("/properties/availabilitySet/id"))
    }
}

impl VmSet for AvailabilitySet<'_> {
    fn vms(&self) -> Result<Vec<Vm>> {
        Ok(self.arm.all(VMS).list()?.into_iter().filter(|vm| self.has(vm)).map(Vm).collect())
    }

    fn active_vm(&self, key: &str) -> Result<Option<Vm>> {
        Ok(self.vm_at(vm::name_in(key), key)?.filter(|vm| self.has(vm)))
    }

    fn address_of(&self, segment: &str) -> Address {
        self.arm.one(VMS, segment)
    }

    fn delete_request(&self, segment: &str) -> Request {
        self.address_of(segment).request("DELETE")
    }

    fn has_standalone_nics_and_disks(&self) -> bool {
        true
    }

    fn is_capacity_lagging(&self) -> Result<bool> {
        Ok(false)
    }
}
