//! The workloads that a failed run has left short. Later runs answer for them too, or each retry would take down more.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{blame, status::Recoveries};
use crate::{
    model::{Failure, Recovery, Step, Subject, Unrecovered},
    planner::{
        effects::Effects,
        mark::Mark,
        pool::{
            failure::{FailureKind, blaming_the_target, fail},
            handle::PoolMut,
        },
        recovery::{Check, Evidence, Outcome},
        time::Timer,
        view::{Counts, Member},
        workloads::WAIT_FOR_REPLACEMENT,
    },
};

/// The key of their failure in the record.
const FAILURE_KEY: &str = "pods of an earlier run";

/// Keeps the workloads of a recovery that has been given up.
pub fn remember(pool: &mut PoolMut, recovery: &Recovery) {
    if recovery.workloads.is_empty() {
        return;
    }
    let first = Recovery { node: recovery.node.clone(), since: recovery.since, ..Recovery::default() };
    let known = pool.rollout.unrecovered.entry(pool.observed.name.clone());
    let known = known.or_insert_with(|| Unrecovered { revisions: BTreeSet::new(), recovery: first });
    known.revisions = pool.observed.revisions();
    known.recovery.workloads.extend(recovery.workloads.clone());
}

/// Forgets them once they are back, and fails the pool if they are not when nothing more can be done for them.
pub fn follow(pool: &mut PoolMut, effects: &mut Effects, evidence: &mut Evidence, all: &mut Recoveries) {
    let (view, observed) = (pool.view(), pool.observed);
    // A run that has named such a failure already need not wait for it again.
    let is_reported = view.record.nonfatal_failures.values().any(|failure| failure.step == Step::Recover);
    let known = view.rollout.unrecovered.get(&view.name).filter(|_| view.mode().is_advancing() && !is_reported);
    let Some(Unrecovered { revisions: failed_revisions, mut recovery }) = known.cloned() else { return };
    let (cluster, counts) = (view.cluster(), Counts::of(view));
    let is_new_node = |name: &str| blame::is_new_node(observed, cluster, &observed.groups, name);
    let is_busy = view.record.has_nodes_in_flight()
        || counts.provisioning > 0
        || counts.groups.values().any(|group| group.surge < 0 || group.unlaunched > 0);
    let check = Check {
        subject: Subject::Pool,
        timeout: view.spec.drain.recovery_timeout,
        settle: view.spec.settle,
        is_draining: false,
        is_emptying: false,
        trusts_later_drains: true,
        capacity_due: is_busy.then_some(view.spec.ready_timeout),
        needs_its_replacement: &|_, _| false,
        is_new_node: &is_new_node,
    };
    let (cause, progress) = match check.run(effects, evidence, &mut recovery) {
        Outcome::Recovered { .. } => return drop(pool.rollout.unrecovered.remove(&observed.name)),
        Outcome::Failed(cause, progress) => (Some(cause), progress),
        Outcome::Waiting(progress) => (None, progress),
    };
    pool.rollout.unrecovered.entry(observed.name.clone()).and_modify(|known| known.recovery = recovery.clone());

    // Rolling on to another target may be what fixes them, so nothing waits for them until no old node is left.
    let has_their_pods = |it: &Member| {
        it.has_mark(Mark::PodsFailed) || progress.replacements.iter().any(|on| *on.pod.spec.node_name == it.name())
    };
    let has_another_target = observed.is_rolling_back
        || !observed.revisions().is_subset(&failed_revisions)
        || observed.outdated().any(has_their_pods);
    if has_another_target && counts.queued > 0 {
        return;
    }
    (all.has_unrecovered, all.unrecovered_wait) = (true, progress.waiting.first().cloned());
    effects.wait_for_all(progress.waiting.clone());
    if cause.is_none() {
        // They have `drain.recoveryTimeout`, which may be longer than the pool's own deadline.
        effects.reset_timer(Timer::Progress, Subject::Pool);
    }
    let Some(cause) = cause.filter(|_| !is_busy) else { return };
    let remedy = format!(
        "fix the cause or the target and run again, or roll back; if they need not come back, annotate them \
         {WAIT_FOR_REPLACEMENT}: \"false\""
    );
    let cause = format!("the pods that failed in an earlier run are still not back; {cause}");
    let failure = Failure::new(Step::Recover, cause).on(&recovery.node).remedy(remedy);
    let on_new_nodes = progress.replacements.iter().map(|it| &**it.pod).filter(|pod| is_new_node(&pod.spec.node_name));
    match on_new_nodes.collect_vec() {
        _ if observed.is_rolling_back => fail(pool, effects, FailureKind::Leftover(FAILURE_KEY.to_owned()), failure),
        pods if pods.is_empty() => fail(pool, effects, FailureKind::CannotContinue, failure),
        pods => blame::fail_the_target(pool, effects, blaming_the_target(observed, failure), pods.into_iter()),
    }
}
