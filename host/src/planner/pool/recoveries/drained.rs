//! Following one drain's workloads until they have recovered, or have failed and been moved back.

use std::time::Duration;

use itertools::Itertools;

use super::{
    blame,
    placement::{self, Substitute},
    regressions::MovedWorkloads,
    status::Recoveries,
};
use crate::{
    model::{
        Action, EventKind, FailedOn, Failure, InstanceId, NodeEntry, NodeState, Purpose, Recovery, Retirement, Step,
        Subject, Transition, Verb,
    },
    planner::{
        drain::NodeDrain,
        effects::Effects,
        mark::Mark,
        pool::{
            failure::{FailureKind, blaming_the_target, fail},
            handle::PoolMut,
        },
        recovery::{Check, Evidence, Outcome, Progress, Replacement},
        symptom::{self, spread_remedy},
        time::Timer,
        view::{Counts, Member, ObservedPool, PoolView},
        workloads::WAIT_FOR_REPLACEMENT,
    },
};

const NEW_VOLUME: &str =
    "its local volume was lost with the machine: delete its PersistentVolumeClaim and the pod, then run again";
const MORE_TIME: &str = "if the pods only need time, raise drain.recoveryTimeout";

/// One drained node's recovery, taken out of the record while a round works on it.
pub struct DrainedNode<'n> {
    pub id: InstanceId,
    pub recovery: Recovery,
    pub is_new_node: &'n dyn Fn(&str) -> bool,
}

pub enum Following {
    GoesOn,
    /// Nothing more can be done for its workloads in this run.
    GivenUp,
}

