//! Taking an instance out of the cloud's load balancers, and putting it back.

use super::flight::NodeInFlight;
use crate::{
    model::{Ability, CloudWrite, Failure, Traffic, WRITE_DELAY, Wait},
    planner::{cloud_write::Write, effects::Effects, view::Member},
};

/// Returns what that waits for, or `None` once the instance is as it should be.
pub fn set_serving(
    effects: &mut Effects,
    node: &mut NodeInFlight,
    member: &Member,
    serving: bool,
) -> Result<Option<Wait>, Failure> {
    let traffic = &mut node.retirement.traffic;
    let undo = traffic.as_ref().and_then(|traffic| traffic.undo.clone());
    let request = CloudWrite::SetServing { instance: member.id().clone(), serving, undo: undo.clone() };
    let write = Write::new(&member.group.id, request);
    if traffic.as_ref().is_none_or(|traffic| traffic.serving) != serving && member.group.can(Ability::Traffic) {
        // The opposite write must not land after this one.
        let attempt = write.attempt(effects);
        let inherited = traffic.as_ref().and_then(|it| it.operation.as_ref()).map(|_| effects.scope.run_started_at);
        let unanswered = attempt.unanswered.as_ref().map(|(_, since)| since.time).max(inherited);
        if attempt.running || unanswered.is_some_and(|since| !effects.has_reached(since + WRITE_DELAY)) {
            return Ok(Some(Wait::Listing));
        }
        *traffic = Some(Traffic { serving, operation: Some(effects.new_operation()), undo });
    }
    let Some(Traffic { operation: open, undo, .. }) = traffic else { return Ok(None) };
    let wait = open.as_mut().map(|operation| write.drive(effects, operation)).transpose()?.flatten();
    if let Some(memo) = open.as_ref().and_then(|operation| operation.memo.as_ref()).filter(|_| !serving) {
        *undo = Some(memo.clone());
    }
    open.take_if(|_| wait.is_none());
    Ok(wait.map(|wait| if let Wait::Cloud { detail } = wait { Wait::Traffic { detail } } else { wait }))
}
