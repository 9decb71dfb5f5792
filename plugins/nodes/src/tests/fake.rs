//! An API server that has Nodes, pods and Events. The tests act as kubelets and agents.

use std::collections::BTreeMap;

use noderoll_sdk::http::{Request, Response, escape};
use noderoll_sdk::prelude::*;
use noderoll_sdk::testing::{json, reply};
use serde_json::Value;

/// Intercepts a request. Returning `Some` replaces the server's response.
type Interceptor = fn(&Request) -> Option<Result<Response>>;

#[derive(Default)]
pub struct Cluster {
    pub nodes: BTreeMap<String, Value>,
    pub pods: BTreeMap<String, Value>,
    pub events: Vec<Value>,
    /// Every pod that was created.
    pub created: Vec<Value>,
    pub interceptor: Option<Interceptor>,
    /// Whether each write is carried out and its reply lost.
    pub loses_replies: bool,
}

impl Cluster {
    pub fn add_node(&mut self, name: &str, pool: &str) {
        let labels = json!({"pool": pool, "topology.kubernetes.io/zone": "rack-1"});
        let info = json!({"bootID": "boot-1", "kernelVersion": "6.8.0-40-generic", "kubeletVersion": "v1.33.5+k3s1"});
        let metadata = json!({"name": name, "uid": format!("uid-{name}"), "labels": labels});
        self.nodes.insert(name.into(), json!({"metadata": metadata, "status": {"nodeInfo": info}}));
    }

    pub fn answer(&mut self, request: &Request) -> Result<Response> {
        if let Some(answer) = self.interceptor.and_then(|interceptor| interceptor(request)) {
            return answer;
        }
        let response = self.route(request);
        if self.loses_replies && request.method != "GET" {
            return Err(Error::new(ErrorKind::Unavailable, "the connection was reset"));
        }
        response
    }

    fn route(&mut self, request: &Request) -> Result<Response> {
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let path: Vec<_> = request.path().split('/').skip(3).collect();
        match (request.method.as_str(), path.as_slice()) {
            ("GET", ["nodes"]) => list(&self.nodes, request),
            ("GET", ["nodes", name]) => self.nodes.get(*name).map_or_else(|| absent(name), |node| reply(200, node)),
            ("PATCH", ["nodes", name]) => self.patch_node(name, &body),
            ("GET", ["namespaces", _, "pods"]) => list(&self.pods, request),
            ("GET", ["namespaces", _, "events"]) => self.list_events(request),
            ("POST", ["namespaces", _, "pods"]) if request.path_and_query.contains("dryRun=All") => reply(201, body),
            ("POST", ["namespaces", namespace, "pods"]) => self.create_pod(namespace, body),
            ("DELETE", ["namespaces", _, "pods", name]) => self.delete_pod(name, &body),
            _ => reply(404, "404 page not found"),
        }
    }

    /// Lists Events, filtered by `involvedObject.uid`.
    fn list_events(&self, request: &Request) -> Result<Response> {
        let is_selected = |event: &&Value| {
            let selector = escape(format!("involvedObject.uid={}", event["involvedObject"]["uid"].as_str().unwrap()));
            request.path_and_query.contains(&format!("fieldSelector={selector}"))
        };
        reply(200, json!({"metadata": {}, "items": Vec::from_iter(self.events.iter().filter(is_selected))}))
    }

    fn patch_node(&mut self, name: &str, patch: &Value) -> Result<Response> {
        let Some(node) = self.nodes.get_mut(name) else { return absent(name) };
        merge(node, patch);
        reply(200, node)
    }

    fn create_pod(&mut self, namespace: &str, mut pod: Value) -> Result<Response> {
        let name = pod["metadata"]["name"].as_str().unwrap().to_owned();
        if self.pods.contains_key(&name) {
            return error_reply(409, &format!("pods \"{name}\" already exists"));
        }
        let metadata = json!({"namespace": namespace, "uid": format!("pod-{}", self.created.len())});
        merge(&mut pod, &json!({"metadata": metadata, "status": {"phase": "Pending"}}));
        self.created.push(pod.clone());
        self.pods.insert(name, pod.clone());
        reply(201, pod)
    }

    /// Deletes a pod. A finished pod is removed at once; any other stays Terminating until the test removes it.
    fn delete_pod(&mut self, name: &str, options: &Value) -> Result<Response> {
        let Some(pod) = self.pods.get_mut(name) else { return absent(name) };
        if options["preconditions"]["uid"] != pod["metadata"]["uid"] {
            return error_reply(409, "Precondition failed: UID in precondition");
        }
        pod["metadata"]["deletionTimestamp"] = json!("2027-01-04T09:00:00Z");
        if matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed")) {
            self.pods.remove(name);
        }
        reply(200, "{}")
    }
}

/// Lists one page of objects, filtered by a `key=value` label selector.
fn list(objects: &BTreeMap<String, Value>, request: &Request) -> Result<Response> {
    let parameter = |name: &str| {
        let mut pairs = request.path_and_query.split(['?', '&']).filter_map(|pair| pair.split_once('='));
        pairs.find(|&(key, _)| key == name).map(|(_, value)| value)
    };
    let is_selected = |object: &&Value| {
        let mut labels = object["metadata"]["labels"].as_object().unwrap().iter();
        parameter("labelSelector").is_none_or(|selector| {
            labels.any(|(key, value)| escape(format!("{key}={}", value.as_str().unwrap())) == selector)
        })
    };
    let number = |name| parameter(name).map(|number| number.parse::<usize>().unwrap());
    let (start, limit) = (number("continue").unwrap_or(0), number("limit").unwrap_or(objects.len()));
    let items: Vec<_> = objects.values().skip(start).take(limit).filter(is_selected).collect();
    let metadata =
        if start + limit < objects.len() { json!({"continue": (start + limit).to_string()}) } else { json!({}) };
    reply(200, json!({"metadata": metadata, "items": items}))
}

pub fn merge(object: &mut Value, patch: &Value) {
    let Some(changes) = patch.as_object() else { return *object = patch.clone() };
    for (key, change) in changes {
        merge(&mut object[key], change);
        if change.is_null() {
            object.as_object_mut().unwrap().remove(key);
        }
    }
}

pub fn error_reply(code: u16, message: &str) -> Result<Response> {
    reply(code, json!({"kind": "Status", "status": "Failure", "code": code, "message": message}))
}

fn absent(name: &str) -> Result<Response> {
    reply(404, json!({"kind": "Status", "reason": "NotFound", "message": "not found", "details": {"name": name}}))
}
