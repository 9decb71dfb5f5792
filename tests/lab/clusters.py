"""Several real control planes with one mock AWS account, for the tests of a fleet."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import yaml

from lab import rollout
from lab.aws.groups import AwsBehaviour
from lab.aws.node_group import NodeGroup, register
from lab.control_plane import RUNNERS, STATE, ControlPlane
from lab.harness import Lab
from lab.infra import SharedInfra
from lab.kube import Json, is_ready
from lab.machines import Fleet, Image, Machine, State
from lab.runs import Run
from lab.waiting import wait_for

# The launch template that all groups share.
TEMPLATE = "shared"
# Each cluster has one Auto Scaling group, which is named like its context.
OWN_GROUP: Json = {
    "pools": [{"name": "workers", "provider": {"config": {"groups": ["{{context}}"]}}}]
}


class _Machines(Fleet):
    """Hands each machine to the cluster that its group is named after."""

    def __init__(self, labs: Mapping[str, Lab]) -> None:
        super().__init__()
        self._labs = labs

    def launch(self, machine: Machine) -> None:
        self.machines.append(machine)
        self._labs[machine.group].fleet.launch(machine)

    def advance(self, machine: Machine, state: State) -> None:
        self._labs[machine.group].fleet.advance(machine, state)


class Clusters:
    """The first of `names` is the test's own lab. The others get a control plane each."""

    def __init__(
        self, lab: Lab, infra: SharedInfra, names: Sequence[str], stack: ExitStack
    ) -> None:
        self.first = lab
        self.labs = {names[0]: lab}
        self.groups: dict[str, NodeGroup] = {}
        for name in names[1:]:
            (lab.folder / name).mkdir()
            plane = ControlPlane(lab.folder / name)
            stack.callback(plane.stop)
            plane.start()
            self.labs[name] = Lab(replace(infra, cluster=plane), lab.folder / name)
            self.labs[name].kubelets.images = lab.kubelets.images
            stack.callback(self._close, self.labs[name])
        lab.aws.reset(AwsBehaviour(_Machines(self.labs), lab.timers))
        self.kubeconfig = self.write_kubeconfig({name: name for name in names})

    def __getitem__(self, name: str) -> Lab:
        return self.labs[name]

    def populate(self, size: int) -> None:
        """Gives each cluster so many nodes, and a Deployment with a PodDisruptionBudget."""
        for name, lab in self.labs.items():
            self.groups[name] = lab.group(name, size)
            lab.workloads.deployment("web", 2, max_unavailable=1)

    def upgrade(self, image: Image | None = None) -> None:
        """Moves each group's own launch template to a new image."""
        for group in self.groups.values():
            group.upgrade(image)

    def publish(self, image: Image | None = None) -> str:
        """Adds a version to the shared launch template, and returns its image."""
        account, ami = self.first.account, register(self.first.kubelets, image or Image())
        if TEMPLATE in str(account.ec2.describe_launch_templates()):
            account.add_version(TEMPLATE, ami)
        else:
            data = {"ImageId": ami, "InstanceType": "m5.large"}
            account.ec2.create_launch_template(LaunchTemplateName=TEMPLATE, LaunchTemplateData=data)
        return ami

    def images(self, name: str) -> set[str]:
        return {machine.image for machine in self.groups[name].machines()}

    def write_kubeconfig(self, clusters: Mapping[str, str]) -> Path:
        """Returns a kubeconfig that has a context for each key, which leads to that cluster."""
        config: Json = {"contexts": [], "clusters": [], "users": []}
        for context, name in clusters.items():
            own = json.loads(self.labs[name].cluster.kubeconfig(RUNNERS[0]).read_text())
            both = {"cluster": context, "user": context}
            config["contexts"].append({"name": context, "context": both})
            for kind in ("clusters", "users"):
                config[kind].append(own[kind][0] | {"name": context})
        path = self.first.folder / f"kubeconfig-{'-'.join(clusters)}"
        path.write_text(json.dumps(config))
        return path

    def file(self, *waves: Json, **pool: object) -> Path:
        """Writes a fleet file, and the rollout file with one pool that it names."""
        self.first.rollout(rollout.pool("workers", {"groups": ["overridden"]}) | pool)
        return fleet_file(self.first.folder, *waves)

    def start(self, command: str, file: Path, *flags: str | Path, **env: str | None) -> Run:
        for lab in self.labs.values():
            lab.end_setup()
        variables = {"KUBECONFIG": str(self.kubeconfig), **env}
        return self.first.start(command, "-f", file, *flags, env=variables)

    def apply(self, file: Path, *flags: str) -> Run:
        return self.start("apply", file, "--yes", *flags)

    def crash_workload(self, name: str) -> None:
        """Crashes that cluster's Deployment, and waits until none of its pods is ready."""
        lab = self.labs[name]
        for pod in lab.workloads.pods("web"):
            lab.containers.crash(pod)
        wait_for("the pods are down", lambda: not any(map(is_ready, lab.workloads.pods("web"))))

    def states(self, file: Path) -> dict[str, str]:
        """Returns each cluster's state as `status` shows it, without cloud credentials."""
        run = self.start("status", file, "-o", "json", AWS_ACCESS_KEY_ID=None).expect(0)
        waves = json.loads(run.stdout)["waves"]
        return {it["name"]: it["state"] for wave in waves for it in wave["clusters"]}

    def stage(self, name: str) -> Json:
        path = f"/api/v1/{STATE}/configmaps/noderoll-{rollout.NAME}.orders"
        stored = self.labs[name].kube.get(path, ignore=[404]).get("data", {}).values()
        return dict(json.loads(next(iter(stored), "{}")).get("fleet", {}).get("stage", {}))

    def is_untouched(self, name: str) -> bool:
        """Returns whether noderoll has written nothing to the cluster or to its group."""
        requests = self.labs[name].cluster.audit.requests()
        calls = [it for it in self.first.aws.calls if name in it.params.values()]
        return not any(it.is_write for it in requests) and not any(it.is_write for it in calls)

    def assert_clean(self, launches: Mapping[str, int]) -> None:
        for name, count in launches.items():
            self.labs[name].assert_clean(count)

    def _close(self, lab: Lab) -> None:
        for run in self.first.runs:
            run.kill()
        lab.close()


def fleet_file(folder: Path, *waves: Json) -> Path:
    """Writes a fleet file whose clusters use the `rollout.yaml` in the same folder."""
    header = {"apiVersion": "noderoll.dev/v1", "kind": "Fleet", "metadata": {"name": "monthly"}}
    spec = {"rollout": "rollout.yaml", "waves": list(waves)}
    path = folder / "fleet.yaml"
    path.write_text(yaml.safe_dump(header | {"spec": spec}, sort_keys=False))
    return path


def wave(name: str, *contexts: str | Json, **settings: object) -> Json:
    entries = [{"context": it} if isinstance(it, str) else it for it in contexts]
    return {"name": name, "clusters": [{"overrides": OWN_GROUP} | it for it in entries], **settings}
