"""Compute Engine's REST API: authorisation, routing and fault injection."""

import re
from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from enum import Enum, auto
from urllib.parse import parse_qsl, urlsplit

from lab.gate import Gate
from lab.gcp import LINK, ROOT, iam
from lab.gcp.groups import Datacenter
from lab.gcp.operations import Operations
from lab.gcp.project import Project, Work
from lab.gcp.protocol import GcpError, not_found, omit_empty, page
from lab.kube import Json
from lab.models import Mismatch
from lab.models import gcp as models
from lab.rate_limits import Buckets, Limit
from lab.stub import Reply, Request

_SCOPE = r"(?P<scope>(?:zones|regions)/[^/]+)"
_GROUPS = f"{_SCOPE}/instanceGroupManagers"
_GROUP = f"{_GROUPS}/(?P<name>[^/]+)"
READS = {
    "list": f"GET {_GROUPS}",
    "get": f"GET {_GROUP}",
    "listManagedInstances": f"POST {_GROUP}/listManagedInstances",
    "listErrors": f"GET {_GROUP}/listErrors",
    "autoscalers.get": f"GET {_SCOPE}/autoscalers/(?P<name>[^/]+)",
    "zoneOperations.get": "GET zones/[^/]+/operations/[^/]+",
    "regionOperations.get": "GET regions/[^/]+/operations/[^/]+",
    "instanceTemplates.get": "GET (global|regions/[^/]+)/instanceTemplates/[^/]+",
    "backendServices.list": "GET aggregated/backendServices",
    "backendServices.get": "POST global/backendServices/(?P<name>[^/]+)/getHealth",
    "images.getFromFamily": "GET zones/[^/]+/imageFamilyViews/(?P<name>[^/]+)",
    "disks.list": f"GET {_SCOPE}/disks",
}
WRITES = {
    "insert": f"POST {_GROUPS}",
    "patch": f"PATCH {_GROUP}",
    "delete": f"DELETE {_GROUP}",
    "createInstances": f"POST {_GROUP}/createInstances",
    "resize": f"POST {_GROUP}/resize",
    "deleteInstances": f"POST {_GROUP}/deleteInstances",
}
# A project's default quota. It is the smallest of those for the methods above.
LIMIT = Limit("requests", 1500, 1500)


class Fault(Enum):
    THROTTLE = auto()
    # The request takes effect, but the connection closes without a reply.
    LOSE_REPLY = auto()
    # The operation ends with an internal error, and has no effect.
    FAIL = auto()


@dataclass(frozen=True)
class Call:
    method: str
    # The part of the path that follows the project.
    path: str
    query: dict[str, str]
    body: Json
    scope: str = ""
    name: str = ""


