//! The provider for Karpenter. A NodePool is a group, and its NodeClaims are the instances.
//!
//! Karpenter decides what has drifted, launches what a NodeClaim asks for, and goes on scaling for pods. noderoll takes over
//! only the replacement of drifted nodes.

mod budgets;
mod launch;
mod listing;
mod node_class;
mod objects;
mod spare;

use noderoll_in_place::CLUSTER;
use noderoll_sdk::Discovery;
use noderoll_sdk::discovery::{Cluster, FoundPool};
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Bounds, Finding, Group, Launch, LaunchProgress, Pool, Strategy};
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::node_class::Target;
use crate::objects::{CLAIMS, Claim, NODE_POOLS, NodePool};

export!(Karpenter: Provider, Discovery);

/// Karpenter NodePools in the cluster that is being rolled.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Karpenter {
    /// The names of the NodePools.
    node_pools: Vec<String>,
}

impl Discovery for Karpenter {
    fn discover(cluster: &Cluster) -> Result<Vec<FoundPool>> {
        // EKS Auto Mode has the same label on nodes that it replaces by its own rules.
        let is_own = |node: &Node| node.metadata.label("eks.amazonaws.com/compute-type") != Some("auto");
        let pools = cluster.nodes_by(|node| node.metadata.label("karpenter.sh/nodepool").filter(|_| is_own(node)));
        let note = "A node is outdated once Karpenter finds it drifted. Or name another NodeClass here:";
        let pool = |(name, nodes): (&str, Vec<_>)| {
            FoundPool::new(name, json!({"nodePools": [name]}), nodes)
                .advise(note, json!({"target": {"nodeClass": "NAME"}}))
        };
        Ok(pools.into_iter().map(pool).collect())
    }
}

impl Plugin for Karpenter {
    fn needs(&self, usage: &Usage) -> Result<Needs> {
        if self.node_pools.is_empty() {
            return Err(Error::invalid_config("nodePools", "name at least one: `kubectl get nodepools` lists them"));
        }
        if let Some(index) = self.node_pools.iter().position(|name| !objects::is_name(name)) {
            return Err(Error::invalid_config(format!("nodePools[{index}]"), "this is not the name of a NodePool"));
        }
        if usage.target::<Target>()?.is_some_and(|target| !objects::is_name(&target.node_class)) {
            return Err(Error::invalid_pool("target.nodeClass", "give the NodeClass's name alone"));
        }
        let settings = &usage.settings;
        if settings.strategy != Strategy::Replace {
            return Err(Error::invalid_pool("strategy", "a NodeClaim can only be replaced: use `replace`"));
        }
        if settings.size.is_some() || settings.absent {
            let field = if settings.absent { "absent" } else { "size" };
            return Err(Error::invalid_pool(field, "Karpenter decides how many nodes a NodePool has: remove this"));
        }
        let on_pools = |method| self.node_pools.iter().map(move |name| format!("{method} {NODE_POOLS}/{name}"));
        // Only the NodePool tells the group and the kind of its NodeClass.
        let of_class = usage
            .target::<Target>()?
            .map(|it| ["GET /apis/*".to_owned(), format!("GET /apis/*/*/*/{}", it.node_class)]);
        Ok(Needs::new()
            .read("cluster", of_class.into_iter().flatten())
            .read("cluster", on_pools("GET"))
            .read("cluster", [format!("GET {CLAIMS}"), format!("GET {CLAIMS}/*"), "GET /api/v1/nodes".to_owned()])
            .write("cluster", on_pools("PATCH"))
            .write("cluster", [format!("POST {CLAIMS}"), format!("DELETE {CLAIMS}/*")])
            // A NodeClass has the nodes' user data and their identity in the cloud.
            .privileged(["target.nodeClass"]))
    }

    fn target_schema() -> Option<Schema> {
        Some(schemars::schema_for!(Target))
    }
}

impl Provider for Karpenter {
    fn list_groups(&self, pool: &Pool) -> Result<Vec<Group>> {
        let names: std::collections::BTreeSet<_> = self.node_pools.iter().collect();
        names.into_iter().map(|name| listing::group(&NodePool::existing(name)?, pool.target()?.as_ref())).collect()
    }

    fn preflight(&self, pool: &Pool) -> Result<Vec<Finding>> {
        // A rollback goes to a NodeClass that the plugin has no grant to read.
        let Some(target) = pool.target::<Target>()?.filter(|_| !pool.settings.rollback) else { return Ok(Vec::new()) };
        let check = |name: &String| node_class::check(&NodePool::existing(name)?, &target);
        self.node_pools.iter().filter_map(|name| check(name).transpose()).collect()
    }

    fn resize(&self, pool: &Pool, group: &str, expected: u32, size: u32, op: &Operation) -> Result<Progress> {
        launch::resize(&NodePool::existing(group)?, pool, expected, size, op)
    }

    fn launch(&self, pool: &Pool, request: &Launch, op: &Operation) -> Result<LaunchProgress> {
        launch::launch(&NodePool::existing(&request.group)?, pool, request, op)
    }

    fn cancel_launch(&self, _: &Pool, request: &Launch, op: &Operation) -> Result<LaunchProgress> {
        launch::cancel(&request.group, op)
    }

    /// Karpenter's finalizer terminates the machine, and then deletes the Node.
    fn remove_instance(&self, _: &Pool, group: &str, instance: &str, shrink: bool, _: &Operation) -> Result<Progress> {
        if !shrink {
            return Err(Error::unsupported("removing a NodeClaim without lowering the size"));
        }
        let claim = Claim::read(instance)?.filter(|claim| claim.is_in(group) && !claim.is_deleting());
        let claim = claim.ok_or_else(|| Error::not_found(format!("{instance} has left {group}, or is leaving")))?;
        CLUSTER.delete(&Claim::path(instance), &claim.metadata.uid).map(|()| Progress::Done)
    }

    fn template_of(&self, _: &Pool, group: &str, instance: Option<&str>) -> Result<Option<Value>> {
        let name = match instance {
            Some(name) => {
                Claim::read(name)?.ok_or_else(|| Error::not_found(format!("{name} is gone")))?.node_class().to_owned()
            }
            None => NodePool::existing(group)?.node_class().to_owned(),
        };
        Ok(Some(json!({"nodeClass": name})))
    }

    fn update_group(&self, pool: &Pool, group: &str, op: &Operation) -> Result<Progress> {
        node_class::update(&NodePool::existing(group)?, pool.target()?.as_ref(), &op.memo)
    }

    fn hold(&self, _: &Pool, group: &str, _: Bounds, op: &Operation) -> Result<Progress> {
        budgets::hold(&NodePool::existing(group)?, &op.memo)
    }

    fn release(&self, pool: &Pool, group: &str, _: &Memo, _: &Operation) -> Result<Progress> {
        let Some(node_pool) = NodePool::read(group)? else { return Ok(Progress::Done) };
        budgets::release(&node_pool, listing::has_drifted(&node_pool, pool.target()?.as_ref())?)
    }
}

#[cfg(test)]
mod tests;
