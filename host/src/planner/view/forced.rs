//! Which instances a `--force` rollout is about, and when it is over.

use itertools::Itertools;

use super::observed::ObservedPool;
use crate::{
    model::{Forced, InstanceSnapshot, NodeEntry, Record, declared_name},
    planner::input::PlanInput,
};

/// How many bytes of instance IDs the record holds for `--force`, over all pools.
const MAX_ID_BYTES: usize = 256 * 1024;

/// Notes the instances that `--force` is to replace. It lists their IDs as far as the record has room, because a Node
/// that registers again while no runner is watching has a new date, and nothing else would show that it is old.
pub fn begin(pool: &ObservedPool, input: PlanInput, record: &Record) -> Forced {
    let (cluster, named) = (input.cluster(), &input.intent.nodes);
    if !named.is_empty() {
        let is_named = |it: &NodeEntry| named.iter().any(|name| name == it.node.name());
        let instances = pool.instances().filter(|(_, it)| cluster.node_of(&it.node).is_some_and(is_named));
        let also = instances.map(|(_, instance)| instance.id.clone()).collect();
        return Forced { snapshot: InstanceSnapshot { also, ..InstanceSnapshot::default() }, done: false };
    }
    let mut bytes: usize = record.forced.values().flat_map(|it| &it.snapshot.also).map(|id| id.len()).sum();
    let listed = pool.instances().map(|(_, instance)| &instance.id).take_while(|id| {
        bytes += id.len();
        bytes <= MAX_ID_BYTES
    });
    let mut snapshot = pool.snapshot(cluster);
    snapshot.also.extend(listed.cloned());
    Forced { snapshot, done: false }
}

/// Forgets `--force` once those of its pools that still exist are done.
pub fn forget_if_done(input: PlanInput, record: &mut Record) {
    let exists = |name: &str| {
        let declared = input.rollout.spec.pools.iter().find_position(|pool| pool.name == declared_name(name));
        let group = name.split_once('/').map(|(_, group)| group);
        declared.is_some_and(|(index, pool)| {
            let listing = input.observed.listings.get(&index);
            let is_listed = |id| listing.is_none_or(|it| it.groups.iter().any(|group| group.id == id));
            pool.per_group == group.is_some() && group.is_none_or(is_listed)
        })
    };
    if record.forced.iter().all(|(name, forced)| forced.done || !exists(name)) {
        record.forced.clear();
    }
}
