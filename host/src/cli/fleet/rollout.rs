//! The fleet rollout that this process runs: its copies in the clusters, and the reasons for which it must stop.

use std::{
    cell::{Cell, RefCell},
    future::pending,
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep, sleep_until};

use super::clusters::{Cluster, Clusters, REQUESTS_AT_ONCE};
use crate::{
    cli::{
        exit::{Code, Exit},
        signals,
    },
    model::{ControlRequests, FleetEnd, FleetProgress, FleetRollout, Stage},
    planner::fleet::{ClusterState, Ownership, join},
    runner::RunError,
};

/// How often a runner that waits looks for an approval, the end of a pause, an abort or another runner.
pub const POLL_INTERVAL: Duration = Duration::from_secs(2);

pub struct ActiveRollout<'a> {
    pub clusters: &'a Clusters,
    pub rollout: FleetRollout,
    /// By the clusters' positions.
    stages: RefCell<Vec<Stage>>,
    deadline: Option<Instant>,
    /// While the first cluster is being rolled, its only API server may be down.
    is_first_in_flight: Cell<bool>,
}

impl<'a> ActiveRollout<'a> {
    /// Stores the rollout in the fleet's first cluster, under this runner's name. An earlier runner stops at that.
    pub async fn claim(
        clusters: &'a Clusters,
        rollout: FleetRollout,
        stages: Vec<Stage>,
        max_duration: Option<Duration>,
    ) -> Result<Self, Exit> {
        let deadline = max_duration.map(|limit| Instant::now() + limit);
        let active = Self { clusters, rollout, stages: stages.into(), deadline, is_first_in_flight: false.into() };
        active.update(&clusters.all[0], |progress| progress.rollout = active.rollout.clone()).await?;
        Ok(active)
    }

    pub fn stage(&self, cluster: &Cluster) -> Stage {
        self.stages.borrow()[cluster.position].clone()
    }

    pub async fn set_stage(&self, cluster: &Cluster, stage: Stage) -> Result<(), Exit> {
        self.store_stage(cluster, stage, |_| {}).await
    }

    pub async fn mark_rolling(&self, cluster: &Cluster) -> Result<(), Exit> {
        self.store_stage(cluster, Stage::Rolling, FleetProgress::note_start).await
    }

    pub async fn mark_up_to_date(&self, cluster: &Cluster) -> Result<(), Exit> {
        let read = async {
            cluster.control().await?.ensure_record().await?;
            cluster.state(&self.rollout.fleet).await
        };
        let state = read.await.map_err(|exit| exit.in_cluster(&cluster.name))?;
        self.store_stage(cluster, Stage::UpToDate, |progress| state.note_end(progress)).await
    }

    /// Stores the stage and what `note` changes in one write.
    async fn store_stage(
        &self,
        cluster: &Cluster,
        stage: Stage,
        note: impl Fn(&mut FleetProgress),
    ) -> Result<(), Exit> {
        if cluster.position == 0 {
            self.is_first_in_flight.set(stage == Stage::Rolling);
        }
        let change = |progress: &mut FleetProgress| {
            note(progress);
            progress.stage = stage.clone();
        };
        self.update(cluster, change).await?;
        self.stages.borrow_mut()[cluster.position] = stage;
        Ok(())
    }

    pub async fn update<T>(&self, cluster: &Cluster, change: impl Fn(&mut FleetProgress) -> T) -> Result<T, Exit> {
        cluster.update_requests(|requests| join(&mut requests.fleet, &self.rollout).map(&change)).await?.map_err(lost)
    }

    /// Fails if a cluster that the fleet has finished, and that is in this state, has been rolled back since.
    pub fn refuse_rolled_back(&self, state: &ClusterState) -> Result<(), Exit> {
        if state.is_rolled_back_in(&self.rollout) {
            return Err(Exit::new(Code::Failed, "it has been rolled back, so the fleet's rollout stops").advise(
                "`noderoll rollback -f FILE` rolls back the other clusters too; to go on, give it a new template or target",
            ));
        }
        Ok(())
    }

    /// Ends the rollout, unless a cluster has been rolled back. One copy that says so is enough. The baselines have no
    /// further use, and a pause would only hold up the next rollout.
    pub async fn complete(&self) -> Result<(), Exit> {
        let check = async |cluster: &Cluster| match cluster.state(&self.rollout.fleet).await {
            Ok(state) => self.refuse_rolled_back(&state).map_err(|exit| exit.in_cluster(&cluster.name)),
            Err(_) => Ok(()),
        };
        let clusters = || stream::iter(&self.clusters.all);
        clusters().map(check).buffered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
        let end = |requests: &mut ControlRequests| {
            let progress = join(&mut requests.fleet, &self.rollout)?;
            (progress.rollout.end, progress.baseline) = (Some(FleetEnd::Completed), None);
            requests.end_pause();
            Ok(())
        };
        let write = async |cluster: &Cluster| cluster.update_requests(end).await?.map_err(lost);
        let writes = clusters().map(write).buffered(REQUESTS_AT_ONCE);
        writes.collect::<Vec<_>>().await.into_iter().reduce(Result::or).unwrap_or(Ok(()))
    }

    pub fn time_left(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// Fails after a signal, and once the time is up.
    pub fn check_time(&self) -> Result<(), Exit> {
        match () {
            () if signals::has_been_stopped() => Err(RunError::Interrupted.into()),
            () if self.time_left() == Some(Duration::ZERO) => Err(Exit::at_max_duration()),
            () => Ok(()),
        }
    }

    /// Fails if the rollout has been aborted, or another process runs it.
    pub async fn check_ownership(&self) -> Result<(), Exit> {
        match self.read_ownership().await {
            Ok(Ownership::Held) => Ok(()),
            Ok(ownership) => Err(lost(ownership)),
            Err(_) if self.is_first_in_flight.get() => Ok(()),
            Err(exit) => Err(exit),
        }
    }

    async fn read_ownership(&self) -> Result<Ownership, Exit> {
        let first = &self.clusters.all[0];
        let requests = first.control().await?.requests().await;
        let progress = requests.map_err(|error| Exit::from(error).in_cluster(&first.name))?.fleet;
        Ok(Ownership::of(&self.rollout, progress.as_ref().map(|it| &it.rollout)))
    }

    /// Awaits work that changes no node, and drops it as soon as this runner has to stop.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T, Exit>>) -> Result<T, Exit> {
        let time_up = async {
            match self.deadline {
                Some(deadline) => sleep_until(deadline).await,
                None => pending().await,
            }
        };
        // A wait of hours outlasts an error. The check before the next cluster does not.
        let ownership_lost = async {
            loop {
                sleep(POLL_INTERVAL).await;
                if let Ok(ownership @ (Ownership::Ended(_) | Ownership::TakenBy(_))) = self.read_ownership().await {
                    return lost(ownership);
                }
            }
        };
        tokio::select! {
            biased;
            () = signals::stop_requested()? => Err(RunError::Interrupted.into()),
            outcome = work => outcome,
            () = time_up => Err(Exit::at_max_duration()),
            exit = ownership_lost => Err(exit),
        }
    }
}

fn lost(ownership: Ownership) -> Exit {
    match ownership {
        Ownership::Ended(end) => RunError::FleetEnded(end).into(),
        Ownership::TakenBy(runner) => Exit::new(Code::Held, format!("{runner} has taken the fleet over"))
            .advise("`noderoll status -f FILE` shows where it stands"),
        Ownership::Held => Exit::new(Code::Held, "another rollout of the fleet has begun"),
    }
}
