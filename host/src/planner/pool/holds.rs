//! Holding a group: keeping the cloud's automation and size bounds out of the way, and putting them back afterwards.

use itertools::Itertools;

use super::{
    failure::{FailureKind, fail},
    handle::PoolMut,
    listing,
};
use crate::{
    model::{
        Bounds, CloudWrite, EventKind, Finding, Group, GroupId, Hold, Notice, Operation, PluginErrorKind, Step,
        Subject, Superseded, Verb, WRITE_DELAY, Wait,
    },
    planner::{
        cloud_write::{Write, WriteState},
        effects::{Effects, NotDone, StepResult, done_if, ignore_waiting},
        time::Timer,
        view::{Counts, HaltScope, PoolView, bounds, capacity},
    },
};

/// Holds each group that needs it, and again if someone has undone that.
pub fn apply(pool: &mut PoolMut, effects: &mut Effects, are_groups_prepared: bool) {
    // A maintenance window may be days away, and the cloud is left alone until then.
    let awaits_admission = pool.view().has_policies() && !pool.run.was_admitted && pool.has_outdated();
    if pool.record.is_untouched() && (awaits_admission || !are_groups_prepared) {
        return;
    }
    let counts = Counts::of(pool.view());
    for counted in counts.groups.values().filter(|it| pool.view().is_recorded(it.group)).collect_vec() {
        let group = counted.group;
        let needs_hold = capacity::needs_hold(pool.view(), &counts, counted);
        let mut hold = pool.group_mut(&group.id).hold.take();
        let mut held = Ok(());
        if needs_hold && !pool.run.is_halted(&HaltScope::Resizing) {
            let room = capacity::needed_bounds(pool.view(), &counts, counted);
            let hold = hold.get_or_insert_with(|| Hold { before: group.bounds, room, ..Hold::default() });
            held = send(pool, effects, group, room, hold);
            if matches!(held, Err(NotDone::Failed(_))) && give_up_denied_protection(pool, effects, &group.id, hold) {
                held = Err(NotDone::Waiting);
            }
        }
        hold.iter_mut().for_each(|hold| follow(pool, effects, &group.id, hold));
        if hold.as_ref().is_some_and(|hold| hold.holding.is_none() && is_shown(group, hold)) {
            pool.run.shown_holds.insert(group.id.clone());
            hold.iter_mut().for_each(|it| it.protects |= it.lacked_protection && !capacity::lacks_protection(group));
        }
        pool.group_mut(&group.id).hold = hold;
        if let Err(failure) = ignore_waiting(held) {
            fail(pool, effects, FailureKind::Step, failure);
        }
    }
}

fn send(pool: &mut PoolMut, effects: &mut Effects, group: &Group, room: Bounds, hold: &mut Hold) -> StepResult {
    let (view, subject) = (pool.view(), Subject::Group(&group.id));
    if hold.holding.is_none() {
        effects.wait_for_task(Verb::Hold, subject, Step::Hold, Wait::Hold { group: group.id.clone() })?;
        let protects = hold.protects || view.run.groups_to_protect.contains(&group.id);
        let is_the_same = hold.room.covers(room) && hold.protects == protects;
        if let Some(last) = effects.attempt(subject, Verb::Hold).last.as_ref().filter(|_| is_the_same) {
            // Until a listing has shown the hold, only one that has caught up can show that someone has undone it.
            let lag = if view.run.shown_holds.contains(&group.id) { WRITE_DELAY } else { view.lag() };
            listing::await_listing_after(view, effects, last.finished.time + lag)
                .inspect_err(|_| listing::expect_change(view, effects))?;
            let message = format!("someone has undone the hold on group {}; holding it again", group.id);
            effects.notice(Notice::HoldUndone, None, message);
        }
        // Each hold may take the whole lag to show, so one that adds to the last counts as progress.
        if !is_the_same {
            effects.reset_timer(Timer::Progress, Subject::Pool);
        }
        hold.room = Bounds { min: room.min.min(hold.room.min), max: room.max.max(hold.room.max) };
        hold.protects = protects;
        hold.stops_automation |= capacity::has_automation(view, group);
        hold.lacked_protection |= capacity::lacks_protection(group);
        pool.forget_released_hold(&group.id);
        pool.run.shown_holds.remove(&group.id);
    }
    let (request, has_given_up_protection) = (request_for(hold), pool.run.unprotectable_groups.contains(&group.id));
    let operation =
        hold.holding.get_or_insert_with(|| Operation { memo: hold.undo.clone(), ..effects.new_operation() });
    let write = Write::new(&group.id, request);
    if has_given_up_protection && write.attempt(effects).on(&operation.id.to_string()).is_none() {
        // The last error is the denial of the earlier operation, which says nothing about this one.
        write.send(effects, operation);
        return effects.block(Wait::Hold { group: group.id.clone() });
    }
    let wait = write.drive(effects, operation)?;
    effects.block_if(wait)
}

