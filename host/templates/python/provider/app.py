"""A provider speaks to a cloud. This one is for the practice cloud of `noderoll demo`.

Import every module at the top: a built plugin has no files from which to load one later.
"""

import json

from wit_world import exports
from wit_world.exports.provider import (
    Bounds,
    Finding,
    Group,
    Instance,
    NodeRef_ProviderId,
    Pool,
    State,
)
from wit_world.imports.types import ErrorKind, Operation, Progress, Progress_Done

import noderoll
from defaults import ProviderDefaults
from noderoll import Json

ENDPOINT = "sim"
STATES = {"starting": State.STARTING, "running": State.RUNNING, "leaving": State.LEAVING}
SCHEMA = noderoll.schema(
    groups={"type": "array", "items": {"type": "string"}, "description": "The pool's groups."},
)


class About(exports.About):
    def describe(self) -> str:
        return json.dumps(
            {
                "name": "__NAME__",
                "version": "0.1.0",
                "summary": "Groups of the practice cloud",
                "configSchema": SCHEMA,
            }
        )

    def needs(self, usage: str) -> str:
        if not noderoll.checked_config(usage, SCHEMA)["groups"]:
            raise noderoll.invalid_config("groups", "name at least one group")
        writes = ["PATCH /groups/*", "DELETE /groups/*/instances/*"]
        return json.dumps({"grants": {ENDPOINT: {"read": ["GET /groups/*"], "write": writes}}})


class Provider(ProviderDefaults):
    def list_groups(self, pool: Pool) -> list[Group]:
        """The whole pool or an error, never a part of it."""
        return [as_group(read(name)) for name in noderoll.parse(pool.config)["groups"]]

    def resize(self, pool: Pool, group: str, expected: int, size: int, op: Operation) -> Progress:
        # The API has no precondition, so look first.
        found = read(group)
        if found["size"] != expected:
            message = f"{group} has size {found['size']}, not {expected}"
            raise noderoll.error(ErrorKind.CONFLICT, message)
        live = sum(machine["state"] != "leaving" for machine in found["instances"])
        if size < expected and size < live:
            message = f"at size {size}, {group} would remove one of its {live} instances"
            raise noderoll.error(ErrorKind.CONFLICT, message)
        return write("PATCH", noderoll.path("groups", group), {"size": size})

    def remove_instance(
        self, pool: Pool, group: str, instance: str, shrink: bool, op: Operation
    ) -> Progress:
        # One that is gone or leaving gives 404, which becomes the not-found that noderoll expects.
        path = noderoll.path("groups", group, "instances", instance)
        return write("DELETE", f"{path}?shrink={json.dumps(shrink)}")


def read(group: str) -> Json:
    return noderoll.parse(noderoll.send(ENDPOINT, "GET", noderoll.path("groups", group)).decode())


def write(method: str, path: str, body: Json | None = None) -> Progress:
    # The cloud answers 400 to a size outside the bounds, having changed nothing.
    noderoll.send(ENDPOINT, method, path, body, kinds={400: ErrorKind.CONFLICT})
    return Progress_Done()


def as_group(group: Json) -> Group:
    failure = group.get("lastFailure")
    return Group(
        id=group["name"],
        size=group["size"],
        bounds=Bounds(group["min"], group["max"]),
        autoscaling=None,
        template=group["image"],
        stamp=None,
        can=["resize"],
        instances=[as_instance(machine, group["image"]) for machine in group["instances"]],
        findings=[launch_failed(failure)] if failure else [],
        extra="",
    )


def as_instance(machine: Json, image: str) -> Instance:
    return Instance(
        id=machine["id"],
        node=NodeRef_ProviderId(f"sim://{machine['id']}"),
        zone=machine["zone"],
        state=STATES[machine["state"]],
        outdated=None if machine["image"] == image else f"image {machine['image']}, not {image}",
        blocked=None,
        extra="",
    )


def launch_failed(failure: Json) -> Finding:
    """Stops noderoll from waiting for a machine that will not come."""
    return Finding(
        code="launch-failed",
        blocking=False,
        message=failure["message"],
        remedy=None,
        at_ms=failure["atMs"],
        stray=None,
        extra="",
    )
