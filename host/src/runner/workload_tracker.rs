//! Counts the ready pods of each workload that a drain has touched, until it is whole again.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use crate::{
    model::{Action, ClusterView, Pod, Timestamp, Uid, WorkloadReading},
    planner::siblings,
};

/// A large workload is counted less often, so that the cost of counting does not grow with it.
const PAUSE_PER_100_PODS: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct WorkloadTracker(BTreeMap<String, Tracked>);

struct Tracked {
    /// Any of its pods, by which the others are found.
    pod: Arc<Pod>,
    /// How many pods it had at the first eviction, for a controller that does not say how many it wants.
    pods_before: u32,
    /// The evicted pods that are not gone yet, with the time of their eviction.
    stopping: Vec<(Uid, Timestamp)>,
    newly_moved: u32,
    last: Option<(u32, u32)>,
    next_count: Timestamp,
}

impl WorkloadTracker {
    pub fn note_evictions(&mut self, now: Timestamp, cluster: &ClusterView, effects: &[Action]) {
        for effect in effects {
            let (Action::Evict { pod, .. } | Action::DeletePod { pod, .. }) = effect else { continue };
            let Some(name) = cluster.workload_name(pod) else { continue };
            let tracked = self.0.entry(name).or_insert_with(|| {
                let others = siblings(cluster, pod).filter(|it| it.is_ready() && it.metadata.uid != pod.metadata.uid);
                let (pods_before, stopping) = (others.count() as u32 + 1, Vec::new());
                Tracked { pod: pod.clone(), pods_before, stopping, newly_moved: 0, last: None, next_count: now }
            });
            if tracked.stopping.iter().all(|(uid, _)| *uid != pod.metadata.uid) {
                tracked.stopping.push((pod.metadata.uid.clone(), now));
                tracked.newly_moved += 1;
            }
        }
    }

    /// Returns what has changed since the last call.
    pub fn read(&mut self, now: Timestamp, cluster: &ClusterView) -> Vec<WorkloadReading> {
        let mut readings = Vec::new();
        self.0.retain(|name, tracked| {
            if now >= tracked.next_count {
                readings.extend(tracked.read(name, now, cluster));
            }
            !tracked.stopping.is_empty() || tracked.last.is_none_or(|(ready, wanted)| ready < wanted)
        });
        readings
    }
}

impl Tracked {
    fn read(&mut self, name: &str, now: Timestamp, cluster: &ClusterView) -> Option<WorkloadReading> {
        let ready = siblings(cluster, &self.pod).filter(|pod| pod.is_ready()).count() as u32;
        let wanted = cluster.workload_of(&self.pod).and_then(|it| it.replicas()).unwrap_or(self.pods_before);
        self.next_count = now + PAUSE_PER_100_PODS * (wanted / 100);
        let gone = self.stopping.extract_if(.., |(uid, _)| cluster.pod(uid).is_none());
        let stop_time = gone.map(|(_, since)| now.duration_since(since).unsigned_abs()).max();
        let (moved, has_changed) =
            (std::mem::take(&mut self.newly_moved), self.last.replace((ready, wanted)) != Some((ready, wanted)));
        let is_news = has_changed || moved > 0 || stop_time.is_some();
        is_news.then(|| WorkloadReading { time: now, name: name.to_owned(), ready, wanted, moved, stop_time })
    }
}
