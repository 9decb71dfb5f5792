//! How many spares each group is to launch or withdraw, and the bounds that it needs for that.

use std::{collections::BTreeMap, iter::repeat_n};

use super::{
    counts::{Counts, GroupCounts},
    eligibility,
    member::Member,
    pool_view::{Mode, PoolView},
    steps,
};
use crate::model::{Ability, Bounds, Finding, Group, GroupId, Purpose, Superseded, Wait};

/// How many instances to add to each group.
pub type Launches<'a> = BTreeMap<&'a GroupId, i64>;

/// The replacements for nodes that have been removed without one. They come before any spare.
pub fn owed_launches<'a>(view: PoolView, counts: &Counts<'a>) -> Launches<'a> {
    let mut room = counts.room();
    let owing = counts.groups.iter().filter(|(_, it)| it.surge < 0 && !view.is_resizing(it.group));
    let launches = owing.map(|(id, group)| {
        let owed = (-group.surge).min(room).max(0);
        room -= owed;
        (*id, owed)
    });
    launches.collect()
}

/// How many spares may be launched besides `owed`, under `maxSurge`, the canary and the present step.
pub fn room_for_spares(view: PoolView, counts: &Counts, owed: &Launches) -> i64 {
    let (owed, canaries) = (owed.values().sum::<i64>(), steps::canaries(view, counts.size));
    let mut room = counts.room() - owed;
    if !view.record.canary_passed {
        room = room.min(canaries - counts.validated - counts.provisioning - owed);
    } else if eligibility::awaits_first_moved_pod(view) {
        room = room.min(canaries - (counts.machines - counts.size + owed));
    }
    if let Some(nodes_left) = steps::nodes_left(view, counts) {
        let spares = counts.groups.values().map(GroupCounts::spares).sum::<i64>() + owed;
        room = room.min(nodes_left.max(0) - spares);
    }
    room
}

/// Adds a spare for each node in flight that has none, and then for each in the queue, until there is no more room.
pub fn add_spares<'a>(
    view: PoolView<'a, '_>,
    counts: &Counts<'a>,
    queue: &[&Member<'a>],
    mut room: i64,
    launches: &mut Launches<'a>,
) {
    let departing = counts.groups.iter().flat_map(|(id, group)| repeat_n(*id, group.departing as usize));
    let queued = queue.iter().map(|member| member.group).chain(super::counts::hidden_queued(view, room as usize));
    let mut demand: BTreeMap<&GroupId, i64> = BTreeMap::new();
    for id in departing.chain(queued.map(|group| counts.new_group.unwrap_or(&group.id))) {
        let (group, wanted) = (&counts.groups[id], demand.entry(id).or_default());
        *wanted = (*wanted + 1).min(group.departing + group.queued);
        let planned = launches.get(id).copied().unwrap_or_default();
        if room > 0 && *wanted > group.surge + planned && can_launch_one_more(view, counts, group, planned) {
            launches.insert(id, planned + 1);
            room -= 1;
        }
    }
}

fn can_launch_one_more(view: PoolView, counts: &Counts, it: &GroupCounts, planned: i64) -> bool {
    let (group, canaries) = (it.group, steps::canaries(view, counts.size));
    let max = group.bounds.max.filter(|_| !group.can(Ability::Holds)).map_or(i64::MAX, i64::from);
    // Until a withdrawn spare has left it, a swap's new group could grow past the pool's size.
    let is_withdrawing = counts.new_group == Some(&group.id) && leaving_for_good(view, group) > 0;
    let awaits_canary = canaries > 0 && it.validated == 0 && it.unlaunched + it.provisioning + planned >= canaries;
    group.can(Ability::Resize)
        && i64::from(group.size) + planned < max
        && !(is_withdrawing || awaits_canary || view.is_resizing(group))
}

/// Counts the group's nodes in flight that are going to be removed without a replacement.
fn leaving_for_good(view: PoolView, group: &Group) -> i64 {
    let in_flight = view.record.retiring.iter().filter(|(id, it)| it.group == group.id && view.is_alive(id));
    in_flight.filter(|(_, retirement)| retirement.purpose != Purpose::Outdated).count() as i64
}

