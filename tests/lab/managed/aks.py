"""AKS: node pools that own Uniform scale sets, and the cluster's version.

It follows the descriptions in Azure's Python SDK, whose models also check each request.
"""

import json
import re
from collections.abc import Callable
from typing import Any

from azure.core.pipeline.policies import HeadersPolicy
from azure.mgmt.containerservice import ContainerServiceClient

from lab.azure import LOCATION, RESOURCE_GROUP, SCALE_SETS, SUBSCRIPTION, id_of, request_bodies
from lab.azure.harness import Azure
from lab.azure.operations import Operation
from lab.azure.protocol import AzureError, Call, Reply, Routes, page
from lab.azure.resources import Resource, ResourceStore, check_preconditions
from lab.azure.roles import Role as AzureRole
from lab.harness import Lab
from lab.kube import Json
from lab.kubelets import Role
from lab.machines import Image
from lab.managed.harness import CLUSTER, PATCH, POOL, PRESENT, Service
from lab.runs import REPOSITORY
from lab.waiting import wait_for

CLUSTERS = "Microsoft.ContainerService/managedClusters"
POOLS = f"{CLUSTERS}/*/agentPools"
CLUSTER_GROUP = "clusters"
OLD, NEW = "202611.07.0", "202612.03.0"
OWN_FIELDS = (
    "eTag",
    "nodeImageVersion",
    "orchestratorVersion",
    "currentOrchestratorVersion",
    "tags",
)


def refused(message: str, code: str = "InvalidParameter") -> AzureError:
    return AzureError(400, code, message)


