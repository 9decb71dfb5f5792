"""How the cost of a whole rollout grows with the pool."""

import os
from collections.abc import Iterator

from bench.figures import Bench, Figure, in_process


def measure(_: Bench) -> Iterator[Figure]:
    """Simulate replacing 500 nodes and then 5,000, twenty at a time."""
    (small, _record), (large, record) = simulate(500), simulate(5000)
    yield Figure("500 nodes", small, "s")
    yield Figure("5,000 nodes", large, "s")
    yield Figure("one against the other", large / small, target=15)
    yield Figure("the longest record", record / 1024, "KiB", 256)


def simulate(nodes: int) -> tuple[float, int]:
    """The seconds of processor time, and the bytes of the longest record."""
    before = os.times()
    record = in_process("simulation", str(nodes))["longestRecord"]
    after = os.times()
    user = after.children_user - before.children_user
    return user + after.children_system - before.children_system, record
