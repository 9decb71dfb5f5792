"""Issues access keys, and verifies a request's SigV4 signature by signing it again."""

import hashlib
import re
import secrets
import time
from dataclasses import dataclass, field
from email.message import Message
from typing import Any

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<key>\w+)/\d{8}/(?P<region>[\w-]+)/(?P<service>[\w-]+)"
    r"/aws4_request, ?SignedHeaders=(?P<headers>[^,]+), ?Signature=(?P<signature>[0-9a-f]{64})"
)


@dataclass(frozen=True)
class Key:
    user: str
    id: str = field(default_factory=lambda: f"LAB{secrets.token_hex(8).upper()}")
    secret: str = field(default_factory=lambda: secrets.token_hex(20))
    token: str | None = None
    expires: float | None = None


class AwsError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class Keys:
    def __init__(self) -> None:
        self._by_id: dict[str, Key] = {}

    def issue(self, user: str, lifetime: float | None = None) -> Key:
        if lifetime is None:
            key = Key(user)
        else:
            key = Key(user, token=secrets.token_urlsafe(), expires=time.time() + lifetime)
        self._by_id[key.id] = key
        return key

    def verify(
        self, service: str, url: str, headers: Message, body: bytes, method: str = "POST"
    ) -> Key:
        """Verifies the signature of a request to `service`, and returns the key that signed it."""
        authorization = AUTHORIZATION.fullmatch(headers.get("Authorization", ""))
        if not authorization:
            raise AwsError(403, "MissingAuthenticationToken", "Request is not signed.")
        key = self._by_id.get(authorization["key"])
        if not key or key.token != headers.get("X-Amz-Security-Token"):
            raise AwsError(403, "InvalidClientTokenId", "The security token is invalid.")
        # AWS requires the Host header to be signed.
        signed = {it: headers.get(it, "") for it in {"host", *authorization["headers"].split(";")}}
        request = AWSRequest(method, url, headers=signed, data=body)
        request.context["timestamp"] = headers.get("X-Amz-Date", "")
        if authorization["signature"] != _signature(key, service, authorization["region"], request):
            raise AwsError(403, "SignatureDoesNotMatch", "The request signature does not match.")
        if key.expires and key.expires < time.time():
            raise AwsError(403, "ExpiredToken", "The security token is expired.")
        return key


class _Signer(SigV4Auth):
    def headers_to_sign(self, request: Any) -> Any:
        return request.headers

    def payload(self, request: Any) -> str:
        return hashlib.sha256(request.data).hexdigest()


def _signature(key: Key, service: str, region: str, request: Any) -> str:
    signer = _Signer(Credentials(key.id, key.secret, key.token), service, region)
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return str(signer.signature(text, request))