/// Goes on without protection if the cloud denies it, and returns whether it does.
fn give_up_denied_protection(pool: &mut PoolMut, effects: &mut Effects, group: &GroupId, hold: &mut Hold) -> bool {
    let error = effects.attempt(Subject::Group(group), Verb::Hold).error();
    let denial = error.filter(|error| hold.protects && error.plugin_kind() == Some(PluginErrorKind::Denied));
    let Some(denial) = denial else { return false };
    // The rest of the hold may not have been made, so it goes on as a new operation.
    (hold.protects, hold.holding) = (false, Some(Operation { memo: hold.undo.clone(), ..effects.new_operation() }));
    pool.run.groups_to_protect.remove(group);
    pool.run.unprotectable_groups.insert(group.clone());
    let risk = "if someone grows it just as noderoll sets its size, the cloud terminates an instance undrained";
    effects.notice(Notice::Unprotected, None, format!("group {group} is resized unprotected ({denial}); {risk}"));
    effects.decide_again();
    true
}

fn request_for(hold: &Hold) -> CloudWrite {
    CloudWrite::Hold { room: hold.room, protect: hold.protects }
}

/// Whether the listing shows all that the hold has changed.
fn is_shown(group: &Group, hold: &Hold) -> bool {
    let lacks_protection = hold.protects && capacity::lacks_protection(group);
    group.finding(Finding::NEEDS_HOLD).is_none() && group.bounds.covers(hold.room) && !lacks_protection
}

/// Keeps the undo of an open hold up to date, whether or not the hold is still wanted.
fn follow(pool: &mut PoolMut, effects: &mut Effects, group: &GroupId, hold: &mut Hold) {
    let request = request_for(hold);
    let Some(operation) = &mut hold.holding else { return };
    let state = Write::new(group, request).state(effects, operation);
    hold.undo.clone_from(&operation.memo);
    if matches!(state, WriteState::Done(_)) {
        hold.holding = None;
        pool.note_cloud_write();
        if hold.undo.is_some() {
            effects.emit(None, EventKind::Held { group: group.clone() });
        }
    }
}

/// Releases every hold, and waits until all are released.
pub fn release_all(pool: &mut PoolMut, effects: &mut Effects) -> StepResult {
    for id in pool.record.groups.keys().cloned().collect_vec() {
        let Some(mut hold) = pool.group_mut(&id).hold.take() else { continue };
        let released = release(pool, effects, &id, &mut hold);
        pool.group_mut(&id).hold = released.is_err().then_some(hold);
        ignore_waiting(released)?;
    }
    done_if(pool.record.groups.values().all(|state| state.hold.is_none()))
}

