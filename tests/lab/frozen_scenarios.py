"""The scenarios that a release is frozen in: each one's machines, and where its rollout stops.

Frozen state is restored onto these machines, so a change to them must suit every frozen release.
"""

import signal
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import yaml

from lab.aws.node_group import NodeGroup
from lab.frozen_cloud import TEMPLATE
from lab.harness import Lab
from lab.kubelets import WORKER_ROLE
from lab.machines import Image
from lab.runs import Run

SIZE = 3
# noderoll's record identifies old Nodes by their creation time, which has a resolution of one
# second, so new Nodes must join at least a second later.
NEW_IMAGE = Image(boot=1.0)
# A target's revision is a hash that covers its launch template's ID, so that ID must not vary.
TEMPLATE_ID = "lt-0123456789abcdef0"


class Scenario:
    """A pool, a workload and a webhook receiver, for the rollout file in `folder`."""

    file_name = "rollout.yaml"

    def __init__(self, lab: Lab, folder: Path) -> None:
        self.lab = lab
        self.folder = folder
        self.file = folder / self.file_name
        self.receiver = lab.serve(lambda _: (200, ""))
        self._create_machines()
        lab.end_setup()

    def deploy(self) -> None:
        self.lab.workloads.deployment("web", 2 * SIZE, max_unavailable=1)

    def start(self, *args: str | Path) -> Run:
        return self.lab.start(*args, env={"RECEIVER": self.receiver.url})

    def run(self, command: str, *flags: str) -> Run:
        return self.start(command, "-f", self.file, *flags)

    def interrupt(self) -> None:
        """Starts the rollout, and leaves it paused with one node in flight and no runner."""
        raise NotImplementedError

    def _create_machines(self) -> None:
        raise NotImplementedError

    def _stop_when(self, run: Run, what: str, probe: Callable[[], object]) -> None:
        run.until(what, probe)
        run.send(signal.SIGTERM)
        run.expect(4)
        self.run("pause").expect(0)


class Replace(Scenario):
    """Stops in the first drain."""

    def _create_machines(self) -> None:
        _create_group(self.lab).upgrade(NEW_IMAGE)

    def interrupt(self) -> None:
        self.lab.containers.starts.close()
        self._stop_when(self.run("apply", "--yes"), "a pod is evicted", self.lab.evicted)


class Fleet(Replace):
    """The same rollout, in an approved wave of a fleet that has only this cluster."""

    file_name = "fleet.yaml"

    def interrupt(self) -> None:
        self.lab.containers.starts.close()
        run = self.run("apply", "--yes")
        run.until_it_says("noderoll approve")
        self.run("approve").expect(0)
        self._stop_when(run, "a pod is evicted", self.lab.evicted)


class Swap(Scenario):
    """Stops in the second drain, after an approved step has replaced the first node."""

    def _create_machines(self) -> None:
        self.lab.kubelets.roles = defaultdict(lambda: WORKER_ROLE)
        _create_group(self.lab).publish(NEW_IMAGE)

    def interrupt(self) -> None:
        run = self.run("apply", "--yes")
        run.until_it_says("noderoll approve")
        earlier = self.lab.evicted()
        self.lab.containers.starts.close()
        self.run("approve").expect(0)
        self._stop_when(run, "another pod is evicted", lambda: self.lab.evicted() != earlier)


class InPlace(Scenario):
    """Stops while the second node's update pod runs. An earlier rollout has left a target."""

    def _create_machines(self) -> None:
        self.lab.bare_nodes("metal", SIZE)

    def interrupt(self) -> None:
        document = yaml.safe_load(self.file.read_text())
        document["spec"]["pools"][0]["target"] = {"name": "earlier"}
        earlier = self.folder / "earlier.yaml"
        earlier.write_text(yaml.safe_dump(document))
        self.start("apply", "-f", earlier, "--yes").expect(0)

        updates = self.lab.updates.completions
        updates.close(after=1)
        self._stop_when(self.run("apply", "--yes"), "an update is held", lambda: updates.held)


SCENARIOS: dict[str, type[Scenario]] = {
    "replace": Replace,
    "swap": Swap,
    "in-place": InPlace,
    "fleet": Fleet,
}


def _create_group(lab: Lab) -> NodeGroup:
    with patch("moto.ec2.models.launch_templates.random_launch_template_id", lambda: TEMPLATE_ID):
        return lab.group(TEMPLATE, SIZE, bounds=(SIZE, SIZE))