class Aks(Service):
    plugin, pool_label = "aks", "kubernetes.azure.com/agentpool"

    def __init__(self, lab: Lab, azure: Azure) -> None:
        super().__init__(lab)
        self.endpoints = azure.endpoints
        self.agent_pools = ResourceStore[Resource](POOLS)
        self._azure, self._cloud, self._latest = azure, azure.cloud, OLD
        self._cluster = Resource(CLUSTERS, CLUSTER, {"location": LOCATION})
        routes: Routes = {
            f"GET {CLUSTERS}/*": lambda *_: Reply(200, self._describe_cluster()),
            f"GET {CLUSTERS}": self._list_clusters,
            f"PUT {CLUSTERS}/*": self._put_cluster,
            f"GET {POOLS}": self._list,
            f"GET {POOLS}/*": self._get,
            f"PUT {POOLS}/*": self._put,
            f"DELETE {POOLS}/*": self._delete,
            f"POST {POOLS}/*/deleteMachines": self._delete_machines,
            f"GET {POOLS}/*/upgradeProfiles/*": self._get_upgrade_profile,
        }
        self._cloud.routes |= routes
        # The policy takes the place of a credential, which Azure's client sends only over TLS.
        no_credential: Any = object()
        self.client = ContainerServiceClient(
            no_credential, SUBSCRIPTION, base_url=azure.server.url, use_env_settings=False,
            authentication_policy=HeadersPolicy({"Authorization": f"Bearer {azure.server.token}"}),
        )  # fmt: skip

    def add_pool(self, size: int, tags: Json | None = None) -> None:
        properties = {
            "count": size, "vmSize": request_bodies.SIZE, "mode": "System", "osType": "Linux",
            "osSKU": "Ubuntu", "type": "VirtualMachineScaleSets", "maxPods": 60,
            "enableAutoScaling": True, "minCount": 1, "maxCount": 2,
            "availabilityZones": ["1", "2"],
            "vnetSubnetID": request_bodies.SUBNET["id"], "nodeLabels": {"team": "shop"},
            "orchestratorVersion": self.version, "tags": tags or {"cost": "7"},
        }  # fmt: skip
        body: Any = {"properties": properties}
        self.client.agent_pools.begin_create_or_update(
            CLUSTER_GROUP, CLUSTER, POOL, body, polling=False
        )
        wait_for("AKS to create the pool", lambda: self.agent_pools[POOL].state == "Succeeded")
        self.await_nodes(size)

    def pools(self) -> dict[str, Json]:
        role, self._cloud.role = self._cloud.role, None
        listed = [it.as_dict() for it in self.client.agent_pools.list(CLUSTER_GROUP, CLUSTER)]
        self._cloud.role = role
        return {
            it["name"]: {key: it["properties"][key] for key in it["properties"].keys() - OWN_FIELDS}
            | {"tags": it["properties"]["tags"].keys() - {"noderoll-origin", "noderoll-revision"}}
            for it in listed
        }

    def new_image(self) -> Json:
        self._latest = NEW
        return {"nodeImage": "latest"}

    def allow(self, *uses: str) -> None:
        manual = (REPOSITORY / "docs/plugins/aks.md").read_text()
        [by_use] = map(json.loads, re.findall(r"```json\n(.*?)```", manual, re.DOTALL))
        self._cloud.role = AzureRole(frozenset(it.lower() for use in uses for it in by_use[use]))

    # Node pools.

    def _describe(self, pool: Resource) -> Json:
        scale_set = self._cloud.scale_sets.all.find(_scale_set(pool))
        count = len(scale_set.instances) if scale_set else pool.properties["count"]
        return pool.to_json(eTag=pool.etag, count=count, powerState={"code": "Running"})

    def _get_upgrade_profile(self, _: Call, __: str, name: str, ___: str) -> Reply:
        version = self.agent_pools[name].properties["currentOrchestratorVersion"]
        properties = {"kubernetesVersion": version, "latestNodeImageVersion": _image(self._latest)}
        return Reply(200, {"properties": properties | {"osType": "Linux"}})

    def _put(self, call: Call, _: str, name: str) -> Reply:
        pool, wanted = self.agent_pools.find(name), dict(call.body["properties"])
        self._check_write(call, pool)
        self._check_properties(name, wanted)
        wanted.pop("powerState", None)
        if not pool:
            return self._create(call, name, wanted)
        before = self._describe(pool)["properties"]
        if wanted["orchestratorVersion"] != before["orchestratorVersion"]:
            raise NotImplementedError("nothing in the lab may start an upgrade of AKS's own")
        if wanted.get("enableAutoScaling") and wanted["count"] != before["count"]:
            raise refused("Cannot scale cluster autoscaler enabled node pool.")
        kept = {key: before[key] for key in ("nodeImageVersion", "currentOrchestratorVersion")}
        pool.body["properties"] = wanted | kept
        scaling = self._on_scale_set("PATCH", pool, {"sku": {"capacity": wanted["count"]}})
        pool.track_operation(scaling, "Scaling")
        return Reply(200, self._describe(pool))

    def _create(self, call: Call, name: str, wanted: Json) -> Reply:
        if not re.fullmatch("[a-z][a-z0-9]{0,11}", name):
            raise refused("The agent pool name must be 1 to 12 lowercase letters and digits.")
        asked: str = wanted["orchestratorVersion"]
        version = PATCH.get(asked, asked)
        if version > PATCH[self.version]:
            raise refused("The node pool version cannot be greater than the control plane's.")
        reported = {"currentOrchestratorVersion": version, "nodeImageVersion": _image(self._latest)}
        pool = self.agent_pools.add(Resource(POOLS, name, {"properties": wanted | reported}))
        creation = pool.track_operation(self._cloud.operations.open(call), "Creating")

        def provision() -> None:
            image = request_bodies.ubuntu(f"{version[2:4]}.{self._latest[:-2]}")
            self._azure.publish(image, Image(kubelet_version=f"v{version}"))
            labels = wanted.get("nodeLabels", {}) | {self.pool_label: name, "agentpool": name}
            self.lab.kubelets.roles[_scale_set(pool)] = Role(labels)
            body = request_bodies.scale_set(_scale_set(pool), "Uniform", wanted["count"], image)
            tags = {"tags": {"aks-managed-poolName": name}}
            self._on_scale_set("PUT", pool, body | tags).then = creation.end

        self.operations.enter(lambda: self._later(provision))
        return Reply(201, self._describe(pool))

    def _delete(self, call: Call, _: str, name: str) -> Reply:
        pool = self.agent_pools[name]
        self._check_write(call, pool)
        self._check_system_pools(name, "User")
        deletion = pool.track_operation(self._on_scale_set("DELETE", pool, {}), "Deleting")
        deletion.then = lambda: self.agent_pools.remove(pool)
        return Reply(202)

    def _delete_machines(self, call: Call, _: str, name: str) -> Reply:
        pool = self.agent_pools[name]
        self._check_write(call, pool)
        vms = self._cloud.scale_sets.all[_scale_set(pool)].active_vms()
        ids = [id for id, vm in vms.items() if vm.node in call.body["machineNames"]]
        if len(ids) < len(call.body["machineNames"]):
            raise refused("Cannot find any valid machines to delete.")
        if pool.properties["mode"] == "System" and len(ids) == len(vms):
            raise refused("A system pool must have at least one node.")
        deletion = self._on_scale_set("POST", pool, {"instanceIds": ids}, "/delete")
        pool.track_operation(deletion, "DeletingMachines")
        return Reply(202)

    def _check_write(self, call: Call, resource: Resource | None) -> None:
        if f"/resourceGroups/{CLUSTER_GROUP}/" not in call.path:
            raise AzureError(404, "ResourceNotFound", "The cluster was not found.")
        if any(
            it.state not in ("Succeeded", "Failed") for it in [self._cluster, *self.agent_pools]
        ):
            message = "Operation is not allowed because there's an in progress operation."
            raise AzureError(409, "OperationNotAllowed", message)
        check_preconditions(call, resource)

    def _check_properties(self, name: str, wanted: Json) -> None:
        if "nodeImageVersion" in wanted:
            raise NotImplementedError("nothing in the lab may start a rollback of AKS's own")
        if wanted["mode"] == "System" and min(wanted["count"], wanted.get("minCount", 1)) < 1:
            raise refused("The count and the minCount of a system pool must be at least 1.")
        if not wanted.get("enableAutoScaling") and wanted.keys() & {"minCount", "maxCount"}:
            raise refused("minCount and maxCount need enableAutoScaling.")
        self._check_system_pools(name, wanted["mode"])

    def _check_system_pools(self, name: str, mode: str) -> None:
        others = [it.properties["mode"] for it in self.agent_pools if it.name != name]
        if "System" not in [mode, *others]:
            raise refused("There has to be at least one system agent pool.", "MustDefineSystemPool")

    def _on_scale_set(self, method: str, pool: Resource, body: Json, action: str = "") -> Operation:
        """Writes to the pool's scale set with AKS's own rights."""
        name = _scale_set(pool)
        call = Call(method, id_of(SCALE_SETS, name) + action, body)
        self._cloud.routes[f"{method} {SCALE_SETS}/*{action}"](call, name)
        return self._cloud.operations.of(call)

    def _later(self, work: Callable[[], None]) -> None:
        self._cloud.operations.begin(Call("PUT", id_of(CLUSTERS, CLUSTER)), work)

    # The control plane.

    def _list_clusters(self, call: Call) -> Reply:
        return page(call, [self._describe_cluster()])

    def _list(self, call: Call, _: str) -> Reply:
        return page(call, [self._describe(pool) for pool in self.agent_pools])

    def _get(self, _: Call, __: str, name: str) -> Reply:
        return Reply(200, self._describe(self.agent_pools[name]))

    def _describe_cluster(self) -> Json:
        pools = [self._describe(it)["properties"] | {"name": it.name} for it in self.agent_pools]
        error = self._cluster.operation and self._cluster.operation.error
        document = self._cluster.to_json(
            kubernetesVersion=self._cluster.properties.get("kubernetesVersion", self.version),
            currentKubernetesVersion=PATCH[self.version],
            nodeResourceGroup=RESOURCE_GROUP,
            dnsPrefix=CLUSTER,
            fqdn="prod.hcp.westeurope.azmk8s.io",
            agentPoolProfiles=pools,
            servicePrincipalProfile={"clientId": "msi"},
            status={"provisioningError": error.to_json()} if error else None,
        )
        return document | {"eTag": self._cluster.etag}

    def _put_cluster(self, call: Call, _: str) -> Reply:
        self._check_write(call, self._cluster)
        wanted = call.body["properties"]
        for profile in wanted["agentPoolProfiles"]:
            self._check_properties(profile["name"], profile)
            pool = self._describe(self.agent_pools[profile["name"]])["properties"]
            if any(profile[key] != pool[key] for key in ("count", "orchestratorVersion")):
                raise NotImplementedError("this would scale or upgrade a pool with the cluster")
        if wanted["kubernetesVersion"] != PRESENT:
            raise refused("This upgrade is not available.", "OperationNotAllowed")
        self._cluster.properties["kubernetesVersion"] = PRESENT
        upgrade = self._cluster.track_operation(self._cloud.operations.open(call), "Upgrading")

        def finish() -> None:
            if self.fails_upgrades:
                return upgrade.end(AzureError(400, "SubnetIsFull", "no free addresses"))
            self.finish_upgrade()
            upgrade.end()

        self.operations.enter(lambda: self._later(finish))
        return Reply(200, self._describe_cluster())


def _scale_set(pool: Resource) -> str:
    return f"aks-{pool.name}-{pool.uuid[:8]}-vmss"


def _image(release: str) -> str:
    return f"AKSUbuntu-2404gen2containerd-{release}"