fn release(pool: &mut PoolMut, effects: &mut Effects, group: &GroupId, hold: &mut Hold) -> StepResult {
    follow(pool, effects, group, hold);
    let holding = effects.attempt(Subject::Group(group), Verb::Hold);
    if hold.undo.is_none() && !holding.running {
        return Ok(());
    }
    if hold.releasing.is_none() {
        await_readable(pool.view(), effects, group, hold).or_else(|_| effects.block(Wait::Listing))?;
    }
    hold.holding = None;
    let write = Write::new(group, CloudWrite::Release { undo: hold.undo.clone() });
    let is_repeated = effects.read_timer(Timer::StillHeld, Subject::Group(group)).is_some();
    if is_repeated {
        effects.run_timer(Timer::StillHeld, Subject::Group(group));
    }
    let operation = hold.releasing.get_or_insert_with(|| effects.new_operation());
    let wait = write.drive(effects, operation)?;
    effects.block_if(wait)?;
    // A try that lands late must not undo the bounds that are set next.
    let unanswered = write.attempt(effects).unanswered.as_ref().map(|(_, since)| *since);
    let unanswered =
        unanswered.max(write.unanswered_since(effects, operation)).filter(|_| pool.record.bounding.is_some());
    if unanswered.is_some_and(|since| !effects.has_reached(since.time + WRITE_DELAY)) {
        return effects.block(Wait::Listing);
    }
    await_restored_bounds(pool.view(), effects, group, hold).or_else(|_| effects.block(Wait::Listing))?;
    pool.note_cloud_write();
    note_released(pool, group, hold);
    effects.emit(None, EventKind::Released { group: group.clone() });
    Ok(())
}

/// A next run that took a stale listing of this hold for the present would go on without one.
fn note_released(pool: &mut PoolMut, id: &GroupId, hold: &Hold) {
    let Some(group) = pool.observed.group(id) else { return };
    let findings = [(Finding::NEEDS_HOLD, hold.stops_automation), (Finding::NEEDS_PROTECTION, hold.protects)];
    for (code, _) in findings.into_iter().filter(|(_, was_cleared)| *was_cleared) {
        pool.note_old_setting(group, |group, until| Superseded::hold_of(group, code, until));
    }
}

/// The provider restores only what still has the held value, so it must be able to read that value.
fn await_readable(view: PoolView, effects: &mut Effects, group: &GroupId, hold: &Hold) -> StepResult {
    let attempt = effects.attempt(Subject::Group(group), Verb::Hold);
    done_if(!attempt.running)?;
    let inherited = hold.holding.as_ref().map(|_| effects.scope.run_started_at);
    let unanswered = attempt.unanswered.as_ref().map(|(_, since)| since.time).max(inherited);
    done_if(unanswered.is_none_or(|time| effects.has_reached(time + WRITE_DELAY)))?;
    let held_at = attempt.last.as_ref().map(|last| last.finished.time).or(inherited).or(view.run_start.earlier_write);
    match held_at.filter(|_| view.group(group).is_some_and(|group| !is_shown(group, hold))) {
        Some(time) => listing::catch_up(view, effects, time).inspect_err(|_| listing::expect_change(view, effects)),
        None => Ok(()),
    }
}

/// A provider that has read a stale size leaves the bounds too wide. So the release is repeated until the listing shows
/// them restored, or for as long as reads may lag.
fn await_restored_bounds(view: PoolView, effects: &mut Effects, id: &GroupId, hold: &mut Hold) -> StepResult {
    let (subject, Some(group)) = (Subject::Group(id), view.group(id)) else { return Ok(()) };
    let restored = bounds::covering(hold.before, group.size);
    let is_min_held = (hold.room.min..restored.min).contains(&group.bounds.min);
    let is_max_held = restored.max.is_some() && restored.max < group.bounds.max && group.bounds.max <= hold.room.max;
    if !(is_min_held || is_max_held) || listing::confirm(view, effects, Timer::StillHeld, subject).is_ok() {
        return Ok(());
    }
    listing::expect_change(view, effects);
    if effects.has_paused(effects.attempt(subject, Verb::Release), WRITE_DELAY) {
        hold.releasing = Some(effects.new_operation());
    }
    Err(NotDone::Waiting)
}
