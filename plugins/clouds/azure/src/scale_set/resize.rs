//! Setting a scale set's capacity without ever letting Azure choose which VM to delete.

use noderoll_sdk::http::Response;
use noderoll_sdk::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::ScaleSet;
use crate::arm::{self, MAX_READ_LAG, Outcome, PollUrl, Provisioning, short_wait, wait_for_read_lag};
use crate::config::Azure;
use crate::removal::VmSet;
use crate::vm::{self, Vm};

/// While the operation runs, the set's VMs are listed only once in this many polls, to spare their budget.
const POLLS_PER_LISTING: u32 = 5;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Stage {
    Sent(PollUrl),
    /// Like `Sent`, with the number of polls since the VMs were last listed.
    Polled(PollUrl, u32),
    /// The resize has failed with this message, and reads have had time to show the resulting state.
    Failed(String),
    /// Like `Failed`, for an error of configuration.
    Rejected(String),
    /// The failure has left no VM, and that can no longer be due to a stale read.
    Restoring {
        message: String,
        is_rejected: bool,
    },
}

#[derive(PartialEq, Eq)]
enum Reads {
    MayBeStale,
    Current,
}

struct Resize<'a> {
    set: ScaleSet<'a>,
    vms: Vec<Vm>,
    expected: u32,
    size: u32,
}

pub fn resize(config: &Azure, name: &str, expected: u32, size: u32, memo: &Memo) -> Result<Progress> {
    let read = || -> Result<_> {
        let set = config.existing_scale_set(name)?;
        Ok(Resize { vms: set.vms()?, set, expected, size })
    };
    let (poll_url, polls) = match memo.read()? {
        None => return read()?.begin(),
        Some(Stage::Sent(poll_url)) => (poll_url, 1),
        Some(Stage::Polled(poll_url, polls)) => (poll_url, polls + 1),
        Some(Stage::Failed(message)) => return read()?.roll_back(message, false, Reads::MayBeStale),
        Some(Stage::Rejected(message)) => return read()?.roll_back(message, true, Reads::MayBeStale),
        Some(Stage::Restoring { message, is_rejected }) => {
            return read()?.roll_back(message, is_rejected, Reads::Current);
        }
    };
    match poll_url.outcome()? {
        Outcome::Succeeded => Ok(Progress::Done),
        Outcome::Running(interval) if polls < POLLS_PER_LISTING => {
            Wait::new(interval, reason(name, size)).remembering(&Stage::Polled(poll_url, polls))
        }
        outcome => read()?.poll(poll_url, outcome),
    }
}

fn reason(name: &str, size: u32) -> String {
    format!("Azure to resize {name} to {size}")
}

impl Resize<'_> {
    fn begin(&self) -> Result<Progress> {
        let Self { ref set, expected, size, .. } = *self;
        let (name, found, staying) = (set.name(), set.size(&self.vms), self.active_count());
        if found != expected {
            Err(Error::conflict(format!("{name} has size {found}, not {expected}")))
        } else if size == expected {
            Ok(Progress::Done)
        } else if self.is_capacity_changing() || (size < expected && set.is_busy()) {
            Ok(self.wait_until_idle())
        } else if size < staying {
            Err(Error::conflict(format!("at size {size}, {name} would delete one of its {staying} VMs")))
        } else {
            PollUrl::start_polling(set.arm, &self.write(size)?, self.reason(), Stage::Sent)
        }
    }

    /// Polls the resize. A scale-out is done once every new VM is allocated; until then it can still fail and revert
    /// the capacity.
    fn poll(&self, poll_url: PollUrl, outcome: Outcome) -> Result<Progress> {
        let is_growing = self.size > self.expected;
        if is_growing && self.active_count() >= self.size && self.vms.iter().all(Vm::is_past_allocation) {
            return Ok(Progress::Done);
        }
        let has_failed = self.set.provisioning() == Provisioning::Failed || self.set.capacity() == self.expected;
        match outcome {
            Outcome::Running(interval) => Wait::new(interval, self.reason()).remembering(&Stage::Sent(poll_url)),
            Outcome::Failed(fault) if fault.is_misconfiguration() => {
                self.record_failure(Stage::Rejected, fault.to_string())
            }
            Outcome::Failed(fault) => self.record_failure(Stage::Failed, fault.to_string()),
            Outcome::Succeeded => Ok(Progress::Done),
            _ if self.set.is_busy() => Ok(short_wait(self.reason()).into()),
            _ if has_failed => self.record_failure(Stage::Failed, "see the scale set's activity log".to_owned()),
            _ => Ok(Progress::Done),
        }
    }

    fn record_failure(&self, stage: fn(String) -> Stage, message: String) -> Result<Progress> {
        wait_for_read_lag(format!("{} to settle after a failure: {message}", self.set.name()))
            .remembering(&stage(message))
    }

    /// Handles a failed resize. If the capacity went up but no VM was added, this restores it before returning the
    /// error, because the host takes an error to mean that the size is unchanged.
    fn roll_back(&self, message: String, is_rejected: bool, reads: Reads) -> Result<Progress> {
        let kind = if is_rejected { ErrorKind::Failed } else { ErrorKind::NoCapacity };
        let is_growing = self.size > self.expected;
        if self.is_capacity_changing() {
            Ok(self.wait_until_idle())
        } else if self.set.capacity() != self.size {
            Err(Error::new(if is_growing { kind } else { ErrorKind::Conflict }, message))
        } else if is_growing && self.active_count() <= self.expected {
            // If a new VM were only missing from the list, a lower capacity would make Azure choose a VM to delete.
            if reads == Reads::MayBeStale {
                let reason = format!("{} to list any VM that a failure has left: {message}", self.set.name());
                return Wait::new(MAX_READ_LAG, reason).remembering(&Stage::Restoring { message, is_rejected });
            }
            // Retry on a conflict. Returning it would tell the host that there is nothing left to undo.
            match self.write(self.expected) {
                Err(error) if error.kind != ErrorKind::Conflict => Err(error),
                _ => Ok(self.wait_until_idle()),
            }
        } else {
            log::warn(format!("{} has its new size, but not all went well: {message}", self.set.name()));
            Ok(Progress::Done)
        }
    }

    /// Whether VMs are being created or deleted. The capacity must not be written then, because Azure may change it
    /// between the read and the write.
    fn is_capacity_changing(&self) -> bool {
        self.vms.iter().any(|vm| vm.is_deleting()) || (self.set.is_busy() && self.set.capacity() != self.active_count())
    }

    fn write(&self, capacity: u32) -> Result<Response> {
        arm::send(&self.set.address.patch_request(&self.set).json(&json!({"sku": {"capacity": capacity}})))
    }

    fn active_count(&self) -> u32 {
        vm::count_active(&self.vms)
    }

    fn wait_until_idle(&self) -> Progress {
        short_wait(format!("{} to finish an earlier change", self.set.name())).into()
    }

    fn reason(&self) -> String {
        reason(self.set.name(), self.size)
    }
}
