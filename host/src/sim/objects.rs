//! The simulated cluster's data: workloads, pods and nodes.

use std::time::Duration;

use super::AppOrigin;
use crate::model::{Budget, Deployment, Node, ObjectRef, Placement, Pod, Shape, Timestamp, Workload};

#[derive(Clone, Debug)]
pub struct App {
    pub namespace: String,
    pub name: String,
    pub kind: AppKind,
    pub replicas: u32,
    /// The `maxUnavailable` of its PodDisruptionBudget.
    pub budget: Option<u32>,
    /// What each of its pods requests, such as `500m`.
    pub cpu: Option<&'static str>,
    /// Whether its containers crash on every node.
    pub is_broken: bool,
    pub start: Duration,
    pub stop: Duration,
    pub restarted_at: Option<String>,
    pub status: Option<Budget>,
    /// The replicas and the budget that its controllers last reconciled. `None` if its pods have changed since.
    pub settled_at: Option<(u32, Option<u32>)>,
    pub origin: Option<AppOrigin>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum AppKind {
    Deployment,
    /// A pod comes back under the same name, once the old one is gone.
    StatefulSet,
    DaemonSet,
    /// It keeps its replicas as a ReplicaSet does, and noderoll does not watch its kind.
    #[display("Fleet")]
    Custom,
    /// A static pod on each control-plane node.
    #[display("Node")]
    Static,
}

pub struct SimPod {
    pub object: Pod,
    pub app: usize,
    pub bound_at: Timestamp,
    /// Whether its kubelet is starting or stopping it.
    pub(super) is_syncing: bool,
}

pub struct SimNode {
    pub object: Node,
    /// The index of its machine. `None` for a node that is in no group.
    pub machine: Option<usize>,
    pub health: Health,
    /// When its health last changed.
    pub since: Timestamp,
    /// When its kubelet died, if its Node does not show that yet.
    pub silent_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Ready,
    NotReady,
    /// Its kubelet is silent, so its pods neither start nor finish stopping.
    Unreachable,
}

impl App {
    pub fn new(name: &str, kind: AppKind, replicas: u32, budget: Option<u32>) -> Self {
        let (start, stop) = (Duration::from_secs(4), Duration::from_secs(2));
        let (cpu, is_broken, restarted_at, status, settled_at, origin) = Default::default();
        let (namespace, name) = ("apps".to_owned(), name.to_owned());
        Self {
            namespace,
            name,
            kind,
            replicas,
            budget,
            cpu,
            is_broken,
            start,
            stop,
            restarted_at,
            status,
            settled_at,
            origin,
        }
    }

    pub(super) fn is_settled(&self) -> bool {
        self.settled_at == Some((self.replicas, self.budget))
    }

    pub(super) fn id(&self, what: &str) -> ObjectRef {
        ObjectRef {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            uid: format!("{what}-{}", self.label().1),
        }
    }

    /// The label that its pods have, and no others.
    pub(super) fn label(&self) -> (String, String) {
        match &self.origin {
            Some(origin) => ("noderoll.dev/workload".to_owned(), origin.uid.clone()),
            None => ("app".to_owned(), self.name.clone()),
        }
    }

    pub fn workload(&self) -> Workload {
        let (replicas, restarted_at) = (self.replicas, self.restarted_at.clone());
        let resource_version = restarted_at.clone().unwrap_or_default();
        let shape = match self.origin.as_ref().and_then(|origin| origin.shape.as_ref()) {
            Some(Shape::Deployment(real)) => Shape::Deployment(Deployment { replicas, restarted_at, ..real.clone() }),
            Some(&Shape::StatefulSet { is_ordered, .. }) => Shape::StatefulSet { replicas, is_ordered },
            _ => self.default_shape(replicas, restarted_at),
        };
        Workload { id: self.id("app"), resource_version, owner: None, shape }
    }

    fn default_shape(&self, replicas: u32, restarted_at: Option<String>) -> Shape {
        match self.kind {
            AppKind::Deployment | AppKind::Custom => {
                Shape::Deployment(Deployment { replicas, restarted_at, ..Deployment::default() })
            }
            AppKind::StatefulSet => Shape::StatefulSet { replicas, is_ordered: false },
            AppKind::DaemonSet | AppKind::Static => Shape::DaemonSet(Placement::default()),
        }
    }
}
