"""A provider for noderoll's practice cloud. Change the requests to suit yours.

Import every module at the top: a built plugin has no files from which to load one later.
"""

import json

from wit_world import exports
from wit_world.exports.provider import NodeRef_ProviderId, State

import noderoll
from growth import CloudLauncher, CloudProvider
from machines import Cloud, Machine, NewMachine
from noderoll import Json

# The host knows this endpoint's URL and credentials, and the plugin does not.
ENDPOINT = "sim"
CONFIG = noderoll.schema(
    pool={"type": "string", "description": "The pool that the servers are in."}
)
TARGET = noderoll.schema(image={"type": "string", "description": "The name of an image."})
STATES = {"running": State.RUNNING, "leaving": State.LEAVING}


class Practice(Cloud):
    def list(self) -> list[Machine]:
        """Every server of the pool, or an error. Never a part of them."""
        path = "/servers" + noderoll.query(pool=self.config["pool"])
        return [machine(server) for server in json.loads(noderoll.send(ENDPOINT, "GET", path))]

    def create(self, new: NewMachine) -> str:
        body = {"name": new.name, "pool": self.config["pool"], "zone": new.zone, **new.target}
        return str(json.loads(noderoll.send(ENDPOINT, "POST", "/servers", body))["id"])

    def delete(self, machine: Machine) -> None:
        noderoll.send(ENDPOINT, "DELETE", noderoll.path("servers", machine.id))


def machine(server: Json) -> Machine:
    return Machine(
        id=server["id"],
        name=server["name"],
        node=NodeRef_ProviderId(f"sim://{server['id']}"),
        zone=server["zone"],
        state=STATES.get(server["state"], State.STARTING),
        made_from={"image": server["image"]},
    )


class About(exports.About):
    def describe(self) -> str:
        about = {"name": "__NAME__", "version": "0.1.0", "summary": "Servers of the practice cloud"}
        return json.dumps(about | {"configSchema": CONFIG, "targetSchema": TARGET})

    def needs(self, usage: str) -> str:
        noderoll.checked_config(usage, CONFIG)
        noderoll.check_target(usage, TARGET)
        writes = ["POST /servers", "DELETE /servers/*"]
        return noderoll.needs({ENDPOINT: {"read": ["GET /servers"], "write": writes}})


class Provider(CloudProvider):
    cloud = Practice


class Launcher(CloudLauncher):
    cloud = Practice
