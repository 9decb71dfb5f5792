//! Secrets that the host puts into a request's body, so that the plugin never has them.

use std::collections::BTreeSet;

const PREFIX: &str = "__SECRET_";
const SUFFIX: &str = "__";

/// What to write in place of the secret of that name. The host also finds it in JSON strings, form values and base64.
///
/// Ask for it with [`Needs::secret`](crate::Needs::secret).
///
/// ```
/// assert_eq!(noderoll_sdk::secret::placeholder("join-token"), "__SECRET_join-token__");
/// ```
pub fn placeholder(name: &str) -> String {
    format!("{PREFIX}{name}{SUFFIX}")
}

/// The names of the secrets whose placeholders are in a text, such as user data from the rollout file.
///
/// ```
/// assert_eq!(Vec::from_iter(noderoll_sdk::secret::names_in("join __SECRET_a-1__ __SECRET_B__")), ["a-1"]);
/// ```
pub fn names_in(text: &str) -> BTreeSet<&str> {
    candidates(text).filter(|name| is_name(name)).collect()
}

/// Finds what is meant as a placeholder, and would be sent as it stands.
pub(crate) fn misspelt_in(text: &str) -> Option<String> {
    let is_word = |name: &str| name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it));
    candidates(text).find(|name| is_word(name) && !is_name(name)).map(placeholder)
}

fn candidates(text: &str) -> impl Iterator<Item = &str> {
    text.split(PREFIX).skip(1).filter_map(|rest| Some(rest.split_once(SUFFIX)?.0))
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}
