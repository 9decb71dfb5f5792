"""The `lab` fixture: sets up a cluster for one test, runs noderoll, and checks the result."""

import json
import os
import subprocess
import sys
import uuid
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import yaml

from lab import rollout
from lab.audit import KubeRequest
from lab.aws import ZONES
from lab.aws.account import Source
from lab.aws.faults import Call
from lab.aws.groups import AwsBehaviour
from lab.aws.node_group import AUTOMATION, NodeGroup, register
from lab.containers import Containers
from lab.control_plane import ADMIN, RUNNERS, STATE
from lab.infra import SharedInfra
from lab.kube import NODES, PODS, Json, is_cordoned, is_ready, name
from lab.kubelets import NODE_LEASES, WORKER_ROLE, Kubelets, Role
from lab.leftovers import Snapshot, leftovers
from lab.machines import Fleet, Image, Machine
from lab.node_agents import NodeAgents
from lab.pod_log import PodLog
from lab.process import tool
from lab.recorder import ClusterRecorder
from lab.runs import BINARY, Run
from lab.stub import Responder, Stub
from lab.updates import UPDATE_POD, Updates
from lab.waiting import Timers, wait_for
from lab.workloads import Workloads

LEASE = f"/apis/coordination.k8s.io/v1/{STATE}/leases/noderoll-{rollout.NAME}"


