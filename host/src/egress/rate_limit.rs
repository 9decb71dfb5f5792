//! Holds an endpoint's requests to its `rateLimit`, as a token bucket does.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

use crate::spec::RateLimit;

/// A request that would wait for longer is turned away, so that its call does not run out of time.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub struct RateLimiter {
    limit: RateLimit,
    /// When the bucket is full again, if no further request comes.
    full_at: Mutex<Option<Instant>>,
}

impl RateLimiter {
    pub fn new(limit: RateLimit) -> Self {
        Self { limit, full_at: Mutex::default() }
    }

    /// Waits for the request's turn. The error says after how long to try again.
    pub async fn await_turn(&self) -> Result<(), Duration> {
        let wait = self.reserve()?;
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
        Ok(())
    }

    fn reserve(&self) -> Result<Duration, Duration> {
        let (now, RateLimit { requests, per }) = (Instant::now(), self.limit);
        let mut full_at = self.full_at.lock().unwrap_or_else(PoisonError::into_inner);
        let later = full_at.unwrap_or(now).max(now) + per / requests.max(1);
        let wait = (later - now).saturating_sub(per);
        if wait > LONGEST_WAIT {
            // The call starts again from its first request, so it needs a full bucket.
            return Err(later - now);
        }
        *full_at = Some(later);
        Ok(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_goes_at_once_and_the_rest_at_the_rate_or_is_turned_away() {
        let limiter = RateLimiter::new(RateLimit { requests: 2, per: Duration::from_secs(8) });
        let waits = || [(); 5].map(|()| limiter.reserve().map(|it| it.as_secs()).map_err(|it| it.as_secs()));
        assert_eq!(waits(), [Ok(0), Ok(0), Ok(4), Ok(8), Err(20)]);
        tokio::time::sleep(Duration::from_secs(3600)).await;
        assert_eq!(waits(), [Ok(0), Ok(0), Ok(4), Ok(8), Err(20)]);
    }
}
