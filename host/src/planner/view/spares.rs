//! Whether a particular new machine is there to take an old node's place. `pool/new_machines.rs` follows those.
//!
//! The counts go by the listed sizes, and so can be wrong while a listing lags. What is asked here goes by IDs and Nodes.

use super::{counts::Counts, health, pool_view::PoolView};
use crate::model::{GroupId, Timestamp};

/// Whether one more serving node may go: for a validated spare that no other has taken, or under `maxUnavailable`.
pub fn can_spare_a_node(view: PoolView, counts: &Counts) -> bool {
    let unreplaced: i64 = counts.groups.values().map(|group| group.departing + (-group.surge).max(0)).sum();
    let unwanted: i64 = view.record.groups.values().map(|state| state.ledger.pending_scale_in()).sum();
    unreplaced < count_validated(view) + unwanted + i64::from(counts.window.unavailable) || has_settled(view, counts)
}

fn count_validated(view: PoolView) -> i64 {
    let launched = view.record.groups.values().flat_map(|state| state.new_machines.instances());
    launched.filter_map(|id| view.member(id)).filter(|member| health::is_available(view, member)).count() as i64
}

/// Whether no machine is on its way, and the listing is certain to show the last growth. The nodes above the pool's
/// size then really are too many, as when a new target has outdated the spares or an autoscaler has taken them.
fn has_settled(view: PoolView, counts: &Counts) -> bool {
    counts.provisioning == 0
        && view.record.groups.values().all(|state| state.resize.is_none())
        && last_unlisted_growth(view).is_none_or(|time| view.listing.has_caught_up_with(time))
}

/// When the latest growth began whose machines have not all been listed.
pub fn last_unlisted_growth(view: PoolView) -> Option<Timestamp> {
    view.record
        .groups
        .values()
        .filter(|state| !state.new_machines.have_all_been_listed())
        .filter_map(|state| state.grown_at)
        .max()
}

/// A group, in any pool, whose provider may yet take back a machine that is Ready. No pod is moved meanwhile, since it
/// could land there. The listing may not have that machine, so any Node that has become Ready since counts.
pub fn unfinished_launch<'s>(view: PoolView<'s, 's>) -> Option<&'s GroupId> {
    let working = view.all_records().filter(|(name, record)| record.halted.is_none() && view.input.intent.covers(name));
    let mut groups = working.flat_map(|(_, record)| &record.groups);
    let found = groups.find(|(_, state)| {
        state.resize.as_ref().is_some_and(|resize| resize.may_be_backed_out())
            && state.grown_at <= Some(view.cluster().node_readied.time)
    });
    found.map(|(id, _)| id)
}
