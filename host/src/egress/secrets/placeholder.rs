//! Finds and replaces text in a body: as it stands, inside JSON strings and form values, and inside base64 in those.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use memchr::memmem;
use serde_json::Value;
use url::form_urlencoded;

const PREFIX: &str = "__SECRET_";
const SUFFIX: &str = "__";

/// What a plugin writes in place of the secret of that name.
pub fn placeholder(name: &str) -> String {
    format!("{PREFIX}{name}{SUFFIX}")
}

/// How a body is encoded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Json,
    Form,
    Plain,
}

impl Encoding {
    pub fn of(headers: &http::HeaderMap) -> Self {
        let kind = headers.get(http::header::CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default();
        match kind.to_lowercase() {
            kind if kind.contains("json") => Self::Json,
            kind if kind.contains("x-www-form-urlencoded") => Self::Form,
            _ => Self::Plain,
        }
    }
}

/// The names of the secrets whose placeholders are in the body.
pub fn names_in(body: &Bytes, encoding: Encoding) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    rewrite(body, encoding, &mut |text| {
        for start in memmem::find_iter(text, PREFIX) {
            let rest = &text[start + PREFIX.len()..];
            let length = rest.iter().take(64).take_while(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-')).count();
            if length > 0 && rest[length..].starts_with(SUFFIX.as_bytes()) {
                names.insert(String::from_utf8_lossy(&rest[..length]).into_owned());
            }
        }
        None
    });
    names
}

/// Replaces the first of each pair with the second, which is encoded as its place requires.
pub fn replace_all(body: &Bytes, encoding: Encoding, pairs: &[(String, String)]) -> Bytes {
    rewrite(body, encoding, &mut |text| replace(text, pairs)).unwrap_or_else(|| body.clone())
}

/// Replaces the first of each pair with the second. Returns `None` if none of them occurs.
fn replace(text: &[u8], pairs: &[(String, String)]) -> Option<Vec<u8>> {
    let mut changed: Option<Vec<u8>> = None;
    for (from, to) in pairs {
        let (text, mut new, mut end) = (changed.as_deref().unwrap_or(text), Vec::new(), 0);
        for start in memmem::find_iter(text, from) {
            new.extend_from_slice(&text[end..start]);
            new.extend_from_slice(to.as_bytes());
            end = start + from.len();
        }
        if end > 0 {
            new.extend_from_slice(&text[end..]);
            changed = Some(new);
        }
    }
    changed
}

/// Changes some decoded text, or returns `None` to leave it.
type Edit<'a> = &'a mut dyn FnMut(&[u8]) -> Option<Vec<u8>>;

/// Applies `edit` to each piece of text in the body. Returns `None` if nothing has changed.
fn rewrite(body: &Bytes, encoding: Encoding, edit: Edit<'_>) -> Option<Bytes> {
    match encoding {
        Encoding::Json => {
            let mut value = serde_json::from_slice(body).ok()?;
            rewrite_json(&mut value, edit).then(|| value.to_string().into())
        }
        Encoding::Form => {
            let mut fields: Vec<_> = form_urlencoded::parse(body).into_owned().collect();
            let changes = fields.iter_mut().map(|(_, value)| usize::from(rewrite_string(value, edit))).sum::<usize>();
            (changes > 0).then(|| form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish().into())
        }
        Encoding::Plain => edit(body).map(Bytes::from),
    }
}

fn rewrite_json(value: &mut Value, edit: Edit<'_>) -> bool {
    let children: Vec<_> = match value {
        Value::String(text) => return rewrite_string(text, edit),
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => return false,
    };
    children.into_iter().map(|child| usize::from(rewrite_json(child, edit))).sum::<usize>() > 0
}

fn rewrite_string(text: &mut String, edit: Edit<'_>) -> bool {
    let plain = edit(text.as_bytes()).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let new = plain.or_else(|| {
        // Many encoders break base64 into lines.
        let decoded = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?;
        edit(&decoded).map(|bytes| BASE64_STANDARD.encode(bytes))
    });
    new.map(|new| *text = new).is_some()
}
