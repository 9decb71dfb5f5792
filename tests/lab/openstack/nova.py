"""Nova's servers. One becomes a machine of the fleet when it has been built."""

import base64
import time
import uuid
from collections import deque
from dataclasses import dataclass, field
from threading import RLock
from typing import Literal

from lab.kube import Json
from lab.machines import Fleet, Machine, State
from lab.openstack import NETWORK, ZONES, OpenStackError
from lab.waiting import Timers

FLAVORS = {"1": "m1.tiny", "2": "m1.small", "3": "m1.medium", "4": "m1.large"}
BUILD_TIME = 0.3
NO_HOST = "No valid host was found. There are not enough hosts available."
# The fields of a new server, each with the microversion that has added it.
_FIELDS = {
    "name": 1,
    "imageRef": 1,
    "flavorRef": 1,
    "adminPass": 1,
    "metadata": 1,
    "networks": 1,
    "availability_zone": 1,
    "config_drive": 1,
    "key_name": 1,
    "block_device_mapping_v2": 1,
    "min_count": 1,
    "max_count": 1,
    "security_groups": 1,
    "user_data": 1,
    "description": 19,
    "tags": 52,
}
_DEVICE_FIELDS = {
    "source_type": 1,
    "uuid": 1,
    "destination_type": 1,
    "boot_index": 1,
    "volume_size": 1,
    "delete_on_termination": 1,
    "volume_type": 67,
}

# How a build can go wrong.
Outcome = Literal["no host", "vanishes"]


@dataclass
class Server:
    request: Json
    image: str
    group: str | None
    # The mapping of the volume that it boots from.
    volume: Json | None
    listed_at: float
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    status: str = "BUILD"
    task_state: str | None = "scheduling"
    locked: bool = False
    is_in_down_cell: bool = False
    machine: Machine | None = None

    @property
    def user_data(self) -> str:
        return base64.b64decode(self.request.get("user_data", "")).decode()

    def describe(self, version: int) -> Json:
        flavor = self.request["flavorRef"]
        kept = self.volume and {
            "delete_on_termination": self.volume.get("delete_on_termination", False)
        }
        shown = {
            "id": self.id,
            "name": self.request["name"],
            "status": self.status,
            "metadata": self.request.get("metadata", {}),
            "image": "" if self.volume else {"id": self.image, "links": []},
            "flavor": {"original_name": FLAVORS[flavor]} if version >= 47 else {"id": flavor},
            "OS-EXT-STS:task_state": self.task_state,
            "OS-EXT-AZ:availability_zone": self.machine.zone if self.machine else "",
            # An administrator's credentials get this back.
            "OS-EXT-SRV-ATTR:user_data": self.request.get("user_data"),
            "os-extended-volumes:volumes_attached": [{"id": f"v-{self.id}", **kept}]
            if kept
            else [],
        }
        shown |= {"locked": self.locked} if version >= 9 else {}
        return shown | (
            {"fault": {"code": 500, "message": NO_HOST}} if self.status == "ERROR" else {}
        )


class Nova:
    def __init__(self, fleet: Fleet, timers: Timers, images: dict[str, str]) -> None:
        self.lock = RLock()
        # Deleted servers stay, as they do in Nova's database.
        self.servers: list[Server] = []
        self.groups: dict[str, str] = {}
        self.quota = 20
        # So many deletions are accepted, and then leave their server in ERROR.
        self.failed_deletions = 0
        # How long a new server is missing from listings.
        self.lag = 0.0
        # How the next builds go wrong.
        self.outcomes: deque[Outcome] = deque()
        self._fleet, self._timers, self._images = fleet, timers, images

    def existing(self) -> list[Server]:
        return [server for server in self.servers if server.status != "DELETED"]

    def listed(self, version: int, has_parameters: bool) -> list[Json]:
        """Servers in a cell that is down are left out, except from a plain listing since 2.69."""
        servers = [it for it in reversed(self.servers) if it.listed_at <= time.time()]
        partial: list[Json] = [
            {"id": it.id, "status": "UNKNOWN", "links": []}
            for it in servers
            if it.is_in_down_cell and version >= 69 and not has_parameters
        ]
        return partial + [it.describe(version) for it in servers if not it.is_in_down_cell]

    def get(self, server_id: str) -> Server:
        for server in self.existing():
            if server.id == server_id:
                return server
        raise OpenStackError(404, f"Instance {server_id} could not be found.")

    def create(self, body: Json, version: int) -> Server:
        """Names need not be unique, and nothing stops a repeated request."""
        request = body["server"]
        hints = body.get("os:scheduler_hints") or body.get("OS-SCH-HNT:scheduler_hints") or {}
        volume = next(iter(request.get("block_device_mapping_v2", [])), None)
        image = volume["uuid"] if volume else request.get("imageRef")
        _check_fields(request, _FIELDS, version)
        _check_fields(volume or {}, _DEVICE_FIELDS, version)
        for is_valid, message in [
            (request.get("networks") == [{"uuid": NETWORK}], "Network could not be found."),
            (image in self._images, f"Image {image} could not be found."),
            (request["flavorRef"] in FLAVORS, "Flavor could not be found."),
            (request.get("availability_zone", ZONES[0]) in ZONES, "The zone is not available"),
            (hints.get("group") in [None, *self.groups], "Instance group could not be found."),
        ]:
            if not is_valid:
                raise OpenStackError(400, message)
        if len(self.existing()) >= self.quota:
            raise OpenStackError(403, "Quota exceeded for instances: Requested 1")
        server = Server(request, image, hints.get("group"), volume, time.time() + self.lag)
        self.servers.append(server)
        outcome = self.outcomes.popleft() if self.outcomes else None
        self._timers.after(BUILD_TIME, lambda: self._build(server, outcome))
        return server

    def delete(self, server_id: str) -> None:
        server = self.get(server_id)
        if server.locked:
            raise OpenStackError(409, f"Instance {server_id} is locked")
        server.task_state = "deleting"
        if self.failed_deletions > 0:
            self.failed_deletions -= 1
            self._timers.after(3, lambda: vars(server).update(task_state=None, status="ERROR"))
            return
        if server.machine:
            self._fleet.advance(server.machine, State.TERMINATING)
        self._timers.after(BUILD_TIME, lambda: self._destroy(server))

    def _build(self, server: Server, outcome: Outcome | None) -> None:
        with self.lock:
            if server.task_state != "scheduling":
                return
            server.task_state = None
            server.status = {None: "ACTIVE", "no host": "ERROR", "vanishes": "DELETED"}[outcome]
            if outcome is None:
                request = server.request
                pool = request.get("metadata", {}).get("pool") or self.groups.get(
                    server.group or "", ""
                )
                zone, image = request.get("availability_zone", ZONES[0]), self._images[server.image]
                server.machine = Machine(
                    server.id, pool, zone, image, f"openstack:///{server.id}", request["name"]
                )
                server.machine.system_uuid = server.id
                self._fleet.launch(server.machine)

    def _destroy(self, server: Server) -> None:
        with self.lock:
            server.status, server.task_state = "DELETED", None
            if server.machine:
                self._fleet.advance(server.machine, State.GONE)


def _check_fields(given: Json, known: dict[str, int], version: int) -> None:
    for key, value in given.items():
        if known.get(key, 1000) > version:
            raise OpenStackError(
                400, f"Additional properties are not allowed ('{key}' was unexpected)"
            )
        if value is None:
            raise OpenStackError(400, f"Invalid input for field/attribute {key}. Value: None.")
