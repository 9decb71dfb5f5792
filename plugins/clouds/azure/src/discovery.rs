//! Finding the scale sets and the AKS node pools that a cluster's nodes are in.

use std::collections::BTreeMap;

use noderoll_sdk::Discovery;
use noderoll_sdk::discovery::{Cluster, FoundPool};
use noderoll_sdk::prelude::*;
use serde_json::json;

use crate::arm::{self, Arm, ENDPOINT, MANAGED_CLUSTERS, VMS};
use crate::config::check_scope;
use crate::{Aks, Azure};

const AKS_LABEL: &str = "kubernetes.azure.com/agentpool";

impl Discovery for Azure {
    fn discovery_needs(cluster: &Cluster) -> Result<Needs> {
        let with_vms =
            by_scope(cluster, false).into_iter().filter(|(_, nodes)| nodes.iter().any(|it| uniform_set(it).is_none()));
        Ok(with_vms.fold(Needs::new(), |needs, (scope, _)| needs.read(ENDPOINT, [arm(scope).all(VMS).rule("GET", "")])))
    }

    /// A VM of a Uniform set has the set's name in its ID, and one of a Flexible set has to be looked up.
    fn discover(cluster: &Cluster) -> Result<Vec<FoundPool>> {
        let mut pools = Vec::new();
        for (scope @ (subscription, resource_group), nodes) in by_scope(cluster, false) {
            let vms = if nodes.iter().all(|it| uniform_set(it).is_some()) {
                Vec::new()
            } else {
                arm(scope).all(VMS).list()?
            };
            let flexible_set = |node: &Node| {
                let vm = vms.iter().find(|vm| resource_id(node).is_some_and(|id| id.eq_ignore_ascii_case(vm.id())))?;
                vm.text("/properties/virtualMachineScaleSet/id").rsplit_once('/').map(|(_, name)| name)
            };
            let mut sets = BTreeMap::<_, Vec<_>>::new();
            for (set, node) in
                nodes.into_iter().filter_map(|it| Some((uniform_set(it).or_else(|| flexible_set(it))?, it)))
            {
                sets.entry(set).or_default().push(node);
            }
            pools.extend(sets.into_iter().map(|(set, nodes)| {
                let config = json!({"subscription": subscription, "resourceGroup": resource_group, "scaleSets": [set]});
                FoundPool::new(set, config, nodes)
                    .advise("A node is outdated if it lacks its scale set's latest model.", json!(null))
            }));
        }
        Ok(pools)
    }
}

impl Discovery for Aks {
    fn discovery_needs(cluster: &Cluster) -> Result<Needs> {
        let rules =
            by_scope(cluster, true).into_keys().map(|(subscription, _)| format!("GET {}", clusters_path(subscription)));
        Ok(rules.fold(Needs::new(), |needs, rule| needs.read(ENDPOINT, [rule])))
    }

    /// The nodes are in a resource group of their own, which the cluster names.
    fn discover(cluster: &Cluster) -> Result<Vec<FoundPool>> {
        let mut pools = Vec::new();
        for ((subscription, node_group), nodes) in by_scope(cluster, true) {
            let request =
                http::get(ENDPOINT, clusters_path(subscription)).query("api-version", MANAGED_CLUSTERS.version);
            let clusters = arm::pages(request)?;
            let own =
                clusters.iter().find(|it| it.text("/properties/nodeResourceGroup").eq_ignore_ascii_case(node_group));
            let Some((own, resource_group)) = own.and_then(|it| Some((it, it.id().split('/').nth(4)?))) else {
                continue;
            };
            let mut by_pool = BTreeMap::<_, Vec<_>>::new();
            nodes
                .into_iter()
                .for_each(|it| by_pool.entry(it.metadata.label(AKS_LABEL).unwrap_or_default()).or_default().push(it));
            pools.extend(by_pool.into_iter().map(|(name, nodes)| {
                let config =
                    json!({"subscription": subscription, "resourceGroup": resource_group, "cluster": own.name(), "nodePool": name});
                let example = json!({"strategy": "swap", "target": {"nodeImage": "latest"}});
                FoundPool::new(name, config, nodes).advise(noderoll_managed::SWAP_ADVICE, example)
            }));
        }
        Ok(pools)
    }
}

/// The nodes by their subscription and resource group.
fn by_scope(cluster: &Cluster, is_aks: bool) -> BTreeMap<(&str, &str), Vec<&Node>> {
    cluster.nodes_by(|node| {
        let is_own = node.metadata.label(AKS_LABEL).is_some() == is_aks && !noderoll_managed::has_own_controller(node);
        let mut segments = resource_id(node).filter(|_| is_own)?.split('/');
        Some((segments.nth(2)?, segments.nth(1)?)).filter(|scope| check_scope(arm(*scope)).is_ok())
    })
}

fn arm<'a>((subscription, resource_group): (&'a str, &'a str)) -> Arm<'a> {
    Arm { subscription, resource_group }
}

fn clusters_path(subscription: &str) -> String {
    path!("/subscriptions/{}/providers/", subscription) + MANAGED_CLUSTERS.path
}

fn resource_id(node: &Node) -> Option<&str> {
    node.spec.provider_id.as_deref()?.strip_prefix("azure://")
}

fn uniform_set(node: &Node) -> Option<&str> {
    resource_id(node)?.split('/').skip_while(|segment| !segment.eq_ignore_ascii_case("virtualMachineScaleSets")).nth(1)
}
