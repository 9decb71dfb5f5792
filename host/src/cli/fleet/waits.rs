//! The waits of a wave that end with something that a cluster has stored: an approval, or the end of a pause.

use futures::{StreamExt, stream};
use humantime::format_duration;
use tokio::time::{sleep, timeout};

use super::{
    clusters::{Cluster, REQUESTS_AT_ONCE},
    rollout::{ActiveRollout, POLL_INTERVAL},
};
use crate::{
    cli::{
        exit::{Code, Exit},
        view::fleet::{FleetEvent, FleetOutput},
    },
    model::Pause,
    planner::fleet::ClusterState,
};

pub struct WaveWaits<'a> {
    pub active: &'a ActiveRollout<'a>,
    pub output: &'a FleetOutput,
    /// The position of the wave that waits.
    pub wave: usize,
}

impl WaveWaits<'_> {
    /// Waits until each of these clusters holds an approval.
    pub async fn await_approval(&self, clusters: &[&Cluster]) -> Result<(), Exit> {
        let approval = |state: ClusterState| state.within(Some(&self.active.rollout)).approval;
        self.output.about_wave(self.wave_name(self.wave), &FleetEvent::WaveAwaitingApproval);
        let mut by = String::new();
        for cluster in clusters {
            by = self.poll(cluster, "`noderoll approve -f FILE`", approval).await?.by;
        }
        self.output.about_wave(self.wave_name(self.wave), &FleetEvent::WaveApproved { by });
        Ok(())
    }

    /// Waits until each of these clusters answers and is not paused. Returns whether it had to wait, and fails if one has
    /// been rolled back.
    ///
    /// Someone who is on call for one cluster can thus stop the fleet, without its file or the other clusters. A cluster
    /// that does not answer may hold such a pause, or may have been broken by the release.
    pub async fn await_reachable_and_resumed(&self, clusters: &[&Cluster]) -> Result<bool, Exit> {
        let mut has_waited = false;
        while self.await_first_obstacle(clusters).await? {
            has_waited = true;
        }
        Ok(has_waited)
    }

    pub async fn await_resume(&self, cluster: &Cluster, pause: Pause) -> Result<(), Exit> {
        self.report(cluster, &FleetEvent::ClusterPaused { by: pause.by });
        self.poll(cluster, "`noderoll resume -f FILE`", |state| state.pause.is_none().then_some(())).await
    }

    /// Waits for the first of the clusters that is unreachable or paused. Returns false if there is none.
    async fn await_first_obstacle(&self, clusters: &[&Cluster]) -> Result<bool, Exit> {
        let reads = stream::iter(clusters).map(|it| it.state(&self.active.rollout.fleet)).buffered(REQUESTS_AT_ONCE);
        for (cluster, state) in clusters.iter().zip(reads.collect::<Vec<_>>().await) {
            match state {
                Ok(state) => {
                    self.active.refuse_rolled_back(&state).map_err(|exit| exit.in_cluster(&cluster.name))?;
                    let Some(pause) = state.pause else { continue };
                    self.await_resume(cluster, pause).await?;
                }
                Err(exit) => {
                    self.report(cluster, &FleetEvent::ClusterUnreachable { error: exit.message_with_remedies() });
                    self.poll(cluster, &format!("cluster {} to be readable", cluster.name), |_| Some(())).await?;
                }
            }
            return Ok(true);
        }
        Ok(false)
    }

    /// Reads the cluster's state until `find` has an answer, for up to its `pauseTimeout`.
    async fn poll<T>(
        &self,
        cluster: &Cluster,
        what: &str,
        find: impl Fn(ClusterState) -> Option<T>,
    ) -> Result<T, Exit> {
        let (limit, mut last_error) = (cluster.file.rollout.spec.pause_timeout_or_default(), None);
        let found = async {
            loop {
                match cluster.state(&self.active.rollout.fleet).await.map(&find) {
                    Ok(Some(found)) => return found,
                    read => last_error = read.err(),
                }
                sleep(POLL_INTERVAL).await;
            }
        };
        timeout(limit, found).await.map_err(|_| {
            let (wave, limit) = (self.wave_name(self.wave), format_duration(limit));
            let cause = last_error.map(|exit| format!(": {}", exit.message())).unwrap_or_default();
            Exit::new(Code::Failed, format!("wave {wave} has waited {limit} for {what}{cause}"))
                .advise("the same command continues from here; `pauseTimeout` in the rollout file sets the limit")
        })
    }

    pub fn report(&self, cluster: &Cluster, event: &FleetEvent) {
        self.output.about_cluster(self.wave_name(cluster.wave), &cluster.name, event);
    }

    fn wave_name(&self, position: usize) -> &str {
        &self.active.clusters.fleet.waves[position].name
    }
}
