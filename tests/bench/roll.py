"""Compares `noderoll apply` with a script that does the same rollout."""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.figures import ROUNDS, Bench, Figure, exit_on_problems, median
from lab.aws import REGION
from lab.kube import Json
from lab.machines import Image
from lab.process import tool
from lab.rollout import pool
from lab.waiting import wait_for

NODES = 12
SURGE = 3
BOOT = 5.0
DEPLOYMENTS = 3
REPLICAS = 12
START = 0.5
STOP = 0.2
DEFAULT_SETTLE = "10s"
# noderoll does not believe that a machine is gone while it is so new that a listing could lack it,
# which is for 10 s in the lab. Real outdated nodes are older than that.
NODE_AGE = 10.0
# The shortest possible rollout: in each batch the new machines boot, and the old ones are
# terminated once their pods have stopped and are running elsewhere.
LOWER_BOUND = NODES / SURGE * (BOOT + max(START, STOP))


@dataclass(frozen=True)
class Roll:
    seconds: float
    moves: float
    kubernetes: int
    aws: int


def measure(bench: Bench) -> Iterator[Figure]:
    """Replace 12 nodes with 36 pods, three at a time."""
    rounds = [(roll(bench, False), roll(bench, True)) for _ in range(ROUNDS)]
    ours, theirs = zip(*rounds, strict=True)
    yield Figure("least possible", LOWER_BOUND, "s")
    yield median("noderoll apply", (it.seconds for it in ours), "s", 1.06 * LOWER_BOUND)
    yield median("the script", (it.seconds for it in theirs), "s")
    yield median("moves for each pod", (it.moves for it in ours), target=1.05)
    yield median("the script's", (it.moves for it in theirs))
    for name, field, target in (("Kubernetes", "kubernetes", 240), ("AWS", "aws", 84)):
        yield median(f"{name} requests", (getattr(it, field) for it in ours), "", target)
        yield median("the script's", (getattr(it, field) for it in theirs))


def measure_defaults(bench: Bench) -> Iterator[Figure]:
    """The same rollout with the default canary, the default settling time, and both."""
    cases: dict[str, Json] = {
        "with the canary": {"canary": 1},
        "with settling": {"settle": DEFAULT_SETTLE},
        "with both": {"canary": 1, "settle": DEFAULT_SETTLE},
    }
    for name, settings in cases.items():
        yield Figure(name, roll(bench, False, **settings).seconds, "s")


def roll(bench: Bench, by_script: bool, **settings: object) -> Roll:
    with bench.lab() as lab:
        workers = lab.outdated_group("workers", NODES, Image(boot=BOOT))
        registered = time.monotonic()
        for number in range(DEPLOYMENTS):
            lab.workloads.deployment(
                f"app-{number}", REPLICAS, max_unavailable=REPLICAS // 4, start=START, stop=STOP
            )
        file = lab.rollout(pool("workers", maxSurge=SURGE, canary=0) | settings)
        time.sleep(max(0.0, registered + NODE_AGE - time.monotonic()))
        lab.kubelets.heartbeats = "settle" in settings
        lab.end_setup()
        lab.clear_request_logs()

        began = time.monotonic()
        if by_script:
            script = Path(__file__).with_name("script.py"), tool("kubectl")
            run = lab.start(*script, REGION, "workers", str(SURGE), program=Path(sys.executable))
        else:
            run = lab.apply(file)
        code = run.wait(timeout=None)
        ended = time.monotonic()

        problems = lab.recorder.violations()
        if code != 0 or lab.recorder.launches() != NODES:
            problems.append(f"it exited with {code}, after {lab.recorder.launches()} launches")
        exit_on_problems(problems, run.transcript())
        # The script exits without waiting for the terminations to finish.
        wait_for("the old machines to be gone", lambda: not workers.outdated())
        return Roll(
            seconds=ended - (float(run.stdout.split()[0]) if by_script else began),
            moves=lab.recorder.moves.total() / (DEPLOYMENTS * REPLICAS),
            kubernetes=len(lab.cluster.audit.requests()),
            aws=len(lab.aws.calls),
        )
