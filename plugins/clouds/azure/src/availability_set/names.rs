//! The names of new VMs and NICs, and the placeholders that stand for them.

use std::collections::BTreeSet;

use noderoll_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::arm::Resource;
use crate::config::check_name;

const NAME: &str = "{name}";
const INDEX: &str = "{index}";
const COUNT: &str = "{index+1}";

/// An availability set, and the names of its new VMs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Names {
    /// The availability set's name.
    pub name: String,
    /// The name of a new VM, with `{index}` in it.
    vm_name: String,
    /// The name of its NIC, with `{name}` or `{index}` in it. By default `{name}-nic`.
    nic_name: Option<String>,
}

impl Names {
    pub fn validate(&self) -> Result<()> {
        check_name("availabilitySet.name", &self.name)?;
        if !self.vm_name.contains(INDEX) {
            let message = "this needs `{index}` in it, as in \"k8s-agents-{index}\"";
            return Err(Error::invalid_config("availabilitySet.vmName", message));
        }
        if self.nic_name.as_deref().is_some_and(|pattern| !varies(pattern)) {
            let message = "this needs `{name}` or `{index}` in it, as in \"{name}-nic\"";
            return Err(Error::invalid_config("availabilitySet.nicName", message));
        }
        check_name("availabilitySet.vmName", &self.vm(0))?;
        check_name("availabilitySet.nicName", &self.nic(0))
    }

    pub fn vm(&self, index: u32) -> String {
        self.vm_name.replace(INDEX, &index.to_string())
    }

    pub fn nic(&self, index: u32) -> String {
        self.fill_text(self.nic_name.as_deref().unwrap_or("{name}-nic"), index)
    }

    /// Returns the indexes whose VM and NIC names are both unused. Names are generated and compared, never parsed,
    /// because a name such as `1234k8s010` does not show where the index starts.
    pub fn free_indexes(&self, vms: &[Resource], nics: &[Resource]) -> impl Iterator<Item = u32> {
        let names = |all: &[Resource]| all.iter().map(|it| it.name().to_lowercase()).collect::<BTreeSet<_>>();
        let (vms, nics) = (names(vms), names(nics));
        (0..).filter(move |&it| {
            !vms.contains(&self.vm(it).to_lowercase()) && !nics.contains(&self.nic(it).to_lowercase())
        })
    }

    /// Fills in the placeholders in all strings.
    pub fn fill(&self, value: &mut Value, index: u32) {
        match value {
            Value::String(text) => *text = self.fill_text(text, index),
            Value::Array(items) => items.iter_mut().for_each(|item| self.fill(item, index)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.fill(field, index)),
            _ => {}
        }
    }

    /// Like [`Self::fill`], but a value that is exactly `{index}` or `{index+1}` becomes a number.
    pub fn fill_parameter(&self, parameter: &mut Value, index: u32) {
        match parameter.get_mut("value") {
            Some(value) if value == INDEX => *value = index.into(),
            Some(value) if value == COUNT => *value = (index + 1).into(),
            _ => self.fill(parameter, index),
        }
    }

    fn fill_text(&self, text: &str, index: u32) -> String {
        text.replace(NAME, &self.vm(index)).replace(INDEX, &index.to_string()).replace(COUNT, &(index + 1).to_string())
    }
}

/// Whether the text has a placeholder that makes it different for each VM.
pub fn varies(text: &str) -> bool {
    text.contains(NAME) || text.contains(INDEX)
}
