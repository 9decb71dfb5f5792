//! The one protocol for a write to a cloud, through retries, lost replies and crashes.
//!
//! 1. The planner creates an `Operation` and puts it in the record. The runner stores the record before it sends.
//! 2. Each later decision asks for the write's `state`, and sends it again while that is `Unsent` or `Unfinished`.
//! 3. The planner drops the operation from the record once the write is `Done` or `Refused`.
//!
//! Most writes are idempotent, a launch among them, and are simply repeated until they are done; `drive` does all that. A resize or a
//! removal would count twice. If its reply is lost, or an earlier runner left it open, its state is `Unknown`, and the
//! caller must find out from the provider's listing what came of it.

use super::effects::{Effects, retry_wait};
use crate::model::{
    Action, Attempt, CloudWrite, Failure, GroupId, InstanceId, Later, Launch, Moment, Operation,
    PluginErrorKind::{self, Conflict, Failed, NoCapacity, NotFound},
    Progress, Reply, Step, Subject, TaskError, Wait,
};

/// A write to one group.
pub struct Write<'w> {
    group: &'w GroupId,
    request: CloudWrite,
    /// For a launch, the ID of its operation. A group may have several at once.
    launch: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteState<'a> {
    Unsent,
    Running,
    /// The provider has more to do, or a try has failed and another is safe.
    Unfinished,
    Done(Moment),
    /// Since that moment nobody knows whether it has happened, and it must not be repeated.
    Unknown(Moment),
    /// It has not happened, and is not to be sent again under this operation.
    Refused(&'a TaskError),
}

/// How one kind of write differs from the others.
#[derive(Clone, Copy)]
pub struct WriteRules {
    is_idempotent: bool,
    /// The write has nothing left to do if its group does not exist.
    is_done_if_missing: bool,
    /// The errors by which a provider says that it has backed out, even after it has left a memo.
    refusals: &'static [PluginErrorKind],
}

impl WriteRules {
    pub const IDEMPOTENT: Self = Self { is_idempotent: true, is_done_if_missing: false, refusals: &[] };

    fn of(request: &CloudWrite) -> Self {
        let once = |refusals| Self { is_idempotent: false, refusals, ..Self::IDEMPOTENT };
        match request {
            CloudWrite::Resize { .. } => once(&[Conflict, NoCapacity, Failed]),
            CloudWrite::Remove { .. } => once(&[NotFound]),
            CloudWrite::Release { .. } => Self { is_done_if_missing: true, ..Self::IDEMPOTENT },
            CloudWrite::DeleteGroup => Self { is_done_if_missing: true, refusals: &[Conflict], ..Self::IDEMPOTENT },
            _ => Self::IDEMPOTENT,
        }
    }

    /// Works out where an operation stands, and copies the provider's newest memo into it, to be stored before the
    /// next try. `unknown_since` is when a try went unanswered, if one has.
    pub fn state<'a>(
        self,
        attempt: &'a Attempt,
        operation: &mut Operation,
        unknown_since: Option<Moment>,
    ) -> WriteState<'a> {
        let last = attempt.on(&operation.id.to_string());
        let error = match last.map(|last| (&last.result, last.finished)) {
            _ if attempt.running => return WriteState::Running,
            Some((Ok(Reply::Progress(Progress::Pending { memo, .. })), _)) => {
                operation.memo = memo.clone().or(operation.memo.take());
                return WriteState::Unfinished;
            }
            Some((Ok(_), finished)) => return WriteState::Done(finished),
            Some((Err(error), finished)) if self.is_done_if_missing && error.is_not_found() => {
                return WriteState::Done(finished);
            }
            Some((Err(error), _)) => Some(error),
            None => None,
        };
        let has_backed_out = error.and_then(TaskError::plugin_kind).is_some_and(|kind| self.refusals.contains(&kind));
        // After a lost reply, a repetition that finds its work done also answers `conflict` or `not-found`.
        let is_definite =
            error.and_then(TaskError::plugin_kind).is_some_and(|kind| matches!(kind, NoCapacity | Failed));
        // A provider that has left a memo knows where to go on.
        let can_go_on = (self.is_idempotent && error.is_some()) || operation.memo.is_some();
        match (error, unknown_since.filter(|_| !self.is_idempotent)) {
            _ if can_go_on && !has_backed_out => WriteState::Unfinished,
            (Some(error), _) if has_backed_out && is_definite => WriteState::Refused(error),
            (_, Some(since)) => WriteState::Unknown(since),
            (Some(error), None) => WriteState::Refused(error),
            (None, None) => WriteState::Unsent,
        }
    }
}

