//! Takes known secrets out of a reply, before a plugin sees it.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::form_urlencoded;

use super::placeholder::{Encoding, replace, replace_all};
use crate::egress::Response;

/// A shorter secret could occur in a reply by chance.
pub const MIN_SECRET_LEN: usize = 8;
const REDACTED: &str = "REDACTED";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Replaces each secret, the first of a pair, with the second. A header that holds one is removed.
pub fn redact(response: &mut Response, secrets: &[(String, String)]) {
    if secrets.is_empty() {
        return;
    }
    // JSON comes first, so that a secret in base64 user data turns back into its placeholder.
    let body = replace_all(response.body(), Encoding::Json, secrets);
    redact_forms(response, body, &secrets.iter().flat_map(encoded_forms).collect::<Vec<_>>());
}

/// Removes what carries the credentials in a request's headers: the same headers in the reply, and their values.
pub fn redact_credentials(response: &mut Response, sent: &HeaderMap) {
    let mut forms = Vec::new();
    for (name, value) in sent.iter().filter(|(_, value)| value.is_sensitive()) {
        response.headers_mut().remove(name);
        let whole = value.to_str().unwrap_or_default();
        // As in `Bearer TOKEN` and `COOKIE=TOKEN`.
        let tails = [' ', '='].map(|separator| whole.split_once(separator).map_or(whole, |(_, tail)| tail));
        let secrets = tails.into_iter().filter(|it| it.len() >= MIN_SECRET_LEN);
        forms.extend(secrets.flat_map(|it| encoded_forms(&(it.to_owned(), REDACTED.to_owned()))));
    }
    forms.sort_by(|(one, _), (other, _)| other.len().cmp(&one.len()).then(one.cmp(other)));
    forms.dedup();
    redact_forms(response, response.body().clone(), &forms);
}

fn redact_forms(response: &mut Response, body: Bytes, forms: &[(String, String)]) {
    *response.body_mut() = replace(&body, forms).map_or(body, Bytes::from);
    let is_clean = |value: &HeaderValue| replace(value.as_bytes(), forms).is_none();
    let kept = response.headers().iter().filter(|(_, value)| is_clean(value));
    *response.headers_mut() = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
}

/// The ways in which a server may quote the secret, each with what takes its place.
fn encoded_forms((secret, substitute): &(String, String)) -> Vec<(String, String)> {
    let json = serde_json::Value::from(secret.as_str()).to_string();
    let json = &json[1..json.len() - 1];
    let quoted = [
        secret.clone(),
        json.to_owned(),
        json.replace('/', "\\/"),
        secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        utf8_percent_encode(secret, RESERVED).to_string(),
        form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
    ];
    // Inside a longer text, base64 has one of three forms. These are the characters that depend on the secret alone.
    let in_base64 = (0..3).map(|offset| {
        let encoded = BASE64_STANDARD.encode([&vec![0; offset][..], secret.as_bytes()].concat());
        let core = &encoded[(offset * 8).div_ceil(6)..(offset + secret.len()) * 8 / 6];
        (core.to_owned(), "A".repeat(core.len()))
    });
    quoted.into_iter().map(|form| (form, substitute.clone())).chain(in_base64).collect()
}
