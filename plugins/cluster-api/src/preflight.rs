//! The checks that are made once, for the plan.

use std::collections::BTreeSet;

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Pool, Strategy};
use serde::Deserialize;

use crate::api::{Api, unless_denied};
use crate::config::ClusterApi;
use crate::in_place::NodeInventory;
use crate::objects::{FieldManager, Kind, Metadata, key};
use crate::selector::LabelSelector;
use crate::target::Target;
use crate::tree::Tree;
use crate::{drain_rules, ownership, references, skew, topology};

pub const HEALTH_CHECKS: &str = "machinehealthchecks";
const PRE_DRAIN_HOOK: &str = "pre-drain.delete.hook.machine.cluster.x-k8s.io";
/// The field managers of the tools that put back what they have applied.
const GITOPS_MANAGERS: [&str; 3] = ["argocd-controller", "helm-controller", "kustomize-controller"];

pub fn check(config: &ClusterApi, pool: &Pool) -> Result<Vec<Finding>> {
    let (api, trees, target) = (config.api(), config.trees(pool)?, pool.target::<Target>()?.unwrap_or_default());
    let mut findings: Vec<_> = unsynced_labels(pool).into_iter().chain(merged_zones(pool, &trees)).collect();
    for tree in &trees {
        findings.extend([unfinished(tree), gitops(tree), taints_gate(pool, tree)].into_iter().flatten());
        if pool.settings.strategy != Strategy::InPlace {
            findings.extend(pre_drain_hooks(tree).filter(|_| !config.ignore_pre_drain_hooks));
            findings.extend(unseen_secret(tree, &target).into_iter().chain(version_skew(api, pool, tree, &target)?));
        }
    }
    let checks = [
        (references::missing(api, &target), "the target may name a template or Secret that does not exist"),
        (unapplied_drain_rules(api, pool, &trees), "MachineDrainRules, if there are any, are not applied"),
        (lost_health_checks(api, pool, &trees), "the new group may have no MachineHealthCheck"),
    ];
    for (result, risk) in checks {
        findings.extend(unless_denied(result)?.unwrap_or_else(|error| {
            let finding = Finding::warning("missing-permission", format!("{risk}: {error}"));
            vec![finding.remedy("docs/plugins/cluster-api.md lists the permissions")]
        }));
    }
    if let Some(inventory) = NodeInventory::read(config, pool)? {
        findings.extend(inventory.preflight(&trees)?);
    }
    Ok(findings)
}

fn version_skew(api: Api<'_>, pool: &Pool, tree: &Tree, target: &Target) -> Result<Option<Finding>> {
    if pool.settings.absent || topology::coming_version(tree).is_some() {
        return Ok(None);
    }
    Ok(skew::obstacle(api, tree, &target.applied_to(tree.root.immutable_spec()))?.map(|why| {
        Finding::blocker("kubeadm-skew", format!("{} could make no Machine: {why}", tree.root))
            .remedy("give it the control plane's minor version, or upgrade the control plane first")
    }))
}

fn unapplied_drain_rules(api: Api<'_>, pool: &Pool, trees: &[Tree]) -> Result<Vec<Finding>> {
    if pool.settings.also_policy {
        return Ok(Vec::new());
    }
    let machines = || trees.iter().flat_map(|tree| tree.machines.iter().map(|it| (&it.metadata.labels, &tree.cluster)));
    let mut rules = drain_rules::list(api)?;
    rules.retain(|rule| machines().any(|(labels, cluster)| rule.selects_machine(labels, cluster)));
    let names: Vec<_> = rules.iter().map(|rule| rule.metadata.name.as_str()).collect();
    Ok(Vec::from_iter((!names.is_empty()).then(|| {
        Finding::blocker("drain-rules", format!("a drain would disregard the MachineDrainRules {}", names.join(", ")))
            .remedy("add the plugin cluster-api to the pool's `policies`, with the provider's config")
    })))
}

fn pre_drain_hooks(tree: &Tree) -> Option<Finding> {
    let keys = tree.active_machines().flat_map(|machine| machine.metadata.annotations.keys());
    let hook = keys.filter(|key| key.starts_with(PRE_DRAIN_HOOK)).min()?;
    let message = format!("Machines of {} have the hook {hook}, which would run only after the drain", tree.root);
    let remedy = "do its work in a `before-drain` hook, if it must come first, and set `ignorePreDrainHooks: true`";
    Some(Finding::blocker("pre-drain-hook", message).remedy(remedy))
}

