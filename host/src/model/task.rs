//! What the planner asks the runner to do, and what comes of it.

use std::{sync::Arc, time::Duration};

use super::{
    ApiErrorKind, CloudWrite, ClusterError, Context, CustomController, DeprecatedApi, Finding, GroupId, HookEvent,
    HookPoint, Inventory, Node, NodePatch, ObjectRef, Operation, Permission, PluginError, PluginErrorKind, Pod,
    PodEvent, PreviousTargetQuery, Progress, Ruling, Scale, SubjectKey, Timestamp, Uid, Verdict,
};

/// An action on one subject. At most one task runs at a time for each subject and verb.
#[derive(Clone, Debug)]
pub struct Task {
    pub subject: SubjectKey,
    /// The state that the task is based on, such as a resource version. It is returned with the outcome.
    pub basis: String,
    pub action: Action,
}

/// What a task does. `pool` is a position in the file's list of pools.
#[derive(Clone, Debug)]
pub enum Action {
    List {
        pool: usize,
        /// How stale the answer may be.
        lag: Duration,
    },
    Preflight {
        pool: usize,
    },
    FindPreviousTarget {
        pool: usize,
        query: PreviousTargetQuery,
    },
    Cloud {
        pool: usize,
        group: GroupId,
        write: CloudWrite,
        operation: Operation,
    },

    /// These four ask every validator, or every policy, of the pool at once.
    Check {
        pool: usize,
        context: Context,
    },
    Rank {
        pool: usize,
        context: Context,
    },
    Admit {
        pool: usize,
        context: Context,
    },
    Rule {
        pool: usize,
        context: Context,
    },
    Hook {
        pool: usize,
        hook: usize,
        event: HookEvent,
        operation: Operation,
    },

    ReadVersion,
    ReadDeprecatedApis,
    ReadReadiness,
    ReadHeartbeat {
        node: String,
    },
    ReadRecords,
    ReadNodes,
    ReadPods {
        node: String,
    },
    ReadEvents(ObjectRef),
    ReadScale(CustomController),
    AskPermissions(Vec<Permission>),

    /// A dry run of a patch, which shows whether admission would allow it.
    TryMark(NodePatch),
    Mark(NodePatch),
    DeleteNode(ObjectRef),
    Evict {
        pod: Arc<Pod>,
        grace_period: Option<Duration>,
    },
    DeletePod {
        pod: Arc<Pod>,
        grace_period: Option<Duration>,
    },
    Restart {
        deployment: ObjectRef,
        resource_version: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    List,
    Preflight,
    FindPreviousTarget,
    Resize,
    Launch,
    CancelLaunch,
    Remove,
    SetServing,
    Hold,
    Release,
    Update,
    CreateGroup,
    UpdateGroup,
    SetBounds,
    DeleteGroup,
    Check,
    Rank,
    Admit,
    Rule,
    Hook(HookPoint, usize),
    ReadVersion,
    ReadDeprecatedApis,
    ReadReadiness,
    ReadHeartbeat,
    ReadRecords,
    ReadNodes,
    ReadPods,
    ReadEvents,
    ReadScale,
    AskPermissions,
    TryMark,
    Mark,
    DeleteNode,
    Evict,
    DeletePod,
    Restart,
}

#[derive(Clone, Debug)]
pub enum Reply {
    Done,
    Inventory(Inventory),
    Findings(Vec<Finding>),
    /// Why the previous target cannot be found, if it cannot.
    RollbackObstacle(Option<String>),
    Progress(Progress),
    /// One for each plugin asked, in order.
    Verdicts(Vec<Result<Verdict, PluginError>>),
    Ranks(Vec<Result<i32, PluginError>>),
    Rulings {
        pods: Vec<Uid>,
        answers: Vec<Result<Vec<Ruling>, PluginError>>,
    },
    Version(String),
    DeprecatedApis(Vec<DeprecatedApi>),
    /// Why the API server is not ready, if it is not.
    ReadyzFailure(Option<String>),
    Heartbeat(Option<Timestamp>),
    Records(Vec<(String, String)>),
    Nodes(Vec<Node>),
    Pods(Vec<Pod>),
    Events(Vec<PodEvent>),
    Scale(Scale),
    Lacking(Vec<Permission>),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum TaskError {
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error(transparent)]
    Plugin(#[from] PluginError),
}

impl Action {
    pub fn verb(&self) -> Verb {
        match self {
            Self::List { .. } => Verb::List,
            Self::Preflight { .. } => Verb::Preflight,
            Self::FindPreviousTarget { .. } => Verb::FindPreviousTarget,
            Self::Cloud { write, .. } => write.verb(),
            Self::Check { .. } => Verb::Check,
            Self::Rank { .. } => Verb::Rank,
            Self::Admit { .. } => Verb::Admit,
            Self::Rule { .. } => Verb::Rule,
            Self::Hook { event, hook, .. } => Verb::Hook(event.point, *hook),
            Self::ReadVersion => Verb::ReadVersion,
            Self::ReadDeprecatedApis => Verb::ReadDeprecatedApis,
            Self::ReadReadiness => Verb::ReadReadiness,
            Self::ReadHeartbeat { .. } => Verb::ReadHeartbeat,
            Self::ReadRecords => Verb::ReadRecords,
            Self::ReadNodes => Verb::ReadNodes,
            Self::ReadPods { .. } => Verb::ReadPods,
            Self::ReadEvents(_) => Verb::ReadEvents,
            Self::ReadScale(_) => Verb::ReadScale,
            Self::AskPermissions(_) => Verb::AskPermissions,
            Self::TryMark(_) => Verb::TryMark,
            Self::Mark(_) => Verb::Mark,
            Self::DeleteNode(_) => Verb::DeleteNode,
            Self::Evict { .. } => Verb::Evict,
            Self::DeletePod { .. } => Verb::DeletePod,
            Self::Restart { .. } => Verb::Restart,
        }
    }

