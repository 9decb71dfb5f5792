//! The last hop of a plugin's request, for endpoints that the host supplies.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;

use super::{Effect, Subject};
use crate::{
    model::{PluginError, PluginErrorKind},
    ports::PluginResult,
};

pub type Response = http::Response<Bytes>;

/// Sends requests to one endpoint. Grants, request validation and the fence have been applied already.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Sends the request once, without following redirects. The request's URI is only a path and a query.
    ///
    /// Returns `Ok` for any HTTP status. The error is `Unavailable` if there was no response, and `Other` if the body
    /// is longer than `reply_limit` bytes.
    async fn send(
        &self,
        request: http::Request<Bytes>,
        reply_limit: usize,
    ) -> Result<http::Response<Bytes>, PluginError>;
}

/// An authorised request as the plugin wrote it, with no credential or secret.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    pub endpoint: &'a str,
    pub subject: &'a Subject,
    pub effect: Effect,
    pub http: &'a http::Request<Bytes>,
}

/// The rest of a request's way. Its reply is as the plugin would see it.
pub type Delivery<'a> = BoxFuture<'a, PluginResult<Response>>;

/// Intercepts every authorised request, to any endpoint. `plugin test` uses it to inject faults and to record.
#[async_trait]
pub trait Interceptor: Send + Sync {
    /// Handles one request, which is sent only if `delivery` is awaited.
    async fn carry(&self, request: Outgoing<'_>, delivery: Delivery<'_>) -> PluginResult<Response>;
}

/// A transport that fails every request. It lets a rollout file be validated without a connection to the endpoint.
pub fn nowhere() -> Arc<dyn Transport> {
    struct Nowhere;

    #[async_trait]
    impl Transport for Nowhere {
        async fn send(&self, _: http::Request<Bytes>, _: usize) -> Result<http::Response<Bytes>, PluginError> {
            Err(PluginError::new(PluginErrorKind::Unavailable, "there is no connection"))
        }
    }

    Arc::new(Nowhere)
}
