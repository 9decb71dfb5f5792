"""Sets up a NodePool for one test, and runs noderoll under the role that the manual gives."""

import re
from pathlib import Path

import yaml

from lab.access import RBAC
from lab.control_plane import RESTRICTED_USER
from lab.examples import Example
from lab.harness import Lab
from lab.karpenter import CLAIMS, GROUP, HASH, NODE_POOLS, POOL_LABEL, TYPE, ZONE, crds
from lab.karpenter.controllers import TYPES, Controllers
from lab.kube import GONE, Json, name
from lab.machines import Image
from lab.runs import REPOSITORY, Run
from lab.waiting import wait_for

POOL = "general"
OLD, NEW = "al2023-v1", "al2023-v2"
NO_DRIFT = {"nodes": "0", "reasons": ["Drifted"]}


class Karpenter:
    def __init__(self, lab: Lab) -> None:
        self._lab, self._kube = lab, lab.kube
        crds.install(lab.kube)
        lab.cleanup.callback(self._delete_claims)
        lab.kubelets.images |= {OLD: Image(boot=0), NEW: Image()}
        self.controllers = Controllers(lab)
        self.controllers.images = {OLD: OLD, NEW: NEW}
        for each in (OLD, NEW):
            self.node_class(each, is_ready=True)

    def node_class(self, class_name: str, *, is_ready: bool) -> None:
        version = f"{crds.AWS_GROUP}/v1"
        self._lab.create(crds.NODE_CLASSES, class_name, apiVersion=version, kind="EC2NodeClass")
        status = {"conditions": [{"type": "Ready", "status": str(is_ready)}]}
        self._kube.patch(f"{crds.NODE_CLASSES}/{class_name}/status", {"status": status})

    def node_pool(self, *machines: tuple[str, str], budgets: list[Json] | None = None) -> None:
        """Creates the NodePool, and a claim for each instance type and zone."""
        requirements = [
            {"key": TYPE, "operator": "In", "values": list(TYPES), "minValues": 2},
            {"key": "team", "operator": "In", "values": ["shop", "ads"]},
        ]
        reference = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": OLD}
        spec = {"nodeClassRef": reference, "requirements": requirements, "expireAfter": "720h"}
        disruption = {"consolidateAfter": "0s", "budgets": budgets or [{"nodes": "10%"}]}
        self._lab.create(
            NODE_POOLS, POOL, apiVersion=f"{GROUP}/v1", kind="NodePool",
            spec={"template": {"spec": spec}, "disruption": disruption},
        )  # fmt: skip
        wait_for("the NodePool's hash", lambda: "status" in self.read())
        for machine in machines:
            self.provision(*machine)

    def provision(self, kind: str, zone: str) -> None:
        """Adds a node, as Karpenter does for pending pods."""
        pool, count = self.read(), len(self._lab.fleet.machines)
        spec, hashes = pool["spec"]["template"]["spec"], pool["metadata"]["annotations"]
        chosen = [
            {"key": k, "operator": "In", "values": [v]} for k, v in ((TYPE, kind), (ZONE, zone))
        ]
        metadata = {
            "name": f"{POOL}-own{count}",
            "labels": {POOL_LABEL: POOL, "team": "ads"},
            "annotations": {key: hashes[key] for key in (HASH, f"{HASH}-version")},
        }
        claim = {"metadata": metadata, "spec": spec | {"requirements": chosen}}
        path = f"{CLAIMS}/{POOL}-own{count}"
        self._kube.create(CLAIMS, {"apiVersion": f"{GROUP}/v1", "kind": "NodeClaim", **claim})
        wait_for(
            "the claim's node", lambda: "Initialized" in str(self._kube.get(path).get("status"))
        )

    def read(self) -> Json:
        return self._kube.get(f"{NODE_POOLS}/{POOL}")

    def budgets(self) -> list[Json]:
        return list(self.read()["spec"]["disruption"]["budgets"])

    def machines(self) -> list[tuple[str, str, str]]:
        """Returns the image, the instance type and the zone of each claim."""
        images = {machine.id: machine.image for machine in self._lab.fleet.existing()}
        labels = {name(it): it["metadata"]["labels"] for it in self._kube.items(CLAIMS)}
        return sorted((images[claim], it[TYPE], it[ZONE]) for claim, it in labels.items())

    def rollout(self, *, with_target: bool = True, **settings: object) -> Path:
        [pool] = Example("karpenter", self._lab.folder).spec["pools"]
        if not with_target:
            del pool["target"]
        return self._lab.rollout(pool | {"readyTimeout": "60s"} | settings)

    def restrict(self) -> None:
        """Gives RESTRICTED_USER the documented rights to Karpenter's kinds, and all to others."""
        manual = (REPOSITORY / "docs/plugins/karpenter.md").read_text()
        [role] = [
            it
            for it in map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL))
            if "rules" in it
        ]
        groups = ["", "apps", "batch", "policy", "coordination.k8s.io", "storage.k8s.io"]
        others = {"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}
        self._lab.create(
            f"/apis/{RBAC}/v1/clusterroles", "karpenter", rules=[*role["rules"], others]
        )
        self._lab.create(
            f"/apis/{RBAC}/v1/clusterrolebindings", "karpenter",
            roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": "karpenter"},
            subjects=[{"apiGroup": RBAC, "kind": "User", "name": RESTRICTED_USER}],
        )  # fmt: skip

    def noderoll(self, command: str, file: Path) -> Run:
        confirmed = [] if command == "plan" else ["--yes"]
        return self._lab.start(command, "-f", file, *confirmed, user=RESTRICTED_USER)

    def _delete_claims(self) -> None:
        for claim in self._kube.items(CLAIMS):
            self._kube.patch(f"{CLAIMS}/{name(claim)}", {"metadata": {"finalizers": None}}, GONE)
        self._kube.delete(CLAIMS)
