//! What happens in a rollout, as it is told to the user.

use derive_more::Display;
use serde::Serialize;

use super::{Bounds, Ending, Failure, GroupId, InstanceId, PoolName, Purpose, Timestamp, Wait};
use crate::spec::printable;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Event {
    pub time: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<PoolName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// The instance's ID. Node names are reused, and an instance may have no Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<InstanceId>,
    #[serde(flatten)]
    pub what: EventKind,
}

#[derive(Clone, Debug, PartialEq, Display, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum EventKind {
    #[display("started{}", with_outdated(*outdated, *size))]
    Started { outdated: u32, size: u32 },
    #[display("continued{}", with_outdated(*outdated, *size))]
    Continued { outdated: u32, size: u32 },
    #[display("rolling back, with {outdated} of {size} to go")]
    RollingBack { outdated: u32, size: u32 },
    #[display("holding group {group}: widening its size limits or suspending its automation")]
    Held { group: GroupId },
    #[display("restored the size limits and automation of group {group}")]
    Released { group: GroupId },
    #[display("resized group {group} from {from} to {to}")]
    Resized { group: GroupId, from: u32, to: u32 },
    #[display("changing the size from {from} to {to}")]
    Rescaling { from: u32, to: u32 },
    #[display("created group {group}")]
    GroupCreated { group: GroupId },
    #[display("updated group {group}")]
    GroupUpdated { group: GroupId },
    #[display("deleted group {group}")]
    GroupDeleted { group: GroupId },
    #[display("set the size limits of group {group}: {bounds}")]
    Bounded { group: GroupId, bounds: Bounds },
    #[display("passed validation")]
    Validated,
    #[display("the canary node is healthy")]
    CanaryPassed,
    #[display("step {step_number} of {steps} is soaking, until {until:.0}")]
    Soaking { step_number: usize, steps: usize, until: Timestamp },
    #[display("step {step_number} of {steps} passed")]
    StepPassed { step_number: usize, steps: usize },
    #[display("paused by {by}: finishing the nodes in flight")]
    Paused { by: String },
    #[display("resumed")]
    Resumed,
    #[display("{}", match purpose {
        Purpose::Outdated if *evens_zones => "draining, to even out the zones",
        Purpose::Outdated => "draining",
        Purpose::Surplus => "draining, as it is no longer needed",
        Purpose::Unfit => "draining, as it failed validation",
    })]
    Draining { purpose: Purpose, evens_zones: bool },
    #[display("cordoned")]
    Cordoned,
    #[display("would move pod {pod}")]
    WouldMove { pod: String },
    #[display("would be drained")]
    WouldDrain,
    #[display("evicted pod {pod}")]
    Evicted { pod: String },
    #[display("deleted pod {pod}, bypassing eviction")]
    PodDeleted { pod: String },
    #[display("restarted deployment {deployment}, to start its replacement pod first")]
    Restarted { deployment: String },
    #[display("drained")]
    Drained,
    #[display("{}", recovered(except))]
    Recovered {
        /// The workloads that no longer want its pods replaced.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        except: Vec<String>,
    },
    #[display("updated")]
    Updated,
    #[display("removed")]
    Removed,
    #[display("disappeared, although noderoll did not remove it")]
    Vanished,
    #[display("{}", if *cordoned { "released, but left cordoned, as someone else cordoned it" } else { "uncordoned" })]
    Restored { cordoned: bool },
    #[display("waiting for {wait}")]
    Waiting { wait: Wait },
    #[display("{message}")]
    Notice { code: Notice, message: String },
    #[display("failed at {}: {}", failure.step, failure.cause)]
    Failed { failure: Failure },
    #[display("{}, with {rolled} rolled", ending.phase())]
    Ended {
        #[serde(flatten)]
        ending: Ending,
        rolled: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Notice {
    /// A write got no reply, and its outcome has been inferred from the listing.
    Assumed,
    /// A group may end at another size than its owners gave it.
    SizeChanged,
    HoldUndone,
    /// A new machine has gone, and noderoll did not remove it.
    MachineLost,
    /// A group that offered to launch by count is resized instead.
    LaunchUnavailable,
    /// A group's size is set although the cloud has denied protecting its instances from scale-in.
    Unprotected,
    /// A pool has failed on its template, and its group still launches from that.
    TemplateStays,
    /// The process has been suspended for a while.
    Suspended,
    VolumesAttached,
    HookFailed,
    TimeUp,
    ZonesUneven,
    RollbackUnavailable,
    /// A custom controller has made no replacement for a pod, and cannot be asked why.
    NotReplaced,
    /// A node on which pods have failed stays in the pool, with a taint.
    NodeTainted,
}

fn recovered(except: &[String]) -> String {
    match except {
        [] => "its pods are ready again".to_owned(),
        _ => format!(
            "done waiting for its pods; skipped these workloads, which were scaled down or are being updated: {}",
            super::some(except)
        ),
    }
}

impl EventKind {
    /// Whether the event is about the progress of the whole rollout.
    pub fn is_milestone(&self) -> bool {
        matches!(
            self,
            Self::Started { .. }
                | Self::Continued { .. }
                | Self::RollingBack { .. }
                | Self::CanaryPassed
                | Self::Soaking { .. }
                | Self::StepPassed { .. }
                | Self::Paused { .. }
                | Self::Resumed
                | Self::Notice { .. }
                | Self::Failed { .. }
                | Self::Ended { .. }
        )
    }
}

/// A Kubernetes Event about a Node, as `kubectl describe node` shows it.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeEvent {
    pub time: Timestamp,
    pub node: String,
    pub reason: &'static str,
    pub message: String,
    pub is_warning: bool,
}

impl Event {
    /// Returns the Kubernetes Event to post for this event. Only a node's main transitions get one, as each is a
    /// request.
    pub fn to_node_event(&self, rollout: &str) -> Option<NodeEvent> {
        let reason = match self.what {
            EventKind::Validated => "Validated",
            EventKind::Draining { .. } => "Draining",
            EventKind::Updated => "Updated",
            EventKind::Removed => "Removed",
            EventKind::Restored { .. } => "Restored",
            EventKind::Failed { .. } => "Failed",
            _ => return None,
        };
        let message = printable(&format!("rollout {rollout}, pool {}: {}", self.pool.as_ref()?, self.what), 1000);
        Some(NodeEvent { time: self.time, node: self.node.clone()?, reason, message, is_warning: reason == "Failed" })
    }

    pub fn new(time: Timestamp, what: EventKind) -> Self {
        Self { time, pool: None, node: None, instance: None, what }
    }
}

/// The clause that says how many of a pool's nodes are outdated. A hosted control plane has no nodes.
pub fn with_outdated(outdated: u32, size: u32) -> String {
    if (outdated, size) == (0, 0) { String::new() } else { format!(", with {outdated} of {size} outdated") }
}
