//! Whether the workloads that one drain has disrupted are as ready as they were, and if not, whether to wait on.

use std::{collections::HashMap, sync::Arc, time::Duration};

use humantime::format_duration;
use itertools::Itertools;

use super::{evidence::Evidence, preemption::victims_of, shortfall::Shortfall};
use crate::{
    model::{Action, ClusterView, Expected, Notice, Pod, Recovery, Reply, Scale, Shape, Subject, Verb, Wait},
    planner::{
        effects::Effects,
        symptom::{Kind, Symptom},
        time::Timer,
    },
};

/// A controller that is going to replace a pod does so within moments.
const ASK_CONTROLLER_EVERY: Duration = Duration::from_secs(2);

/// What the pool knows of the drained node and its surroundings.
pub struct Check<'c> {
    pub subject: Subject<'c>,
    pub timeout: Duration,
    /// How long the workloads have to stay ready. A container without a probe is ready until it crashes.
    pub settle: Duration,
    /// The node is cordoned, and its machine is still as it was.
    pub is_draining: bool,
    /// Its pods are still being evicted, which goes on for as long as the cloud is being asked to take the machine down.
    pub is_emptying: bool,
    /// Whether this drain may leave it to later drains to wait for the pods that those have evicted.
    pub trusts_later_drains: bool,
    /// For how long more room may be on its way, if it is.
    pub capacity_due: Option<Duration>,
    /// Whether an unschedulable pod may find room only once the machine has been replaced or updated.
    pub needs_its_replacement: &'c dyn Fn(&Pod, &Symptom) -> bool,
    pub is_new_node: &'c dyn Fn(&str) -> bool,
}

#[derive(Debug)]
pub enum Outcome<'a> {
    /// With the workloads that want fewer pods than they had.
    Recovered {
        except: Vec<String>,
    },
    Waiting(Progress<'a>),
    /// With the cause, and with the replacement that shows it first.
    Failed(String, Progress<'a>),
}

#[derive(Debug, Default)]
pub struct Progress<'a> {
    pub waiting: Vec<Wait>,
    /// The worst first.
    pub replacements: Vec<Replacement<'a>>,
    /// Pods that have never started and cannot be stopped, and whose controller waits for them to go.
    pub stuck: Vec<&'a Arc<Pod>>,
    /// By the position of a wait: a Terminating pod that its workload has yet to replace.
    lingering: HashMap<usize, String>,
    pub has_lost_a_job: bool,
    /// Keeping the machine would only keep its pods from coming back.
    pub frees_the_machine: bool,
    /// The time for the whole recovery is up.
    pub is_late: bool,
}

#[derive(Debug)]
pub struct Replacement<'a> {
    pub pod: &'a Arc<Pod>,
    pub symptom: Symptom,
    /// It is unschedulable, and that is to be expected for now.
    pub awaits_capacity: bool,
    /// It has been failing for long enough, or unready for too long.
    pub has_failed: bool,
    /// The position of its workload's wait.
    wait: usize,
}

