//! Instances that a listing may lack only because they are newer than it.

use super::pool_view::PoolView;
use crate::model::{InstanceId, Retirement, Timestamp};

/// The time by which the instance of a node in flight was launched, if it may be missing only because the listing is older.
///
/// A runner that has seen an instance appear discards such listings, so this is about one from just before the runner began.
pub fn launched_by(view: PoolView, id: &InstanceId, retirement: &Retirement) -> Option<Timestamp> {
    let node = retirement.node.as_ref().and_then(|node| view.cluster().node(&node.uid));
    let launched_by = node.map_or(retirement.since, |entry| entry.node.metadata.creation_timestamp);
    let is_too_new = launched_by <= view.run_start.at && !view.listing.has_caught_up_with(launched_by);
    (is_too_new && view.member(id).is_none()).then_some(launched_by)
}
