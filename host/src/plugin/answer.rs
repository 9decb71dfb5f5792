//! Converts between the WIT types and the host's. Values from a plugin are limited in size and made printable.

use std::{collections::HashSet, time::Duration};

use super::{
    bindings::{policy, types},
    text::printable,
};
use crate::model::{Context, Later, Operation, PluginError, PluginErrorKind, Progress, Ruling, Treatment, Verdict};
use crate::spec::is_unprintable;

const MAX_MEMO: usize = 4 << 10;
const MIN_RETRY_AFTER: Duration = Duration::from_millis(100);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(5 * 60);

const KINDS: [(types::ErrorKind, PluginErrorKind); 9] = [
    (types::ErrorKind::InvalidConfig, PluginErrorKind::InvalidConfig),
    (types::ErrorKind::Denied, PluginErrorKind::Denied),
    (types::ErrorKind::NotFound, PluginErrorKind::NotFound),
    (types::ErrorKind::Conflict, PluginErrorKind::Conflict),
    (types::ErrorKind::Throttled, PluginErrorKind::Throttled),
    (types::ErrorKind::Unavailable, PluginErrorKind::Unavailable),
    (types::ErrorKind::NoCapacity, PluginErrorKind::NoCapacity),
    (types::ErrorKind::Unsupported, PluginErrorKind::Unsupported),
    (types::ErrorKind::Failed, PluginErrorKind::Failed),
];

fn retry_after(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds).clamp(MIN_RETRY_AFTER, MAX_RETRY_AFTER)
}

impl From<types::Error> for PluginError {
    fn from(error: types::Error) -> Self {
        let kind = KINDS
            .iter()
            .find(|(kind, _)| *kind == error.kind)
            .map_or(PluginErrorKind::Other, |(_, host_kind)| *host_kind);
        let in_config = || config_error_field(&error).map(|field| format!("provider.{field}"));
        let pool_field = error_field(&error, "poolField").or_else(in_config);
        let retry_after = error.retry_after_ms.map(retry_after);
        Self { kind, message: printable(&error.message), retry_after, pool_field }
    }
}

/// Returns the rollout file's field path that the error gives under `key` in its `extra` JSON.
pub fn error_field(error: &types::Error, key: &str) -> Option<String> {
    let extra: serde_json::Value = serde_json::from_str(&error.extra).ok()?;
    extra[key].as_str().filter(|field| field.len() <= 256 && !field.contains(is_unprintable)).map(str::to_owned)
}

/// Returns the config field that the error refers to, such as `config.groups[0]`.
pub fn config_error_field(error: &types::Error) -> Option<String> {
    error_field(error, "field").map(|field| match field.as_str() {
        "" | "." => "config".to_owned(),
        index if index.starts_with('[') => format!("config{index}"),
        key => format!("config.{key}"),
    })
}

impl From<PluginError> for types::Error {
    fn from(error: PluginError) -> Self {
        let known = KINDS.iter().find(|(_, host_kind)| *host_kind == error.kind);
        Self {
            kind: known.map_or(types::ErrorKind::Other, |(kind, _)| *kind),
            message: error.message,
            retry_after_ms: error.retry_after.and_then(|span| span.as_millis().try_into().ok()),
            extra: String::new(),
        }
    }
}

impl From<&Operation> for types::Operation {
    fn from(operation: &Operation) -> Self {
        let extra = if operation.is_uncertain { r#"{"uncertain":true}"# } else { "" };
        Self { id: operation.id.to_string(), memo: operation.memo.clone(), extra: extra.to_owned() }
    }
}

impl From<types::Wait> for Later {
    fn from(wait: types::Wait) -> Self {
        let expected = Duration::from_millis(wait.retry_after_ms);
        Self { reason: printable(&wait.reason), retry_after: retry_after(wait.retry_after_ms), expected }
    }
}

impl From<types::Verdict> for Verdict {
    fn from(verdict: types::Verdict) -> Self {
        match verdict {
            types::Verdict::Pass => Self::Pass,
            types::Verdict::Wait(wait) => Self::Wait(wait.into()),
            types::Verdict::Fail(reason) => Self::Fail(printable(&reason)),
        }
    }
}

impl From<policy::Treatment> for Treatment {
    fn from(treatment: policy::Treatment) -> Self {
        match treatment {
            policy::Treatment::Leave => Self::Leave,
            policy::Treatment::Evict(order) => Self::Evict(order),
            policy::Treatment::Handled => Self::Handled,
            policy::Treatment::LetFinish => Self::LetFinish,
            policy::Treatment::Wait(wait) => Self::Wait(wait.into()),
            policy::Treatment::Refuse => Self::Refuse,
        }
    }
}

/// Converts an operation's progress. A memo that is too long is rejected and not truncated, because the plugin must get
/// it back unchanged.
///
/// An operation's first memo may ask for the next call at once. Later answers get the minimum delay, so that a plugin
/// cannot keep the runner busy storing the record.
pub fn progress(progress: types::Progress, operation: &Operation) -> Result<Progress, String> {
    let types::Progress::Pending(types::Pending { wait, memo }) = progress else { return Ok(Progress::Done) };
    if let Some(memo) = memo.as_ref().filter(|memo| memo.len() > MAX_MEMO) {
        return Err(format!("its memo has {} bytes, and the limit is {MAX_MEMO}", memo.len()));
    }
    let mut later = Later::from(wait);
    if later.expected.is_zero() && memo.is_some() && operation.memo.is_none() {
        later.retry_after = Duration::ZERO;
    }
    Ok(Progress::Pending { later, memo })
}

/// Converts a policy's rulings, and drops those for pods that are not in the context.
pub fn rulings(rulings: Vec<policy::Ruling>, context: &Context) -> Vec<Ruling> {
    let pods: HashSet<_> = context.pods.iter().map(|pod| &pod.metadata.uid).collect();
    rulings
        .into_iter()
        .filter(|ruling| pods.contains(&ruling.pod_uid))
        .map(|ruling| Ruling {
            pod: ruling.pod_uid,
            treatment: ruling.treatment.into(),
            reason: printable(&ruling.reason),
            is_excused: serde_json::from_str::<serde_json::Value>(&ruling.extra)
                .is_ok_and(|extra| extra["waitForReplacement"] == false),
        })
        .collect()
}