    pub fn needs_the_lease(&self) -> bool {
        self.is_effect() && !matches!(self, Self::Cloud { write, .. } if write.outlasts_the_lease())
    }

    /// Whether it may change anything.
    pub fn is_effect(&self) -> bool {
        matches!(
            self,
            Self::Cloud { .. }
                | Self::FindPreviousTarget { query: PreviousTargetQuery { should_save: true, .. }, .. }
                | Self::Hook { .. }
                | Self::Mark(_)
                | Self::DeleteNode(_)
                | Self::Evict { .. }
                | Self::DeletePod { .. }
                | Self::Restart { .. }
        )
    }

    /// Whether the record must be stored before this action starts. That is so for effects, and for reading the other
    /// rollouts' records, which settles a race only if this rollout's claim is stored first.
    pub fn follows_the_record(&self) -> bool {
        self.is_effect() || matches!(self, Self::ReadRecords)
    }
}

impl CloudWrite {
    pub fn verb(&self) -> Verb {
        match self {
            Self::Resize { .. } => Verb::Resize,
            Self::Launch { is_cancelled: false, .. } => Verb::Launch,
            Self::Launch { is_cancelled: true, .. } => Verb::CancelLaunch,
            Self::Remove { .. } => Verb::Remove,
            Self::SetServing { .. } => Verb::SetServing,
            Self::Hold { .. } => Verb::Hold,
            Self::Release { .. } => Verb::Release,
            Self::Update { .. } => Verb::Update,
            Self::CreateGroup { .. } => Verb::CreateGroup,
            Self::UpdateGroup => Verb::UpdateGroup,
            Self::SetBounds(_) => Verb::SetBounds,
            Self::DeleteGroup => Verb::DeleteGroup,
        }
    }
}

impl TaskError {
    pub fn plugin_kind(&self) -> Option<PluginErrorKind> {
        match self {
            Self::Plugin(error) => Some(error.kind),
            Self::Cluster(_) => None,
        }
    }

    /// Whether a provider has answered that the group or the instance does not exist.
    pub fn is_not_found(&self) -> bool {
        self.plugin_kind() == Some(PluginErrorKind::NotFound)
    }

    pub fn api_kind(&self) -> Option<ApiErrorKind> {
        match self {
            Self::Cluster(error) => Some(error.kind),
            Self::Plugin(_) => None,
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Cluster(error) => error.retry_after,
            Self::Plugin(error) => error.retry_after,
        }
    }

    /// Whether the write may have been applied despite the error.
    pub fn has_unknown_outcome(&self) -> bool {
        matches!(self.plugin_kind(), Some(PluginErrorKind::Unavailable | PluginErrorKind::Other))
            || self.api_kind() == Some(ApiErrorKind::Unavailable)
    }

    /// Whether the same call may succeed if it is retried.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Cluster(error) => error.is_transient(),
            Self::Plugin(error) => matches!(error.kind, PluginErrorKind::Throttled | PluginErrorKind::Unavailable),
        }
    }

    /// Whether a retry is unlikely to help.
    pub fn is_permanent(&self) -> bool {
        matches!(
            self.plugin_kind(),
            Some(
                PluginErrorKind::InvalidConfig
                    | PluginErrorKind::Denied
                    | PluginErrorKind::Unsupported
                    | PluginErrorKind::Other
            )
        ) || matches!(self.api_kind(), Some(ApiErrorKind::Forbidden | ApiErrorKind::Invalid))
    }
}
