//! Why a pod is not ready, in the scheduler's or the kubelet's own words.

use std::sync::Arc;

use crate::{
    model::{ClusterView, ContainerStatus, Pod, PodEvent},
    spec::printable,
};

const LONGEST_MESSAGE: usize = 500;
/// The reasons for which a container waits while nothing is wrong.
const ORDINARY_WAITS: [&str; 3] = ["", "ContainerCreating", "PodInitializing"];
/// The Events by which a kubelet shows that a pod has got past its sandbox and its volumes.
const PROGRESS: [&str; 4] = ["Pulling", "Pulled", "Created", "Started"];
/// The Events by which the cluster autoscaler and Karpenter say that they are adding a node for a pod.
const SCALING: [&str; 2] = ["TriggeredScaleUp", "Nominated"];

#[derive(Clone, Debug, PartialEq)]
pub struct Symptom {
    pub kind: Kind,
    /// A sentence about the pod, with any quoted message after a colon.
    pub text: String,
}

/// From the most promising to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Nothing is known to be wrong.
    Starting,
    /// Something holds it up that passes by itself, such as a disk that is still being attached.
    Delayed,
    Unschedulable,
    /// It may only be waiting for another workload.
    Crashing,
    CannotStart,
}

impl Symptom {
    /// A pod that is stuck before its first container says why only in its Events.
    pub fn of(cluster: &ClusterView, pod: &Pod, events: &[PodEvent]) -> Self {
        let (name, node) = (pod.name(), &*pod.spec.node_name);
        let (kind, text) = if node.is_empty() {
            unscheduled(pod, events)
        } else if let Some(entry) = cluster.nodes_named(node).find(|entry| !entry.node.is_ready()) {
            let state = if entry.node.is_unreachable() { "unreachable" } else { "not Ready" };
            (Kind::Delayed, format!("is on node {node}, which is {state}"))
        } else {
            let (kind, what) = scheduled(pod, events);
            (kind, format!("on node {node} {what}"))
        };
        Self { kind, text: printable(&format!("pod {name} {text}"), LONGEST_MESSAGE) }
    }

    /// It will not get ready by waiting alone.
    pub fn is_failing(&self) -> bool {
        self.kind >= Kind::Unschedulable
    }

    /// Its text, if that says more than that the pod is starting.
    pub fn cause(self) -> Option<String> {
        (self.kind > Kind::Starting).then_some(self.text)
    }
}

/// What is wrong with the worst of these pods, if anything is.
pub fn cause_among<'p>(cluster: &ClusterView, pods: impl Iterator<Item = &'p Arc<Pod>>) -> Option<String> {
    let unready = pods.filter(|pod| pod.is_active() && !pod.is_ready());
    unready.map(|pod| Symptom::of(cluster, pod, &[])).max_by_key(|symptom| symptom.kind)?.cause()
}

/// If the text quotes the scheduler on a topology spread, which by default counts cordoned nodes too.
pub fn spread_remedy(text: &str) -> Option<&'static str> {
    text.contains("topology spread")
        .then_some("a topology spread counts the cordoned node too: set nodeTaintsPolicy: Honor in it, then run again")
}

fn unscheduled(pod: &Pod, events: &[PodEvent]) -> (Kind, String) {
    let refusal = pod.status.conditions.get("PodScheduled").filter(|it| *it.status == "False");
    let Some(refusal) = refusal else { return (Kind::Starting, "is Pending, and has yet to be scheduled".to_owned()) };
    let is_scaling = events.iter().any(|event| SCALING.contains(&event.reason.as_str()));
    let kind = if *refusal.reason == "Unschedulable" && !is_scaling { Kind::Unschedulable } else { Kind::Delayed };
    // What follows is the scheduler's account of why freeing devices or preempting pods would not help either.
    let message = refusal.message.split(" preemption: ").next().unwrap_or_default();
    let message = message.trim_end_matches(" no new claims to deallocate,");
    (kind, format!("is Pending ({}): {}", *refusal.reason, message.trim_end_matches('.')))
}

fn scheduled(pod: &Pod, events: &[PodEvent]) -> (Kind, String) {
    if pod.is_finished() {
        return (Kind::CannotStart, format!("has failed: {}", *pod.status.message));
    }
    let containers = pod.status.init_container_statuses.iter().chain(pod.status.container_statuses.iter());
    let by_container = containers.filter(|container| !container.ready).find_map(container_symptom);
    let is_pending = *pod.status.phase == "Pending";
    let usual = if is_pending { "is still starting" } else { "is running, and not ready" };
    by_container.or_else(|| event_symptom(events).filter(|_| is_pending)).unwrap_or((Kind::Starting, usual.to_owned()))
}

