//! What is to become of each pod, going by the policies and by the conventions that pods follow.

use std::{sync::Arc, time::Duration};

use super::{
    availability::is_missed,
    finishing::{CLUSTER_API_DRAIN, asks_to_finish, convention, would_lose_its_work},
    node_drain::NodeDrain,
    rulings::{Rulings, pause_after},
};
use crate::{
    model::{Failure, Pod, Ruling, Step, Treatment, Uid, Wait},
    planner::{effects::Effects, static_pods::is_openshift_guard, time::Timer},
};

/// How long past its grace period a pod on an unreachable node is waited for.
const UNREACHABLE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub enum PodAction {
    /// It needs no eviction: a DaemonSet runs it, it is static, or it has ended.
    Stays,
    /// A policy or a mark lets it go down with its machine.
    Left,
    /// It would be left, but then it would be missed. So it is evicted after all others.
    Last,
    Stopping,
    Evict,
    Ownerless,
    /// It is left to finish, as this label, annotation or setting asks.
    Finishes(&'static str),
    /// By the policy at that position.
    Held(usize, Ruling),
    /// The policies have not been asked about it yet.
    Unruled,
}

pub fn pod_actions<'a>(drain: &NodeDrain, effects: &Effects<'a>, rulings: &Rulings) -> Vec<(&'a Arc<Pod>, PodAction)> {
    let pods = effects.cluster().pods_on(drain.entry.node.name());
    pods.map(|pod| (pod, action(drain, effects, rulings, pod))).collect()
}

fn action(drain: &NodeDrain, effects: &Effects, rulings: &Rulings, pod: &Pod) -> PodAction {
    let strictest = rulings.about(pod).max_by_key(|(_, ruling)| strictness(&ruling.treatment));
    let treatment = strictest.map(|(_, ruling)| &ruling.treatment);
    let is_left = treatment.map_or(convention(pod, CLUSTER_API_DRAIN) == Some("skip"), |it| *it == Treatment::Leave);
    let is_running = !pod.is_finished() && !pod.is_terminating();
    // The DaemonSet that would recreate it is gone.
    let is_built_in = pod.metadata.controller().is_some_and(|owner| owner.api_version.starts_with("apps/"));
    let is_orphan = pod.is_controlled_by("DaemonSet") && is_built_in && effects.cluster().workload_of(pod).is_none();
    let is_cleared = drain.options.machine_stays && !pod.is_mirror() && (pod.is_finished() || is_orphan);
    let is_ownerless = is_running && (is_orphan || pod.metadata.controller().is_none()) && !is_openshift_guard(pod);
    let has_been_evicted = pod.is_terminating() && !drain.options.machine_stays;
    match strictest {
        _ if drain.options.pod_selector.as_ref().is_some_and(|it| !it.picks(&pod.metadata.labels)) => PodAction::Stays,
        Some((policy, ruling)) if is_running && pause_after(&ruling.treatment).is_some() => {
            PodAction::Held(policy, ruling.clone())
        }
        _ if (pod.stays() && !is_cleared) || is_no_longer_awaited(drain, effects, pod) => PodAction::Stays,
        _ if rulings.is_unruled(pod) => PodAction::Unruled,
        _ if is_running && let Some(convention) = protection(drain, effects, pod) => PodAction::Finishes(convention),
        _ if is_left && !drain.options.machine_stays && is_missed(effects.cluster(), pod) => PodAction::Last,
        _ if is_left && !has_been_evicted => PodAction::Left,
        _ if pod.is_terminating() => PodAction::Stopping,
        _ if is_ownerless && !drain.settings.evict_ownerless => PodAction::Ownerless,
        _ => PodAction::Evict,
    }
}

