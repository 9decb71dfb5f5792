"""GKE: node pools that own a managed instance group in each zone, and the cluster's version.

It follows the descriptions in Google's discovery document, which also checks each request.
"""

import re
import uuid
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from urllib.parse import parse_qsl, unquote, urlsplit

from googleapiclient.discovery import build
from googleapiclient.http import build_http

from lab.gate import Gate
from lab.gcp import LINK, PROJECT, REGION, ZONES, iam
from lab.gcp.groups import Group
from lab.gcp.harness import Gcp
from lab.harness import Lab
from lab.kube import Json
from lab.kubelets import Role
from lab.machines import Image
from lab.managed.harness import CLUSTER, PATCH, POOL, PRESENT, Service
from lab.models import gcp as models
from lab.stub import Reply, Request

LOCATION = f"projects/{PROJECT}/locations/{REGION}"
NAME = f"{LOCATION}/clusters/{CLUSTER}"
OLD, NEW = "gke.1000", "gke.2000"
OWN_FIELDS = ("name", "version", "instanceGroupUrls", "initialNodeCount", "etag")


class GkeError(Exception):
    def __init__(self, code: int, status: str, message: str) -> None:
        super().__init__(message)
        self.code, self.reply = (
            code,
            {"error": {"code": code, "status": status, "message": message}},
        )


