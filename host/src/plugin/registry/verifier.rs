//! Verifies Sigstore signatures against the keys and identities that the user trusts. It needs no network.

use std::{fs, path::Path};

use anyhow::{Context, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use itertools::Itertools;
use serde_json::Value;
use sigstore_verify::{
    VerificationPolicy,
    crypto::VerificationKey,
    trust_root::{SIGSTORE_PRODUCTION_TRUSTED_ROOT, TrustedRoot},
    types::{Bundle, DerPublicKey, Sha256Hash, SignatureBytes, SignatureContent},
};

use super::{digest::hex_of, signatures::Signature};
use crate::{plugin::ComponentError, spec::TrustedSigner};

/// What `cosign sign` states. A signer's other statements, such as the result of a scan, do not vouch for a plugin.
const SIGNED: &str = "https://sigstore.dev/cosign/sign/v1";
const FOR_ANOTHER: &str = "the signature is for another artifact";
const BY_ANOTHER: &str = "the signature is by another key";

pub struct Verifier(Vec<Signer>);

struct Signer {
    name: String,
    credential: Credential,
}

enum Credential {
    Key(VerificationKey),
    Identity { policy: Box<VerificationPolicy>, root: Box<TrustedRoot> },
}

impl Verifier {
    pub fn new(trusted: &[TrustedSigner]) -> Result<Self, ComponentError> {
        let load = |signer| {
            Signer::load(signer)
                .map_err(|error| ComponentError::new(format!("cannot be checked against {signer}: {error:#}")))
        };
        trusted.iter().map(load).try_collect().map(Self)
    }

    /// Passes if any of the signatures is a trusted signer's, and is for the manifest with this digest.
    pub fn verify(&self, pin: &str, signatures: &[Signature]) -> Result<(), ComponentError> {
        let (digest, mut reasons) = (hex_of(pin)?, Vec::new());
        for (signer, signature) in self.0.iter().cartesian_product(signatures) {
            match signer.verify(digest, signature) {
                Ok(()) => return Ok(()),
                Err(error) => reasons.push(error.to_string()),
            }
        }
        let signers = self.0.iter().map(|signer| &signer.name).join(" or ");
        let why = if reasons.is_empty() {
            "it has no signature".to_owned()
        } else {
            reasons.iter().unique().take(3).join("; ")
        };
        Err(ComponentError::new(format!("is not signed by {signers}: {why}"))
            .hint("check who should have signed it; its author signs it with `cosign sign`"))
    }
}

impl Signer {
    fn load(trusted: &TrustedSigner) -> anyhow::Result<Self> {
        let credential = match trusted {
            TrustedSigner::Key(file) => {
                let key =
                    DerPublicKey::from_pem(&read(file)?).ok().and_then(|key| VerificationKey::from_spki(&key).ok());
                Credential::Key(key.context("it is not a public key in PEM form, as cosign.pub is")?)
            }
            TrustedSigner::Identity { identity, issuer, trusted_root } => {
                let (root, policy) = (root(trusted_root.as_deref())?, VerificationPolicy::new(identity, issuer));
                // A private Sigstore may run no logs. A signature then needs a timestamp from its authority.
                let policy = if root.tlogs.is_empty() { policy.skip_tlog_unsafe() } else { policy };
                let policy = if root.ctlogs.is_empty() { policy.skip_sct() } else { policy };
                Credential::Identity { policy: policy.into(), root: root.into() }
            }
        };
        Ok(Self { name: trusted.to_string(), credential })
    }

    fn verify(&self, digest: &str, signature: &Signature) -> anyhow::Result<()> {
        match (signature, &self.credential) {
            (Signature::Bundle(json), _) => self.verify_bundle(digest, &Bundle::from_json(json)?),
            (Signature::Simple { payload, signature }, Credential::Key(key)) => {
                key.verify(payload, &SignatureBytes::new(BASE64_STANDARD.decode(signature)?)).context(BY_ANOTHER)?;
                let signed =
                    serde_json::from_str::<Value>(payload)?["critical"]["image"]["docker-manifest-digest"].clone();
                ensure!(signed == format!("sha256:{digest}"), FOR_ANOTHER);
                Ok(())
            }
            (Signature::Simple { .. }, Credential::Identity { .. }) => {
                bail!("an identity needs a signature from cosign 3, or one made with --new-bundle-format")
            }
        }
    }

    fn verify_bundle(&self, digest: &str, bundle: &Bundle) -> anyhow::Result<()> {
        let SignatureContent::DsseEnvelope(envelope) = &bundle.content else { bail!("the bundle has no statement") };
        let statement: Value = serde_json::from_slice(envelope.payload.as_bytes())?;
        ensure!(statement["predicateType"] == SIGNED, "it has an attestation, which is not a signature");
        ensure!(statement["subject"][0]["digest"]["sha256"] == digest, FOR_ANOTHER);
        match &self.credential {
            Credential::Identity { policy, root } => {
                sigstore_verify::verify(Sha256Hash::from_hex(digest)?, bundle, &**policy, root)?;
            }
            // The key is trusted as it is, so it does not matter which log or timestamp authority has seen it used.
            Credential::Key(key) => key.verify(envelope.pae(), &envelope.signature.sig).context(BY_ANOTHER)?,
        }
        Ok(())
    }
}

fn root(file: Option<&Path>) -> anyhow::Result<TrustedRoot> {
    let json = file.map_or(Ok(SIGSTORE_PRODUCTION_TRUSTED_ROOT.to_owned()), read)?;
    TrustedRoot::from_json(&json).context("its trusted root is not valid")
}

fn read(file: &Path) -> anyhow::Result<String> {
    let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
