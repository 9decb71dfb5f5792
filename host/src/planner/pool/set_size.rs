//! Resizing a group by naming its size, and working out from the listing what came of that.
//!
//! Wherever the listing leaves a doubt, the smaller surge is claimed, so that nobody else's capacity is ever removed.

use super::{handle::PoolMut, launch, launch_failures, listing};
use crate::{
    model::{
        CloudWrite, Failure, Group, Moment, Notice, Operation, PluginErrorKind, ResizeOutcome, TaskError, WRITE_DELAY,
        Wait,
    },
    planner::{
        cloud_write::{Write, WriteState},
        effects::{Effects, StepResult, done_if},
        view::{PoolView, capacity},
    },
};

/// An open resize.
pub struct SetSize<'r> {
    pub group: &'r Group,
    pub from: u32,
    pub to: u32,
    pub operation: &'r mut Operation,
    pub stop_at: &'r mut Option<u32>,
}

/// Waits until a listing shows what came of the group's last resize, and another may be sent.
pub fn await_turn(view: PoolView, effects: &mut Effects, group: &Group, to: u32) -> StepResult {
    let write = Write::new(&group.id, CloudWrite::Resize { expected: group.size, size: to });
    let attempt = write.attempt(effects);
    // A lack of stock has its own deadline.
    if attempt.error().is_some_and(|error| !is_out_of_stock(error) || !view.mode().is_advancing()) {
        let wait = write.wait(effects)?;
        effects.wait(wait);
    }
    done_if(effects.is_due(attempt) && attempt.last.as_ref().is_none_or(|last| view.listing.asked > last.finished))?;
    listing::await_fresh(view, effects)
}

impl<'r> SetSize<'r> {
    pub fn follow(mut self, pool: &mut PoolMut, effects: &mut Effects) -> Result<ResizeOutcome, Failure> {
        match self.write().state(effects, self.operation) {
            WriteState::Running => {}
            WriteState::Unfinished if self.await_stop(pool.view(), effects).is_err() => {}
            WriteState::Unsent | WriteState::Unfinished
                if self.to > self.from && capacity::is_hold_undone(pool.view(), self.group) =>
            {
                effects.wait(Wait::Hold { group: self.group.id.clone() });
                return Ok(ResizeOutcome::Open);
            }
            // An outage of the API server may have come between the decision and now.
            WriteState::Unsent if listing::await_fresh(pool.view(), effects).is_err() => {}
            WriteState::Unfinished
                if self.to > self.from
                    && launch::await_fresh_hold(pool.view(), effects, self.group, &self.write()).is_err() => {}
            WriteState::Unsent | WriteState::Unfinished => self.write().send(effects, self.operation),
            WriteState::Done(at) if self.await_listing(pool.view(), effects, at).is_ok() => {
                return Ok(self.conclude_done(pool, effects));
            }
            WriteState::Unknown(since) if self.await_listing(pool.view(), effects, since).is_ok() => {
                // The deadline runs on through the next try.
                self.write().wait(effects).ok();
                return Ok(self.conclude_unanswered(pool, effects));
            }
            // The deadline is for the write. The listing catches up by itself.
            WriteState::Done(_) => {
                listing::expect_change(pool.view(), effects);
                effects.wait(Wait::Listing);
                return Ok(ResizeOutcome::Open);
            }
            WriteState::Unknown(_) => listing::expect_change(pool.view(), effects),
            WriteState::Refused(error) if is_out_of_stock(error) && pool.mode().is_advancing() => {
                launch_failures::note(pool, effects, &self.group.id, error.to_string(), error.retry_after());
                return Ok(ResizeOutcome::NotApplied);
            }
            WriteState::Refused(_) => {
                self.write().wait(effects).ok();
                return Ok(ResizeOutcome::NotApplied);
            }
        }
        let wait = self.write().wait(effects)?;
        effects.wait(wait);
        Ok(ResizeOutcome::Open)
    }

    fn size(&self) -> u32 {
        self.stop_at.unwrap_or(self.to)
    }

