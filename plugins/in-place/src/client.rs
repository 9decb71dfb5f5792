//! A small Kubernetes client.

use noderoll_sdk::http::{Request, Response};
use noderoll_sdk::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// The number of objects per page. A page must fit in one response, and a Node with many images can take 50 KiB.
const PAGE_SIZE: u32 = 250;

/// A client for the API server behind an endpoint. Build paths with [`path!`], and deserialize into types that have
/// only the fields you use.
///
/// Errors carry the server's message. Their kinds follow [`Response::error`], except that an invalid request is
/// `Failed`, and an expired continue token is `Unavailable`.
#[derive(Clone, Copy, Debug)]
pub struct Client<'a> {
    endpoint: &'a str,
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: PageMetadata,
    /// A list of metadata alone has null here if it is empty.
    items: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct PageMetadata {
    #[serde(default, rename = "continue")]
    next: String,
}

/// The body of an error response.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    message: String,
    details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    name: String,
}

impl<'a> Client<'a> {
    /// Creates a client for `cluster`, or for an entry of `spec.endpoints`.
    pub const fn new(endpoint: &'a str) -> Self {
        Self { endpoint }
    }

    /// Lists the objects that a label selector matches. An empty selector matches all.
    pub fn list<T: DeserializeOwned>(self, path: &str, selector: &str) -> Result<Vec<T>> {
        self.list_by(http::get(self.endpoint, path), ("labelSelector", selector))
    }

    /// Like [`Self::list`], but the server sends nothing of each object except its `metadata`.
    pub fn list_metadata<T: DeserializeOwned>(self, path: &str, selector: &str) -> Result<Vec<T>> {
        let only_metadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
        self.list_by(http::get(self.endpoint, path).header("accept", only_metadata), ("labelSelector", selector))
    }

    /// Lists the objects that a field selector matches.
    pub(crate) fn list_by_field<T: DeserializeOwned>(self, path: &str, selector: &str) -> Result<Vec<T>> {
        self.list_by(http::get(self.endpoint, path), ("fieldSelector", selector))
    }

    fn list_by<T: DeserializeOwned>(self, first: Request, selector: (&str, &str)) -> Result<Vec<T>> {
        let (mut items, mut next) = (Vec::new(), String::new());
        loop {
            let parameters = [selector, ("continue", &next)];
            let given = parameters.into_iter().filter(|(_, value)| !value.is_empty());
            let request = first.clone().query("limit", PAGE_SIZE);
            let page: Page<T> = send(&given.fold(request, |it, (name, value)| it.query(name, value)))?.json()?;
            items.extend(page.items.unwrap_or_default());
            next = page.metadata.next;
            if next.is_empty() {
                return Ok(items);
            }
        }
    }

    /// Returns the object, or `None` if the API server says that it does not exist.
    pub fn get<T: DeserializeOwned>(self, path: &str) -> Result<Option<T>> {
        send_unless_absent(&http::get(self.endpoint, path))?.map(|response| response.json()).transpose()
    }

    /// Like [`Self::get`], but the server sends nothing of the object except its `metadata`.
    pub fn get_metadata<T: DeserializeOwned>(self, path: &str) -> Result<Option<T>> {
        let only_metadata = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
        let request = http::get(self.endpoint, path).header("accept", only_metadata);
        send_unless_absent(&request)?.map(|response| response.json()).transpose()
    }

    /// Has the API server check a new pod, without creating it.
    pub(crate) fn try_pod(self, path: &str, pod: &Value) -> Result<()> {
        send(&http::post(self.endpoint, path).query("dryRun", "All").query("fieldValidation", "Strict").json(pod))
            .map(drop)
    }

    /// Adds an object to a collection. A name that is taken is a `Conflict`, and an unknown field is refused.
    pub fn create(self, path: &str, object: &Value) -> Result<()> {
        send(&http::post(self.endpoint, path).query("fieldValidation", "Strict").json(object)).map(drop)
    }

    /// Applies a JSON merge patch. A `metadata.uid` or `metadata.resourceVersion` in it is a precondition.
    pub fn patch(self, path: &str, patch: &Value) -> Result<()> {
        send(&http::patch(self.endpoint, path).body("application/merge-patch+json", patch.to_string())).map(drop)
    }

    /// Starts deleting the object, unless it is gone. Another object of the same name is a `Conflict`.
    pub fn delete(self, path: &str, uid: &str) -> Result<()> {
        let options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": uid}});
        send_unless_absent(&http::delete(self.endpoint, path).json(&options)).map(drop)
    }
}

fn send(request: &Request) -> Result<Response> {
    check_status(request, request.send_unchecked()?)
}

/// Sends the request, and returns `None` if the object does not exist. A 404 that names no object is an error, because
/// it comes from a proxy or is about an unknown kind.
fn send_unless_absent(request: &Request) -> Result<Option<Response>> {
    let response = request.send_unchecked()?;
    if response.status == 404 && !status(&response).details.name.is_empty() {
        return Ok(None);
    }
    check_status(request, response).map(Some)
}

fn check_status(request: &Request, response: Response) -> Result<Response> {
    if response.is_success() {
        return Ok(response);
    }
    let mut error = response.error();
    error.kind = match response.status {
        400 | 422 => ErrorKind::Failed,
        410 => ErrorKind::Unavailable,
        _ => error.kind,
    };
    let said = Some(status(&response).message).filter(|message| !message.is_empty()).unwrap_or(error.message);
    error.message = format!("{} {} on {}: {said}", request.method, request.path(), request.endpoint);
    Err(error)
}

fn status(response: &Response) -> Status {
    response.json().unwrap_or_default()
}
