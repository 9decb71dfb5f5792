//! A group's instance flexibility policy, whose selections override the template's machine type, CPU platform and disks.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::api::last_segment;
use crate::image::{Disk, Image};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    instance_selections: BTreeMap<String, Selection>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selection {
    machine_types: Vec<String>,
    min_cpu_platform: String,
    disks: Vec<Disk>,
}

/// What a VM has got from the policy.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Properties {
    machine_type: String,
    min_cpu_platform: String,
    pub disks: Vec<Disk>,
}

impl Policy {
    /// Returns the boot images that take the place of the template's.
    pub fn boot_images(&self, project: &str) -> Vec<Image> {
        self.instance_selections.values().filter_map(|selection| Image::to_boot(&selection.disks, project)).collect()
    }

    /// Describes why no selection would make a VM with these properties, if none would.
    pub fn difference(&self, vm: &Properties, project: &str) -> Option<String> {
        let machine_type = last_segment(&vm.machine_type);
        let selections = self.instance_selections.values();
        let mut of_its_type =
            selections.filter(|it| it.machine_types.iter().any(|name| name == machine_type)).peekable();
        let is_alike = |selection: &Selection| {
            selection.min_cpu_platform == vm.min_cpu_platform
                && selection.disks.len() == vm.disks.len()
                && Image::to_boot(&selection.disks, project) == Image::to_boot(&vm.disks, project)
        };
        match (machine_type, of_its_type.peek()) {
            ("", _) => {
                (!self.instance_selections.is_empty()).then(|| "it is older than the flexibility policy".to_owned())
            }
            (_, None) => Some(format!("machine type {machine_type}, which the group no longer uses")),
            _ => (!of_its_type.any(is_alike))
                .then(|| "other disks or another CPU platform than its selection".to_owned()),
        }
    }
}
