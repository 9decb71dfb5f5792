//! Deletes a machine, and only one that the pool lists. It follows the deletion to its end, since a cloud may accept
//! one and then fail.

use serde::{Deserialize, Serialize};

use super::{Cloud, State, listing};
use crate::{Error, ErrorKind, Operation, Progress, Result, Wait};

/// How many listings may show no sign of an accepted deletion before it is sent again.
const LISTINGS_BEFORE_RETRY: u32 = 5;

#[derive(Default, Serialize, Deserialize)]
struct Removal {
    /// Counts those listings, once the cloud has accepted the deletion.
    listings: Option<u32>,
}

pub fn remove(cloud: &impl Cloud, id: &str, shrink: bool, op: &Operation) -> Result<Progress> {
    if !shrink {
        return Err(Error::unsupported("removing a machine without shrinking its pool"));
    }
    let Some(Removal { listings }) = op.memo.read()? else {
        // With a memo, the host repeats the call after a lost reply, and need not wait for a listing to settle it.
        let machine = listing::find(listing::machines(cloud)?, id)?;
        return Progress::remember(&Removal::default(), format!("deleting {}", machine.name));
    };
    let Some(machine) = listing::machines(cloud)?.into_iter().find(|it| it.id == id) else { return Ok(Progress::Done) };
    let failure = machine.failure.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
    let wait = |seconds| Wait::seconds(seconds, format!("the cloud to delete {}{failure}", machine.name));
    match listings {
        _ if machine.state == State::Leaving => Ok(wait(1).into()),
        Some(count) if count < LISTINGS_BEFORE_RETRY => wait(2).remembering(&Removal { listings: Some(count + 1) }),
        _ => match cloud.delete(&machine) {
            Ok(Progress::Done) => wait(0).remembering(&Removal { listings: Some(0) }),
            Err(error) if error.kind == ErrorKind::NotFound => Ok(Progress::Done),
            progress => progress,
        },
    }
}
