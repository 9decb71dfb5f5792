//! Requests to OpenStack's services. The host logs in, and finds each service in the catalogue.

use noderoll_sdk::http::{Request, Response};
use noderoll_sdk::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub const VERSION_HEADER: &str = "OpenStack-API-Version";
/// Stein. In earlier versions, a listing silently lacks the servers of a cell that is down.
const MICROVERSION: &str = "compute 2.69";

#[derive(Clone, Copy)]
pub struct Api<'a> {
    pub cloud: Option<&'a str>,
}

impl Api<'_> {
    pub fn endpoint(self, service: &str) -> String {
        format!("openstack/{service}{}", self.cloud.map(|cloud| format!("/{cloud}")).unwrap_or_default())
    }

    pub fn compute(self, method: &str, path: impl Into<String>) -> Request {
        Request::new(method, &self.endpoint("compute"), path).header(VERSION_HEADER, MICROVERSION)
    }
}

/// Sends a request. A quota that is used up is a lack of capacity, whatever its status.
pub fn send(request: &Request) -> Result<Response> {
    let response = request.send_unchecked()?;
    if response.is_success() {
        return Ok(response);
    }
    let (mut error, body) = (response.error(), response.json::<Value>().unwrap_or_default());
    // The one key is the kind of error, such as `badRequest`.
    let words = body.as_object().and_then(|kinds| kinds.values().find_map(|it| it["message"].as_str()));
    let words = words.map_or(error.message.clone(), |words| format!("HTTP {} {words}", response.status));
    if matches!(response.status, 403 | 413) && words.to_lowercase().contains("exceed") {
        error.kind = ErrorKind::NoCapacity;
    }
    error.message = format!("{} {} on {}: {words}", request.method, request.path(), request.endpoint);
    Err(error)
}

/// Reads all pages of the list under `key`. Nova and Cinder link to a next page, which starts after the last ID.
pub fn list<T: DeserializeOwned>(request: &Request, key: &str) -> Result<Vec<T>> {
    let (mut items, mut next) = (Vec::new(), request.clone());
    loop {
        let mut page: Value = send(&next)?.json()?;
        let has_more = page[format!("{key}_links")].as_array().into_iter().flatten().any(|link| link["rel"] == "next");
        let found: Vec<Value> = serde_json::from_value(page.get_mut(key).map(Value::take).unwrap_or_default())?;
        let marker = found.last().and_then(|last| last["id"].as_str()).filter(|_| has_more).map(str::to_owned);
        items.extend(serde_json::from_value::<Vec<T>>(found.into())?);
        let Some(marker) = marker else { return Ok(items) };
        next = request.clone().query("marker", marker);
    }
}