impl DrainedNode<'_> {
    /// Whether its node is cordoned, and can still be given back as it was.
    fn is_draining(&self, view: PoolView) -> bool {
        view.record.retiring.get(&self.id).is_some_and(|it| *it.state() == NodeState::Draining)
            && view.is_alive(&self.id)
    }

    fn is_emptying(&self, view: PoolView) -> bool {
        let state = view.record.retiring.get(&self.id).map(Retirement::state);
        matches!(state, Some(NodeState::Draining | NodeState::Removing(_) | NodeState::Updating(_)))
            && view.is_alive(&self.id)
    }

    /// Whether the drain is from before the rollback that is under way, which it must not hold up.
    fn predates_the_rollback(&self, pool: &ObservedPool) -> bool {
        self.recovery.is_rollback != pool.is_rolling_back
    }

    pub fn check<'e>(
        &mut self,
        view: PoolView,
        counts: &Counts,
        effects: &mut Effects<'e>,
        evidence: &mut Evidence,
    ) -> Outcome<'e> {
        let (spec, substitute) = (view.spec, Substitute::of(view, counts, &self.id));
        let is_outdated = view.record.retiring.get(&self.id).is_some_and(|it| it.purpose == Purpose::Outdated);
        let check = Check {
            subject: Subject::Instance(&self.id),
            timeout: spec.drain.recovery_timeout,
            settle: spec.settle,
            is_draining: self.is_draining(view),
            is_emptying: self.is_emptying(view),
            // Once a pool has stopped, the later drains withdraw its spares. Those are no place for pods to move back to.
            trusts_later_drains: view.mode().is_advancing() || !is_outdated,
            capacity_due: self
                .is_capacity_due(view, counts)
                .then_some(spec.ready_timeout + view.strategy.update_time(spec)),
            needs_its_replacement: &|pod, symptom| substitute.is_needed_by(pod, symptom),
            is_new_node: self.is_new_node,
        };
        check.run(effects, evidence, &mut self.recovery)
    }

    /// Whether some node is on its way in, or back.
    fn is_capacity_due(&self, view: PoolView, counts: &Counts) -> bool {
        let brings_room =
            |(id, it): (&InstanceId, &Retirement)| !it.can_be_cancelled() || (*id != self.id && counts.deficit() > 0);
        view.record.retiring.iter().filter(|(id, _)| !view.run.is_node_halted(id)).any(brings_room)
            || counts.provisioning > 0
            || counts.groups.values().any(|group| group.surge < 0)
            || (self.predates_the_rollback(&view) && counts.queued > 0)
    }

    /// Reports that the workloads have recovered, and remembers them in case they fail later.
    pub fn finish(&self, pool: &mut PoolMut, moved: &mut MovedWorkloads, effects: &mut Effects, except: Vec<String>) {
        effects.emit_about(Some(&self.id), Some(&self.recovery.node), EventKind::Recovered { except });
        if self.recovery.failed_on.is_none() && pool.mode().is_advancing() {
            let mut pods = self.recovery.workloads.keys().flat_map(|uid| effects.cluster().pods_of(uid));
            pool.record.has_run_moved_pod |= pods.any(|pod| pod.is_ready() && (self.is_new_node)(&pod.spec.node_name));
            moved.add(pool, &self.recovery, self.is_new_node);
        }
    }

    /// Acts on workloads that have not recovered yet.
    pub fn act_on(
        &mut self,
        pool: &mut PoolMut,
        effects: &mut Effects,
        outcome: Outcome,
        all: &mut Recoveries,
    ) -> Following {
        let can_move_any =
            |progress: &Progress| progress.replacements.iter().any(|it| self.is_to_be_moved(pool.view(), it));
        let progress = match outcome {
            Outcome::Recovered { .. } => return Following::GoesOn,
            Outcome::Failed(cause, progress) if self.recovery.failed_on.is_none() => {
                return self.fail(pool, effects, &cause, &progress);
            }
            Outcome::Failed(cause, progress) if progress.is_late || !can_move_any(&progress) => {
                let failure =
                    Failure::new(Step::Recover, format!("the pods could not be brought back either; {cause}"));
                let failure = failure.on(&self.recovery.node).remedy("fix that workload now");
                fail(pool, effects, FailureKind::Leftover(format!("pods of {}", self.id)), failure);
                return Following::GivenUp;
            }
            Outcome::Failed(_, progress) | Outcome::Waiting(progress) => progress,
        };
        if self.recovery.failed_on.is_some() {
            self.move_back(pool, effects, &progress);
        }
        let is_failing = |it: &Replacement| {
            it.symptom.is_failing() && !(it.awaits_capacity && placement::is_about_topology(&it.symptom))
        };
        if !self.predates_the_rollback(pool) && progress.replacements.iter().any(is_failing) {
            all.failing.push(self.recovery.node.clone());
        }
        self.show(pool.view(), effects, progress, all);
        Following::GoesOn
    }

    pub fn show(&self, view: PoolView, effects: &mut Effects, progress: Progress, all: &mut Recoveries) {
        if self.is_draining(view) {
            all.kept_for
                .insert(self.id.clone(), if progress.frees_the_machine { Vec::new() } else { progress.waiting });
        } else if view.record.retiring.contains_key(&self.id) {
            effects.wait_for_all(progress.waiting);
        } else {
            effects.show_node(&self.id, &self.recovery.node, Step::Recover, progress.waiting);
        }
    }

    /// Uncordons the node and fails the pool. The recovery goes on if there is anywhere to move the pods back to.
    fn fail(&mut self, pool: &mut PoolMut, effects: &mut Effects, cause: &str, progress: &Progress) -> Following {
        let is_the_targets =
            progress.replacements.first().is_some_and(|it| self.has_failed_on_the_target(pool.view(), it));
        let is_a_spare = pool.record.retiring.get(&self.id).is_some_and(|it| it.purpose == Purpose::Surplus);
        if self.is_draining(pool.view()) && !self.predates_the_rollback(pool) {
            let retirement = pool.record.retiring.get_mut(&self.id).filter(|it| !it.has_failed_update());
            retirement.into_iter().for_each(|retirement| retirement.apply(Transition::Cancelled));
        }
        // The pods that no node has taken get their time again, now that one reopens.
        for pod in progress.replacements.iter().map(|it| it.pod).filter(|pod| pod.spec.node_name.is_empty()) {
            effects.reset_timer(Timer::Failing, Subject::Object(&pod.metadata.uid));
            effects.reset_timer(Timer::Replacement, Subject::Object(&pod.metadata.uid));
        }
        self.recovery.failed_on = Some(if is_the_targets { FailedOn::NewNodes } else { FailedOn::OtherNodes });
        if self.predates_the_rollback(pool) {
            return Following::GoesOn;
        }
        let failure =
            Failure::new(Step::Recover, format!("its pods have not come back; {cause}")).on(&self.recovery.node);
        let has_somewhere = if is_the_targets && !is_a_spare {
            let mut failure = blaming_the_target(pool, failure);
            if !progress.replacements.iter().any(|it| it.symptom.is_failing()) {
                failure.remedy = failure.remedy.map(|remedy| format!("{MORE_TIME}; otherwise {remedy}"));
            }
            let failed = progress.replacements.iter().filter(|it| it.has_failed).map(|it| &**it.pod);
            blame::fail_the_target(pool, effects, failure, failed);
            blame::has_nodes_to_go_back_to(pool.view())
        } else {
            let remedy = self.remedy(pool.view(), &failure.cause, progress);
            let failure =
                Failure { stops_all: another_pools_spare(pool.view(), progress).is_some(), ..failure.remedy(remedy) };
            fail(pool, effects, if is_a_spare { FailureKind::SparePods } else { FailureKind::CannotContinue }, failure);
            pool.is_alive(&self.id)
        };
        let are_all_stuck = !progress.replacements.is_empty()
            && progress.replacements.iter().all(|it| placement::cannot_move(pool.view(), it.pod));
        if has_somewhere && !are_all_stuck { Following::GoesOn } else { Following::GivenUp }
    }

    /// The remedy for a failure that is not the target's.
    fn remedy(&self, view: PoolView, cause: &str, progress: &Progress) -> String {
        let has_a_local_volume = |it: &Replacement| view.cluster().volumes_of(it.pod).iter().any(|it| it.node_local);
        if !view.is_alive(&self.id) && progress.replacements.first().is_some_and(has_a_local_volume) {
            return NEW_VOLUME.to_owned();
        }
        if let Some(node) = another_pools_spare(view, progress) {
            return format!("node {node} is new in another pool: fix that pool's target, then run again");
        }
        if progress.has_lost_a_job {
            return "see why its last pod failed, start the Job again, then run again".to_owned();
        }
        let excuse = format!("if they need not come back, annotate them {WAIT_FOR_REPLACEMENT}: \"false\"");
        spread_remedy(cause).map_or(format!("fix the cause and run again; {MORE_TIME}; {excuse}"), str::to_owned)
    }

    fn has_failed_on_the_target(&self, view: PoolView, Replacement { pod, symptom, .. }: &Replacement) -> bool {
        match pod.spec.node_name.as_str() {
            "" => symptom.kind == symptom::Kind::Unschedulable && placement::suits_no_new_node(view, pod),
            node if self.predates_the_rollback(&view) => view.outdated().any(|member| member.name() == node),
            node => (self.is_new_node)(node),
        }
    }

    /// A replacement on a node of the kind that has failed is not given the time to fail too.
    fn is_to_be_moved(&self, view: PoolView, Replacement { pod, has_failed, .. }: &Replacement) -> bool {
        let node = &*pod.spec.node_name;
        let is_avoided = view.cluster().nodes_named(node).any(|it| Mark::Avoided.is_ours(&it.node));
        let is_on_its_old_node = *node == self.recovery.node && view.is_alive(&self.id) && !is_avoided;
        let is_on_a_bad_node = self.recovery.failed_on == Some(FailedOn::NewNodes)
            && !self.predates_the_rollback(&view)
            && (self.is_new_node)(node);
        let has_failed_elsewhere = *has_failed && !is_on_its_old_node && self.recovery.began_before(pod);
        !node.is_empty()
            && (is_avoided || is_on_a_bad_node || has_failed_elsewhere)
            && !placement::cannot_move(view, pod)
    }

    /// Removes the failed replacements, once the scheduler would put the next ones elsewhere.
    fn move_back(&self, pool: &mut PoolMut, effects: &mut Effects, progress: &Progress) {
        let (view, observed) = (pool.view(), pool.observed);
        let awaits_its_taint =
            |it: &Member| it.lacks_mark(Mark::Avoided) && it.is_outdated() == self.predates_the_rollback(observed);
        if view.record.retiring.values().any(Retirement::is_being_released)
            || (self.recovery.failed_on == Some(FailedOn::NewNodes) && view.members().any(awaits_its_taint))
        {
            return;
        }
        // None of such a pod's containers has run, so its successor cannot run beside it.
        for &pod in &progress.stuck {
            let subject = Subject::Object(&pod.metadata.uid);
            if effects.has_paused(effects.attempt(subject, Verb::Evict), Evidence::new(&view.spec.drain).pause()) {
                effects.start_if_due(subject, Action::Evict { pod: pod.clone(), grace_period: Some(Duration::ZERO) });
            }
        }
        let pods = progress.replacements.iter().filter(|it| self.is_to_be_moved(view, it)).map(|it| it.pod);
        let by_node = pods.sorted_by_key(|pod| &*pod.spec.node_name).chunk_by(|pod| &*pod.spec.node_name);
        for (node, pods) in &by_node {
            let Some(entry) = effects.cluster().nodes_named(node).next() else { continue };
            let instance = observed.member_named(node).map(Member::context);
            let drain =
                NodeDrain::new(Subject::Object(&entry.node.metadata.uid), entry, instance, &observed.spec.drain);
            if let Err(failure) = drain.remove_failed(effects, &pods.collect_vec()) {
                fail(pool, effects, FailureKind::MoveBack, Failure { step: Step::Recover, ..failure }.on(node));
            }
        }
    }
}

/// The spare of another pool, if that is where the pods have failed.
fn another_pools_spare<'p>(view: PoolView, progress: &Progress<'p>) -> Option<&'p str> {
    let node = progress.replacements.first()?.pod.spec.node_name.as_str();
    let is_a_spare = |it: &NodeEntry| Mark::ScaleDownDisabled.is_ours(&it.node) && !Mark::Retiring.is_ours(&it.node);
    (view.member_named(node).is_none() && view.cluster().nodes_named(node).any(is_a_spare)).then_some(node)
}
