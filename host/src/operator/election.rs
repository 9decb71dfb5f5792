//! One replica leads. Each rollout has a Lease of its own as well, which is what keeps two from acting.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;
use uuid::Uuid;

use crate::{
    assembly,
    cluster::Kube,
    runner::{Candidate, Clock, Fence, Reach, RunError, Tenure},
};

/// No rollout has a dot in its name.
const LEASE: &str = "operator.leader";
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(2);
const CONTACT_LASTS: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Election {
    candidate: Candidate,
    /// Open while a replica that stands by can read the Lease.
    contact: Fence,
}

impl Election {
    pub fn new(kube: &Kube) -> Self {
        let (cluster, clock) = (Arc::new(kube.clone()), Clock::System);
        let reach = Reach { cluster, pools: Vec::new(), policies: Vec::new(), clock, fence: Fence::closed(clock) };
        let (rollout, holder) = (LEASE.to_owned(), assembly::holder(Uuid::new_v4()));
        Self { candidate: Candidate { reach: Arc::new(reach), rollout, holder }, contact: Fence::closed(clock) }
    }

    pub fn leads(&self) -> bool {
        self.candidate.reach.fence.is_open()
    }

    pub fn is_in_contact(&self) -> bool {
        self.leads() || self.contact.is_open()
    }

    pub async fn win(&self) -> Result<Tenure, RunError> {
        let mut leader = None;
        loop {
            let attempt = async { self.candidate.clone().acquire(self.candidate.await_vacancy(|_| {}).await?).await };
            match attempt.await {
                Ok(tenure) => {
                    tracing::info!(holder = self.candidate.holder, "leading");
                    return Ok(tenure);
                }
                Err(RunError::Held { holder }) => {
                    self.contact.open_for(CONTACT_LASTS);
                    if leader.replace(holder.clone()).as_ref() != Some(&holder) {
                        tracing::info!(leader = holder, "standing by");
                    }
                }
                Err(RunError::Cluster(error)) if error.is_passing() => tracing::warn!("{error}"),
                Err(error) => return Err(error),
            }
            sleep(LOOK_AGAIN_AFTER).await;
        }
    }
}
