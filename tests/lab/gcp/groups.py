"""A managed instance group: its instances, and its automatic updates and redistribution."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from threading import RLock

from lab.gcp import LINK, PROJECT
from lab.gcp.protocol import GcpError, omit_empty, timestamp
from lab.kube import Json
from lab.machines import Fleet, Machine, State
from lab.waiting import Timers

# How long each step of a VM's creation or deletion takes, in seconds.
STEP = 0.1
RETRY = 2.0


@dataclass
class Datacenter:
    """The state that all groups of a project share."""

    fleet: Fleet
    timers: Timers
    lock: RLock = field(default_factory=RLock)
    has_capacity: bool = True
    # The names of the templates whose image has been deleted.
    without_image: set[str] = field(default_factory=set)
    # The newest image of each family. A template uses the family that has its name, if any.
    families: dict[str, str] = field(default_factory=dict)
    # The images whose VMs fail a load balancer's health check.
    unhealthy: set[str] = field(default_factory=set)
    numbers: "count[int]" = field(default_factory=lambda: count(4_200_000_000_000_000_001))

    def run_later(self, work: Callable[[], object], delay: float = STEP) -> None:
        def locked() -> None:
            with self.lock:
                work()

        self.timers.after(delay, locked)


@dataclass(eq=False)
class Member:
    name: str
    zone: str
    template: str
    action: str = "CREATING"
    machine: Machine | None = None
    last_errors: Json | None = None

    @property
    def path(self) -> str:
        return f"zones/{self.zone}/instances/{self.name}"

    def boot_disk(self) -> Json:
        image = self.machine and self.machine.image
        return {"name": self.name, "sourceImage": f"{LINK}/global/images/{image}"}

    def describe(self) -> Json:
        status = {"NONE": "RUNNING", "DELETING": "STOPPING"}.get(self.action, "STAGING")
        version = {"instanceTemplate": self.template} if self.action != "DELETING" else None
        return omit_empty(
            {
                "name": self.name,
                "instance": f"{LINK}/{self.path}",
                "id": self.machine and self.machine.id,
                "instanceStatus": self.machine and status,
                "currentAction": self.action,
                "version": version,
                "lastAttempt": self.last_errors and {"errors": self.last_errors},
            }
        )


class Group:
    """A managed instance group. `settings` has the writable fields, except the size."""

    def __init__(self, datacenter: Datacenter, scope: str, settings: Json) -> None:
        self.scope = scope
        self.name: str = settings["name"]
        self.path = f"{scope}/instanceGroupManagers/{self.name}"
        self.instance_group = f"{LINK}/{scope}/instanceGroups/{self.name}"
        self.members: list[Member] = []
        self.errors: list[Json] = []
        self.autoscaler_mode: str | None = None
        self.backend_service: str | None = None
        self._datacenter = datacenter
        self.configure(settings)

    @property
    def template(self) -> str:
        return str(self.settings["versions"][0]["instanceTemplate"])

    @property
    def redistributes(self) -> bool:
        return bool(self.settings["updatePolicy"].get("instanceRedistributionType") == "PROACTIVE")

    def active_members(self) -> list[Member]:
        return [member for member in self.members if member.action != "DELETING"]

    def is_even(self) -> bool:
        counts = [len(members) for members in self._by_zone().values()]
        return max(counts) - min(counts) < 2

    def describe(self) -> Json:
        autoscaler = self.autoscaler_mode and f"{LINK}/{self.scope}/autoscalers/{self.name}"
        is_stable = all(member.action == "NONE" for member in self.members)
        return self.settings | {
            "kind": "compute#instanceGroupManager",
            self.scope.partition("s/")[0]: f"{LINK}/{self.scope}",
            "selfLink": f"{LINK}/{self.path}",
            "instanceGroup": self.instance_group,
            "instanceTemplate": self.template,
            "fingerprint": self.fingerprint,
            "targetSize": len(self.active_members()),
            "status": omit_empty({"isStable": is_stable, "autoscaler": autoscaler}),
        }

    def health(self) -> list[Json]:
        unhealthy = self._datacenter.unhealthy
        return [
            {
                "instance": f"{LINK}/{it.path}",
                "healthState": "UNHEALTHY" if it.machine.image in unhealthy else "HEALTHY",
            }
            for it in self.members
            if it.machine and it.action == "NONE"
        ]

    def repair(self, member: Member) -> None:
        """Recreates a VM, as after a Spot preemption: with its name and template, and a new ID."""
        assert member.machine
        self._datacenter.fleet.advance(member.machine, State.GONE)
        member.action, member.machine = "RECREATING", None
        self._datacenter.run_later(lambda: self._try_to_create(member))

    def configure(self, settings: Json) -> None:
        self.settings = settings
        self.fingerprint = uuid.uuid4().hex[:12]
        self._apply_proactive_policies()

    def resize(self, size: int) -> None:
        """Adds or deletes VMs.

        Scale-in deletes the oldest VM of the fullest zone, even if in use.
        """
        while len(self.active_members()) < size:
            self.add(f"{self.settings['baseInstanceName']}-{uuid.uuid4().hex[:6]}")
        while len(self.active_members()) > size:
            self._remove(max(self._by_zone().values(), key=len)[0])

    def add(self, name: str) -> None:
        """Adds a VM to the emptiest zone. A tie goes to the first zone, which is the worst case."""
        zone, _ = min(self._by_zone().items(), key=lambda entry: len(entry[1]))
        member = Member(name, zone, self.template)
        self.members.append(member)
        self._datacenter.run_later(lambda: self._try_to_create(member))

    def delete(self, members: list[Member]) -> None:
        for member in members:
            self._remove(member)
        self._apply_proactive_policies()

    def _apply_proactive_policies(self) -> None:
        size = len(self.active_members())
        if self.settings["updatePolicy"]["type"] == "PROACTIVE":
            for member in self.active_members():
                if member.template != self.template:
                    self._remove(member)
            self.resize(size)
        while self.redistributes and not self.is_even():
            self.resize(size - 1)
            self.resize(size)

    def _by_zone(self) -> dict[str, list[Member]]:
        policy = self.settings.get("distributionPolicy", {"zones": [{"zone": self.scope}]})
        zones = [entry["zone"].rpartition("/")[2] for entry in policy["zones"]]
        return {zone: [it for it in self.active_members() if it.zone == zone] for zone in zones}

    def _try_to_create(self, member: Member) -> None:
        if not member.action.endswith("CREATING"):
            return
        if failure := self._failure_to_create(member):
            self._note_failure(member, failure)
            self._datacenter.run_later(lambda: self._try_to_create(member), RETRY)
            return
        member.last_errors, template = None, member.template.rpartition("/")[2]
        member.machine = Machine(
            id=str(next(self._datacenter.numbers)),
            group=self.name,
            zone=member.zone,
            image=self._datacenter.families.get(template, template),
            provider_id=f"gce://{PROJECT}/{member.zone}/{member.name}",
            node=member.name,
        )
        self._datacenter.fleet.launch(member.machine)
        self._datacenter.run_later(lambda: self._finish_creating(member))

    def _finish_creating(self, member: Member) -> None:
        if member.action.endswith("CREATING"):
            member.action = "NONE"

    def _failure_to_create(self, member: Member) -> GcpError | None:
        if (template := member.template.rpartition("/")[2]) in self._datacenter.without_image:
            message = f"The resource 'global/images/{template}' was not found"
            return GcpError(404, "resourceNotFound", message)
        if not self._datacenter.has_capacity:
            message = f"The zone '{member.zone}' does not have enough resources available."
            return GcpError(503, "zoneResourcePoolExhausted", message)
        return None

    def _note_failure(self, member: Member, failure: GcpError) -> None:
        member.last_errors = failure.as_errors()
        details = {"action": "CREATING", "instance": f"{LINK}/{member.path}"}
        error = member.last_errors["errors"][0]
        self.errors.append(
            {"timestamp": timestamp(), "error": error, "instanceActionDetails": details}
        )

    def _remove(self, member: Member) -> None:
        def advance(state: State) -> None:
            if member.machine:
                self._datacenter.fleet.advance(member.machine, state)

        def finish() -> None:
            advance(State.GONE)
            self.members.remove(member)

        member.action = "DELETING"
        advance(State.TERMINATING)
        self._datacenter.run_later(finish)
