//! Forms, pages and envelopes of the query protocol.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use noderoll_sdk::http::Request;

/// The suffix of every page token. Like real tokens, it has characters that need escaping.
const TOKEN_END: &str = "+/=";

/// Values by their path, such as `TerminationPolicies.member.1`.
pub type Settings = BTreeMap<String, String>;

pub struct ApiError {
    pub status: u16,
    pub code: &'static str,
    pub message: String,
}

impl ApiError {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { status: 400, code, message: message.into() }
    }
}

pub struct Form {
    pub fields: Settings,
    page_size: usize,
    empty_first_page: bool,
}

impl Form {
    pub fn of(request: &Request, page_size: usize, empty_first_page: bool) -> Self {
        assert_eq!((request.method.as_str(), request.path()), ("POST", "/"));
        let pairs = str::from_utf8(&request.body).unwrap().split('&').map(|pair| pair.split_once('=').unwrap());
        Self { fields: pairs.map(|(name, value)| (decode(name), decode(value))).collect(), page_size, empty_first_page }
    }

    pub fn get(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.fields.get(name).map(|value| value.parse().unwrap())
    }

    pub fn list(&self, prefix: &str) -> Vec<&str> {
        (1..).map_while(|n| self.fields.get(&format!("{prefix}.{n}"))).map(String::as_str).collect()
    }

    /// The fields of each structure in a list.
    pub fn structures(&self, list: &str) -> Vec<Settings> {
        (1..).map(|n| within(&self.fields, &format!("{list}.member.{n}"))).take_while(|it| !it.is_empty()).collect()
    }

    /// The page asked for, and the token of the next.
    pub fn page<'a, T>(&self, items: &'a [T], max_items: u32) -> (&'a [T], Option<String>) {
        let start = match self.get("NextToken") {
            "" if self.empty_first_page => return (&[], Some(format!("0{TOKEN_END}"))),
            "" => 0,
            token => token.strip_suffix(TOKEN_END).expect("the token came back changed").parse().unwrap(),
        };
        let end = items.len().min(start + self.page_size.min(max_items as usize));
        (&items[start..end], (end < items.len()).then(|| format!("{end}{TOKEN_END}")))
    }
}

pub fn within(settings: &Settings, path: &str) -> Settings {
    let prefix = format!("{path}.");
    settings.iter().filter_map(|(name, value)| Some((name.strip_prefix(&prefix)?.into(), value.clone()))).collect()
}

/// Renders `settings` as XML elements.
pub fn elements(settings: &Settings) -> Vec<String> {
    let names: BTreeSet<_> = settings.keys().map(|path| path.split('.').next().unwrap()).collect();
    let describe = |name: &str, contents: &Settings| element(name, elements(contents));
    let one = |name: &str, path: &str| {
        settings.get(path).map_or_else(|| describe(name, &within(settings, path)), |it| text(name, it))
    };
    if names.contains("member") {
        let paths = (1..).map(|n| format!("member.{n}"));
        let exists = |path: &String| settings.contains_key(path) || !within(settings, path).is_empty();
        return paths.take_while(exists).map(|path| one("member", &path)).collect();
    }
    names.into_iter().map(|name| one(name, name)).collect()
}

fn decode(text: &str) -> String {
    let text = text.replace('+', " ");
    let mut parts = text.split('%');
    let mut bytes = parts.next().unwrap().as_bytes().to_vec();
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
        bytes.extend(part[2..].bytes());
    }
    String::from_utf8(bytes).unwrap()
}

pub fn text(name: &str, value: impl Display) -> String {
    let escaped = value.to_string().replace('&', "&amp;").replace('<', "&lt;").replace('\'', "&apos;");
    format!("<{name}>{escaped}</{name}>")
}

pub fn optional(name: &str, value: Option<impl Display>) -> String {
    value.map(|value| text(name, value)).unwrap_or_default()
}

pub fn element(name: &str, children: impl IntoIterator<Item = String>) -> String {
    match Vec::from_iter(children).join("\n  ") {
        children if children.is_empty() => format!("<{name}/>"),
        children => format!("<{name}>\n  {children}\n</{name}>"),
    }
}

pub fn envelope(service: &str, action: &str, outcome: Result<String, ApiError>) -> (u16, String) {
    let namespace = format!(r#"xmlns="http://{service}.amazonaws.com/doc/""#);
    let described = |api_error: &ApiError| text("Code", api_error.code) + &text("Message", &api_error.message);
    let (status, body) = match (service, outcome) {
        ("ec2", Ok(body)) => {
            (200, format!("<{action}Response {namespace}><requestId>5a1</requestId>{body}</{action}Response>"))
        }
        (_, Ok(body)) => {
            let result = element(&format!("{action}Result"), [body]);
            let metadata = element("ResponseMetadata", [text("RequestId", "5a1")]);
            (200, format!("<{action}Response {namespace}>\n{result}\n{metadata}</{action}Response>"))
        }
        ("ec2", Err(api_error)) => {
            let errors = element("Errors", [element("Error", [described(&api_error)])]);
            (api_error.status, element("Response", [errors, text("RequestID", "5a1")]))
        }
        (_, Err(api_error)) => {
            let error = element("Error", [text("Type", "Sender"), described(&api_error)]);
            (api_error.status, format!("<ErrorResponse {namespace}>{error}<RequestId>5a1</RequestId></ErrorResponse>"))
        }
    };
    (status, format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{body}"))
}
