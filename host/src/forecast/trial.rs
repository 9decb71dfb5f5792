//! One simulated rollout of a snapshot.

use std::{collections::BTreeMap, future::pending, sync::Arc, time::Duration};

use itertools::Itertools;
use serde::Serialize;
use tokio::time::Instant;

use super::{snapshot::Snapshot, window::AtFixedTime};
use crate::{
    model::{Event, History, Millis, PoolStatus, Sample, Timestamp, WorkloadHistory, WorkloadReading},
    planner::Intent,
    ports::{Clock, Fence, PoolPlugins},
    runner::{Clients, EventSink, Runner},
    sim::{Connection, Sim},
};

#[derive(Default)]
pub struct Trial {
    pub duration: Duration,
    pub failure: Option<String>,
    pub history: History,
    workloads: BTreeMap<String, WorkloadHistory>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadForecast {
    pub name: String,
    pub replicas: u32,
    pub moves: u32,
    pub fewest_ready: u32,
    /// The time with no ready pod.
    pub gap_seconds: f64,
}

/// Keeps every workload, whereas a history has room only for some.
struct Workloads(Timestamp, BTreeMap<String, WorkloadHistory>);

impl Trial {
    pub async fn run(snapshot: &Snapshot) -> Result<Self, String> {
        if snapshot.sizes.is_empty() {
            return Ok(Self { duration: snapshot.hosted_time, ..Self::default() });
        }
        let (clock, spec) =
            (Clock::Virtual { origin: snapshot.start, started: Instant::now() }, &snapshot.rollout.spec);
        let connection = Connection::new(&Sim::start(clock, snapshot.world()));
        let pools = spec.pools.iter().zip(&snapshot.policies).map(|(pool, policies)| PoolPlugins {
            policies: policies
                .iter()
                .map(|policy| Arc::new(AtFixedTime(policy.clone(), snapshot.start)) as _)
                .collect(),
            ..connection.plugins(spec, pool)
        });
        let (pools, cluster) = (pools.collect(), Arc::new(connection.clone()));
        let clients = Clients { cluster, pools, policies: Vec::new(), clock, fence: Fence::closed(clock) };
        let intent = Intent { pools: snapshot.sizes.keys().cloned().collect(), ..Intent::default() };
        let mut runner = Runner::new(snapshot.rollout.clone(), intent, clients, "forecast".to_owned());
        let mut workloads = Workloads(snapshot.start, BTreeMap::new());
        let rolled = async {
            let free_lease = runner.await_free_lease(|_| {}).await?;
            runner.roll(free_lease, None, pending(), &mut workloads).await
        };
        let (pools, history) = rolled.await.map_err(|error| error.to_string())?;
        let mut failures =
            pools.iter().flat_map(|pool| pool.failures.iter().map(|it| format!("pool {}, {it}", pool.name)));
        let duration = Duration::from_millis(history.length) + snapshot.hosted_time;
        Ok(Self { duration, failure: failures.next(), history, workloads: workloads.1 })
    }

    /// The time of the machines above the pools' sizes.
    pub fn extra_node_hours(&self, snapshot: &Snapshot) -> f64 {
        let of_pool = |(name, size): (&String, &u32)| -> Millis {
            let samples = self.history.pools.get(name).into_iter().flat_map(|pool| &pool.capacity).tuple_windows();
            samples
                .map(|(Sample(from, [_, _, machines, _]), Sample(to, _))| {
                    (to - from) * u64::from(machines.saturating_sub(*size))
                })
                .sum()
        };
        snapshot.sizes.iter().map(of_pool).sum::<Millis>() as f64 / 3_600_000.0
    }

    pub fn workloads(&self) -> impl Iterator<Item = WorkloadForecast> {
        self.workloads.iter().map(|(name, it)| WorkloadForecast {
            name: name.clone(),
            replicas: it.wanted,
            moves: it.moves,
            fewest_ready: it.fewest_ready,
            gap_seconds: it.gap_until(self.history.length) as f64 / 1000.0,
        })
    }
}

impl EventSink for Workloads {
    fn event(&mut self, _: &Event) {}

    fn progress(&mut self, _: &[PoolStatus]) {}

    fn workload(&mut self, reading: &WorkloadReading) {
        let at = reading.time.duration_since(self.0).as_millis() as Millis;
        self.1.entry(reading.name.clone()).or_default().add(at, reading);
    }
}