    fn write(&self) -> Write<'r> {
        Write::new(&self.group.id, CloudWrite::Resize { expected: self.from, size: self.size() })
    }

    /// Cuts a growth that is no longer wanted short. A resize cannot be cancelled, and the provider may have things to
    /// put back, so it is asked to finish at the size that the group has reached.
    fn await_stop(&mut self, view: PoolView, effects: &mut Effects) -> StepResult {
        if self.stop_at.is_some() || self.group.size >= self.to || !launch::is_unwanted(view, self.group) {
            return Ok(());
        }
        if self.to > self.from {
            let last_call = self.write().attempt(effects).last.as_ref().map(|last| last.finished.time);
            listing::expect_change(view, effects);
            listing::catch_up(view, effects, last_call.unwrap_or(effects.scope.run_started_at))?;
            *self.stop_at = Some(self.group.size.max(self.from));
        }
        Ok(())
    }

    /// Waits for a listing from after that moment that shows the new size, or that can no longer be lagging.
    fn await_listing(&self, view: PoolView, effects: &mut Effects, since: Moment) -> StepResult {
        done_if(view.listing.asked > since)?;
        // Of a resize that takes several calls, one may land after another has finished it, and add a machine again.
        let unanswered =
            self.write().unanswered_since(effects, self.operation).filter(|_| self.operation.memo.is_some());
        done_if(unanswered.is_none_or(|since| effects.has_reached(since.time + WRITE_DELAY)))?;
        if self.group.size == self.size() { Ok(()) } else { listing::catch_up(view, effects, since.time) }
    }

    /// The provider has made the change. A growth counts only as far as it is still there.
    fn conclude_done(&self, pool: &mut PoolMut, effects: &mut Effects) -> ResizeOutcome {
        let (Group { id, size, .. }, asked) = (self.group, self.size());
        if self.to < self.from {
            return self.applied(pool, self.to);
        }
        // A provider that goes on from its memo grows the group to the size, whatever has happened to it in between.
        if self.operation.memo.is_some() && self.write().unanswered_since(effects, self.operation).is_some() {
            let (from, to) = (self.from, self.to);
            let message = format!(
                "no reply came to resizing group {id} from {from} to {to}, so it was repeated; \
                 that has undone any scale-in in between"
            );
            effects.notice(Notice::Assumed, None, message);
        }
        if *size < asked {
            let message = format!("group {id} was grown to {asked} and has {size}, which counts as a failed launch");
            effects.notice(Notice::MachineLost, None, message);
            launch_failures::note(pool, effects, id, "its new machines have vanished".to_owned(), None);
        }
        self.applied(pool, (*size).clamp(self.from, self.to))
    }

    /// Goes by the size that the group has now, and says so.
    fn conclude_unanswered(&self, pool: &mut PoolMut, effects: &mut Effects) -> ResizeOutcome {
        let (from, to) = (self.from, self.size());
        let (code, conclusion, reached) = match self.group.size {
            size if size == to => {
                (Notice::Assumed, "; it has that size now, so the change is taken as made".into(), to)
            }
            size if size == from => {
                (Notice::Assumed, "; its size is unchanged, so the change is taken as not made".into(), from)
            }
            size => {
                let conclusion =
                    format!(", and someone else has made it {size}; it may end {} too large", to.abs_diff(from));
                (Notice::SizeChanged, conclusion, from.min(to))
            }
        };
        let message = format!("no reply came to resizing group {} from {from} to {to}{conclusion}", self.group.id);
        effects.notice(code, None, message);
        self.applied(pool, reached)
    }

    fn applied(&self, pool: &mut PoolMut, to: u32) -> ResizeOutcome {
        if to == self.from {
            return ResizeOutcome::NotApplied;
        }
        pool.group_mut(&self.group.id).new_machines.record_resize(self.from, to);
        ResizeOutcome::Applied(to)
    }
}

fn is_out_of_stock(error: &TaskError) -> bool {
    error.plugin_kind() == Some(PluginErrorKind::NoCapacity)
}
