//! Applies the same checks to a request as the real host does.

use percent_encoding::percent_decode_str;

use crate::Needs;
use crate::http::Request;

const ALLOWED_HEADERS: [&str; 12] = [
    "accept",
    "cache-control",
    "content-type",
    "idempotency-key",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-unmodified-since",
    "prefer",
    "x-amz-target",
    "x-ms-client-request-id",
    "x-request-id",
];

pub(super) fn check(request: &Request, needs: &Needs, may_write: bool) -> Result<(), String> {
    let (Request { endpoint, method, .. }, path) = (request, request.path());
    if !has_safe_path(request) {
        Err(format!("the path {:?} is not escaped, or could lead to another path", request.path_and_query))
    } else if let Some((name, _)) =
        request.headers.iter().find(|(name, _)| !is_allowed_header(&name.to_lowercase(), endpoint, needs))
    {
        Err(format!("a plugin may not set the header `{name}`"))
    } else if !is_granted(request, needs, may_write) {
        Err(format!("`needs` does not allow {method} {path} on {endpoint} in this call"))
    } else {
        Ok(())
    }
}

fn has_safe_path(request: &Request) -> bool {
    let is_safe_segment = |segment: &str| {
        let segment = decode(segment);
        !matches!(segment.trim(), "" | "." | "..")
            && !segment.contains(|c: char| c.is_control() || "/\\%?#".contains(c))
    };
    request.path_and_query.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#')
        && request.path().strip_prefix('/').is_some_and(|path| path.split_terminator('/').all(is_safe_segment))
}

fn is_allowed_header(header: &str, endpoint: &str, needs: &Needs) -> bool {
    let mut granted = needs.grants.get(endpoint).into_iter().flat_map(|grant| &grant.headers);
    granted.any(|name| name.eq_ignore_ascii_case(header))
        || ALLOWED_HEADERS.contains(&header)
        || header.starts_with("x-noderoll-")
}

fn is_granted(request: &Request, needs: &Needs, may_write: bool) -> bool {
    let Some(grant) = needs.grants.get(&request.endpoint) else { return false };
    let covers = |rules: &[String]| rules.iter().any(|rule| rule_covers(rule, request));
    let never_a_read = matches!(request.method.as_str(), "PUT" | "PATCH" | "DELETE");
    (!never_a_read && covers(&grant.read)) || ((may_write || is_dry_run_of_a_pod(request)) && covers(&grant.write))
}

fn is_dry_run_of_a_pod(request: &Request) -> bool {
    let segments: Vec<_> = request.path_and_query.split('/').collect();
    (request.endpoint.as_str(), request.method.as_str()) == ("cluster", "POST")
        && matches!(segments[..], ["", "api", "v1", "namespaces", _, "pods?dryRun=All&fieldValidation=Strict"])
}

fn rule_covers(rule: &str, request: &Request) -> bool {
    if request.endpoint.starts_with("aws/") && request.path() == "/" {
        return actions(request) == [rule];
    }
    let Some((method, pattern)) = rule.split_once(' ') else { return false };
    let segments = |path: &str| path.split('/').map(decode).collect::<Vec<_>>();
    method == request.method && segments_match(&segments(pattern), &segments(request.path()))
}

/// Returns each AWS action named in the form body, the query or `X-Amz-Target`.
fn actions(request: &Request) -> Vec<String> {
    let form = String::from_utf8_lossy(&request.body);
    let query = request.path_and_query.split_once('?').map_or("", |(_, query)| query);
    let fields = form.split('&').chain(query.split('&')).filter_map(|field| field.strip_prefix("Action="));
    let targets = request.headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case("x-amz-target"));
    fields.chain(targets.filter_map(|(_, target)| target.rsplit('.').next())).map(decode).collect()
}

fn segments_match(pattern: &[String], path: &[String]) -> bool {
    match (pattern, path) {
        ([], []) => true,
        ([last], _) if last == "**" => true,
        ([wanted, pattern @ ..], [found, path @ ..]) => {
            ((wanted == "*" && !found.is_empty()) || wanted == found) && segments_match(pattern, path)
        }
        _ => false,
    }
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
