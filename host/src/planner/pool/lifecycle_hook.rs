//! An instance that the cloud holds back on its way in or out, such as for a lifecycle hook. That time has a deadline of
//! its own, and the instance's usual deadline starts afterwards.

use super::listing;
use crate::{
    model::{Failure, Finding, InstanceId, Step, Subject, Wait},
    planner::{effects::Effects, time::Timer, view::PoolView},
};

/// Returns the wait if the instance is held back, and a failure once that has lasted for longer than the cloud allows.
pub fn wait(view: PoolView, effects: &mut Effects, id: &InstanceId, step: Step) -> Result<Option<Wait>, Failure> {
    let finding = view.member(id).and_then(|member| member.group.findings_about(id, Finding::LIFECYCLE_HOOK).next());
    let Some(finding) = finding else { return Ok(None) };
    listing::expect_change(view, effects);
    let limit = finding.duration.unwrap_or_default() + view.api_timeout();
    let wait = Wait::Cloud { detail: finding.message.clone() };
    effects.wait_or_time_out(Timer::LifecycleHook, Subject::Instance(id), limit, step, wait).map(Some)
}