/// How many of the group's spares no outdated node is going to use. `waits` is what the pool waits for.
pub fn unused_spares(view: PoolView, counts: &Counts, group: &GroupCounts, waits: &[Wait]) -> i64 {
    let usable = match view.mode() {
        Mode::Halt => return 0,
        _ if !view.strategy.replaces_machines() => 0,
        Mode::Roll if counts.new_group == Some(&group.group.id) => {
            // What an old group is about to launch will need a replacement too.
            group.queued + counts.groups.values().filter(|it| it.is_emptying).map(|it| it.unlaunched).sum::<i64>()
        }
        Mode::Roll => group.queued,
        Mode::WindDown if may_start_soon(view, counts, waits) => group.queued,
        Mode::WindDown | Mode::Stop | Mode::Undo => 0,
    };
    group.spares() - usable
}

fn may_start_soon(view: PoolView, counts: &Counts, waits: &[Wait]) -> bool {
    let is_held_up = waits.iter().any(|wait| !wait.is_routine() || matches!(wait, Wait::Canary | Wait::Spare { .. }));
    counts.provisioning > 0 || !view.record.retiring.is_empty() || !(is_held_up || steps::is_full(view, counts))
}

/// Whether removing this member should also lower its group's desired size.
///
/// Most clouds launch a replacement while the old machine is still terminating, which would pass `maxSurge`. So unless
/// the provider declares `refill`, the group is shrunk now and grown afterwards.
pub fn removal_shrinks(view: PoolView, counts: &Counts, member: &Member, purpose: Purpose) -> bool {
    let (group, counted) = (member.group, counts.group_of(member));
    let open = view.removals_in(&group.id).filter(|(id, _)| view.is_alive(id));
    let (shrinking, refilling): (Vec<_>, Vec<_>) = open.partition(|(_, removal)| removal.shrink);
    let spares = counted.spares() + refilling.len() as i64;
    let wanted_spares = counted.queued.min(steps::nodes_left(view, counts).unwrap_or(i64::MAX));
    let wants_refill =
        spares < 0 || (view.mode() == Mode::Roll && purpose == Purpose::Outdated && spares < wanted_spares);
    let may_refill = refills(view, group) && view.new_group.is_none() && !counted.is_emptying;
    let is_at_minimum = group.size <= group.bounds.min + shrinking.len() as u32;
    group.can(Ability::Resize) && !is_at_minimum && !(may_refill && wants_refill)
}

/// A refill lands in a zone of the cloud's choice, so a launch is better where there is one.
fn refills(view: PoolView, group: &Group) -> bool {
    group.can(Ability::Refill) && !view.launches_by_count(group)
}

/// The bounds that a group needs for the rest of its rollout.
pub fn needed_bounds(view: PoolView, counts: &Counts, it: &GroupCounts) -> Bounds {
    let replaces = view.strategy.replaces_machines();
    let remaining = if view.mode() == Mode::Roll && replaces { it.queued + it.departing } else { 0 };
    let own = (remaining - it.from_other_groups).max(0);
    let above = it.from_other_groups + own.min(counts.window.surge.into());
    let keeps_its_size = refills(view, it.group) && !view.strategy.creates_group();
    let below = if keeps_its_size { 0 } else { own.min(counts.window.unavailable.into()) };
    // The nodes that it replaces for other groups leave from those, and a node that is updated does not leave at all.
    let after_departures =
        if replaces { it.spares() + it.from_other_groups } else { it.surge - leaving_for_good(view, it.group) };
    let at = |offset: i64| u32::try_from(it.size + offset).unwrap_or_default();
    Bounds { min: if it.is_emptying { 0 } else { at(after_departures.min(-below)) }, max: Some(at(above)) }
}

