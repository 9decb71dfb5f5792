//! A hook does something at named points of a rollout.

use noderoll_sdk::prelude::*;
use serde_json::json;

export!(Announcer: Hook);

/// The hook's `config`.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Announcer {}

impl Plugin for Announcer {
    fn needs(&self, _: &Usage) -> Result<Needs> {
        Ok(Needs::new().write("chat", ["POST /"]).events([EventType::Started, EventType::Finished, EventType::Failed]))
    }
}

impl Hook for Announcer {
    /// It may be called again after a crash, with the same `op.id`.
    fn on_event(&self, event: &Event, op: &Operation) -> Result<Progress> {
        http::post("chat", "/").header("Idempotency-Key", &op.id).json(&json!({"text": event.message})).send()?;
        Ok(Progress::Done)
    }
}
