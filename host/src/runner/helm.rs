//! Steering a rollout from outside its runner. It takes the cluster alone, and no plugin.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use tokio::time::sleep;

use super::{Cluster, ClusterResult, RunError, journal::Journal, persistently};
use crate::model::{Orders, Pause, PoolName, Record, Refusal, Standstill, Story, Timestamp, declared_name};

const READ_AGAIN_AFTER: Duration = Duration::from_millis(500);
const TRIES_AGAINST_OTHERS: usize = 10;

#[derive(Clone)]
pub struct Helm {
    pub cluster: Arc<dyn Cluster>,
    pub rollout: String,
}

/// What `resume` has set going.
#[derive(Debug, Default)]
pub struct Resumed {
    pub pause: Option<Pause>,
    /// Each with the number of its step.
    pub approved: Vec<(PoolName, usize)>,
    pub standstill: Option<Standstill>,
}

impl Helm {
    pub async fn is_under_way(&self) -> Result<bool, RunError> {
        let lease = persistently(|| self.cluster.read_lease(&self.rollout)).await?;
        Ok(!self.record().await?.pools.is_empty() || lease.is_some_and(|lease| lease.value.holder.is_some()))
    }

    /// Answers with the pause that is in force, which may be an earlier one.
    pub async fn pause(&self, pause: Pause) -> ClusterResult<Pause> {
        self.amend(|orders| orders.pause.get_or_insert(pause.clone()).clone()).await
    }

    /// Lifts a pause and a standstill, and approves the steps that these pools wait at now. No pools means all.
    pub async fn resume(&self, pools: &[String]) -> Result<Resumed, RunError> {
        let steps = self.record().await?.steps;
        let is_meant = |pool: &str| pools.is_empty() || pools.iter().any(|it| it == pool || it == declared_name(pool));
        let resume = |orders: &mut Orders| {
            orders
                .approvals
                .retain(|pool, since| steps.get(pool).is_some_and(|it| it.awaiting_approval_since == Some(*since)));
            let mut approved = Vec::new();
            for (pool, advance) in steps.iter().filter(|(pool, _)| is_meant(pool)) {
                if let Some(since) = advance.awaiting_approval_since {
                    orders.approvals.insert(pool.clone(), since);
                    approved.push((pool.clone(), advance.passed + 1));
                }
            }
            Resumed { pause: orders.pause.take(), approved, standstill: orders.standstill.take() }
        };
        Ok(self.amend(resume).await?)
    }

    /// Has the operator look at once, and not at its interval.
    pub async fn rouse(&self, now: Timestamp, retry: bool) -> ClusterResult<()> {
        self.amend(|orders| (orders.resumed, orders.retry) = (Some(now), retry)).await
    }

    pub async fn story(&self) -> ClusterResult<Option<Story>> {
        persistently(|| self.cluster.read_story(&self.rollout)).await
    }

    pub async fn record(&self) -> Result<Record, RunError> {
        Ok(Journal::open(self.cluster.clone(), &self.rollout, "").await?.record)
    }

    pub async fn orders(&self) -> ClusterResult<Orders> {
        Ok(persistently(|| self.cluster.read_orders(&self.rollout)).await?.map(|it| it.value).unwrap_or_default())
    }

    /// The orders, each time that they may have changed.
    pub fn follow(&self) -> BoxStream<'static, Orders> {
        let helm = self.clone();
        let read = move |()| helm.clone().read_at_last();
        self.cluster.watch_orders(&self.rollout).then(read).boxed()
    }

    async fn read_at_last(self) -> Orders {
        loop {
            match self.cluster.read_orders(&self.rollout).await {
                Ok(found) => return found.map(|it| it.value).unwrap_or_default(),
                Err(error) => tracing::debug!("reading the orders failed: {error}"),
            }
            sleep(READ_AGAIN_AFTER).await;
        }
    }

    /// It writes only if that changes something.
    pub async fn amend<T>(&self, change: impl Fn(&mut Orders) -> T) -> ClusterResult<T> {
        let mut tries = 0;
        loop {
            let found = persistently(|| self.cluster.read_orders(&self.rollout)).await?;
            let (before, version) = found.map(|it| (it.value, it.version)).unzip();
            let mut orders = before.clone().unwrap_or_default();
            let answer = change(&mut orders);
            if orders == before.unwrap_or_default() {
                return Ok(answer);
            }
            tries += 1;
            match persistently(|| self.cluster.write_orders(&self.rollout, &orders, version.as_deref())).await {
                Err(error) if error.kind == Refusal::Conflict && tries < TRIES_AGAINST_OTHERS => {}
                written => return written.map(|_| answer),
            }
        }
    }
}
