//! Pins a reference to a digest, and reports content that does not match one.

use oci_client::Reference;

use crate::{plugin::ComponentError, spec::Source};

/// Adds the digest to the reference. Any tag is kept, for readability.
pub fn pinned(reference: &Reference, digest: String) -> Source {
    let (registry, repository) = (reference.registry().to_owned(), reference.repository().to_owned());
    Source::Registry(match reference.tag() {
        Some(tag) => Reference::with_tag_and_digest(registry, repository, tag.to_owned(), digest),
        None => Reference::with_digest(registry, repository, digest),
    })
}

pub fn mismatch() -> ComponentError {
    ComponentError::new("does not match its digest: the registry sent other bytes, and they were not used")
        .hint("tell whoever runs the registry, and push the plugin again")
}

/// The hexadecimal digits of a SHA-256 digest, which are safe in a file's name and in a URL.
pub fn hex_of(digest: &str) -> Result<&str, ComponentError> {
    let digits = digest.strip_prefix("sha256:").filter(|it| hex::decode(it).is_ok_and(|hash| hash.len() == 32));
    digits.ok_or_else(|| ComponentError::new(format!("has {digest:?} where a SHA-256 digest belongs")))
}
