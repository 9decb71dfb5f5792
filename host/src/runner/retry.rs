//! Retrying a call that the planner does not drive.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::model::{ApiErrorKind, TaskError};

/// How long a transient error is retried outside the loop.
pub const RETRY_FOR: Duration = Duration::from_secs(15);

/// The same while the server says that it is too busy. It is known to be the right server then.
const RETRY_THROTTLED_FOR: Duration = Duration::from_secs(2 * 60);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const WORTH_SAYING: Duration = Duration::from_secs(2);

/// Tells a person who is waiting for a plan why it is slow.
pub fn say_waiting(error: &TaskError) {
    match error.retry_after() {
        Some(pause) => tracing::warn!("waiting {} to try again: {error}", humantime::format_duration(pause)),
        None => tracing::warn!("waiting to try again: {error}"),
    }
}

/// How long a call that keeps failing with this error is retried.
pub fn patience(error: &TaskError) -> Duration {
    match error.api_kind() {
        Some(ApiErrorKind::TooManyRequests) => RETRY_THROTTLED_FOR,
        _ if error.is_transient() => RETRY_FOR,
        _ => Duration::ZERO,
    }
}

/// Repeats a call through transient errors, at the pace that the server asks for.
pub async fn retry_transient<T, E: Clone + Into<TaskError>, F: Future<Output = Result<T, E>>>(
    call: impl Fn() -> F,
) -> Result<T, E> {
    let (began, mut pause) = (Instant::now(), Duration::from_millis(200));
    loop {
        let outcome = call().await;
        let Some(error) = outcome.as_ref().err().cloned().map(E::into) else { return outcome };
        let wait = pause.max(error.retry_after().unwrap_or_default());
        if began.elapsed() + wait >= patience(&error) {
            return outcome;
        }
        if wait >= WORTH_SAYING {
            say_waiting(&error);
        }
        sleep(wait).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
