//! What becomes of a pod: the scheduler binds it or says why not, and its kubelet starts it, fails to, or stops it.

use std::time::Duration;

use itertools::Itertools;

use super::{AppKind, Flaw, Health, SimNode, SimPod, World};
use crate::model::{Condition, ContainerState, ContainerStatus, Pod, PodEvent, Resources, StateDetail};

/// Why a kubelet cannot get a pod ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodFault {
    Crashes,
    NoSandbox,
}

impl World {
    pub(super) fn schedule(&mut self) {
        let unbound = self.pods_on("").map(|pod| pod.object.metadata.uid.clone()).collect_vec();
        for uid in unbound {
            let pod = &self.pods[&uid].object;
            let node = self.schedulable_nodes().find(|node| self.filter_failure(node, pod).is_none());
            if pod.is_terminating() {
                self.drop_pod(&uid);
            } else if let Some(node) = node {
                let (node, now) = (node.object.name().to_owned(), self.now);
                self.edit_pod(&uid, |pod| {
                    (pod.object.spec.node_name, pod.bound_at, pod.object.status.conditions) =
                        (node.into(), now, Default::default())
                });
            } else if let conditions = vec![self.unschedulable_condition(pod)].into()
                && pod.status.conditions != conditions
            {
                self.edit_pod(&uid, |pod| pod.object.status.conditions = conditions);
            }
        }
    }

