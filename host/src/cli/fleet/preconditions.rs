//! What must hold before a wave or a cluster starts.
//!
//! The clusters that the fleet has finished are the evidence that the release works. So nothing starts while one of them
//! is paused, unreachable or rolled back, and they are checked again if time has passed. Nor does a cluster start while one
//! in flight is paused or unreachable.

use std::{mem::take, sync::Arc};

use futures::{StreamExt, stream};
use itertools::Itertools;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use super::{
    clusters::{Cluster, REQUESTS_AT_ONCE},
    rollout::POLL_INTERVAL,
    soak::Soak,
    trouble::Trouble,
    waits::WaveWaits,
};
use crate::{
    cli::{exit::Exit, view::fleet::FleetEvent},
    model::Stage,
};

pub struct Preconditions<'a> {
    soak: Soak<'a>,
    waits: WaveWaits<'a>,
    trouble: Arc<Trouble>,
    /// When the latest check of the finished clusters ended. Clusters that start at once share one check.
    checked_at: Mutex<Option<Instant>>,
}

impl<'a> Preconditions<'a> {
    pub fn new(soak: Soak<'a>, wave: usize, trouble: Arc<Trouble>) -> Self {
        let waits = WaveWaits { active: soak.active, output: soak.output, wave };
        Self { soak, waits, trouble, checked_at: Mutex::default() }
    }

    /// Waits until the wave may start. The wave that has `just_passed` needs no second check, unless this has to wait.
    pub async fn await_for_wave(&self, unapproved: &[&Cluster], just_passed: Option<usize>) -> Result<(), Exit> {
        let met = async {
            if !unapproved.is_empty() {
                self.waits.await_approval(unapproved).await?;
            }
            let is_fresh = |cluster: &Cluster| unapproved.is_empty() && just_passed == Some(cluster.wave);
            let earlier = self.finished().into_iter().filter(|it| it.wave < self.waits.wave);
            self.await_finished_clusters(earlier.filter(|it| !is_fresh(it)).collect()).await
        };
        self.soak.active.unless_stopped(met).await
    }

    /// Waits until the cluster may start, or until another cluster has failed.
    pub async fn await_for_cluster(&self, cluster: &Cluster) -> Result<(), Exit> {
        let met = async {
            let mut unchecked = if self.await_own_pause(cluster).await? { self.finished() } else { Vec::new() };
            loop {
                self.await_finished_clusters(take(&mut unchecked)).await?;
                if self.await_pause_in_flight(cluster).await? {
                    unchecked = self.finished();
                    continue;
                }
                if !self.trouble.has_unreachable_cluster() {
                    return Ok(());
                }
                // A cluster in flight that cannot be reached may have been broken by the release. It either returns or fails.
                self.waits.report(cluster, &FleetEvent::ClusterHeldBack);
                until(|| !self.trouble.has_unreachable_cluster()).await;
            }
        };
        tokio::select! {
            outcome = self.soak.active.unless_stopped(met) => outcome,
            () = until(|| self.trouble.has_failure()) => Ok(()),
        }
    }

    /// Returns whether it had to wait.
    async fn await_own_pause(&self, cluster: &Cluster) -> Result<bool, Exit> {
        let pause =
            cluster.state(&self.soak.active.rollout.fleet).await.map_err(|it| it.in_cluster(&cluster.name))?.pause;
        // The runner of a cluster in mid-rollout finishes the nodes in flight, and then waits itself.
        match pause.filter(|_| self.soak.active.stage(cluster) == Stage::Pending) {
            Some(pause) => self.waits.await_resume(cluster, pause).await.map(|()| true),
            None => Ok(false),
        }
    }

    /// Waits for the first paused cluster in flight, unless `next` is in mid-rollout itself. Returns whether it had to wait.
    async fn await_pause_in_flight(&self, next: &Cluster) -> Result<bool, Exit> {
        let active = self.soak.active;
        let unfinished = active.clusters.of_wave(self.waits.wave).filter(|it| !active.stage(it).is_rolled());
        // A cluster that cannot be read is reported by its own run.
        let read = async |cluster: &'a Cluster| Some((cluster, cluster.state(&active.rollout.fleet).await.ok()?));
        let states = stream::iter(unfinished).map(read).buffered(REQUESTS_AT_ONCE).collect::<Vec<_>>().await;
        let in_flight = states.into_iter().flatten().filter(|(_, state)| state.is_in_flight()).collect_vec();
        if in_flight.iter().any(|(cluster, _)| cluster.position == next.position) {
            return Ok(false);
        }
        match in_flight.into_iter().find_map(|(cluster, state)| Some((cluster, state.pause?))) {
            Some((cluster, pause)) => self.waits.await_resume(cluster, pause).await.map(|()| true),
            None => Ok(false),
        }
    }

    /// Checks the `unchecked` clusters, or all finished ones after a wait. It looks for pauses last, since a check takes
    /// longest when a cluster is unhealthy, which is just when someone would pause it.
    async fn await_finished_clusters(&self, mut unchecked: Vec<&'a Cluster>) -> Result<(), Exit> {
        let asked_at = Instant::now();
        let mut checked_at = self.checked_at.lock().await;
        if checked_at.is_some_and(|it| it >= asked_at) {
            unchecked.clear();
        }
        while !self.trouble.has_failure() {
            if self.waits.await_reachable_and_resumed(&self.finished()).await? {
                unchecked = self.finished();
            }
            if unchecked.is_empty() {
                break;
            }
            self.soak.check_again(&take(&mut unchecked)).await?;
            *checked_at = Some(Instant::now());
        }
        Ok(())
    }

    /// The clusters of the earlier waves, and those of this wave that are up to date.
    fn finished(&self) -> Vec<&'a Cluster> {
        let active = self.soak.active;
        active.clusters.all.iter().filter(|it| it.wave <= self.waits.wave && active.stage(it).is_rolled()).collect_vec()
    }
}

async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        sleep(POLL_INTERVAL).await;
    }
}
