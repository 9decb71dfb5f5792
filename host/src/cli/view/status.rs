use itertools::Itertools;

use super::{
    plan::{heading, left_out, unpooled},
    sanitize,
    summary::humanize,
    widgets::table,
};
use crate::{
    cli::overview::Holder,
    model::{NodeProgress, Pause, Phase, Plan, PoolPlan, PoolStatus, Timestamp, Wait},
};

/// After this long without progress, an estimate from the pace so far would mislead.
const IDLE_AFTER_SECONDS: i64 = 60;

pub fn runner_line(now: Timestamp, runner: Option<&Holder>, is_unfinished: bool, pause: Option<&Pause>) -> String {
    let runner = match runner {
        Some(runner) if runner.is_alive(now) => format!("It is being run by {}.", runner.holder),
        Some(Holder { holder, renewed_at }) => {
            format!(
                "Its runner, {holder}, has been silent since {renewed_at:.0}. The command that began it resumes it."
            )
        }
        None if is_unfinished => {
            "It is unfinished: the command that began it resumes it, and `abort` undoes it.".to_owned()
        }
        None => "It is not being run.".to_owned(),
    };
    sanitize(&(runner + &pause.map(|it| format!(" {} paused it at {:.0}.", it.by, it.since)).unwrap_or_default()))
}

pub fn status(plan: &Plan, runner: Option<&Holder>) -> String {
    let runner = runner_line(plan.time, runner, plan.is_unfinished(), plan.pause.as_ref());
    let parts = [format!("{}\n{}", heading(plan), runner), pools(plan.pools.iter().map(|pool| &pool.status))];
    let about = |pool: &PoolPlan| {
        titled(
            pool,
            [groups(&pool.status), conditions(&pool.status)]
                .into_iter()
                .chain(changes(&pool.status))
                .chain(details(plan.time, pool)),
        )
    };
    parts.into_iter().chain(plan.pools.iter().map(about)).chain(unpooled(plan)).join("\n\n")
}

/// Renders what `abort` would undo.
pub fn unfinished(plan: &Plan) -> String {
    let open = plan.pools.iter().filter(|pool| pool.unfinished).collect_vec();
    if open.is_empty() {
        return format!("{}\nNothing is unfinished, so there is nothing to undo.", heading(plan));
    }
    let parts = [heading(plan), pools(open.iter().map(|pool| &pool.status))];
    parts
        .into_iter()
        .chain(open.into_iter().filter_map(|pool| Some(titled(pool, [details(plan.time, pool)?]))))
        .join("\n\n")
}

pub fn results(all: &[PoolStatus]) -> String {
    let rows =
        all.iter().map(|it| [it.name.clone(), it.phase.to_string(), it.rolled.to_string(), it.outdated.to_string()]);
    table(["POOL", "RESULT", "ROLLED", "OUTDATED"], rows)
}

fn pools<'a>(all: impl Iterator<Item = &'a PoolStatus>) -> String {
    let rows = all.map(|pool| {
        let surge: i32 = pool.groups.iter().map(|group| group.surge).sum();
        let [size, available, current, outdated] =
            [pool.size, pool.available, pool.current, pool.outdated].map(|it| it.to_string());
        let version = pool.version.as_ref().map_or("-".to_owned(), ToString::to_string);
        [pool.name.clone(), phase(pool), size, surge.to_string(), available, current, outdated, version]
    });
    table(["POOL", "PHASE", "SIZE", "SURGE", "AVAILABLE", "UP-TO-DATE", "OUTDATED", "VERSION"], rows)
}

fn titled(pool: &PoolPlan, parts: impl IntoIterator<Item = String>) -> String {
    [sanitize(&format!("Pool {}", pool.status.name))].into_iter().chain(parts).join("\n")
}

fn groups(pool: &PoolStatus) -> String {
    let rows = pool.groups.iter().map(|group| {
        let [size, current, outdated] = [group.size, group.current, group.outdated].map(|it| it.to_string());
        [group.id.to_string(), size, group.bounds.to_string(), current, outdated, group.template.clone()]
    });
    table(["GROUP", "SIZE", "LIMITS", "UP-TO-DATE", "OUTDATED", "TEMPLATE"], rows)
}

fn changes(pool: &PoolStatus) -> impl Iterator<Item = String> {
    pool.changes.iter().map(|change| sanitize(&format!("  it has yet to {change}")))
}

fn conditions(pool: &PoolStatus) -> String {
    let rows = pool.conditions.iter().map(|it| [it.kind, it.status, it.reason, &it.message].map(str::to_owned));
    table(["CONDITION", "STATUS", "REASON", "MESSAGE"], rows)
}

