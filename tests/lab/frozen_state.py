"""Captures what an unfinished rollout has stored, and restores it in another test's lab."""

import json
import re
import socket
from base64 import b64decode
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from lab.control_plane import STATE
from lab.frozen_cloud import capture_cloud, restore_groups, restore_holds
from lab.frozen_scenarios import SIZE, Scenario
from lab.harness import Lab
from lab.kube import NODES, Json, is_ready, name, uid
from lab.updates import UPDATE_POD
from lab.waiting import wait_for

# A date up to its seconds. A fraction may follow.
DATE = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"
MANAGED_BY_NODEROLL = "app.kubernetes.io/managed-by=noderoll"
# The path and the label selector of each kind of object that a rollout creates.
OBJECTS = {
    "configMaps": (f"/api/v1/{STATE}/configmaps", MANAGED_BY_NODEROLL),
    "secrets": (f"/api/v1/{STATE}/secrets", MANAGED_BY_NODEROLL),
    "leases": (f"/apis/coordination.k8s.io/v1/{STATE}/leases", MANAGED_BY_NODEROLL),
    "updatePods": ("/api/v1/namespaces/kube-system/pods", UPDATE_POD),
}
# Stands for the folder of the rollout file, of which noderoll stores the absolute path.
FOLDER = "/FOLDER"
# How long a restored rollout has been paused. A run that began sooner would first wait for the
# cloud's listings to show the last run's writes.
PAUSED_FOR = timedelta(minutes=3)


def capture(scenario: Scenario) -> Json:
    lab = scenario.lab
    state = {
        "identifiers": _identifiers(scenario),
        **capture_cloud(lab),
        "nodes": {name(node): _node_patch(node) for node in lab.kube.items(NODES)},
        **{
            kind: [_creatable(it) for it in lab.kube.items(f"{path}?labelSelector={selector}")]
            for kind, (path, selector) in OBJECTS.items()
        },
    }
    return _without_host_name(_renamed(state, {str(scenario.folder): FOLDER}))


def documents(state: Json) -> Json:
    """Returns the JSON documents in the ConfigMaps and Secrets by key, such as `record.json`."""
    data = [it["data"] for it in state["configMaps"]]
    data += [it["stringData"] for it in state["secrets"]]
    return {key: json.loads(text) for entries in data for key, text in entries.items()}


def restore(scenario: Scenario, captured: Json) -> Json:
    """Restores the state, and returns it with this test's identifiers and dates."""
    lab = scenario.lab
    restore_groups(lab, captured)
    wait_for("the nodes to join", lambda: _has_joined(lab, captured))
    # A node that is being updated has been drained, so the workload must not start on it.
    for pod in captured["updatePods"]:
        lab.kube.patch(f"{NODES}/{pod['spec']['nodeName']}", {"spec": {"unschedulable": True}})
    scenario.deploy()

    current = _identifiers(scenario)
    names = {value: current[key] for key, value in captured["identifiers"].items()}
    state = _with_current_dates(lab, _renamed(captured, names))
    restore_holds(lab, state)
    for node, marks in state["nodes"].items():
        lab.kube.patch(f"{NODES}/{node}", marks)
    for kind, (path, _) in OBJECTS.items():
        for item in state[kind]:
            lab.kube.create(path, item)
    return state


def _has_joined(lab: Lab, state: Json) -> bool:
    """Returns whether the state's Nodes are Ready and untainted, and their instances in service."""
    nodes = lab.kube.items(NODES)
    joined = {name(node) for node in nodes if is_ready(node) and not node["spec"].get("taints")}
    instances = [it for group in lab.account.groups() for it in group["Instances"]]
    return joined == set(state["nodes"]) and all(
        it["LifecycleState"] == "InService" for it in instances
    )


def _identifiers(scenario: Scenario) -> dict[str, str]:
    """Returns the IDs, names and UIDs that differ from one test run to the next."""
    lab = scenario.lab
    [replica_set] = lab.kube.items(f"/apis/apps/v1/namespaces/{lab.namespace}/replicasets")
    found = {
        "folder": str(scenario.folder),
        "cluster": uid(lab.kube.get("/api/v1/namespaces/kube-system")),
        "namespace": lab.namespace,
        "replica set": uid(replica_set),
    }
    for group in lab.account.groups():
        found["launch template"] = group["LaunchTemplate"]["LaunchTemplateId"]
    for number, machine in enumerate(lab.fleet.machines):
        found[f"instance {number}"] = machine.id
        if node := lab.kube.get(f"{NODES}/{machine.node}", ignore=[404]):
            found[f"node {number}"] = uid(node)
            found[f"boot {number}"] = node["status"]["nodeInfo"]["bootID"]
    return found


def _renamed(state: Json, names: Mapping[str, str]) -> Json:
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return dict(json.loads(re.sub(pattern, lambda it: names[it[0]], json.dumps(state))))


def _without_host_name(state: Json) -> Json:
    """Replaces this machine's name where it names a runner, or who has paused or approved."""
    host = re.escape(socket.gethostname())
    pattern = rf'(?<="){host}(?=/\d+/)|(?<="by\\":\\"){host}'
    return dict(json.loads(re.sub(pattern, "laptop", json.dumps(state))))


def _with_current_dates(lab: Lab, state: Json) -> Json:
    """Moves all dates so that the pause began `PAUSED_FOR` ago, and dates the old Nodes anew."""
    text = json.dumps(state)
    paused = datetime.fromisoformat(documents(state)["orders.json"]["pause"]["since"])
    age = timedelta(seconds=int((datetime.now(UTC) - PAUSED_FOR - paused).total_seconds()))
    text = re.sub(DATE, lambda it: (datetime.fromisoformat(it[0]) + age).isoformat(), text)

    old = {machine.node for machine in lab.fleet.machines[:SIZE]}
    joined = max(
        it["metadata"]["creationTimestamp"] for it in lab.kube.items(NODES) if name(it) in old
    )
    limit = datetime.fromisoformat(joined) + timedelta(seconds=1)
    text, found = re.subn(rf'(?<=joinedBefore\\":\\"){DATE}', f"{limit:%Y-%m-%dT%H:%M:%S}", text)
    assert found, "the record has no date for its old nodes"
    return dict(json.loads(text))


def _node_patch(node: Json) -> Json:
    return {
        "metadata": {key: node["metadata"].get(key, {}) for key in ("labels", "annotations")},
        "spec": {key: node["spec"].get(key) for key in ("taints", "unschedulable")},
    }


def _creatable(item: Json) -> Json:
    """Returns the object without what the API server sets, and with a Secret's data as text."""
    kept = ("name", "labels", "annotations", "ownerReferences")
    metadata = {key: value for key, value in item["metadata"].items() if key in kept}
    if "type" in item:
        text = {key: b64decode(value).decode() for key, value in item["data"].items()}
        return {"metadata": metadata, "stringData": text}
    return {"metadata": metadata} | {key: item[key] for key in ("data", "spec") if key in item}
