//! Runs `kube`'s `watcher`, and reports when its watch is down and when it has resumed.
//!
//! `watcher` lists by pages, and resumes a watch from its resourceVersion. It does not say whether a watch is open, so
//! it gets a client that does.

use std::{future::pending, sync::Arc, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use http::Request;
use http_body_util::{BodyExt, StreamBody};
use kube::{
    Api, Client, ResourceExt,
    api::ApiResource,
    client::Body,
    runtime::watcher::{Config, Error, Event, watcher},
};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, sleep_until, timeout_at},
};

use super::{
    connection::{Connection, is_watch},
    json::Json,
    list_parser::ListParser,
    refusal::{decode_error, transport_error},
};
use crate::{
    model::{ClusterError, Uid},
    ports::ClusterResult,
};

/// The `timeoutSeconds` of each watch. It is below the idle timeout of load balancers.
const WATCH_SECONDS: u32 = 50;
/// A watch that the server has not ended by now is broken. A second later, `watcher` would replace it without a word.
const WATCH_LIMIT: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 4);
/// How long the server may take to open a watch before it counts as down.
const OPEN_WITHIN: Duration = Duration::from_secs(5);
/// How long a new watch gets to deliver the events that were missed, or a 410, before it counts as resumed.
const CATCH_UP: Duration = Duration::from_millis(500);
const MIN_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(3);

/// As `model::Change`, for objects of one kind.
#[derive(Clone)]
pub enum Update<T> {
    Listed(Vec<T>),
    Put(T),
    Deleted(Uid),
    Lost(ClusterError),
    Resumed,
}

pub struct Watch<T> {
    pub resource: ApiResource,
    /// Empty for all namespaces.
    pub namespace: String,
    pub field_selector: Option<String>,
    pub convert: fn(&Json) -> ClusterResult<T>,
}

/// What to report at a given time, unless the watch request has moved on by then.
#[derive(Clone, Copy)]
enum Due {
    Lost(Instant),
    Resumed(Instant),
}

struct Failure {
    error: ClusterError,
    /// `watcher` would not recover by itself, or would skip an event.
    needs_new_list: bool,
}

impl<T: Send + 'static> Watch<T> {
    /// Lists and watches in a task, so that a slow consumer does not make requests time out. The task ends when the
    /// stream is dropped.
    pub fn start(self, connection: Arc<Connection>) -> BoxStream<'static, Update<T>> {
        let (updates, mut receiver) = mpsc::channel(1024);
        tokio::spawn(async move {
            tokio::select! {
                () = updates.closed() => {}
                () = self.run(connection, &updates) => {}
            }
        });
        stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
    }

    async fn run(self, connection: Arc<Connection>, updates: &mpsc::Sender<Update<T>>) {
        let (due, mut next_due) = watch::channel(None);
        let api = Api::all_with(reporting_client(connection.clone(), due.clone()), &self.resource);
        let config = Config { field_selector: self.field_selector.clone(), ..Config::default().timeout(WATCH_SECONDS) };
        let begin = || watcher::<Json>(api.clone().constrain(&self.namespace), config.clone()).boxed();
        let (mut events, mut listed, mut is_lost, mut backoff) =
            (begin(), ListParser::new(self.convert), false, MIN_BACKOFF);
        loop {
            let (awaited, mut pause) = (*next_due.borrow_and_update(), None);
            let update = tokio::select! {
                biased;
                Some(event) = events.next() => self.translate(event, &mut listed).await.unwrap_or_else(|failure| {
                    pause = Some((backoff, failure.needs_new_list));
                    Some(Update::Lost(failure.error))
                }),
                _ = next_due.changed() => None,
                report = wait_for(awaited) => {
                    due.send_replace(None);
                    if let Due::Lost(_) = report {
                        Some(Update::Lost(connection.timeout_error(OPEN_WITHIN)))
                    } else {
                        backoff = MIN_BACKOFF;
                        is_lost.then_some(Update::Resumed)
                    }
                }
            };
            let Some(update) = update else { continue };
            match update {
                Update::Lost(_) => is_lost = true,
                Update::Listed(_) | Update::Resumed => is_lost = false,
                Update::Put(_) | Update::Deleted(_) => {}
            }
            // Sending fails only if the stream was dropped, and then this task is about to end.
            let _ = updates.send(update).await;
            if let Some((pause, needs_new_list)) = pause {
                due.send_replace(None);
                events = if needs_new_list { begin() } else { events };
                sleep(pause).await;
                backoff = MAX_BACKOFF.min(backoff * 2);
            }
        }
    }

    /// Converts one event. A list's objects collect in `listed` until its last page.
    async fn translate(
        &self,
        event: Result<Event<Json>, Error>,
        listed: &mut ListParser<T>,
    ) -> Result<Option<Update<T>>, Failure> {
        let unparsed = |error| Failure { error, needs_new_list: true };
        match event? {
            Event::Init => *listed = ListParser::new(self.convert),
            Event::InitApply(object) => listed.push(object).await.map_err(unparsed)?,
            Event::InitDone => return Ok(Some(Update::Listed(listed.finish().await.map_err(unparsed)?))),
            Event::Apply(object) => return Ok(Some(Update::Put((self.convert)(&object).map_err(unparsed)?))),
            Event::Delete(object) => return Ok(object.uid().map(Update::Deleted)),
        }
        Ok(None)
    }
}