/// Whether the group's automation or bounds are in the way of what comes next, or its hold is unfinished.
pub fn needs_hold(view: PoolView, counts: &Counts, it: &GroupCounts) -> bool {
    let has_queue = it.queued > 0 || (it.surge < 0 && counts.queued > 0 && view.strategy.creates_group());
    let loses_nodes = (it.is_emptying && it.group.size > 0)
        || it.departing > 0
        || (has_queue && view.mode() == Mode::Roll)
        || view.ledger(it.group).pending_scale_in() > 0;
    let has_automation = has_automation(view, it.group);
    let is_too_narrow = !it.group.bounds.covers(needed_bounds(view, counts, it));
    let awaits_protection = view.run.groups_to_protect.contains(&it.group.id) && lacks_protection(it.group);
    // Until the provider is done, a listing that shows a hold may be a stale one of an earlier hold.
    let hold = view.record.groups.get(&it.group.id).and_then(|state| state.hold.as_ref());
    let is_unfinished = view.mode().is_advancing() && hold.is_some_and(|hold| hold.holding.is_some());
    it.group.can(Ability::Holds)
        && ((loses_nodes && has_automation)
            || growth_awaits_hold(view, it.group)
            || is_too_narrow
            || awaits_protection
            || is_unfinished)
}

/// Whether the cloud's automation runs in the group. Just after a release, a listing may still show it stopped.
pub fn has_automation(view: PoolView, group: &Group) -> bool {
    let is_release =
        |it: &Superseded| view.input.now < it.until && *it == Superseded::hold_of(group, Finding::NEEDS_HOLD, it.until);
    group.finding(Finding::NEEDS_HOLD).is_some()
        || view.rollout.superseded.get(&view.spec.name).is_some_and(|facts| facts.iter().any(is_release))
}

/// Whether someone has undone the group's hold since its open growth was decided.
fn growth_awaits_hold(view: PoolView, group: &Group) -> bool {
    let state = view.record.groups.get(&group.id);
    state.and_then(|state| state.resize.as_ref()).is_some_and(|it| it.to > it.from && it.may_be_backed_out())
        && is_hold_undone(view, group)
}

/// Whether the automation that a hold has stopped must stay stopped, because the pool is still advancing.
pub fn relies_on_hold(view: PoolView, group: &Group) -> bool {
    let hold = view.record.groups.get(&group.id).and_then(|state| state.hold.as_ref());
    view.mode().is_advancing() && group.can(Ability::Holds) && hold.is_some_and(|hold| hold.stops_automation)
}

/// Whether that automation is running again.
pub fn is_hold_undone(view: PoolView, group: &Group) -> bool {
    relies_on_hold(view, group) && group.finding(Finding::NEEDS_HOLD).is_some()
}

/// Whether a size that overwrites someone else's could terminate an instance, and a hold would prevent that.
pub fn lacks_protection(group: &Group) -> bool {
    group.can(Ability::Holds) && group.finding(Finding::NEEDS_PROTECTION).is_some()
}

/// The wait for a hold, if the group needs one before its size may change.
pub fn hold_wait(view: PoolView, counts: &Counts, it: &GroupCounts) -> Option<Wait> {
    needs_hold(view, counts, it).then(|| Wait::Hold { group: it.group.id.clone() })
}

/// How many spares must stay, because someone has scaled the group in to the least that it can have, and that least.
pub fn spares_below_minimum(view: PoolView, group: &Group) -> Option<(i64, u32)> {
    let state = view.record.groups.get(&group.id).filter(|_| view.removals_in(&group.id).next().is_none())?;
    let lowered = state.hold.as_ref().filter(|hold| hold.room.min == group.bounds.min);
    let own_min = lowered.map_or(group.bounds.min, |hold| hold.before.min.max(group.bounds.min));
    let files_min = view.spec.wanted_size().map_or(u32::MAX, |size| size.min);
    // A swap empties a group below its minimum, and so that is also where its rollback begins.
    let is_swapped = view.is_old_group(group) || view.returns_to_previous_group();
    let skipped = view.count_in(group, |member| member.is_skipped && !view.is_retiring(member));
    let min = if is_swapped { 0 } else { own_min.min(files_min) }.max(skipped);
    let stuck = state.ledger.surge() - i64::from(group.size.saturating_sub(min));
    (stuck > 0).then_some((stuck, min))
}
