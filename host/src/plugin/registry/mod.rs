//! Plugins in OCI registries, in the CNCF's layout for WebAssembly artifacts.

mod artifact;
mod connection;
mod digest;
#[cfg(test)]
mod fuzz;
mod login;
mod reader;
mod signatures;
mod store;
mod verifier;
mod writer;

use oci_client::Reference;
pub use store::Store;

use self::{artifact::Artifact, digest::pinned, reader::Reader, verifier::Verifier, writer::Writer};
use super::{ComponentError, Origin, Sandbox};
use crate::spec::{Source, TrustedSigner};

impl Sandbox {
    /// Packs a plugin as an OCI artifact, after checking that it compiles as a plugin.
    pub async fn pack(&self, origin: &Origin) -> Result<Artifact, ComponentError> {
        let code = self.fetch(origin).await?;
        let bytes = code.bytes.to_vec();
        Ok(Artifact::new(bytes, self.compile(origin, code).await?.interfaces()))
    }

    /// Pulls a plugin into the cache, and returns its pinned reference and its bytes. The reference may have only a
    /// tag.
    pub async fn pull(&self, from: &Reference, signers: &[TrustedSigner]) -> Result<(Source, Vec<u8>), ComponentError> {
        let source = match from.digest() {
            Some(_) => Source::Registry(from.clone()),
            None => pinned(from, Reader::open(from).await?.pin().await?),
        };
        let origin = Origin::Source(source.clone());
        self.check_signatures(&origin, signers).await?;
        Ok((source, self.fetch(&origin).await?.bytes))
    }

    /// Checks that one of the signers, if any are named, has signed the plugin.
    pub(super) async fn check_signatures(
        &self,
        origin: &Origin,
        signers: &[TrustedSigner],
    ) -> Result<(), ComponentError> {
        match origin {
            _ if signers.is_empty() => Ok(()),
            Origin::Source(Source::Registry(it)) => self.store.check_signatures(it, &Verifier::new(signers)?).await,
            _ => Err(ComponentError::new("is not in a registry, and so has no signature")),
        }
    }
}

impl Artifact {
    /// Pushes the artifact, and returns its reference pinned by digest.
    pub async fn push(&self, to: &Reference) -> Result<Source, ComponentError> {
        Writer::open(to).await?.push(self).await?;
        Ok(pinned(to, self.pin()))
    }
}
