//! Running one write to completion: choosing its request ID, recovering from a lost response, and polling its
//! operation.

use noderoll_sdk::http::Request;
use noderoll_sdk::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api;
use crate::location::Address;
use crate::operation::{CloudOperation, POLL_INTERVAL, request_id};

const MAX_BACKOFF_SECONDS: u64 = 60;

pub struct Write<'a> {
    op: &'a Operation,
    group: &'a Address,
    /// What the write does, as a verb phrase for messages, such as "resize GROUP to 3".
    task: String,
    retries_any_failure: bool,
    /// The kind of error for an operation that fails with an unknown code.
    unknown_failure: ErrorKind,
    undo: Option<Value>,
}

/// What an earlier call of the same operation may have done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PriorAttempt {
    NothingKnown,
    MayHaveWritten,
}

/// The memo of a write.
#[derive(Serialize, Deserialize)]
struct Attempt {
    /// The ID of the host's operation that stored this memo. It is checked because a hold starts with the memo of the
    /// previous hold.
    of: String,
    failures: u32,
    stage: Stage,
    /// For a hold: what it has to put back.
    #[serde(skip_serializing_if = "Option::is_none")]
    undo: Option<Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Stage {
    Unsent,
    Unanswered,
    /// Compute Engine is running the operation of this name.
    Running(String),
}

impl<'a> Write<'a> {
    pub fn new(op: &'a Operation, group: &'a Address, task: String) -> Self {
        Self { op, group, task, retries_any_failure: false, unknown_failure: ErrorKind::Failed, undo: None }
    }

    /// Keeps `undo` in every memo of the write, under that key.
    pub fn with_undo(self, undo: Value) -> Self {
        Self { undo: Some(undo), ..self }
    }

    /// Reports an operation that fails with an unknown code as `kind`, and not as `Failed`.
    pub fn report_unknown_failure_as(self, kind: ErrorKind) -> Self {
        Self { unknown_failure: kind, ..self }
    }

    /// Retries even failures that look permanent. Use this for a write that a later run must finish: the memo outlives
    /// the run, so a final failure would only be reported again.
    pub fn retry_on_any_failure(self) -> Self {
        Self { retries_any_failure: true, ..self }
    }

    /// Asks the host to store a memo, before anything is sent.
    pub fn store_memo(&self) -> Result<Progress> {
        Progress::remember(&self.attempt(0, Stage::Unsent), self.reason())
    }

    /// Takes the next step of the write. `build_request` reads the current state and returns the request to send, or
    /// `None` if nothing is left to do. It runs before every send, because Google does not document how long it
    /// remembers a request ID.
    pub fn run(&self, build_request: impl FnOnce(PriorAttempt) -> Result<Option<Request>>) -> Result<Progress> {
        let attempt = self.op.memo.read::<Attempt>()?.filter(|attempt| attempt.of == self.op.id);
        let (failures, stage) = attempt.map_or((0, Stage::Unsent), |attempt| (attempt.failures, attempt.stage));
        if let Stage::Running(name) = &stage
            && let Some(operation) = CloudOperation::read(self.group, name)?
        {
            return self.handle_operation(operation, failures);
        }
        let prior =
            if matches!(stage, Stage::Unsent) { PriorAttempt::NothingKnown } else { PriorAttempt::MayHaveWritten };
        let Some(request) = build_request(prior)? else { return Ok(Progress::Done) };
        match api::send(&request.query("requestId", request_id(self.op, failures))) {
            // Resend with the same request ID. Compute Engine then returns the original operation, however long that
            // takes to finish.
            Err(error) if error.kind == ErrorKind::Unavailable => {
                let wait = Wait::seconds(1, format!("an answer to the request to {} ({error})", self.task));
                wait.remembering(&self.attempt(failures, Stage::Unanswered))
            }
            operation => self.handle_operation(operation?, failures),
        }
    }

    fn handle_operation(&self, operation: CloudOperation, failures: u32) -> Result<Progress> {
        if !operation.is_done() {
            return Wait::new(POLL_INTERVAL, self.reason())
                .remembering(&self.attempt(failures, Stage::Running(operation.name)));
        }
        let Some(causes) = operation.error else { return Ok(Progress::Done) };
        let is_transient = match causes.kind() {
            Some(kind) => kind == ErrorKind::Throttled,
            None => matches!(operation.http_error_status_code, Some(412 | 429 | 500..)),
        };
        if is_transient || self.retries_any_failure {
            let backoff = 2_u64.saturating_pow(failures).min(MAX_BACKOFF_SECONDS);
            let wait = Wait::seconds(backoff, format!("another try to {} ({causes})", self.task));
            return wait.remembering(&self.attempt(failures.saturating_add(1), Stage::Unsent));
        }
        let otherwise = if causes.is_misconfiguration() { ErrorKind::Failed } else { self.unknown_failure };
        let message = format!("Compute Engine could not {}: {causes}", self.task);
        Err(Error::new(causes.kind().unwrap_or(otherwise), message))
    }

    fn attempt(&self, failures: u32, stage: Stage) -> Attempt {
        Attempt { of: self.op.id.clone(), failures, stage, undo: self.undo.clone() }
    }

    fn reason(&self) -> String {
        format!("Compute Engine to {}", self.task)
    }
}

pub fn has_memo(memo: &Memo) -> bool {
    *memo != Memo::default()
}
