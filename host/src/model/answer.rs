//! What plugins answer. `wit/plugin.wit` says what each case means.

use std::time::Duration;

use super::{InstanceId, Pod, Uid};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct PluginError {
    pub kind: PluginErrorKind,
    pub message: String,
    pub retry_after: Option<Duration>,
    /// The field of its pool that a provider blames, such as `target.image`.
    pub pool_field: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "kebab-case")]
pub enum PluginErrorKind {
    InvalidConfig,
    Denied,
    NotFound,
    Conflict,
    Throttled,
    Unavailable,
    NoCapacity,
    Unsupported,
    Failed,
    /// Also a trap, a limit passed, or an answer that breaks the contract.
    Other,
}

/// "Not yet", and when to ask again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Later {
    pub reason: String,
    pub retry_after: Duration,
    /// How long the plugin itself expects to wait. `retry_after` is that within the host's limits.
    pub expected: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Done,
    /// A launch is done.
    Launched(Launched),
    Pending {
        later: Later,
        memo: Option<String>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launched {
    pub instances: Vec<InstanceId>,
    /// Why there are fewer than were asked for.
    pub shortfall: Option<PluginError>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    Wait(Later),
    Fail(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruling {
    pub pod: Uid,
    pub treatment: Treatment,
    pub reason: String,
    /// Whether the rollout goes on without waiting for the pod's replacement to be ready.
    pub is_excused: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Treatment {
    Leave,
    Evict(i32),
    Handled,
    LetFinish,
    Wait(Later),
    Refuse,
}

impl Later {
    /// Whether the plugin waits for something. Otherwise it only wants its memo stored, and to be called again.
    pub fn is_poll(&self) -> bool {
        !self.retry_after.is_zero()
    }

    pub fn new(reason: &str, retry_after: Duration) -> Self {
        Self { reason: reason.to_owned(), retry_after, expected: retry_after }
    }
}

impl PluginError {
    pub fn new(kind: PluginErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None, pool_field: None }
    }
}

impl Ruling {
    pub fn explain(&self, pod: &Pod) -> String {
        format!("pod {} {}", pod.name(), self.verdict())
    }

    /// Describes the ruling as the end of a sentence about the pod, such as "is evicted".
    pub fn verdict(&self) -> String {
        let (verdict, reason) = match &self.treatment {
            Treatment::Leave => ("stays", &self.reason),
            Treatment::Evict(_) => ("is evicted", &self.reason),
            Treatment::Handled => ("is moved by other means", &self.reason),
            Treatment::LetFinish => ("is left to finish", &self.reason),
            Treatment::Wait(later) => ("must wait", &later.reason),
            Treatment::Refuse => ("may not be moved", &self.reason),
        };
        let separator = if reason.is_empty() { "" } else { ": " };
        format!("{verdict}{separator}{reason}")
    }
}
