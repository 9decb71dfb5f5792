"""What the tests of the three managed services share."""

from abc import ABC, abstractmethod
from pathlib import Path

from lab.api_proxy import ApiProxy
from lab.control_plane import STATE
from lab.examples import Example
from lab.gate import Gate
from lab.harness import Lab
from lab.kube import Json, is_ready, name
from lab.runs import Run
from lab.waiting import wait_for

CLUSTER = "prod"
POOL = "general"
# The lab's API server is at the later of the two.
EARLIER, PRESENT = "1.33", "1.34"
PATCH = {EARLIER: "1.33.5", PRESENT: "1.34.3"}


class Service(ABC):
    """A cluster of one service. Each fake is set up through the vendor's own client."""

    # The plugin, and the label in which a Node has the name of its pool.
    plugin: str
    pool_label: str

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.endpoints: Json = {}
        self.environment: dict[str, str] = {}
        # It holds the end of each operation that creates a pool or upgrades the control plane.
        self.operations = Gate()
        # Whether an upgrade of the control plane fails.
        self.fails_upgrades = False
        self.version = PRESENT
        self.proxy: ApiProxy | None = None

    @abstractmethod
    def add_pool(self, size: int, tags: Json | None = None) -> None:
        """Creates POOL at the cluster's version and the old image, with bounds of 1 and 2."""

    @abstractmethod
    def pools(self) -> dict[str, Json]:
        """Returns each pool's size and settings, without those that a copy cannot share."""

    @abstractmethod
    def new_image(self) -> Json:
        """Publishes a newer node image, and returns the target for it."""

    @abstractmethod
    def allow(self, *uses: str) -> None:
        """Leaves noderoll only the permissions that the plugin's page lists for these uses."""

    def start_at_earlier_version(self) -> None:
        self.proxy = ApiProxy(self.lab)
        self.environment |= self.proxy.environment()
        self.version, self.proxy.version = EARLIER, f"v{PATCH[EARLIER]}"

    def finish_upgrade(self) -> None:
        assert self.proxy
        self.version, self.proxy.version = PRESENT, None

    def example(self) -> Example:
        """Returns the plugin's example, whose pools are the control plane and POOL."""
        example = Example(self.plugin, self.lab.folder)
        example.spec["endpoints"] = self.endpoints
        for pool in example.spec["pools"]:
            pool |= {"pollInterval": "100ms", "readyTimeout": "60s"}
        return example

    def rollout(self, target: Json | None, **settings: object) -> Path:
        """Writes a file for POOL alone."""
        _, workers = self.example().spec["pools"]
        del workers["target"], workers["strategy"]
        swap = {"strategy": "swap", "target": target} if target else {}
        return self.lab.rollout(workers | swap | settings, endpoints=self.endpoints)

    def noderoll(self, command: str, file: Path, *flags: str) -> Run:
        confirmed = ["--yes"] if command in ("apply", "abort", "rollback") else []
        return self.lab.start(command, "-f", file, *confirmed, *flags, env=self.environment)

    def kill(self, run: Run) -> None:
        run.kill()
        lease = f"/apis/coordination.k8s.io/v1/{STATE}/leases/noderoll-prod"
        self.lab.kube.patch(lease, {"spec": {"holderIdentity": None}}, ignore=[404])
        self.lab.release_lease()

    def await_nodes(self, count: int) -> None:
        def joined() -> list[str]:
            nodes = self.lab.cluster.nodes.all()
            return [name(it) for it in nodes if is_ready(it) and not it["spec"].get("taints")]

        wait_for("the pool's nodes", lambda: len(joined()) == count)

    def images(self) -> set[str]:
        return {machine.image for machine in self.lab.fleet.existing()}

    def assert_clean(self, launches: int) -> None:
        """Like `Lab.assert_clean`, but Auto Scaling groups may have come and gone."""
        left = [it for it in self.lab.leftovers() if not it.endswith(("is new", "is gone"))]
        assert self.lab.recorder.violations() + left == []
        assert self.lab.recorder.launches() == launches
