//! The deadlines for a whole pool. A node in flight has its own, and so has each task and plugin.

use crate::{
    model::{Failure, Step, Subject, Wait},
    planner::{
        effects::{Effects, timed_out},
        time::Timer,
        view::{Counts, Mode, PoolView, eligibility::NO_ROOM_REMEDY},
    },
};

/// Fails a pool that has waited too long for a person, or has waited too long with no node on its way in or out.
pub fn check(view: PoolView, effects: &mut Effects) -> Result<(), Failure> {
    if let Some(wait) = effects.waits().iter().find(|wait| wait.is_for_a_person()).cloned() {
        let limit = view.input.rollout.spec.pause_timeout_or_default();
        let paused = effects.wait_or_time_out(Timer::Pause, Subject::Pool, limit, Step::Admit, wait);
        paused.map_err(|failure| failure.remedy("run again to continue from here, or lengthen `pauseTimeout`"))?;
    }
    let is_covered = is_making_progress(view) || effects.waits().iter().any(|wait| has_its_own_end(view, wait));
    if is_covered || !effects.run_deadline(Timer::Progress, Subject::Pool, view.api_timeout()).is_expired() {
        return Ok(());
    }
    // The undo that may follow gets its own time.
    effects.reset_timer(Timer::Progress, Subject::Pool);
    let step = if view.mode() == Mode::Roll { Step::Admit } else { Step::Restore };
    let failure = timed_out(step, view.api_timeout(), effects.waits());
    Err(match effects.waits().first() {
        Some(Wait::Unavailable { .. }) if !view.is_control_plane() => failure.remedy(NO_ROOM_REMEDY),
        Some(Wait::GroupTurn { .. }) => failure.remedy("run again once the group has its new template"),
        _ => failure,
    })
}

fn is_making_progress(view: PoolView) -> bool {
    view.record.closing.is_some()
        || view.record.nodes_in_flight().any(|id| !view.run.is_node_halted(id))
        || (view.has_record && view.mode().is_advancing() && Counts::of(view).provisioning > 0)
}

fn has_its_own_end(view: PoolView, wait: &Wait) -> bool {
    match wait {
        Wait::Zone { .. } | Wait::InFlight | Wait::GroupTurn { .. } => view.order.are_others_working,
        Wait::Pool { .. } | Wait::Interval { .. } | Wait::Policy { .. } => true,
        Wait::Soak { .. } | Wait::Step { .. } | Wait::Regression { .. } => true,
        Wait::Launch { detail: Some(_), .. } => view.mode().is_advancing(),
        wait => wait.is_for_a_person(),
    }
}
