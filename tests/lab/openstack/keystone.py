"""Keystone's v3 tokens, for one user of one project."""

import secrets
from datetime import UTC, datetime, timedelta

from lab.kube import Json
from lab.openstack import PROJECT, REGION, OpenStackError

USER, PROJECT_NAME, CREDENTIAL_ID = "roller", "prod", "a1b2c3d4"
SERVICES = {
    "identity": "/identity/v3",
    "compute": "/compute/v2.1",
    "image": "/image",
    "volumev3": f"/volume/v3/{PROJECT}",
}
_DOMAINS = ({"id": "default"}, {"name": "Default"})


class Keystone:
    def __init__(self) -> None:
        self.password, self.credential_secret = secrets.token_hex(), secrets.token_urlsafe()
        self.issued: list[str] = []
        self.valid: set[str] = set()

    def log_in(self, auth: Json, url: str) -> tuple[str, Json]:
        """Returns a token and its description. One without a project has no catalogue."""
        is_scoped = self._authenticate(auth)
        self.issued.append(f"gAAAAA{secrets.token_urlsafe(60)}")
        self.valid |= {self.issued[-1]} if is_scoped else set()
        expiry = datetime.now(UTC) + timedelta(hours=1)
        domain = {"id": "default", "name": "Default"}
        token: Json = {
            "methods": auth["identity"]["methods"],
            "expires_at": expiry.strftime("%Y-%m-%dT%H:%M:%S.000000Z"),
            "user": {"id": "u1", "name": USER, "domain": domain},
        }
        if is_scoped:
            token["project"] = {"id": PROJECT, "name": PROJECT_NAME, "domain": domain}
            token["catalog"] = [_service(kind, url + path) for kind, path in SERVICES.items()]
        return self.issued[-1], {"token": token}

    def _authenticate(self, auth: Json) -> bool:
        identity, project = auth["identity"], auth.get("scope", {}).get("project")
        if identity["methods"] == ["application_credential"]:
            if project:
                raise OpenStackError(401, "Application credentials cannot request a scope.")
            wanted = {"id": CREDENTIAL_ID, "secret": self.credential_secret}
            if identity["application_credential"] == wanted:
                return True
        elif identity["methods"] == ["password"]:
            users = [{"name": USER, "domain": it, "password": self.password} for it in _DOMAINS]
            projects = [{"id": PROJECT}, *({"name": PROJECT_NAME, "domain": it} for it in _DOMAINS)]
            if identity["password"]["user"] in users and project in [None, *projects]:
                return project is not None
        raise OpenStackError(401, "The request you have made requires authentication.")


def _service(kind: str, url: str) -> Json:
    """The service is in a second region and on an internal network too, at paths that fail."""
    places = [("Elsewhere", "public"), (REGION, "internal"), (REGION, "public")]
    endpoints = [
        {
            "region": region,
            "region_id": region,
            "interface": interface,
            "url": url if (region, interface) == (REGION, "public") else f"{url}/wrong",
        }
        for region, interface in places
    ]
    return {"type": kind, "name": kind, "endpoints": endpoints}
