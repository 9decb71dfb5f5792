//! The providers for Google Compute Engine's managed instance groups, and in `gke` for the node pools that GKE manages.

mod api;
mod balancers;
mod create;
mod delete;
mod differences;
mod discovery;
mod findings;
mod flexibility;
mod gke;
mod grants;
mod hash;
mod hold;
mod image;
mod launch;
mod launch_errors;
mod listing;
mod location;
mod managers;
mod member;
mod mig;
mod operation;
mod overrides;
mod ownership;
mod permissions;
mod preflight;
mod selection;
mod size;
mod target;
mod template;
mod write;

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Bounds, Finding, Group, Launch, LaunchProgress, Pool, Resolution, Strategy};
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::Value;

pub use crate::gke::Gke;
use crate::target::Target;

/// Managed instance groups, chosen by name or by prefix.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Gcp {
    /// The project's ID.
    project: String,
    /// The zones of zonal groups.
    #[serde(default)]
    zones: Vec<String>,
    /// In place of `zones`: the region of regional groups.
    region: Option<String>,
    /// The groups' names.
    #[serde(default)]
    groups: Vec<String>,
    /// In place of `groups`: how their names begin.
    prefix: Option<String>,
    /// Names of groups that the prefix is not to match.
    #[serde(default)]
    exclude: Vec<String>,
    /// Names of backend services and target pools in which a new VM need not be healthy.
    #[serde(default)]
    ignore_balancer_health: Vec<String>,
}

impl Plugin for Gcp {
    fn needs(&self, usage: &Usage) -> Result<Needs> {
        self.validate()?;
        if !matches!(usage.settings.strategy, Strategy::Replace | Strategy::Swap) {
            let message = "this provider does not update a VM in place: use `replace` or `swap`";
            return Err(Error::invalid_pool("strategy", message));
        }
        let target = usage.target::<Target>()?.map(|target| target.template(&self.project)).transpose()?;
        Ok(grants::needs(self, &usage.settings, target.as_ref()))
    }

    fn target_schema() -> Option<Schema> {
        Some(schemars::schema_for!(Target))
    }
}

impl Provider for Gcp {
    fn list_groups(&self, pool: &Pool) -> Result<Vec<Group>> {
        listing::describe(self, pool)
    }

    fn preflight(&self, pool: &Pool) -> Result<Vec<Finding>> {
        preflight::check(self, pool)
    }

    fn resolve(&self, pool: &Pool) -> Result<Resolution> {
        target::resolve(&target::required(pool, &self.project)?)
    }

    fn resize(&self, _: &Pool, group: &str, expected: u32, size: u32, op: &Operation) -> Result<Progress> {
        size::resize(&self.address(group)?, expected, size, op)
    }

    fn launch(&self, _: &Pool, request: &Launch, op: &Operation) -> Result<LaunchProgress> {
        launch::launch(&self.address(&request.group)?, request.count, op)
    }

    fn cancel_launch(&self, _: &Pool, request: &Launch, op: &Operation) -> Result<LaunchProgress> {
        launch::cancel(&self.address(&request.group)?, request.count, op)
    }

    fn remove_instance(&self, _: &Pool, group: &str, instance: &str, shrink: bool, op: &Operation) -> Result<Progress> {
        if !shrink {
            return Err(Error::conflict(format!("{instance} cannot be deleted without lowering the size of {group}")));
        }
        size::remove(&self.address(group)?, instance, op)
    }

    fn template_of(&self, _: &Pool, group: &str, instance: Option<&str>) -> Result<Option<Value>> {
        target::of(&self.address(group)?, instance)
    }

    fn update_group(&self, pool: &Pool, group: &str, op: &Operation) -> Result<Progress> {
        target::assign(&self.address(group)?, &target::required(pool, &self.project)?, op)
    }

    fn create_group(&self, pool: &Pool, like: Option<&str>, undo: &Memo, op: &Operation) -> Result<Progress> {
        create::create(self, pool, like, undo, op)
    }

    fn delete_group(&self, _: &Pool, group: &str, op: &Operation) -> Result<Progress> {
        delete::delete(&self.address(group)?, op)
    }

    fn hold(&self, _: &Pool, group: &str, _: Bounds, op: &Operation) -> Result<Progress> {
        hold::hold(&self.address(group)?, op)
    }

    fn release(&self, _: &Pool, group: &str, undo: &Memo, op: &Operation) -> Result<Progress> {
        hold::release(&self.address(group)?, undo, op)
    }
}

#[cfg(test)]
mod tests;
