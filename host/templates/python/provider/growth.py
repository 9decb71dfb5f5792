"""The contract's provider and launcher, on top of a `Cloud`.

Machines are created one at a time, and each at most once, whatever replies are lost.
"""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import launcher
from wit_world.exports.provider import Finding, Group, Pool, Resolution, State
from wit_world.imports.types import (
    Error,
    ErrorKind,
    Operation,
    Pending,
    Progress,
    Progress_Done,
    Progress_Pending,
    Wait,
)

import machines
import noderoll
from defaults import ProviderDefaults, unsupported
from machines import Again, Cloud, Machine, NewMachine
from noderoll import Json

# So that their IDs fit in the memo. The host asks for the rest afterwards.
MAX_PER_LAUNCH = 16
# How often a creation that meets a conflict is tried again under its name.
MAX_CONFLICTS = 12
# How many listings may show no sign of an accepted deletion before it is sent again.
LISTINGS_BEFORE_RETRY = 5
_MAY_PASS = (ErrorKind.CONFLICT, ErrorKind.NO_CAPACITY, ErrorKind.THROTTLED)


class _Pool:
    def __init__(self, cloud: type[Cloud], pool: Pool) -> None:
        if pool.target is None:
            raise noderoll.invalid_pool("target", "say what the pool's machines are made from")
        self.name, self.target = pool.name, noderoll.parse(pool.target)
        self.cloud = cloud(noderoll.parse(pool.config))

    def machines(self) -> list[Machine]:
        """Lists each machine once: pages may shift while they are read."""
        return [*{machine.id: machine for machine in self.cloud.list()}.values()]

    def complete(self) -> list[Machine]:
        """The host takes a missing machine for gone. Two listings hardly ever miss the same."""
        earlier = self.machines() if self.cloud.pages_shift else []
        return [*{machine.id: machine for machine in earlier + self.machines()}.values()]

    def find(self, machine_id: str) -> Machine:
        for machine in self.machines():
            if machine.id == machine_id and machine.state != State.LEAVING:
                return machine
        raise noderoll.error(ErrorKind.NOT_FOUND, f"the pool has no machine {machine_id}")


@dataclass
class _Growth:
    """The memo of a launch or a resize."""

    created: list[str] = field(default_factory=list)
    # The memo and the zone of a creation that takes several steps.
    memo: Any = None
    zone: str | None = None
    conflicts: int = 0
    # Why the next machine was not created.
    refusal: Json | None = None

    def advance(
        self, pool: _Pool, op: Operation, count: int, zone: str | None, *, is_cancelled: bool
    ) -> Again | Error | None:
        """Takes a step. Anything but `Again` is the end, with the reason for a shortfall."""
        if len(self.created) >= count and self.memo is None:
            return None
        listed = _list_harmlessly(pool)
        request = f"-{op.id[:8]}{len(self.created):02x}"
        found = next((it for it in listed if it.name.endswith(request)), None)
        if refusal := self.refusal:
            # What a failed creation has left behind is named too, so that the host removes it.
            self.created, self.refusal = self.created + ([found.id] if found else []), None
            kind = ErrorKind.NO_CAPACITY if refusal["mayPass"] else ErrorKind.FAILED
            return Error(kind, refusal["message"], refusal["retryAfterMs"], "")
        if found and self.memo is None:
            return self._add(found.id)
        if not found and noderoll.parse(op.extra).get("uncertain"):
            return Again("the listing to show whether an unanswered request has made a machine")
        if is_cancelled and self.memo is None:
            return None
        name = f"{pool.name[:40].rstrip('-')}-{machines.fingerprint(pool.target)}{request}"
        zone = self.zone or zone or _emptiest_zone(listed)
        return self._create(
            pool, NewMachine(found.name if found else name, zone, pool.target, self.memo)
        )

    def pending(self, again: Again) -> Pending:
        return _pending(again, json.dumps(asdict(self)))

    def _create(self, pool: _Pool, new: NewMachine) -> Again:
        try:
            answer = pool.cloud.create(new)
        except Err as raised:
            error: Error = raised.value
            is_midway = self.memo is not None
            if error.kind == ErrorKind.UNAVAILABLE or (
                error.kind == ErrorKind.THROTTLED and is_midway
            ):
                raise
            # The name may be taken by the machine of an unanswered request.
            if (
                error.kind == ErrorKind.CONFLICT
                and not is_midway
                and self.conflicts < MAX_CONFLICTS
            ):
                self.conflicts += 1
                return Again(f"another try at {new.name}: {error.message}", 5)
            self.memo = self.zone = None
            self.refusal = {
                "message": f"cannot create {new.name}: {error.message}"[:400],
                "mayPass": error.kind in _MAY_PASS,
                "retryAfterMs": error.retry_after_ms,
            }
            return Again("a machine could not be created", 0)
        if not isinstance(answer, Again):
            return self._add(answer)
        self.memo, self.zone = (self.memo if answer.memo is None else answer.memo), new.zone
        return answer

    def _add(self, machine_id: str) -> Again:
        self.created.append(machine_id)
        self.memo, self.zone, self.conflicts = None, None, 0
        return Again("creating machines", 0)


