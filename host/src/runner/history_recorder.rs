//! Stores a rollout's history, and posts Kubernetes Events about its Nodes. A failed write never blocks the rollout.

use std::{sync::Arc, time::Duration};

use tokio::task::JoinSet;

use super::{Clients, EventSink};
use crate::{
    model::{Event, History, PoolDigest, PoolStatus, Timestamp, WorkloadReading},
    ports::ClusterResult,
};

/// How often the history is stored. A runner that is killed loses at most this much of it.
const STORE_EVERY: Duration = Duration::from_secs(15);

/// How long a pool has been without progress when its status is stored early, for readers who have no rollout file.
const STORE_WHEN_IDLE_FOR: Duration = Duration::from_secs(5);

/// An `EventSink` that records the history and passes everything on to another sink.
pub struct HistoryRecorder<'a> {
    pub history: History,
    sink: &'a mut dyn EventSink,
    clients: Arc<Clients>,
    rollout: String,
    stored_at: Timestamp,
    is_dirty: bool,
    /// The pools' status in the history that was stored last.
    stored_pools: Vec<PoolDigest>,
    writes: JoinSet<ClusterResult<()>>,
    has_warned: bool,
}

impl<'a> HistoryRecorder<'a> {
    pub async fn open(clients: Arc<Clients>, rollout: &str, sink: &'a mut dyn EventSink) -> Self {
        let (earlier, now) = (clients.cluster.read_history(rollout).await.ok().flatten(), clients.clock.now());
        let history = earlier.filter(|history| !history.is_over).unwrap_or_else(|| History::new(now));
        let (rollout, writes) = (rollout.to_owned(), JoinSet::new());
        let (stored_pools, is_dirty, has_warned) = Default::default();
        Self { history, sink, clients, rollout, stored_at: now, is_dirty, stored_pools, writes, has_warned }
    }

    /// Waits for the writes in flight, and then stores the latest history.
    pub async fn close(&mut self) {
        self.await_writes().await;
        self.store();
        self.await_writes().await;
    }

    async fn await_writes(&mut self) {
        while let Some(outcome) = self.writes.join_next().await {
            self.warn_on_error(outcome.unwrap_or(Ok(())));
        }
    }

    fn store(&mut self) {
        let has_changed = std::mem::replace(&mut self.stored_pools, self.history.latest.clone()) != self.history.latest;
        if (std::mem::take(&mut self.is_dirty) || has_changed) && self.clients.fence.is_open() {
            let (cluster, rollout, history) =
                (self.clients.cluster.clone(), self.rollout.clone(), self.history.clone());
            self.writes.spawn(async move { cluster.write_history(&rollout, &history).await });
        }
        self.stored_at = self.clients.clock.now();
    }

    fn warn_on_error(&mut self, outcome: ClusterResult<()>) {
        if let Err(error) = outcome
            && !error.is_transient()
            && !std::mem::replace(&mut self.has_warned, true)
        {
            tracing::warn!("the rollout goes on, but its Events or its report will have gaps: {error}");
        }
    }
}

impl EventSink for HistoryRecorder<'_> {
    fn event(&mut self, event: &Event) {
        self.history.add_event(event);
        self.is_dirty = true;
        if let Some(event) = event.to_node_event(&self.rollout) {
            let cluster = self.clients.cluster.clone();
            self.writes.spawn(async move { cluster.record_event(&event).await });
        }
        self.sink.event(event);
    }

    fn progress(&mut self, pools: &[PoolStatus]) {
        let now = self.clients.clock.now();
        let mut pools = pools.to_vec();
        pools.iter_mut().for_each(|pool| estimate(&self.history, pool));
        self.sink.progress(&pools);
        self.history.add_status(now, pools);
        while let Some(outcome) = self.writes.try_join_next() {
            self.warn_on_error(outcome.unwrap_or(Ok(())));
        }
        if now >= self.stored_at + STORE_EVERY || self.wake_at().is_some_and(|time| now >= time) {
            self.store();
        }
    }

    fn workload(&mut self, reading: &WorkloadReading) {
        self.history.add_reading(reading);
        self.is_dirty = true;
        self.sink.workload(reading);
    }

    fn wake_at(&self) -> Option<Timestamp> {
        let is_stored = |pool: &PoolDigest| {
            self.stored_pools
                .iter()
                .any(|it| (&it.name, it.waiting_since, &it.waits) == (&pool.name, pool.waiting_since, &pool.waits))
        };
        let idle_since = self.history.latest.iter().filter(|pool| !is_stored(pool)).filter_map(|it| it.waiting_since);
        Some(idle_since.min()?.max(self.stored_at) + STORE_WHEN_IDLE_FOR)
    }
}

fn estimate(history: &History, pool: &mut PoolStatus) {
    pool.seconds_left = history.time_left(pool).map(|left| left.as_secs());
}

/// Adds to a status what only the runner knows, from the history that it has stored.
pub fn complete(history: &History, pool: &mut PoolStatus) {
    estimate(history, pool);
    if let Some(stored) = history.latest.iter().find(|it| it.name == pool.name && it.phase == pool.phase) {
        (pool.waiting_since, pool.deadline) = (stored.waiting_since, stored.deadline);
    }
}
