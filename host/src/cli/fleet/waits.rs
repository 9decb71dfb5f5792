//! What a wave waits for before its clusters start: an approval, and the end of every pause.

use std::pin::pin;

use futures::{StreamExt, future::ready, stream};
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
    model::{ControlRequests, Pause},
};

pub struct WaveWaits<'a> {
    pub active: &'a ActiveRollout<'a>,
    pub output: &'a FleetOutput,
    /// The position of the wave that waits.
    pub wave: usize,
}

impl<'a> WaveWaits<'a> {
    /// Waits until each of these clusters holds an approval.
    pub async fn await_approval(&self, clusters: &[&Cluster]) -> Result<(), Exit> {
        let approval = |requests: ControlRequests| {
            requests.fleet.filter(|it| it.rollout.is_same_as(&self.active.rollout))?.approval
        };
        self.output.about_wave(self.wave_name(self.wave), &FleetEvent::WaveAwaitingApproval);
        let mut by = String::new();
        for cluster in clusters {
            by = self.poll(cluster, "`noderoll approve`", approval).await?.by;
        }
        self.output.about_wave(self.wave_name(self.wave), &FleetEvent::WaveApproved { by });
        Ok(())
    }

    /// Waits until every cluster of the earlier waves answers, and none is paused. Returns whether it had to wait.
    ///
    /// Someone who is on call for one cluster can thus stop the fleet, without its file or the other clusters. A cluster
    /// that does not answer may hold such a pause, or may have been broken by the release.
    pub async fn await_earlier_waves(&self) -> Result<bool, Exit> {
        let mut has_waited = false;
        while let Some((cluster, pause)) = self.find_paused_or_unreachable().await {
            match pause {
                Ok(pause) => self.await_resume(cluster, pause, || false).await?,
                Err(exit) => {
                    self.report(cluster, &FleetEvent::ClusterUnreachable { error: exit.message() });
                    self.poll(cluster, &format!("cluster {} to answer", cluster.name), |_| Some(())).await?;
                }
            }
            has_waited = true;
        }
        Ok(has_waited)
    }

    /// Waits until the cluster's pause ends, or until `gives_up` returns true.
    pub async fn await_resume(&self, cluster: &Cluster, pause: Pause, gives_up: impl Fn() -> bool) -> Result<(), Exit> {
        self.report(cluster, &FleetEvent::ClusterPaused { by: pause.by });
        self.poll(cluster, "`noderoll resume`", |requests| (requests.pause.is_none() || gives_up()).then_some(())).await
    }

    async fn find_paused_or_unreachable(&self) -> Option<(&'a Cluster, Result<Pause, Exit>)> {
        let earlier = self.active.clusters.all.iter().filter(|cluster| cluster.wave < self.wave);
        let read = async |cluster: &'a Cluster| Some((cluster, cluster.pause().await.transpose()?));
        pin!(stream::iter(earlier).map(read).buffered(REQUESTS_AT_ONCE).filter_map(ready)).next().await
    }

    /// Reads the cluster's control requests until `find` has an answer, for up to its `pauseTimeout`.
    async fn poll<T>(
        &self,
        cluster: &Cluster,
        what: &str,
        find: impl Fn(ControlRequests) -> Option<T>,
    ) -> Result<T, Exit> {
        let (control, limit) = (cluster.control().await?, cluster.file.rollout.spec.pause_timeout_or_default());
        let found = async {
            loop {
                if let Some(found) = control.requests().await.ok().and_then(&find) {
                    return found;
                }
                sleep(POLL_INTERVAL).await;
            }
        };
        let timed_out = |_| {
            let (wave, limit) = (self.wave_name(self.wave), format_duration(limit));
            Exit::new(Code::Failed, format!("wave {wave} has waited {limit} for {what}"))
                .advise("the same command continues from here; `pauseTimeout` in the rollout file sets the limit")
        };
        self.active.unless_stopped(async { timeout(limit, found).await.map_err(timed_out) }).await
    }

    fn report(&self, cluster: &Cluster, event: &FleetEvent) {
        self.output.about_cluster(self.wave_name(cluster.wave), &cluster.name, event);
    }

    fn wave_name(&self, position: usize) -> &str {
        &self.active.clusters.fleet.waves[position].name
    }
}