class CloudLauncher(exports.Launcher):
    cloud: type[Cloud]

    def launch(
        self, pool: Pool, request: launcher.Request, op: Operation
    ) -> launcher.LaunchProgress:
        return self._advance(pool, request, op, is_cancelled=False)

    def cancel(
        self, pool: Pool, request: launcher.Request, op: Operation
    ) -> launcher.LaunchProgress:
        return self._advance(pool, request, op, is_cancelled=True)

    def _advance(
        self, pool: Pool, request: launcher.Request, op: Operation, *, is_cancelled: bool
    ) -> launcher.LaunchProgress:
        growth, count = _Growth(**noderoll.parse(op.memo or "")), min(request.count, MAX_PER_LAUNCH)
        step = growth.advance(
            _Pool(self.cloud, pool), op, count, request.zone, is_cancelled=is_cancelled
        )
        if isinstance(step, Again):
            return launcher.LaunchProgress_Pending(growth.pending(step))
        return launcher.LaunchProgress_Done(launcher.Launched(growth.created, step, ""))


class CloudProvider(ProviderDefaults):
    cloud: type[Cloud]

    def list_groups(self, pool: Pool) -> list[Group]:
        own = _Pool(self.cloud, pool)
        return [machines.as_group(pool.name, own.target, own.complete())]

    def preflight(self, pool: Pool) -> list[Finding]:
        own = _Pool(self.cloud, pool)
        listed = own.machines()
        if not listed and noderoll.parse(pool.settings).get("size") is None:
            return [machines.no_machines()]
        return machines.not_compared(own.target, listed)

    def resolve(self, pool: Pool) -> Resolution:
        own = _Pool(self.cloud, pool)
        target = json.dumps(own.cloud.pin(own.target))
        return Resolution(target, identity=target)

    def template_of(self, pool: Pool, group: str, instance: str | None) -> str | None:
        own = _Pool(self.cloud, pool)
        target = machines.target_of(own.find(instance), own.target) if instance else own.target
        if target is None:
            # The host then tries the target of the rollout before.
            raise unsupported("reading this machine's whole target back")
        return json.dumps(target)

    def resize(self, pool: Pool, group: str, expected: int, size: int, op: Operation) -> Progress:
        own, growth = _Pool(self.cloud, pool), _Growth(**noderoll.parse(op.memo or ""))
        if op.memo is None:
            if (found := machines.size(own.machines())) != expected or size < found:
                message = f"the pool has {found} machines, and cannot go from {expected} to {size}"
                raise noderoll.error(ErrorKind.CONFLICT, message)
            return Progress_Pending(growth.pending(Again("creating machines", 0)))
        step = growth.advance(own, op, size - expected, None, is_cancelled=False)
        # A resize only counts its machines, and may have more than their IDs leave room for.
        growth.created = [""] * len(growth.created)
        if isinstance(step, Error) and not growth.created:
            raise Err(step)
        if isinstance(step, Error) and len(growth.created) < size - expected:
            # To fail now, it would have to delete machines that may have pods already.
            step = Again(step.message, 10)
        return (
            Progress_Pending(growth.pending(step)) if isinstance(step, Again) else Progress_Done()
        )

    def remove_instance(
        self, pool: Pool, group: str, instance: str, shrink: bool, op: Operation
    ) -> Progress:
        if not shrink:
            raise unsupported("removing a machine without shrinking its pool")
        own = _Pool(self.cloud, pool)
        if op.memo is None:
            # With a memo, the host repeats the call after a lost reply.
            return Progress_Pending(
                _pending(Again(f"deleting {own.find(instance).name}", 0), "null")
            )
        machine = next((it for it in own.machines() if it.id == instance), None)
        try:
            again = machine and _delete(own.cloud, machine, json.loads(op.memo))
        except Err as raised:
            if raised.value.kind != ErrorKind.NOT_FOUND:
                raise
            again = None
        return (
            Progress_Pending(_pending(again, json.dumps(again.memo))) if again else Progress_Done()
        )


def _delete(cloud: Cloud, machine: Machine, listings: int | None) -> Again:
    """Follows a deletion to its end, since a cloud may accept one and then fail."""
    reason = f"the cloud to delete {machine.name}" + (
        f" ({machine.failure})" * bool(machine.failure)
    )
    if machine.state == State.LEAVING:
        return Again(reason, 1, listings)
    if listings is not None and listings < LISTINGS_BEFORE_RETRY:
        return Again(reason, 2, listings + 1)
    return cloud.delete(machine) or Again(reason, 0, 0)


def _pending(again: Again, memo: str | None) -> Pending:
    return Pending(Wait(again.reason, int(again.seconds * 1000)), memo)


def _list_harmlessly(pool: _Pool) -> list[Machine]:
    """An unanswered listing has changed nothing, and so must not put a creation in doubt."""
    try:
        return pool.machines()
    except Err as raised:
        if raised.value.kind != ErrorKind.UNAVAILABLE:
            raise
        raise Err(replace(raised.value, kind=ErrorKind.THROTTLED)) from None


def _emptiest_zone(listed: list[Machine]) -> str | None:
    zones = {it.zone for it in listed if it.zone and it.state != State.FAILED}
    counts = Counter(it.zone for it in listed if it.state not in (State.FAILED, State.LEAVING))
    return min(sorted(zones), key=lambda zone: counts[zone], default=None)
