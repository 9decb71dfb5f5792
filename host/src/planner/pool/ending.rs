//! How a pool ends: cleaned up, or after a halt left as it stands.

use itertools::Itertools;

use super::{
    failure::{FailureKind, fail},
    gates,
    handle::PoolMut,
    holds, hooks, listing, node_patches, previous_target,
    recoveries::Recoveries,
};
use crate::{
    model::{
        Bounds, CloudWrite, Ending, EventKind, Failure, Group, HookPoint, InstanceSnapshot, Notice, PendingChange,
        PoolResult, Step, Superseded, Wait,
    },
    planner::{
        cloud_write::Write,
        effects::{Effects, NotDone, StepResult, done_if, ignore_waiting, is_done},
        mark::{Mark, PODS_FAILED_TAINT},
        view::{Counts, HaltScope, Mode, PoolView, bounds, changes, labels, marks, steps, zones},
    },
    spec::OnFailure,
};

/// How the pool would end if it ended now.
pub fn ending_now(view: PoolView) -> Ending {
    let is_aborting = view.input.intent.is_aborting();
    let rollback_cause = view.rollback_state().filter(|_| view.is_rolling_back).map(|state| state.cause.clone());
    let undo_reason = view.record.undo_reason.iter().filter(|_| !is_aborting);
    let failures = undo_reason.chain(view.record.nonfatal_failures.values()).cloned().collect_vec();
    if !failures.is_empty() {
        let first = rollback_cause
            .flatten()
            .map(|it| Failure { cause: format!("{}; this started a rollback", it.cause), ..it });
        Ending::Failed { failures: first.into_iter().chain(failures).collect() }
    } else if is_aborting {
        Ending::Aborted
    } else if has_work_left(view) {
        Ending::Stopped
    } else {
        rollback_cause.map_or(Ending::UpToDate, |failure| Ending::RolledBack { failure })
    }
}

/// Whether `--force` has been asked for and has yet to note which nodes it is about.
pub fn awaits_force(view: PoolView) -> bool {
    view.input.intent.force && !view.rollout.forced.contains_key(&view.name)
}

fn has_work_left(view: PoolView) -> bool {
    let is_part_of_the_clean_up = |change: &PendingChange| view.has_record && change.comes_last();
    view.has_outdated()
        || awaits_force(view)
        || steps::has_steps_left(view)
        || !changes::pending(view).iter().all(is_part_of_the_clean_up)
}

/// Waits until no node is left to come or go, and the moved workloads are back.
pub fn await_nodes_done(pool: &mut PoolMut, counts: &Counts, recoveries: &Recoveries) -> StepResult {
    let view = pool.view();
    done_if(match view.mode() {
        // The pool fails for the nodes that it has given up on, and the next run goes on at this step.
        Mode::Roll if steps::is_stuck(view, counts) => counts.provisioning == 0,
        Mode::Roll => {
            counts.queued + counts.provisioning == 0
                && bounds::wanted_resize(view).is_none()
                && !steps::has_steps_left(view)
        }
        Mode::WindDown => counts.provisioning == 0,
        Mode::Stop | Mode::Undo => true,
        Mode::Halt => false,
    })?;
    done_if(view.record.has_owners_sizes() && view.record.retiring.is_empty())?;
    // The next round takes that node for outdated.
    if let Some(rebalance) = zones::next_rebalance(view) {
        pool.record.zone_rebalance = Some(rebalance);
        return Err(NotDone::Waiting);
    }
    done_if(recoveries.are_over(view))
}

/// Makes an in-place rollback wait for a listing that is newer than the rollout and than the restored templates.
/// A listing from before the rollout has the same templates and the same instances, and shows nothing left to roll back.
pub fn await_proof_of_rollback(view: PoolView, effects: &mut Effects) -> StepResult {
    let is_due = view.is_rolling_back && view.mode() == Mode::Roll && !view.strategy.replaces_machines();
    let rollout_over_at = view.run.started_at().or(view.run_start.earlier_write);
    let restored_at = view.record.groups.values().filter_map(|group| group.updated_at).max();
    let Some(time) = rollout_over_at.max(restored_at).filter(|_| is_due) else { return Ok(()) };
    listing::await_listing_after(view, effects, time + view.spec.listing_lag).or_else(|_| effects.block(Wait::Listing))
}

