//! The results of the runner's own tasks.

use std::{collections::HashMap, time::Duration};

use super::Moment;
use crate::model::{
    ApiErrorKind, Later, PluginErrorKind, PoolKey, Progress, Reply, Scope, Subject, Task, TaskError, Timestamp, Verb,
    Verdict,
};

const MIN_RETRY_DELAY: Duration = Duration::from_millis(20);
const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// An API server that has just restarted answers 403 for a moment, so even that is tried again.
const TRIES_FOR_PERMANENT_ERROR: u32 = 6;
const TRIES_FOR_DENIAL: u32 = 5;

/// Tells apart the tasks whose subjects have the same name.
type Key = (Scope, Verb);

/// The attempts at all tasks, by the subject's name.
#[derive(Debug, Default)]
pub struct Attempts(HashMap<String, Vec<(Key, Attempt)>>);

/// The tries so far at one verb on one subject.
#[derive(Debug, Default)]
pub struct Attempt {
    pub running: bool,
    pub last: Option<Outcome>,
    /// How many tries in a row have failed.
    pub failures: u32,
    /// How many of the latest failures in a row were permanent errors.
    permanent_failures: u32,
    /// The basis and end of the last try that may or may not have had its effect.
    pub unanswered: Option<(String, Moment)>,
    /// Since when every answer has been a pass.
    pub passing_since: Option<Moment>,
}

#[derive(Debug)]
pub struct Outcome {
    pub started: Moment,
    pub finished: Moment,
    pub basis: String,
    pub result: Result<Reply, TaskError>,
}

impl Attempts {
    pub fn get(&self, pool: PoolKey, subject: Subject, verb: Verb) -> &Attempt {
        let (scope, name) = subject.resolve(pool);
        self.find(name, (scope, verb))
    }

    pub fn is_running(&self, task: &Task) -> bool {
        self.find(&task.subject.name, key(task)).running
    }

    /// Whether the task's last try, on the same basis, asked for another after a pause.
    pub(super) fn was_polling(&self, task: &Task) -> bool {
        let attempt = self.find(&task.subject.name, key(task));
        attempt.on(&task.basis).is_some() && attempt.pending().is_some_and(Later::is_poll)
    }

    fn find(&self, name: &str, key: Key) -> &Attempt {
        static UNTRIED: Attempt = Attempt {
            running: false,
            last: None,
            failures: 0,
            permanent_failures: 0,
            unanswered: None,
            passing_since: None,
        };
        let found = self.0.get(name).and_then(|all| all.iter().find(|(tried, _)| *tried == key));
        found.map_or(&UNTRIED, |(_, attempt)| attempt)
    }

    pub(super) fn start(&mut self, task: &Task) {
        let (all, key) = (self.0.entry(task.subject.name.clone()).or_default(), key(task));
        match all.iter_mut().find(|(tried, _)| *tried == key) {
            Some((_, attempt)) => attempt.running = true,
            None => all.push((key, Attempt { running: true, ..Attempt::default() })),
        }
    }

    pub(super) fn finish(&mut self, task: &Task, outcome: Outcome) {
        let mut all = self.0.get_mut(&task.subject.name).into_iter().flatten();
        if let Some((_, attempt)) = all.find(|(tried, _)| *tried == key(task)) {
            attempt.finish(outcome);
        }
    }

    pub(super) fn forget(&mut self, subject: &str) {
        self.0.remove(subject);
    }
}

fn key(task: &Task) -> Key {
    (task.subject.scope, task.action.verb())
}

impl Attempt {
    fn finish(&mut self, outcome: Outcome) {
        self.running = false;
        self.failures = if outcome.result.is_ok() { 0 } else { self.failures + 1 };
        let is_permanent = outcome.result.as_ref().is_err_and(TaskError::is_permanent);
        self.permanent_failures = if is_permanent { self.permanent_failures + 1 } else { 0 };
        if outcome.result.as_ref().is_err_and(TaskError::has_unknown_outcome) {
            self.unanswered = Some((outcome.basis.clone(), outcome.finished));
        }
        let passed =
            matches!(&outcome.result, Ok(Reply::Verdicts(all)) if all.iter().all(|it| *it == Ok(Verdict::Pass)));
        self.passing_since = self.passing_since.or(Some(outcome.started)).filter(|_| passed);
        self.last = Some(outcome);
    }

    /// Returns the last outcome, if its task had this basis.
    pub fn on(&self, basis: &str) -> Option<&Outcome> {
        self.last.as_ref().filter(|last| last.basis == basis)
    }

    /// When a try on this basis last went unanswered.
    pub fn unanswered_on(&self, basis: &str) -> Option<Moment> {
        self.unanswered.as_ref().filter(|(tried, _)| tried == basis).map(|(_, since)| *since)
    }

    /// The plugin's request to come back later, if that was its last answer.
    pub fn pending(&self) -> Option<&Later> {
        if let Some(Reply::Progress(Progress::Pending { later, .. })) = self.reply() { Some(later) } else { None }
    }

    pub fn reply(&self) -> Option<&Reply> {
        self.last.as_ref()?.result.as_ref().ok()
    }

    pub fn error(&self) -> Option<&TaskError> {
        self.last.as_ref()?.result.as_ref().err()
    }

    /// Returns the last error, once it has proved permanent.
    pub fn permanent_error(&self) -> Option<&TaskError> {
        self.error().filter(|error| {
            error.plugin_kind() == Some(PluginErrorKind::Failed) || self.permanent_failures >= TRIES_FOR_PERMANENT_ERROR
        })
    }

    /// Returns the last error, once admission or RBAC has turned several tries in a row down.
    pub fn denial(&self) -> Option<&TaskError> {
        use ApiErrorKind::{Admission, Forbidden, Invalid};
        let is_denial = |error: &&TaskError| matches!(error.api_kind(), Some(Admission | Forbidden | Invalid));
        self.error().filter(is_denial).filter(|_| self.failures >= TRIES_FOR_DENIAL)
    }

    /// When the next try is allowed, after a failure or a request to come back later.
    pub fn not_before(&self) -> Option<Timestamp> {
        let last = self.last.as_ref()?;
        let pause = match &last.result {
            Ok(Reply::Progress(Progress::Pending { later, .. })) => later.retry_after.max(MIN_RETRY_DELAY),
            Ok(_) => return None,
            Err(error) => {
                let doubled = FIRST_BACKOFF * 2_u32.pow(self.failures.saturating_sub(1).min(16));
                doubled.min(MAX_BACKOFF).max(error.retry_after().unwrap_or_default())
            }
        };
        Some(last.finished.time + pause)
    }
}
