use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Why the host should wait, and when it should ask again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    /// The reason for waiting, which is shown to the user.
    pub reason: String,
    /// The time until the next call.
    pub retry_after: Duration,
}

impl Wait {
    /// Asks for another call after `retry_after`.
    pub fn new(retry_after: Duration, reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), retry_after }
    }

    /// Asks for another call after this many seconds.
    pub fn seconds(seconds: u64, reason: impl Into<String>) -> Self {
        Self::new(Duration::from_secs(seconds), reason)
    }

    /// Like [`Progress::remember`], but the next call comes after this wait.
    pub fn remembering(self, memo: &impl Serialize) -> Result<Progress> {
        Ok(Progress::Pending { wait: self, memo: Memo(Some(serde_json::to_string(memo)?)) })
    }
}

/// A policy's or validator's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The node may proceed, or is healthy.
    Pass,
    /// No decision yet: the host should ask again later.
    Wait(Wait),
    /// The node is rejected for good, for this reason.
    Fail(String),
}

impl From<Wait> for Verdict {
    fn from(wait: Wait) -> Self {
        Self::Wait(wait)
    }
}

/// Marks a call that may write. The host repeats it, across crashes, until it is done.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Operation {
    /// A UUID, the same in every repetition. Pass it to services that drop duplicates.
    pub id: String,
    /// The last memo that this operation returned.
    pub memo: Memo,
    /// In a `hold`: also protect the instances from scale-in, because the host is about to set the group's size.
    pub protect: bool,
    /// In `set_serving`: the last memo of the instance's deregistration, if that has left one.
    pub undo: Memo,
    /// An earlier call went unanswered so recently that a listing may not show what it has done. Look, but do not yet
    /// send again a request that the cloud would carry out twice.
    pub is_uncertain: bool,
}

/// A note that the host keeps for a plugin between calls. An operation with several steps may keep a step's in its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Memo(pub(crate) Option<String>);

impl Memo {
    /// Returns the value that was passed to [`Progress::remember`], or `None` if there is no memo.
    pub fn read<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let memo = self.0.as_deref().map(serde_json::from_str).transpose();
        memo.map_err(|error| Error::other(format!("cannot read the memo of an earlier call: {error}")))
    }
}

/// The progress of an [`Operation`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The operation is finished.
    Done,
    /// The operation needs another call.
    Pending {
        /// Why the operation is waiting, and when to call again.
        wait: Wait,
        /// A memo that the host stores durably before the next call. If it is empty, the earlier memo is kept.
        memo: Memo,
    },
}

impl Progress {
    /// Asks the host to store `memo`, of up to 4 KiB as JSON, and to call again at once.
    ///
    /// Do this before a change that must be undone or finished after a crash.
    pub fn remember(memo: &impl Serialize, reason: impl Into<String>) -> Result<Self> {
        Wait::seconds(0, reason).remembering(memo)
    }
}

impl From<Wait> for Progress {
    fn from(wait: Wait) -> Self {
        Self::Pending { wait, memo: Memo::default() }
    }
}
