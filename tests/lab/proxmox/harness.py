"""Sets up Proxmox for one test, and reports its state after a rollout."""

import re
import shutil

import yaml

from lab import rollout
from lab.harness import Lab
from lab.kube import Json, is_ready, name
from lab.kubelets import WORKER_ROLE
from lab.machines import Image
from lab.proxmox.access import Access
from lab.proxmox.guests import Guests
from lab.proxmox.server import ROOT, Api
from lab.proxmox.tasks import Tasks
from lab.runs import REPOSITORY, Run
from lab.waiting import wait_for

EXAMPLE = REPOSITORY / "examples/proxmox"
POOL, TEMPLATE = "workers", 9001
OLD, NEW = "k8s-v1", "k8s-v2"


class Proxmox:
    """Runs examples/proxmox. Its user has only the privileges that the example's README lists."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self.access, self.guests, self.tasks = Access(), Guests(lab.fleet), Tasks(lab.timers)
        self.api = Api(self.access, self.guests, self.tasks)
        self.document: Json = yaml.safe_load((EXAMPLE / "rollout.yaml").read_text())
        self.document["metadata"]["name"] = rollout.NAME
        self.document["spec"]["pools"][0] |= {"settle": "0s", "listingLag": "0s"}
        self._url = lab.serve(self.api.answer, tls=True).url + ROOT
        shutil.copy(EXAMPLE / "plugin.wasm", lab.folder)
        shutil.copy(lab.cluster.certificate[0], lab.folder / "pve-root-ca.pem")
        self.access.privileges = _documented_privileges()
        lab.kubelets.roles[POOL] = WORKER_ROLE
        lab.kubelets.images.update({OLD: Image(boot=0), NEW: Image()})
        self.guests.pools.add(POOL)
        self.guests.create(TEMPLATE - 1, POOL, OLD, name=OLD, template=1)
        self.guests.create(TEMPLATE, POOL, NEW, name=NEW, template=1)

    def outdated_vms(self, size: int) -> None:
        """Creates VMs with the old image, and waits until all their nodes have joined."""
        names = [f"old-{number}" for number in range(size)]
        for vm in names:
            vmid = self.guests.next_vmid()
            self.guests.create(vmid, POOL, OLD, name=vm, description=f"Cloned from {OLD}")
            list(self.guests.start(vmid))
        wait_for("the nodes of the pool", lambda: set(names) <= self._ready_nodes())

    def noderoll(self, *args: str) -> Run:
        file = self._lab.folder / "rollout.yaml"
        file.write_text(yaml.safe_dump(self.document))
        env = {"PROXMOX_URL": self._url, "PROXMOX_PASSWORD": self.access.password}
        return self._lab.start(*args, "-f", file, env=env)

    def images(self) -> list[str]:
        """Returns the image of each non-template VM, even one outside the pool or half cloned."""
        vms = sorted(self.guests.vms.items())
        return [vm.image for _, vm in vms if not vm.config.get("template")]

    def outcomes(self, kind: str) -> list[str | None]:
        return [task.exitstatus for task in self.tasks.by_upid.values() if task.type == kind]

    def _ready_nodes(self) -> set[str]:
        nodes = self._lab.cluster.nodes.all()
        return {name(node) for node in nodes if is_ready(node) and not node["spec"].get("taints")}


def _documented_privileges() -> dict[str, set[str]]:
    rows = re.findall(r"^\| `(/.+?)` \|(.+)\|$", (EXAMPLE / "README.md").read_text(), re.MULTILINE)
    return {path: set(re.findall(r"`(.+?)`", privileges)) for path, privileges in rows}
