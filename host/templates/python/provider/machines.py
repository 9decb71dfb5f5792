"""The three functions of a cloud of plain machines, and how its machines compare with a target."""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from wit_world.exports.provider import Bounds, Finding, Group, Instance, NodeRef, State

from noderoll import Json

# A name that noderoll has given ends with the fingerprint of a target, and then its request.
_OWN_NAME = re.compile(r".*-([0-9a-f]{6})-[0-9a-f]{10,}")


@dataclass(kw_only=True)
class Machine:
    # An ID that the cloud never uses again.
    id: str
    # The name that it was created with.
    name: str
    node: NodeRef
    state: State
    # The fields of the target that the cloud reports for it.
    made_from: Json = field(default_factory=dict)
    # Its zone, if `create` can choose one.
    zone: str | None = None
    # Why its state is FAILED.
    failure: str | None = None
    # Why the cloud would refuse to delete it now.
    blocked: str | None = None


@dataclass
class NewMachine:
    # A valid host name, which no other machine has.
    name: str
    zone: str | None
    target: Json
    # The memo of the last `Again` that `create` returned for this machine.
    memo: Any


@dataclass
class Again:
    """Asks for another call after so many seconds."""

    reason: str
    seconds: float = 1
    # For `create`: up to 1 KiB of JSON. Return one before the first request of a creation in
    # several steps. `create` is then called until it returns an ID, so it must look first.
    memo: Any = None


class Cloud(ABC):
    # Whether `list` can miss a machine when another is deleted meanwhile, as it can with
    # numbered pages. The pool is then listed twice.
    pages_shift = True

    def __init__(self, config: Json) -> None:
        self.config = config

    @abstractmethod
    def list(self) -> Sequence[Machine]:
        """Returns every machine of the pool, in any state, and no other."""

    @abstractmethod
    def create(self, new: NewMachine) -> str | Again:
        """Asks for one machine that `list` will find, and returns its ID."""

    @abstractmethod
    def delete(self, machine: Machine) -> Again | None:
        """Deletes a machine that `list` has just returned."""

    def pin(self, target: Json) -> Json:
        """Replaces the target's aliases with what `list` reports. It is called once in a run."""
        return target


def fingerprint(target: Json) -> str:
    """A hash of the target. Machines bear it, so it must never change."""
    return hashlib.sha256(json.dumps(_fields(target), sort_keys=True).encode()).hexdigest()[:6]


def size(machines: Sequence[Machine]) -> int:
    return sum(machine.state != State.LEAVING for machine in machines)


def difference(machine: Machine, target: Json) -> str | None:
    """A field that the cloud does not report is compared by the fingerprint in the name."""
    for key, wanted in _fields(target).items():
        if (own := machine.made_from.get(key)) not in (None, wanted):
            return f"{key} {own!s:.80}, not {wanted!s:.80}"
    named, unknown = _OWN_NAME.fullmatch(machine.name), _unreported(machine, target)
    if named and named[1] != fingerprint(target):
        return f"made for a target with another {unknown}" if unknown else "made for another target"
    return None


def target_of(machine: Machine, target: Json) -> Json | None:
    """Returns a target that would make the machine again, if that can be known."""
    own = target | {
        key: value for key, value in _fields(machine.made_from).items() if key in target
    }
    return None if difference(machine, own) else own


def as_group(name: str, target: Json, machines: Sequence[Machine]) -> Group:
    failed = [
        _finding("launch-failed", f"{it.name} has failed: {it.failure}", {"instance": it.id})
        for it in machines
        if it.state == State.FAILED
    ]
    return Group(
        id=name,
        size=size(machines),
        bounds=Bounds(0, None),
        autoscaling=None,
        template=fingerprint(target),
        stamp=None,
        can=["resize", "launch"],
        instances=[
            Instance(it.id, it.node, it.zone, it.state, difference(it, target), it.blocked, "")
            for it in machines
        ],
        findings=failed,
        extra="",
    )


def not_compared(target: Json, machines: Sequence[Machine]) -> list[Finding]:
    """Warns of machines that count as current only because some fields are not known."""
    others = [it for it in machines if not (_OWN_NAME.fullmatch(it.name) or difference(it, target))]
    unknown = [fields for it in others if (fields := _unreported(it, target))]
    if not unknown:
        return []
    message = (
        f"the cloud does not report the {unknown[0]} of {len(unknown)} of the machines, which "
        "noderoll has not made; if that has changed, run `apply --force`"
    )
    return [_finding("not-compared", message, {"evenIfCurrent": True})]


def no_machines() -> Finding:
    """An empty pool without a `size` has most likely been selected wrongly."""
    message = "the provider's config selects no machine: check it, or give a new pool a `size`"
    return replace(_finding("no-machines", message, {"evenIfCurrent": True}), blocking=True)


def _finding(code: str, message: str, extra: Json) -> Finding:
    return Finding(code, False, message, None, None, None, json.dumps(extra))


def _fields(target: Json) -> Json:
    return {key: value for key, value in target.items() if value is not None}


def _unreported(machine: Machine, target: Json) -> str:
    return " or ".join(key for key in _fields(target) if machine.made_from.get(key) is None)
