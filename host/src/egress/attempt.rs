//! One attempt to send a request, and the plugin call that it belongs to.

use std::time::Duration;

use bytes::Bytes;

use uuid::Uuid;

use super::{Effect, Grants, Response, Transport, rate_limit::RateLimiter};
use crate::{
    model::{PluginError, PluginErrorKind},
    ports::{Fence, PluginResult},
};

/// The plugin that sends a request, with its grants and limits.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub plugin: &'a str,
    /// The digest of its component.
    pub digest: &'a str,
    pub grants: &'a Grants,
    pub write_access: WriteAccess,
    pub reply_limit: usize,
}

/// Whether a plugin call may use its write grants, or only its read grants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteAccess {
    Read,
    /// The call performs this operation, and may write while the fence is open (the runner is sure it holds the Lease).
    Write(Uuid),
    /// May write even when the fence is closed. For an operation that takes down the API server that stores the Lease.
    WriteUnfenced(Uuid),
}

impl WriteAccess {
    pub fn operation(self) -> Option<Uuid> {
        if let Self::Write(id) | Self::WriteUnfenced(id) = self { Some(id) } else { None }
    }
}

/// Sends an authorised request, checking the fence first for a write. No other code passes a request to a transport.
pub struct Attempt<'a> {
    pub fence: &'a Fence,
    pub caller: Caller<'a>,
    pub endpoint: &'a str,
    pub effect: Effect,
    pub rate_limiter: Option<&'a RateLimiter>,
}

impl Attempt<'_> {
    /// Waits for the endpoint's `rateLimit`. It comes before signing, since a signature may expire.
    pub async fn await_rate_limit(&self) -> PluginResult<()> {
        let Some(limiter) = self.rate_limiter else { return Ok(()) };
        limiter.await_turn().await.map_err(|wait| {
            let message =
                format!("the request was not sent, to keep to the `rateLimit` of endpoint `{}`", self.endpoint);
            PluginError { retry_after: Some(wait), ..PluginError::new(PluginErrorKind::Throttled, message) }
        })
    }

    pub async fn send(&self, transport: &dyn Transport, request: http::Request<Bytes>) -> PluginResult<Response> {
        if self.effect == Effect::Write
            && !matches!(self.caller.write_access, WriteAccess::WriteUnfenced(_))
            && !self.fence.is_open()
        {
            let message = "the write was not sent, because this runner cannot be sure that it holds the Lease";
            let retry_after = Some(Duration::from_secs(1));
            return Err(PluginError { retry_after, ..PluginError::new(PluginErrorKind::Throttled, message) });
        }
        transport.send(request, self.caller.reply_limit).await.map_err(|error| self.explain(error))
    }

    fn explain(&self, error: PluginError) -> PluginError {
        let Caller { plugin, reply_limit, .. } = self.caller;
        let mut message = format!("endpoint `{}`: {error}", self.endpoint);
        if error.kind == PluginErrorKind::Other {
            message += &format!(" (the limit `replySize` of plugin `{plugin}` is {reply_limit} bytes)");
        }
        // The server may have received the write whatever the error was, so report its outcome as unknown.
        let kind = if self.effect == Effect::Write { PluginErrorKind::Unavailable } else { error.kind };
        PluginError { kind, message, ..error }
    }
}