class Compute:
    def __init__(self, datacenter: Datacenter) -> None:
        self.project = Project(datacenter)
        self.operations = Operations(datacenter)
        # The permissions of each bearer token.
        self.tokens: dict[str, set[str]] = {}
        # By method: the faults for its next calls, and the gate that holds its operations.
        self.faults: defaultdict[str, list[Fault]] = defaultdict(list)
        self.gates: defaultdict[str, Gate] = defaultdict(Gate)
        self.writes: list[Call] = []
        self.buckets = Buckets()

    def answer(self, request: Request) -> Reply:
        with self.project.datacenter.lock:
            try:
                self._check(request)
                call = _route(request)
                self._authorize(call, request.headers.get("Authorization", ""))
                faults = self.faults[call.method]
                fault = faults.pop(0) if faults else None
                if fault == Fault.THROTTLE or not self.buckets.take(LIMIT):
                    raise GcpError(403, "rateLimitExceeded", "Rate Limit Exceeded")
                result = self._write(call, fault) if call.method in WRITES else self._read(call)
            except GcpError as api_error:
                return api_error.status, api_error.as_reply()
            return None if fault == Fault.LOSE_REPLY else (200, deepcopy(result))

    def _check(self, request: Request) -> None:
        url = urlsplit(request.path)
        try:
            models.check(request.method, url.path, dict(parse_qsl(url.query)), request.json)
        except Mismatch as mismatch:
            self.project.datacenter.timers.errors.append(mismatch)

    def _authorize(self, call: Call, header: str) -> None:
        scheme, _, token = header.partition(" ")
        if scheme != "Bearer" or token not in self.tokens:
            raise GcpError(401, "authError", "Request had invalid authentication credentials.")
        for permission in iam.required(call.method, call.body):
            if permission not in self.tokens[token]:
                message = f"Required '{permission}' permission for '{call.path}'"
                raise GcpError(403, "forbidden", message)

    def _read(self, call: Call) -> Json:
        groups = [group for _, group in sorted(self.project.groups.items())]
        match call.method:
            case "list":
                here = [group.describe() for group in groups if group.scope == call.scope]
                return page("items", here, call.query)
            case "zoneOperations.get" | "regionOperations.get":
                return self.operations.get(call.path)
            case "instanceTemplates.get":
                return self.project.template(call.path)
            case "images.getFromFamily":
                return {"image": {"name": self.project.datacenter.families[call.name]}}
            case "disks.list":
                local = [it for group in groups for it in group.members if it.zone in call.scope]
                return page("items", [it.boot_disk() for it in local if it.machine], call.query)
            case "backendServices.get":
                [group] = [it for it in groups if it.instance_group == call.body["group"]]
                return omit_empty({"healthStatus": group.health()})
            case "backendServices.list":
                services = [
                    {"name": group.backend_service, "backends": [{"group": group.instance_group}]}
                    for group in groups
                    if group.backend_service
                ]
                found = page("backendServices", services, call.query)
                token = found.pop("nextPageToken", None)
                scope = found or {"warning": {"code": "NO_RESULTS_ON_PAGE"}}
                return omit_empty({"items": {"global": scope}, "nextPageToken": token})
        return self._read_group(call)

    def _read_group(self, call: Call) -> Json:
        group = self.project.group(call.scope, call.name)
        match call.method:
            case "listManagedInstances":
                members = [member.describe() for member in group.members]
                if group.settings["listManagedInstancesResults"] == "PAGINATED":
                    return page("managedInstances", members, call.query)
                return omit_empty({"managedInstances": members})
            case "listErrors":
                return page("items", group.errors, call.query)
            case "autoscalers.get" if group.autoscaler_mode:
                policy = {"mode": group.autoscaler_mode, "maxNumReplicas": 10}
                target = f"{LINK}/{group.path}"
                return {"name": group.name, "target": target, "autoscalingPolicy": policy}
            case "get":
                return group.describe()
        raise not_found(call.path)

    def _write(self, call: Call, fault: Fault | None) -> Json:
        def accept() -> Work:
            work = self._accept(call)
            return _fail if fault == Fault.FAIL else work

        self.writes.append(call)
        request_id, gate = call.query.get("requestId"), self.gates[call.method]
        return self.operations.start(call.scope, call.method, request_id, accept, gate)

    def _accept(self, call: Call) -> Work:
        project = self.project
        if call.method == "insert":
            return project.insert(call.scope, call.body)
        group = project.group(call.scope, call.name)
        methods: dict[str, Callable[[], Work]] = {
            "patch": lambda: project.patch(group, call.body),
            "delete": lambda: project.delete(group),
            "createInstances": lambda: project.create_instances(group, call.body),
            "resize": lambda: project.resize(group, call.query.get("size", "")),
            "deleteInstances": lambda: project.delete_instances(group, call.body),
        }
        return methods[call.method]()


def _route(request: Request) -> Call:
    # Google's front end requires a Content-Length on every POST, even without a body.
    if request.method == "POST" and "Content-Length" not in request.headers:
        raise GcpError(411, "lengthRequired", "POST requests require a Content-length header.")
    url = urlsplit(request.path)
    path = url.path.removeprefix(f"{ROOT}/")
    for method, pattern in (READS | WRITES).items():
        if match := re.fullmatch(pattern, f"{request.method} {path}"):
            return Call(method, path, dict(parse_qsl(url.query)), request.json, **match.groupdict())
    raise not_found(path)


def _fail() -> None:
    raise GcpError(503, "internalError", "Internal error. Please try again.")
