"""Karpenter's CRDs, and that of its NodeClass on AWS."""

import os
from pathlib import Path

import yaml

from lab.capi.api import CRDS
from lab.karpenter import CLAIMS, GROUP, NODE_POOLS
from lab.kube import Json, Kube
from lab.waiting import wait_for

AWS_GROUP = "karpenter.k8s.aws"
NODE_CLASSES = f"/apis/{AWS_GROUP}/v1/ec2nodeclasses"


def install(kube: Kube) -> None:
    for kind in ("NodePool", "NodeClaim"):
        kube.create(CRDS, _definition(kind), ignore=[409])
    kube.create(
        CRDS, _accepting_any_field(AWS_GROUP, "EC2NodeClass", "ec2nodeclasses"), ignore=[409]
    )
    paths = (NODE_POOLS, CLAIMS, NODE_CLASSES)
    wait_for("Karpenter's kinds", lambda: all(kube.get(path, [404]) for path in paths))


def _definition(kind: str) -> Json:
    """The schema accepts any field, unless KARPENTER_CRDS names a folder with Karpenter's own."""
    plural = f"{kind.lower()}s"
    if folder := os.environ.get("KARPENTER_CRDS"):
        return dict(yaml.safe_load((Path(folder) / f"{GROUP}_{plural}.yaml").read_text()))
    return _accepting_any_field(GROUP, kind, plural)


def _accepting_any_field(group: str, kind: str, plural: str) -> Json:
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
    spec = {"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural}}
    return {
        "metadata": {"name": f"{plural}.{group}"},
        "spec": spec | {"versions": [version | {"schema": schema}]},
    }
