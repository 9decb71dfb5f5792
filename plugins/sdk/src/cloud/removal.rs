//! Deletes a machine, and only one that the pool lists.

use super::{Cloud, listing};
use crate::{Error, ErrorKind, Operation, Progress, Result};

pub fn remove(cloud: &impl Cloud, id: &str, shrink: bool, op: &Operation) -> Result<Progress> {
    if !shrink {
        return Err(Error::unsupported("removing a machine without shrinking its pool"));
    }
    let found = listing::find(listing::machines(cloud)?, id);
    if op.memo.0.is_none() {
        // With a memo, the host repeats the call after a lost reply, and need not wait for a listing to settle it.
        return Progress::remember(&true, format!("deleting {}", found?.name));
    }
    match found.and_then(|machine| cloud.delete(&machine)) {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(Progress::Done),
        progress => progress,
    }
}
