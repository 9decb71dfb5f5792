//! A cache of pulled manifests and layers, by digest. Every read verifies the digest, so the folder need not be
//! trusted.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use oci_client::Reference;

use super::{
    artifact,
    digest::{hex_of, mismatch, pinned},
    reader::Reader,
    signatures::{self, Signature},
    verifier::Verifier,
};
use crate::plugin::{
    ComponentError,
    source::{Code, digest_of, read_file},
};

pub struct Store(Option<PathBuf>);

impl Store {
    pub fn new(cache_dir: Option<PathBuf>) -> Self {
        Self(cache_dir.map(|dir| dir.join("pulled")))
    }

    /// Returns the component for a pinned reference, and pulls only what is not cached.
    pub async fn get(&self, reference: &Reference) -> Result<Code, ComponentError> {
        let Some(pin) = reference.digest() else { return Err(unpinned(reference).await) };
        let manifest = self.cached_or_pull(pin, async { Reader::open(reference).await?.manifest().await }).await?;
        let layer = artifact::component_of(&manifest)?;
        Code::new(
            self.cached_or_pull(&layer.digest, async {
                Reader::open(reference).await?.blob(&layer.digest, layer.size.unsigned_abs()).await
            })
            .await?,
        )
    }

    async fn cached_or_pull(
        &self,
        digest: &str,
        pull: impl Future<Output = Result<Vec<u8>, ComponentError>>,
    ) -> Result<Vec<u8>, ComponentError> {
        let name = hex_of(digest)?;
        let cached = self.read(name);
        if let Some(bytes) = cached.filter(|bytes| digest_of(bytes) == digest) {
            return Ok(bytes);
        }
        let bytes = pull.await?;
        if digest_of(&bytes) != digest {
            return Err(mismatch());
        }
        self.keep(name, &bytes);
        Ok(bytes)
    }

    /// Checks that a trusted signer has signed the pinned manifest. Cached signatures are verified anew each time.
    pub async fn check_signatures(&self, reference: &Reference, verifier: &Verifier) -> Result<(), ComponentError> {
        let Some(pin) = reference.digest() else { return Err(unpinned(reference).await) };
        let name = format!("{}.signatures", hex_of(pin)?);
        let cached: Option<Vec<Signature>> = self.read(&name).and_then(|bytes| serde_json::from_slice(&bytes).ok());
        if cached.is_some_and(|signatures| verifier.verify(pin, &signatures).is_ok()) {
            return Ok(());
        }
        let signatures = signatures::fetch(&Reader::open(reference).await?, pin).await?;
        verifier.verify(pin, &signatures)?;
        self.keep(&name, serde_json::json!(signatures).to_string().as_bytes());
        Ok(())
    }

    fn read(&self, name: &str) -> Option<Vec<u8>> {
        read_file(&self.0.as_ref()?.join(name)).ok()
    }

    fn keep(&self, name: &str, bytes: &[u8]) {
        if let Some(folder) = &self.0
            && let Err(error) = write_to_cache(folder, name, bytes)
        {
            tracing::warn!("cannot keep what was pulled in {}: {error}", folder.display());
        }
    }
}

fn write_to_cache(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    Ok(file.persist(folder.join(name)).map(drop)?)
}

async fn unpinned(reference: &Reference) -> ComponentError {
    let flaw = ComponentError::new("is not pinned by a digest, so whoever may push to it could change what runs");
    match async { Reader::open(reference).await?.pin().await }.await {
        Ok(pin) => flaw.hint(format!("if you trust what it is now, write:\n{}", pinned(reference, pin))),
        Err(other) => flaw.hint(format!("add `@sha256:DIGEST`; it could not be looked up, as it {}", other.message)),
    }
}
