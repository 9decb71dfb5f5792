//! The findings that come with each listing of a group.

use jiff::SignedDuration;
use noderoll_sdk::kube::Condition;
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Pool};

use crate::objects::{Kind, Scalable, key};
use crate::provisioning::{self, condition_message};
use crate::topology;
use crate::tree::Tree;

const NO_TEMPLATE: &str = "not exist";
const TEMPLATE_REMEDY: &str = "create that template, or correct its name";

pub fn of_group(pool: &Pool, tree: &Tree) -> Result<Vec<Finding>> {
    let mut findings = pauses(tree);
    findings.extend(rolling_update(&tree.root));
    findings.extend(topology::findings(pool, tree)?);
    findings.extend(unready(&tree.root));
    findings.extend(
        tree.with_current_template()
            .find_map(permanent_launch_failure)
            .or_else(|| tree.with_current_template().find_map(cannot_grow)),
    );
    findings.extend(tree.active_machines().filter_map(provisioning::failure));
    Ok(findings)
}

/// Returns `Conflict` if the group has a blocking finding. The host checks before a run; this catches a change during
/// the run.
pub fn refuse_if_blocked(pool: &Pool, tree: &Tree) -> Result<()> {
    match of_group(pool, tree)?.into_iter().find(|finding| finding.blocking) {
        Some(Finding { message, remedy, .. }) => {
            Err(Error::conflict(format!("{message}: {}", remedy.unwrap_or_default())))
        }
        None => Ok(()),
    }
}

fn pauses(tree: &Tree) -> Vec<Finding> {
    let paused = |what: &str, remedy: &str| Finding::blocker("paused", format!("{what} is paused")).remedy(remedy);
    let annotated = tree.scalables().filter(|it| it.has_foreign_pause());
    let mut findings: Vec<_> =
        annotated.map(|it| paused(&it.to_string(), &format!("remove its annotation {}", key::PAUSED))).collect();
    if tree.root.spec.paused {
        findings.push(paused(&tree.root.to_string(), "unset its spec.paused"));
    }
    if tree.cluster.spec.paused {
        findings.push(paused(&format!("Cluster {}", tree.cluster.metadata.name), "unset its spec.paused"));
    }
    findings
}

fn rolling_update(root: &Scalable) -> Option<Finding> {
    (root.kind == Kind::MachineDeployment && root.spec.rollout.strategy.kind != "OnDelete").then(|| {
        Finding::blocker("rolling-update", format!("{root} replaces its Machines by itself, under RollingUpdate"))
            .remedy("set its spec.rollout.strategy to {type: OnDelete}")
    })
}

fn unready(root: &Scalable) -> Option<Finding> {
    let condition = root.status.condition("MachinesReady").filter(|it| it.status == "False")?;
    Some(Finding::warning(
        "unready",
        format!("{root} has Machines that are not ready: {}", condition_message(condition)),
    ))
}

/// Returns the `ScalingUp` condition and its message if scaling up is blocked. That message is the only place where
/// Cluster API reports failed preflight checks and missing templates.
fn blocked_scale_up(object: &Scalable) -> Option<(&Condition, String)> {
    let condition = object.status.condition("ScalingUp")?;
    let is_stale = condition.observed_generation.is_some_and(|seen| seen < object.metadata.generation);
    let said = condition_message(condition);
    (!is_stale && said.contains("blocked")).then(|| (condition, format!("{object}: {said}")))
}

fn cannot_grow(object: &Scalable) -> Option<Finding> {
    blocked_scale_up(object).map(|(_, said)| Finding::warning("cannot-grow", said))
}

/// Reports a rejected launch if scaling up is blocked by a missing template or by version skew. Waiting fixes neither,
/// unlike a control plane upgrade in progress.
fn permanent_launch_failure(object: &Scalable) -> Option<Finding> {
    let (condition, said) = blocked_scale_up(object).filter(|(condition, _)| condition.is_true())?;
    let remedy = match &said {
        said if said.contains(NO_TEMPLATE) => TEMPLATE_REMEDY,
        said if said.contains("skew policy") => "give the group a version that goes with its control plane's",
        _ => return None,
    };
    // Add a second, because the condition's time is rounded down and could otherwise predate the resize that caused it.
    let at = condition.last_transition_time?.checked_add(SignedDuration::from_secs(1)).ok()?;
    Some(Finding::launch_rejected(at, said).remedy(remedy))
}

/// Fails if a template that the group refers to is missing. A deleted Machine would then not be replaced or, in a
/// MachineDeployment, would be replaced from its own old template.
pub fn refuse_without_template(root: &Scalable) -> Result<()> {
    match blocked_scale_up(root).filter(|(_, said)| said.contains(NO_TEMPLATE)) {
        Some((_, said)) => Err(Error::failed(format!("{said}: {TEMPLATE_REMEDY}"))),
        None => Ok(()),
    }
}
