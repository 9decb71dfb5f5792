"""Pools of the `nodes` provider, and the RBAC permissions that are documented for it."""

import re
from functools import partial

import yaml

from lab.access import RBAC
from lab.control_plane import RESTRICTED_USER
from lab.harness import Lab
from lab.kube import Json
from lab.runs import REPOSITORY
from lab.waiting import wait_for

BY_POD: Json = {"pod": {"containers": [{"name": "main", "image": "updater"}]}}
WITH_REBOOT: Json = BY_POD | {"reboot": {"command": ["reboot"]}}
BY_AGENT: Json = {"agent": {"preset": "machine-config-daemon"}}


def nodes_pool(group: str, update: Json, target: Json | None, **settings: object) -> Json:
    """Returns an in-place pool that selects the nodes of one group."""
    config = {"selector": f"lab.test/group={group}", "update": update}
    return {
        "name": group,
        "strategy": "in-place",
        "provider": {"plugin": "nodes", "config": config},
        "target": target,
        "settle": "0s",
        **settings,
    }


def allow_as_documented(lab: Lab, page: str) -> None:
    """Grants RESTRICTED_USER the roles that a page of the documentation lists, and no others."""
    blocks = re.findall(r"```yaml\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)
    [roles] = [block for block in blocks if RBAC in block]
    for role in yaml.safe_load_all(roles):
        kind, namespace = role["kind"], role["metadata"].get("namespace")
        scope = f"/namespaces/{namespace}" if namespace else ""
        path = f"/apis/{RBAC}/v1{scope}/{kind.lower()}"
        lab.create(f"{path}s", lab.namespace, rules=role["rules"])
        lab.create(
            f"{path}bindings",
            lab.namespace,
            roleRef={"apiGroup": RBAC, "kind": kind, "name": lab.namespace},
            subjects=[{"apiGroup": RBAC, "kind": "User", "name": RESTRICTED_USER}],
        )
        wait_for(f"the {kind}", partial(_is_rule_active, lab, role["rules"][0], namespace))


def _is_rule_active(lab: Lab, rule: Json, namespace: str | None) -> bool:
    asked = {key: rule[f"{key}s"][0] for key in ("verb", "resource")}
    asked |= {"group": rule["apiGroups"][0], "namespace": namespace}
    review = {"spec": {"user": RESTRICTED_USER, "resourceAttributes": asked}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return bool(lab.kube.create(path, review)["status"]["allowed"])
