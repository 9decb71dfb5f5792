//! Creates machines one at a time, and each at most once, whatever replies are lost.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Cloud, Creation, Machine, NewMachine, State, listing, name};
use crate::provider::{Launch, LaunchProgress, Launched, Pool};
use crate::{Error, ErrorKind, Memo, Operation, Progress, Result, Wait};

/// So that their IDs fit in the memo. The host asks for the rest afterwards.
const MAX_PER_LAUNCH: u32 = 16;
/// How often a creation that meets a conflict is tried again under its name, and after how many seconds.
const MAX_CONFLICTS: u32 = 12;
const CONFLICT_PAUSE: u64 = 5;
const MAX_MESSAGE_CHARS: usize = 400;

/// The memo of a launch or a resize.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Growth {
    /// The IDs of the machines so far.
    created: Vec<String>,
    /// The memo and the zone of a creation that takes several steps.
    memo: Option<String>,
    zone: Option<String>,
    conflicts: u32,
    /// Why the next machine was not created.
    refusal: Option<Refusal>,
}

#[derive(Serialize, Deserialize)]
struct Refusal {
    message: String,
    may_pass: bool,
    retry_after: Option<Duration>,
}

enum Step {
    /// The memo is to be stored before the next call.
    Again(Wait),
    /// No more machines will come, for this reason if there are too few.
    End(Option<Error>),
}

pub fn launch(
    cloud: &impl Cloud,
    pool: &Pool,
    request: &Launch,
    is_cancelled: bool,
    op: &Operation,
) -> Result<LaunchProgress> {
    let mut growth: Growth = op.memo.read()?.unwrap_or_default();
    let wanted =
        Wanted { pool, count: request.count.min(MAX_PER_LAUNCH), zone: request.zone.as_deref(), is_cancelled, op };
    match growth.advance(cloud, &wanted)? {
        Step::Again(wait) => LaunchProgress::remember(&growth, wait),
        Step::End(shortfall) => Ok(LaunchProgress::Done(Launched { instances: growth.created, shortfall })),
    }
}

pub fn resize(cloud: &impl Cloud, pool: &Pool, expected: u32, size: u32, op: &Operation) -> Result<Progress> {
    let Some(mut growth) = op.memo.read::<Growth>()? else {
        let found = listing::size(&listing::machines(cloud)?);
        if found != expected || size < found {
            return Err(Error::conflict(format!(
                "the pool has {found} machines, and cannot go from {expected} to {size}"
            )));
        }
        return Progress::remember(&Growth::default(), "creating machines");
    };
    let count = size.saturating_sub(expected);
    let step = growth.advance(cloud, &Wanted { pool, count, zone: None, is_cancelled: false, op })?;
    // A resize only counts its machines, and may have more than their IDs leave room for.
    growth.created.iter_mut().for_each(String::clear);
    match step {
        Step::Again(wait) => wait.remembering(&growth),
        Step::End(Some(error)) if growth.created.is_empty() => Err(error),
        // To fail now, it would have to delete machines that may have pods already.
        Step::End(Some(error)) if growth.created.len() < count as usize => {
            Wait::seconds(10, error.message).remembering(&growth)
        }
        Step::End(_) => Ok(Progress::Done),
    }
}

struct Wanted<'a> {
    pool: &'a Pool,
    count: u32,
    zone: Option<&'a str>,
    is_cancelled: bool,
    op: &'a Operation,
}

impl Growth {
    fn advance(&mut self, cloud: &impl Cloud, wanted: &Wanted<'_>) -> Result<Step> {
        if self.created.len() >= wanted.count as usize && self.memo.is_none() {
            return Ok(Step::End(None));
        }
        let machines = listing::machines(cloud).map_err(as_harmless)?;
        let request = name::request(&wanted.op.id, self.created.len());
        let listed = machines.iter().find(|machine| machine.name.ends_with(&request));
        if let Some(Refusal { message, may_pass, retry_after }) = self.refusal.take() {
            // What a failed creation has left behind is named too, so that the host removes it.
            self.created.extend(listed.map(|machine| machine.id.clone()));
            let kind = if may_pass { ErrorKind::NoCapacity } else { ErrorKind::Failed };
            return Ok(Step::End(Some(Error { retry_after, ..Error::new(kind, message) })));
        }
        match (listed, &self.memo) {
            (Some(machine), None) => Ok(self.add(machine.id.clone())),
            (None, _) if wanted.op.is_uncertain => Ok(Step::Again(Wait::seconds(
                1,
                "the listing to show whether an unanswered request has made a machine",
            ))),
            (None, None) if wanted.is_cancelled => Ok(Step::End(None)),
            _ => {
                let name = listed.map(|machine| machine.name.clone());
                let name = name.unwrap_or(name::new(&wanted.pool.name, &listing::target(wanted.pool)?, &request));
                let zone = self.zone.take().or(wanted.zone.map(str::to_owned)).or_else(|| emptiest_zone(&machines));
                self.create(
                    cloud,
                    NewMachine { name, zone, target: listing::target(wanted.pool)?, memo: Memo(self.memo.clone()) },
                )
            }
        }
    }

    fn create<C: Cloud>(&mut self, cloud: &C, new: NewMachine<C::Target>) -> Result<Step> {
        use ErrorKind::{Conflict, NoCapacity, Throttled, Unavailable};
        match cloud.create(&new) {
            Ok(Creation::Done(id)) => Ok(self.add(id)),
            Ok(Creation::Pending(wait, Memo(memo))) => {
                (self.memo, self.zone) = (memo.or(self.memo.take()), new.zone);
                Ok(Step::Again(wait))
            }
            Err(error) if error.kind == Unavailable || (error.kind == Throttled && self.memo.is_some()) => Err(error),
            // The name may be taken by the machine of an unanswered request. Under a new name there would be two.
            Err(error) if error.kind == Conflict && self.memo.is_none() && self.conflicts < MAX_CONFLICTS => {
                self.conflicts += 1;
                Ok(Step::Again(Wait::seconds(CONFLICT_PAUSE, format!("another try at {}: {error}", new.name))))
            }
            Err(Error { kind, message, retry_after, .. }) => {
                let message =
                    format!("cannot create {}: {message}", new.name).chars().take(MAX_MESSAGE_CHARS).collect();
                let may_pass = matches!(kind, Conflict | NoCapacity | Throttled);
                (self.memo, self.refusal) = (None, Some(Refusal { message, may_pass, retry_after }));
                Ok(Step::Again(Wait::seconds(0, "a machine could not be created")))
            }
        }
    }

    fn add(&mut self, id: String) -> Step {
        self.created.push(id);
        (self.memo, self.zone, self.conflicts) = (None, None, 0);
        Step::Again(Wait::seconds(0, "creating machines"))
    }
}

/// A listing that went unanswered has changed nothing. As `Unavailable` it would put the next creation in doubt.
fn as_harmless(error: Error) -> Error {
    if error.kind == ErrorKind::Unavailable { Error { kind: ErrorKind::Throttled, ..error } } else { error }
}

fn emptiest_zone(machines: &[Machine]) -> Option<String> {
    let mut counts: BTreeMap<&String, usize> = BTreeMap::new();
    for machine in machines.iter().filter(|machine| machine.state != State::Failed) {
        machine
            .zone
            .iter()
            .for_each(|zone| *counts.entry(zone).or_default() += usize::from(machine.state != State::Leaving));
    }
    counts.into_iter().min_by_key(|(_, count)| *count).map(|(zone, _)| zone.clone())
}
