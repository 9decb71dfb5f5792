//! A pool's part in seeing that evicted pods come back: what it holds up for them, and what it does if they do not.
//! `planner/recovery` has the checks themselves.

mod blame;
mod drained;
mod placement;
mod regressions;
mod status;
pub mod unfit;
mod unrecovered;

use std::sync::Arc;

use itertools::Itertools;

use self::drained::{DrainedNode, Following};
use super::handle::PoolMut;
use crate::{
    model::{Pod, Recovery},
    planner::{
        drain::{self, NodeDrain},
        effects::{Effects, StepResult, done_if},
        recovery::{Evidence, Outcome},
        view::{Counts, Member, PoolView},
        workloads::controller_of,
    },
};

pub use regressions::MovedWorkloads;
pub use status::Recoveries;

impl Recoveries {
    /// Checks the workloads of each drain, those that an earlier run has left short, and any that fail on new nodes.
    pub(super) fn follow(pool: &mut PoolMut, moved: &mut MovedWorkloads, effects: &mut Effects) -> Self {
        let (mut all, mut evidence) = (Self::default(), Evidence::new(&pool.spec.drain));
        let (observed, cluster, rolled) =
            (pool.observed, pool.input.cluster(), pool.view().recorded_groups().collect_vec());
        let is_new_node = |name: &str| blame::is_new_node(observed, cluster, &rolled, name);
        let counts = (!pool.record.recovering.is_empty()).then(|| Counts::of(pool.view()));
        for id in pool.record.recovering.keys().filter(|id| !pool.run.is_node_halted(id)).cloned().collect_vec() {
            let Some((recovery, counts)) = pool.record.recovering.remove(&id).zip(counts.as_ref()) else { continue };
            let mut node = DrainedNode { id, recovery, is_new_node: &is_new_node };
            match node.check(pool.view(), counts, effects, &mut evidence) {
                Outcome::Recovered { except } => node.finish(pool, moved, effects, except),
                outcome => match node.act_on(pool, effects, outcome, &mut all) {
                    Following::GoesOn => drop(pool.record.recovering.insert(node.id, node.recovery)),
                    Following::GivenUp => unrecovered::remember(pool, &node.recovery),
                },
            }
        }
        unrecovered::follow(pool, effects, &mut evidence, &mut all);
        unfit::forget_settled(pool, effects);
        if pool.mode().is_advancing() && !pool.is_rolling_back {
            all.regressions = moved.find_regressions(pool, effects, &mut evidence, &is_new_node);
        }
        all
    }

    /// Shows what each drain's workloads wait for, and changes nothing. It is for `status`.
    pub fn observe(view: PoolView, effects: &mut Effects) -> Self {
        let (mut all, mut evidence, counts) = (Self::default(), Evidence::new(&view.spec.drain), Counts::of(view));
        for (id, recovery) in view.record.recovering.clone() {
            let mut node = DrainedNode { id, recovery, is_new_node: &|_| true };
            if let Outcome::Waiting(progress) | Outcome::Failed(_, progress) =
                node.check(view, &counts, effects, &mut evidence)
            {
                node.show(view, effects, progress, &mut all);
            }
        }
        all
    }
}

/// Records what to expect of the pods that the drain is about to move. It waits while the record has no room for that.
pub(super) fn expect(pool: &mut PoolMut, effects: &mut Effects, member: &Member, drain: &NodeDrain) -> StepResult {
    let (cluster, start_first) = (effects.cluster(), pool.spec.drain.start_first);
    let (pods, excused) = drain::awaited_pods(drain, effects);
    let mut known = pool.record.recovering.get_mut(member.id());
    known.iter_mut().for_each(|known| known.workloads.retain(|uid, _| !excused.contains(&uid)));
    let known = known.as_deref();
    let is_unknown = |pod: &&Arc<Pod>| {
        controller_of(cluster, pod, start_first)
            .is_some_and(|uid| known.is_none_or(|known| !known.workloads.contains_key(uid)))
    };
    let mut expected = effects.scope.disruptions.expect(cluster, pods.into_iter().filter(is_unknown), start_first);
    if expected.is_empty() {
        return Ok(());
    }
    done_if(known.is_some() || !effects.scope.disruptions.is_full())?;
    expected.iter_mut().for_each(|(uid, expected)| expected.backlog = pool.record.backlog.get(uid).copied());
    effects.scope.disruptions.reserve(expected.len());
    let (node, since, is_rollback) = (member.name().to_owned(), pool.input.now, pool.is_rolling_back);
    let new = || Recovery { node, since, is_rollback, ..Recovery::default() };
    pool.record.recovering.entry(member.id().clone()).or_insert_with(new).workloads.extend(expected);
    Ok(())
}
