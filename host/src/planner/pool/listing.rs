//! When to ask the provider for the pool again, and when its listing can be relied on.

use std::time::Duration;

use super::{
    failure::{FailureKind, fail},
    handle::PoolMut,
};
use crate::{
    model::{Action, Failure, NodeState, Step, Subject, Timestamp, Verb, Wait},
    planner::{
        effects::{Effects, StepResult, done_if, retry_wait},
        time::{Timer, elapsed},
        view::{HaltScope, PoolView},
    },
};

const IDLE_PAUSE: Duration = Duration::from_secs(30);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// The pause after a listing that was thrown away for being older than the one before it.
const LAGGING_PAUSE: Duration = Duration::from_secs(2);
/// No node is cordoned and no group resized on a listing older than this.
const FRESH_FOR: Duration = Duration::from_secs(5);

/// Keeps the listing fresh, and waits until there is one that no other pool's contradicts.
pub fn await_usable(pool: &mut PoolMut, effects: &mut Effects) -> StepResult {
    keep_fresh(pool.view(), effects);
    if let Err(failure) = report_errors(effects) {
        fail(pool, effects, FailureKind::Unmanageable, failure);
    }
    // Every answer so far has been from before the last runner's writes.
    let is_lagging = !pool.is_listed && effects.attempt(Subject::Provider, Verb::List).reply().is_some();
    effects.block_if(is_lagging.then_some(Wait::Listing))?;
    done_if(pool.is_listed && pool.in_scope && !pool.run.is_halted(&HaltScope::Everything))?;
    if is_held_back(pool.view()) {
        effects.wait(Wait::Listing);
    }
    match pool.order.overlap.clone() {
        None if !pool.order.awaits_listings => return Ok(()),
        // A node that has just changed pools is in both listings for as long as one lags.
        Some(failure) if confirm(pool.view(), effects, Timer::Overlap, Subject::Pool).is_ok() => {
            fail(pool, effects, FailureKind::Unmanageable, failure);
        }
        _ => {}
    }
    effects.block(Wait::Listing)
}

fn report_errors(effects: &mut Effects) -> Result<(), Failure> {
    if let Some(wait) = retry_wait(effects.attempt(Subject::Provider, Verb::List), Step::List, "listing the pool")? {
        let wait = effects.wait_for_task(Verb::List, Subject::Provider, Step::List, wait)?;
        effects.wait(wait);
    }
    Ok(())
}

/// Lists the pool at once after a write or a relevant Node event, and otherwise twice a minute.
pub fn keep_fresh(view: PoolView, effects: &mut Effects) {
    let observed = view.input.observed;
    let asked = view.attempt(Subject::Provider, Verb::List).last.as_ref().map(|last| last.started);
    let has_written = observed.wrote.get(&view.index).copied() > asked;
    let have_nodes_changed = Some(observed.cluster.nodes_changed) > asked && is_in_flux(view);
    let has_lost_a_node = Some(observed.cluster.node_deleted) > asked && has_a_member_without_its_node(view);
    let is_urgent = !view.is_listed || has_written || have_nodes_changed || has_lost_a_node;
    list_after(view, effects, if is_urgent { Duration::ZERO } else { IDLE_PAUSE });
}

/// Whether the Node of a listed instance has been deleted. noderoll deletes a Node only once its instance is unlisted.
fn has_a_member_without_its_node(view: PoolView) -> bool {
    view.all_members().any(|it| it.entry.is_none() && view.cluster().first_registered(&it.instance.node).is_some())
}

/// Whether a change among the cluster's Nodes could be about this pool.
fn is_in_flux(view: PoolView) -> bool {
    let desired: u32 = view.groups.iter().map(|group| group.size).sum();
    view.count_all(|_| true) != desired || view.all_members().any(|member| !member.is_ready())
}

/// Whether the provider's last answer was thrown away as stale, so that the listing in use is older still.
pub fn is_held_back(view: PoolView) -> bool {
    let last = view.attempt(Subject::Provider, Verb::List).last.as_ref();
    last.is_some_and(|last| last.result.is_ok() && last.started > view.listing.asked)
}

/// Polls for a change that is on its way, ever more slowly.
pub fn expect_change(view: PoolView, effects: &mut Effects) {
    let wrote = view.input.observed.wrote.get(&view.index).copied().unwrap_or_default();
    let quiet = elapsed(wrote.max(view.listing.changed).time, view.listing.answered.time);
    list_after(view, effects, (quiet / 2).clamp(SHORTEST_PAUSE, IDLE_PAUSE));
}

/// Waits for a listing that must show whatever happened up to that time. It reports no wait.
pub fn catch_up(view: PoolView, effects: &mut Effects, time: Timestamp) -> StepResult {
    await_listing_after(view, effects, time + view.lag())
}

/// Waits for a listing that was asked for at that time or later. It reports no wait.
pub fn await_listing_after(view: PoolView, effects: &mut Effects, time: Timestamp) -> StepResult {
    if view.listing.asked.time < time && effects.has_reached(time) {
        list_after(view, effects, Duration::ZERO);
    }
    done_if(view.listing.asked.time >= time)
}

/// Waits until what each round finds in the listing has been so for longer than a listing can lag.
pub fn confirm(view: PoolView, effects: &mut Effects, timer: Timer, subject: Subject) -> StepResult {
    let first_seen = view.input.now - effects.run_timer(timer, subject);
    catch_up(view, effects, first_seen)
}

/// Waits for a listing that is recent enough to start something on.
pub fn await_fresh(view: PoolView, effects: &mut Effects) -> StepResult {
    let is_fresh = elapsed(view.listing.answered.time, view.input.now) <= FRESH_FOR;
    if !is_fresh {
        list_after(view, effects, Duration::ZERO);
    }
    effects.block_if((!is_fresh || is_behind_the_record(view)).then_some(Wait::Listing))
}

/// A runner that has just taken over has no earlier listing by which to tell a lagging one.
fn is_behind_the_record(view: PoolView) -> bool {
    let mut removed = view.record.retiring.iter().filter(|(_, it)| *it.state() == NodeState::Terminating);
    !view.listing.has_caught_up_with(view.run_start.at) && removed.any(|(id, _)| view.is_alive(id))
}

fn list_after(view: PoolView, effects: &mut Effects, pause: Duration) {
    let is_due = view.attempt(Subject::Provider, Verb::List).last.as_ref().is_none_or(|last| {
        let pause = match &last.result {
            Err(_) => Duration::ZERO,
            Ok(_) if view.is_listed && view.listing.asked == last.started => pause,
            Ok(_) => LAGGING_PAUSE,
        };
        effects.has_reached(last.finished.time + pause.max(effects.scope.poll_interval))
    });
    if is_due {
        effects.start_if_due(Subject::Provider, Action::List { pool: view.index, lag: view.lag() });
    }
}
