//! Renders what `list` and `status NAME` know of a rollout.

use console::style;
use itertools::Itertools;

use super::{
    sanitize,
    status::{idle_time, runner_line},
    summary::humanize,
    widgets::table,
};
use crate::{
    cli::overview::{Overview, State},
    model::PoolDigest,
    spec::printable,
};

const LONGEST_WAIT: usize = 100;

pub fn list(rollouts: &[Overview]) -> String {
    let rows = rollouts.iter().map(|it| {
        let (pool, state) = (it.leading_pool(), it.headline());
        let runner = it.runner.as_ref().filter(|_| it.state == State::Running).map(|runner| runner.holder.clone());
        let outdated: Option<u32> = it.pools.iter().map(|pool| pool.outdated).sum();
        let since =
            pool.and_then(|pool| pool.waiting_since).map(|at| humanize(it.time.duration_since(at).as_secs_f64()));
        let why =
            pool.and_then(|pool| pool.errors.first().or(pool.waits.first())).map(|it| printable(it, LONGEST_WAIT));
        let why = why.or_else(|| Some(format!("the fleet {} has not finished", it.fleet.as_ref()?)));
        [Some(it.rollout.clone()), Some(state), runner, outdated.map(|it| it.to_string()), since, why].map(or_dash)
    });
    table(["ROLLOUT", "STATE", "RUNNER", "OUTDATED", "WAITING", "WHY"], rows)
}

pub fn overview(overview: &Overview) -> String {
    let Overview { time, rollout, cluster, state, runner, pause, fleet, pools } = overview;
    let heading =
        format!("Rollout {} on the cluster {}", style(sanitize(rollout)).bold(), sanitize(&cluster.to_string()));
    let runner = runner_line(*time, runner.as_ref(), *state == State::Unfinished, pause.as_ref());
    let fleet = fleet.as_ref().map(|fleet| {
        let pause = if pause.is_some() { "The pause".to_owned() } else { format!("`noderoll pause {rollout}`") };
        sanitize(&format!("The fleet {fleet} has not finished. {pause} keeps its other clusters from starting."))
    });
    let rows = pools.iter().map(|it| {
        let counts = [it.size, it.outdated, Some(it.rolled), Some(it.in_flight as u32)];
        let [size, outdated, rolled, in_flight] = counts.map(|count| or_dash(count.map(|it| it.to_string())));
        [it.name.clone(), it.phase.to_string(), size, outdated, rolled, in_flight]
    });
    let table = (!pools.is_empty()).then(|| table(["POOL", "PHASE", "SIZE", "OUTDATED", "ROLLED", "IN FLIGHT"], rows));
    let details = |pool: &PoolDigest| {
        let failures = pool.errors.iter().map(|failure| format!("failed: {failure}"));
        let idle = idle_time(*time, pool.waiting_since.filter(|_| !pool.waits.is_empty()), pool.deadline);
        let mut lines = pool.waits.iter().cloned().chain(idle).chain(failures).map(|it| format!("  {}", sanitize(&it)));
        let lines = Some(lines.join("\n")).filter(|lines| !lines.is_empty())?;
        Some(format!("Pool {}\n{lines}", sanitize(&pool.name)))
    };
    [[heading, runner].into_iter().chain(fleet).join("\n")]
        .into_iter()
        .chain(table)
        .chain(pools.iter().filter_map(details))
        .join("\n\n")
}

pub fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or("-".to_owned())
}