/// Takes the pool from `Working` to `CleaningUp`. Its ending is fixed here, so a kill in the clean-up does not change
/// it.
pub fn begin_clean_up(pool: &mut PoolMut, effects: &mut Effects) {
    let observed = pool.observed;
    if let Some(zones) = zones::describe_uneven(pool.view()) {
        effects.notice(
            Notice::ZonesUneven,
            None,
            format!("the cloud has left the pool less evenly spread than it was: {zones}"),
        );
    }
    note_failed_template(pool.view(), effects);
    let withheld =
        observed.members().find_map(|member| Some((member.id(), labels::withheld_taint(pool.view(), member)?)));
    if let Some((instance, failure)) = withheld.filter(|_| pool.mode() == Mode::Roll) {
        fail(pool, effects, FailureKind::Leftover(instance.to_string()), failure);
    }
    pool.record.closing = Some(ending_now(pool.view()));
    for member in observed.members().filter(|member| marks::repels_pods(pool.view(), member)) {
        let message = format!("pods have failed on it, so it keeps the taint {PODS_FAILED_TAINT} until the next run");
        effects.notice(Notice::NodeTainted, Some(member.name()), message);
    }
    if pool.record.closing == Some(Ending::UpToDate) {
        // The marks that tell which nodes `--force` has updated are about to come off.
        pool.rollout
            .forced
            .get_mut(&observed.name)
            .into_iter()
            .for_each(|it| it.snapshot = InstanceSnapshot::default());
    }
    let is_change = |(group, wanted): (&Group, Bounds)| {
        wanted != group.bounds || wanted != bounds::without_hold(pool.view(), group)
    };
    pool.record.bounding = bounds::at_the_end(pool.view()).is_some_and(is_change).then(|| effects.new_operation());
}

/// Whatever grows the group next, such as an autoscaler, would get machines from the template that has failed.
fn note_failed_template(view: PoolView, effects: &mut Effects) {
    let has_failed = view.record.undo_reason.as_ref().is_some_and(|failure| failure.stops_all);
    let is_going_back = view.is_rolling_back || view.spec.on_failure == OnFailure::Rollback;
    for group in
        view.recorded_groups().filter(|_| has_failed && !is_going_back && view.strategy.replaces_within_groups())
    {
        let message = format!(
            "group {} still launches from {}, so whatever grows it gets the same machines; \
             `noderoll rollback` puts the earlier template back",
            group.id, group.template
        );
        effects.notice(Notice::TemplateStays, None, message);
    }
}

/// Gives each Node the marks that it should have. In the clean-up that is none, and the pool then ends.
pub fn patch_nodes_and_clean_up(pool: &mut PoolMut, effects: &mut Effects) {
    let cleaned = is_done(node_patches::reconcile(pool.view(), effects))
        .and_then(|are_nodes_patched| ignore_waiting(clean_up(pool, effects, are_nodes_patched)));
    if let Err(failure) = cleaned {
        fail(pool, effects, FailureKind::Unmanageable, failure);
    }
}

fn clean_up(pool: &mut PoolMut, effects: &mut Effects, are_nodes_patched: bool) -> StepResult {
    let Some(ending) = pool.record.closing.clone() else { return Ok(()) };
    holds::release_all(pool, effects)?;
    set_final_bounds(pool, effects)?; // After the holds, so that a failure leaves nothing to undo.
    done_if(are_nodes_patched)?;
    if let Some(failure) = node_patches::marks_left(pool.view()).filter(|_| !pool.record.has_given_up("marks")) {
        fail(pool, effects, FailureKind::Leftover("marks".to_owned()), failure);
    }
    call_last_hooks(pool, effects, &ending)?;

    let result = PoolResult { at: pool.input.now, rolled: pool.record.rolled, ending: ending.clone() };
    pool.rollout.results.insert(pool.observed.name.clone(), result);
    pool.drop_record();
    gates::end_steps(pool, &ending);
    if pool.input.intent.is_aborting() {
        end(pool, effects, ending_now(pool.view()));
    } else if pool.run.is_finishing_earlier_run() {
        pool.run.finish_earlier_run(pool.input.now);
    } else {
        end(pool, effects, ending);
    }
    Ok(())
}

