"""The token buckets with which clouds limit the rate of requests."""

import time
from collections import Counter
from dataclasses import dataclass


@dataclass(frozen=True)
class Limit:
    """A limit as its vendor publishes it."""

    name: str
    capacity: int
    refill_per_minute: int


class Buckets:
    """A bucket for each limit and resource, on a clock that runs `speed` times as fast."""

    def __init__(self, speed: float = 1) -> None:
        self.speed = speed
        self._taken = Counter[tuple[Limit, str]]()
        # The tokens that each bucket had, and when.
        self._levels: dict[tuple[Limit, str], tuple[float, float]] = {}
        self._started: float | None = None

    def take(self, limit: Limit, resource: str = "") -> bool:
        """Counts a request, and returns whether the bucket had a token for it."""
        key, now = (limit, resource), self._minutes()
        self._started = self._started or now
        tokens, then = self._levels.get(key, (limit.capacity, now))
        tokens = min(limit.capacity, tokens + (now - then) * limit.refill_per_minute)
        self._levels[key] = (tokens - 1 if tokens >= 1 else tokens, now)
        self._taken[key] += 1
        return tokens >= 1

    def shares(self) -> dict[str, float]:
        """Returns, by limit, the largest share of a bucket's tokens that has been asked for."""
        minutes, shares = self._minutes() - (self._started or 0), dict[str, float]()
        for (limit, _), taken in self._taken.items():
            share = taken / (limit.capacity + minutes * limit.refill_per_minute)
            shares[limit.name] = max(share, shares.get(limit.name, 0))
        return shares

    def _minutes(self) -> float:
        return time.monotonic() * self.speed / 60
