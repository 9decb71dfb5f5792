use console::style;
use itertools::Itertools;

use super::{
    access::access,
    sanitize,
    widgets::{count, table},
};
use crate::{
    model::{Access, Concern, Plan, PoolPlan, Severity, Unpooled, some},
    spec::Strategy,
};

const MAX_ROWS: usize = 30;

/// Renders a plan. It lists only the plugins for which `wanted` is true.
pub fn plan(plan: &Plan, wanted: fn(&&Access) -> bool) -> String {
    if plan.rolls_back() {
        return rollback(plan);
    }
    let plugins = access(plan.plugins.iter().filter(wanted));
    let pools = plan.pools.iter().map(pool).chain(unpooled(plan));
    [heading(plan)].into_iter().chain(plugins).chain(pools).chain(concerns(plan)).join("\n\n")
}

/// Renders a rollback's plan. It leaves out the pools that do not roll back, because the run does not roll them.
pub fn rollback(plan: &Plan) -> String {
    let nothing = (!plan.rolls_back() && !plan.is_blocked()).then(|| "Nothing is left to roll back.".to_owned());
    let pools = plan.pools.iter().filter(|pool| pool.rolls_back).map(pool);
    [heading(plan)].into_iter().chain(pools).chain(nothing).chain(concerns(plan)).join("\n\n")
}

pub fn heading(plan: &Plan) -> String {
    format!("Rollout {} on the cluster {}", style(sanitize(&plan.rollout)).bold(), sanitize(&plan.cluster.to_string()))
}

fn pool(pool: &PoolPlan) -> String {
    let PoolPlan { status, max_surge, max_unavailable, canary, order, .. } = pool;
    let nodes = count(status.size.max(status.outdated), "node");
    let summary = match status.outdated {
        outdated if pool.rolls_back => {
            format!("rolling back {outdated} of {nodes} (maxSurge {max_surge}, maxUnavailable {max_unavailable})")
        }
        _ if pool.hosted => {
            let version = status.version.as_ref().map(|version| format!(" at {version}")).unwrap_or_default();
            format!("{}a hosted control plane{version}", if pool.has_work() { "" } else { "up to date, " })
        }
        0 if pool.unfinished => "nothing is outdated, but an earlier run has left something to finish".to_owned(),
        0 if pool.has_unrecovered => "nothing is outdated, but an earlier run has left workloads down".to_owned(),
        0 if !status.changes.is_empty() => format!("none of its {nodes} is outdated"),
        0 => format!("up to date, with {nodes}"),
        outdated => {
            let resuming = if pool.unfinished { "; it is under way" } else { "" };
            let options = match status.strategy {
                Strategy::Replace => format!("maxSurge {max_surge}"),
                Strategy::Swap => format!("swap, maxSurge {max_surge}"),
                Strategy::InPlace => "in place".to_owned(),
            };
            let pace = match (status.steps, status.steps_passed) {
                (0, _) => format!("canary {canary}"),
                (steps, 0) => count(steps as u32, "step"),
                (steps, passed) => format!("{passed} of {} passed", count(steps as u32, "step")),
            };
            format!("{outdated} of {nodes} outdated ({options}, maxUnavailable {max_unavailable}, {pace}){resuming}")
        }
    };
    let mut lines = vec![format!("Pool {}: {summary}", style(sanitize(&status.name)).bold())];
    lines.extend(status.changes.iter().map(|change| sanitize(&format!("  it will {change}"))));
    let rows = order.iter().take(MAX_ROWS).map(|it| {
        let (node, zone) = (it.node.as_deref().unwrap_or("(none)"), it.zone.as_deref().unwrap_or("-"));
        [node, &it.instance, zone, &it.pods.to_string(), &it.reason].map(str::to_owned)
    });
    lines.extend((!order.is_empty()).then(|| table(["NODE", "INSTANCE", "ZONE", "PODS", "WHY"], rows)));
    lines.extend(
        (order.len() > MAX_ROWS).then(|| format!("  and {} more, which -o json lists", order.len() - MAX_ROWS)),
    );
    lines.extend(left_out(pool));
    lines.join("\n")
}

pub fn left_out(pool: &PoolPlan) -> Option<String> {
    let nodes = &pool.status.left_out;
    (!nodes.is_empty()).then(|| sanitize(&format!("  left out by noderoll.dev/skip: {}", nodes.join(", "))))
}

/// Says how many of the cluster's nodes the file leaves alone.
pub fn unpooled(plan: &Plan) -> Option<String> {
    let groups = plan.unpooled.as_ref().filter(|groups| !groups.is_empty())?;
    let total = groups.iter().map(|group| group.nodes.len() as u32).sum();
    let rows = groups.iter().take(MAX_ROWS).map(|Unpooled { manager, nodes }| {
        [manager.clone().unwrap_or("unknown".to_owned()), nodes.len().to_string(), some(nodes)]
    });
    let table = table(["MANAGED BY", "COUNT", "NODES"], rows);
    Some(format!("In no pool, and so not checked: {}\n{table}", count(total, "node")))
}

fn concerns(plan: &Plan) -> Option<String> {
    (!plan.concerns.is_empty()).then(|| plan.concerns.iter().map(concern).join("\n"))
}

fn concern(concern: &Concern) -> String {
    let label = match concern.severity {
        Severity::Blocker => style("blocker").red().bold(),
        Severity::Warning => style("warning").yellow().bold(),
        Severity::Note => style("note").dim(),
    };
    let pool = concern.pool.as_ref().map(|pool| format!("pool {pool}: ")).unwrap_or_default();
    let remedy =
        concern.remedy.as_deref().map(|remedy| format!("\n  {} {}", style("remedy:").cyan(), sanitize(remedy)));
    format!("{label}: {}{}", sanitize(&format!("{pool}{}", concern.message)), remedy.unwrap_or_default())
}