impl From<Error> for Failure {
    fn from(failure: Error) -> Self {
        let needs_new_list = match &failure {
            // `watcher` lists again after a 410 that comes as an event, but not after one that is the HTTP status.
            Error::WatchStartFailed(kube::Error::Api(status)) => status.code == 410,
            Error::WatchFailed(cause) => !matches!(cause, kube::Error::ReadEvents(_)),
            _ => false,
        };
        let error = match failure {
            Error::InitialListFailed(cause) | Error::WatchStartFailed(cause) | Error::WatchFailed(cause) => {
                cause.into()
            }
            Error::WatchError(status) => kube::Error::Api(status).into(),
            Error::NoResourceVersion => decode_error(failure),
        };
        Self { error, needs_new_list }
    }
}

async fn wait_for(due: Option<Due>) -> Due {
    let Some(due @ (Due::Lost(time) | Due::Resumed(time))) = due else { return pending().await };
    sleep_until(time).await;
    due
}

/// Returns a client that sets `due` as each watch is requested and opened, and that fails a watch at `WATCH_LIMIT`.
fn reporting_client(connection: Arc<Connection>, due: watch::Sender<Option<Due>>) -> Client {
    let mut next_start = Instant::now();
    let send = move |request: Request<Body>| {
        // Limit the request rate, in case a proxy closes every watch immediately.
        let start = is_watch(&request).then(|| next_start.max(Instant::now()));
        next_start = start.map_or(next_start, |start| start + MIN_BACKOFF);
        let (connection, due) = (connection.clone(), due.clone());
        async move {
            if let Some(start) = start {
                due.send_replace(Some(Due::Lost(start + OPEN_WITHIN)));
                sleep_until(start).await;
            }
            let response = connection.clone().send(request).await?;
            due.send_replace(start.map(|_| Due::Resumed(Instant::now() + CATCH_UP)));
            let deadline = Instant::now() + WATCH_LIMIT;
            let next_frame = move |(mut body, connection): (Body, Arc<Connection>)| async move {
                let frame =
                    timeout_at(deadline, body.frame()).await.map_err(|_| connection.timeout_error(WATCH_LIMIT))?;
                let frame = frame.transpose().map_err(|failure| transport_error(&connection.name, &failure))?;
                ClusterResult::Ok(frame.map(|frame| (frame, (body, connection))))
            };
            kube::Result::<_>::Ok(
                response.map(|body| StreamBody::new(stream::try_unfold((body, connection), next_frame))),
            )
        }
    };
    Client::new(tower::service_fn(send), "default")
}
