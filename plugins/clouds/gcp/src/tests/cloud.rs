//! A scripted fake of Compute Engine. It serves what a test puts in it, and records writes without applying them.

use std::collections::{BTreeMap, VecDeque};

use noderoll_sdk::http::{Request, Response};

use super::*;

pub const LINK: &str = "https://www.googleapis.com/compute/v1/projects/shop";

#[derive(Default)]
pub struct Cloud {
    /// The groups, keyed by ID. Each has its members under `members`.
    pub groups: BTreeMap<String, Value>,
    /// Queued replies, each for a path with the given suffix. A queued reply is used once, and takes precedence.
    pub replies: VecDeque<(&'static str, Result<Response>)>,
    /// Other resources, each served at any path with the given suffix.
    pub resources: Vec<(&'static str, Value)>,
    pub writes: Vec<Written>,
}

#[derive(Debug)]
pub struct Written {
    /// The method, and what follows the zone or region.
    pub call: String,
    pub request_id: String,
    pub body: Value,
}

impl Cloud {
    pub fn add(&mut self, id: &str, members: Vec<Value>) -> &mut Value {
        let (place, name) = id.split_once('/').unwrap();
        let group = json!({
            "name": name, "baseInstanceName": "web", "fingerprint": "f1",
            "targetSize": members.len(), "members": members,
            "instanceGroup": format!("{LINK}/zones/{place}/instanceGroups/{name}"),
            "versions": [{"instanceTemplate": template("v1")}],
        });
        self.groups.insert(id.into(), group);
        self.groups.get_mut(id).unwrap()
    }

    pub fn answer(&mut self, request: &Request) -> Result<Response> {
        let path = request.path();
        let segments: Vec<_> = path.split('/').skip(6).collect();
        let is_write =
            request.method != "GET" && !path.ends_with("/listManagedInstances") && !path.ends_with("/getHealth");
        if is_write {
            let (rest, request_id) = request.path_and_query.split_once("requestId=").unwrap();
            let call =
                format!("{} {}", request.method, rest.splitn(8, '/').last().unwrap().trim_end_matches(['?', '&']));
            let body = serde_json::from_slice(&request.body).unwrap_or_default();
            self.writes.push(Written { call, request_id: request_id.into(), body });
        }
        if let Some((_, reply)) = self.replies.pop_front_if(|(end, _)| path.ends_with(*end)) {
            return reply;
        }
        if let Some((_, resource)) = self.resources.iter().find(|(end, _)| path.ends_with(end)) {
            return reply(200, resource);
        }
        let group = |place, name| self.groups.get(&format!("{place}/{name}"));
        let found = match segments[..] {
            _ if is_write => Some(json!({"name": "op-1", "status": "DONE"})),
            ["instanceTemplates", name] => Some(json!({"id": "42", "selfLink": template(name)})),
            ["backendServices"] => Some(json!({})),
            [place, "instanceGroupManagers"] => {
                let here = self.groups.iter().filter(|(id, _)| id.starts_with(&format!("{place}/")));
                Some(page(request, "items", &here.map(|(_, group)| group.clone()).collect::<Vec<_>>()))
            }
            [place, "instanceGroupManagers", name] => group(place, name).cloned(),
            [place, _, name, "listManagedInstances"] => {
                group(place, name).map(|group| page(request, "managedInstances", group["members"].as_array().unwrap()))
            }
            _ => None,
        };
        found.map_or_else(|| error_reply(404, "notFound"), |found| reply(200, found))
    }
}

/// Returns a page with one item, or the empty last page.
fn page(request: &Request, field: &str, items: &[Value]) -> Value {
    let index = request.path_and_query.split_once("pageToken=%2B").map_or(0, |(_, token)| token.parse().unwrap());
    items.get(index).map_or(json!({}), |item| json!({field: [item], "nextPageToken": format!("+{}", index + 1)}))
}

pub fn template(name: &str) -> String {
    format!("{LINK}/global/instanceTemplates/{name}")
}

pub fn link(vm: &str) -> String {
    format!("{LINK}/zones/us-east1-b/instances/{vm}")
}

pub fn vm(name: &str) -> Value {
    json!({
        "name": name, "instance": link(name), "id": "1", "currentAction": "NONE", "instanceStatus": "RUNNING",
        "version": {"instanceTemplate": template("v1")},
    })
}

pub fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

pub fn unlaunched(name: &str) -> Value {
    failing(name, "ZONE_RESOURCE_POOL_EXHAUSTED", "No stock.")
}

/// Returns a member whose last attempt to create a VM has failed with this error.
pub fn failing(name: &str, code: &str, message: &str) -> Value {
    let errors = json!([{"code": code, "message": message}]);
    let attempt = json!({"errors": {"errors": errors}});
    json!({"name": name, "instance": link(name), "currentAction": "CREATING", "lastAttempt": attempt})
}

pub fn error_reply(status: u16, reason: &str) -> Result<Response> {
    reply(status, json!({"error": {"message": "Its own words.", "errors": [{"reason": reason}]}}))
}

pub fn running() -> Result<Response> {
    reply(200, json!({"name": "op-1", "status": "RUNNING"}))
}

pub fn failed(status: u16, code: &str) -> Result<Response> {
    let error = json!({"errors": [{"code": code, "message": "Its own words."}]});
    reply(200, json!({"name": "op-1", "status": "DONE", "httpErrorStatusCode": status, "error": error}))
}

pub fn lost_reply() -> Result<Response> {
    Err(Error::new(ErrorKind::Unavailable, "no answer"))
}
