"""What the change calendar allows."""

import json
from datetime import datetime, timedelta

import noderoll

ENDPOINT = "calendar"
GRANTS = {ENDPOINT: {"read": ["GET /v1/services/*/changes"]}}


def obstacle(service: str, now: datetime, needed: timedelta) -> str | None:
    """Why no node may start, unless an approved change is open and will stay so long enough."""
    reply = noderoll.send(ENDPOINT, "GET", noderoll.path("v1", "services", service, "changes"))
    windows = sorted(
        (datetime.fromisoformat(it["start"]), datetime.fromisoformat(it["end"]), it["id"])
        for it in json.loads(reply)["changes"]
        if it["state"] == "approved"
    )
    usable = [(start, name) for start, end, name in windows if end - max(start, now) >= needed]
    if not usable:
        return f"{service} has no approved change with {needed // timedelta(minutes=1)} min left"
    start, name = usable[0]
    return None if start <= now else f"change {name} opens at {start.isoformat()}"
