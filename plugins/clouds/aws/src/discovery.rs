//! Finding the Auto Scaling groups and the EKS node groups that a cluster's nodes are in.

use std::collections::BTreeMap;

use noderoll_sdk::Discovery;
use noderoll_sdk::discovery::{Cluster, FoundPool};
use noderoll_sdk::prelude::*;
use serde_json::json;

use crate::api::{Api, Service};
use crate::asg::Asg;
use crate::selection::is_region;
use crate::{Aws, Eks};

const EKS_LABEL: &str = "eks.amazonaws.com/nodegroup";

impl Discovery for Aws {
    fn discovery_needs(cluster: &Cluster) -> Result<Needs> {
        Ok(needs(by_region(cluster, false).keys()))
    }

    fn discover(cluster: &Cluster) -> Result<Vec<FoundPool>> {
        find(cluster, false, |region, group, nodes| {
            let note = "A node is outdated if its group would now launch something else. Or say here what to launch:";
            let pool = FoundPool::new(&group.name, json!({"region": region, "groups": [group.name]}), nodes);
            Some(pool.advise(note, json!({"target": {"image": "ami-0123456789abcdef0"}})))
        })
    }
}

impl Discovery for Eks {
    fn discovery_needs(cluster: &Cluster) -> Result<Needs> {
        Ok(needs(by_region(cluster, true).keys()))
    }

    fn discover(cluster: &Cluster) -> Result<Vec<FoundPool>> {
        find(cluster, true, |region, group, nodes| {
            let (cluster, name) = (group.tag("eks:cluster-name")?, group.tag("eks:nodegroup-name")?);
            let pool = FoundPool::new(name, json!({"region": region, "cluster": cluster, "nodeGroup": name}), nodes);
            Some(pool.advise(
                noderoll_managed::SWAP_ADVICE,
                json!({"strategy": "swap", "target": {"releaseVersion": "latest"}}),
            ))
        })
    }
}

fn needs<'a>(regions: impl Iterator<Item = &'a String>) -> Needs {
    let endpoints = regions.map(|region| Api { region: Some(region) }.endpoint(Service::AutoScaling));
    endpoints.fold(Needs::new(), |needs, endpoint| needs.read(&endpoint, ["DescribeAutoScalingGroups"]))
}

fn find(
    cluster: &Cluster,
    is_eks: bool,
    pool: impl Fn(&str, &Asg, Vec<&Node>) -> Option<FoundPool>,
) -> Result<Vec<FoundPool>> {
    let mut pools = Vec::new();
    for (region, nodes) in by_region(cluster, is_eks) {
        let by_id: BTreeMap<_, _> = nodes.into_iter().filter_map(|node| Some((machine_of(node)?.1, node))).collect();
        for group in (Api { region: Some(&region) }).all_groups()? {
            let own: Vec<_> =
                group.instances.iter().filter_map(|member| by_id.get(member.id.as_str()).copied()).collect();
            pools.extend(pool(&region, &group, own.clone()).filter(|_| !own.is_empty()));
        }
    }
    Ok(pools)
}

fn by_region(cluster: &Cluster, is_eks: bool) -> BTreeMap<String, Vec<&Node>> {
    cluster.nodes_by(|node| {
        let is_own = node.metadata.label(EKS_LABEL).is_some() == is_eks && !noderoll_managed::has_own_controller(node);
        // A Local Zone's name goes on after the region's number, as in us-west-2-lax-1a.
        let zone = machine_of(node).filter(|_| is_own)?.0;
        zone.get(..=zone.find(|c: char| c.is_ascii_digit())?).filter(|region| is_region(region)).map(String::from)
    })
}

/// The node's zone and its instance's ID.
fn machine_of(node: &Node) -> Option<(&str, &str)> {
    node.spec.provider_id.as_deref()?.strip_prefix("aws:///")?.split_once('/')
}
