//! Nothing that a registry sends causes a panic, reaches the terminal raw, or passes for a signature.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::{
    artifact::{Artifact, component_of},
    digest::hex_of,
    reader::{reasons_in, token_url},
    signatures::Signature,
    verifier::Verifier,
};
use crate::{
    fuzzing::{assert_printable, fuzz},
    spec::TrustedSigner,
};

const PIN: &str = "sha256:ade0872db7d51e9115e70c1768b0b2415f99c29db5562a93d7dc72851f467eae";

#[test]
fn manifests_errors_and_challenges() {
    let manifest = Artifact::new(b"\0asm".to_vec(), Default::default()).manifest;
    let error = br#"{"errors": [{"code": "DENIED", "message": "no"}]}"#.to_vec();
    let challenge = br#"Basic realm="a", Bearer realm="https://auth.example/token",service="registry""#.to_vec();
    fuzz(&[manifest, error, challenge], |input| {
        let digest = component_of(input).and_then(|layer| hex_of(&layer.digest).map(str::to_owned));
        assert_printable(&digest.unwrap_or_else(|error| error.message));
        reasons_in(input);
        assert!(token_url(&String::from_utf8_lossy(input)).is_none_or(|url| url.scheme().starts_with("http")));
    });
}

#[test]
fn signatures() {
    let folder = tempfile::tempdir().unwrap();
    let key = sigstore_verify::crypto::KeyPair::generate_ecdsa_p256().unwrap().public_key_der().unwrap();
    std::fs::write(folder.path().join("cosign.pub"), key.to_pem()).unwrap();
    let identity = TrustedSigner::Identity { identity: "a".into(), issuer: "b".into(), trusted_root: None };
    let verifier = Verifier::new(&[TrustedSigner::Key(folder.path().join("cosign.pub")), identity]).unwrap();
    let statement = json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"digest": {"sha256": hex_of(PIN).unwrap()}}],
        "predicateType": "https://sigstore.dev/cosign/sign/v1",
    });
    let bundle = |material| {
        json!({
            "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
            "verificationMaterial": material,
            "dsseEnvelope": {
                "payload": BASE64_STANDARD.encode(statement.to_string()),
                "payloadType": "application/vnd.in-toto+json",
                "signatures": [{"sig": "MEUCIQ=="}],
            },
        })
    };
    let bundles = [json!({"publicKey": {"hint": "AAAA"}}), json!({"certificate": {"rawBytes": "MIIB"}})].map(bundle);
    fuzz(&bundles.map(|it| it.to_string()), |input| {
        let text = String::from_utf8_lossy(input).into_owned();
        let signatures =
            [Signature::Bundle(text.clone()), Signature::Simple { payload: text.clone(), signature: text }];
        assert_printable(&verifier.verify(PIN, &signatures).unwrap_err().message);
    });
}
