"""Finds what a rollout left behind, by comparing snapshots of the groups and the Nodes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from lab.aws.account import Account
from lab.kube import NODES, Json, Kube, is_cordoned, name
from lab.machines import Fleet

TEMPORARY_KEYS = (
    "noderoll.dev/",
    "node.kubernetes.io/exclude-from-external-load-balancers",
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "karpenter.sh/do-not-disrupt",
)
# These keys record what a rollout file has applied to a node, and are meant to stay.
PERMANENT_KEYS = ("labels.noderoll.dev/", "taints.noderoll.dev/", "revision.noderoll.dev/")
# The tags that a group which noderoll has created keeps.
PERMANENT_TAGS = ("noderoll.dev/owner", "noderoll.dev/revision", "noderoll.dev/cluster")
AUTOMATION = (
    "CapacityRebalance",
    "HealthCheckType",
    "MaxInstanceLifetime",
    "WarmPoolConfiguration",
)


@dataclass(frozen=True)
class Snapshot:
    # The size, bounds, automation, scale-in protection and tags of each group.
    settings: dict[str, Json]
    # The cordon and the temporary labels, annotations and taints of each node.
    marks: dict[str, set[str]]
    nodes_of_machines: set[str]

    @staticmethod
    def take(kube: Kube, account: Account, fleet: Fleet) -> "Snapshot":
        return Snapshot(
            settings={key: _settings(group) for key, group in account.live_groups().items()},
            marks={name(node): marks(node) for node in kube.items(NODES)},
            nodes_of_machines={machine.node for machine in fleet.existing()},
        )


def leftovers(before: Snapshot, after: Snapshot, resized: Mapping[str, int]) -> Iterator[str]:
    for group, settings in after.settings.items():
        if group not in before.settings:
            yield f"group {group} is new"
            yield from (f"group {group} still has {it}" for it in _temporary(settings, before))
    for group, settings in before.settings.items():
        if group not in after.settings:
            yield f"group {group} is gone"
            continue
        size = resized.get(group, settings["size"])
        for key, expected in (settings | {"size": size, "instances": size}).items():
            if (found := after.settings[group][key]) != expected:
                yield f"group {group} has {key} {found}, not {expected}"
    for node, found in after.marks.items():
        if node not in after.nodes_of_machines:
            yield f"node {node} has no instance"
        expected = before.marks.get(node, set())
        yield from (f"node {node} still has {mark}" for mark in sorted(found - expected))
        yield from (f"node {node} has lost {mark}" for mark in sorted(expected - found))


def _temporary(new_group: Json, before: Snapshot) -> Iterator[str]:
    """Yields the tags and the scale-in protection that a new group should not have kept."""
    for key in new_group["tags"]:
        if key.startswith("noderoll.dev/") and key not in PERMANENT_TAGS:
            yield f"tag {key}"
    if not any(group["protection of new instances"] for group in before.settings.values()):
        kinds = ("protection of new instances", "protected instances")
        yield from (kind for kind in kinds if new_group[kind])


def marks(node: Json) -> set[str]:
    keys = {
        "label": node["metadata"].get("labels", {}),
        "annotation": node["metadata"].get("annotations", {}),
        "taint": [taint["key"] for taint in node["spec"].get("taints", [])],
    }
    found = {
        f"{kind} {key}"
        for kind in keys
        for key in keys[kind]
        if any(temporary in key for temporary in TEMPORARY_KEYS)
        and not key.startswith(PERMANENT_KEYS)
    }
    return found | {"a cordon"} if is_cordoned(node) else found


def _settings(group: Json) -> Json:
    protects_new = group["NewInstancesProtectedFromScaleIn"]
    protected = sorted(it["InstanceId"] for it in group["Instances"] if it["ProtectedFromScaleIn"])
    return {
        "size": group["DesiredCapacity"],
        "instances": len(group["Instances"]),
        "minimum": group["MinSize"],
        "maximum": group["MaxSize"],
        "suspended processes": sorted(p["ProcessName"] for p in group["SuspendedProcesses"]),
        **{key: group.get(key) for key in AUTOMATION},
        "protection of new instances": protects_new,
        # Replacements are protected too, where the group protects all new instances.
        "protected instances": [] if protects_new else protected,
        "tags": {tag["Key"]: tag["Value"] for tag in group["Tags"]},
    }
