//! A client for the REST API of EKS.

use noderoll_sdk::http::{Request, Response};
use noderoll_sdk::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Eks;

impl Eks {
    pub(super) fn endpoint(&self) -> String {
        self.api().endpoint_named("eks")
    }

    /// The cluster's path, followed by `rest`.
    pub(super) fn path(&self, rest: &str) -> String {
        path!("/clusters/{}", self.cluster) + rest
    }

    pub(super) fn request(&self, method: &str, rest: &str) -> Request {
        Request::new(method, &self.endpoint(), self.path(rest))
    }
}

/// Sends a request, and returns the value of `key` in the reply.
pub fn send<T: DeserializeOwned>(request: &Request, key: &str) -> Result<T> {
    Ok(serde_json::from_value(reply(request)?[key].take())?)
}

/// Reads the list under `key` from every page. `next` makes the request for the page with a token.
pub fn list<T: DeserializeOwned>(first: Request, key: &str, next: impl Fn(&str) -> Request) -> Result<Vec<T>> {
    let (mut items, mut request) = (Vec::new(), first);
    loop {
        let mut page = reply(&request)?;
        items.extend(serde_json::from_value::<Option<Vec<T>>>(page[key].take())?.unwrap_or_default());
        match page["nextToken"].as_str().filter(|token| !token.is_empty()) {
            Some(token) => request = next(token),
            None => return Ok(items),
        }
    }
}

fn reply(request: &Request) -> Result<Value> {
    let response = request.send_unchecked()?;
    if !response.is_success() {
        return Err(error_from(request, &response));
    }
    Ok(Value::Object(response.json()?))
}

fn error_from(request: &Request, response: &Response) -> Error {
    let mut error = response.error();
    let code = response.header("x-amzn-errortype").and_then(|it| it.split(':').next()).unwrap_or_default();
    error.kind = match code {
        // Another update is under way, or the resource is being created or deleted already.
        "ResourceInUseException" | "ThrottlingException" => ErrorKind::Throttled,
        "ResourceLimitExceededException" => ErrorKind::NoCapacity,
        "InvalidParameterException" | "InvalidRequestException" | "InvalidStateException" => ErrorKind::Failed,
        // A reply with no code comes from a proxy, so its 404 says nothing about the node group.
        "" if error.kind == ErrorKind::NotFound => ErrorKind::Other,
        _ => error.kind,
    };
    let remedy = if error.kind == ErrorKind::Denied { " (docs/plugins/eks.md has the IAM policy)" } else { "" };
    error.message = format!("EKS answered {} {} with {error}{remedy}", request.method, request.path());
    error
}