class Gke(Service):
    plugin, pool_label = "gke", "cloud.google.com/gke-nodepool"

    def __init__(self, lab: Lab, gcp: Gcp) -> None:
        super().__init__(lab)
        self.node_pools: dict[str, Json] = {}
        self.all_operations: list[Json] = []
        self._gcp, self._build = gcp, OLD
        self._groups: dict[str, list[Group]] = {}
        # By route: the permission that it needs, and its handler.
        self._routes: dict[str, tuple[str, Callable[..., Json]]] = {
            f"GET {NAME}": ("clusters.get", self._describe_cluster),
            f"GET projects/{PROJECT}/locations/-/clusters": ("clusters.list", self._list_clusters),
            f"POST {NAME}:updateMaster": ("clusters.update", self._update_master),
            f"POST {NAME}/nodePools": ("clusters.update", self._create),
            f"POST {NAME}/nodePools/(.*):setAutoscaling": (
                "clusters.update",
                self._set_autoscaling,
            ),
            f"DELETE {NAME}/nodePools/(.*)": ("clusters.update", self._delete),
            f"GET {LOCATION}/operations": ("operations.list", self._list_operations),
            f"GET {LOCATION}/operations/(.*)": ("operations.get", self._get_operation),
        }
        url = lab.serve(self._answer).url
        self.endpoints = gcp.endpoints | {
            "gcp/container": gcp.endpoints["gcp/compute"] | {"url": url}
        }
        http = build_http()
        http.proxy_info = None
        service = build("container", "v1", http=http, client_options={"api_endpoint": url})
        self.client = service.projects().locations().clusters()

    def add_pool(self, size: int, tags: Json | None = None) -> None:
        config = {
            "machineType": "e2-standard-4", "imageType": "COS_CONTAINERD",
            "labels": {"team": "shop"},
            "serviceAccount": "nodes@shop-prod.iam.gserviceaccount.com",
            "resourceLabels": tags or {"cost": "7"},
        }  # fmt: skip
        pool = {
            "name": POOL, "initialNodeCount": 1, "locations": ZONES[:size], "config": config,
            "autoscaling": {"enabled": True, "minNodeCount": 1, "maxNodeCount": 1},
            "management": {"autoRepair": True}, "networkConfig": {"podRange": "pods"},
        }  # fmt: skip
        self.client.nodePools().create(parent=NAME, body={"nodePool": pool}).execute()
        self.await_nodes(size)

    def pools(self) -> dict[str, Json]:
        found = {}
        for pool in self.client.get(name=NAME).execute()["nodePools"]:
            for key in ("noderoll-origin", "noderoll-revision"):
                pool["config"]["resourceLabels"].pop(key, None)
            sizes = {"sizes": [len(group.members) for group in self._groups[pool["name"]]]}
            found[pool["name"]] = sizes | {key: pool[key] for key in pool.keys() - OWN_FIELDS}
        return found

    def new_image(self) -> Json:
        self._build = NEW
        return {"version": "latest"}

    def allow(self, *uses: str) -> None:
        self._gcp.allow()
        [permissions] = self._gcp.compute.tokens.values()
        permissions |= iam.documented(*uses, page="gke")

    def _answer(self, request: Request) -> Reply:
        url = urlsplit(request.path)
        path = unquote(url.path)
        models.check(request.method, path, dict(parse_qsl(url.query)), request.json)
        # The lab's own client sends no token.
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        for route, (permission, handler) in self._routes.items():
            if found := re.fullmatch(route, f"{request.method} {path.removeprefix('/v1/')}"):
                try:
                    if token and f"container.{permission}" not in self._gcp.compute.tokens[token]:
                        raise GkeError(403, "PERMISSION_DENIED", f"Required container.{permission}")
                    with self._gcp.datacenter.lock:
                        return 200, deepcopy(handler(request.json, *found.groups()))
                except GkeError as error:
                    return error.code, error.reply
        raise NotImplementedError(f"the lab's GKE does not model {request.method} {path}")

    def _start(self, kind: str, target: str, work: Callable[[], object], *, gated: bool) -> Json:
        operation = {
            "name": f"operation-{uuid.uuid4()}",
            "operationType": kind,
            "status": "RUNNING",
        }
        operation["targetLink"] = f"https://container.googleapis.com/v1/{NAME}{target}"
        self.all_operations.append(operation)

        def finish() -> None:
            work()
            operation["status"] = "DONE"

        def proceed() -> None:
            self._gcp.datacenter.run_later(finish, 0.3)

        (self.operations if gated else Gate()).enter(proceed)
        return operation

    def _require_idle(self) -> None:
        for it in self.all_operations:
            if it["status"] != "DONE":
                message = f"Cluster is running incompatible operation {it['name']}."
                raise GkeError(400, "FAILED_PRECONDITION", message)

    def _list_operations(self, _: Json) -> Json:
        return {"operations": self.all_operations} if self.all_operations else {}

    def _get_operation(self, _: Json, name: str) -> Json:
        return next(it for it in self.all_operations if it["name"] == name)

    def _describe_cluster(self, _: Json) -> Json:
        pools = list(self.node_pools.values())
        return {"name": CLUSTER, "currentMasterVersion": self._master(), "nodePools": pools}

    def _list_clusters(self, body: Json) -> Json:
        return {"clusters": [self._describe_cluster(body) | {"location": REGION}]}

    def _master(self) -> str:
        return f"{PATCH[self.version]}-{self._build}"

    def _update_master(self, body: Json) -> Json:
        self._require_idle()
        if body["masterVersion"] != PRESENT:
            raise GkeError(400, "INVALID_ARGUMENT", "Master version is unsupported.")

        def finish() -> None:
            if self.fails_upgrades:
                operation["error"] = {"code": 8, "message": "no free addresses"}
            else:
                self.finish_upgrade()

        operation = self._start("UPGRADE_MASTER", "", finish, gated=True)
        return operation

    def _create(self, body: Json) -> Json:
        pool = {"version": self._master()} | body["nodePool"]
        name, version = pool["name"], pool["version"]
        if name in self.node_pools:
            raise GkeError(409, "ALREADY_EXISTS", f"Already exists: {name}.")
        self._require_idle()
        if not re.fullmatch("[a-z][-a-z0-9]{0,39}", name) or "podIpv4CidrBlock" in str(pool):
            raise GkeError(400, "INVALID_ARGUMENT", "The name or the pod range is invalid.")
        if "-gke." not in version or version > self._master():
            raise GkeError(400, "INVALID_ARGUMENT", "The version may be above the master's.")
        pool["networkConfig"] |= {"podIpv4CidrBlock": "10.4.0.0/14", "podIpv4RangeUtilization": 0.1}
        pool["config"]["effectiveCgroupMode"] = "EFFECTIVE_CGROUP_MODE_V2"
        self.node_pools[name] = pool | {"status": "PROVISIONING", "etag": uuid.uuid4().hex}
        self.node_pools[name]["autoscaling"] = _without_zeros(pool["autoscaling"])
        work = partial(self._provision, self.node_pools[name])
        return self._start("CREATE_NODE_POOL", f"/nodePools/{name}", work, gated=True)

    def _provision(self, pool: Json) -> None:
        project, template = self._gcp.project, f"gke-{pool['version'].replace('.', '-')}"
        project.add_template(f"global/instanceTemplates/{template}")
        self.lab.kubelets.images[template] = Image(kubelet_version=f"v{pool['version']}")
        groups = self._groups[pool["name"]] = []
        for zone in pool["locations"]:
            base = f"gke-{CLUSTER}-{pool['name'][:16]}-{uuid.uuid4().hex[:8]}"
            labels = pool["config"]["labels"] | {self.pool_label: pool["name"]}
            self.lab.kubelets.roles[f"{base}-grp"] = Role(labels)
            body = {"name": f"{base}-grp", "baseInstanceName": base}
            body |= {"instanceTemplate": f"global/instanceTemplates/{template}"}
            project.insert(f"zones/{zone}", body | {"targetSize": pool["initialNodeCount"]})()
            groups.append(project.group(f"zones/{zone}", f"{base}-grp"))
        pool.update(status="RUNNING", instanceGroupUrls=[f"{LINK}/{it.path}" for it in groups])

    def _set_autoscaling(self, body: Json, name: str) -> Json:
        pool, wanted = self._node_pool(name), _without_zeros(body["autoscaling"])
        if {"maxNodeCount", "totalMaxNodeCount"} <= wanted.keys():
            raise GkeError(400, "INVALID_ARGUMENT", "Total and per-zone limits exclude each other.")
        pool["status"] = "RECONCILING"
        work = partial(pool.update, status="RUNNING", autoscaling=wanted)
        return self._start("UPDATE_CLUSTER", f"/nodePools/{name}", work, gated=False)

    def _delete(self, _: Json, name: str) -> Json:
        def finish() -> None:
            for group in self._groups.pop(name):
                self._gcp.project.delete(group)()
            del self.node_pools[name]

        self._node_pool(name)["status"] = "STOPPING"
        return self._start("DELETE_NODE_POOL", f"/nodePools/{name}", finish, gated=False)

    def _node_pool(self, name: str) -> Json:
        if name not in self.node_pools:
            raise GkeError(404, "NOT_FOUND", f"Not found: {name}.")
        self._require_idle()
        return self.node_pools[name]


def _without_zeros(fields: Json) -> Json:
    """Leaves out default values, as every reply of Google's does."""
    return {key: value for key, value in fields.items() if value}
