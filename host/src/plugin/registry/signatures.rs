//! Finds the signatures that cosign has stored beside a manifest. Nothing here is trusted until it is verified.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{digest::hex_of, reader::Reader};
use crate::plugin::ComponentError;

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const SIMPLE_SIGNING: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
/// The most referrers that are looked at, and the most signatures that are fetched.
const MAX_COUNT: usize = 50;
const MAX_SIGNATURE: u64 = 256 << 10;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Signature {
    /// A Sigstore bundle, as JSON. cosign 3 makes these.
    Bundle(String),
    /// A payload that names the manifest, and its signature in base64. cosign 2 makes these.
    Simple { payload: String, signature: String },
}

/// What an index and a manifest have that leads to signatures.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Document {
    manifests: Vec<Descriptor>,
    layers: Vec<Descriptor>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Descriptor {
    media_type: String,
    digest: String,
    size: u64,
    annotations: BTreeMap<String, String>,
}

pub async fn fetch(reader: &Reader, pin: &str) -> Result<Vec<Signature>, ComponentError> {
    let tag = format!("sha256-{}", hex_of(pin)?);
    // A registry without the referrers API has the same list under a tag.
    let referrers: Document = match reader.find(&format!("referrers/{pin}")).await? {
        None => parse(reader.find(&format!("manifests/{tag}")).await?),
        found => parse(found),
    };
    let mut layers = Vec::new();
    for referrer in referrers.manifests.iter().rev().take(MAX_COUNT) {
        let path = format!("manifests/sha256:{}", hex_of(&referrer.digest)?);
        layers.extend(parse::<Document>(reader.find(&path).await?).layers.into_iter().take(1));
    }
    layers.extend(parse::<Document>(reader.find(&format!("manifests/{tag}.sig")).await?).layers);
    layers.retain(|it| {
        (it.media_type.starts_with(BUNDLE) || it.media_type == SIMPLE_SIGNING) && it.size <= MAX_SIGNATURE
    });

    let mut signatures = Vec::new();
    for mut layer in layers.into_iter().take(MAX_COUNT) {
        let text = String::from_utf8_lossy(&reader.blob(&layer.digest, MAX_SIGNATURE).await?).into_owned();
        signatures.push(match layer.annotations.remove(SIGNATURE_ANNOTATION) {
            Some(signature) => Signature::Simple { payload: text, signature },
            None => Signature::Bundle(text),
        });
    }
    Ok(signatures)
}

fn parse<T: DeserializeOwned + Default>(bytes: Option<Vec<u8>>) -> T {
    bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}