impl Check<'_> {
    /// Compares each workload with what is expected of it, and keeps that expectation up to date.
    pub fn run<'a>(&self, effects: &mut Effects<'a>, evidence: &mut Evidence, recovery: &mut Recovery) -> Outcome<'a> {
        let (mut progress, mut to_evict, mut except) = (Progress::default(), 0, Vec::new());
        if let Some(job) = take_failed_job(effects.cluster(), recovery).filter(|_| recovery.failed_on.is_none()) {
            progress.has_lost_a_job = true;
            return Outcome::Failed(format!("{job} has failed permanently since it was moved"), progress);
        }
        let mut is_short = false;
        for uid in recovery.workloads.keys().cloned().collect_vec() {
            let expected = (uid.as_str(), &recovery.workloads[&uid]);
            let shortfall = Shortfall::of(effects.cluster(), recovery, expected, self.is_emptying, self.is_new_node);
            to_evict += shortfall.to_evict;
            except
                .extend((shortfall.ready < expected.1.ready.min(expected.1.moved)).then(|| shortfall.workload.clone()));
            let passed_on = if self.trusts_later_drains {
                effects.scope.disruptions.evicted_after(&recovery.node, &uid)
            } else {
                0
            };
            let known = progress.waiting.len();
            self.add(effects, evidence, &uid, &shortfall, passed_on, &mut progress);
            is_short |= progress.waiting.len() > known && !self.lacks_only_unrelated_pods(recovery, &shortfall);
            match recovery.workloads.get_mut(&uid) {
                Some(expected) if expected.custom.is_some() => follow_scale(effects, evidence, expected, &shortfall),
                // It has become more ready in the middle of the drain.
                Some(expected) if shortfall.to_evict > 0 => {
                    expected.ready = expected.ready.max(effects.cluster().count_ready_pods_of(&uid));
                }
                _ => {}
            }
        }
        for (uid, expected) in victims_of(effects.cluster(), progress.replacements.iter().map(|it| it.pod)) {
            recovery.workloads.entry(uid).or_insert(expected);
        }
        let has_settled =
            !is_short && effects.run_deadline(Timer::RecoverySettle, self.subject, self.settle).is_expired();
        if progress.waiting.is_empty() {
            if has_settled && to_evict == 0 {
                return Outcome::Recovered { except };
            }
            progress.waiting.push(Wait::RecoverySettle);
        }
        self.conclude(effects, evidence, progress, to_evict == 0, recovery.failed_on.is_some())
    }

    /// Whether its unready pods have not been moved, and are not on new nodes. One that flaps must not
    /// restart `settle`.
    fn lacks_only_unrelated_pods(&self, recovery: &Recovery, shortfall: &Shortfall) -> bool {
        let is_unrelated = |pod: &&Arc<Pod>| {
            !recovery.began_before(pod) && !pod.spec.node_name.is_empty() && !(self.is_new_node)(&pod.spec.node_name)
        };
        shortfall.replacements.iter().filter(|pod| is_unrelated(pod)).count() as u32 == shortfall.missing()
    }

    fn add<'a>(
        &self,
        effects: &mut Effects,
        evidence: &mut Evidence,
        uid: &str,
        shortfall: &Shortfall<'a>,
        passed_on: u32,
        progress: &mut Progress<'a>,
    ) {
        let wait = progress.waiting.len();
        let replacements = shortfall.replacements.iter().map(|pod| {
            let symptom = evidence.symptom(effects, pod);
            let awaits_capacity = symptom.kind == Kind::Unschedulable
                && (self.capacity_due.is_some() || (self.is_draining && (self.needs_its_replacement)(pod, &symptom)));
            Replacement { pod, symptom, awaits_capacity, has_failed: false, wait }
        });
        let replacements = replacements.collect_vec();
        let worst = replacements.iter().map(|it| it.symptom.clone()).max_by_key(|symptom| symptom.kind);
        if shortfall.missing() <= passed_on && !worst.as_ref().is_some_and(Symptom::is_failing) {
            return;
        }
        let lingering = shortfall.terminating.iter().filter(|_| shortfall.uncreated > 0);
        progress.lingering.extend(lingering.clone().next().map(|pod| (wait, pod.name())));
        let stuck = lingering.filter(|pod| pod.has_never_started() && evidence.cannot_stop(effects, pod)).collect_vec();
        let cause = worst
            .and_then(Symptom::cause)
            .or_else(|| stuck.first().map(|pod| format!("pod {} is stuck Terminating: FailedKillPod", pod.name())))
            .or_else(|| rejection(effects, uid).filter(|_| shortfall.missing() > 0));
        let (ready, wanted) = (shortfall.serving.min(shortfall.wanted), shortfall.wanted);
        progress.waiting.push(Wait::Recovery { workload: shortfall.workload.clone(), ready, wanted, cause });
        progress.replacements.extend(replacements);
        progress.stuck.extend(stuck);
    }

    fn conclude<'a>(
        &self,
        effects: &mut Effects,
        evidence: &Evidence,
        mut progress: Progress<'a>,
        is_drained: bool,
        is_going_back: bool,
    ) -> Outcome<'a> {
        let are_starting = progress.replacements.iter().any(|it| !it.symptom.is_failing() || it.awaits_capacity);
        for it in progress.replacements.iter_mut().filter(|it| !it.awaits_capacity) {
            let is_late = effects
                .run_deadline(Timer::Replacement, Subject::Object(&it.pod.metadata.uid), self.timeout)
                .is_expired();
            it.has_failed =
                evidence.run_failure_deadline(effects, it.pod, &it.symptom, are_starting).is_expired() || is_late;
        }
        progress
            .replacements
            .sort_by_key(|it| std::cmp::Reverse((it.has_failed, !it.awaits_capacity, it.symptom.kind)));

        let awaits_capacity = progress.replacements.iter().any(|it| it.awaits_capacity);
        let timer = if is_going_back { Timer::MoveBack } else { Timer::Recovery };
        let (timer, limit) = match self.capacity_due {
            Some(limit) if awaits_capacity => (Timer::Capacity, limit + self.timeout),
            _ => (timer, self.timeout),
        };
        let is_to_go_first = awaits_capacity && self.capacity_due.is_none();
        // The time runs on while the pods settle, or one that keeps flapping would stretch it.
        let is_late = is_drained && !is_to_go_first && effects.run_deadline(timer, self.subject, limit).is_expired();
        progress.is_late = is_late && progress.waiting != [Wait::RecoverySettle];
        if progress.is_late || progress.replacements.first().is_some_and(|it| it.has_failed) {
            return Outcome::Failed(progress.describe(progress.is_late.then_some(limit)), progress);
        }
        progress.frees_the_machine =
            is_drained && self.is_draining && self.frees_the_machine(effects, evidence, &progress);
        Outcome::Waiting(progress)
    }

    /// The pods that have found a node get a while to show that they cannot start, while they can still move back.
    fn frees_the_machine(&self, effects: &mut Effects, evidence: &Evidence, progress: &Progress) -> bool {
        let needs_it = |it: &&Replacement| it.awaits_capacity && (self.needs_its_replacement)(it.pod, &it.symptom);
        let (unschedulable, others): (Vec<_>, Vec<_>) = progress.replacements.iter().partition(needs_it);
        !unschedulable.is_empty()
            && !others.iter().any(|it| it.symptom.kind == Kind::CannotStart)
            && (others.is_empty()
                || effects.run_deadline(Timer::Unschedulable, self.subject, evidence.failure_timeout).is_expired())
    }
}

