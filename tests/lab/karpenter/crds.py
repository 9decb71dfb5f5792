"""Karpenter's two CRDs."""

import os
from pathlib import Path

import yaml

from lab.capi.api import CRDS
from lab.karpenter import CLAIMS, GROUP, NODE_POOLS
from lab.kube import Json, Kube
from lab.waiting import wait_for


def install(kube: Kube) -> None:
    for kind in ("NodePool", "NodeClaim"):
        kube.create(CRDS, _definition(kind), ignore=[409])
    wait_for("Karpenter's kinds", lambda: kube.get(NODE_POOLS, [404]) and kube.get(CLAIMS, [404]))


def _definition(kind: str) -> Json:
    """The schema accepts any field, unless KARPENTER_CRDS names a folder with Karpenter's own."""
    plural = f"{kind.lower()}s"
    if folder := os.environ.get("KARPENTER_CRDS"):
        return dict(yaml.safe_load((Path(folder) / f"{GROUP}_{plural}.yaml").read_text()))
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
    spec = {"group": GROUP, "scope": "Cluster", "names": {"kind": kind, "plural": plural}}
    return {
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": spec | {"versions": [version | {"schema": schema}]},
    }
