//! Takes known secrets out of a reply, before a plugin sees it.

use std::{cmp::Reverse, iter, ops::Range};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::HeaderMap;
use itertools::Itertools;
use memchr::memmem;

use super::{
    escapes::Unescaped,
    placeholder::{Encoding, replace_all},
};
use crate::egress::Response;

/// A shorter secret could occur in a reply by chance.
pub const MIN_SECRET_LEN: usize = 8;
const REDACTED: &str = "REDACTED";
/// Enough for the line breaks of a URL in JSON in a JSON string.
const MAX_LAYERS: usize = 4;

/// What to look for, and what takes its place.
type Form = (Vec<u8>, String);

/// Replaces each secret, the first of a pair, with the second. A header that holds one is removed.
pub fn redact(response: &mut Response, secrets: &[(String, String)]) {
    if secrets.is_empty() {
        return;
    }
    // JSON comes first, so that a secret in base64 user data turns back into its placeholder.
    let body = replace_all(response.body(), Encoding::Json, secrets);
    redact_forms(response, body, &secrets.iter().flat_map(forms).collect_vec());
}

/// Removes what carries a request's credentials: the same headers in the reply, their values, and these `others`.
pub fn redact_credentials(response: &mut Response, sent: &HeaderMap, others: &[String]) {
    let mut secrets = others.iter().map(String::as_str).collect_vec();
    for (name, value) in sent.iter().filter(|(_, value)| value.is_sensitive()) {
        response.headers_mut().remove(name);
        let whole = value.to_str().unwrap_or_default();
        // As in `Bearer TOKEN` and `COOKIE=TOKEN`.
        secrets.extend([' ', '='].map(|separator| whole.split_once(separator).map_or(whole, |(_, tail)| tail)));
    }
    let secrets = secrets.into_iter().filter(|it| it.len() >= MIN_SECRET_LEN).unique();
    let forms = secrets.flat_map(|it| forms(&(it.to_owned(), REDACTED.to_owned()))).collect_vec();
    if !forms.is_empty() {
        redact_forms(response, response.body().clone(), &forms);
    }
}

fn redact_forms(response: &mut Response, body: Bytes, forms: &[Form]) {
    let mut found = find(&body, forms, MAX_LAYERS);
    found.sort_by_key(|(range, _)| (range.start, Reverse(range.end)));
    let (mut redacted, mut copied) = (Vec::new(), 0);
    for (range, substitute) in found {
        if range.start >= copied {
            redacted.extend([&body[copied..range.start], substitute.as_bytes()].concat());
        }
        copied = copied.max(range.end);
    }
    *response.body_mut() = if copied == 0 { body } else { [&redacted, &body[copied..]].concat().into() };
    let kept = response.headers().iter().filter(|(_, value)| find(value.as_bytes(), forms, MAX_LAYERS).is_empty());
    *response.headers_mut() = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
}

/// Finds the forms in the text, as it is and under so many layers of escapes.
fn find<'a>(text: &[u8], forms: &'a [Form], layers: usize) -> Vec<(Range<usize>, &'a str)> {
    let mut found = Vec::new();
    for (form, substitute) in forms {
        found.extend(memmem::find_iter(text, form).map(|start| (start..start + form.len(), substitute.as_str())));
    }
    if let Some(inner) = (layers > 0).then(|| Unescaped::of(text)).flatten() {
        found.extend(find(&inner.bytes, forms, layers - 1).into_iter().map(|(at, with)| (inner.original(&at), with)));
    }
    found
}

fn forms((secret, substitute): &(String, String)) -> Vec<Form> {
    // What looks like an escape in the secret itself is undone with the reply's.
    let layers = |text: String| iter::successors(Some(text.into_bytes()), |it| Some(Unescaped::of(it)?.bytes));
    let plain = [secret.clone(), secret.replace(' ', "+")].into_iter().flat_map(layers);
    // Inside a longer text, base64 has one of three forms. These are the characters that depend on the secret alone.
    let in_base64 = (0..3).map(|offset| {
        let encoded = BASE64_STANDARD.encode([&vec![0; offset][..], secret.as_bytes()].concat());
        let core = &encoded[(offset * 8).div_ceil(6)..(offset + secret.len()) * 8 / 6];
        (core.into(), "A".repeat(core.len()))
    });
    let plain = plain.filter(|form| form.len() >= MIN_SECRET_LEN).unique();
    plain.map(|form| (form, substitute.clone())).chain(in_base64).collect()
}
