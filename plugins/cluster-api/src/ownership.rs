//! The name and annotations that identify the groups that noderoll created for a pool.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::Pool;

use crate::objects::{Metadata, Scalable, key};

/// The room for the pool's name in a new group's name, which must fit in a label value together with the revision and
/// the cluster.
const MAX_PREFIX_CHARS: usize = 43;

pub fn new_name(pool: &Pool) -> Result<String> {
    let revision =
        pool.revision.as_ref().ok_or_else(|| Error::invalid_pool("target", "a new group needs a `target`"))?;
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let prefix: String = pool.name.chars().map(plain).take(MAX_PREFIX_CHARS).collect();
    Ok(format!("{prefix}-{revision}-{:08x}", fnv1a(&pool.settings.cluster_id)))
}

pub fn fnv1a(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// Whether the group bears this pool's owner, and no other cluster's ID.
pub fn is_owned(pool: &Pool, group: &Metadata) -> bool {
    group.annotations.get(key::OWNER) == Some(&pool.owner) && other_cluster(pool, group).is_none()
}

/// Returns the revision that the group was created for, if this pool created it.
pub fn stamp<'a>(pool: &Pool, group: &'a Metadata) -> Option<&'a String> {
    group.annotations.get(key::STAMP).filter(|_| is_owned(pool, group))
}

/// Whether this is the group that a swap moves the pool's nodes to.
pub fn is_new_group(pool: &Pool, group: &Metadata) -> bool {
    pool.revision.is_some() && stamp(pool, group) == pool.revision.as_ref()
}

/// Fails if a group that the config picks was created for another cluster.
pub fn refuse_other_cluster(pool: &Pool, group: &Scalable) -> Result<()> {
    let Some(other) = other_cluster(pool, &group.metadata) else { return Ok(()) };
    let own = &pool.settings.cluster_id;
    let remedy = format!("check `cluster` or, if it serves this cluster, correct its annotation {}", key::CLUSTER_ID);
    Err(Error::invalid_config("cluster", format!("{group} was created for the cluster {other}, not {own}: {remedy}")))
}

fn other_cluster<'a>(pool: &Pool, group: &'a Metadata) -> Option<&'a String> {
    group.annotations.get(key::CLUSTER_ID).filter(|cluster| **cluster != pool.settings.cluster_id)
}
