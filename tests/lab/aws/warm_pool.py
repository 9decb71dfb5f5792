"""A group's warm pool: stopped instances that keep the template which they were launched from."""

from collections.abc import Callable
from typing import Any, NamedTuple

from lab.kube import Json


class Launch(NamedTuple):
    image: str
    template: Json | None


class WarmPool:
    def __init__(self) -> None:
        self._instances: list[Launch] = []

    def fill(self, configuration: Any, room: int, launch: Callable[[], Launch]) -> None:
        """Gives the pool its size, which by default is the group's `room` up to its maximum."""
        is_capped = configuration and configuration.max_group_prepared_capacity == 0
        size = max(configuration.min_size, 0 if is_capped else room) if configuration else 0
        self._instances = self._instances[:size]
        self._instances += [launch() for _ in range(size - len(self._instances))]

    def take(self) -> Launch | None:
        """Returns the oldest instance. A group takes from its pool before it launches."""
        return self._instances.pop(0) if self._instances else None

    def describe(self, zone: str) -> list[Json]:
        state = {"LifecycleState": "Warmed:Stopped", "HealthStatus": "Healthy"}
        state |= {"AvailabilityZone": zone}
        return [state | {"InstanceId": f"i-warm{index}"} for index in range(len(self._instances))]