fn set_final_bounds(pool: &mut PoolMut, effects: &mut Effects) -> StepResult {
    let Some((mut operation, (group, bounds))) = pool.record.bounding.take().zip(bounds::at_the_end(pool.view()))
    else {
        return Ok(());
    };
    match Write::new(&group.id, CloudWrite::SetBounds(bounds)).drive(effects, &mut operation) {
        Ok(Some(wait)) => {
            effects.wait(wait);
            pool.record.bounding = Some(operation);
        }
        Ok(None) => {
            pool.note_cloud_write();
            if group.bounds != bounds && bounds.max.is_some() {
                pool.note_old_setting(group, Superseded::bounds_of);
            }
            effects.emit(None, EventKind::Bounded { group: group.id.clone(), bounds });
        }
        Err(failure) => fail(pool, effects, FailureKind::FinalBounds, failure.remedy("set them yourself")),
    }
    // The next round goes on, with the ending that the record has by then.
    Err(NotDone::Waiting)
}

/// Calls the `finished` or `failed` hooks. The work is over by now, so a hook that fails here is only reported.
fn call_last_hooks(pool: &mut PoolMut, effects: &mut Effects, ending: &Ending) -> StepResult {
    let (point, news) = match ending.failures().first() {
        Some(failure) => (HookPoint::Failed, format!("{}: {failure}", ending.phase())),
        None => (HookPoint::Finished, ending.phase().to_string()),
    };
    let wait = hooks::call_for_pool(pool, effects, point, Step::Finish, &news).unwrap_or_else(|failure| {
        effects.notice(Notice::HookFailed, None, failure.cause);
        None
    });
    effects.block_if(wait)
}

/// Ends a halted pool once nothing more can be finished. Its record stays, for the next run to resume.
pub fn end_if_halted(pool: &mut PoolMut, effects: &mut Effects) {
    let view = pool.view();
    if view.run.halts().next().is_none() || (!view.run.is_halted(&HaltScope::Everything) && can_finish_something(view))
    {
        return;
    }
    let earlier = view.record.undo_reason.iter().chain(view.record.nonfatal_failures.values());
    let ending = Ending::Failed { failures: earlier.chain(view.run.halts()).cloned().collect() };
    if !view.has_record || call_last_hooks(pool, effects, &ending).is_ok() {
        gates::end_steps(pool, &ending);
        end(pool, effects, ending);
    }
}

fn can_finish_something(view: PoolView) -> bool {
    let groups = || view.record.groups.values();
    let may_have_room = || Counts::of(view).room() > 0 || view.all_members().any(|member| !member.is_alive());
    // A group's size is left alone while a removal is open, and that of a halted node stays open.
    let is_stuck = |group| view.removals_in(group).any(|(id, _)| view.run.is_node_halted(id));
    let is_owed = view.record.groups.iter().any(|(id, it)| it.ledger.surge() < 0 && !is_stuck(id));
    let can_refill = is_owed && !view.run.is_halted(&HaltScope::NewWork) && may_have_room();
    // A provider may have switched something off for the length of a resize.
    let is_resizing = groups().any(|group| group.resize.is_some());
    view.record.nodes_in_flight().any(|id| !view.run.is_node_halted(id))
        || view.members().any(|member| member.has_mark(Mark::Avoided) && !marks::is_avoided(view, member))
        || ((can_refill || is_resizing) && !view.run.is_halted(&HaltScope::Resizing))
}

/// Takes the pool to `Ended`.
pub fn end(pool: &mut PoolMut, effects: &mut Effects, ending: Ending) {
    let name = &pool.observed.name;
    if pool.is_rolling_back {
        pool.rollout.forced.remove(name);
        pool.rollout.steps.remove(name);
    } else if pool.input.intent.is_aborting() && pool.in_scope {
        gates::end_steps(pool, &Ending::Aborted);
        pool.rollout.forced.remove(name);
    } else if ending == Ending::UpToDate {
        pool.rollout.forced.get_mut(name).into_iter().for_each(|forced| forced.done = true);
    }
    if pool.in_scope {
        previous_target::on_pool_ended(pool, &ending);
        effects.emit(None, EventKind::Ended { ending: ending.clone(), rolled: pool.record.rolled });
    }
    pool.run.end(ending, pool.record.rolled);
}