fn details(now: Timestamp, pool: &PoolPlan) -> Option<String> {
    let mut lines = pool.status.nodes.iter().map(|node| format!("  {}", node_line(node))).collect_vec();
    lines.extend(pool.status.waiting.iter().map(|wait| format!("  waiting for {wait}")));
    lines.extend(outlook(now, &pool.status).map(|left| format!("  {left}")));
    for group in pool.status.groups.iter().filter(|group| group.surge != 0 || group.held) {
        let size = i64::from(group.size) + i64::from(group.surge);
        let surge = if group.surge == 0 { String::new() } else { format!(", and will return to {}", group.size) };
        let held = if group.held { "; noderoll will restore its size limits and automation" } else { "" };
        lines.push(format!("  group {} has size {size}{surge}{held}", group.id));
    }
    let ended = pool.last_result.as_ref().filter(|_| matches!(pool.status.phase, Phase::Pending | Phase::UpToDate));
    lines.extend(
        ended.map(|it| format!("  last run: {} at {:.0}, with {} rolled", it.ending.phase(), it.at, it.rolled)),
    );
    for failure in pool.status.failures.iter().chain(ended.into_iter().flat_map(|it| it.ending.failures())) {
        lines.push(format!("  failed: {failure}"));
        lines.extend(failure.remedy.iter().map(|remedy| format!("  remedy: {remedy}")));
    }
    lines.extend(left_out(pool));
    (!lines.is_empty()).then(|| lines.iter().map(|line| sanitize(line)).join("\n"))
}

pub fn phase(pool: &PoolStatus) -> String {
    let is_stepping = matches!(pool.phase, Phase::Canary | Phase::Rolling | Phase::Soaking | Phase::AwaitingApproval);
    if is_stepping && pool.steps_passed < pool.steps {
        return format!("{} (step {} of {})", pool.phase, pool.steps_passed + 1, pool.steps);
    }
    pool.phase.to_string()
}

/// The time left or, for a pool that has come to a standstill, how long it has waited.
pub fn outlook(now: Timestamp, pool: &PoolStatus) -> Option<String> {
    let is_idle = |since: &Timestamp| now.duration_since(*since).as_secs() >= IDLE_AFTER_SECONDS;
    let is_intended = pool.waiting.iter().any(|wait| matches!(wait, Wait::Soak { .. } | Wait::Pool { .. }));
    let since = pool.waiting_since.filter(|since| is_idle(since) && !is_intended);
    idle_time(now, since, pool.deadline).or_else(|| time_left(pool))
}

pub fn idle_time(now: Timestamp, since: Option<Timestamp>, deadline: Option<Timestamp>) -> Option<String> {
    let between = |from: Timestamp, to: Timestamp| humanize(to.duration_since(from).as_secs_f64());
    let deadline = deadline.filter(|it| *it > now).map(|it| format!("; it times out in {}", between(now, it)));
    Some(format!("no progress for {}, since {:.0}{}", between(since?, now), since?, deadline.unwrap_or_default()))
}

fn time_left(pool: &PoolStatus) -> Option<String> {
    // More precision would only flicker.
    let unit = if pool.seconds_left? < 120 { 10 } else { 60 };
    Some(format!("about {} left", humanize(pool.seconds_left?.max(1).next_multiple_of(unit) as f64)))
}

pub fn node_line(node: &NodeProgress) -> String {
    let waiting = waiting(&node.waiting).map(|waiting| format!(": {waiting}"));
    format!("{} {}{}", node.name(), node.step, waiting.unwrap_or_default())
}

pub fn waiting(waits: &[Wait]) -> Option<String> {
    // A routine wait, such as for the canary, is often only the effect of another.
    let first = waits.iter().min_by_key(|wait| wait.is_routine())?;
    Some(match waits.len() - 1 {
        0 => format!("waiting for {first}"),
        more => format!("waiting for {first}, and {more} more"),
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_cause_is_named_before_its_effect() {
        let policy = Wait::Policy { plugin: "pager".into(), detail: "INC-7".into() };

        assert_eq!(waiting(&[Wait::Canary, policy]).unwrap(), "waiting for policy pager: INC-7, and 1 more");
    }

    #[test]
    fn a_pool_that_makes_no_progress_shows_its_wait_and_no_estimate() {
        let minute = |count: u64| Timestamp::default() + Duration::from_secs(60 * count);
        let (waiting_since, deadline) = (Some(minute(0)), Some(minute(15)));
        let pool = PoolStatus { seconds_left: Some(20), waiting_since, deadline, ..PoolStatus::default() };

        assert_eq!(outlook(minute(0), &pool).unwrap(), "about 20s left");
        assert_eq!(
            outlook(minute(8), &pool).unwrap(),
            "no progress for 8m, since 1970-01-01T00:00:00Z; it times out in 7m"
        );
    }
}
