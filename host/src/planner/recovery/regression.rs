//! Workloads that fail on the new nodes after their drain is over, or that no drain has moved.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use itertools::Itertools;

use super::evidence::Evidence;
use crate::{
    model::{ClusterView, Moved, Pod, Shape, Subject, Uid},
    planner::{
        effects::Effects,
        symptom::Symptom,
        time::Timer,
        workloads::{custom_controller, name_of, pod_revision},
    },
};

/// A workload that is, or was, ready on other nodes, and has no ready pod on a new one.
#[derive(Debug)]
pub struct Regression<'a> {
    pub controller: &'a str,
    pub workload: String,
    pub pod: &'a Arc<Pod>,
    pub symptom: Symptom,
    pub has_lasted: bool,
}

pub struct Search<'s> {
    /// The workloads that have recovered from a drain.
    pub moved: &'s BTreeMap<Uid, Moved>,
    pub is_new_node: &'s dyn Fn(&str) -> bool,
    /// How long a pod that has been ready may be unready without saying why.
    pub limit: Duration,
}

impl Search<'_> {
    /// Finds the regressions among these pods, which are the unhealthy ones on new nodes.
    pub fn among<'a>(
        &self,
        effects: &mut Effects<'a>,
        evidence: &mut Evidence,
        pods: impl Iterator<Item = &'a Arc<Pod>>,
    ) -> Vec<Regression<'a>> {
        let cluster = effects.cluster();
        let unready = pods.filter_map(|pod| Some((pod.metadata.controller()?.uid.as_str(), pod)));
        let mut found = Vec::new();
        for (controller, pod) in unready.unique_by(|(controller, _)| *controller) {
            let has_relapsed = self.has_relapsed(cluster, controller, pod);
            if effects.scope.disruptions.ready_before(controller).is_some()
                || !(has_relapsed || self.has_a_ready_replica(cluster, controller, pod))
                || !self.fails_on_new_nodes_alone(cluster, controller)
            {
                continue;
            }
            let symptom = evidence.symptom(effects, pod);
            let has_lasted = evidence.run_failure_deadline(effects, pod, &symptom, false).is_expired()
                || (has_relapsed
                    && effects
                        .run_deadline(Timer::Replacement, Subject::Object(&pod.metadata.uid), self.limit)
                        .is_expired());
            if has_relapsed || symptom.is_failing() {
                let workload = name_of(cluster, controller, custom_controller(cluster, pod).as_ref());
                found.push(Regression { controller, workload, pod, symptom, has_lasted });
            }
        }
        found
    }

    /// Whether the pod was there when its workload recovered, which now has fewer ready pods than then.
    fn has_relapsed(&self, cluster: &ClusterView, controller: &str, pod: &Pod) -> bool {
        self.moved.get(controller).is_some_and(|moved| {
            let replicas = cluster.workload(controller).and_then(|it| it.replicas()).unwrap_or(u32::MAX);
            let ready = cluster.count_ready_pods_of(controller);
            pod.metadata.creation_timestamp <= moved.newest && ready < moved.ready.min(replicas)
        })
    }

    /// Only a ReplicaSet's pods are interchangeable. A StatefulSet's member may be broken wherever it runs.
    fn has_a_ready_replica(&self, cluster: &ClusterView, controller: &str, pod: &Pod) -> bool {
        let shape = cluster.workload(controller).map(|workload| &workload.shape);
        matches!(shape, Some(Shape::ReplicaSet { .. } | Shape::Deployment(_)))
            && cluster.pods_of(controller).any(|other| other.is_ready() && pod_revision(other) == pod_revision(pod))
    }

    fn fails_on_new_nodes_alone(&self, cluster: &ClusterView, controller: &str) -> bool {
        let is_on_a_working_node =
            |pod: &&Arc<Pod>| cluster.nodes_named(&pod.spec.node_name).any(|it| it.node.is_ready());
        let mut pods = cluster.pods_of(controller).filter(|pod| pod.is_active()).filter(is_on_a_working_node);
        pods.all(|pod| pod.is_ready() != (self.is_new_node)(&pod.spec.node_name))
    }
}
