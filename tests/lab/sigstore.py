"""A private Sigstore for cosign: a certificate authority, and a timestamp authority.

It has no transparency log, so cosign needs nothing outside the test's own servers.
"""

import base64
import json
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import cast

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from lab.kube import Json
from lab.process import tool
from lab.stub import Reply, Request, Stream

ISSUER = "https://login.lab.test"
_ISSUER_EXTENSION = x509.ObjectIdentifier("1.3.6.1.4.1.57264.1.1")
_PEM = serialization.Encoding.PEM
_TSA_CONFIG = """
[tsa]
default_tsa = lab
[lab]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4.1
digests = sha256, sha384, sha512
ess_cert_id_alg = sha256
"""

type Extension = tuple[x509.ExtensionType, bool]


class Sigstore:
    def __init__(self, folder: Path) -> None:
        self._folder, self._key = folder, ec.generate_private_key(ec.SECP256R1())
        folder.mkdir()
        is_authority = [
            (x509.BasicConstraints(ca=True, path_length=None), True),
            _usage(certifies=True),
        ]
        self._root = self._issue("root", self._key.public_key(), is_authority)
        key = ec.generate_private_key(ec.SECP256R1())
        stamps = (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.TIME_STAMPING]), True)
        self._tsa = self._issue("tsa", key.public_key(), [stamps, _usage(certifies=False)])
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        (folder / "tsa.key").write_bytes(key.private_bytes(_PEM, *plain))
        (folder / "tsa.pem").write_bytes(self._tsa.public_bytes(_PEM))
        (folder / "tsa.cnf").write_text(_TSA_CONFIG)

    def trusted_root(self, url: str) -> Json:
        def authority(*chain: x509.Certificate) -> Json:
            der = [it.public_bytes(serialization.Encoding.DER) for it in chain]
            certificates = [{"rawBytes": base64.b64encode(it).decode()} for it in der]
            return {
                "subject": {"organization": "lab", "commonName": "root"},
                "uri": url,
                "certChain": {"certificates": certificates},
                "validFor": {"start": "2020-01-01T00:00:00Z"},
            }

        return {
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "certificateAuthorities": [authority(self._root)],
            "timestampAuthorities": [authority(self._tsa, self._root)],
        }

    def answer(self, request: Request) -> Reply:
        return (
            self._timestamp(request.body) if "timestamp" in request.path else self._certify(request)
        )

    def _timestamp(self, query: bytes) -> Reply:
        (self._folder / "query").write_bytes(query)
        command = [
            str(tool("openssl")),
            "ts",
            "-reply",
            "-config",
            "tsa.cnf",
            "-queryfile",
            "query",
        ]
        reply = subprocess.run(command, cwd=self._folder, capture_output=True, check=True).stdout
        return 200, Stream([reply], {"Content-Type": "application/timestamp-reply"})

    def _certify(self, request: Request) -> Reply:
        """Certifies the key for the email address that the token names, as Fulcio's v2 API does."""
        claims = request.headers["Authorization"].split(".")[1]
        email = json.loads(base64.urlsafe_b64decode(f"{claims}=="))["email"]
        pem = request.json["publicKeyRequest"]["publicKey"]["content"].encode()
        key = cast(ec.EllipticCurvePublicKey, serialization.load_pem_public_key(pem))
        extensions: list[Extension] = [
            (x509.SubjectAlternativeName([x509.RFC822Name(email)]), True),
            (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CODE_SIGNING]), False),
            (x509.UnrecognizedExtension(_ISSUER_EXTENSION, ISSUER.encode()), False),
            _usage(certifies=False),
        ]
        chain = [
            it.public_bytes(_PEM).decode() for it in (self._issue("", key, extensions), self._root)
        ]
        return 200, {"signedCertificateEmbeddedSct": {"chain": {"certificates": chain}}}

    def _issue(
        self, name: str, key: ec.EllipticCurvePublicKey, extensions: list[Extension]
    ) -> x509.Certificate:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            _name("root"), _name(name), key, x509.random_serial_number()
        )
        builder = builder.not_valid_before(now - timedelta(minutes=1))
        builder = builder.not_valid_after(now + timedelta(minutes=10))
        for extension, is_critical in extensions:
            builder = builder.add_extension(extension, is_critical)
        return builder.sign(self._key, hashes.SHA256())


def identity_token(email: str) -> str:
    """An OIDC token. Only a real Fulcio would check its signature."""
    claims = {"iss": ISSUER, "sub": email, "email": email, "email_verified": True, "exp": 2**32}
    parts = [json.dumps(it).encode() for it in ({"alg": "RS256"}, claims, "signature")]
    return ".".join(base64.urlsafe_b64encode(it).decode().rstrip("=") for it in parts)


def _name(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)] if name else [])


def _usage(*, certifies: bool) -> Extension:
    flags = [not certifies, False, False, False, False, certifies, False, False, False]
    return x509.KeyUsage(*flags), True
