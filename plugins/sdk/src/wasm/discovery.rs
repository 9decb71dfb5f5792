//! The exports with which a provider finds pools.

use serde_json::json;

use super::bindings::discovery::exports::noderoll::plugin::discovery as wit;
use super::{Component, Package, WitResult, log_panics, parse};
use crate::Discovery;

impl<P: Package<Plugin: Discovery>> wit::Guest for Component<P> {
    fn needs(cluster: String) -> WitResult<String> {
        log_panics();
        Ok(json!(P::Plugin::discovery_needs(&parse(&cluster)?)?).to_string())
    }

    fn discover(cluster: String) -> WitResult<String> {
        log_panics();
        Ok(json!({"pools": P::Plugin::discover(&parse(&cluster)?)?}).to_string())
    }
}