impl<'w> Write<'w> {
    pub fn new(group: &'w GroupId, request: CloudWrite) -> Self {
        Self { group, request, launch: None }
    }

    pub fn launch(group: &'w GroupId, launch: &Launch, replaces: Vec<InstanceId>) -> Self {
        let Launch { count, zone, is_cancelled, .. } = launch.clone();
        Self {
            group,
            request: CloudWrite::Launch { count, zone, replaces, is_cancelled },
            launch: Some(launch.operation.id.to_string()),
        }
    }

    /// The tries so far at this kind of write to this subject, under any operation.
    pub fn attempt<'a>(&self, effects: &Effects<'a>) -> &'a Attempt {
        effects.attempt(self.subject(), self.request.verb())
    }

    pub fn state<'a>(&self, effects: &Effects<'a>, operation: &mut Operation) -> WriteState<'a> {
        let unknown_since = self.unanswered_since(effects, operation);
        WriteRules::of(&self.request).state(self.attempt(effects), operation, unknown_since)
    }

    /// When a try of this operation last went unanswered. One that an earlier runner left open counts as unanswered
    /// since this runner started.
    pub fn unanswered_since(&self, effects: &Effects, operation: &Operation) -> Option<Moment> {
        let inherited = Moment { sequence: 0, time: effects.scope.run_started_at };
        let lost = self.attempt(effects).unanswered_on(&operation.id.to_string());
        lost.or((!effects.is_own_operation(operation)).then_some(inherited))
    }

    /// Sends the write, unless a try is running or backing off.
    pub fn send(&self, effects: &mut Effects, operation: &Operation) {
        let attempt = self.attempt(effects);
        let is_poll = attempt.pending().is_some_and(Later::is_poll);
        let polled_at = attempt.on(&operation.id.to_string()).filter(|_| is_poll).map(|last| last.finished.time);
        if effects.is_due(attempt) && polled_at.is_none_or(|at| effects.has_reached(at + effects.scope.poll_interval)) {
            let (pool, group, write) = (effects.scope.index, self.group.clone(), self.request.clone());
            let unanswered = self.unanswered_since(effects, operation);
            let is_uncertain = unanswered.is_some_and(|since| effects.input.now < since.time + effects.scope.lag);
            let action =
                Action::Cloud { pool, group, write, operation: Operation { is_uncertain, ..operation.clone() } };
            effects.start(self.subject(), operation.id.to_string(), action);
        }
    }

    /// Returns what an open write waits for, or a failure once its error is permanent or its time is up.
    pub fn wait(&self, effects: &mut Effects) -> Result<Wait, Failure> {
        let (attempt, (step, description)) = (self.attempt(effects), self.describe());
        let wait = match (retry_wait(attempt, step, &description)?, attempt.pending()) {
            (Some(retry), _) => retry,
            (_, Some(later)) if !attempt.running && later.is_poll() => Wait::Cloud { detail: later.reason.clone() },
            _ => Wait::Listing,
        };
        effects.wait_for_task(self.request.verb(), self.subject(), step, wait)
    }

    /// Takes an idempotent write one step further. Returns what it waits for, or `None` once it is done.
    pub fn drive(&self, effects: &mut Effects, operation: &mut Operation) -> Result<Option<Wait>, Failure> {
        if matches!(self.state(effects, operation), WriteState::Done(_)) {
            return Ok(None);
        }
        let wait = self.wait(effects)?;
        self.send(effects, operation);
        Ok(Some(wait))
    }

    pub fn subject(&self) -> Subject<'_> {
        match &self.request {
            _ if let Some(operation) = &self.launch => Subject::Object(operation),
            CloudWrite::Remove { instance, .. }
            | CloudWrite::SetServing { instance, .. }
            | CloudWrite::Update { instance, .. } => Subject::Instance(instance),
            CloudWrite::CreateGroup { .. } => Subject::Pool,
            _ => Subject::Group(self.group),
        }
    }

    /// The step that fails if the write does, and the words for the write in a message.
    pub fn describe(&self) -> (Step, String) {
        let group = self.group;
        match &self.request {
            CloudWrite::Resize { size, .. } => (Step::Launch, format!("resizing group {group} to {size}")),
            CloudWrite::Launch { is_cancelled: true, .. } => {
                (Step::Launch, format!("cancelling a launch in group {group}"))
            }
            CloudWrite::Launch { count, .. } => (Step::Launch, format!("launching {count} more in group {group}")),
            CloudWrite::Remove { instance, .. } => (Step::Remove, format!("removing instance {instance}")),
            CloudWrite::SetServing { serving: true, .. } => {
                (Step::Restore, "registering it with its load balancers".to_owned())
            }
            CloudWrite::SetServing { .. } => (Step::Drain, "deregistering it from its load balancers".to_owned()),
            CloudWrite::Hold { .. } => (Step::Hold, format!("holding group {group}")),
            CloudWrite::Release { .. } => (Step::Finish, format!("releasing group {group}")),
            CloudWrite::Update { .. } => (Step::Update, "its update".to_owned()),
            CloudWrite::CreateGroup { .. } => (Step::Configure, "creating the new group".to_owned()),
            CloudWrite::UpdateGroup => (Step::Configure, format!("updating group {group}")),
            CloudWrite::SetBounds(bounds) => {
                (Step::Configure, format!("setting the size limits of group {group} to {bounds}"))
            }
            CloudWrite::DeleteGroup => (Step::Configure, format!("deleting group {group}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Outcome, PluginError};

    const RESIZE: CloudWrite = CloudWrite::Resize { expected: 3, size: 4 };

    /// The name of the state after a try with this result, for an operation with this memo.
    fn state(request: &CloudWrite, result: Option<Result<Reply, PluginErrorKind>>, memo: Option<&str>) -> String {
        let mut operation = Operation { memo: memo.map(str::to_owned), ..Operation::default() };
        let unanswered = matches!(result, Some(Err(PluginErrorKind::Unavailable))).then(Moment::default);
        let mut attempt = Attempt::default();
        attempt.last = result.map(|result| Outcome {
            started: Moment::default(),
            finished: Moment::default(),
            basis: operation.id.to_string(),
            result: result.map_err(|kind| PluginError::new(kind, "no").into()),
        });
        let state = format!("{:?}", WriteRules::of(request).state(&attempt, &mut operation, unanswered));
        state.split('(').next().unwrap().to_owned()
    }

    #[test]
    fn after_a_lost_reply_only_an_idempotent_write_is_sent_again() {
        let lost = || Some(Err(PluginErrorKind::Unavailable));
        let remove = CloudWrite::Remove { instance: "i-1".into(), shrink: true };

        assert_eq!([state(&RESIZE, lost(), None), state(&remove, lost(), None)], ["Unknown", "Unknown"]);
        assert_eq!(state(&CloudWrite::UpdateGroup, lost(), None), "Unfinished");
    }

    #[test]
    fn a_provider_that_has_left_a_memo_goes_on_until_it_backs_out() {
        assert_eq!(state(&RESIZE, Some(Err(PluginErrorKind::Unavailable)), Some("half")), "Unfinished");
        assert_eq!(state(&RESIZE, Some(Err(PluginErrorKind::Conflict)), Some("half")), "Refused");
        assert_eq!(state(&RESIZE, Some(Err(PluginErrorKind::Throttled)), None), "Refused");
        assert_eq!(state(&RESIZE, None, None), "Unsent");
    }

    #[test]
    fn a_provider_that_has_backed_out_is_believed_even_after_a_lost_reply() {
        let after_a_lost_reply = |kind| {
            let mut operation = Operation { memo: Some("half".into()), ..Operation::default() };
            let (mut attempt, moment) = (Attempt::default(), Moment::default());
            let result = Err(PluginError::new(kind, "no").into());
            attempt.last = Some(Outcome { started: moment, finished: moment, basis: operation.id.to_string(), result });
            matches!(WriteRules::of(&RESIZE).state(&attempt, &mut operation, Some(moment)), WriteState::Refused(_))
        };
        assert_eq!([NoCapacity, Failed, Conflict].map(after_a_lost_reply), [true, true, false]);
    }

    #[test]
    fn a_group_that_is_gone_needs_no_release_or_deletion() {
        let missing = |request| state(&request, Some(Err(PluginErrorKind::NotFound)), None);

        assert_eq!([missing(CloudWrite::DeleteGroup), missing(CloudWrite::Release { undo: None })], ["Done", "Done"]);
        assert_eq!(missing(CloudWrite::UpdateGroup), "Unfinished");
    }

    #[test]
    fn a_pending_write_is_unfinished() {
        let later = Later::new("", std::time::Duration::ZERO);
        let pending = Reply::Progress(Progress::Pending { later, memo: None });

        assert_eq!(state(&RESIZE, Some(Ok(pending)), None), "Unfinished");
        assert_eq!(state(&RESIZE, Some(Ok(Reply::Progress(Progress::Done))), None), "Done");
    }
}
