//! The provider's config, and the checks that need no request.

use std::collections::BTreeMap;

use noderoll_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::arm::Arm;
use crate::availability_set::{AvailabilitySet, Names};

/// Scale sets, chosen by name, prefix or tags, or one availability set.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Azure {
    /// The subscription's ID.
    subscription: String,
    /// The resource group of the sets and their VMs.
    resource_group: String,
    /// The scale sets' names.
    #[serde(default)]
    pub scale_sets: Vec<String>,
    /// In place of `scaleSets`: how the name of a scale set must start.
    pub prefix: Option<String>,
    /// In place of `scaleSets`: tags that a scale set must all have. The value `*` stands for any.
    #[serde(default)]
    pub tags: BTreeMap<String, String>,
    /// Names of scale sets to leave out.
    #[serde(default)]
    pub exclude: Vec<String>,
    /// Says that all the scale sets are Uniform, so that the plugin gets no grant on separate VMs, NICs or disks.
    #[serde(default)]
    pub uniform: bool,
    /// In place of scale sets: an availability set, and the names of its new VMs.
    availability_set: Option<Names>,
}

impl Azure {
    pub fn arm(&self) -> Arm<'_> {
        Arm { subscription: &self.subscription, resource_group: &self.resource_group }
    }

    pub fn availability_set(&self) -> Option<AvailabilitySet<'_>> {
        self.availability_set.as_ref().map(|names| AvailabilitySet { arm: self.arm(), names })
    }

    pub fn validate(&self) -> Result<()> {
        check_scope(self.arm())?;
        for (field, names) in [("scaleSets", &self.scale_sets), ("exclude", &self.exclude)] {
            names.iter().enumerate().try_for_each(|(index, name)| check_name(&format!("{field}[{index}]"), name))?;
        }
        self.prefix.iter().try_for_each(|prefix| check_name("prefix", prefix))?;
        self.validate_choice()
    }

    fn validate_choice(&self) -> Result<()> {
        let (is_named, is_searched) = (!self.scale_sets.is_empty(), self.prefix.is_some() || !self.tags.is_empty());
        match (self.availability_set.is_some(), is_named, is_searched) {
            (true, false, false) if self.exclude.is_empty() && !self.uniform => Ok(()),
            (true, ..) => Err(Error::invalid_config(
                "availabilitySet",
                "this does not go with `scaleSets`, `prefix`, `tags`, `exclude` or `uniform`: give those a pool of their own",
            )),
            (false, false, false) => Err(Error::new(
                ErrorKind::InvalidConfig,
                "say what to roll, with `scaleSets`, `prefix`, `tags` or `availabilitySet`",
            )),
            (false, true, true) => {
                Err(Error::invalid_config("scaleSets", "give either names, or `prefix` and `tags`, not both"))
            }
            (false, true, false) if self.named_scale_sets().next().is_none() => {
                Err(Error::invalid_config("exclude", "this leaves out every scale set"))
            }
            _ => Ok(()),
        }
    }

    pub fn named_scale_sets(&self) -> impl Iterator<Item = &str> {
        self.scale_sets.iter().map(String::as_str).filter(|name| !self.excludes(name))
    }

    /// Returns a scale set's name in the case that the config uses. Requests must use that case to match their grant.
    pub fn configured_name(&self, name: &str) -> Option<&str> {
        self.named_scale_sets().find(|named| named.eq_ignore_ascii_case(name))
    }

    pub fn excludes(&self, name: &str) -> bool {
        self.exclude.iter().any(|excluded| excluded.eq_ignore_ascii_case(name))
    }
}

pub fn check_name(field: &str, name: &str) -> Result<()> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if name.len() <= 80 && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_allowed) {
        return Ok(());
    }
    let message = format!("`{name}` is not a name: it has 1 to 80 letters, digits and `-_.`, a letter or digit first");
    Err(Error::invalid_config(field, message))
}

pub fn check_scope(arm: Arm<'_>) -> Result<()> {
    if !is_uuid(arm.subscription) {
        let message = "this is not a subscription's ID: `az account show --query id` prints it";
        return Err(Error::invalid_config("subscription", message));
    }
    if !is_resource_group(arm.resource_group) {
        let message = "a resource group's name has 1 to 90 letters, digits and `-_.()`, and does not end in `.`";
        return Err(Error::invalid_config("resourceGroup", message));
    }
    Ok(())
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

fn is_resource_group(name: &str) -> bool {
    let is_allowed = |c: char| c.is_alphanumeric() || "-_.()".contains(c);
    (1..=90).contains(&name.chars().count()) && name.chars().all(is_allowed) && !name.ends_with('.')
}
