"""Sets up Google Cloud for one test, and checks its state after a rollout."""

import uuid
from collections import defaultdict
from pathlib import Path

from lab.examples import Example
from lab.gcp import PROJECT, iam
from lab.gcp.groups import Datacenter, Group
from lab.gcp.server import Call, Compute
from lab.harness import Lab
from lab.kube import Json, is_ready, name
from lab.kubelets import WORKER_ROLE
from lab.machines import Image
from lab.runs import Run
from lab.waiting import wait_for

OLD, NEW = "workers-v1", "workers-v2"


class Gcp:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._token = lab.folder / "gcp-token"
        self.datacenter = Datacenter(lab.fleet, lab.timers)
        self.compute = Compute(self.datacenter)
        self.project = self.compute.project
        url = lab.serve(self.compute.answer).url
        auth = {"bearer": {"file": str(self._token)}}
        self.endpoints = {"gcp/compute": {"url": url, "auth": auth}}
        lab.kubelets.roles = defaultdict(lambda: WORKER_ROLE)
        lab.kubelets.images.update({OLD: Image(boot=0), NEW: Image()})
        for template in (OLD, NEW):
            self.project.add_template(_global(template))

    def group(self, scope: str, group: str, size: int, **settings: object) -> Group:
        """Creates a group with the old template, and waits until all its nodes have joined."""
        body = {"name": group, "instanceTemplate": _global(OLD), "targetSize": size, **settings}
        with self.datacenter.lock:
            self.project.insert(scope, body)()
        made = self.project.group(scope, group)
        wait_for(f"the nodes of {group}", lambda: self._has_joined(made))
        return made

    def upgrade(self, group: Group) -> None:
        with self.datacenter.lock:
            self.project.patch(group, {"versions": [{"instanceTemplate": _global(NEW)}]})()

    def allow(self, *uses: str) -> None:
        """Gives noderoll a new token, with the permissions that are documented for these uses."""
        token = uuid.uuid4().hex
        self.compute.tokens = {token: iam.documented(*uses)}
        self._token.write_text(token)

    def rollout(self, config: Json, **settings: object) -> Path:
        provider = {"plugin": "gcp", "config": {"project": PROJECT, **config}}
        pool = {"name": "workers", "provider": provider, "settle": "0s", **settings}
        return self._lab.rollout(pool, endpoints=self.endpoints)

    def example(self, example: str) -> Path:
        file = Example(example, self._lab.folder)
        file.spec["endpoints"] = self.endpoints
        return file.write()

    def apply_until(self, file: Path, method: str) -> Run:
        """Starts `apply`, and returns once its first operation of this method is held."""
        gate = self.compute.gates[method]
        gate.close()
        run = self._lab.apply(file)
        run.until(f"an operation to {method} is under way", lambda: gate.held)
        return run

    def kill(self, run: Run) -> None:
        """Kills the run, releases its Lease, and lets the held operations complete."""
        run.kill()
        self._lab.release_lease()
        for gate in list(self.compute.gates.values()):
            gate.open()

    def writes(self, method: str) -> list[Call]:
        return [call for call in list(self.compute.writes) if call.method == method]

    def sizes(self) -> dict[str, int]:
        return {group.name: len(group.members) for group in self.project.groups.values()}

    def assert_rolled(self, size: int) -> None:
        """Asserts that each VM was replaced once and cleanly, and that every fault triggered."""
        self._lab.assert_clean(launches=size)
        assert [machine.image for machine in self._lab.fleet.existing()] == [NEW] * size
        assert sum(self.sizes().values()) == size
        assert not any(self.compute.faults.values()), self.compute.faults
        assert self.compute.buckets.shares()["requests"] < 1 / 3
        assert all("requestId" in call.query for call in self.compute.writes)

    def _has_joined(self, group: Group) -> bool:
        nodes = self._lab.cluster.nodes.all()
        ready = {name(node) for node in nodes if is_ready(node) and not node["spec"].get("taints")}
        return all(member.action == "NONE" and member.name in ready for member in group.members)


def _global(template: str) -> str:
    return f"global/instanceTemplates/{template}"
