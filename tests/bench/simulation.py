"""How the cost of a whole rollout grows with the pool."""

from collections.abc import Iterator

from bench.figures import Bench, Figure, in_process


def measure(_: Bench) -> Iterator[Figure]:
    """Simulate replacing 500 nodes and then 5,000, twenty at a time."""
    small, large = in_process("simulation", "500"), in_process("simulation", "5000")
    yield Figure("500 nodes", small["seconds"], "s")
    yield Figure("5,000 nodes", large["seconds"], "s")
    yield Figure("one against the other", large["seconds"] / small["seconds"], target=15)
    yield Figure("the longest record", large["longestRecord"] / 1024, "KiB", 256)
