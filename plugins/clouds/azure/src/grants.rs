//! The requests that a pool needs, given its config, strategy and target.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{PoolSettings, Strategy};

use crate::arm::{AUTOSCALE_SETTINGS, AVAILABILITY_SETS, Arm, DEPLOYMENTS, DISKS, ENDPOINT, NICS, SCALE_SETS, VMS};
use crate::availability_set::AvailabilitySet;
use crate::config::Azure;
use crate::latest::VersionSource;
use crate::target::Target;

const MARKETPLACE_VERSIONS: &str = "/*/publishers/*/artifacttypes/vmimage/offers/*/skus/*/versions";
const ANY_GALLERY: &str =
    "GET /subscriptions/*/resourceGroups/*/providers/Microsoft.Compute/galleries/*/images/*/versions";

pub fn needs(config: &Azure, pool: &PoolSettings, target: Option<&Target>) -> Needs {
    let arm = config.arm();
    let (vms, nics, disks) = (arm.all(VMS), arm.all(NICS), arm.all(DISKS));
    let needs = Needs::new()
        .read(ENDPOINT, [arm.locations().rule("GET", "/*/operations/*")])
        .read(ENDPOINT, image_versions(arm, pool, target));
    if config.uniform {
        return for_scale_sets(needs, config, pool);
    }
    let needs = needs
        .read(ENDPOINT, [vms.rule("GET", ""), vms.rule("GET", "/*"), nics.rule("GET", "/*"), disks.rule("GET", "/*")])
        .write(ENDPOINT, [nics.rule("DELETE", "/*"), disks.rule("DELETE", "/*")]);
    match config.availability_set() {
        Some(set) => for_availability_set(needs, set, target.is_some_and(|target| target.template.is_some())),
        // Only a target that states the custom data lets a Flexible set's VMs be created by name.
        None if target.is_some_and(Target::has_custom_data) => {
            for_scale_sets(needs.write(ENDPOINT, [vms.rule("PUT", "/*")]), config, pool)
        }
        None => for_scale_sets(needs, config, pool),
    }
}

fn image_versions(arm: Arm<'_>, pool: &PoolSettings, target: Option<&Target>) -> Vec<String> {
    let marketplace = arm.locations().rule("GET", MARKETPLACE_VERSIONS);
    match target.and_then(Target::image).as_ref().and_then(VersionSource::of) {
        Some(VersionSource::Marketplace { .. }) => vec![marketplace],
        Some(VersionSource::Gallery(versions)) => vec![versions.rule("GET", "")],
        None if target.is_some() || pool.absent => Vec::new(),
        // With no target, the scale set's model may name any image.
        None => vec![marketplace, ANY_GALLERY.to_owned()],
    }
}

fn for_availability_set(needs: Needs, AvailabilitySet { arm, names }: AvailabilitySet<'_>, deploys: bool) -> Needs {
    let (vms, nics, deployments) = (arm.all(VMS), arm.all(NICS), arm.all(DEPLOYMENTS));
    let needs = needs
        .read(ENDPOINT, [arm.one(AVAILABILITY_SETS, &names.name).rule("GET", "")])
        .read(ENDPOINT, [vms.rule("GET", "/*/instanceView"), nics.rule("GET", "")])
        .write(ENDPOINT, [vms.rule("DELETE", "/*")]);
    if deploys {
        needs
            .read(ENDPOINT, [deployments.rule("GET", "/*")])
            .write(ENDPOINT, [deployments.rule("PUT", "/*"), deployments.rule("POST", "/*/validate")])
    } else {
        needs.write(ENDPOINT, [nics.rule("PUT", "/*"), vms.rule("PUT", "/*")])
    }
}

fn for_scale_sets(mut needs: Needs, config: &Azure, pool: &PoolSettings) -> Needs {
    let (arm, sets) = (config.arm(), config.arm().all(SCALE_SETS));
    let reads = ["", "/*", "/*/virtualMachines", "/*/virtualMachines/*"].map(|pattern| sets.rule("GET", pattern));
    needs = needs.read(ENDPOINT, reads).read(ENDPOINT, [arm.all(AUTOSCALE_SETTINGS).rule("GET", "")]);
    let mut writes = vec![("PATCH", ""), ("POST", "/delete")];
    match pool.strategy {
        _ if pool.absent => writes.push(("DELETE", "")),
        Strategy::Swap => writes.extend([("PUT", ""), ("DELETE", "")]),
        Strategy::InPlace => {
            writes.extend([("POST", "/manualupgrade"), ("POST", "/reimage")]);
            needs = needs.write(ENDPOINT, (!config.uniform).then(|| arm.all(VMS).rule("PATCH", "/*")));
        }
        _ => {}
    }
    for (method, action) in writes {
        needs = if is_limited_to_named_sets(config, pool) {
            needs.write(ENDPOINT, config.named_scale_sets().map(|name| sets.child(name).rule(method, action)))
        } else {
            needs.write(ENDPOINT, [sets.rule(method, &format!("/*{action}"))])
        };
    }
    needs
}

/// Whether writes can be granted on the named scale sets only. They cannot for a swap or a deletion, because the names
/// of the sets that swaps create are not known in advance.
pub fn is_limited_to_named_sets(config: &Azure, pool: &PoolSettings) -> bool {
    !config.scale_sets.is_empty() && pool.strategy != Strategy::Swap && !pool.absent
}
