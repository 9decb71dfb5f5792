//! Hands the host a request just as the config has it.

use serde_json::Value;

use crate::{
    bindings::noderoll::plugin::{
        http::{self, Request, Response},
        types::Error,
    },
    items, text,
};

pub fn send(request: &Value) -> Result<Response, Error> {
    http::send(&Request {
        endpoint: text(&request["endpoint"]),
        method: text(&request["method"]),
        path_and_query: text(&request["path"]),
        headers: items(&request["headers"]).map(|header| (text(&header[0]), text(&header[1]))).collect(),
        body: text(&request["body"]).into_bytes(),
        extra: String::new(),
    })
}