#[derive(Deserialize)]
struct HealthCheck {
    metadata: Metadata,
    spec: HealthCheckSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HealthCheckSpec {
    cluster_name: String,
    selector: LabelSelector,
}

/// Reports a source whose Machines have a MachineHealthCheck, if those of its copy would have none.
fn lost_health_checks(api: Api<'_>, pool: &Pool, trees: &[Tree]) -> Result<Vec<Finding>> {
    if pool.settings.strategy != Strategy::Swap || pool.settings.absent {
        return Ok(Vec::new());
    }
    let (mut checks, new_name) = (api.list_of_all_clusters::<HealthCheck>(HEALTH_CHECKS)?, ownership::new_name(pool)?);
    checks.retain(|check| check.spec.cluster_name == api.cluster);
    let check_of = |tree: &Tree, name: &str| {
        let mut labels = tree.root.spec.template.metadata.labels.clone();
        labels.insert(tree.root.kind.name_label().to_owned(), name.to_owned());
        checks.iter().find(|check| check.spec.selector.matches(&labels))
    };
    let lost = |tree: &Tree| {
        let check = check_of(tree, &tree.root.metadata.name).filter(|_| check_of(tree, &new_name).is_none())?;
        let message = format!("the MachineHealthCheck {} would not cover a copy of {}", check.metadata.name, tree.root);
        Some(Finding::blocker("not-carried-over", message).remedy("have it select a label other than the group's name"))
    };
    Ok(trees.iter().filter(|tree| !ownership::is_new_group(pool, &tree.root.metadata)).filter_map(lost).collect())
}

fn gitops(tree: &Tree) -> Option<Finding> {
    let sets_size =
        |it: &&FieldManager| GITOPS_MANAGERS.contains(&&*it.manager) && it.fields.spec.contains_key("f:replicas");
    let manager = &tree.root.metadata.managed_fields.iter().find(sets_size)?.manager;
    let message =
        format!("{manager} sets the replicas of {}; if it undoes a surge, Cluster API deletes a Machine", tree.root);
    Some(Finding::warning("gitops", message).remedy("suspend it for the rollout, or have it ignore spec.replicas"))
}

fn taints_gate(pool: &Pool, tree: &Tree) -> Option<Finding> {
    (!pool.settings.node_taints.is_empty() && tree.root.spec.template.spec.taints.is_empty()).then(|| {
        let message = format!("{} takes `nodeTaints` only with the feature gate MachineTaintPropagation", tree.root);
        Finding::warning("taints-gate", message).remedy("turn that on, or `apply` stops before it touches a node")
    })
}

fn unseen_secret(tree: &Tree, target: &Target) -> Option<Finding> {
    let bootstrap = &tree.root.immutable_spec().bootstrap;
    let is_overwritten = tree.root.kind == Kind::MachineSet && bootstrap.config_ref.is_none();
    (is_overwritten && target.bootstrap.is_none()).then(|| {
        let message =
            format!("{} writes its dataSecretName onto old Machines, so a change of it is not seen", tree.root);
        Finding::warning("secret-unseen", message).remedy("change it through the pool's `target`").even_if_current()
    })
}

fn unfinished(tree: &Tree) -> Option<Finding> {
    tree.root.our_pause().map(|_| {
        Finding::warning("unfinished-change", format!("noderoll has paused {} to lower its size", tree.root)).remedy(
            format!(
                "`apply` or `abort` finishes that; if the rollout's record is lost, remove the annotation {}",
                key::PAUSED
            ),
        )
    })
}

fn unsynced_labels(pool: &Pool) -> Option<Finding> {
    let keys: Vec<_> =
        pool.settings.node_labels.keys().map(String::as_str).filter(|key| !is_synced_to_nodes(key)).collect();
    (!keys.is_empty()).then(|| {
        let message = format!("a node that joins between rollouts may lack the labels {}", keys.join(", "));
        Finding::warning("unsynced-labels", message)
            .remedy("use keys under node.cluster.x-k8s.io, or give Cluster API --additional-sync-machine-labels")
    })
}

/// Whether Cluster API copies a Machine's label to its Node without being told to.
fn is_synced_to_nodes(key: &str) -> bool {
    let synced = ["node-restriction.kubernetes.io", "node.cluster.x-k8s.io"];
    key.starts_with("node-role.kubernetes.io/") || synced.iter().any(|domain| is_in_domain(key, domain))
}

/// Whether the prefix of a label's or annotation's key is this domain, or one below it.
pub fn is_in_domain(key: &str, domain: &str) -> bool {
    let rest = key.split_once('/').and_then(|(prefix, _)| prefix.strip_suffix(domain));
    rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

fn merged_zones(pool: &Pool, trees: &[Tree]) -> Option<Finding> {
    let domains: BTreeSet<_> = trees.iter().map(|tree| &tree.root.immutable_spec().failure_domain).collect();
    (pool.settings.strategy == Strategy::Swap && !pool.settings.absent && domains.len() > 1).then(|| {
        Finding::blocker("several-failure-domains", "`swap` would merge groups of several failure domains into one")
            .remedy("give each failure domain a pool of its own")
    })
}