/// Whether a terminating pod is not worth waiting for any longer.
fn is_no_longer_awaited(drain: &NodeDrain, effects: &Effects, pod: &Pod) -> bool {
    // No kubelet is left to confirm that it has stopped. Only the machine's removal will make sure of it.
    let has_no_kubelet = drain.entry.node.is_unreachable() && !drain.options.machine_stays;
    let unreachable = has_no_kubelet.then(|| UNREACHABLE_TIMEOUT.min(drain.settings.timeout / 2));
    // A network plugin that cannot set a sandbox up cannot tear it down either, so the pod never stops.
    let unstarted = (pod.has_never_started() && !drain.options.machine_stays).then_some(Duration::ZERO);
    let limit = unreachable.into_iter().chain(unstarted).chain(drain.options.forget_deleted_after).min();
    pod.metadata.deletion_timestamp.zip(limit).is_some_and(|(end, limit)| effects.has_reached(end + limit))
}

/// The convention by which the pod is left to finish. `noderoll drain` evicts a Job's pods as kubectl does.
fn protection(drain: &NodeDrain, effects: &Effects, pod: &Pod) -> Option<&'static str> {
    asks_to_finish(effects, pod)
        .or_else(|| (!drain.options.machine_stays).then(|| would_lose_its_work(effects, pod)).flatten())
}

/// The pods whose replacements are to be waited for, as far as the policies have ruled, and the UIDs of the
/// controllers that are not. A pod that is excused or left speaks for its workload, whose ready pods could
/// otherwise never add up again.
pub fn awaited_pods<'a>(drain: &NodeDrain, effects: &mut Effects<'a>) -> (Vec<&'a Arc<Pod>>, Vec<&'a Uid>) {
    let rulings = Rulings::fetch(drain, effects);
    let actions = pod_actions(drain, effects, &rulings);
    let is_moved = |action: &PodAction| match action {
        PodAction::Held(_, ruling) => ruling.treatment == Treatment::Handled,
        action => matches!(action, PodAction::Evict | PodAction::Last),
    };
    let excused = actions.iter().filter(|(pod, action)| *action == PodAction::Left || rulings.excuses(pod));
    let excused: Vec<_> = excused.filter_map(|(pod, _)| Some(&pod.metadata.controller()?.uid)).collect();
    let is_awaited = |pod: &Pod| pod.metadata.controller().is_some_and(|it| !excused.contains(&&it.uid));
    // While a policy fails no pod moves, and it is not known which pods that policy would leave.
    let is_ruled = rulings.errors().next().is_none();
    let moved = actions.iter().filter(|(pod, action)| is_ruled && is_moved(action) && is_awaited(pod));
    (moved.map(|(pod, _)| *pod).collect(), excused)
}

/// The waits that are a policy's doing, each within that policy's timeout.
pub fn policy_waits(
    drain: &NodeDrain,
    effects: &mut Effects,
    rulings: &Rulings,
    leaving: &[(&Arc<Pod>, PodAction)],
) -> Result<Vec<Wait>, Failure> {
    let mut holds: Vec<(usize, String)> = rulings.errors().map(|(policy, error)| (policy, error.to_string())).collect();
    for (pod, action) in leaving {
        let PodAction::Held(policy, ruling) = action else { continue };
        if ruling.treatment == Treatment::Refuse {
            let cause = format!("policy {}: {}", effects.scope.policies[*policy].plugin, ruling.explain(pod));
            return Err(Failure::new(Step::Drain, cause).remedy("move the pod yourself, or change the policy"));
        }
        holds.push((*policy, ruling.explain(pod)));
    }
    let waits = holds.into_iter().map(|(position, detail)| {
        let policy = effects.scope.policies[position];
        let wait = Wait::Policy { plugin: policy.plugin.clone(), detail };
        effects.wait_for_plugin(Timer::Policy(position), drain.subject, policy, Step::Drain, wait)
    });
    waits.collect()
}

fn strictness(treatment: &Treatment) -> u8 {
    match treatment {
        Treatment::Leave => 0,
        Treatment::Evict(_) => 1,
        Treatment::Handled => 2,
        Treatment::LetFinish => 3,
        Treatment::Wait(_) => 4,
        Treatment::Refuse => 5,
    }
}
