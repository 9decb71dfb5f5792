//! Posts each event to an endpoint.

mod payload;
#[cfg(test)]
mod tests;

use noderoll_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

export!(Webhook: Hook);

const ALL_EVENTS: [EventType; 13] = [
    EventType::Started,
    EventType::NodeReady,
    EventType::BeforeDrain,
    EventType::AfterDrain,
    EventType::NodeRemoved,
    EventType::NodeRestored,
    EventType::Finished,
    EventType::Failed,
    EventType::AwaitingApproval,
    EventType::Paused,
    EventType::Stalled,
    EventType::RollingBack,
    EventType::RolloutEnded,
];

/// Where to post the events of a rollout, and in what form.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Webhook {
    /// The name of an entry of `spec.endpoints`. Events go to its URL as it stands.
    endpoint: String,
    /// The form of the body. By default, `generic`.
    format: Option<Format>,
    /// The events to post. By default all for Slack, and all but the announcements in the generic form.
    events: Option<Vec<EventType>>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Format {
    Generic,
    Slack,
}

impl Plugin for Webhook {
    fn needs(&self, _: &Usage) -> Result<Needs> {
        // Keep the value out of the error, because it may be the secret URL, put here by mistake.
        if self.endpoint.is_empty() || self.endpoint.contains(['/', ':']) {
            let message = "this must be the name of an entry of `spec.endpoints`, which holds the URL";
            return Err(Error::invalid_config("endpoint", message));
        }
        if self.events.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::invalid_config("events", "name some events, or leave `events` out to post them all"));
        }
        // A program that receives the generic form may not know the announcements. People read Slack.
        let by_default = if matches!(self.format, Some(Format::Slack)) { ALL_EVENTS.as_slice() } else { &[] };
        let events = self.events.as_deref().unwrap_or(by_default);
        Ok(Needs::new().write(&self.endpoint, ["POST /"]).events(events.iter().copied()))
    }
}

impl Hook for Webhook {
    fn on_event(&self, event: &Event, op: &Operation) -> Result<Progress> {
        let body = match self.format.unwrap_or(Format::Generic) {
            Format::Generic => payload::generic(event, &op.id),
            Format::Slack => payload::slack(event),
        };
        let response =
            http::post(&self.endpoint, "/").header("idempotency-key", &op.id).json(&body).send_unchecked()?;
        if response.is_success() {
            return Ok(Progress::Done);
        }
        // The body stays out of the message: error pages often repeat the URL.
        let mut error = response.error();
        error.message = format!("endpoint {} answered HTTP {}", self.endpoint, response.status);
        Err(error)
    }
}
