//! What a fleet keeps of each cluster's plan.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use crate::{
    model::{
        Access, ClusterName, Concern, Ending, FleetRollout, PendingChange, Pin, Plan, PoolName, PoolPlan, Severity,
        Stage, Timestamp, declared_name, revision_of,
    },
    spec::Rollout,
};

/// One cluster's plan without its nodes, so that a fleet's plan grows with its pools alone.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterPlan {
    pub name: String,
    #[serde(flatten)]
    pub cluster: Option<ClusterName>,
    #[serde(skip)]
    pub id: String,
    #[serde(skip)]
    pub wave: usize,
    #[serde(skip)]
    pub stage: Stage,
    pub has_work: bool,
    /// Whether an earlier run has left something to finish or undo.
    pub unfinished: bool,
    pub pools: Vec<PoolSummary>,
    pub pins: Vec<Pin>,
    /// Those that are not built in.
    pub plugins: Vec<Access>,
    pub concerns: Vec<Concern>,
    #[serde(skip)]
    pub revisions: BTreeSet<String>,
    #[serde(skip)]
    pub is_rolling_back: bool,
    /// Whether the fleet has changed it since its last completed rollout.
    #[serde(skip)]
    pub is_changed: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct PoolSummary {
    pub name: PoolName,
    pub size: u32,
    pub outdated: u32,
    /// What changes, as sentences.
    pub changes: Vec<String>,
    #[serde(skip)]
    pub has_work: bool,
    /// When its last run ended, if that was a rollback or the abort of one.
    #[serde(skip)]
    pub rolled_back_at: Option<Timestamp>,
    /// Its only work is the rest of a rollback that was aborted.
    #[serde(skip)]
    pub is_half_rolled_back: bool,
}

impl ClusterPlan {
    /// A cluster that `is_rolled` has no work for the labels alone, as each node that joins later lacks those.
    pub fn of(plan: &Plan, rollout: &Rollout, is_rolled: bool) -> Self {
        let is_work = |change: &PendingChange| !is_rolled || !matches!(change, PendingChange::Relabel { .. });
        let has_work = |pool: &PoolPlan| {
            pool.has_work_from_earlier_runs() || pool.status.outdated > 0 || pool.status.changes.iter().any(is_work)
        };
        Self {
            has_work: plan.pools.iter().any(has_work),
            unfinished: plan.is_unfinished(),
            pools: plan.pools.iter().map(|pool| PoolSummary::of(pool, has_work(pool))).collect(),
            revisions: revisions(plan, rollout),
            is_rolling_back: plan.rolls_back(),
            plugins: plan.plugins.iter().filter(|plugin| plugin.source.is_some()).cloned().collect(),
            concerns: plan.concerns.iter().cloned().map(with_fleet_remedy).collect(),
            cluster: Some(plan.cluster.clone()),
            ..Self::default()
        }
    }

    /// Whether the cluster's targets are those that the rollout has noted, or it has noted none.
    pub fn keeps_to(&self, rollout: &FleetRollout) -> bool {
        rollout.clusters.get(&self.id).is_none_or(|target| self.revisions.is_subset(&target.revisions))
    }

    pub fn is_blocked(&self) -> bool {
        self.concerns.iter().any(|concern| concern.severity == Severity::Blocker)
    }
}

impl PoolSummary {
    fn of(pool: &PoolPlan, has_work: bool) -> Self {
        let PoolPlan { status, differences, last_result, has_aborted_rollback, .. } = pool;
        let changes = differences.iter().cloned().chain(status.changes.iter().map(|it| format!("it will {it}")));
        let rollback =
            last_result.as_ref().filter(|it| *has_aborted_rollback || matches!(it.ending, Ending::RolledBack { .. }));
        Self {
            name: status.name.clone(),
            size: status.size,
            outdated: status.outdated,
            changes: changes.collect(),
            has_work,
            rolled_back_at: rollback.map(|it| it.at),
            is_half_rolled_back: pool.is_half_rolled_back,
        }
    }
}

/// A hash of each thing that the plan rolls a pool to. A group that goes away takes one out, and adds none.
pub fn revisions(plan: &Plan, rollout: &Rollout) -> BTreeSet<String> {
    let of_pool = |pool: &PoolPlan| {
        let spec = rollout.spec.pools.iter().find(|it| it.name == declared_name(&pool.status.name));
        let settings = spec.map(|it| json!([it.name, it.version, it.size, it.node_labels, it.node_taints, it.absent]));
        pool.revisions
            .iter()
            .chain(&pool.unpinned_images)
            .map(|revision| revision_of(&json!([settings, revision])))
            .collect_vec()
    };
    plan.pools.iter().flat_map(of_pool).collect()
}

/// Makes the remedy for a pause name the fleet file. A command by name would act on the current context, which may be another cluster.
fn with_fleet_remedy(concern: Concern) -> Concern {
    if concern.code == "paused" { concern.remedy("run `noderoll resume -f FILE`") } else { concern }
}
