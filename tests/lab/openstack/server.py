"""The services' HTTP APIs: version discovery, tokens, microversions and routing."""

import json
from collections import defaultdict, deque
from collections.abc import Callable
from urllib.parse import parse_qsl, urlsplit

from lab.kube import Json
from lab.openstack import OpenStackError, page
from lab.openstack.keystone import SERVICES, Keystone
from lab.openstack.nova import FLAVORS, Nova
from lab.stub import Reply, Request, Stream

NEWEST_MICROVERSION = 96


class Api:
    def __init__(self, keystone: Keystone, nova: Nova, images: dict[str, str]) -> None:
        self.url = ""
        # By method: what happens after each of the next writes to Nova. Its reply is then lost.
        self.after: defaultdict[str, deque[Callable[[], object]]] = defaultdict(deque)
        self._keystone, self._nova, self._images = keystone, nova, images

    def answer(self, request: Request) -> Reply:
        try:
            with self._nova.lock:
                return self._route(request)
        except OpenStackError as error:
            return error.status, error.body()

    def _route(self, request: Request) -> Reply:
        url = urlsplit(request.path)
        path, query = url.path.rstrip("/"), dict(parse_qsl(url.query))
        if (request.method, path) == ("POST", "/identity/v3/auth/tokens"):
            token, body = self._keystone.log_in(request.json["auth"], self.url)
            text = json.dumps(body).encode()
            headers = {"X-Subject-Token": token, "Content-Type": "application/json"}
            return 201, Stream([text], headers | {"Content-Length": str(len(text))})
        if versions := self._versions(path):
            return 200, versions
        if request.headers.get("X-Auth-Token") not in self._keystone.valid:
            raise OpenStackError(401, "The request you have made requires authentication.")
        if path.startswith(SERVICES["compute"]):
            reply = self._compute(request, path.removeprefix(SERVICES["compute"]), query)
            if self.after[request.method]:
                self.after[request.method].popleft()()
                return None
            return reply
        if path == "/image/v2/images":
            images = [
                {"id": key, "name": name, "status": "active"} for key, name in self._images.items()
            ]
            return 200, {"images": [it for it in images if query.items() <= it.items()]}
        if path == f"{SERVICES['volumev3']}/volumes/detail":
            return 200, page("volumes", self._volumes(), query, self.url + path)
        raise OpenStackError(404, "The resource could not be found.")

    def _compute(self, request: Request, path: str, query: dict[str, str]) -> Reply:
        asked = request.headers.get("OpenStack-API-Version", "compute 2.1")
        version, url = int(asked.removeprefix("compute 2.")), self.url + SERVICES["compute"] + path
        if version > NEWEST_MICROVERSION:
            raise OpenStackError(406, f"Version 2.{version} is not supported by the API.")
        match request.method, path.split("/")[1:]:
            case "GET", ["servers", "detail"]:
                return 200, page("servers", self._nova.listed(version, bool(query)), query, url)
            case "GET", ["servers", server]:
                return 200, {"server": self._nova.get(server).describe(version)}
            case "POST", ["servers"]:
                return 202, {"server": {"id": self._nova.create(request.json, version).id}}
            case "DELETE", ["servers", server]:
                self._nova.delete(server)
                return 204, ""
            case "GET", ["flavors", "detail"]:
                flavors = [{"id": key, "name": name} for key, name in FLAVORS.items()]
                return 200, page("flavors", flavors, query, url)
            case "GET", ["os-server-groups"]:
                return 200, {"server_groups": [self._group(key) for key in self._nova.groups]}
        raise OpenStackError(404, "The resource could not be found.")

    def _group(self, key: str) -> Json:
        members = [server.id for server in self._nova.existing() if server.group == key]
        return {"id": key, "name": self._nova.groups[key], "members": members}

    def _volumes(self) -> list[Json]:
        return [
            {
                "id": f"v-{server.id}",
                "bootable": "true",
                "attachments": [{"server_id": server.id, "device": "/dev/vda"}],
                "volume_image_metadata": {"image_id": server.image},
            }
            for server in self._nova.existing()
            if server.volume
        ]

    def _versions(self, path: str) -> Json | None:
        """Returns the document by which a client discovers a service, if the path has one."""
        for root, name, part, extra in [
            ("/identity", "v3.14", "v3", {}),
            (
                "/compute",
                "v2.1",
                "v2.1",
                {"min_version": "2.1", "version": f"2.{NEWEST_MICROVERSION}"},
            ),
            ("/image", "v2.16", "v2", {}),
            ("/volume", "v3.0", "v3", {"min_version": "3.0", "version": "3.70"}),
        ]:
            links = [{"rel": "self", "href": f"{self.url}{root}/{part}/"}]
            version = {"id": name, "status": "CURRENT", "links": links, **extra}
            if path in (root, f"{root}/{part}"):
                return {"versions": [version]} if path == root else {"version": version}
        return None
