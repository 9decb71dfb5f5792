//! Plugins in OCI registries, in the CNCF's layout for WebAssembly artifacts.

mod artifact;
mod client;
mod digest;
mod login;
mod store;

use oci_client::Reference;
pub use store::Store;

use self::{artifact::Artifact, client::Registry, digest::pinned};
use super::{ComponentError, Origin, Sandbox};
use crate::spec::Source;

impl Sandbox {
    /// Packs a plugin as an OCI artifact, after checking that it compiles as a plugin.
    pub async fn pack(&self, origin: &Origin) -> Result<Artifact, ComponentError> {
        let code = self.fetch(origin).await?;
        let bytes = code.bytes.to_vec();
        Ok(Artifact::new(bytes, self.compile(origin, code).await?.interfaces()))
    }

    /// Pulls a plugin into the cache, and returns its pinned reference and its bytes. The reference may have only a
    /// tag.
    pub async fn pull(&self, from: &Reference) -> Result<(Source, Vec<u8>), ComponentError> {
        let source = match from.digest() {
            Some(_) => Source::Registry(from.clone()),
            None => pinned(from, Registry::open(from).await?.pin().await?),
        };
        let code = self.fetch(&Origin::Source(source.clone())).await?;
        Ok((source, code.bytes.into_owned()))
    }
}

impl Artifact {
    /// Pushes the artifact, and returns its reference pinned by digest.
    pub async fn push(&self, to: &Reference) -> Result<Source, ComponentError> {
        Registry::open(to).await?.push(self).await?;
        Ok(pinned(to, self.pin()))
    }
}
