//! Which action a request to AWS asks for.

use bytes::Bytes;
use http::{Method, header::CONTENT_TYPE};

use crate::egress::syntax::quoted;

/// The allowed content types. A body of another type or character set could hide an action from this parser.
const CONTENT_TYPES: [&str; 3] =
    ["application/x-www-form-urlencoded", "application/x-amz-json-1.0", "application/x-amz-json-1.1"];
const REST_CONTENT_TYPES: [&str; 4] = ["application/json", "application/xml", "text/xml", "application/octet-stream"];

pub fn is_action_name(text: &str) -> bool {
    (1..=128).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Returns the action of a request to the path `/`.
pub fn action_of(request: &http::Request<Bytes>) -> Result<String, String> {
    // A REST-style AWS API routes by path and method and ignores the action, which would bypass the grant.
    if !matches!(*request.method(), Method::GET | Method::POST) {
        return Err("a request to AWS at the path `/` must be a GET or POST".to_owned());
    }
    check_content_type(request, &CONTENT_TYPES)?;
    let mut actions = actions(request);
    match (actions.next(), actions.next()) {
        (Some(action), None) if is_action_name(&action) => Ok(action),
        (Some(action), None) => Err(format!("{} is not the name of an AWS action", quoted(&action))),
        (Some(_), Some(_)) => Err("it names more than one AWS action".to_owned()),
        (None, _) => Err("it names no AWS action".to_owned()),
    }
}

/// Checks a request that is granted by its method and path. An API that goes by actions ignores the path, so the
/// request must name none.
pub fn check_rest_request(request: &http::Request<Bytes>) -> Result<(), String> {
    match actions(request).next() {
        Some(_) => Err("a request to AWS that names an action must go to the path `/`".to_owned()),
        None => check_content_type(request, &REST_CONTENT_TYPES),
    }
}

fn actions(request: &http::Request<Bytes>) -> impl Iterator<Item = String> {
    let targets = request.headers().get_all("x-amz-target").iter();
    targets
        .map(|target| action_in_target(target.to_str().unwrap_or_default()).to_owned())
        .chain(actions_in_form(request.uri().query().unwrap_or_default().as_bytes()))
        .chain(actions_in_form(request.body()))
}

fn check_content_type(request: &http::Request<Bytes>, allowed: &[&str]) -> Result<(), String> {
    let Some(given) = request.headers().get(CONTENT_TYPE) else { return Ok(()) };
    let given = given.to_str().unwrap_or_default().to_lowercase().replace(' ', "");
    if allowed.contains(&given.trim_end_matches(";charset=utf-8")) {
        return Ok(());
    }
    Err(format!("AWS takes {} here, in UTF-8, and not {}", allowed.join(", "), quoted(&given)))
}

/// Extracts the action from an `X-Amz-Target` value, `SERVICE.ACTION`. Any other value is returned unchanged.
fn action_in_target(target: &str) -> &str {
    let plain = target.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c));
    target.rsplit_once('.').filter(|_| plain).map_or(target, |(_, action)| action)
}

/// Reads a form as the most lenient server might: in any letter case, with `;` as a separator too,
/// and with `Operation`, the parameter's older name.
fn actions_in_form(form: &[u8]) -> impl Iterator<Item = String> {
    form.split(|byte| *byte == b';')
        .flat_map(url::form_urlencoded::parse)
        .filter(|(name, _)| {
            let name = name.trim_matches(|c: char| !c.is_ascii_graphic());
            name.eq_ignore_ascii_case("Action") || name.eq_ignore_ascii_case("Operation")
        })
        .map(|(_, action)| action.into_owned())
}
