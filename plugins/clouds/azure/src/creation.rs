//! Creating a number of VMs by name, in an availability set or a Flexible scale set, and learning what came of each.
//!
//! A VM counts as created once Azure has given it a `vmId`, and is never deleted here. If it then fails, the listing
//! says so, and the host removes it like any other.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{LaunchProgress, Launched};
use serde::{Deserialize, Serialize};

use crate::arm::{self, Address, Arm, Creation, MAX_READ_LAG, Resource, VMS, short_wait, wait_for_read_lag};
use crate::vm::{self, Vm};
use crate::{leftovers, tags};

/// The most VMs of one launch, which keeps its memo within the limit. The host asks for the rest afterwards.
pub const MAX_LAUNCH: u32 = 64;
/// How many VMs one call works on, which keeps the call within its time limit.
const BATCH_SIZE: usize = 8;
/// The wait for a VM that may only be missing from the read. It is above the poll interval, so the waits add up to the
/// time that has passed.
const UNCONFIRMED_POLL_SECONDS: u64 = 30;

/// Creates the VMs of one set. Each has an index, from which its name follows.
pub trait VmFactory {
    /// Whether NICs are created apart from their VMs, so that one can be left without a VM.
    const HAS_SEPARATE_NICS: bool;

    fn arm(&self) -> Arm<'_>;

    fn operation(&self) -> &str;

    fn name(&self, index: u32) -> String;

    /// Takes the next step in creating a VM.
    fn create(&self, index: u32) -> Result<Step>;

    /// Learns what came of a VM that may have been requested, and requests nothing more.
    fn cancel(&self, index: u32) -> Result<Step>;

    fn address(&self, index: u32) -> Address {
        self.arm().one(VMS, &self.name(index))
    }

    /// Returns the step for a VM that exists.
    fn found(&self, vm: Resource) -> Step {
        match Vm(vm) {
            vm if vm.tag(tags::OPERATION) != Some(self.operation()) => Step::name_taken(&vm),
            vm if vm.short_id().is_empty() => Step::Waiting,
            vm => Step::Created(vm.short_id()),
        }
    }

    /// Sends the request for a VM. It cannot overwrite one.
    fn request_vm(&self, index: u32, body: &serde_json::Value) -> Result<Step> {
        Ok(match arm::send_creation(&self.address(index).create_request().json(body))? {
            Creation::Accepted(response) => {
                let short_id = response.json().map(|vm| Vm(vm).short_id()).unwrap_or_default();
                if short_id.is_empty() { Step::Waiting } else { Step::Created(short_id) }
            }
            Creation::Exists => Step::Waiting,
            Creation::Refused(error) => Step::Absent(Some(error)),
        })
    }
}

/// What is known about one VM.
pub enum Step {
    /// It exists, and its `vmId` starts so.
    Created(String),
    Waiting,
    /// It does not exist and will not, for this reason unless it was cancelled.
    Absent(Option<Error>),
    /// Like `Absent`, but going by a read that may be stale. It counts only once reads must have caught up.
    Unconfirmed(Option<Error>),
}

impl Step {
    pub fn name_taken(other: &Resource) -> Self {
        Self::Absent(Some(Error::conflict(format!("someone else has just taken the name {}", other.name()))))
    }
}

/// The memo of an operation that creates VMs. Release 0.1 stored only `indexes` and `refusal`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Plan {
    /// The indexes of the VMs whose outcome is not known yet. They are stored before they are used.
    indexes: Vec<u32>,
    /// Those of them for which nothing can have been sent.
    unsent: Vec<u32>,
    /// The index and the start of the `vmId` of each VM that exists.
    pub created: Vec<(u32, String)>,
    /// Why a VM could not be created. No more are begun after that.
    refusal: Option<String>,
    refusal_kind: RefusalKind,
    is_cancelled: bool,
    may_have_unused_nics: bool,
    /// How long the plan has waited for reads to catch up.
    unconfirmed_seconds: u64,
    #[serde(skip)]
    is_unconfirmed: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum RefusalKind {
    /// A lack of stock or quota, or an unknown cause.
    #[default]
    NoCapacity,
    Conflict,
    Denied,
    Failed,
    Unsupported,
}

impl Plan {
    pub fn new(indexes: Vec<u32>) -> Self {
        Self { unsent: indexes.clone(), indexes, ..Self::default() }
    }

    pub fn cancel(&mut self) {
        if !self.is_cancelled {
            (self.is_cancelled, self.unconfirmed_seconds) = (true, 0);
        }
    }

