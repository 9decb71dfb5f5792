//! Requests to Proxmox's API.

use std::collections::BTreeMap;
use std::time::Duration;

use noderoll_sdk::prelude::*;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

pub const ENDPOINT: &str = "proxmox";

pub fn get(path: impl Into<String>) -> http::Request {
    http::get(ENDPOINT, path)
}

pub fn read<T: DeserializeOwned>(request: http::Request) -> Result<T> {
    data(&request.send()?)
}

fn data<T: DeserializeOwned>(response: &http::Response) -> Result<T> {
    #[derive(Deserialize)]
    struct Envelope<T> {
        data: T,
    }
    Ok(response.json::<Envelope<T>>()?.data)
}

/// Sends a write, which Proxmox carries out as a task in the background, and returns the task's ID.
pub fn start_task(request: http::Request) -> Result<String> {
    let response = request.send_unchecked()?;
    match response.status {
        200 => data(&response),
        // Proxmox rejects a request with 500. When it cannot reach one of its nodes, it answers 595 or 596 instead.
        500 => Err(Error::failed(response.error().message)),
        _ => Err(response.error()),
    }
}

pub fn soon(reason: String) -> Wait {
    Wait::new(Duration::from_millis(500), reason)
}

/// Returns the lowest free VMID. It is not reserved, so someone else may take it first.
pub fn next_vmid() -> Result<u32> {
    // The VMID is documented as a number, but Proxmox may send it as a string.
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Vmid {
        Number(u32),
        Text(String),
    }
    match read(get("/cluster/nextid"))? {
        Vmid::Number(vmid) => Ok(vmid),
        Vmid::Text(text) => text.parse().map_err(|_| Error::other(format!("`{text}` is not a VMID"))),
    }
}

pub fn is_taken(vmid: u32) -> Result<bool> {
    let response = get("/cluster/nextid").query("vmid", vmid).send_unchecked()?;
    match response.status {
        200 => Ok(false),
        400 => Ok(true),
        _ => Err(response.error()),
    }
}

pub fn has_privilege(path: &str, privilege: &str) -> Result<bool> {
    let by_path: BTreeMap<String, BTreeMap<String, IgnoredAny>> = read(get("/access/permissions").query("path", path))?;
    Ok(by_path.get(path).is_some_and(|privileges| privileges.contains_key(privilege)))
}
