"""An Auto Scaling group that launches and terminates as the real service does."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import RLock
from typing import Any, ClassVar, Literal

from moto.autoscaling.exceptions import AutoscalingClientError, ValidationError
from moto.autoscaling.models import ASG_NAME_TAG, Activity, FakeAutoScalingGroup

from lab.aws.lag import History
from lab.aws.warm_pool import Launch, WarmPool
from lab.kube import Json
from lab.machines import Fleet, Machine, State
from lab.waiting import Timers

ALIAS = "resolve:ssm:"
NO_CAPACITY = (
    "We currently do not have sufficient {type} capacity in the Availability Zone you requested "
    "({zone}). Launching EC2 instance failed."
)

type Registration = Literal["initial", "serving", "draining", "out"]


@dataclass
class AwsBehaviour:
    """How AWS behaves in one test. Times are in seconds."""

    fleet: Fleet
    timers: Timers
    # moto is not thread-safe.
    lock: RLock = field(default_factory=RLock)
    pending_time: float = 0.1
    terminating_time: float = 0.2
    launch_retry_time: float = 2.0
    deletion_time: float = 0.5
    out_of_capacity: bool = False
    # The zones in which LaunchInstances gets nothing.
    zones_out_of_capacity: set[str] = field(default_factory=set)
    # The most instances that one call of LaunchInstances gets.
    capacity_per_call: int | None = None
    # The images that have been deregistered.
    missing_images: set[str] = field(default_factory=set)
    # How far noderoll's reads of groups and their activities lag behind. ADMIN's do not.
    read_lag: float = 0
    history: History = field(default_factory=History)
    # The request and the response of each call of LaunchInstances.
    launches_by_token: dict[str, tuple[Json, Json]] = field(default_factory=dict)
    # If false, a deregistered instance stays in connection draining until the test changes its
    # state.
    drains_at_once: bool = False
    # If false, a new instance's first health checks last until the test changes its state.
    passes_checks: bool = True
    # AWS may send a shorter page than was asked for.
    page_size: int = 2
    # The image behind each SSM parameter.
    parameters: dict[str, str] = field(default_factory=dict)
    # Each instance's registration, by the classic load balancer's name or the target group's ARN,
    # and then by instance ID.
    balancers: dict[str, dict[str, Registration]] = field(default_factory=dict)

    def after(self, delay: float, work: Callable[[], None]) -> None:
        def locked() -> None:
            with self.lock:
                self.before_change()
                work()

        self.timers.after(delay, locked)

    def before_change(self) -> None:
        if self.read_lag:
            self.history.save()

    def resolve(self, image: str) -> str:
        return self.parameters[image.removeprefix(ALIAS)] if image.startswith(ALIAS) else image


@dataclass(eq=False)
class Member:
    """An instance of a group. moto builds replies from attributes named like the API's fields."""

    instance: Any
    machine: Machine
    auto_scaling_group_name: str
    instance_id: str
    instance_type: str
    image_id: str
    availability_zone: str
    launch_template: Json | None
    launch_configuration_name: str | None
    protected_from_scale_in: bool
    lifecycle_state: str = "Pending"
    health_status: str = "Healthy"

    @property
    def is_terminating(self) -> bool:
        return self.lifecycle_state.startswith("Terminating")


