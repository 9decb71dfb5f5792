//! Injects faults between a provider and its cloud.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use async_trait::async_trait;
use bytes::Bytes;
use http::StatusCode;
use tokio::sync::Notify;

use crate::{
    egress::{Delivery, Effect, Interceptor, Outgoing, Response},
    model::{PluginError, PluginErrorKind},
    ports::PluginResult,
};

#[derive(Default)]
pub struct FaultInjector {
    state: Mutex<State>,
    /// Notified when a write has been accepted whose caller is now to die.
    pub(super) died: Notify,
}

#[derive(Default)]
pub struct State {
    /// The number of read requests that were not answered from `old_replies`.
    pub reads: usize,
    /// The number of write requests that the cloud accepted.
    pub writes: usize,
    /// The path, query and body of the last of them.
    pub last_write: String,
    /// The number of the read request to fail without sending it, and how it fails.
    pub failing_read: Option<(usize, ReadFault)>,
    /// That request. It fails again if it is repeated, or a second try would hide what the provider does with an error.
    pub failed_read: Option<ReadKey>,
    /// The number of the write request to refuse without sending it.
    pub refused_write: Option<usize>,
    /// What happens once the cloud has accepted the next write.
    pub after_next_write: Option<AfterWrite>,
    /// Whether replies are being kept in `old_replies`.
    pub keeps_replies: bool,
    /// For how many more calls a read gets its old reply, if it has one.
    pub stale_calls: u32,
    pub old_replies: HashMap<ReadKey, Response>,
}

/// A read's endpoint, path and query, and body.
type ReadKey = (String, String, Bytes);

#[derive(Clone, Copy, derive_more::Display)]
pub enum ReadFault {
    #[display("got a 503")]
    Status,
    #[display("got no answer")]
    NoReply,
}

#[derive(Clone, Copy)]
pub enum AfterWrite {
    LoseReply,
    Die,
}

impl FaultInjector {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn write(&self, request: Outgoing<'_>, delivery: Delivery<'_>) -> PluginResult<Response> {
        let number = self.state().writes + 1;
        if self.state().refused_write.take_if(|refused| *refused == number).is_some() {
            return Ok(reply(StatusCode::BAD_REQUEST, r#"{"message": "the test has refused this write"}"#));
        }
        let response = delivery.await?;
        if !response.status().is_success() {
            return Ok(response);
        }
        let fault = {
            let mut state = self.state();
            state.writes += 1;
            state.last_write = format!("{} {}", request.http.uri(), String::from_utf8_lossy(request.http.body()));
            state.after_next_write.take()
        };
        match fault {
            None => Ok(response),
            Some(AfterWrite::LoseReply) => no_reply(),
            Some(AfterWrite::Die) => {
                self.died.notify_one();
                std::future::pending().await
            }
        }
    }

    async fn read(&self, request: Outgoing<'_>, delivery: Delivery<'_>) -> PluginResult<Response> {
        let key = (request.endpoint.to_owned(), request.http.uri().to_string(), request.http.body().clone());
        let fault = {
            let mut state = self.state();
            if let Some(old) = state.old_replies.get(&key).filter(|_| state.stale_calls > 0) {
                return Ok(old.clone());
            }
            state.reads += 1;
            if state.failing_read.is_some_and(|(number, _)| number == state.reads) {
                state.failed_read = Some(key.clone());
            }
            state.failing_read.filter(|_| state.failed_read.as_ref() == Some(&key)).map(|(_, fault)| fault)
        };
        let response = match fault {
            None => delivery.await?,
            Some(ReadFault::NoReply) => no_reply()?,
            Some(ReadFault::Status) => reply(StatusCode::SERVICE_UNAVAILABLE, "{}"),
        };
        if self.state().keeps_replies {
            self.state().old_replies.insert(key, response.clone());
        }
        Ok(response)
    }
}

#[async_trait]
impl Interceptor for FaultInjector {
    async fn carry(&self, request: Outgoing<'_>, delivery: Delivery<'_>) -> PluginResult<Response> {
        match request.effect {
            Effect::Read => self.read(request, delivery).await,
            Effect::Write => self.write(request, delivery).await,
        }
    }
}

fn no_reply() -> PluginResult<Response> {
    Err(PluginError::new(PluginErrorKind::Unavailable, "the test kept the reply back"))
}

fn reply(status: StatusCode, body: &'static str) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response
}
