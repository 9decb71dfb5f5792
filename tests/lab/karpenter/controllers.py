"""What Karpenter does to any NodeClaim: launch, register, mark as drifted, disrupt, terminate."""

import json
import time
import zlib
from itertools import product

from lab.harness import Lab
from lab.karpenter import CLAIMS, GROUP, HASH, NODE_POOLS, POOL_LABEL, TYPE, ZONE
from lab.kube import GONE, NODES, Json, is_ready, is_terminating, name
from lab.kubelets import Role
from lab.machines import Machine, State

# The processors of each instance type, the cheapest first.
TYPES = {"small": 2, "large": 8, "huge": 16}
ZONES = ("zone-a", "zone-b")
FINALIZER = f"{GROUP}/termination"
# How long a node has to be empty before it is removed, in seconds. Karpenter validates for 15.
EMPTY_FOR = 2.0


class Controllers:
    def __init__(self, lab: Lab) -> None:
        # The image of each NodeClass, and the instance types that cannot be had.
        self.images: dict[str, str] = {}
        self.sold_out: set[str] = set()
        self.removes_empty_nodes = False
        # The claims that Karpenter has chosen to delete, each with its reason.
        self.disrupted: list[tuple[str, str]] = []
        self._lab, self._kube = lab, lab.kube
        self._machines: dict[str, Machine] = {}
        self._empty_since: dict[str, float] = {}
        lab.timers.every(0.2, self._reconcile)

    def _reconcile(self) -> None:
        pools = {name(it): self._hash(it) for it in self._kube.items(NODE_POOLS)}
        for claim in self._kube.items(CLAIMS):
            pool = pools[claim["metadata"]["labels"][POOL_LABEL]]
            if is_terminating(claim):
                self._terminate(claim)
            elif name(claim) not in self._machines:
                self._launch(claim)
            elif self._update_conditions(claim, pool):
                self._disrupt(claim, pool)

    def _hash(self, pool: Json) -> Json:
        digest = str(zlib.crc32(json.dumps(pool["spec"]["template"], sort_keys=True).encode()))
        path, generation = f"{NODE_POOLS}/{name(pool)}", pool["metadata"]["generation"]
        ready = [_condition("Ready") | {"observedGeneration": generation}]
        if pool.get("status", {}).get("conditions") == ready:
            return pool
        self._kube.patch(
            path, {"metadata": {"annotations": {HASH: digest, f"{HASH}-version": "v3"}}}
        )
        return self._kube.patch(f"{path}/status", {"status": {"conditions": ready}})

    def _launch(self, claim: Json) -> None:
        """Launches the cheapest machine that fits, or deletes the claim if there is none."""
        spec, path = claim["spec"], f"{CLAIMS}/{name(claim)}"
        processors = int(spec.get("resources", {}).get("requests", {}).get("cpu", 0))
        offers = [
            labels
            for kind, zone in product(TYPES, ZONES)
            if _satisfies(labels := {TYPE: kind, ZONE: zone}, spec["requirements"], only_known=True)
            and kind not in self.sold_out
            and TYPES[kind] >= processors
        ]
        if not offers:
            return self._kube.delete(path)
        metadata = {"finalizers": [FINALIZER], "labels": offers[0]}
        if not (claim := self._kube.patch(path, {"metadata": metadata}, [*GONE, 422])):
            return None
        node, image = f"node-{name(claim)}", self.images[spec["nodeClassRef"]["name"]]
        machine = Machine(name(claim), node, offers[0][ZONE], image, f"lab:///{name(claim)}", node)
        self._machines[name(claim)] = machine
        self._lab.kubelets.roles[node] = Role(claim["metadata"]["labels"])
        self._lab.fleet.launch(machine)
        status = {
            "providerID": machine.provider_id,
            "allocatable": {"cpu": str(TYPES[offers[0][TYPE]]), "pods": "110"},
            "conditions": [_condition("Launched")],
        }
        self._kube.patch(f"{path}/status", {"status": status}, GONE)
        return None

    def _update_conditions(self, claim: Json, pool: Json) -> bool:
        """Returns whether the claim is initialised, and was up to date."""
        machine, conditions = self._machines[name(claim)], [_condition("Launched")]
        was_initialised = _condition("Initialized") in claim["status"]["conditions"]
        if was_initialised or ((node := self._node(claim)) and is_ready(node)):
            conditions += [_condition("Registered"), _condition("Initialized")]
        if reason := self._drift(claim, pool):
            conditions.append(_condition("Drifted") | {"reason": reason})
        if conditions == claim["status"]["conditions"]:
            return was_initialised
        status = {"conditions": conditions, "nodeName": machine.node}
        self._kube.patch(f"{CLAIMS}/{name(claim)}/status", {"status": status}, GONE)
        return False

    def _drift(self, claim: Json, pool: Json) -> str | None:
        own, now = (it["metadata"].get("annotations", {}).get(HASH) for it in (claim, pool))
        template = pool["spec"]["template"]["spec"]
        if own and own != now:
            return "NodePoolDrifted"
        if not _satisfies(claim["metadata"]["labels"], template["requirements"], only_known=False):
            return "RequirementsDrifted"
        is_current = (
            self._machines[name(claim)].image == self.images[template["nodeClassRef"]["name"]]
        )
        return None if is_current else "AMIDrift"

    def _disrupt(self, claim: Json, pool: Json) -> None:
        """Deletes a node that is empty or drifted, unless a budget or an annotation forbids it."""
        node = self._node(claim)
        pods = [
            it
            for it in self._lab.cluster.pods.all()
            if it["spec"].get("nodeName") == name(node or claim)
        ]
        if pods or not self.removes_empty_nodes:
            self._empty_since.pop(name(claim), None)
        is_empty = (
            time.monotonic()
            > self._empty_since.setdefault(name(claim), time.monotonic()) + EMPTY_FOR
        )
        reason = "Empty" if is_empty else "Drifted" if self._drift(claim, pool) else None
        if not (node and reason) or f"{GROUP}/do-not-disrupt" in node["metadata"].get(
            "annotations", {}
        ):
            return
        budgets = pool["spec"]["disruption"]["budgets"]
        if all(it["nodes"] != "0" for it in budgets if reason in it.get("reasons", [reason])):
            self.disrupted.append((name(claim), reason))
            self._kube.delete(f"{CLAIMS}/{name(claim)}")

    def _terminate(self, claim: Json) -> None:
        """Ends the machine at once. Karpenter would drain it first, and so hide a missed drain."""
        if machine := self._machines.pop(name(claim), None):
            self._lab.fleet.advance(machine, State.GONE)
            self._kube.delete(f"{NODES}/{machine.node}")
        self._kube.patch(f"{CLAIMS}/{name(claim)}", {"metadata": {"finalizers": None}}, GONE)

    def _node(self, claim: Json) -> Json | None:
        wanted = self._machines[name(claim)].node
        return next((it for it in self._lab.cluster.nodes.all() if name(it) == wanted), None)


def _condition(kind: str) -> Json:
    since = {"lastTransitionTime": "2026-01-01T00:00:00Z"}
    return {"type": kind, "status": "True", "reason": kind, "message": "", **since}


def _satisfies(labels: Json, requirements: list[Json], *, only_known: bool) -> bool:
    """The lab's requirements all have the operator `In`."""
    relevant = [it for it in requirements if it["key"] in labels or not only_known]
    return all(labels.get(it["key"]) in it["values"] for it in relevant)
