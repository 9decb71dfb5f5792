//! Polling a long-running Compute operation across plugin calls.

use std::time::Duration;

use noderoll_sdk::http::Response;
use noderoll_sdk::prelude::*;
use serde::{Deserialize, Serialize};

use super::{ApiError, Arm, ENDPOINT, Resource, error, query_of};

/// How far Azure's eventually consistent reads usually lag behind writes, at most.
pub const READ_LAG: Duration = Duration::from_secs(10);
/// The lag to allow for wherever a stale read could cost a VM, or leave one unaccounted for.
pub const MAX_READ_LAG: Duration = Duration::from_secs(120);
const DEFAULT_POLL_INTERVAL: Duration = Duration::from_secs(2);
/// The host's limit, less room for what later calls add to the memo.
const MAX_MEMO_BYTES: usize = 4096 - 32;

/// The path and query at which to poll an operation. Empty if Azure gave no usable URL, or the URL did not fit in the
/// memo.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PollUrl(String);

pub enum Outcome {
    Running(Duration),
    Succeeded,
    Failed(ApiError),
    /// A later write preempted the operation, and may or may not have done its work.
    Preempted,
    /// The operation cannot be polled, so its result must be inferred from the resource's state.
    Unknown,
}

impl PollUrl {
    /// Returns a wait for the operation that `response` started, with a memo that holds its poll URL.
    pub fn start_polling<M: Serialize>(
        arm: Arm<'_>,
        response: &Response,
        reason: String,
        memo: impl Fn(Self) -> M,
    ) -> Result<Progress> {
        if let Some(memo) = Self::of(arm, response).map(&memo)
            && serde_json::to_string(&memo)?.len() <= MAX_MEMO_BYTES
        {
            return Wait::new(poll_interval(response), reason).remembering(&memo);
        }
        wait_for_read_lag(reason).remembering(&memo(Self::default()))
    }

    /// Extracts the poll URL from the response headers. The path is rebuilt so that its case matches the grant.
    fn of(arm: Arm<'_>, response: &Response) -> Option<Self> {
        let url = response.header("azure-asyncoperation").or(response.header("location"))?;
        let mut segments = url.split('?').next()?.rsplit('/');
        let (id, collection, location) = (segments.next()?, segments.next()?, segments.next()?);
        let address = arm.locations().child(location).child("operations").child(id);
        collection.eq_ignore_ascii_case("operations").then(|| Self(address.path + &query_of(url)))
    }

    pub fn outcome(&self) -> Result<Outcome> {
        if self.0.is_empty() {
            return Ok(Outcome::Unknown);
        }
        let request = http::get(ENDPOINT, &self.0);
        let response = request.send_unchecked()?;
        let report = Resource(response.json().unwrap_or_default());
        let api_error = ApiError::read(report.at("/error"));
        let failure = if api_error.is_preemption() { Outcome::Preempted } else { Outcome::Failed(api_error) };
        // Polling a `Location` URL returns no `status` in the body, so the HTTP status decides.
        Ok(match (response.status, report.text("/status").to_lowercase().as_str()) {
            (200, "succeeded") | (200 | 204, "") => Outcome::Succeeded,
            (200, "failed" | "canceled") | (400 | 409, _) => failure,
            (200..300, _) => Outcome::Running(poll_interval(&response)),
            // Azure returns 404 once the operation's record has expired.
            (404, _) => Outcome::Unknown,
            _ => return Err(error::from_response(&request, &response)),
        })
    }
}

fn poll_interval(response: &Response) -> Duration {
    response
        .header("retry-after")
        .and_then(|seconds| seconds.parse().ok())
        .filter(|seconds| *seconds > 0)
        .map_or(DEFAULT_POLL_INTERVAL, Duration::from_secs)
}

pub fn short_wait(reason: String) -> Wait {
    Wait::new(DEFAULT_POLL_INTERVAL, reason)
}

/// Returns a wait that is long enough for reads to show earlier writes.
pub fn wait_for_read_lag(reason: String) -> Wait {
    Wait::new(READ_LAG, reason)
}
