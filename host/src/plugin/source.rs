//! Where a plugin's bytes come from.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
    str::FromStr,
};

use sha2::{Digest, Sha256};

use super::ComponentError;
use crate::spec::{Source, did_you_mean};

pub const MAX_COMPONENT: u64 = 64 << 20;
pub const TOO_LARGE: &str = "a plugin may be no larger than 64 MiB";

macro_rules! builtins {
    ($($name:literal),*) => {
        &[$(($name, include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm.deflate")))),*]
    };
}

/// Each with its component, as `build.rs` has compressed it.
static BUILTINS: &[(&str, &[u8])] = builtins!(
    "aks",
    "aws",
    "azure",
    "cluster-api",
    "eks",
    "gcp",
    "gke",
    "health",
    "karpenter",
    "nodes",
    "openstack",
    "rules",
    "sim",
    "webhook"
);

#[derive(Clone, derive_more::Display)]
pub enum Origin {
    #[display("the built-in plugin `{name}`")]
    Builtin {
        name: &'static str,
        compressed: &'static [u8],
    },
    Source(Source),
}

/// A component's bytes and their digest. Only the WebAssembly header has been checked.
pub struct Code {
    pub bytes: Vec<u8>,
    pub digest: String,
}

pub fn builtin_names() -> impl Iterator<Item = &'static str> {
    BUILTINS.iter().map(|(name, _)| *name)
}

impl Origin {
    pub fn builtin(wanted: &str) -> Option<Self> {
        BUILTINS.iter().find(|(name, _)| *name == wanted).map(|&(name, compressed)| Self::Builtin { name, compressed })
    }

    pub fn within(self, dir: &Path) -> Self {
        match self {
            Self::Source(source) => Self::Source(source.within(dir)),
            builtin => builtin,
        }
    }
}

/// Parses the name of a built-in plugin, or else a file path or registry reference.
impl FromStr for Origin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::builtin(text).map_or_else(|| text.parse().map(Self::Source), Ok)
    }
}

impl Code {
    pub fn new(bytes: Vec<u8>) -> Result<Self, ComponentError> {
        match *bytes {
            [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
                Err(ComponentError::new("is a WebAssembly module, not a component")
                    .hint("build it with `noderoll plugin build`, or wrap it with `wasm-tools component new`"))
            }
            [0, b'a', b's', b'm', ..] => Ok(Self { digest: digest_of(&bytes), bytes }),
            _ => Err(ComponentError::new("is not a WebAssembly component").hint("name a compiled .wasm file")),
        }
    }

    pub fn decompress(builtin: &[u8]) -> Result<Self, ComponentError> {
        let bytes = miniz_oxide::inflate::decompress_to_vec(builtin);
        Self::new(
            bytes
                .map_err(|error| ComponentError::new(format!("is damaged: {error}")).hint("install noderoll again"))?,
        )
    }

    pub fn read(path: &Path) -> Result<Self, ComponentError> {
        Self::new(read_file(path).map_err(|error| {
            let flaw = ComponentError::new(format!("cannot be read: {error}"));
            let is_unbuilt = error.kind() == io::ErrorKind::NotFound && path.ends_with("plugin.wasm");
            let hint = is_unbuilt.then(|| "make it with `noderoll plugin build`".to_owned());
            ComponentError { hint: hint.or_else(|| did_you_mean(path.to_str()?, builtin_names())), ..flaw }
        })?)
    }
}

pub fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    // Check the file type first, because opening a named pipe would block forever.
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    if metadata.len() > MAX_COMPONENT {
        return Err(io::Error::other(TOO_LARGE));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_COMPONENT).read_to_end(&mut bytes)?;
    Ok(bytes)
}
