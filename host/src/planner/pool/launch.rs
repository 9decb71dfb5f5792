//! Growing a group by count and zone. Only the provider's answer ends a launch, so nothing is ever guessed.

use itertools::Itertools;

use super::{
    failure::{FailureKind, fail},
    handle::PoolMut,
    launch_failures, listing,
};
use crate::{
    model::{
        Failure, Finding, Group, InstanceId, Launch, Launched, Notice, PluginError, PluginErrorKind, Progress, Reply,
        ResizeMethod, ResizeOutcome, Step, Wait,
    },
    planner::{
        cloud_write::{Write, WriteState},
        effects::{Effects, StepResult},
        time::Timer,
        view::{Member, Mode, PoolView, capacity, eligibility, launch_zones::ZoneCounts},
    },
};

/// How many of the instances that are next to go a launch names.
const MAX_NAMED: usize = 256;

pub fn plan(effects: &mut Effects, zones: ZoneCounts) -> ResizeMethod {
    let launch = |(zone, count)| Launch {
        operation: effects.new_operation(),
        zone,
        count,
        is_cancelled: false,
        done_at: None,
        instances: Vec::new(),
    };
    ResizeMethod::Launch { launches: zones.into_iter().map(launch).collect() }
}

/// Whether the group's open growth is for spares that no node is going to use.
pub fn is_unwanted(view: PoolView, group: &Group) -> bool {
    matches!(view.mode(), Mode::Stop | Mode::Undo) && view.ledger(group).surge() >= 0
}

/// Waits for a recent listing before the next request of a growth. A growth may take many requests, and someone may
/// undo the group's hold between them.
pub fn await_fresh_hold(view: PoolView, effects: &mut Effects, group: &Group, growth: &Write) -> StepResult {
    let is_needed = capacity::relies_on_hold(view, group) && effects.is_due(growth.attempt(effects));
    if is_needed { listing::await_fresh(view, effects) } else { Ok(()) }
}

/// Follows a group's launches until all are done, and the listing has their instances or has had time to.
pub fn follow(
    pool: &mut PoolMut,
    effects: &mut Effects,
    group: &Group,
    from: u32,
    launches: &mut [Launch],
) -> Result<ResizeOutcome, Failure> {
    for launch in launches.iter_mut().filter(|launch| launch.done_at.is_none()) {
        advance(pool, effects, group, launch)?;
    }
    let Some(done_at) = launches.iter().map(|launch| launch.done_at).collect::<Option<Vec<_>>>() else {
        return Ok(ResizeOutcome::Open);
    };
    let instances = launches.iter().flat_map(|launch| &launch.instances).unique().cloned().collect_vec();
    let is_listed = instances.iter().all(|id| group.instance(id).is_some());
    if !is_listed && done_at.into_iter().max().is_some_and(|at| listing::catch_up(pool.view(), effects, at).is_err()) {
        listing::expect_change(pool.view(), effects);
        effects.wait(Wait::Listing);
        return Ok(ResizeOutcome::Open);
    }
    let to = from + instances.len() as u32;
    pool.group_mut(&group.id).new_machines.record_launch(instances);
    Ok(if to > from { ResizeOutcome::Applied(to) } else { ResizeOutcome::NotApplied })
}

fn advance(pool: &mut PoolMut, effects: &mut Effects, group: &Group, launch: &mut Launch) -> Result<(), Failure> {
    let write = Write::launch(&group.id, launch, Vec::new());
    let (state, attempt) = (write.state(effects, &mut launch.operation), write.attempt(effects));
    if let Some(Reply::Progress(Progress::Launched(Launched { instances, shortfall }))) = attempt.reply() {
        (launch.done_at, launch.instances) = (Some(pool.input.now), instances.clone());
        if !launch.is_cancelled && (instances.is_empty() || shortfall.is_some()) {
            handle_shortfall(pool, effects, group, shortfall.as_ref());
            if let (Some(failures), Some(zone)) = (pool.run.launch_failures.get_mut(&group.id), &launch.zone) {
                failures.zones.retain(|other| other != zone);
                failures.zones.push(zone.clone());
            }
        }
        return Ok(());
    }
    if !launch.is_cancelled {
        if capacity::is_hold_undone(pool.view(), group) {
            effects.wait(Wait::Hold { group: group.id.clone() });
            return Ok(());
        }
        // An outage of the API server may have come between the decision and now.
        if state == WriteState::Unsent && listing::await_fresh(pool.view(), effects).is_err() {
            return Ok(());
        }
        let is_late = effects.run_deadline(Timer::PendingLaunch, write.subject(), pool.spec.ready_timeout).is_expired();
        let overdue = attempt.pending().filter(|_| is_late);
        overdue.iter().for_each(|later| launch_failures::give_up(pool, effects, &group.id, &later.reason));
        // The cancellation must not overtake a call that is on its way.
        launch.is_cancelled = state != WriteState::Running && (overdue.is_some() || is_unwanted(pool.view(), group));
    }
    let write = Write::launch(&group.id, launch, next_to_go(pool.view(), group, launch));
    let wait = write.wait(effects)?;
    effects.wait(wait);
    if launch.is_cancelled || await_fresh_hold(pool.view(), effects, group, &write).is_ok() {
        write.send(effects, &launch.operation);
    }
    Ok(())
}

/// The outdated instances in the launch's zone, in the order in which they will go, for a group whose machines differ.
fn next_to_go(view: PoolView, group: &Group, launch: &Launch) -> Vec<InstanceId> {
    if group.finding(Finding::MIXED_MACHINES).is_none() {
        return Vec::new();
    }
    let is_there = |it: &&Member| it.group.id == group.id && (launch.zone.is_none() || it.instance.zone == launch.zone);
    let going = view.observed.outdated().filter(is_there).filter(|it| eligibility::blocked(view, it).is_none());
    let order = |it: &&Member| {
        (
            !view.is_retiring(it),
            view.is_own_node(it),
            eligibility::rank(view, it),
            it.is_serving(),
            it.name().to_owned(),
        )
    };
    going.sorted_by_cached_key(order).take(MAX_NAMED).map(|member| member.id().clone()).collect()
}

fn handle_shortfall(pool: &mut PoolMut, effects: &mut Effects, group: &Group, shortfall: Option<&PluginError>) {
    use PluginErrorKind::*;
    let cause = shortfall.map_or_else(|| "the provider has launched nothing".to_owned(), ToString::to_string);
    match shortfall.map(|error| error.kind) {
        None | Some(NoCapacity | Throttled | Conflict | Unavailable) => {
            launch_failures::note(pool, effects, &group.id, cause, shortfall.and_then(|error| error.retry_after));
        }
        Some(Unsupported) => {
            if pool.run.resized_groups.insert(group.id.clone()) {
                let message =
                    format!("group {} is grown by setting its size, in zones of its own choice: {cause}", group.id);
                effects.notice(Notice::LaunchUnavailable, None, message);
            }
        }
        Some(InvalidConfig | Denied | NotFound | Failed | Other) => {
            // A replacement that is owed is left to the group, which goes on trying once its template is fixed.
            pool.run.resized_groups.insert(group.id.clone());
            let failure =
                Failure::new(Step::Launch, format!("group {} could not launch an instance: {cause}", group.id));
            fail(pool, effects, FailureKind::BadTarget, failure);
        }
    }
}
