//! Answers a plugin's requests with a case's `replies`.

use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use serde_json::Value;
use url::form_urlencoded;

use super::{error::InputError, file::Reply};
use crate::{
    egress::{Delivery, Interceptor, Outgoing, Response, Rule},
    model::{PluginError, PluginErrorKind},
    ports::PluginResult,
};

pub struct Replies {
    written: Mutex<Vec<Written>>,
    /// Whether a request that no reply matches goes on, to a real endpoint or to a recording.
    passes_on: bool,
    log: Mutex<Log>,
}

struct Written {
    endpoint: String,
    rule: Rule,
    /// The parameters that the request must have, among others.
    query: Vec<(String, String)>,
    /// How many more requests it answers, if that is limited.
    times: Option<u32>,
    response: Response,
}

#[derive(Default)]
pub struct Log {
    pub sent: Vec<String>,
    pub unanswered: Vec<String>,
}

impl Replies {
    pub fn new(replies: &[Reply], passes_on: bool) -> Result<Self, InputError> {
        let written = replies.iter().enumerate().map(|(index, reply)| {
            Written::new(reply).map_err(|it| InputError::new(format!("replies[{index}].{}", it.field), it.message))
        });
        Ok(Self { written: Mutex::new(written.collect::<Result<_, _>>()?), passes_on, log: Mutex::default() })
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn answer(&self, request: Outgoing<'_>) -> Option<Response> {
        let mut written = self.written.lock().unwrap_or_else(PoisonError::into_inner);
        let reply = written.iter_mut().find(|reply| reply.matches(request))?;
        reply.times = reply.times.map(|times| times - 1);
        Some(reply.response.clone())
    }
}

impl Written {
    fn new(Reply { endpoint, request, status, headers, body, times }: &Reply) -> Result<Self, InputError> {
        let (rule, query) = request.split_once('?').unwrap_or((request, ""));
        let status = http::StatusCode::from_u16(status.unwrap_or(200))
            .map_err(|it| InputError::new("status", it.to_string()))?;
        let response =
            headers.iter().fold(http::Response::builder().status(status), |it, (name, value)| it.header(name, value));
        let body = if let Value::String(text) = body { text.clone() } else { body.to_string() };
        Ok(Self {
            endpoint: endpoint.clone(),
            rule: Rule::parse(endpoint, rule).map_err(|why| InputError::new("request", why))?,
            query: parameters(query),
            times: *times,
            response: response.body(body.into()).map_err(|error| InputError::new("headers", error.to_string()))?,
        })
    }

    fn matches(&self, request: Outgoing<'_>) -> bool {
        let sent = parameters(request.http.uri().query().unwrap_or_default());
        self.times != Some(0)
            && self.endpoint == request.endpoint
            && self.rule.matches(request.subject)
            && self.query.iter().all(|parameter| sent.contains(parameter))
    }
}

fn parameters(query: &str) -> Vec<(String, String)> {
    form_urlencoded::parse(query.as_bytes()).into_owned().collect()
}

#[async_trait]
impl Interceptor for Replies {
    async fn carry(&self, request: Outgoing<'_>, delivery: Delivery<'_>) -> PluginResult<Response> {
        self.log().sent.push(request.subject.to_string());
        match self.answer(request) {
            Some(response) => Ok(response),
            None if self.passes_on => delivery.await,
            None => {
                let query = request.http.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
                self.log().unanswered.push(format!("`{}{query}` to `{}`", request.subject, request.endpoint));
                Err(PluginError::new(PluginErrorKind::Unavailable, "the case has no reply to this request"))
            }
        }
    }
}
