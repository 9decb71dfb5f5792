//! A scripted fake of Azure. It serves the resources that a test puts in it, and records writes without applying them.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use noderoll_sdk::http::{Request, Response};
use noderoll_sdk::testing::reply;

use super::*;

pub const SUBSCRIPTION: &str = "0000AAAA-0000-0000-0000-000000000000";
const HOST: &str = "https://management.azure.com:443";
const PAGE: usize = 2;

#[derive(Clone, Default)]
pub struct FakeAzure(Rc<RefCell<FakeState>>);

#[derive(Default)]
struct FakeState {
    /// The resources, keyed by the lower-case path after the provider's name.
    resources: BTreeMap<String, Value>,
    /// Queued replies. The first is used for the next request whose method and path contain its text.
    script: VecDeque<(String, Result<Response>)>,
    writes: Vec<(String, Value)>,
    operation: Option<Value>,
    signature: String,
}

pub fn id(path: &str) -> String {
    let provider = if path.starts_with("networkInterfaces") { "Network" } else { "Compute" };
    format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/PROD(1)/providers/Microsoft.{provider}/{path}")
}

pub fn error_reply(status: u16, code: &str, message: &str) -> Result<Response> {
    reply(status, json!({"error": {"code": code, "message": message}}))
}

pub fn lost_reply() -> Result<Response> {
    Err(Error::new(ErrorKind::Unavailable, "no answer"))
}

impl FakeAzure {
    pub fn put(&self, path: &str, resource: Value) {
        let common = json!({"id": id(path), "name": path.rsplit('/').next(), "location": "eastus"});
        self.0.borrow_mut().resources.insert(path.to_lowercase(), with(with(common, state("Succeeded")), resource));
    }

    pub fn edit(&self, path: &str, changes: Value) {
        merge(self.0.borrow_mut().resources.get_mut(&path.to_lowercase()).unwrap(), changes);
    }

    pub fn delete(&self, path: &str) {
        self.0.borrow_mut().resources.remove(&path.to_lowercase()).unwrap();
    }

    pub fn queue_reply(&self, request: &str, response: Result<Response>) {
        self.0.borrow_mut().script.push_back((request.to_owned(), response));
    }

    /// Ends the operation that the last write began.
    pub fn finish_operation(&self, status: &str, code: &str) {
        self.0.borrow_mut().operation = Some(json!({"status": status, "error": {"code": code, "message": "why"}}));
    }

    pub fn pad_poll_urls(&self, length: usize) {
        self.0.borrow_mut().signature = "s".repeat(length);
    }

    pub fn take_writes(&self) -> Vec<(String, Value)> {
        std::mem::take(&mut self.0.borrow_mut().writes)
    }

    pub fn answer(&self, request: &Request) -> Result<Response> {
        let mut fake = self.0.borrow_mut();
        let (_, path) = request.path().split_once("/providers/").unwrap().1.split_once('/').unwrap();
        let line = format!("{} {path}", request.method);
        if request.method != "GET" {
            let conditions = request.headers.iter().filter(|(name, _)| name.starts_with("if-"));
            let line = conditions.fold(line.clone(), |line, (name, value)| format!("{line} {name} {value}"));
            fake.writes.push((line, serde_json::from_slice(&request.body).unwrap_or_default()));
        }
        match fake.script.pop_front_if(|(wanted, _)| line.contains(wanted.as_str())) {
            Some((_, response)) => response,
            // Azure answers the PUT of a new VM with that VM, which already has its `vmId`.
            None if line.starts_with("PUT virtualMachines/") => {
                Ok(Response { status: 201, body: vm("NEW").to_string().into_bytes(), ..fake.accept() })
            }
            None if request.method != "GET" => Ok(fake.accept()),
            None if path.contains("/operations/") => {
                let response = reply(200, fake.operation.clone().unwrap_or(json!({"status": "InProgress"})))?;
                Ok(Response { headers: vec![("Retry-After".into(), "7".into())], ..response })
            }
            None => fake.read(request, &path.to_lowercase()),
        }
    }
}

impl FakeState {
    fn accept(&mut self) -> Response {
        self.operation = None;
        let path = format!("/subscriptions/{SUBSCRIPTION}/providers/microsoft.compute/locations/eastus/operations/1");
        let url = format!("{HOST}{path}?s={}", self.signature);
        let headers = vec![("Azure-AsyncOperation".into(), url), ("Retry-After".into(), "7".into())];
        Response { status: 202, headers, body: b"{}".into() }
    }

    fn read(&self, request: &Request, path: &str) -> Result<Response> {
        if let Some(resource) = self.resources.get(path) {
            return reply(200, resource);
        }
        if path.split('/').count().is_multiple_of(2) {
            return error_reply(404, "ResourceNotFound", "it is not there");
        }
        let is_child = |key: &str| key.rsplit_once('/').is_some_and(|(parent, _)| parent == path);
        let all: Vec<_> = self.resources.iter().filter(|(key, _)| is_child(key)).map(|(_, it)| it).collect();
        let skip = request.path_and_query.split_once("skip=").map_or(0, |(_, skip)| skip.parse().unwrap());
        let link = format!("{HOST}{}?$filter=a eq b&skip={}", request.path().to_uppercase(), skip + PAGE);
        let page: Vec<_> = all.iter().skip(skip).take(PAGE).collect();
        reply(200, json!({"value": page, "nextLink": (all.len() > skip + PAGE).then_some(link)}))
    }
}
