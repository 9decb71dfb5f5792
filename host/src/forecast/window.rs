//! Finds the maintenance window, by asking the policies about times to come.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::snapshot::Snapshot;
use crate::{
    model::{Context, PoolContext, Ruling, Timestamp, Verdict},
    ports::{PluginResult, Policy},
};

const HORIZON: Duration = Duration::from_secs(8 * 24 * 3600);
/// A window that is shorter than this may be missed.
const STRIDE: Duration = Duration::from_secs(15 * 60);
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Hours {
    pub opens: Option<Timestamp>,
    pub closes: Option<Timestamp>,
}

/// A policy that admits nodes as it would at one time, so that a trial is not cut off when the window closes.
pub struct AtFixedTime(pub Arc<dyn Policy>, pub Timestamp);

/// Returns `None` if the policies let nodes start at any time.
pub async fn find(snapshot: &Snapshot) -> Result<Option<Hours>, String> {
    let is_open = admits(snapshot, snapshot.start).await?;
    let Some(change) = next_change(snapshot, snapshot.start, is_open).await? else {
        return Ok((!is_open).then_some(Hours { opens: None, closes: None }));
    };
    Ok(Some(match is_open {
        true => Hours { opens: Some(snapshot.start), closes: Some(change) },
        false => Hours { opens: Some(change), closes: next_change(snapshot, change, true).await? },
    }))
}

/// The first whole minute at which the answer differs.
async fn next_change(snapshot: &Snapshot, from: Timestamp, is_open: bool) -> Result<Option<Timestamp>, String> {
    let mut time = from - Duration::new(from.as_second().rem_euclid(60) as u64, from.subsec_nanosecond() as u32);
    for step in [STRIDE, MINUTE] {
        while admits(snapshot, time + step).await? == is_open {
            time += step;
            if time > from + HORIZON {
                return Ok(None);
            }
        }
    }
    Ok(Some(time + MINUTE))
}

async fn admits(snapshot: &Snapshot, now: Timestamp) -> Result<bool, String> {
    // The host repeats a policy's objection until its time to retry has passed.
    tokio::time::sleep(STRIDE).await;
    for (pool, policies) in snapshot.rollout.spec.pools.iter().zip(&snapshot.policies).filter(|it| !it.1.is_empty()) {
        let Some(node) = snapshot.first_node_of(pool) else { continue };
        let size = snapshot.sizes.get(&pool.name).copied().unwrap_or(1);
        let context = Context {
            now,
            rollout: snapshot.rollout.metadata.name.clone(),
            pool: Some(PoolContext { name: pool.name.clone(), role: pool.role, size }),
            node: Some(node.clone()),
            ..Context::default()
        };
        for policy in policies {
            if policy.admit(&context).await.map_err(|error| error.to_string())? != Verdict::Pass {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

#[async_trait]
impl Policy for AtFixedTime {
    fn watches_soaks(&self) -> bool {
        false
    }

    async fn rank(&self, context: &Context) -> PluginResult<i32> {
        self.0.rank(context).await
    }

    async fn admit(&self, context: &Context) -> PluginResult<Verdict> {
        self.0.admit(&Context { now: self.1, ..context.clone() }).await
    }

    async fn rule(&self, context: &Context) -> PluginResult<Vec<Ruling>> {
        self.0.rule(context).await
    }
}
