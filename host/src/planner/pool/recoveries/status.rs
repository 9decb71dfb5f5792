//! Where a pool's recoveries stand in one round, for the steps that wait for them.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    model::{InstanceId, Purpose, Retirement, Wait},
    planner::view::{PoolView, eligibility},
};

#[derive(Debug, Default)]
pub struct Recoveries {
    /// What each drained machine is kept for. With no wait, it may go before its pods are back.
    pub(super) kept_for: BTreeMap<InstanceId, Vec<Wait>>,
    /// The nodes whose pods' replacements seem to be failing.
    pub(super) failing: Vec<String>,
    pub(super) regressions: Vec<Wait>,
    /// An earlier run has left workloads short, and replacing more nodes will not help them.
    pub(super) has_unrecovered: bool,
    /// What holds this run up for those, if anything does.
    pub(super) unrecovered_wait: Option<Wait>,
}

impl Recoveries {
    /// What keeps a drained machine from being removed or updated.
    pub fn kept_for(&self, view: PoolView, instance: &InstanceId) -> Vec<Wait> {
        let waits = || self.kept_for.get(instance).cloned().unwrap_or_else(|| vec![Wait::RecoverySettle]);
        if view.record.recovering.contains_key(instance) { waits() } else { Vec::new() }
    }

    /// Whether some replacement of this node's evicted pods shows what is wrong with it.
    pub fn has_failing_pods(&self, instance: &InstanceId) -> bool {
        self.kept_for.get(instance).is_some_and(|waits| waits.iter().any(|wait| wait.cause().is_some()))
    }

    /// What keeps any further node from starting.
    pub fn start_wait(&self, view: PoolView) -> Option<Wait> {
        let draining =
            view.record.retiring.values().filter(|it| it.purpose == Purpose::Outdated && it.can_be_cancelled());
        let busy = draining
            .filter_map(Retirement::node_name)
            .chain(view.record.recovering.values().map(|it| it.node.as_str()));
        let nodes = match eligibility::awaits_first_moved_pod(view) {
            true => busy.unique().map(str::to_owned).collect(),
            false => self.failing.clone(),
        };
        let earlier = self.regressions.first().or(self.unrecovered_wait.as_ref());
        earlier.cloned().or((!nodes.is_empty()).then_some(Wait::Recoveries { nodes }))
    }

    /// Whether no workload is known, or suspected, to be less ready than it was.
    pub fn are_over(&self, view: PoolView) -> bool {
        view.record.recovering.is_empty() && self.regressions.is_empty() && !self.has_unrecovered
    }
}
