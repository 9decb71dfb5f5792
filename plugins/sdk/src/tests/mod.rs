mod cloud;
mod config;
mod context;
mod fake_host;
mod hold;
mod http;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::prelude::*;
use crate::testing::{FakeHost, json, reply};

/// A plugin whose config is its grant.
#[derive(Deserialize, JsonSchema)]
struct Probe {
    endpoint: String,
    read: Vec<String>,
    write: Vec<String>,
}

impl Plugin for Probe {
    fn needs(&self, _: &Usage) -> Result<Needs> {
        Ok(Needs::new().read(&self.endpoint, &self.read).write(&self.endpoint, &self.write))
    }
}

/// Creates a host with these grants, whose endpoint answers 200 to every allowed request.
fn granting(endpoint: &str, read: &[&str], write: &[&str]) -> FakeHost<Probe> {
    let host = FakeHost::new(Role::Hook, json!({"endpoint": endpoint, "read": read, "write": write})).unwrap();
    host.serve(endpoint, |_| reply(200, ""));
    host
}
