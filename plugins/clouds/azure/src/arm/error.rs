//! Parsing Azure's errors, and mapping them to the host's error kinds.

use std::fmt;

use noderoll_sdk::http::{Request, Response};
use noderoll_sdk::prelude::*;
use serde_json::Value;

/// The length at which a message is cut, so that it fits in a memo.
const MAX_MESSAGE_CHARS: usize = 600;
/// The codes of transient errors, which are worth retrying.
const TRANSIENT_CODES: [&str; 5] = [
    "AnotherOperationInProgress",
    "DeploymentActive",
    "NicReservedForAnotherVm",
    "ReferencedResourceNotProvisioned",
    "RetryableError",
];
/// How the codes end that mean that a request, or what it refers to, is wrong. Waiting fixes none of these.
const CONFIGURATION_CODES: [&str; 14] = [
    "ArtifactNotFound",
    "BadRequest",
    "ConflictingUserInput",
    "ImageNotFound",
    "InvalidInput",
    "InvalidParameter",
    "InvalidRequestContent",
    "InvalidResourceReference",
    "InvalidTemplate",
    "OSProvisioningClientError",
    "PropertyChangeNotAllowed",
    "RequestDisallowedByPolicy",
    "SubnetIsRequired",
    "VMExtensionProvisioningError",
];

pub struct ApiError {
    code: String,
    message: String,
}

impl ApiError {
    /// Reads an `error` object. For a deployment, the real cause is nested in `details`.
    pub fn read(error: &Value) -> Self {
        if let Some(cause) = error["details"].get(0).filter(|cause| cause["message"].is_string()) {
            return Self::read(cause);
        }
        let text = |key| error[key].as_str().unwrap_or_default();
        // A deployment may also quote a resource's whole error response as its message.
        match serde_json::from_str::<Value>(text("message")) {
            Ok(quoted) if quoted["error"].is_object() => Self::read(&quoted["error"]),
            _ => Self::new(text("code"), text("message")),
        }
    }

    pub fn new(code: &str, message: &str) -> Self {
        let cut = |text: &str| text.trim().chars().take(MAX_MESSAGE_CHARS).collect();
        Self { code: cut(code), message: cut(message) }
    }

    pub fn is_misconfiguration(&self) -> bool {
        let code = self.code.to_lowercase();
        CONFIGURATION_CODES.iter().any(|end| code.ends_with(&end.to_lowercase()))
    }

    pub fn is_preemption(&self) -> bool {
        self.is("OperationPreempted")
    }

    fn is(&self, code: &str) -> bool {
        self.code.eq_ignore_ascii_case(code)
    }

    fn is_lack_of_capacity(&self) -> bool {
        let is_quota = self.is("OperationNotAllowed") && self.message.to_lowercase().contains("quota");
        let words = ["Allocation", "Quota", "SkuNotAvailable", "SubnetIsFull"];
        is_quota || words.iter().any(|word| self.code.contains(word))
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code.as_str(), self.message.as_str()) {
            ("", "") => f.write_str("Azure gave no reason"),
            (code, message) => write!(f, "{code}: {message}"),
        }
    }
}

pub fn from_response(request: &Request, response: &Response) -> Error {
    let api_error = ApiError::read(&response.json::<Value>().unwrap_or_default()["error"]);
    let (mut error, has_body) = (response.error(), matches!(request.method.as_str(), "PUT" | "PATCH"));
    error.kind = match error.kind {
        kind @ (ErrorKind::Throttled | ErrorKind::Unavailable) => kind,
        _ if TRANSIENT_CODES.iter().any(|code| api_error.is(code)) => ErrorKind::Throttled,
        _ if api_error.is_lack_of_capacity() => ErrorKind::NoCapacity,
        _ if has_body && api_error.is_misconfiguration() => ErrorKind::Failed,
        // A 404 on a write means that something named in the body is missing, such as an image, and not the resource
        // itself.
        ErrorKind::NotFound if has_body => ErrorKind::Other,
        kind => kind,
    };
    let cause = if api_error.code.is_empty() { error.message } else { api_error.to_string() };
    let resource = request.path().rsplit("/providers/").next().unwrap_or_default();
    let page = if resource.starts_with("Microsoft.ContainerService") { "aks" } else { "azure" };
    let remedy =
        if response.status == 403 { format!(" (docs/plugins/{page}.md lists the permissions)") } else { String::new() };
    error.message = format!("{} {resource}: {cause}{remedy}", request.method);
    error
}
