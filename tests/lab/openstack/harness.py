"""Sets up OpenStack for one test, with the credentials that a user would have."""

import secrets
import uuid
from pathlib import Path

import yaml

from lab import rollout
from lab.harness import Lab
from lab.kube import Json, is_ready, name
from lab.kubelets import WORKER_ROLE
from lab.machines import Image
from lab.openstack import NETWORK, REGION, ZONES
from lab.openstack.keystone import PROJECT_NAME, USER, Keystone
from lab.openstack.nova import Nova, Server
from lab.openstack.server import Api
from lab.runs import REPOSITORY, Run
from lab.waiting import wait_for

POOL = "workers"
OLD, NEW = "k8s-v1.33", "k8s-v1.34"
IMAGES = {str(uuid.uuid5(uuid.NAMESPACE_DNS, image)): image for image in (OLD, NEW)}
IMAGE_IDS = {image: key for key, image in IMAGES.items()}


class OpenStack:
    """Runs examples/openstack.yaml."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self.keystone, self.nova = Keystone(), Nova(lab.fleet, lab.timers, IMAGES)
        self.api = Api(self.keystone, self.nova, IMAGES)
        self.api.url = lab.serve(self.api.answer, tls=True).url
        self.join_token = f"abcdef.{secrets.token_hex(8)}"
        self.env = {"JOIN_TOKEN": self.join_token}
        self.spec: Json = yaml.safe_load((REPOSITORY / "examples/openstack.yaml").read_text())[
            "spec"
        ]
        self.pool: Json = self.spec["pools"][0]
        self.pool |= {"settle": "0s", "readyTimeout": "60s"}
        self.config: Json = self.pool["provider"]["config"]
        self.config["networks"] = [NETWORK]
        lab.kubelets.roles.update({POOL: WORKER_ROLE, "db": WORKER_ROLE})
        lab.kubelets.images.update({OLD: Image(boot=0), NEW: Image()})
        auth = {"auth_url": f"{self.api.url}/identity", "username": USER}
        auth |= {
            "project_name": PROJECT_NAME,
            "user_domain_name": "Default",
            "project_domain_id": "default",
        }
        ca_file = str(lab.cluster.certificate[0])
        self.cloud: Json = {"auth": auth, "region_name": REGION, "cacert": ca_file}
        self.write("clouds", {"prod": self.cloud, "dev": {}})
        self.write("secure", {"prod": {"auth": {"password": self.keystone.password}}})

    def write(self, stem: str, clouds: Json) -> Path:
        path = self._lab.folder / f".config/openstack/{stem}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(yaml.safe_dump({"clouds": clouds}))
        return path

    def old_servers(self, count: int, pool: str = POOL, **fields: object) -> list[Server]:
        """Creates servers with the old image in each zone in turn, and waits for their nodes."""
        names = [f"{pool}-old-{number}" for number in range(count)]
        common: Json = {"imageRef": IMAGE_IDS[OLD], "flavorRef": "4"}
        common["networks"] = [{"uuid": NETWORK}]
        common |= {"metadata": {"cluster": "prod", "pool": pool}, **fields}
        with self.nova.lock:
            made = [
                self.nova.create({"server": {"name": it, "availability_zone": zone, **common}}, 1)
                for it, zone in zip(names, ZONES * count, strict=False)
            ]
        self.await_nodes(names)
        return made

    def await_nodes(self, names: list[str]) -> None:
        def ready() -> set[str]:
            nodes = self._lab.cluster.nodes.all()
            return {name(it) for it in nodes if is_ready(it) and not it["spec"].get("taints")}

        wait_for("the servers' nodes", lambda: set(names) <= ready())

    def noderoll(self, *args: str | Path, **env: str) -> Run:
        file = self._lab.folder / "rollout.yaml"
        file.write_text(
            yaml.safe_dump(rollout.document(self.spec["pools"], {"plugins": self.spec["plugins"]}))
        )
        return self._lab.start(*args, "-f", file, env=self.env | env)

    def images(self) -> list[str]:
        return sorted(IMAGES[server.image] for server in self.nova.existing())
