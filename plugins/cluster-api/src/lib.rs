//! The provider for Cluster API's MachineDeployments and MachineSets.

mod api;
mod config;
mod drain_rules;
mod earlier;
mod findings;
mod groups;
mod in_place;
mod listing;
mod objects;
mod origin;
mod ownership;
mod pause;
mod preflight;
mod provisioning;
mod references;
mod selector;
mod settings;
mod size;
mod skew;
mod target;
mod topology;
mod tree;

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Group, Pool, Resolution, Strategy};
use schemars::Schema;
use serde_json::{Value, json};

use crate::config::ClusterApi;
use crate::target::Target;

export!(ClusterApi: Provider, Policy);

impl Plugin for ClusterApi {
    fn needs(&self, usage: &Usage) -> Result<Needs> {
        self.check()?;
        if usage.role == Role::Policy {
            return Ok(drain_rules::needs(self.api()));
        }
        let target = usage.target::<Target>()?.map(|target| target.pinned(&usage.settings)).transpose()?;
        in_place::needs(self, &usage.settings, target.as_ref(), self.grants(&usage.settings, target.as_ref()))
    }

    fn target_schema() -> Option<Schema> {
        Some(schemars::schema_for!(Target))
    }
}

impl Policy for ClusterApi {
    fn rule(&self, context: &Context) -> Result<Vec<Ruling>> {
        drain_rules::rulings(self.api(), context)
    }
}

impl Provider for ClusterApi {
    fn list_groups(&self, pool: &Pool) -> Result<Vec<Group>> {
        listing::describe(self, pool, &self.trees(pool)?)
    }

    fn preflight(&self, pool: &Pool) -> Result<Vec<Finding>> {
        preflight::check(self, pool)
    }

    fn resolve(&self, pool: &Pool) -> Result<Resolution> {
        Ok(pool.target::<Target>()?.unwrap_or_default().pinned(&pool.settings)?.resolution())
    }

    fn resize(&self, pool: &Pool, group: &str, expected: u32, size: u32, op: &Operation) -> Result<Progress> {
        size::resize(self.api(), pool, &self.existing_tree(group)?, expected, size, &op.memo)
    }

    fn remove_instance(
        &self,
        pool: &Pool,
        group: &str,
        instance: &str,
        shrink: bool,
        op: &Operation,
    ) -> Result<Progress> {
        let tree = self.existing_tree(group)?;
        if shrink {
            size::remove_and_shrink(self.api(), pool, &tree, instance, &op.memo)
        } else {
            size::remove(self.api(), pool, &tree, instance)
        }
    }

    fn update_instance(&self, pool: &Pool, group: &str, instance: &str, op: &Operation) -> Result<Progress> {
        in_place::update(self, pool, group, instance, op)
    }

    fn template_of(&self, pool: &Pool, group: &str, instance: Option<&str>) -> Result<Option<Value>> {
        if pool.settings.strategy == Strategy::InPlace {
            return Err(Error::unsupported("template-of"));
        }
        Ok(origin::target_of(self.api(), &self.existing_tree(group)?, instance)?.map(|target| json!(target)))
    }

    fn update_group(&self, pool: &Pool, group: &str, _: &Operation) -> Result<Progress> {
        groups::update(self, pool, group)
    }

    fn create_group(&self, pool: &Pool, like: Option<&str>, _: &Memo, _: &Operation) -> Result<Progress> {
        groups::create(self, pool, like)
    }

    fn delete_group(&self, _: &Pool, group: &str, _: &Operation) -> Result<Progress> {
        groups::delete(self, group)
    }
}

#[cfg(test)]
mod tests;
