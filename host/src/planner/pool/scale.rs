//! Launching replacements and spares, and withdrawing the spares that are not needed. `view/capacity.rs` says how many.

use itertools::Itertools;

use super::{handle::PoolMut, listing, queue, resize, selection};
use crate::{
    model::{Failure, Recovery, Retirement, Subject, Wait},
    planner::{
        effects::{Effects, StepResult, done_if, ignore_waiting, is_done},
        time::Timer,
        view::{
            Counts, GroupCounts, HaltScope, Member, Mode, PoolView,
            capacity::{self, Launches},
        },
    },
};

/// Fills the room that `maxSurge` leaves: first with what was removed and not replaced, then with spares.
pub fn launch<'a>(pool: &mut PoolMut<'a>, counts: &Counts<'a>, effects: &mut Effects) -> Result<(), Failure> {
    if pool.run.is_halted(&HaltScope::Resizing) {
        return Ok(());
    }
    let (mut launches, mut queue) = (capacity::owed_launches(pool.view(), counts), Vec::new());
    let room = capacity::room_for_spares(pool.view(), counts, &launches);
    if room > 0 && pool.mode() == Mode::Roll && pool.strategy.replaces_machines() && pool.order.wait.is_none() {
        ignore_waiting(add_spares(pool, counts, effects, room, &mut launches).map(|sorted| queue = sorted))?;
    }
    if counts.room() <= 0 && (counts.queued > 0 || !launches.is_empty()) {
        await_terminating(pool.view(), effects);
    }
    for (id, more) in launches.into_iter().filter(|(id, more)| *more > 0 && !counts.groups[id].is_changing_size) {
        let group = counts.groups[id].group;
        let to = (group.size + more as u32).min(group.bounds.max.unwrap_or(u32::MAX));
        match capacity::hold_wait(pool.view(), counts, &counts.groups[id]) {
            Some(wait) => effects.wait(wait),
            None if to > group.size => resize::grow(pool, effects, &counts.groups[id], to - group.size, &queue)?,
            None => effects.wait(Wait::Bounds { group: group.id.clone() }),
        }
    }
    Ok(())
}

/// Returns the queue that the spares are for.
fn add_spares<'a>(
    pool: &mut PoolMut<'a>,
    counts: &Counts<'a>,
    effects: &mut Effects,
    room: i64,
    launches: &mut Launches<'a>,
) -> StepResult<Vec<&'a Member<'a>>> {
    let queue = queue::sorted(pool.view(), counts, effects)?;
    // A spare that the policies would let no node use would only stand idle.
    let is_at_rest = pool.record.retiring.is_empty() && counts.provisioning == 0;
    done_if(!is_at_rest || queue::admit(pool, effects, &queue)?.is_some())?;
    capacity::add_spares(pool.view(), counts, &queue, room, launches);
    Ok(queue)
}

/// An instance counts against `maxSurge` until it is gone, whoever removed it.
fn await_terminating(view: PoolView, effects: &mut Effects) {
    let instances = view.all_members().filter(|member| !member.is_alive()).map(|it| it.id().to_string()).collect_vec();
    if !instances.is_empty() {
        listing::expect_change(view, effects);
        effects.wait(Wait::Leaving { instances });
    }
}

/// Takes over a scale-in that the hold's protection keeps the cloud from carrying out. The size is raised to the
/// instances that are there, which makes them spares. They then go by a drain, and the owner's size stands.
pub fn adopt_blocked_scale_ins(pool: &mut PoolMut, effects: &mut Effects) -> Result<(), Failure> {
    // No drain would follow during a pause, and an autoscaler would add its next machine on top of the raised size.
    if pool.input.pause().is_some() && pool.mode() == Mode::Roll && pool.record.retiring.is_empty() {
        return Ok(());
    }
    for group in pool.view().recorded_groups().collect_vec() {
        let (view, hold) = (pool.view(), pool.record.groups[&group.id].hold.as_ref());
        let is_protected = hold.is_some_and(|hold| hold.protects);
        // The launch of a replacement raises the size too, but the instances that are there may leave no room for it.
        let awaits_launch = || view.surge_of(group) < 0 && (view.is_old_group(group) || Counts::of(view).room() > 0);
        if !is_protected || view.is_changing_size(group) || awaits_launch() {
            continue;
        }
        let to = group.count_alive().min(group.bounds.max.unwrap_or(u32::MAX));
        if to > group.size && !pool.run.is_halted(&HaltScope::Resizing) {
            resize::set(pool, effects, group, to)?;
        }
    }
    Ok(())
}

/// Takes back the spares that no outdated node is going to use. A scale-in's nodes go the same way.
pub fn withdraw_unused_spares(pool: &mut PoolMut, counts: &Counts, effects: &mut Effects) -> Result<(), Failure> {
    // The old nodes must be open again, and have their pods back, before the new ones go.
    let is_moving_back = |it: &Recovery| it.failed_on.is_some() && it.is_rollback == pool.is_rolling_back;
    if pool.record.retiring.values().any(Retirement::is_being_released)
        || pool.record.recovering.values().any(is_moving_back)
    {
        return Ok(());
    }
    for group in counts.groups.values().filter(|it| !pool.view().is_resizing(it.group)).collect_vec() {
        let unused = capacity::unused_spares(pool.view(), counts, group, effects.waits());
        if unused > 0 && group.unlaunched > 0 {
            cancel_launches(pool, effects, group, unused)?;
        } else if unused > 0 && is_done(selection::start_a_spare(pool, counts, group.group, effects))? {
            // `counts` does not have that retirement, so the other groups wait for the next round.
            break;
        }
    }
    Ok(())
}

fn cancel_launches(pool: &mut PoolMut, effects: &mut Effects, it: &GroupCounts, unused: i64) -> Result<(), Failure> {
    // If a launch were merely not listed yet, a lower size would make the cloud pick an instance to terminate.
    let grown_at = pool.record.groups.get(&it.group.id).and_then(|state| state.grown_at);
    if it.is_changing_size || grown_at.is_some_and(|time| listing::catch_up(pool.view(), effects, time).is_err()) {
        listing::expect_change(pool.view(), effects);
        effects.wait(Wait::Listing);
        return Ok(());
    }
    resize::set(pool, effects, it.group, it.group.size - unused.min(it.unlaunched) as u32)
}

/// Cancels the launches that a group to be emptied keeps failing at. A swap's new group makes them instead.
pub fn cancel_launches_in_old_groups(
    pool: &mut PoolMut,
    counts: &Counts,
    effects: &mut Effects,
) -> Result<(), Failure> {
    for it in counts.groups.values().filter(|it| it.unlaunched > 0) {
        let (view, group) = (pool.view(), it.group);
        let is_to_be_emptied = view.is_old_group(group) && view.is_recorded(group) && view.mode() == Mode::Roll;
        if !is_to_be_emptied || view.order.wait.is_some() || view.is_resizing(group) {
            continue;
        }
        // As above, the launches must be known not to have happened.
        let deadline =
            effects.run_deadline(Timer::StuckLaunches(it.unlaunched), Subject::Group(&group.id), view.lag() * 2);
        if deadline.is_expired() && !it.is_changing_size {
            match capacity::hold_wait(view, counts, it) {
                Some(wait) => effects.wait(wait),
                None => resize::set(pool, effects, group, group.size.saturating_sub(it.unlaunched as u32))?,
            }
        }
        effects.wait(Wait::Listing);
    }
    Ok(())
}