    /// Records why a VM could not be created, unless there is an earlier reason.
    pub fn refuse(&mut self, error: Error) {
        if self.refusal.is_none() {
            self.refusal = Some(error.message);
            self.refusal_kind = match error.kind {
                ErrorKind::Conflict => RefusalKind::Conflict,
                ErrorKind::Denied => RefusalKind::Denied,
                ErrorKind::Failed => RefusalKind::Failed,
                ErrorKind::Unsupported => RefusalKind::Unsupported,
                _ => RefusalKind::NoCapacity,
            };
        }
    }

    pub fn refusal(&self) -> Option<Error> {
        let kind = match self.refusal_kind {
            RefusalKind::NoCapacity => ErrorKind::NoCapacity,
            RefusalKind::Conflict => ErrorKind::Conflict,
            RefusalKind::Denied => ErrorKind::Denied,
            RefusalKind::Failed => ErrorKind::Failed,
            RefusalKind::Unsupported => ErrorKind::Unsupported,
        };
        self.refusal.as_ref().map(|message| Error::new(kind, message))
    }

    /// Takes the next step. Returns a wait, with which the plan must be stored, or `None` once nothing more will come.
    pub fn advance<F: VmFactory>(&mut self, factory: &F) -> Result<Option<Wait>> {
        let is_any_absent = self.advance_batch(factory)?;
        if self.is_cancelled || self.refusal.is_some() {
            self.indexes.retain(|index| !self.unsent.contains(index));
            self.unsent.clear();
        }
        let cause = self.refusal.as_ref().map(|refusal| format!(" ({refusal})")).unwrap_or_default();
        let cleanup = format!("unused NICs to be deleted{cause}");
        if is_any_absent && F::HAS_SEPARATE_NICS {
            self.may_have_unused_nics = true;
            return Ok(Some(wait_for_read_lag(cleanup)));
        }
        if let Some(&next) = self.indexes.first() {
            let task = if self.is_cancelled { "show whether it has created" } else { "create" };
            return Ok(Some(self.wait_for_vms(format!("Azure to {task} {}{cause}", factory.name(next)))));
        }
        let is_cleaning =
            self.may_have_unused_nics && leftovers::delete_unused_nics(factory.arm(), factory.operation())?;
        Ok(is_cleaning.then(|| short_wait(cleanup)))
    }

    /// Returns the result of a launch, once [`Self::advance`] has nothing left to wait for.
    pub fn launched(&self, factory: &impl VmFactory) -> LaunchProgress {
        let instances = self.created.iter().map(|(index, id)| vm::key(&factory.name(*index), id)).collect();
        LaunchProgress::Done(Launched { instances, shortfall: self.refusal() })
    }

    /// Takes a step for each VM that may have been requested, and returns whether one has turned out to be absent. It
    /// goes on after a refusal, because only Azure's answer shows what came of an earlier request for the others.
    fn advance_batch(&mut self, factory: &impl VmFactory) -> Result<bool> {
        let batch: Vec<_> = self.indexes.iter().copied().filter(|index| !self.unsent.contains(index)).collect();
        let (mut is_any_absent, mut is_any_unconfirmed) = (false, false);
        for index in batch.into_iter().take(BATCH_SIZE) {
            match if self.is_cancelled { factory.cancel(index)? } else { factory.create(index)? } {
                Step::Waiting => continue,
                Step::Unconfirmed(_) if self.unconfirmed_seconds < MAX_READ_LAG.as_secs() => {
                    is_any_unconfirmed = true;
                    continue;
                }
                Step::Created(short_id) => self.created.push((index, short_id)),
                Step::Absent(error) | Step::Unconfirmed(error) => {
                    is_any_absent = true;
                    if let Some(error) = error {
                        self.refuse(Error::new(error.kind, format!("cannot create {}: {error}", factory.name(index))));
                    }
                }
            }
            self.indexes.retain(|other| *other != index);
        }
        self.is_unconfirmed = is_any_unconfirmed;
        Ok(is_any_absent)
    }

    /// Waits for the VMs that have been requested. If there are none, it marks the next batch as sent, so that the memo
    /// says so before anything is.
    fn wait_for_vms(&mut self, reason: String) -> Wait {
        if self.is_unconfirmed {
            self.unconfirmed_seconds += UNCONFIRMED_POLL_SECONDS;
            return Wait::seconds(UNCONFIRMED_POLL_SECONDS, reason);
        }
        if self.unsent.len() < self.indexes.len() {
            return short_wait(reason);
        }
        self.unsent.drain(..BATCH_SIZE.min(self.unsent.len()));
        self.unconfirmed_seconds = 0;
        Wait::seconds(0, reason)
    }
}