class Group(FakeAutoScalingGroup):
    behaviour: ClassVar[AwsBehaviour]
    desired_capacity: int
    instance_states: list[Member]
    mixed_instances_policy: Json | None

    def __init__(self, **settings: Any) -> None:
        # Both lists have the newest entry first.
        self.activities: list[Any] = []
        self.refreshes: list[Json] = []
        self.status: str | None = None
        self.max_instance_lifetime: int | None = None
        self.warm_pool = None
        self.warm_instances = WarmPool()
        self._retrying = False
        super().__init__(**settings)

    @property
    def launch_template(self) -> Json | None:
        return None if self.mixed_instances_policy else super().launch_template

    def set_desired_capacity(self, size: int | None) -> None:
        size = self.min_size if size is None else size
        if size > self.max_size:
            raise ValidationError(
                f"New SetDesiredCapacity value {size} is above max value {self.max_size} "
                "for the AutoScalingGroup."
            )
        if size < self.min_size:
            raise ValidationError(
                f"New SetDesiredCapacity value {size} is below min value {self.min_size} "
                "for the AutoScalingGroup."
            )
        self.desired_capacity = size
        self.reconcile()

    def update(self, **changes: Any) -> None:
        low, high, size = self._sizes_after(changes)
        self._set_azs_and_vpcs(changes["availability_zones"], changes["vpc_zone_identifier"], True)
        sources = ("launch_config_name", "launch_template", "mixed_instances_policy")
        if any(changes[key] for key in sources):
            self.launch_config = self.launch_configuration_name = self.ec2_launch_template = None
            if policy := changes["mixed_instances_policy"]:
                # AWS keeps the parts of a policy that an update leaves out.
                changes["mixed_instances_policy"] = _merged(self.mixed_instances_policy, policy)
            self.mixed_instances_policy = changes["mixed_instances_policy"]
            self._set_launch_configuration(*(changes[key] for key in sources))
        if (protected := changes["new_instances_protected_from_scale_in"]) is not None:
            self.new_instances_protected_from_scale_in = protected
        self.health_check_type: str = changes["health_check_type"] or self.health_check_type
        self.min_size, self.max_size = low, high
        self.set_desired_capacity(size)

    def terminate(self, member: Member, decrement: bool) -> Any:
        """Terminates an instance, as TerminateInstanceInAutoScalingGroup does.

        The capacity is decremented even if the instance is terminating already, which is the worst
        that AWS might do.
        """
        if decrement and self.desired_capacity == self.min_size:
            raise ValidationError(
                f"Currently, desiredSize equals minSize ({self.min_size}). Terminating instance "
                "without replacement will violate group's min size constraint. Either set "
                "shouldDecrementDesiredCapacity flag to false or lower group's min size."
            )
        self.desired_capacity -= decrement
        activity = self._start_termination(member, "a user request")
        self.reconcile()
        return activity

    def launch_now(self, zone: str, count: int, token: str) -> list[Member]:
        """Launches as many of `count` instances as EC2 can, and leaves the desired capacity."""
        is_out = self.behaviour.out_of_capacity or zone in self.behaviour.zones_out_of_capacity
        if is_out or self.missing_image_message():
            return []
        count = min(count, self.behaviour.capacity_per_call or count)
        return [self._add_member(zone, token) for _ in range(count)]

    def missing_image_message(self) -> str | None:
        image = self.behaviour.resolve(self.image_id)
        is_missing = image in self.behaviour.missing_images
        return f"The AMI ID {image} does not exist." if is_missing else None

    def set_protection(self, ids: list[str], protected: bool) -> None:
        """Changes the scale-in protection of all these instances, or of none."""
        if len(ids) > 50:
            raise AutoscalingClientError("LimitExceeded", "You can specify up to 50 instances.")
        members = {member.instance_id: member for member in self.instance_states}
        for wanted in ids:
            if wanted not in members:
                raise ValidationError(
                    f"The instance {wanted} is not part of Auto Scaling group {self.name}."
                )
            if members[wanted].lifecycle_state != "InService":
                raise ValidationError(
                    f"The instance {wanted} is not in InService or EnteringStandby or Standby."
                )
        for wanted in ids:
            members[wanted].protected_from_scale_in = protected
        self.reconcile()

    def start_deletion(self) -> None:
        if self.instance_states:
            raise AutoscalingClientError(
                "ResourceInUse",
                "You cannot delete an AutoScalingGroup while there are instances or pending Spot "
                "instance request(s) still in the group.",
            )
        if not self.status:
            self.status = "Delete in progress"
            self.min_size = self.max_size = self.desired_capacity = 0
            self.behaviour.after(self.behaviour.deletion_time, self._finish_deletion)

    def power_off(self, member: Member) -> None:
        if member.machine.state < State.OFF:
            member.lifecycle_state = "Terminating"
            self.behaviour.fleet.advance(member.machine, State.OFF)
            self.ec2_backend.terminate_instances([member.instance_id])
            self.behaviour.after(
                self.behaviour.terminating_time, lambda: self._finish_termination(member)
            )

    def reconcile(self) -> None:
        shortfall = self.desired_capacity - len(self._active_members())
        if "Launch" not in self._suspended_processes:
            for _ in range(shortfall):
                self._launch()
        if "Terminate" not in self._suspended_processes:
            for _ in range(-shortfall):
                if candidate := self._scale_in_candidate():
                    self._start_termination(
                        candidate, "a difference between desired and actual capacity"
                    )
        room = self.max_size - self.desired_capacity
        self.warm_instances.fill(self.warm_pool_configuration, room, self._current_launch)

    def _current_launch(self) -> Launch:
        return Launch(self.behaviour.resolve(self.image_id), self._current_template())

    def _sizes_after(self, changes: Json) -> tuple[int, int, int]:
        low = self.min_size if changes["min_size"] is None else changes["min_size"]
        high = self.max_size if changes["max_size"] is None else changes["max_size"]
        if low > high:
            raise ValidationError(
                f"Max bound, {high}, must be greater than or equal to min bound, {low}"
            )
        size = changes["desired_capacity"]
        if size is None:
            size = min(max(self.desired_capacity, low), high)
        if not low <= size <= high:
            raise ValidationError(
                f"Desired capacity:{size} must be between the specified min size:{low} "
                f"and max size:{high}"
            )
        return low, high, size

    def _active_members(self) -> list[Member]:
        return [member for member in self.instance_states if not member.is_terminating]

    def _by_zone(self) -> Counter[str]:
        return Counter(member.availability_zone for member in self._active_members())

    def _launch(self) -> None:
        zone = min(self.availability_zones, key=self._by_zone().__getitem__)
        if missing := self.missing_image_message():
            self._fail_to_launch(f"{missing} Launching EC2 instance failed.")
        elif self.behaviour.out_of_capacity:
            self._fail_to_launch(NO_CAPACITY.format(type=self.instance_type, zone=zone))
        else:
            self._add_member(zone)

    def _add_member(self, zone: str, token: str | None = None) -> Member:
        member = self._new_member(zone)
        member.instance.client_token = token
        self.instance_states.append(member)
        self._record(f"Launching a new EC2 instance: {member.instance_id}", "Successful")
        self.behaviour.fleet.launch(member.machine)
        self.behaviour.after(self.behaviour.pending_time, lambda: self._enter_service(member))
        return member

    def _new_member(self, zone: str) -> Member:
        image, template = self.warm_instances.take() or self._current_launch()
        tags = self.get_propagated_tags() | {ASG_NAME_TAG: self.name}
        [instance] = self.ec2_backend.run_instances(
            image, 1, None, [], instance_type=self.instance_type, placement=zone,
            is_instance_type_default=False, tags={"instance": tags},
        ).instances  # fmt: skip
        subnet, host = divmod(len(self.behaviour.fleet.machines), 256)
        node = f"ip-10-0-{subnet}-{host}.ec2.internal"
        provider_id = f"aws:///{zone}/{instance.id}"
        return Member(
            instance=instance,
            machine=Machine(instance.id, self.name, zone, image, provider_id, node),
            auto_scaling_group_name=self.name,
            instance_id=instance.id,
            instance_type=self.instance_type,
            image_id=image,
            availability_zone=zone,
            launch_template=template,
            launch_configuration_name=None if template else self.launch_configuration_name,
            protected_from_scale_in=self.new_instances_protected_from_scale_in,
        )

    def _current_template(self) -> Json | None:
        template: Any = self.ec2_launch_template
        if template is None:
            return None
        return {
            "LaunchTemplateId": template.id,
            "LaunchTemplateName": template.name,
            "Version": str(template.get_version(self.launch_template_version).number),
        }

    def _enter_service(self, member: Member) -> None:
        if member.lifecycle_state == "Pending":
            member.lifecycle_state = "InService"
            self.autoscaling_backend.update_attached_elbs(self.name)
            self.autoscaling_backend.update_attached_target_groups(self.name)

    def _fail_to_launch(self, reason: str) -> None:
        activity = self._record(f"Launching a new EC2 instance.  Status Reason: {reason}", "Failed")
        activity.status_message = reason
        if not self._retrying:
            self._retrying = True
            self.behaviour.after(self.behaviour.launch_retry_time, self._retry)

    def _retry(self) -> None:
        self._retrying = False
        self.reconcile()

    def _scale_in_candidate(self) -> Member | None:
        """Picks the instance to terminate, as the default termination policy does.

        That prefers the zone with most instances, then the oldest launch template, then the oldest
        instance.
        """
        zones, current = self._by_zone(), self._current_template() or {}

        def rank(member: Member) -> tuple[int, bool, int]:
            template = member.launch_template or {}
            in_use = template.get("LaunchTemplateId") == current.get("LaunchTemplateId")
            return -zones[member.availability_zone], in_use, int(template.get("Version", 0))

        candidates = [
            member for member in self._active_members() if not member.protected_from_scale_in
        ]
        return min(candidates, key=rank, default=None)

    def _start_termination(self, member: Member, cause: str) -> Any:
        if not member.is_terminating:
            self.behaviour.fleet.advance(member.machine, State.TERMINATING)
            if (timeout := self._hook_timeout()) is None:
                self.power_off(member)
            else:
                member.lifecycle_state = "Terminating:Wait"
                self.behaviour.after(timeout, lambda: self.power_off(member))
        return self._record(f"Terminating EC2 instance: {member.instance_id}", "InProgress", cause)

    def _hook_timeout(self) -> float | None:
        hooks = self.autoscaling_backend.describe_lifecycle_hooks(self.name)
        leaving = [hook for hook in hooks if hook.lifecycle_transition.endswith("TERMINATING")]
        return max((float(hook.heartbeat_timeout) for hook in leaving), default=None)

    def _finish_termination(self, member: Member) -> None:
        self.instance_states.remove(member)
        for registrations in self.behaviour.balancers.values():
            if member.instance_id in registrations:
                registrations[member.instance_id] = "out"
        for activity in self.activities:
            if activity.description.endswith(member.instance_id):
                activity.status_code, activity.progress = "Successful", 100
        self.behaviour.fleet.advance(member.machine, State.GONE)

    def _finish_deletion(self) -> None:
        backend = self.autoscaling_backend
        for hook in backend.describe_lifecycle_hooks(self.name):
            backend.delete_lifecycle_hook(self.name, hook.name)
        del backend.autoscaling_groups[self.name]

    def _record(self, description: str, status: str, cause: str = "a change of capacity") -> Any:
        activity = Activity(description, f"In response to {cause}.", self, status_code=status)
        self.activities.insert(0, activity)
        return activity


def _merged(old: Json | None, new: Json) -> Json:
    merged = dict(old or {})
    for key, value in new.items():
        is_nested = isinstance(value, dict) and key != "LaunchTemplateSpecification"
        merged[key] = _merged(merged.get(key), value) if is_nested else value
    return merged
