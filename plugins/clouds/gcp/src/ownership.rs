//! The name and description that identify the groups that noderoll created for a pool. The markers go in the
//! description, because a managed instance group has no labels.

use noderoll_sdk::provider::{Pool, Strategy};

use crate::hash::fnv1a;
use crate::mig::Mig;

const OWNER: &str = "noderoll.dev/owner=";
const CLUSTER: &str = "noderoll.dev/cluster=";
const REVISION: &str = "noderoll.dev/revision=";
/// The room that is left for the pool's name in a 63-character group name, before the revision and the cluster.
const MAX_STEM_CHARS: usize = 43;
/// The room that is left for other text in a 2,048-byte description, after the markers, at four bytes per character.
const MAX_TEXT_CHARS: usize = 450;

/// Returns the name of the new group. The pool's name is truncated, and prefixed if it starts with a digit, to make a
/// valid group name.
pub fn new_name(pool: &Pool) -> String {
    let lead = if pool.name.starts_with(|c: char| c.is_ascii_digit()) { "pool-" } else { "" };
    let stem: String = lead.chars().chain(pool.name.chars()).take(MAX_STEM_CHARS).collect();
    format!("{stem}-{}-{:08x}", revision(pool), fnv1a(&pool.settings.cluster_id))
}

/// Returns the old group's description, with this pool's owner, cluster and revision markers replacing any that it had.
pub fn description(old: &str, pool: &Pool) -> String {
    let words = old.split(' ').filter(|word| ![OWNER, CLUSTER, REVISION].iter().any(|key| word.starts_with(key)));
    let text: String = words.collect::<Vec<_>>().join(" ").chars().take(MAX_TEXT_CHARS).collect();
    let (owner, cluster) = (&pool.owner, &pool.settings.cluster_id);
    format!("{text} {OWNER}{owner} {CLUSTER}{cluster} {REVISION}{}", revision(pool)).trim_start().to_owned()
}

/// Returns the pool that noderoll created the group for, if any.
pub fn owner(group: &Mig) -> Option<&str> {
    marker_value(group, OWNER)
}

/// Returns the cluster that noderoll created the group for. Release 0.1 did not record it.
pub fn cluster(group: &Mig) -> Option<&str> {
    marker_value(group, CLUSTER)
}

/// Returns the cluster that noderoll created the group for, if that is not the pool's.
pub fn other_cluster<'a>(group: &'a Mig, pool: &Pool) -> Option<&'a str> {
    cluster(group).filter(|cluster| *cluster != pool.settings.cluster_id)
}

/// Whether the group bears this pool's owner, and no other cluster's ID.
pub fn is_owned(group: &Mig, pool: &Pool) -> bool {
    owner(group) == Some(&pool.owner) && other_cluster(group, pool).is_none()
}

/// Returns the revision that the group was created for, if this pool created it.
pub fn stamp<'a>(group: &'a Mig, pool: &Pool) -> Option<&'a str> {
    marker_value(group, REVISION).filter(|_| is_owned(group, pool))
}

/// Whether this is the group that a swap moves the pool's nodes to.
pub fn is_new_group(group: &Mig, pool: &Pool) -> bool {
    pool.revision.is_some() && stamp(group, pool) == pool.revision.as_deref()
}

/// Whether the rollout will empty and delete the group.
pub fn will_be_deleted(group: &Mig, pool: &Pool) -> bool {
    pool.settings.absent || (pool.settings.strategy == Strategy::Swap && !is_new_group(group, pool))
}

fn revision(pool: &Pool) -> &str {
    pool.revision.as_deref().unwrap_or_default()
}

fn marker_value<'a>(group: &'a Mig, key: &str) -> Option<&'a str> {
    group.description.split(' ').find_map(|word| word.strip_prefix(key))
}
