//! What is wrong with a cluster's place in the fleet, as against what its own plan finds.

use super::plan::{ClusterPlan, PoolSummary};
use crate::model::{Concern, FleetRollout, Pin};

pub struct Concerns<'a> {
    pub rollout: &'a FleetRollout,
    /// The latest rollout that the clusters have stored. It is `rollout` itself if that is resumed.
    pub stored: Option<&'a FleetRollout>,
    pub plans: &'a [ClusterPlan],
}

impl Concerns<'_> {
    pub fn of(&self, plan: &ClusterPlan) -> Vec<Concern> {
        let rolling_back = plan.is_rolling_back.then(|| {
            Concern::blocker("rolling-back", "its rollback is unfinished")
                .remedy("run `noderoll rollback` or `noderoll abort` with the fleet file")
        });
        let is_new = self.stored.is_none_or(|stored| !stored.is_same_as(self.rollout));
        let waits = (is_new && plan.unfinished && plan.wave > 0).then(|| {
            Concern::warning("left-unfinished", "it is in mid-rollout, and will not continue until its wave is reached")
                .remedy("run `noderoll abort` with the fleet file first, to undo the temporary changes")
        });
        let is_recent = |pool: &&PoolSummary| {
            (!pool.has_work || pool.is_half_rolled_back) && pool.rolled_back_at > self.rollout.last_completed
        };
        let rolled_back = plan.pools.iter().filter(is_recent).find_map(|pool| self.rolled_back(plan, pool));
        rolling_back.into_iter().chain(waits).chain(rolled_back).chain(self.untried(plan)).collect()
    }

    /// A pool without a `target` has nothing to do after a rollback. It must not pass for a success, while other clusters
    /// still get what it has rejected.
    fn rolled_back(&self, plan: &ClusterPlan, pool: &PoolSummary) -> Option<Concern> {
        let may_get_it = |other: &&ClusterPlan| {
            let same_pool = other.pools.iter().find(|it| it.name == pool.name);
            other.id != plan.id && other.wave >= plan.wave && same_pool.map_or(other.has_work, |it| it.has_work)
        };
        let is_open = self.stored.is_some_and(|stored| stored.end.is_none());
        let (consequence, way_out) = match self.plans.iter().find(may_get_it) {
            Some(other) => {
                (format!("{} may get the target that was rolled back", other.name), "take it out of the fleet file")
            }
            None if is_open && (pool.is_half_rolled_back || self.plans.iter().all(|it| !it.has_work)) => {
                ("the fleet's rollout cannot complete".to_owned(), "end the rollout with `noderoll abort -f FILE`")
            }
            None => return None,
        };
        let state = if pool.is_half_rolled_back { "its rollback was aborted" } else { "it has been rolled back" };
        let message = format!("{state}, and pool {} has no new target, so {consequence}", pool.name);
        let remedy = format!("give the pool a new template or target, or {way_out}");
        Some(Concern::blocker("cluster-rolled-back", message).remedy(remedy))
    }

    /// Warns of what a cluster gets although no node of an earlier wave has run it.
    fn untried(&self, plan: &ClusterPlan) -> Vec<Concern> {
        if plan.wave == 0 || !plan.has_work {
            return Vec::new();
        }
        let has_nodes = |it: &&ClusterPlan| it.pools.iter().any(|pool| pool.size > 0);
        let earlier = || self.plans.iter().filter(|it| it.wave < plan.wave).filter(has_nodes);
        let untried_pins = plan.pins.iter().filter(|pin| earlier().all(|it| !it.pins.contains(pin)));
        let about_pin =
            |pin: &Pin| format!("no node of an earlier wave uses {}, which is pinned to {}", pin.alias, pin.value);
        let has_same_target = self.stored.is_none_or(|stored| plan.keeps_to(stored));
        let is_tried = earlier().any(|it| it.has_work || (it.is_changed && has_same_target));
        let alone = (plan.pins.is_empty() && !is_tried)
            .then(|| "no earlier wave has a node to roll, so this change may not have been tried".to_owned());
        untried_pins.map(about_pin).chain(alone).map(|message| Concern::warning("untried-target", message)).collect()
    }
}
