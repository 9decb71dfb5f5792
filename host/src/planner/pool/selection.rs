//! Choosing the next node to retire. `next_candidates` lists, in order, why an outdated node has not started. Only a
//! failed node in a rollback passes that by: see `start_a_failed_node`.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{api_server, handle::PoolMut, listing, queue, recoveries::Recoveries};
use crate::{
    model::{Failure, Group, Purpose, Wait},
    planner::{
        effects::{Effects, NotDone, StepResult, done_if, is_done},
        mark::Mark,
        view::{Counts, Member, Mode, PoolView, eligibility, health, limits, spares, steps, zones::ZoneSurplus},
    },
    spec::Zones,
};

/// Starts as many outdated nodes as the limits allow.
pub fn start_nodes(pool: &mut PoolMut, recoveries: &Recoveries, effects: &mut Effects) -> Result<(), Failure> {
    while is_done(start_a_failed_node(pool, effects))? {}
    while is_done(start_an_outdated_node(pool, recoveries, effects))? {}
    Ok(())
}

fn start_an_outdated_node(pool: &mut PoolMut, recoveries: &Recoveries, effects: &mut Effects) -> StepResult {
    let candidates = next_candidates(pool.view(), recoveries, effects)?;
    let member = queue::admit(pool, effects, &candidates)?.ok_or(NotDone::Waiting)?;
    await_last_checks(pool.view(), effects, member)?;
    hold_zone_of(pool, member);
    pool.retire(effects, member, Purpose::Outdated);
    Ok(())
}

/// The nodes that may start if the policies admit them, best first.
fn next_candidates<'a>(
    view: PoolView<'a, '_>,
    recoveries: &Recoveries,
    effects: &mut Effects,
) -> StepResult<Vec<&'a Member<'a>>> {
    done_if(view.mode().is_advancing())?;
    let counts = Counts::of(view);
    done_if(counts.queued > 0 && !steps::is_full(view, &counts))?;
    effects.block_if(wait_if_all_are_blocked(view))?;
    effects.block_if(eligibility::pool_wait(view, &counts))?; // Its turn, a pause, the taints and the canary.
    effects.block_if(recoveries.start_wait(view))?; // Moved pods that are not known to run on the new nodes.
    effects.block_if(limits::interval_wait(view, effects))?;
    done_if(!counts.is_window_full())?; // `maxSurge + maxUnavailable` nodes are in flight.
    effects.block_if(limits::in_flight_wait(view))?;

    let queue = queue::sorted(view, &counts, effects)?;
    let mut free =
        queue.iter().copied().filter(|member| eligibility::node_wait(view, &counts, member).is_none()).collect_vec();
    if free.first().zip(queue.first()).is_some_and(|(next, best)| would_unbalance_zones(view, &counts, next, best)) {
        free.clear();
    }
    // While nodes are on their way in or out, their own waits are the reason.
    if free.is_empty() && view.record.retiring.is_empty() && counts.provisioning == 0 {
        if let Some(time) = spares::last_unlisted_growth(view).filter(|_| !spares::can_spare_a_node(view, &counts)) {
            listing::catch_up(view, effects, time).ok();
        }
        effects.wait_for_all(match queue.first() {
            Some(best) => eligibility::node_wait(view, &counts, best),
            None => view.outdated().find_map(|member| eligibility::blocked(view, member)),
        });
    }
    Ok(free)
}

fn wait_if_all_are_blocked(view: PoolView) -> Option<Wait> {
    let queued = view.outdated().filter(|member| view.is_queued(member));
    let waits: Option<Vec<Wait>> = queued.map(|member| eligibility::blocked(view, member)).collect();
    waits?.into_iter().next()
}

/// A spare that has landed in another zone is kept for the `best` node there, which waits for its zone's turn.
fn would_unbalance_zones(view: PoolView, counts: &Counts, next: &Member, best: &Member) -> bool {
    limits::zone_wait(view, best).is_some()
        && counts.groups.values().any(|group| group.spares() > 0)
        && ZoneSurplus::of(view).near(next) <= 0
}

/// The last checks on a node that has been chosen.
fn await_last_checks(view: PoolView, effects: &mut Effects, member: &Member) -> StepResult {
    // A cordon from an earlier retirement may be lifted already, with the watch yet to show it.
    effects.block_if(member.has_mark(Mark::Retiring).then(|| member.patch_wait()))?;
    listing::await_fresh(view, effects)?;
    api_server::await_ready_to_lose(view, effects, member)
}

