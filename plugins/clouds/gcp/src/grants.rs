//! The requests that a pool needs, given its config, strategy and target.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{PoolSettings, Strategy};

use crate::api::{BETA_ROOT, ENDPOINT, ROOT};
use crate::location::{GROUPS, Location};
use crate::template::Template;
use crate::{Gcp, balancers};

pub fn needs(config: &Gcp, pool: &PoolSettings, target: Option<&Template>) -> Needs {
    let mut needs = Needs::new().read(ENDPOINT, target.map(|template| format!("GET {}", template.path())));
    let project = format!("{ROOT}/projects/{}", http::escape(&config.project));
    // Allow reading any template in the project, because a rollback looks up the previous one.
    needs = needs.read(ENDPOINT, ["global", "regions/*"].map(|it| format!("GET {project}/{it}/instanceTemplates/*")));
    needs = needs.read(ENDPOINT, [format!("GET {}", balancers::backend_services_path(&config.project))]);
    if !pool.absent {
        let balancers = ["global/backendServices", "regions/*/backendServices", "regions/*/targetPools"];
        needs = needs
            .read(ENDPOINT, balancers.map(|it| format!("POST {project}/{it}/*/getHealth")))
            .read(ENDPOINT, [format!("GET {project}/zones/*/disks")])
            // An image family may be in any project.
            .read(ENDPOINT, [format!("GET {ROOT}/projects/*/zones/*/imageFamilyViews/*")]);
    }
    config.locations().iter().fold(needs, |needs, location| {
        needs.read(ENDPOINT, reads(location)).write(ENDPOINT, writes(config, pool, location))
    })
}

/// Returns the only groups that the pool may change, or `None` if their names are not known in advance.
pub fn writable_names<'a>(config: &'a Gcp, pool: &PoolSettings) -> Option<&'a [String]> {
    (config.prefix.is_none() && !deletes_groups(pool)).then_some(&config.groups)
}

pub fn creates_groups(pool: &PoolSettings) -> bool {
    pool.strategy == Strategy::Swap && !pool.absent
}

pub fn deletes_groups(pool: &PoolSettings) -> bool {
    pool.strategy == Strategy::Swap || pool.absent
}

/// Returns read rules that cover every group in the location, because an earlier swap may have created a group whose
/// name is not in the config.
fn reads(location: &Location) -> [String; 7] {
    let groups = location.collection(GROUPS);
    [
        format!("GET {groups}"),
        format!("GET {groups}/*"),
        format!("GET {groups}/*/listErrors"),
        format!("POST {groups}/*/listManagedInstances"),
        format!("POST {}/*/listManagedInstances", groups.replacen(ROOT, BETA_ROOT, 1)),
        format!("GET {}/*", location.collection("autoscalers")),
        format!("GET {}/*", location.collection("operations")),
    ]
}

fn writes(config: &Gcp, pool: &PoolSettings, location: &Location) -> Vec<String> {
    let collection = location.collection(GROUPS);
    let groups = match writable_names(config, pool) {
        Some(names) => names.iter().map(|name| location.resource(GROUPS, name)).collect(),
        None => vec![format!("{collection}/*")],
    };
    let mut rules = Vec::from_iter(creates_groups(pool).then(|| format!("POST {collection}")));
    for group in groups {
        rules.extend(["createInstances", "resize", "deleteInstances"].map(|method| format!("POST {group}/{method}")));
        rules.push(format!("PATCH {group}"));
        rules.extend(deletes_groups(pool).then(|| format!("DELETE {group}")));
    }
    rules
}
