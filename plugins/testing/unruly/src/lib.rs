//! A provider and policy that misbehaves, for the tests of the sandbox. It does without the SDK, which is too polite.
//!
//! Its config gives a misdeed to any of the calls `list-groups`, `resize`, `admit` and `rule`, as in
//! `{rule: {do: spin}}`, and may hold the `groups` to list. A misdeed that it survives ends the call with an error
//! that tells what came of it.
#![cfg(target_arch = "wasm32")]

mod listing;
mod misdeeds;
mod prying;
mod requests;
mod roles;

#[allow(unsafe_code, clippy::all)]
mod bindings {
    use crate::roles::Unruly;

    wit_bindgen::generate!({ world: "noderoll:unruly/unruly", path: ["../../../wit", "wit"], generate_all });
    export!(Unruly);
}

use bindings::noderoll::plugin::types::{Error, ErrorKind};
use serde_json::Value;

/// The host does not repeat a call that has `failed`.
fn report(message: impl Into<String>) -> Error {
    Error { kind: ErrorKind::Failed, message: message.into(), retry_after_ms: None, extra: String::new() }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn number<T: TryFrom<u64>>(value: &Value) -> Option<T> {
    value.as_u64()?.try_into().ok()
}
