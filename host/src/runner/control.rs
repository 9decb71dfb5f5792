//! Controls a rollout from outside its runner: pause, resume and approve. It needs the cluster, and no plugin.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use tokio::time::sleep;

use super::{RunError, retry::retry_transient, store::RecordStore};
use crate::{
    model::{
        ApiErrorKind, ControlRequests, History, Pause, PoolName, Record, StopRequest, StopState, StoredFile,
        Suspension, Timestamp, declared_name,
    },
    ports::{Cluster, ClusterResult, Lease},
};

const READ_RETRY_DELAY: Duration = Duration::from_millis(500);
const TRIES_ON_CONFLICT: usize = 10;

#[derive(Clone)]
pub struct RolloutControl {
    pub cluster: Arc<dyn Cluster>,
    pub rollout: String,
}

/// What `resume` has lifted or approved.
#[derive(Debug, Default)]
pub struct Resumed {
    pub pause: Option<Pause>,
    /// The approved pools, each with the number of its step.
    pub approved: Vec<(PoolName, usize)>,
    pub suspension: Option<Suspension>,
}

impl RolloutControl {
    pub async fn is_in_progress(&self) -> Result<bool, RunError> {
        let lease = self.lease().await?;
        Ok(!self.record().await?.pools.is_empty() || lease.is_some_and(|lease| lease.holder.is_some()))
    }

    /// Reads the Lease. Its holder may be dead.
    pub async fn lease(&self) -> ClusterResult<Option<Lease>> {
        Ok(retry_transient(|| self.cluster.read_lease(&self.rollout)).await?.map(|lease| lease.value))
    }

    /// Pauses the rollout, and returns the pause that is in force, which may be an earlier one.
    pub async fn pause(&self, pause: Pause) -> ClusterResult<Pause> {
        self.update_requests(|requests| requests.pause.get_or_insert(pause.clone()).clone()).await
    }

    /// Lifts a pause and a suspension. If there is no pause, it approves as `approve` does.
    pub async fn resume(&self, pools: &[String]) -> Result<Resumed, RunError> {
        let record = self.record().await?;
        let resume = |requests: &mut ControlRequests| {
            let (pause, suspension) = (requests.pause.take(), requests.suspension.take());
            let approved = if pause.is_none() { approve(&record, pools, requests) } else { Vec::new() };
            Resumed { pause, approved, suspension }
        };
        Ok(self.update_requests(resume).await?)
    }

    /// Approves the steps that these pools wait at now, and returns each with its number. No pools means all.
    pub async fn approve(&self, pools: &[String]) -> Result<Vec<(PoolName, usize)>, RunError> {
        let record = self.record().await?;
        Ok(self.update_requests(|requests| approve(&record, pools, requests)).await?)
    }

    /// Moves a request to stop on to `state`. Returns false if it has been withdrawn, or another has taken its place.
    pub async fn answer(&self, request: &StopRequest, state: StopState) -> ClusterResult<bool> {
        let answer = |requests: &mut ControlRequests| {
            let stored = requests.stop.as_mut().filter(|stored| stored.at == request.at);
            stored.map(|stored| stored.state = state.clone()).is_some()
        };
        self.update_requests(answer).await
    }

    pub async fn stored_file(&self) -> ClusterResult<Option<StoredFile>> {
        Ok(retry_transient(|| self.cluster.read_targets(&self.rollout)).await?.and_then(|saved| saved.value.file))
    }

    pub async fn store_file(&self, file: &StoredFile) -> ClusterResult<()> {
        let (saved, version) = self.cluster.read_targets(&self.rollout).await?.map(|it| (it.value, it.version)).unzip();
        let mut saved = saved.unwrap_or_default();
        if saved.file.replace(file.clone()).as_ref() != Some(file) {
            self.cluster.write_targets(&self.rollout, &saved, version.as_deref()).await?;
        }
        Ok(())
    }

    /// Asks the operator to reconcile now, without waiting for its interval.
    pub async fn request_reconcile(&self, now: Timestamp, retry: bool) -> ClusterResult<()> {
        self.update_requests(|requests| (requests.resumed, requests.retry) = (Some(now), retry)).await
    }

    pub async fn history(&self) -> ClusterResult<Option<History>> {
        retry_transient(|| self.cluster.read_history(&self.rollout)).await
    }

    pub async fn record(&self) -> Result<Record, RunError> {
        Ok(RecordStore::open(self.cluster.clone(), &self.rollout, "").await?.record)
    }

    /// Stores an empty record if there is none, so that `list` shows the rollout although it has never had work.
    pub async fn ensure_record(&self) -> ClusterResult<()> {
        if retry_transient(|| self.cluster.read_record(&self.rollout)).await?.is_some() {
            return Ok(());
        }
        let empty = Record::default().to_json();
        match retry_transient(|| self.cluster.write_record(&self.rollout, &empty, None)).await {
            Err(error) if error.kind != ApiErrorKind::Conflict => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn requests(&self) -> ClusterResult<ControlRequests> {
        Ok(retry_transient(|| self.cluster.read_requests(&self.rollout)).await?.map(|it| it.value).unwrap_or_default())
    }

    /// Yields the control requests each time that they may have changed.
    pub fn follow(&self) -> BoxStream<'static, ControlRequests> {
        let control = self.clone();
        let read = move |()| control.clone().read_with_retry();
        self.cluster.watch_requests(&self.rollout).then(read).boxed()
    }

    async fn read_with_retry(self) -> ControlRequests {
        loop {
            match self.cluster.read_requests(&self.rollout).await {
                Ok(found) => return found.map(|it| it.value).unwrap_or_default(),
                Err(error) => tracing::debug!("reading the control requests failed: {error}"),
            }
            sleep(READ_RETRY_DELAY).await;
        }
    }

    /// Applies `change` to the control requests, and retries on a conflict. Writes only if something has changed.
    pub async fn update_requests<T>(&self, change: impl Fn(&mut ControlRequests) -> T) -> ClusterResult<T> {
        let mut tries = 0;
        loop {
            let found = retry_transient(|| self.cluster.read_requests(&self.rollout)).await?;
            let (before, version) = found.map(|it| (it.value, it.version)).unzip();
            let mut requests = before.clone().unwrap_or_default();
            let answer = change(&mut requests);
            if requests == before.unwrap_or_default() {
                return Ok(answer);
            }
            tries += 1;
            match retry_transient(|| self.cluster.write_requests(&self.rollout, &requests, version.as_deref())).await {
                Err(error) if error.kind == ApiErrorKind::Conflict && tries < TRIES_ON_CONFLICT => {}
                written => return written.map(|_| answer),
            }
        }
    }
}

fn approve(record: &Record, pools: &[String], requests: &mut ControlRequests) -> Vec<(PoolName, usize)> {
    let is_selected = |pool: &str| pools.is_empty() || pools.iter().any(|it| it == pool || it == declared_name(pool));
    let steps = &record.steps;
    requests
        .approvals
        .retain(|pool, since| steps.get(pool).is_some_and(|it| it.awaiting_approval_since == Some(*since)));
    let mut approved = Vec::new();
    for (pool, progress) in steps.iter().filter(|(pool, _)| is_selected(pool)) {
        if let Some(since) = progress.awaiting_approval_since {
            requests.approvals.insert(pool.clone(), since);
            approved.push((pool.clone(), progress.passed + 1));
        }
    }
    approved
}
