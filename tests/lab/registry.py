"""A real OCI registry (CNCF Distribution) that requires a password."""

import base64
import json
import socket
from pathlib import Path

from lab.process import Port, spawn, tool
from lab.waiting import wait_for

USER, PASSWORD = "author", "open-sesame"
PASSWORD_HASH = "$2b$04$2FQD84rT/XeJIYa7/p4JHeuIJx5Run0qwmX7/L/Dn6GhzqUCCH3f."


class Registry:
    def __init__(self, folder: Path, certificate: tuple[Path, Path] | None = None) -> None:
        self._port = Port()
        self._storage = folder / "registry"
        self.address = self._port.address
        (folder / "htpasswd").write_text(f"{USER}:{PASSWORD_HASH}\n")
        tls = certificate and {
            "tls": {"certificate": str(certificate[0]), "key": str(certificate[1])}
        }
        config = {
            "version": "0.1",
            "http": {"addr": self.address, **(tls or {})},
            "storage": {"filesystem": {"rootdirectory": str(self._storage)}},
            "auth": {"htpasswd": {"realm": "lab", "path": str(folder / "htpasswd")}},
        }
        (folder / "registry.json").write_text(json.dumps(config))
        log = folder / "registry.log"
        command = [tool("docker-registry"), "serve", folder / "registry.json"]
        self._process = spawn(list(map(str, command)), {}, log, log)
        wait_for("the registry", self._is_listening)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def log_in(self, home: Path, password: str = PASSWORD) -> None:
        """Writes the credentials to `.docker/config.json` under `home`, as `docker login` does."""
        auth = base64.b64encode(f"{USER}:{password}".encode()).decode()
        (home / ".docker").mkdir(exist_ok=True)
        config = {"auths": {self.address: {"auth": auth}}}
        (home / ".docker/config.json").write_text(json.dumps(config))

    def blob(self, digest: str) -> Path:
        """Returns the file that stores this blob.

        The registry serves the file without checking it.
        """
        name = digest.removeprefix("sha256:")
        return self._storage / f"docker/registry/v2/blobs/sha256/{name[:2]}/{name}/data"

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port.number)) == 0