impl Progress<'_> {
    /// The workload that is worst off, and why.
    pub fn describe(&self, waited: Option<Duration>) -> String {
        let worst = self.replacements.first();
        let after = waited.map(|limit| format!(" after {}", format_duration(limit))).unwrap_or_default();
        let wait = worst.map_or(0, |it| it.wait);
        let Some(Wait::Recovery { workload, ready, wanted, cause }) = self.waiting.get(wait) else {
            return format!("the replacements of its pods have not stayed ready{after}");
        };
        let lingering = self.lingering.get(&wait).map(|pod| format!("pod {pod} is still Terminating"));
        let why = worst.map(|it| &it.symptom.text).or(cause.as_ref()).or(lingering.as_ref());
        let why = why.map_or("its controller has created no replacement", String::as_str);
        let more = match self.waiting.len() - 1 {
            0 => String::new(),
            1 => "; one more workload has not recovered".to_owned(),
            more => format!("; {more} more workloads have not recovered"),
        };
        format!("{workload} has {ready} of {wanted} pods ready{after}: {why}{more}")
    }
}

/// Names a Job that has failed for good, and stops following it, as nothing will bring it back.
fn take_failed_job(cluster: &ClusterView, recovery: &mut Recovery) -> Option<String> {
    let mut workloads = recovery.workloads.keys().filter_map(|uid| cluster.workload(uid));
    let failed = workloads.find(|it| matches!(&it.shape, Shape::Job(job) if job.has_failed))?;
    recovery.workloads.remove(&failed.id.uid);
    Some(format!("Job {}", failed.id))
}

/// A pod that its kubelet rejects fails at once, and its controller makes another.
fn rejection(effects: &Effects, controller: &str) -> Option<String> {
    let cluster = effects.cluster();
    let newest = cluster.pods_of(controller).max_by_key(|pod| pod.metadata.creation_timestamp)?;
    (*newest.status.phase == "Failed" && !newest.status.message.is_empty())
        .then(|| Symptom::of(cluster, newest, &[]).text)
}

/// Asks a custom controller that has made no replacement whether it wants one.
fn follow_scale(effects: &mut Effects, evidence: &Evidence, expected: &mut Expected, shortfall: &Shortfall) {
    let Some(controller) = expected.custom.as_ref().filter(|_| shortfall.uncreated > 0) else { return };
    let (uid, attempt) = (&controller.id.uid, effects.attempt(Subject::Object(&controller.id.uid), Verb::ReadScale));
    if effects.has_paused(attempt, ASK_CONTROLLER_EVERY) {
        effects.start_if_due(Subject::Object(uid), Action::ReadScale(controller.clone()));
    }
    let is_recent =
        attempt.last.as_ref().is_some_and(|last| !effects.has_reached(last.finished.time + 2 * ASK_CONTROLLER_EVERY));
    if let Some(Reply::Scale(Scale::Replicas(replicas))) = attempt.reply().filter(|_| is_recent) {
        expected.ready = expected.ready.min(*replicas);
    } else if let Some(error) = attempt.error().filter(|it| !it.is_transient() && shortfall.to_evict == 0)
        && effects
            .run_deadline(Timer::Task(Verb::ReadScale), Subject::Object(uid), evidence.failure_timeout)
            .is_expired()
    {
        expected.ready -= shortfall.uncreated;
        let workload = &shortfall.workload;
        let message = format!(
            "{workload} has not replaced a pod, so it is taken to have scaled down; reading it failed: {error}"
        );
        effects.notice(Notice::NotReplaced, None, message);
    }
}
