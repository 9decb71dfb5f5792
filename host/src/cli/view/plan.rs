use console::style;
use itertools::Itertools;

use super::{
    access::access,
    sanitize,
    widgets::{count, table},
};
use crate::{
    model::{Concern, Plan, PoolPlan, Procedure, Severity, Unpooled, some},
    spec::{Amount, OnFailure, PoolStep, Strategy, Zones},
};

const MAX_ROWS: usize = 30;

/// Whose grants a plan shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grants {
    /// Of the plugins that are not built in.
    OfOwnPlugins,
    OfAll,
}

pub fn plan(plan: &Plan, shown: Grants) -> String {
    if plan.rolls_back() {
        return rollback(plan);
    }
    let rules = Some(rules(plan).iter().map(|line| sanitize(line)).join("\n")).filter(|text| !text.is_empty());
    let parts = plan.pools.iter().map(pool).chain(rules).chain(unpooled(plan)).chain(grants(plan, shown));
    [heading(plan)].into_iter().chain(parts).chain(concerns(plan)).join("\n\n")
}

pub fn grants(plan: &Plan, shown: Grants) -> Option<String> {
    access(plan.plugins.iter().filter(|plugin| shown == Grants::OfAll || plugin.source.is_some()))
}

/// What the plugins say of their configs, such as a maintenance window.
pub fn rules(plan: &Plan) -> Vec<String> {
    let described = plan.plugins.iter().filter_map(|it| Some((it, it.summary.as_ref().filter(|_| plan.has_work())?)));
    described.map(|(it, summary)| format!("The {} {} at {}: {summary}", it.role, it.plugin, it.field)).collect()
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

pub fn summary(pool: &PoolPlan) -> String {
    let PoolPlan { status, max_surge, max_unavailable, canary, .. } = pool;
    let nodes = count(status.size.max(status.outdated), "node");
    match status.outdated {
        outdated if pool.rolls_back => {
            format!("rolling back {outdated} of {nodes} (maxSurge {max_surge}, maxUnavailable {max_unavailable})")
        }
        _ if pool.hosted => {
            let version = status.version.as_ref().map(|version| format!(" at {version}")).unwrap_or_default();
            format!("{}a hosted control plane{version}", if pool.has_work() { "" } else { "up to date, " })
        }
        0 if pool.unfinished => "nothing is outdated, but an earlier run has left something to finish".to_owned(),
        0 if pool.has_aborted_step => {
            "nothing is outdated, but it was aborted before its last step had passed".to_owned()
        }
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
    }
}

/// What the rollout does to a pool, as lists of sentences under their titles.
pub fn outline(pool: &PoolPlan) -> Vec<(&'static str, Vec<String>)> {
    let changes = pool.differences.iter().cloned().chain(pool.status.changes.iter().map(|it| format!("it will {it}")));
    let has_nodes = !pool.order.is_empty() && !pool.rolls_back;
    let on_failure = match pool.procedure.on_failure {
        OnFailure::Stop => "it stops and undoes its temporary changes; nodes that were already rolled are kept",
        OnFailure::Rollback => "it rolls the pool back",
    };
    let sections = [
        ("What changes", changes.collect()),
        ("Order", if has_nodes { steps(pool) } else { Vec::new() }),
        ("If a new node fails", has_nodes.then(|| on_failure.to_owned()).into_iter().collect_vec()),
    ];
    sections.into_iter().filter(|(_, lines)| !lines.is_empty()).collect()
}

fn steps(pool: &PoolPlan) -> Vec<String> {
    let Procedure { steps, zones, after, .. } = &pool.procedure;
    let wait = (!after.is_empty()).then(|| format!("wait for pool {}", after.join(" and pool ")));
    let canary = (steps.is_empty() && pool.canary > 0).then(|| format!("{} as a canary", count(pool.canary, "node")));
    let reached = |step: &PoolStep| step.nodes.rounded_up(pool.status.size).min(pool.status.size);
    let described = steps.iter().enumerate().map(|(index, step)| {
        let soak = (!step.soak.is_zero()).then(|| format!("a soak of {}", humantime::format_duration(step.soak)));
        let gates = soak.into_iter().chain(step.approval.then(|| "an approval".to_owned()));
        let passed = if index < pool.status.steps_passed { " (passed)" } else { "" };
        let share = if let Amount::Percent(percent) = step.nodes { format!(" ({percent}%)") } else { String::new() };
        [format!("up to {}{share}", count(reached(step), "node"))].into_iter().chain(gates).join(", then ") + passed
    });
    let zones = if *zones == Zones::OneAtATime { ", and one zone at a time" } else { "" };
    let which = if steps.is_empty() && canary.is_none() { "all" } else { "the rest" };
    let rest = format!("{which}, {} at a time{zones}", pool.max_surge.saturating_add(pool.max_unavailable));
    let has_rest = steps.last().is_none_or(|last| reached(last) < pool.status.size);
    wait.into_iter().chain(canary).chain(described).chain(has_rest.then_some(rest)).collect()
}

pub fn order(PoolPlan { order, .. }: &PoolPlan) -> Option<String> {
    let rows = order.iter().take(MAX_ROWS).map(|it| {
        let (node, zone) = (it.node.as_deref().unwrap_or("(none)"), it.zone.as_deref().unwrap_or("-"));
        [node, &it.instance, zone, &it.pods.to_string(), &it.reason].map(str::to_owned)
    });
    let more =
        (order.len() > MAX_ROWS).then(|| format!("\n  and {} more, which -o json lists", order.len() - MAX_ROWS));
    (!order.is_empty()).then(|| table(["NODE", "INSTANCE", "ZONE", "PODS", "WHY"], rows) + &more.unwrap_or_default())
}

fn pool(pool: &PoolPlan) -> String {
    let title = format!("Pool {}: {}", style(sanitize(&pool.status.name)).bold(), summary(pool));
    let sections = outline(pool).into_iter().map(|(title, lines)| match lines.as_slice() {
        [only] => format!("  {title}: {}", sanitize(only)),
        _ => format!("  {title}:\n{}", lines.iter().map(|line| format!("    - {}", sanitize(line))).join("\n")),
    });
    [title].into_iter().chain(sections).chain(order(pool)).chain(left_out(pool)).join("\n")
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

pub fn concern(concern: &Concern) -> String {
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
