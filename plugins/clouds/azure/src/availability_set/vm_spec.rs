//! The request bodies that create a VM, from the target's `vm` and `nic` or from its ARM template.

use noderoll_sdk::prelude::*;
use serde_json::{Value, json};

use super::names::{self, Names};
use crate::arm::{Resource, merge};
use crate::tags;
use crate::target::{Object, Target};

const VM_TYPE: &str = "Microsoft.Compute/virtualMachines";
const NIC_TYPE: &str = "Microsoft.Network/networkInterfaces";
const MAX_WINDOWS_NAME_LEN: usize = 15;

pub enum VmSpec<'a> {
    Description { vm: &'a Object, nic: &'a Object },
    Template { template: &'a Object, parameters: &'a Object },
}

impl<'a> VmSpec<'a> {
    pub fn of(target: &'a Target) -> Result<Self> {
        match (target.is_for_scale_sets(), &target.vm, &target.nic, &target.template, &target.parameters) {
            (false, Some(vm), Some(nic), None, None) => Ok(Self::Description { vm, nic }),
            (false, None, None, Some(template), Some(parameters)) => Ok(Self::Template { template, parameters }),
            _ => Err(Error::invalid_pool(
                "target",
                "an availability set's target has either `vm` and `nic`, or `template` and `parameters`",
            )),
        }
    }

    pub fn validate(&self, names: &Names) -> Result<()> {
        match self {
            Self::Description { vm, .. } => validate_description(&Resource(json!(vm)), names),
            Self::Template { template, parameters } => validate_template(json!(template), parameters),
        }
    }
}

fn validate_description(vm: &Resource, names: &Names) -> Result<()> {
    if !vm.at("/properties").is_object() {
        let message = "put `hardwareProfile`, `storageProfile` and `osProfile` under `properties`, as Azure's API does";
        return Err(Error::invalid_pool("target.vm", message));
    }
    if !vm.at("/properties/networkProfile").is_null() {
        let message = "remove this: a new VM gets the one NIC that `nic` describes. For more, use a `template`";
        return Err(Error::invalid_pool("target.vm.properties.networkProfile", message));
    }
    for field in ["osProfile.computerName", "storageProfile.osDisk.name"] {
        let name = vm.text(&format!("/properties/{}", field.replace('.', "/")));
        if !name.is_empty() && !names::varies(name) {
            let message = "every VM would get this name: put `{name}` in it, or leave it out";
            return Err(Error::invalid_pool(format!("target.vm.properties.{field}"), message));
        }
    }
    let is_windows = vm.at("/properties/osProfile/windowsConfiguration").is_object()
        || vm.text("/properties/storageProfile/osDisk/osType") == "Windows";
    // Check with a two-digit index, because a surge VM takes an index beyond those in use.
    if is_windows
        && vm.text("/properties/osProfile/computerName").is_empty()
        && names.vm(99).len() > MAX_WINDOWS_NAME_LEN
    {
        let message =
            "a Windows name has at most 15 characters, its index included: write it like \"1234k8s01{index}\"";
        return Err(Error::invalid_config("availabilitySet.vmName", message));
    }
    Ok(())
}

fn validate_template(mut template: Value, parameters: &Object) -> Result<()> {
    if resources(&mut template).filter(|resource| has_type(VM_TYPE, resource)).count() != 1 {
        let message = format!("its top-level `resources` must have exactly one of the type {VM_TYPE}");
        return Err(Error::invalid_pool("target.template", message));
    }
    if let Some((name, _)) = parameters.iter().find(|(_, parameter)| !parameter.is_object()) {
        return Err(Error::invalid_pool(format!("target.parameters.{name}"), "write this as `{value: ...}`"));
    }
    if !names::varies(&json!(parameters).to_string()) {
        let message = "none has `{name}` or `{index}` in it, so each deployment would overwrite the same VM";
        return Err(Error::invalid_pool("target.parameters", message));
    }
    Ok(())
}

/// The inputs for creating one VM.
pub struct NewVm<'a> {
    pub set: &'a Resource,
    pub names: &'a Names,
    pub index: u32,
    pub revision: &'a str,
    pub cluster: &'a str,
    pub operation: &'a str,
}

impl NewVm<'_> {
    pub fn nic(&self, description: &Object) -> Value {
        self.body(json!({}), description)
    }

    pub fn vm(&self, description: &Object, nic: &Resource) -> Value {
        let defaults = json!({"properties": {"osProfile": {"computerName": self.names.vm(self.index)}}});
        let mut body = self.body(defaults, description);
        let network = json!({"networkInterfaces": [{"id": nic.id(), "properties": {"primary": true}}]});
        merge(&mut body, json!({"properties": {"availabilitySet": {"id": self.set.id()}, "networkProfile": network}}));
        body
    }

    fn body(&self, mut body: Value, description: &Object) -> Value {
        merge(&mut body, json!(description));
        self.names.fill(&mut body, self.index);
        merge(&mut body, json!({"location": self.set.location(), "tags": self.tags()}));
        body
    }

    /// Returns the body of the deployment. The mode is always `Incremental`, because `Complete` would delete the rest
    /// of the resource group.
    pub fn deployment(&self, template: &Object, parameters: &Object) -> Value {
        let (mut template, mut parameters) = (json!(template), parameters.clone());
        parameters.values_mut().for_each(|parameter| self.names.fill_parameter(parameter, self.index));
        for resource in resources(&mut template).filter(|it| has_type(VM_TYPE, it) || has_type(NIC_TYPE, it)) {
            let tags = resource["tags"].as_str().map_or_else(|| self.tags(), |own| self.tags_added_to(own).into());
            merge(resource, json!({"tags": tags}));
        }
        let properties = json!({"mode": "Incremental", "template": template, "parameters": parameters});
        json!({"tags": self.tags(), "properties": properties})
    }

    fn tags(&self) -> Value {
        self.tag_pairs().into_iter().collect()
    }

    fn tag_pairs(&self) -> [(&str, &str); 3] {
        [(tags::CLUSTER, self.cluster), (tags::REVISION, self.revision), (tags::OPERATION, self.operation)]
    }

    /// Adds noderoll's tags to tags that the template gives as an expression, such as `[variables('tags')]`.
    fn tags_added_to(&self, expression: &str) -> String {
        let own = expression.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(expression);
        let pairs = self.tag_pairs().map(|(name, value)| format!("'{name}', '{value}'"));
        format!("[union({own}, createObject({}))]", pairs.join(", "))
    }
}

/// Returns the resources that a template deploys. Language version 2 lists them in an object instead of an array, and
/// marks references to other resources as `existing`.
fn resources(template: &mut Value) -> impl Iterator<Item = &mut Value> {
    let all: Vec<_> = match template.get_mut("resources") {
        Some(Value::Array(resources)) => resources.iter_mut().collect(),
        Some(Value::Object(resources)) => resources.values_mut().collect(),
        _ => Vec::new(),
    };
    all.into_iter().filter(|resource| resource["existing"] != true)
}

fn has_type(kind: &str, resource: &Value) -> bool {
    resource["type"].as_str().is_some_and(|own| own.eq_ignore_ascii_case(kind))
}
