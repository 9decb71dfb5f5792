"""Cluster API's CRDs, and an informer cache like the one that its controllers share."""

import os
from pathlib import Path

import yaml

from lab.capi import GROUP, INFRASTRUCTURE, VERSION
from lab.control_plane import ControlPlane
from lab.kube import GONE, Informer, Json, is_terminating, name, uid
from lab.waiting import wait_for

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
GROUPS = {
    "Cluster": GROUP,
    "MachineDeployment": GROUP,
    "MachineSet": GROUP,
    "Machine": GROUP,
    "MachineDrainRule": GROUP,
    "MachineHealthCheck": GROUP,
    "LabMachine": INFRASTRUCTURE,
    "LabMachineTemplate": INFRASTRUCTURE,
    # These two are only for the example files to name.
    "AWSMachineTemplate": INFRASTRUCTURE,
    "KubeadmConfigTemplate": f"bootstrap.{GROUP}",
}
SCALABLE = ("MachineDeployment", "MachineSet")
STRICT = "?fieldValidation=Strict"


class Api:
    """Installs the CRDs, and reads and writes their objects. A write waits for the cache."""

    def __init__(self, server: ControlPlane) -> None:
        self.server = server
        self._kube = server.kube
        for kind in GROUPS:
            self._kube.create(CRDS, _definition(kind), ignore=[409])
        for kind in GROUPS:
            self._await_kind(kind)
        self.caches = {kind: Informer(self._kube, path(kind)) for kind in GROUPS}

    def stop(self) -> None:
        for cache in self.caches.values():
            cache.stop()

    def cached(self, kind: str, namespace: str) -> list[Json]:
        found = [it for it in self.caches[kind].all() if it["metadata"]["namespace"] == namespace]
        return sorted(found, key=lambda it: (it["metadata"]["creationTimestamp"], name(it)))

    def fresh(self, kind: str, namespace: str) -> list[Json]:
        return self._kube.items(path(kind, namespace))

    def create(self, kind: str, namespace: str, body: Json) -> Json:
        body = {"apiVersion": f"{GROUPS[kind]}/{VERSION}", "kind": kind, **body}
        made = self._kube.create(path(kind, namespace) + STRICT, body)
        wait_for(f"{name(made)} in the cache", lambda: uid(made) in self.caches[kind].objects)
        return made

    def patch(self, item: Json, changes: Json) -> None:
        """Patches an object without a resourceVersion precondition, as the real controllers do."""
        subresource = "/status" if "status" in changes else ""
        patched = self._kube.patch(_path_of(item) + subresource + STRICT, changes, GONE)
        self._await_cache(item, patched)

    def delete(self, item: Json) -> None:
        self._kube.delete(_path_of(item))
        self._await_cache(item, self._kube.get(_path_of(item), GONE))

    def _await_kind(self, kind: str) -> None:
        wait_for(f"the kind {kind}", lambda: self._kube.get(path(kind), ignore=[404]))

    def _await_cache(self, item: Json, written: Json) -> None:
        # The write that removes an object's last finalizer is answered with its old version.
        is_gone = not written or (
            is_terminating(written) and not written["metadata"].get("finalizers")
        )

        def has_caught_up() -> bool:
            cached = self.caches[item["kind"]].objects.get(uid(item))
            return not cached or (not is_gone and _version(cached) >= _version(written))

        wait_for(f"the change to {name(item)} in the cache", has_caught_up)


def path(kind: str, namespace: str | None = None) -> str:
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"/apis/{GROUPS[kind]}/{VERSION}{scope}/{kind.lower()}s"


def _path_of(item: Json) -> str:
    return f"{path(item['kind'], item['metadata']['namespace'])}/{name(item)}"


def _version(item: Json) -> int:
    return int(item["metadata"]["resourceVersion"])


def _definition(kind: str) -> Json:
    """Returns the CRD of a kind.

    The schema accepts any field, unless CAPI_CRDS names a folder with Cluster API's own CRDs.
    """
    group, plural = GROUPS[kind], f"{kind.lower()}s"
    if group == GROUP and (folder := os.environ.get("CAPI_CRDS")):
        return dict(yaml.safe_load((Path(folder) / f"{group}_{plural}.yaml").read_text()))
    scale = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": schema},
        "subresources": {"status": {}} | ({"scale": scale} if kind in SCALABLE else {}),
    }
    return {
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version],
        },
    }