fn container_symptom(container: &ContainerStatus) -> Option<(Kind, String)> {
    let (name, waiting) = (&container.name, container.state.waiting.as_ref());
    let is_backing_off = waiting.is_some_and(|it| it.reason == "CrashLoopBackOff");
    if let Some(waiting) = waiting.filter(|it| !is_backing_off && !ORDINARY_WAITS.contains(&it.reason.as_str())) {
        return Some((
            Kind::CannotStart,
            format!("cannot start: {} in container {name}, {}", waiting.reason, waiting.message),
        ));
    }
    let exit = container.state.terminated.as_ref().or(container.last_state.terminated.as_ref());
    let how = exit
        .map(|it| format!(", which exits with {} ({})", it.exit_code, format!("{} {}", it.reason, it.message).trim()));
    // Between two back-offs the container is running or has just ended.
    (is_backing_off || container.restart_count > 1).then(|| {
        (Kind::Crashing, format!("is crashing: CrashLoopBackOff in container {name}{}", how.unwrap_or_default()))
    })
}

fn event_symptom(events: &[PodEvent]) -> Option<(Kind, String)> {
    let telling = events.iter().filter(|event| match event.is_warning {
        true => event.reason != "FailedScheduling",
        false => PROGRESS.contains(&event.reason.as_str()),
    });
    let latest = telling.max_by_key(|event| (event.time, !event.is_warning)).filter(|event| event.is_warning)?;
    // A mount also "fails" each time that the kubelet tires of waiting for a disk to be attached.
    let is_lasting = match latest.reason.as_str() {
        "FailedMount" => latest.message.starts_with("MountVolume."),
        reason => matches!(reason, "FailedCreatePodSandBox" | "FailedCreatePodContainer" | "NetworkNotReady"),
    };
    let kind = if is_lasting { Kind::CannotStart } else { Kind::Delayed };
    Some((kind, format!("cannot start: {}, {}", latest.reason, latest.message)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::Timestamp;

    fn symptom(node: &str, status: Value, events: &[PodEvent]) -> Symptom {
        let pod = json!({"metadata": {"namespace": "a", "name": "p"}, "spec": {"nodeName": node}, "status": status});
        Symptom::of(&ClusterView::default(), &serde_json::from_value(pod).unwrap(), events)
    }

    fn event(second: i64, reason: &str, message: &str) -> PodEvent {
        let (reason, message, time) = (reason.to_owned(), message.to_owned(), Timestamp::from_second(second).unwrap());
        PodEvent { is_warning: reason.starts_with("Failed"), reason, message, time }
    }

    #[test]
    fn an_unschedulable_pod_quotes_the_scheduler_and_is_only_delayed_if_a_node_is_coming() {
        let message = "0/2 nodes are available: 2 Insufficient cpu. no new claims to deallocate, preemption: 0/2 nodes";
        let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
        let status = json!({"phase": "Pending", "conditions": [refusal]});

        let alone = symptom("", status.clone(), &[]);

        assert_eq!(alone.text, "pod a/p is Pending (Unschedulable): 0/2 nodes are available: 2 Insufficient cpu");
        assert_eq!(alone.kind, Kind::Unschedulable);
        assert_eq!(symptom("", status, &[event(1, "TriggeredScaleUp", "")]).kind, Kind::Delayed);
    }

    #[test]
    fn a_container_is_crashing_between_its_back_offs_too() {
        let container = |restarts: u32| {
            let exit = json!({"terminated": {"exitCode": 7, "reason": "Error"}});
            let status = json!({"name": "app", "restartCount": restarts, "state": {"running": {}}, "lastState": exit});
            symptom("n", json!({"phase": "Running", "containerStatuses": [status]}), &[])
        };

        assert_eq!(container(1).kind, Kind::Starting);
        assert_eq!(
            container(2).text,
            "pod a/p on node n is crashing: CrashLoopBackOff in container app, which exits with 7 (Error)"
        );
    }

    #[test]
    fn only_the_latest_event_counts() {
        let kind = |events: &[PodEvent]| symptom("n", json!({"phase": "Pending"}), events).kind;
        let sandbox = event(5, "FailedCreatePodSandBox", "no plugin");

        assert_eq!(kind(&[sandbox.clone(), event(6, "SandboxChanged", "")]), Kind::CannotStart);
        assert_eq!(kind(&[sandbox, event(5, "Pulling", "")]), Kind::Starting);
        assert_eq!(kind(&[event(1, "FailedScheduling", "")]), Kind::Starting);
        assert_eq!(kind(&[event(1, "FailedAttachVolume", "Multi-Attach error")]), Kind::Delayed);
        assert_eq!(kind(&[event(1, "FailedMount", "Unable to attach or mount volumes")]), Kind::Delayed);
        assert_eq!(kind(&[event(1, "FailedMount", "MountVolume.SetUp failed")]), Kind::CannotStart);
    }

    #[test]
    fn a_message_cannot_steer_the_terminal() {
        let waiting = json!({"name": "app", "state": {"waiting": {"reason": "ErrImagePull", "message": "\u{1b}[2J"}}});

        let symptom = symptom("n", json!({"containerStatuses": [waiting]}), &[]);

        assert!(symptom.kind == Kind::CannotStart && !symptom.text.contains('\u{1b}'), "{symptom:?}");
    }
}
