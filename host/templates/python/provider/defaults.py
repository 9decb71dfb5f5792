"""What a provider answers for the functions that it has no use for. wit/deps describes each."""

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports.provider import Bounds, Finding, Pool, Resolution
from wit_world.imports.types import Error, ErrorKind, Operation, Progress

import noderoll


def unsupported(function: str) -> Err[Error]:
    return noderoll.error(ErrorKind.UNSUPPORTED, f"this plugin does not support {function}")


class ProviderDefaults(exports.Provider):
    def preflight(self, pool: Pool) -> list[Finding]:
        return []

    def resolve(self, pool: Pool) -> Resolution:
        raise unsupported("resolve")

    def update_instance(self, pool: Pool, group: str, instance: str, op: Operation) -> Progress:
        raise unsupported("update-instance")

    def set_serving(
        self, pool: Pool, group: str, instance: str, serving: bool, op: Operation
    ) -> Progress:
        raise unsupported("set-serving")

    def template_of(self, pool: Pool, group: str, instance: str | None) -> str | None:
        raise unsupported("template-of")

    def update_group(self, pool: Pool, group: str, op: Operation) -> Progress:
        raise unsupported("update-group")

    def set_bounds(self, pool: Pool, group: str, bounds: Bounds, op: Operation) -> Progress:
        raise unsupported("set-bounds")

    def create_group(
        self, pool: Pool, like: str | None, undo: str | None, op: Operation
    ) -> Progress:
        raise unsupported("create-group")

    def delete_group(self, pool: Pool, group: str, op: Operation) -> Progress:
        raise unsupported("delete-group")

    def hold(self, pool: Pool, group: str, room: Bounds, op: Operation) -> Progress:
        raise unsupported("hold")

    def release(self, pool: Pool, group: str, undo: str | None, op: Operation) -> Progress:
        raise unsupported("release")
