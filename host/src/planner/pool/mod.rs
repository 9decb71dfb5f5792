//! The rolling algorithm for one pool. Read `work`, and then the module of the step that you care about.
//!
//! Every round runs the same steps in the same order. A step looks at the pool, may change its record or ask for a
//! task, and never blocks. With `?`, a step that is not done yet ends the round for this pool, and has said what it
//! waits for. A step that takes a `PoolView` cannot change the record; one that takes a `PoolMut` can.

mod api_server;
mod claim;
mod deadline;
mod deletion;
mod ending;
mod failure;
mod gates;
mod groups;
mod handle;
mod holds;
mod hooks;
mod host_checks;
mod launch;
mod launch_failures;
mod lifecycle_hook;
pub mod listing;
mod new_machines;
mod node;
mod node_patches;
mod previous_target;
pub mod queue;
pub mod recoveries;
mod resize;
mod scale;
mod selection;
mod set_size;
mod sizing;
mod soak;
mod start;
mod validation;
pub mod validators;

use self::{
    failure::{FailureKind, fail},
    recoveries::Recoveries,
};
use super::{
    effects::{Effects, NotDone, StepResult, ignore_waiting},
    skew::ServerGate,
    view::{Counts, PoolState, status},
};
use crate::model::PoolStatus;

pub use handle::PoolMut;
pub use node::continue_updates_offline;

/// What the steps remember between rounds. Each part is private to its own module.
#[derive(Debug, Default)]
pub struct StepMemory {
    previous_target: previous_target::PreviousTarget,
    moved_workloads: recoveries::MovedWorkloads,
    replacements: new_machines::Replacements,
    validation: validation::Validation,
    group_updates: groups::GroupUpdates,
    version_gate: ServerGate,
}

/// Takes the pool as far as it can go now, and returns its status.
pub fn reconcile(pool: &mut PoolMut, memory: &mut StepMemory, effects: &mut Effects) -> PoolStatus {
    if pool.view().state() != PoolState::Ended {
        if let Err(NotDone::Failed(failure)) = work(pool, memory, effects) {
            fail(pool, effects, FailureKind::Step, failure);
        }
        ending::end_if_halted(pool, effects);
    } else if pool.is_control_plane() {
        // The workers still go by its health.
        listing::keep_fresh(pool.view(), effects);
    }
    let status = status::of(pool.view(), effects);
    pool.end_round(effects);
    status
}

fn work(pool: &mut PoolMut, memory: &mut StepMemory, effects: &mut Effects) -> StepResult {
    listing::await_usable(pool, effects)?; // A failed or disputed listing authorises nothing.
    start::start_or_resume(pool, effects)?; // A pool with nothing to do ends here, with nothing written.
    if pool.view().state() == PoolState::Working {
        groups::await_first_node(pool.view(), effects)?; // Until then a swap's new group may be another cluster's.
        groups::record(pool, effects); // Other rollouts see a claim only if the record has the groups.
        claim::await_clearance(pool, &mut memory.previous_target, effects)?; // Before the first change.

        // Follow what is in flight. This goes on after a failure too, and all below counts by its results.
        resize::follow_all(pool, effects); // First, since every count depends on the surge.
        memory.replacements.follow(pool, effects); // A new machine that has vanished must not pass for a scale-in,
        resize::keep_spares_below_minimum(pool, effects); // which is what this takes a smaller size for.
        let recoveries = Recoveries::follow(pool, &mut memory.moved_workloads, effects); // A removal waits for them.
        node::advance_all(pool, &recoveries, &mut memory.validation, effects); // Cordon, drain, remove or update.
        sizing::keep_skipped_spares(pool, effects); // Before a canary is sought among them.
        memory.validation.validate_new_nodes(pool, effects); // A bad one changes the mode, so before any gate opens.
        gates::advance(pool, &recoveries, effects); // The canary and the steps limit what may start below.
        selection::update_held_zone(pool);
        hooks::forget_ready_calls(pool);
        sizing::reconcile_ledgers(pool); // After this round's removals, so that their replacements can be launched.
        memory.replacements.take_used_spares(pool); // Likewise, so that no spare serves for two nodes.

        let started = ignore_waiting(start_new_work(pool, memory, &recoveries, effects));
        if let Err(failure) = started.and_then(|()| deadline::check(pool.view(), effects)) {
            fail(pool, effects, FailureKind::Step, failure);
        }
    }
    // Last, so that a node that has just been chosen is cordoned in the same round.
    ending::patch_nodes_and_clean_up(pool, effects);
    Ok(())
}

fn start_new_work(
    pool: &mut PoolMut,
    memory: &mut StepMemory,
    recoveries: &Recoveries,
    effects: &mut Effects,
) -> StepResult {
    let prepared = groups::prepare(pool, &mut memory.group_updates, effects); // They must launch the target.
    holds::apply(pool, effects, prepared.is_ok()); // A hold that has begun is kept up even while that waits.
    prepared?;
    scale::adopt_blocked_scale_ins(pool, effects)?; // Until then there is no room to surge.
    api_server::await_before_workers(pool.view(), &mut memory.version_gate, effects)?; // No kubelet may be newer.
    sizing::apply_wanted_size(pool, effects)?; // Before the selection, so that no node is replaced and then removed.
    selection::start_nodes(pool, recoveries, effects)?; // Before the launches, which refill the slots that it takes.

    let counts = Counts::of(pool.view());
    scale::launch(pool, &counts, effects)?; // Replacements that are owed, and then spares.
    scale::withdraw_unused_spares(pool, &counts, effects)?;
    scale::cancel_launches_in_old_groups(pool, &counts, effects)?;

    ending::await_nodes_done(pool, &counts, recoveries)?;
    ending::await_proof_of_rollback(pool.view(), effects)?;
    api_server::await_version(pool.view(), &mut memory.version_gate, effects)?; // A control plane ends with it.
    deletion::delete_unwanted_groups(pool, effects)?; // Last, since a rollback needs the old groups until now.
    ending::begin_clean_up(pool, effects);
    Ok(())
}
