//! The Lease, which admits one runner to a rollout.
//!
//! No clock is compared with another machine's: a holder counts as dead once this process has seen
//! the Lease unchanged for its whole duration.

use std::{sync::Arc, time::Duration};

use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use super::{ClusterResult, Lease, Reach, RunError, Versioned, persistently};
use crate::model::{ClusterError, Refusal};

const DURATION: Duration = Duration::from_secs(10);
/// Shorter than the duration, so that this runner has stopped before another can start.
const ACTS_FOR: Duration = Duration::from_secs(8);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Candidate {
    pub reach: Arc<Reach>,
    pub rollout: String,
    pub holder: String,
}

/// The Lease was free, or its holder dead, at this version.
#[derive(Clone, Debug)]
pub struct Vacancy(Option<String>);

/// Renews the Lease for as long as it lives.
pub struct Tenure {
    candidate: Candidate,
    renewing: JoinSet<Option<String>>,
}

impl Candidate {
    /// Calls `on_wait` if someone holds the Lease, while it finds out whether they are alive.
    pub async fn await_vacancy(&self, on_wait: impl FnOnce(&str)) -> Result<Vacancy, RunError> {
        let first = persistently(|| self.read()).await?;
        let (since, mut latest) = (Instant::now(), first.clone());
        first.iter().filter_map(|lease| lease.value.holder.as_deref()).next().map(on_wait);
        loop {
            match &latest {
                Some(Versioned { value: Lease { holder: Some(holder), .. }, .. }) if *holder != self.holder => {
                    if latest != first {
                        return Err(RunError::Held { holder: holder.clone() });
                    }
                }
                _ => break,
            }
            if since.elapsed() >= DURATION {
                break;
            }
            sleep(LOOK_EVERY).await;
            latest = persistently(|| self.read()).await?;
        }
        Ok(Vacancy(latest.map(|lease| lease.version)))
    }

    /// For a holder that has been asked to go. It may renew the Lease once or twice before it does.
    pub async fn await_departure(&self, holder: &str) -> Result<Vacancy, RunError> {
        let since = Instant::now();
        loop {
            match self.await_vacancy(|_| {}).await {
                Err(RunError::Held { holder: same }) if same == holder && since.elapsed() < 2 * DURATION => {}
                outcome => return outcome,
            }
        }
    }

    pub async fn acquire(self, mut vacancy: Vacancy) -> Result<Tenure, RunError> {
        let version = loop {
            match persistently(|| self.renew(vacancy.0.as_deref())).await {
                Ok(version) => break version,
                Err(error) if is_outrun(&error) && (vacancy.0.is_some() || error.kind == Refusal::Conflict) => {
                    vacancy = self.await_vacancy(|_| {}).await?;
                }
                Err(error) if error.kind == Refusal::NotFound => {
                    return Err(RunError::NoNamespace(self.reach.cluster.namespace()));
                }
                Err(error) => return Err(error.into()),
            }
        };
        let mut renewing = JoinSet::new();
        renewing.spawn(self.clone().keep(version));
        Ok(Tenure { candidate: self, renewing })
    }

    /// Returns only when the Lease is lost, with its new holder if there is one.
    async fn keep(self, mut version: String) -> Option<String> {
        let mut pause = RENEW_EVERY;
        loop {
            sleep(pause).await;
            pause = LOOK_EVERY;
            match self.renew(Some(&version)).await {
                Ok(renewed) => (version, pause) = (renewed, RENEW_EVERY),
                // A renewal whose reply was lost has moved the version too.
                Err(error) if is_outrun(&error) => match self.read().await {
                    Ok(Some(lease)) if lease.value.holder.as_ref() == Some(&self.holder) => version = lease.version,
                    Ok(lease) => {
                        self.reach.fence.close();
                        return lease.and_then(|lease| lease.value.holder);
                    }
                    Err(_) => {}
                },
                Err(error) => tracing::debug!("renewing the Lease failed: {error}"),
            }
        }
    }

    async fn renew(&self, version: Option<&str>) -> ClusterResult<String> {
        let (sent, clock) = (Instant::now(), self.reach.clock);
        let lease = Lease { holder: Some(self.holder.clone()), renewed_at: clock.now(), duration: DURATION };
        let version = self.reach.cluster.write_lease(&self.rollout, &lease, version).await?;
        let taken = sent.elapsed().max(clock.now().duration_since(lease.renewed_at).unsigned_abs());
        self.reach.fence.open_for(ACTS_FOR.saturating_sub(taken));
        Ok(version)
    }

    pub async fn read(&self) -> ClusterResult<Option<Versioned<Lease>>> {
        self.reach.cluster.read_lease(&self.rollout).await
    }
}

impl Tenure {
    pub async fn lost(&mut self) -> RunError {
        let holder = self.renewing.join_next().await.and_then(Result::ok).flatten();
        RunError::Displaced { holder }
    }

    /// If this fails, the next runner only has to wait for the Lease to run out.
    pub async fn release(mut self) {
        self.renewing.shutdown().await;
        let Candidate { reach, rollout, holder } = &self.candidate;
        reach.fence.close();
        // A renewal that was on its way may get in between the read and the write.
        for _ in 0..2 {
            let held = self.candidate.read().await.ok().flatten();
            let Some(Versioned { value, version }) = held.filter(|it| it.value.holder.as_ref() == Some(holder)) else {
                return;
            };
            if reach.cluster.write_lease(rollout, &Lease { holder: None, ..value }, Some(&version)).await.is_ok() {
                return;
            }
        }
    }
}

fn is_outrun(error: &ClusterError) -> bool {
    matches!(error.kind, Refusal::Conflict | Refusal::NotFound)
}
