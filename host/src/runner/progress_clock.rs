//! Notes when each pool last made progress.

use std::collections::BTreeMap;

use crate::model::{ClusterView, InstanceId, Phase, PoolName, PoolStatus, Step, Timestamp};

#[derive(Default)]
pub struct ProgressClock(BTreeMap<PoolName, (Position, Timestamp)>);

/// A pool has made progress when any of this changes.
#[derive(PartialEq)]
struct Position {
    phase: Phase,
    counts: [u32; 2],
    steps_passed: usize,
    /// The nodes on their way, each with the pods that a drain has yet to move.
    nodes: Vec<(InstanceId, Step, usize)>,
}

impl ProgressClock {
    /// Sets the pool's `waiting_since`.
    pub fn stamp(&mut self, now: Timestamp, cluster: &ClusterView, pool: &mut PoolStatus) {
        let nodes = pool.nodes.iter().map(|node| {
            let to_move = cluster.pods_on(node.name()).filter(|pod| node.step == Step::Drain && !pod.stays());
            (node.instance.clone(), node.step, to_move.count())
        });
        let PoolStatus { phase, rolled, current, steps_passed, .. } = *pool;
        let position = Position { phase, counts: [rolled, current], steps_passed, nodes: nodes.collect() };
        let since = self.0.get(&pool.name).filter(|(last, _)| *last == position).map_or(now, |(_, since)| *since);
        self.0.insert(pool.name.clone(), (position, since));
        (pool.time, pool.waiting_since) = (Some(now), Some(since).filter(|_| !phase.has_ended()));
    }
}
