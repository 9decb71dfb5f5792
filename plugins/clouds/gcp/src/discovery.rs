//! Finding the managed instance groups and the GKE node pools that a cluster's nodes are in.

use std::collections::BTreeSet;

use noderoll_sdk::Discovery;
use noderoll_sdk::discovery::{Cluster, FoundPool};
use noderoll_sdk::prelude::*;
use serde_json::{Value, json};

use crate::api::{self, ENDPOINT, last_segment, name_in};
use crate::gke::api as container;
use crate::location::{GROUPS, Location, is_project, is_zone};
use crate::{Gcp, Gke};

const GKE_LABEL: &str = "cloud.google.com/gke-nodepool";

impl Discovery for Gcp {
    fn discovery_needs(cluster: &Cluster) -> Result<Needs> {
        let paths = locations(cluster).into_iter().map(|location| location.collection(GROUPS));
        Ok(paths.fold(Needs::new(), |needs, it| {
            needs.read(ENDPOINT, [format!("GET {it}"), format!("POST {it}/*/listManagedInstances")])
        }))
    }

    fn discover(cluster: &Cluster) -> Result<Vec<FoundPool>> {
        let (nodes, mut pools) = (cluster.nodes_by(|node| vm_of(node, false)), Vec::new());
        for location in locations(cluster) {
            let groups: Vec<Value> = api::list(&http::get(ENDPOINT, location.collection(GROUPS)), "items")?;
            // A VM's name begins with its group's base name. That spares most groups a request.
            let may_have_nodes =
                |group: &&Value| nodes.keys().any(|vm| vm.name.starts_with(text(&group["baseInstanceName"])));
            for name in groups.iter().filter(may_have_nodes).map(|group| text(&group["name"])) {
                let request = location.group(name).request("POST", "listManagedInstances");
                let members: Vec<Value> = api::list(&request, "managedInstances")?;
                let own = members.iter().map(|member| text(&member["instance"])).filter_map(|link| {
                    nodes.get(&Vm {
                        project: &location.project,
                        zone: name_in(link, "zones")?,
                        name: last_segment(link),
                    })
                });
                let mut config = json!({"project": location.project, "groups": [name]});
                match location.is_region {
                    true => config["region"] = json!(location.name),
                    false => config["zones"] = json!([location.name]),
                }
                let note = "A node is outdated if it was not made from its group's template. Or name a template here:";
                let pool = FoundPool::new(name, config, own.flatten().copied());
                pools.push(pool.advise(note, json!({"target": {"instanceTemplate": "NAME"}})));
            }
        }
        Ok(pools)
    }
}

impl Discovery for Gke {
    fn discovery_needs(cluster: &Cluster) -> Result<Needs> {
        let projects = cluster.nodes_by(|node| Some(vm_of(node, true)?.project)).into_keys();
        Ok(projects
            .fold(Needs::new(), |needs, it| needs.read(container::ENDPOINT, [format!("GET {}", clusters_path(it))])))
    }

    /// The VMs of a node pool are named after its instance groups, which end in `-grp`.
    fn discover(cluster: &Cluster) -> Result<Vec<FoundPool>> {
        let mut pools = Vec::new();
        for (project, nodes) in cluster.nodes_by(|node| Some(vm_of(node, true)?.project)) {
            let listed = container::send(&http::get(container::ENDPOINT, clusters_path(project)))?;
            for own in items(&listed["clusters"]).filter(|it| it["autopilot"]["enabled"] != true) {
                for pool in items(&own["nodePools"]) {
                    let prefixes = Vec::from_iter(
                        items(&pool["instanceGroupUrls"]).map(|it| last_segment(text(it)).trim_end_matches("grp")),
                    );
                    let is_in_it = |node: &&Node| {
                        node.metadata.label(GKE_LABEL) == pool["name"].as_str()
                            && vm_of(node, true)
                                .is_some_and(|vm| prefixes.iter().any(|prefix| vm.name.starts_with(prefix)))
                    };
                    let config = json!({"project": project, "location": own["location"], "cluster": own["name"], "nodePool": pool["name"]});
                    let example = json!({"strategy": "swap", "target": {"version": "latest"}});
                    let found = FoundPool::new(text(&pool["name"]), config, nodes.iter().copied().filter(is_in_it));
                    pools.push(
                        found.advise(
                            "To move the nodes to a copy of this pool, at the control plane's version:",
                            example,
                        ),
                    );
                }
            }
        }
        Ok(pools)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Vm<'a> {
    project: &'a str,
    zone: &'a str,
    name: &'a str,
}

fn vm_of(node: &Node, is_gke: bool) -> Option<Vm<'_>> {
    let is_own = node.metadata.label(GKE_LABEL).is_some() == is_gke && !noderoll_managed::has_own_controller(node);
    let mut parts = node.spec.provider_id.as_deref().filter(|_| is_own)?.strip_prefix("gce://")?.split('/');
    let vm = Vm { project: parts.next()?, zone: parts.next()?, name: parts.next()? };
    (is_project(vm.project) && is_zone(vm.zone)).then_some(vm)
}

/// The zones of the nodes, and their regions.
fn locations(cluster: &Cluster) -> Vec<Location> {
    let zones = cluster.nodes_by(|node| vm_of(node, false).map(|vm| (vm.project, vm.zone))).into_keys();
    let places: BTreeSet<_> = zones
        .flat_map(|(project, zone)| {
            [(project, zone, false), (project, zone.rsplit_once('-').map_or(zone, |it| it.0), true)]
        })
        .collect();
    places
        .into_iter()
        .map(|(project, name, is_region)| Location { project: project.into(), name: name.into(), is_region })
        .collect()
}

fn clusters_path(project: &str) -> String {
    path!("/v1/projects/{}/locations/-/clusters", project)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