/// In a rollback, a new node that has failed waits for no spare and for no other node's health.
fn start_a_failed_node(pool: &mut PoolMut, effects: &mut Effects) -> StepResult {
    let view = pool.view();
    let held_up = if view.is_control_plane() { view.order.wait.clone() } else { view.input.pause() };
    done_if(view.is_rolling_back && view.mode() == Mode::Roll && held_up.is_none())?;
    // A node that only seems to be down may be serving, so they do not all go at once.
    let window = Counts::of(view).window;
    done_if(view.record.retiring.len() < (window.surge + window.unavailable).max(1) as usize)?;
    let failed = view.observed.outdated().filter(|it| (it.is_unfit || !it.is_ready()) && view.is_queued(it));
    let wait_for = |it: &Member| eligibility::blocked(view, it).or_else(|| health::control_plane_wait(view, Some(it)));
    let free = failed.filter(|member| wait_for(member).is_none()).collect_vec();
    let member = queue::admit(pool, effects, &free)?.ok_or(NotDone::Waiting)?;
    await_last_checks(pool.view(), effects, member)?;
    pool.retire(effects, member, Purpose::Outdated);
    Ok(())
}

/// Starts one of the group's nodes that nothing will replace: an unused spare, or a node of a scale-in.
pub fn start_a_spare(pool: &mut PoolMut, counts: &Counts, group: &Group, effects: &mut Effects) -> StepResult {
    let view = pool.view();
    let is_scaling_in = view.ledger(group).pending_scale_in() > 0;
    done_if(!(is_scaling_in && counts.is_window_full()))?;
    let Some(spare) = least_needed(view, group, is_scaling_in) else {
        let mut members = view.members().filter(|member| member.group.id == group.id);
        effects.wait_for_all(
            members.find_map(|it| eligibility::blocked(view, it).or_else(|| eligibility::data_at_risk(view, it))),
        );
        return Err(NotDone::Waiting);
    };
    effects.block_if(eligibility::blocked(view, spare).filter(|_| health::is_half_joined(view, spare)))?;
    effects.block_if(health::control_plane_wait(view, Some(spare)))?;
    effects.block_if(eligibility::max_unavailable_wait(view, counts, spare, Purpose::Surplus))?;
    // Undoing a surge is not paced, but a scale-in is. While the pool is rolling, every drain counts against `maxInFlight`.
    effects.block_if(limits::in_flight_wait(view).filter(|_| view.mode() == Mode::Roll && is_in_use(view, spare)))?;
    if is_scaling_in {
        effects
            .block_if(view.order.wait.clone().or(limits::zone_wait(view, spare)).or(limits::in_flight_wait(view)))?;
        effects.block_if(limits::interval_wait(view, effects))?;
    }
    done_if(!is_in_use(view, spare) || queue::admit(pool, effects, &[spare])?.is_some())?;
    await_last_checks(pool.view(), effects, spare)?;
    if is_scaling_in {
        hold_zone_of(pool, spare);
    }
    pool.retire(effects, spare, Purpose::Surplus);
    Ok(())
}

/// The group's node that would be missed least. An undo takes new nodes first, and a scale-in outdated ones.
fn least_needed<'a>(view: PoolView<'a, '_>, group: &Group, is_scaling_in: bool) -> Option<&'a Member<'a>> {
    let is_free = |it: &Member| {
        it.group.id == group.id && it.is_counted() && it.instance.blocked.is_none() && !view.is_retiring(it)
    };
    let zones = view.count_by(|member| (is_scaling_in && is_free(member)).then_some(&member.instance.zone));
    let candidates = view.observed.members().filter(|it| is_free(it) && eligibility::data_at_risk(view, it).is_none());
    candidates.min_by_key(|member| {
        (
            view.record.has_given_up(member.id()),
            view.is_own_node(member),
            if is_scaling_in { !member.is_outdated() } else { member.is_preexisting },
            !view.record.pods_failed_on.contains(member.id()),
            is_in_use(view, member),
            health::can_run_pods(view, member),
            Reverse(zones.get(&member.instance.zone)),
            view.cluster().pods_on(member.name()).filter(|pod| !pod.stays()).count(),
        )
    })
}

/// A node from before the rollout is in use even while its validators have yet to answer.
fn is_in_use(view: PoolView, member: &Member) -> bool {
    health::is_available(view, member) || (member.is_preexisting && health::can_run_pods(view, member))
}

/// Under `zones: one-at-a-time`, a pool holds a zone from when a node there starts until that has been replaced.
fn hold_zone_of(pool: &mut PoolMut, member: &Member) {
    if pool.spec.zones == Zones::OneAtATime && pool.record.zone.is_none() {
        pool.record.zone.clone_from(&member.instance.zone);
    }
}

/// Releases the pool's zone once that is whole again.
pub fn update_held_zone(pool: &mut PoolMut) {
    // The run that started the nodes in flight may have had a file without `zones`.
    let (observed, retiring) = (pool.observed, &pool.record.retiring);
    if let Some(member) =
        retiring.iter().filter(|(_, it)| it.purpose == Purpose::Outdated).find_map(|(id, _)| observed.member(id))
    {
        hold_zone_of(pool, member);
    }
    if pool.record.zone.is_some() && !pool.record.has_nodes_in_flight() {
        let counts = Counts::of(pool.view());
        let is_short = counts.provisioning > 0 && counts.available < counts.size - counts.already_unavailable;
        pool.record.zone.take_if(|_| counts.deficit() == 0 && !is_short);
    }
}
