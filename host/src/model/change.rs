//! Watch events, API errors and RBAC permissions.

use std::{fmt, sync::Arc, time::Duration};

use super::{Budget, Kind, Node, Pod, Uid, Volume, Workload};

/// A watched object. Each is behind a pointer, since a list of pods may have 150,000.
#[derive(Clone, Debug)]
pub enum Object {
    Node(Box<Node>),
    Pod(Arc<Pod>),
    Budget(Box<Budget>),
    Workload(Box<Workload>),
    Volume(Box<Volume>),
}

#[derive(Clone, Debug)]
pub enum Change {
    /// Every object of the kind. Whatever is not among them is gone.
    Listed(Kind, Vec<Object>),
    Put(Object),
    Deleted(Kind, Uid),
    /// The watch broke. Nothing is known about the kind until it has `Resumed` or is `Listed` again.
    Lost(Kind, ClusterError),
    /// The watch has gone on from where it broke, so no change was missed.
    Resumed(Kind),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ClusterError {
    pub kind: ApiErrorKind,
    pub message: String,
    pub retry_after: Option<Duration>,
}

/// Why the API server did not do as asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApiErrorKind {
    NotFound,
    /// A UID or resource version precondition failed, or the object exists already.
    Conflict,
    /// 429: for an eviction, usually a PodDisruptionBudget.
    TooManyRequests,
    /// An eviction was refused because several PodDisruptionBudgets select the pod.
    SeveralBudgets,
    NamespaceTerminating,
    /// An admission webhook or policy said no, or could not be called.
    Admission,
    /// 401, or a 403 that is none of the above.
    Forbidden,
    /// Any other 4xx.
    Invalid,
    /// No answer, or a 5xx: a write may or may not have happened.
    Unavailable,
}

/// An RBAC permission that noderoll needs, in all namespaces unless it names one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    pub verb: &'static str,
    pub group: &'static str,
    /// The resource with its subresource, as in `pods/eviction`.
    pub resource: &'static str,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl ClusterError {
    /// What to do about the error, if RBAC has denied the request.
    pub fn remedy(&self) -> Option<String> {
        let is_denied = self.kind == ApiErrorKind::Forbidden && self.message.contains(" is forbidden: User ");
        is_denied.then(|| "grant this permission to your user or service account, or use other credentials".to_owned())
    }
}

impl Object {
    pub fn uid(&self) -> &Uid {
        match self {
            Self::Node(node) => &node.metadata.uid,
            Self::Pod(pod) => &pod.metadata.uid,
            Self::Budget(budget) => &budget.id.uid,
            Self::Workload(workload) => &workload.id.uid,
            Self::Volume(volume) => &volume.id.uid,
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Node(_) => Kind::Node,
            Self::Pod(_) => Kind::Pod,
            Self::Budget(_) => Kind::Budget,
            Self::Volume(_) => Kind::Volume,
            Self::Workload(workload) => workload.kind(),
        }
    }
}

impl ClusterError {
    pub fn new(kind: ApiErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None }
    }

    /// Whether the same request may succeed if it is retried.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, ApiErrorKind::Unavailable | ApiErrorKind::TooManyRequests)
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " in {namespace}"))
    }
}

impl Change {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Put(object) => object.kind(),
            Self::Listed(kind, _) | Self::Deleted(kind, _) | Self::Lost(kind, _) | Self::Resumed(kind) => *kind,
        }
    }
}