class Lab:
    def __init__(self, infra: SharedInfra, folder: Path) -> None:
        self.cluster, self.aws, self.account = infra.cluster, infra.aws, infra.account
        self.kube = infra.cluster.kube
        self.folder = folder
        self.namespace = f"apps-{uuid.uuid4().hex[:6]}"
        self.runs: list[Run] = []
        self.fleet = Fleet()
        # Unwound when the test ends, before the cluster is wiped.
        self.cleanup = ExitStack()
        # Runs the fake components' delayed work. The timers stop before `cleanup` runs, and an
        # exception in their work fails the test.
        self.timers = Timers()
        self._cache = infra.cache
        self._groups: list[NodeGroup] = []
        self._before: Snapshot | None = None
        watches = self.cluster.nodes, self.cluster.pods
        self.kubelets = Kubelets(self.kube, self.timers, self.fleet)
        self.containers = Containers(self.kube, self.timers, self.kubelets, *watches)
        self.recorder = ClusterRecorder(self.fleet, self.kubelets, self.containers, *watches)
        self.updates = Updates(self.timers, self.kubelets, self.containers, self.recorder)
        self.pod_log = PodLog(self.cluster.pods)
        self.workloads = Workloads(self.cluster, self.namespace, self.recorder, self.timers)
        self.aws.reset(AwsBehaviour(self.fleet, self.timers))
        self.kube.create("/api/v1/namespaces", {"metadata": {"name": self.namespace}})

    def close(self) -> None:
        """Runs every teardown step even if one fails, as the next test uses the same cluster."""
        errors = self.timers.errors
        steps: list[Callable[[], object]] = [
            *(run.kill for run in self.runs),
            self.aws.finish_calls,
            lambda: errors.extend(self.cluster.nodes.detach()),
            lambda: errors.extend(self.cluster.pods.detach()),
            self.timers.stop,
            self.cluster.check,
            self.cleanup.close,
            lambda: self.kube.delete(NODE_LEASES),
            lambda: self.cluster.wipe(self.namespace),
        ]
        for step in steps:
            try:
                step()
            except Exception as error:
                errors.append(error)
        if errors:
            raise ExceptionGroup("the lab itself failed", errors)

    # Setup.

    def group(
        self,
        name: str,
        size: int,
        *,
        bounds: tuple[int, int] | None = None,
        source: Source = "numbered",
        role: Role = WORKER_ROLE,
        tags: Mapping[str, str] | None = None,
        zones: int = 1,
        image: Image | None = None,
    ) -> NodeGroup:
        """Creates an Auto Scaling group, and waits until all its nodes have joined.

        Without `bounds`, the group has room to surge and its automation is suspended. noderoll
        then needs no hold on it. With several `zones` and a launch configuration, it may take more
        launches than the group has nodes.
        """
        low, high = bounds or (0, size + 10)
        ami = register(self.kubelets, replace(image or Image(), boot=0))
        self.kubelets.roles[name] = role
        self.account.create_group(
            name, source, ami, MinSize=low, MaxSize=high, DesiredCapacity=size,
            AvailabilityZones=ZONES[:zones],
            Tags=[{"Key": key, "Value": value} for key, value in (tags or {}).items()],
        )  # fmt: skip
        group = NodeGroup(name, source, ami, self.account, self.fleet, self.kubelets)
        if not bounds:
            group.suspend(*AUTOMATION)
        wait_for(f"the nodes of {name}", lambda: self._has_joined(group))
        self._groups.append(group)
        return group

    def bare_nodes(self, group: str, size: int, role: Role = WORKER_ROLE) -> list[str]:
        """Creates machines that belong to no cloud, waits for their nodes, and returns those."""
        image = register(self.kubelets, Image(boot=0))
        self.kubelets.roles[group] = role
        nodes = [f"{group}-{number}" for number in range(size)]
        for node in nodes:
            self.fleet.launch(Machine(node, group, "rack-1", image, provider_id="", node=node))
        wait_for(f"the nodes of {group}", lambda: set(nodes) <= self._ready_nodes())
        return nodes

    def node_agents(self, nodes: list[str], revision: str) -> NodeAgents:
        agents = NodeAgents(self.kube, self.timers, self.updates, self.cluster.nodes)
        for node in nodes:
            agents.install(node, revision)
        return agents

    def grow(self, group: NodeGroup, size: int) -> None:
        group.update(DesiredCapacity=size)
        wait_for(f"the new nodes of {group.name}", lambda: self._has_joined(group))

    def outdated_group(
        self, name: str, size: int, new: Image | None = None, zones: int = 1
    ) -> NodeGroup:
        group = self.group(name, size, zones=zones)
        group.upgrade(new)
        return group

    def workloads_in(self, namespace: str) -> Workloads:
        """Returns a `Workloads` for another namespace.

        After the test the namespace is emptied but not deleted, because deleting one takes many
        seconds.
        """
        self.kube.create("/api/v1/namespaces", {"metadata": {"name": namespace}}, ignore=[409])
        self.cleanup.callback(self.cluster.delete_workloads, namespace)
        return Workloads(self.cluster, namespace, self.recorder, self.timers)

    def create(self, path: str, name: str, **fields: object) -> str:
        """Creates an object that is deleted after the test, and returns its path."""
        self.kube.create(path, {"metadata": {"name": name}, **fields})
        made = f"{path}/{name}"
        self.cleanup.callback(self.kube.patch, made, {"metadata": {"finalizers": None}}, [404])
        self.cleanup.callback(self.kube.delete, made)
        return made

    def serve(self, answer: Responder, *, tls: bool = False) -> Stub:
        stub = Stub(answer, self.timers.errors, self.cluster.certificate if tls else None)
        self.cleanup.callback(stub.stop)
        return stub

    def rollout(self, *pools: Json, **spec: object) -> Path:
        path = self.folder / "rollout.yaml"
        path.write_text(yaml.safe_dump(rollout.document(list(pools), spec), sort_keys=False))
        return path

    def environment(self, user: str = RUNNERS[0]) -> dict[str, str]:
        """Returns noderoll's environment, which inherits no credential, proxy or configuration."""
        key = self.aws.keys.issue(user)
        return {
            "PATH": os.defpath,
            "HOME": str(self.folder),
            "XDG_CACHE_HOME": str(self._cache),
            "KUBECONFIG": str(self.cluster.kubeconfig(user)),
            "AWS_ENDPOINT_URL": self.aws.url,
            "AWS_ACCESS_KEY_ID": key.id,
            "AWS_SECRET_ACCESS_KEY": key.secret,
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_COLOR": "1",
            **{name: value for name, value in os.environ.items() if name == "RUST_LOG"},
        }

    def end_setup(self) -> None:
        """Takes the baseline snapshot and starts the recorder. The first `start` calls this."""
        if not self._before:
            self._before = self._snapshot()
            self.recorder.start()

    # Actions.

    def start(
        self,
        *args: str | Path,
        user: str = RUNNERS[0],
        env: Mapping[str, str | None] | None = None,
        program: Path = BINARY,
    ) -> Run:
        """Starts noderoll. A variable that is None in `env` is left unset."""
        self.end_setup()
        merged = {**self.environment(user), **(env or {})}
        variables = {key: value for key, value in merged.items() if value is not None}
        self.runs.append(Run(args, variables, self.folder / f"run-{len(self.runs)}", program))
        return self.runs[-1]

    def apply(self, file: Path, *flags: str, user: str = RUNNERS[0]) -> Run:
        return self.start("apply", "-f", file, "--yes", *flags, user=user)

    def apply_until_stalled(self, file: Path, *flags: str, boots: int) -> Run:
        """Starts `apply`, lets `boots` machines boot, and returns once the next boot is held.

        That boot continues at `kubelets.boots.open()`.
        """
        self.kubelets.boots.close(after=boots)
        run = self.apply(file, *flags)
        run.until("a boot is held", lambda: self.kubelets.boots.held)
        run.until("it has read the group again", self.has_reread_groups)
        return run

    def kubectl(self, *args: str, namespaced: bool = True) -> str:
        config = self.cluster.kubeconfig(ADMIN)
        place = ["-n", self.namespace] if namespaced else []
        command = [str(tool("kubectl")), f"--kubeconfig={config}", *place, *args]
        env = {"HOME": str(self.folder)}
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        sys.stderr.write(done.stderr)
        done.check_returncode()
        return done.stdout

    def release_lease(self) -> None:
        """Clears the Lease's holder, so that the next run need not wait for the Lease to expire."""
        self.kube.patch(LEASE, {"spec": {"holderIdentity": None}}, ignore=[404])

    # Queries and assertions.

    def lease_holder(self) -> str | None:
        lease = self.kube.get(LEASE, ignore=[404])
        return lease.get("spec", {}).get("holderIdentity") or None

    def cordoned(self) -> set[str]:
        return {name(node) for node in self.kube.items(NODES) if is_cordoned(node)}

    def writes(self) -> list[KubeRequest | Call]:
        """Returns noderoll's writes to the cluster and to AWS, except those to its Lease."""
        requests = [r for r in self.cluster.audit.requests() if r.resource != "leases"]
        everything: list[KubeRequest | Call] = [*requests, *self.aws.calls]
        return [request for request in everything if request.is_write]

    def has_reread_groups(self) -> bool:
        """Returns whether noderoll has described the groups since its last write to AWS."""
        calls = [c for c in self.aws.calls if c.is_write or c.action == "DescribeAutoScalingGroups"]
        return not calls[-1].is_write and calls[-1].outcome == "ok"

    def clear_request_logs(self) -> None:
        self.cluster.audit.clear()
        self.aws.calls.clear()

    def evictions(self, prefix: str = "") -> list[KubeRequest]:
        """Returns the evictions, granted or not, of pods whose names start with `prefix`."""
        requests = self.cluster.audit.requests()
        return [r for r in requests if r.resource == "pods/eviction" and r.name.startswith(prefix)]

    def evicted(self) -> list[str]:
        return [request.name for request in self.evictions() if request.status < 300]

    def deleted(self) -> list[str]:
        """Returns the names of the pods that were deleted rather than evicted."""
        requests = self.cluster.audit.requests()
        return [r.name for r in requests if (r.verb, r.resource) == ("delete", "pods")]

    def leftovers(self, resized: Mapping[str, int] | None = None) -> list[str]:
        assert self._before, "nothing has run yet"
        found = leftovers(self._before, self._snapshot(), resized or {})
        pods = self.kube.items(f"{PODS}?labelSelector={UPDATE_POD}")
        return [*found, *(f"pod {name(pod)} is still there" for pod in pods)]

    def assert_clean(self, launches: int, resized: Mapping[str, int] | None = None) -> None:
        """Asserts no recorded violation, exactly `launches` launches, and nothing left behind."""
        problems = self.recorder.violations() + self.leftovers(resized)
        if self.recorder.launches() != launches:
            problems.append(f"{self.recorder.launches()} launches, not {launches}")
        assert not problems, "\n".join(problems)

    def assert_rolled(self, launches: int, resized: Mapping[str, int] | None = None) -> None:
        """Asserts the same as `assert_clean`, and that no group has an outdated machine."""
        self.assert_clean(launches, resized)
        outdated = [machine.node for group in self._groups for machine in group.outdated()]
        assert not outdated, f"still outdated: {outdated}"

    def report(self) -> dict[str, str]:
        """Returns the sections that pytest shows when a test fails, by title."""
        writes = [call for call in self.aws.calls if call.is_write]
        history = self.recorder.history
        return {
            "noderoll": "\n".join(run.transcript() for run in self.runs),
            "AWS writes": "\n".join(f"{json.dumps(c.params)}: {c.outcome}" for c in writes),
            "AWS rejections": " ".join(self.aws.rejections),
            "machines": "\n".join(
                f"{event.machine.node} {event.machine.id} {event.kind}" for event in history
            ),
        }

    def _has_joined(self, group: NodeGroup) -> bool:
        return {machine.node for machine in group.machines()} <= self._ready_nodes() and all(
            instance["LifecycleState"] == "InService" for instance in group.describe()["Instances"]
        )

    def _ready_nodes(self) -> set[str]:
        self.cluster.check()
        return {name(node) for node in self.cluster.nodes.all() if _is_initialised(node)}

    def _snapshot(self) -> Snapshot:
        return Snapshot.take(self.kube, self.account, self.fleet)


def _is_initialised(node: Json) -> bool:
    taints = {taint["key"] for taint in node["spec"].get("taints", [])}
    return is_ready(node) and "node.kubernetes.io/not-ready" not in taints
