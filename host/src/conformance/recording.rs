//! Records a plugin's exchanges with real endpoints, and replays them with no network.
//!
//! Both happen where the plugin stands, so a recording has no address, credential or secret.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    fs,
    path::Path,
    sync::{Mutex, PoisonError},
};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    egress::{Delivery, Interceptor, Outgoing, Response},
    model::{PluginError, PluginErrorKind},
    ports::PluginResult,
};

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recording {
    /// The operations' IDs come from it. Providers put those in the names of machines.
    pub seed: u32,
    exchanges: Vec<Exchange>,
}

#[skip_serializing_none]
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Exchange {
    endpoint: String,
    /// The method, path and query, or an AWS action. The body is not kept.
    request: String,
    /// Absent if no reply came. `body` is then the error.
    status: Option<u16>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    body: String,
}

impl Recording {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        Ok(serde_json::from_str(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?)
    }
}

pub struct Recorder(Mutex<Recording>);

impl Recorder {
    pub fn new(seed: u32) -> Self {
        Self(Mutex::new(Recording { seed, exchanges: Vec::new() }))
    }

    /// Writes the recording. An empty one does not replace an earlier file.
    pub fn save(&self, path: &Path) -> std::io::Result<()> {
        let recording = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match recording.exchanges.is_empty() && path.exists() {
            true => Ok(()),
            false => fs::write(path, serde_json::to_string_pretty(&*recording)? + "\n"),
        }
    }
}

#[async_trait]
impl Interceptor for Recorder {
    async fn carry(&self, outgoing: Outgoing<'_>, delivery: Delivery<'_>) -> PluginResult<Response> {
        let (outcome, (endpoint, request)) = (delivery.await, key(outgoing));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let headers = outcome.iter().flat_map(Response::headers).filter(|(name, _)| *name != "content-length");
        let exchange = Exchange {
            endpoint,
            request,
            status: outcome.as_ref().ok().map(|response| response.status().as_u16()),
            headers: headers.map(|(name, value)| (name.to_string(), text(value.as_bytes()))).collect(),
            body: outcome.as_ref().map_or_else(|error| error.message.clone(), |response| text(response.body())),
        };
        self.0.lock().unwrap_or_else(PoisonError::into_inner).exchanges.push(exchange);
        outcome
    }
}

/// Answers each request with its recorded replies in order, and then with the last of them.
pub struct Replayer(Mutex<HashMap<(String, String), VecDeque<Exchange>>>);

impl Replayer {
    pub fn new(recording: Recording) -> Self {
        let mut replies: HashMap<_, VecDeque<_>> = HashMap::new();
        for exchange in recording.exchanges {
            replies.entry((exchange.endpoint.clone(), exchange.request.clone())).or_default().push_back(exchange);
        }
        Self(Mutex::new(replies))
    }

    fn next(&self, key: &(String, String)) -> Option<Exchange> {
        let mut replies = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let queue = replies.get_mut(key)?;
        if queue.len() > 1 { queue.pop_front() } else { queue.front().cloned() }
    }
}

#[async_trait]
impl Interceptor for Replayer {
    async fn carry(&self, outgoing: Outgoing<'_>, _: Delivery<'_>) -> PluginResult<Response> {
        let key = key(outgoing);
        let broken = |why: &str| {
            let message = format!("the recording {why} `{}` on `{}`: record it again", key.1, key.0);
            PluginError::new(PluginErrorKind::Denied, message)
        };
        let Exchange { status, headers, body, .. } = self.next(&key).ok_or_else(|| broken("has no reply to"))?;
        let Some(status) = status else { return Err(PluginError::new(PluginErrorKind::Unavailable, body)) };
        let reply =
            headers.iter().fold(http::Response::builder().status(status), |it, (name, value)| it.header(name, value));
        reply.body(body.into()).map_err(|_| broken("has an invalid reply to"))
    }
}

fn key(Outgoing { endpoint, subject, http, .. }: Outgoing<'_>) -> (String, String) {
    (endpoint.to_owned(), http.uri().query().map_or_else(|| subject.to_string(), |query| format!("{subject}?{query}")))
}
