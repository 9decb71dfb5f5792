//! Keeping a rollout's story, and telling Kubernetes of each node. A failure of either never holds the rollout up.

use std::{sync::Arc, time::Duration};

use tokio::task::JoinSet;

use super::{Audience, ClusterResult, Reach};
use crate::model::{Event, PoolStatus, Story, Timestamp};

/// A runner that is killed loses no more of the story than this.
const STORE_EVERY: Duration = Duration::from_secs(15);

/// Stands before the run's real audience.
pub struct Chronicler<'a> {
    pub story: Story,
    audience: &'a mut dyn Audience,
    reach: Arc<Reach>,
    rollout: String,
    stored_at: Timestamp,
    has_news: bool,
    writes: JoinSet<ClusterResult<()>>,
    has_complained: bool,
}

impl<'a> Chronicler<'a> {
    pub async fn open(reach: Arc<Reach>, rollout: &str, audience: &'a mut dyn Audience) -> Self {
        let (earlier, now) = (reach.cluster.read_story(rollout).await.ok().flatten(), reach.clock.now());
        let story = earlier.filter(|story| !story.is_over).unwrap_or_else(|| Story::new(now));
        let (rollout, writes) = (rollout.to_owned(), JoinSet::new());
        Self { story, audience, reach, rollout, stored_at: now, has_news: false, writes, has_complained: false }
    }

    /// Waits for what is on its way, and then stores the story as it stands.
    pub async fn close(&mut self) {
        self.settle().await;
        self.store();
        self.settle().await;
    }

    async fn settle(&mut self) {
        while let Some(outcome) = self.writes.join_next().await {
            self.note(outcome.unwrap_or(Ok(())));
        }
    }

    fn store(&mut self) {
        if std::mem::take(&mut self.has_news) && self.reach.fence.is_open() {
            let (cluster, rollout, story) = (self.reach.cluster.clone(), self.rollout.clone(), self.story.clone());
            self.writes.spawn(async move { cluster.write_story(&rollout, &story).await });
        }
        self.stored_at = self.reach.clock.now();
    }

    fn note(&mut self, outcome: ClusterResult<()>) {
        if let Err(error) = outcome
            && !error.is_passing()
            && !std::mem::replace(&mut self.has_complained, true)
        {
            tracing::warn!("the rollout goes on, but its Events or its report will have gaps: {error}");
        }
    }
}

impl Audience for Chronicler<'_> {
    fn event(&mut self, event: &Event) {
        self.story.hear(event);
        self.has_news = true;
        if let Some(event) = event.for_its_node(&self.rollout) {
            let cluster = self.reach.cluster.clone();
            self.writes.spawn(async move { cluster.announce(&event).await });
        }
        self.audience.event(event);
    }

    fn progress(&mut self, pools: &[PoolStatus]) {
        let now = self.reach.clock.now();
        let mut pools = pools.to_vec();
        pools.iter_mut().for_each(|pool| estimate(&self.story, pool));
        self.audience.progress(&pools);
        self.story.see(now, pools);
        while let Some(outcome) = self.writes.try_join_next() {
            self.note(outcome.unwrap_or(Ok(())));
        }
        if now >= self.stored_at + STORE_EVERY {
            self.store();
        }
    }
}

pub fn estimate(story: &Story, pool: &mut PoolStatus) {
    pool.seconds_left = story.time_left(pool).map(|left| left.as_secs());
}
