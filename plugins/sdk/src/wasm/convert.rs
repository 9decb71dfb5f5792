//! Conversions between the SDK's types and the WIT types that all interfaces share.

use std::time::Duration;

use serde_json::{Value, json};

use super::bindings::types;
use crate::{Error, ErrorKind, Memo, Operation, Progress, Verdict, Wait};

/// Converts between two enums that have the same cases.
macro_rules! same_cases {
    ($from:ty => $to:ty: $($case:ident)+) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                match value {
                    $(<$from>::$case => Self::$case,)+
                }
            }
        }
    };
}
pub(super) use same_cases;

same_cases!(ErrorKind => types::ErrorKind:
    InvalidConfig Denied NotFound Conflict Throttled Unavailable NoCapacity Unsupported Failed Other);
same_cases!(types::ErrorKind => ErrorKind:
    InvalidConfig Denied NotFound Conflict Throttled Unavailable NoCapacity Unsupported Failed Other);

pub(super) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

impl From<Error> for types::Error {
    fn from(error: Error) -> Self {
        Self {
            kind: error.kind.into(),
            message: error.message,
            retry_after_ms: error.retry_after.map(millis),
            extra: json!({"field": error.field, "poolField": error.pool_field}).to_string(),
        }
    }
}

impl From<types::Error> for Error {
    fn from(error: types::Error) -> Self {
        let retry_after = error.retry_after_ms.map(Duration::from_millis);
        Self { retry_after, ..Self::new(error.kind.into(), error.message) }
    }
}

impl From<types::Operation> for Operation {
    fn from(op: types::Operation) -> Self {
        let extra: Value = serde_json::from_str(&op.extra).unwrap_or_default();
        let undo = Memo(extra["undo"].as_str().map(str::to_owned));
        Self {
            id: op.id,
            memo: Memo(op.memo),
            protect: extra["protect"] == true,
            undo,
            is_uncertain: extra["uncertain"] == true,
        }
    }
}

impl From<Wait> for types::Wait {
    fn from(wait: Wait) -> Self {
        Self { reason: wait.reason, retry_after_ms: millis(wait.retry_after) }
    }
}

impl From<Progress> for types::Progress {
    fn from(progress: Progress) -> Self {
        match progress {
            Progress::Done => Self::Done,
            Progress::Pending { wait, memo } => Self::Pending(types::Pending { wait: wait.into(), memo: memo.0 }),
        }
    }
}

impl From<Verdict> for types::Verdict {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Pass,
            Verdict::Wait(wait) => Self::Wait(wait.into()),
            Verdict::Fail(reason) => Self::Fail(reason),
        }
    }
}

pub(super) fn convert_all<A: Into<B>, B>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(Into::into).collect()
}
