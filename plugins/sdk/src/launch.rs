//! What a provider is asked to launch, and what it answers.

use serde::Serialize;

use crate::{Error, Memo, Result, Wait};

/// A request to add instances to a group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The group's ID.
    pub group: String,
    /// How many instances to add.
    pub count: u32,
    /// The zone to launch them in. If there is none, or the group no longer launches there, the provider picks one.
    pub zone: Option<String>,
    /// For a group with [`Finding::mixed_machines`](crate::provider::Finding::mixed_machines): its outdated instances in
    /// that zone, in the order in which they will go. Some may have a spare already, and the list may change between calls.
    pub replaces: Vec<String>,
}

impl Launch {
    /// Creates a request, as the host would.
    pub fn new(group: &str, count: u32, zone: Option<&str>) -> Self {
        Self { group: group.to_owned(), count, zone: zone.map(str::to_owned), replaces: Vec::new() }
    }
}

/// The final result of a launch. The group's size has risen by the number of instances, and by no more.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launched {
    /// The IDs of the new instances, as the listing has or will have them.
    pub instances: Vec<String>,
    /// Why there are fewer than were asked for.
    ///
    /// After `NoCapacity`, `Throttled`, `Conflict` or no error at all, the host launches the rest later. After
    /// `Unsupported` it uses `resize` for this group. Any other kind fails the pool.
    pub shortfall: Option<Error>,
}

/// The progress of a launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LaunchProgress {
    /// Nothing more will come of the operation.
    Done(Launched),
    /// The operation needs another call. The fields are those of [`Progress::Pending`](crate::Progress::Pending).
    Pending {
        /// Why the operation is waiting, and when to call again.
        wait: Wait,
        /// A memo that the host stores durably before the next call. If it is empty, the earlier memo is kept.
        memo: Memo,
    },
}

impl LaunchProgress {
    /// Ends the operation with these instances.
    pub fn launched(instances: Vec<String>) -> Self {
        Self::Done(Launched { instances, shortfall: None })
    }

    /// Ends an operation that is known to have launched nothing.
    pub fn refused(shortfall: Error) -> Self {
        Self::Done(Launched { instances: Vec::new(), shortfall: Some(shortfall) })
    }

    /// Asks the host to store `memo`, of up to 4 KiB as JSON, and to call again after the wait.
    pub fn remember(memo: &impl Serialize, wait: Wait) -> Result<Self> {
        Ok(Self::Pending { wait, memo: Memo(Some(serde_json::to_string(memo)?)) })
    }
}

impl From<Wait> for LaunchProgress {
    fn from(wait: Wait) -> Self {
        Self::Pending { wait, memo: Memo::default() }
    }
}
