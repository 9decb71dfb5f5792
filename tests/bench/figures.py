"""The results of benchmarks, and the helpers that all benchmarks share."""

import json
import statistics
import subprocess
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from lab.harness import Lab
from lab.infra import SharedInfra
from lab.runs import BINARY

ROUNDS = 3


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = ""
    # The highest acceptable value. A figure without a target is only there for comparison.
    target: float | None = None
    runs: tuple[float, ...] = ()

    @property
    def is_missed(self) -> bool:
        return self.target is not None and self.value > self.target

    def __str__(self) -> str:
        verdict = "MISSED" if self.is_missed else "met"
        target = "" if self.target is None else f"at most {self.target:.4g}: {verdict}"
        runs = " ".join(f"{it:.4g}" for it in self.runs[:ROUNDS])
        return f"  {self.name:52}{self.value:9.4g} {self.unit:4} {target:22} {runs}".rstrip()


def median(name: str, runs: Iterable[float], unit: str = "", target: float | None = None) -> Figure:
    values = tuple(runs)
    return Figure(name, statistics.median(values), unit, target, values)


@dataclass(frozen=True)
class Bench:
    infra: SharedInfra
    folder: Path

    def lab(self) -> closing[Lab]:
        lab = Lab(self.infra, Path(mkdtemp(dir=self.folder)))
        # Only `settle` needs heartbeats. Hundreds of Lease renewals a second
        # would dominate the measurement.
        lab.kubelets.heartbeats = False
        return closing(lab)


def exit_on_problems(problems: Iterable[str], transcript: str) -> None:
    """Exits with the transcript if there are problems, so that a failed run is not reported."""
    if found := list(problems):
        raise SystemExit("\n".join([transcript, *found]))


def in_process(*arguments: str) -> Any:
    """Runs `simulation/examples/bench.rs`, and returns its JSON output."""
    return json.loads(subprocess.check_output([BINARY.parent / "examples/bench", *arguments]))
