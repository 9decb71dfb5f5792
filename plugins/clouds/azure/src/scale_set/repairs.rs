//! Turning off a set's automatic repairs for a rollout. They replace a VM that looks unhealthy, as one does that is
//! drained or reimaged.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::Finding;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ScaleSet;
use crate::arm::{self, merge, short_wait};

/// The memo of a hold. There is one only if repairs were on.
#[derive(Serialize, Deserialize)]
struct Held {
    repairs: bool,
}

pub fn finding(set: &ScaleSet<'_>) -> Option<Finding> {
    are_on(set).then(|| Finding::needs_hold(format!("automatic repairs of {} are off during the rollout", set.name())))
}

pub fn hold(set: &ScaleSet<'_>, memo: &Memo) -> Result<Progress> {
    let reason = format!("Azure to turn off the automatic repairs of {}", set.name());
    match memo.read::<Held>()? {
        _ if !are_on(set) => Ok(Progress::Done),
        None => Progress::remember(&Held { repairs: true }, reason),
        Some(_) => write(set, false).map(|()| short_wait(reason).into()),
    }
}

/// Turns repairs on again. It writes even if they read as on: that read may be from before the hold, and the ETag then
/// fails the write.
pub fn release(set: &ScaleSet<'_>, undo: &Memo) -> Result<Progress> {
    if undo.read::<Held>()?.is_none() || set.is_deleting() {
        return Ok(Progress::Done);
    }
    match write(set, true) {
        Err(error) if error.kind == ErrorKind::Conflict => {
            Ok(short_wait(format!("a current read of {} ({error})", set.name())).into())
        }
        written => written.map(|()| Progress::Done),
    }
}

/// Turns on, in the body of a set's copy, what a hold has turned off in the set.
pub fn restore_in(body: &mut Value, undo: &Memo) -> Result<()> {
    undo.read::<Held>()?.into_iter().for_each(|_| merge(body, setting(true)));
    Ok(())
}

fn are_on(set: &ScaleSet<'_>) -> bool {
    set.is_true("/properties/automaticRepairsPolicy/enabled")
}

fn setting(enabled: bool) -> Value {
    json!({"properties": {"automaticRepairsPolicy": {"enabled": enabled}}})
}

/// Writes the whole policy, so that its grace period and action do not go back to their defaults.
fn write(set: &ScaleSet<'_>, enabled: bool) -> Result<()> {
    let mut body = json!({"properties": {"automaticRepairsPolicy": set.at("/properties/automaticRepairsPolicy")}});
    merge(&mut body, setting(enabled));
    arm::send(&set.address.patch_request(set).json(&body)).map(drop)
}
