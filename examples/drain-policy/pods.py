"""How each pod is drained, by its owner and its annotations."""

from datetime import datetime

from wit_world.exports.policy import (
    Ruling,
    Treatment,
    Treatment_Evict,
    Treatment_LetFinish,
    Treatment_Wait,
)
from wit_world.imports.types import Wait

from noderoll import Json

BUSY_UNTIL = "example.com/busy-until"
RESTARTABLE = "example.com/restartable"


def drained(context: Json) -> list[Json]:
    """Leaves out what no drain touches: finished pods, and those of DaemonSets and the kubelet."""
    return [
        pod
        for pod in context.get("pods", [])
        if pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")
        and _controller(pod) not in ("DaemonSet", "Node")
    ]


def must_finish(pod: Json) -> bool:
    return _controller(pod) == "Job" and _annotation(pod, RESTARTABLE) != "true"


def ruling(pod: Json, now: datetime, recheck_ms: int) -> Ruling | None:
    treatment: Treatment
    if reason := _busy(pod, now):
        treatment = Treatment_Wait(Wait(reason, recheck_ms))
    elif must_finish(pod):
        treatment, reason = Treatment_LetFinish(), f"its Job is not marked {RESTARTABLE}"
    elif _controller(pod) == "StatefulSet":
        treatment, reason = Treatment_Evict(1), "stateful pods go after their clients"
    else:
        return None
    return Ruling(pod["metadata"]["uid"], treatment, reason, extra="")


def _busy(pod: Json, now: datetime) -> str | None:
    until = _annotation(pod, BUSY_UNTIL)
    if until is None:
        return None
    try:
        return f"it is busy until {until}" if now < datetime.fromisoformat(until) else None
    except (TypeError, ValueError):
        # Its owner meant to protect it, so a slip must not cost the pod.
        return f"its {BUSY_UNTIL} is not a time with a zone, such as 2027-01-04T09:00:00Z"


def _annotation(pod: Json, key: str) -> str | None:
    value: str | None = pod["metadata"].get("annotations", {}).get(key)
    return value


def _controller(pod: Json) -> str | None:
    owners = pod["metadata"].get("ownerReferences", [])
    return next((owner["kind"] for owner in owners if owner.get("controller")), None)