    fn filter_failure(&self, node: &SimNode, pod: &Pod) -> Option<&'static str> {
        if self.is_copy {
            return self.obstacle_in_copy(node, pod);
        }
        if node.object.spec.taints.iter().any(|taint| taint.effect != "PreferNoSchedule") {
            return Some("node(s) had untolerated taint(s)");
        }
        let cpu = |pod: &Pod| pod.spec.containers.iter().map(|it| it.resources.requests.get("cpu")).sum::<i64>();
        let is_short = || {
            let used: i64 = self.pods_on(node.object.name()).map(|other| cpu(&other.object)).sum();
            used + cpu(pod) > Resources::from(node.object.status.allocatable.clone()).get("cpu")
        };
        (cpu(pod) > 0 && is_short()).then_some("Insufficient cpu")
    }

    fn unschedulable_condition(&self, pod: &Pod) -> Condition {
        let objections =
            self.schedulable_nodes().filter_map(|node| self.filter_failure(node, pod)).sorted().dedup_with_count();
        let objections = objections.map(|(count, why)| format!("{count} {why}")).join(", ");
        Condition {
            kind: "PodScheduled".into(),
            status: "False".into(),
            reason: "Unschedulable".into(),
            message: format!("0/{} nodes are available: {objections}.", self.nodes.len()).into(),
            ..Condition::default()
        }
    }

    pub fn pod_fault(&self, pod: &SimPod) -> Option<PodFault> {
        match self.image_flaw_for(pod) {
            _ if self.apps[pod.app].is_broken => Some(PodFault::Crashes),
            Some(Flaw::PodsCrash(lifetime)) if lifetime.is_zero() || has_crashed(&pod.object) => {
                Some(PodFault::Crashes)
            }
            Some(Flaw::NoSandbox) => Some(PodFault::NoSandbox),
            _ => None,
        }
    }

    /// Returns the flaw of the image of the pod's machine. DaemonSet pods and static pods are not affected.
    fn image_flaw_for(&self, pod: &SimPod) -> Option<Flaw> {
        let machine = self.node_named(&pod.object.spec.node_name)?.machine?;
        self.machines[machine]
            .image
            .flaw
            .filter(|_| !matches!(self.apps[pod.app].kind, AppKind::DaemonSet | AppKind::Static))
    }

    /// Whether the pod cannot be stopped, because it has tried to start and has got no sandbox.
    pub fn cannot_stop(&self, pod: &SimPod) -> bool {
        self.pod_fault(pod) == Some(PodFault::NoSandbox) && !pod.object.status.container_statuses.is_empty()
    }

    pub fn events_of(&self, uid: &str) -> Vec<PodEvent> {
        let stuck = self.pods.get(uid).filter(|pod| self.pod_fault(pod) == Some(PodFault::NoSandbox));
        Vec::from_iter(stuck.map(|pod| PodEvent {
            reason: if pod.object.is_terminating() { "FailedKillPod" } else { "FailedCreatePodSandBox" }.into(),
            message: "failed to find plugin \"host-local\"".into(),
            is_warning: true,
            time: self.now,
        }))
    }

    pub(super) fn run_kubelets(&mut self) {
        let nodes = std::mem::take(&mut self.index.dirty_nodes).into_iter().filter_map(|uid| self.nodes.get(&uid));
        let pods = nodes.flat_map(|node| self.pods_on(node.object.name()).map(|pod| (pod, node.health)));
        let unsettled = pods.filter_map(|(pod, health)| {
            let uid = &pod.object.metadata.uid;
            let can_get_further = || match self.pod_fault(pod) {
                Some(_) => pod.object.status.container_statuses.is_empty(),
                None => true,
            };
            let has_work = match health {
                // The network plugin cannot tear a sandbox down either.
                _ if pod.object.is_terminating() => {
                    health != Health::Unreachable && !pod.is_syncing && !self.cannot_stop(pod)
                }
                Health::Ready => !pod.object.is_ready() && !pod.is_syncing && can_get_further(),
                _ => pod.object.is_ready(),
            };
            has_work.then(|| (uid.clone(), pod.app, pod.object.is_ready(), pod.object.is_terminating()))
        });
        for (uid, app, is_ready, is_terminating) in unsettled.sorted() {
            if is_ready {
                self.edit_pod(&uid, |pod| pod.object.status.conditions = Default::default());
                continue;
            }
            self.pods.get_mut(&uid).into_iter().for_each(|pod| pod.is_syncing = true);
            let delay = self.about(if is_terminating { self.apps[app].stop } else { self.apps[app].start });
            // A kubelet that is silent does nothing, and is tried again. With no pause, time would stand still.
            let node = self.node_named(&self.pods[&uid].object.spec.node_name);
            let pause = Duration::from_secs(node.is_some_and(|it| it.silent_since.is_some()).into());
            self.after(delay.max(pause), move |world| world.sync_pod(&uid, is_terminating));
        }
    }

    fn sync_pod(&mut self, uid: &str, is_stopping: bool) {
        let Some(pod) = self.pods.get_mut(uid).filter(|pod| pod.object.is_terminating() == is_stopping) else { return };
        (pod.is_syncing, self.needs_reconcile) = (false, true);
        let node = pod.object.spec.node_name.clone();
        self.index_pod(uid, true);
        let is_silent = |node: &SimNode| node.silent_since.is_some() && (is_stopping || !self.pods[uid].object.stays());
        match self.node_named(&node).filter(|node| !is_silent(node)).map(|node| node.health) {
            Some(Health::Ready | Health::NotReady) if is_stopping => self.drop_pod(uid),
            Some(Health::Ready) => self.start_containers(uid),
            _ => {}
        }
    }

    fn start_containers(&mut self, uid: &str) {
        match self.pod_fault(&self.pods[uid]) {
            Some(PodFault::NoSandbox) => {
                let state = ContainerState { waiting: Some(StateDetail::default()), terminated: None };
                let statuses = vec![ContainerStatus { state, ..ContainerStatus::default() }];
                return self.edit_pod(uid, |pod| pod.object.status.container_statuses = statuses.into());
            }
            Some(PodFault::Crashes) => return self.crash(uid),
            None => {}
        }
        self.edit_pod(uid, |pod| {
            (pod.object.status.phase, pod.object.status.container_statuses) = ("Running".into(), Default::default());
            pod.object.status.conditions =
                vec![Condition { kind: "Ready".into(), status: "True".into(), ..Condition::default() }].into();
        });
        if let Some(Flaw::PodsCrash(lifetime)) = self.image_flaw_for(&self.pods[uid]) {
            self.crash_after(lifetime, uid.to_owned());
        }
    }

    fn crash_after(&mut self, lifetime: Duration, uid: String) {
        self.after(lifetime, move |world| {
            if world.pods.get(&uid).is_some_and(|pod| world.image_flaw_for(pod).is_some()) {
                world.crash(&uid);
            }
        });
    }

    pub fn crash(&mut self, uid: &str) {
        let detail =
            |reason: &str, exit_code| Some(StateDetail { reason: reason.into(), exit_code, ..StateDetail::default() });
        let container = ContainerStatus {
            name: "main".into(),
            restart_count: 1,
            state: ContainerState { waiting: detail("CrashLoopBackOff", 0), terminated: None },
            last_state: ContainerState { waiting: None, terminated: detail("Error", 1) },
            ready: false,
        };
        self.edit_pod(uid, |pod| {
            (pod.object.status.phase, pod.object.status.container_statuses) =
                ("Running".into(), vec![container].into());
            pod.object.status.conditions = Default::default();
        });
    }
}

fn has_crashed(pod: &Pod) -> bool {
    pod.status.container_statuses.iter().any(|container| container.restart_count > 0)
}
