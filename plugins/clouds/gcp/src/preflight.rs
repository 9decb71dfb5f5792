//! The checks that are made once, before a rollout.

use std::collections::BTreeSet;

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Pool};

use crate::balancers::{self, BackendService};
use crate::mig::Mig;
use crate::{Gcp, create, differences, grants, managers, ownership};

pub fn check(config: &Gcp, pool: &Pool) -> Result<Vec<Finding>> {
    let groups = config.find_groups(pool)?;
    let mut found =
        if grants::deletes_groups(&pool.settings) { check_swap(config, pool, &groups)? } else { Vec::new() };
    found.extend(differences::find(config, pool, groups)?);
    Ok(found)
}

fn check_swap(config: &Gcp, pool: &Pool, groups: &[Mig]) -> Result<Vec<Finding>> {
    let (to_delete, kept): (Vec<_>, Vec<_>) = groups.iter().partition(|group| ownership::will_be_deleted(group, pool));
    let services = if to_delete.is_empty() { Vec::new() } else { balancers::backend_services(&config.project)? };
    let mut found = Vec::new();
    for group in to_delete {
        found.extend(managers::forbids_deletion(group)?);
        found.extend(load_balanced(group, &services));
    }
    if grants::creates_groups(&pool.settings) {
        found.extend(placement_mismatch(groups));
        for location in config.locations().iter().filter(|_| !kept.iter().any(|it| config.is_own_new_group(it, pool))) {
            found.extend(create::name_taken(config, &location.group(&ownership::new_name(pool)), pool)?);
        }
    }
    Ok(found)
}

/// Blocks the deletion of a group that a backend service uses. The service would be left without VMs, and Compute
/// Engine would then refuse to delete the group.
fn load_balanced(group: &Mig, services: &[BackendService]) -> Option<Finding> {
    let service = &services.iter().find(|service| service.serves(group))?.name;
    let message = format!("{} is to be deleted, but the backend service {service} sends it traffic", group.address);
    Some(Finding::blocker("load-balanced", message).remedy("use `strategy: replace`, or take it out of the service"))
}

/// Blocks groups that differ in zones or target pools. A swap merges them into one new group, which copies those from
/// only one of them, so zonal disks would be stranded and target pools left empty.
fn placement_mismatch(groups: &[Mig]) -> Option<Finding> {
    fn placement(group: &Mig) -> BTreeSet<&str> {
        group.zones().into_iter().chain(group.target_pools.iter().map(String::as_str)).collect()
    }
    let (first, rest) = groups.split_first()?;
    let (first, other) = (&first.address, &rest.iter().find(|group| placement(group) != placement(first))?.address);
    let message =
        format!("{first} and {other} differ in their zones or target pools, and only one group would be left");
    Some(Finding::blocker("unlike-groups", message).remedy("give each a pool of its own, or use `strategy: replace`"))
}
