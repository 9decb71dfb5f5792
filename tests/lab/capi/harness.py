"""Sets up Cluster API for one test, and checks its state after a rollout."""

import re
from pathlib import Path

import yaml

from lab.access import RBAC
from lab.capi import CLUSTER_NAME, GROUP, INFRASTRUCTURE, PAUSED
from lab.capi.api import GROUPS, SCALABLE, Api, path
from lab.capi.controllers import Controllers
from lab.capi.objects import annotations, replicas
from lab.control_plane import RESTRICTED_USER, RUNNERS
from lab.harness import Lab
from lab.kube import Json, is_ready, is_terminating, name
from lab.machines import Image
from lab.runs import REPOSITORY
from lab.waiting import wait_for

CLUSTER = "prod"
OLD = "image-1"


class ClusterApi:
    def __init__(self, lab: Lab, api: Api) -> None:
        self.api = api
        self.namespace = lab.namespace
        self._lab = lab
        namespace = {"metadata": {"name": self.namespace}}
        api.server.kube.create("/api/v1/namespaces", namespace, ignore=[409])
        cluster = {"metadata": {"name": CLUSTER}, "spec": {"paused": False}}
        api.create("Cluster", self.namespace, cluster)
        self.template(OLD, Image(boot=0))
        self.controllers = Controllers(lab, api, self.namespace)
        lab.cleanup.callback(self._close)

    def _close(self) -> None:
        for kind in GROUPS:
            for item in self.all(kind):
                self.api.patch(item, {"metadata": {"finalizers": None}})
                self.api.delete(item)

    def template(self, template: str, image: Image | None = None) -> Json:
        """Registers an infrastructure template, and returns a reference to it."""
        self._lab.kubelets.images[template] = image or Image()
        self.api.create("LabMachineTemplate", self.namespace, {"metadata": {"name": template}})
        return _reference(template)

    def secret(self, secret: str) -> Json:
        """Creates a bootstrap Secret, and returns a target's reference to it."""
        secrets = f"/api/v1/namespaces/{self.namespace}/secrets"
        self.api.server.kube.create(secrets, {"metadata": {"name": secret}})
        return {"dataSecretName": secret}

    def group(self, kind: str, group: str, size: int) -> None:
        """Creates a MachineDeployment with OnDelete or a MachineSet, and waits for its nodes."""
        labels = {
            CLUSTER_NAME: CLUSTER,
            f"{GROUP}/{kind.removeprefix('Machine').lower()}-name": group,
        }
        machine = {
            "clusterName": CLUSTER,
            "version": Image().kubelet_version,
            "bootstrap": {"dataSecretName": "join-1"},
            "infrastructureRef": _reference(OLD),
        }
        spec = {
            "clusterName": CLUSTER,
            "replicas": 0,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": machine},
        }
        if kind == "MachineDeployment":
            spec["rollout"] = {"strategy": {"type": "OnDelete"}}
        metadata = {"name": group, "labels": {CLUSTER_NAME: CLUSTER}}
        self.grow(self.api.create(kind, self.namespace, {"metadata": metadata, "spec": spec}), size)

    def grow(self, group: Json, size: int) -> None:
        self.api.patch(group, {"spec": {"replicas": size}})
        wait_for(f"the nodes of {name(group)}", lambda: self._joined(name(group)) == size)

    def pool(self, kind: str, group: str, config: Json | None = None, **settings: object) -> Json:
        place = {"namespace": self.namespace, "cluster": CLUSTER, "kind": kind, "groups": [group]}
        provider = {"plugin": "cluster-api", "config": place | (config or {})}
        defaults = {"settle": "0s", "readyTimeout": "80s", "pollInterval": "100ms"}
        return {"name": group, "provider": provider, **defaults, **settings}

    def example(self, example: str) -> Path:
        """Writes a file of `examples/`, changed to use this management cluster and namespace."""
        spec = yaml.safe_load((REPOSITORY / f"examples/{example}.yaml").read_text())["spec"]
        for endpoint in spec.get("endpoints", {}).values():
            endpoint.update(kubeconfig=str(self.api.server.kubeconfig(RUNNERS[0])), context="lab")
        for pool in spec["pools"]:
            pool["provider"]["config"]["namespace"] = self.namespace
        return self._lab.rollout(*spec.pop("pools"), **spec)

    def least_privilege(self) -> str:
        """Returns a kubeconfig for the management cluster that has only the documented Role."""
        manual = (REPOSITORY / "docs/plugins/cluster-api.md").read_text()
        (text,) = re.findall(r"```yaml\n(apiVersion: rbac.*?)```", manual, re.DOTALL)
        metadata, base = {"name": "noderoll"}, f"/apis/{RBAC}/v1/namespaces/{self.namespace}"
        binding = {
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": "Role", **metadata},
            "subjects": [{"apiGroup": RBAC, "kind": "User", "name": RESTRICTED_USER}],
        }
        server = self.api.server
        server.kube.create(f"{base}/roles", yaml.safe_load(text) | {"metadata": metadata})
        server.kube.create(f"{base}/rolebindings", binding)
        clusters = f"{path('Cluster', self.namespace)}/{CLUSTER}"
        wait_for("the role", lambda: server.client(RESTRICTED_USER).get(clusters, ignore=[403]))
        return str(server.kubeconfig(RESTRICTED_USER))

    def all(self, kind: str) -> list[Json]:
        return self.api.fresh(kind, self.namespace)

    def only(self, kind: str) -> Json:
        (item,) = [item for item in self.all(kind) if not is_terminating(item)]
        return item

    def paused(self) -> list[str]:
        return [name(it) for kind in SCALABLE for it in self.all(kind) if PAUSED in annotations(it)]

    def assert_settled(self, kind: str, size: int, template: str) -> None:
        """Asserts that one unpaused group is left, with `size` Machines, all from `template`."""
        assert not self.paused(), f"still paused: {self.paused()}"
        assert replicas(self.only(kind)) == size
        assert sum(map(replicas, self.all("MachineSet"))) == size
        assert len(self.all("Machine")) == size
        assert [machine.image for machine in self._lab.fleet.existing()] == [template] * size

    def _joined(self, group: str) -> int:
        ready = {name(node) for node in self._lab.cluster.nodes.all() if _is_schedulable(node)}
        machines = self.api.cached("Machine", self.namespace)
        running = {name(it) for it in machines if "nodeRef" in it.get("status", {})}
        return sum(it.node in ready & running for it in self._lab.fleet.existing(group))


def _reference(template: str) -> Json:
    return {"apiGroup": INFRASTRUCTURE, "kind": "LabMachineTemplate", "name": template}


def _is_schedulable(node: Json) -> bool:
    return is_ready(node) and not node["spec"].get("taints")
