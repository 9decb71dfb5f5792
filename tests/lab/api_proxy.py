"""A proxy in front of the lab's API server, which can be slow, throttle or break watches."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from threading import Event
from urllib.parse import parse_qsl, urlsplit

import urllib3

from lab.control_plane import RUNNERS
from lab.harness import Lab
from lab.kube import PODS
from lab.stub import Reply, Request, Stream

FORWARDED_HEADERS = ("Accept", "Authorization", "Content-Type")


@dataclass(frozen=True)
class Arrival:
    time: float
    method: str
    path: str
    query: dict[str, str]

    @property
    def is_watch(self) -> bool:
        return "watch" in self.query


class ApiProxy:
    """Pass `env=proxy.environment()` to `Lab.start`. Every switch applies at once."""

    def __init__(self, lab: Lab) -> None:
        self.arrivals: list[Arrival] = []
        # The seconds that are added to each request, and to each write of a ConfigMap.
        self.delay = 0.0
        self.config_map_write_delay = 0.0
        # What the server reports as its version, in place of its own.
        self.version: str | None = None
        # Lines that are added to the server's metrics.
        self.metrics = ""
        # These bearer tokens get a 401.
        self.revoked: set[str] = set()
        # When the first 429 of `throttle` was sent.
        self.throttled_at: float | None = None
        self._throttle: tuple[int, bool] | None = None
        self._are_watches_broken = False
        self._watches: list[urllib3.BaseHTTPResponse] = []
        self._pod_events_flow = Event()
        self._pod_events_flow.set()
        self._stopped = Event()
        self._lab, self._cluster = lab, lab.cluster
        authority = str(lab.cluster.certificate[0])
        self._http = urllib3.PoolManager(ca_certs=authority, maxsize=32, retries=False)
        self.url = lab.serve(self._answer).url
        lab.cleanup.callback(self._stop)

    def environment(self, user: str = RUNNERS[0]) -> dict[str, str]:
        return {"KUBECONFIG": str(self._cluster.kubeconfig(user, self.url))}

    def throttle(self, seconds: int, *, retry_after: bool = True) -> None:
        """Answers 429 for this long, counted from the next request."""
        self.throttled_at, self._throttle = None, (seconds, retry_after)

    def break_watches(self) -> None:
        """Ends the open watches, and answers new ones with 503 until `restore_watches`."""
        self._are_watches_broken = True
        while self._watches:
            # It may have ended already.
            with suppress(OSError, RuntimeError, ValueError):
                self._watches.pop().shutdown()

    def silence_pod_watches(self) -> None:
        """Keeps watches of pods open, and holds their events back until `restore_watches`."""
        self._pod_events_flow.clear()

    def restore_watches(self) -> None:
        self._are_watches_broken = False
        self._pod_events_flow.set()

    def lists(self, path: str) -> int:
        """Returns how often everything at this path has been listed."""
        whole = (it for it in self.arrivals if it.query.keys() == {"limit"})
        return sum(it.path == path for it in whole)

    def _answer(self, request: Request) -> Reply:
        url = urlsplit(request.path)
        arrival = Arrival(time.monotonic(), request.method, url.path, dict(parse_qsl(url.query)))
        self.arrivals.append(arrival)
        is_config_map_write = request.method != "GET" and "/configmaps" in url.path
        if self._stopped.wait(self.delay + self.config_map_write_delay * is_config_map_write):
            return None
        if self.version and url.path == "/version":
            minor = dict.fromkeys(("minor", "emulationMinor"), self.version.split(".")[1])
            return 200, self._cluster.kube.get("/version") | minor | {"gitVersion": self.version}
        if self.metrics and url.path == "/metrics":
            return 200, self._lab.kubectl("get", "--raw", "/metrics") + self.metrics
        return self._refuse(request, arrival) or self._forward(request, arrival)

    def _refuse(self, request: Request, arrival: Arrival) -> Reply:
        if request.headers.get("Authorization", "").removeprefix("Bearer ") in self.revoked:
            return 401, {"kind": "Status", "message": "Unauthorized", "code": 401}
        if self._throttle:
            seconds, retry_after = self._throttle
            self.throttled_at = self.throttled_at or arrival.time
            if arrival.time < self.throttled_at + seconds:
                headers = {"Retry-After": str(seconds)} if retry_after else {}
                return 429, Stream([b"Too many requests, please try again later.\n"], headers)
        if arrival.is_watch and self._are_watches_broken:
            return 503, "no healthy upstream"
        return None

    def _forward(self, request: Request, arrival: Arrival) -> Reply:
        headers = {key: request.headers[key] for key in FORWARDED_HEADERS if key in request.headers}
        try:
            reply = self._http.request(
                request.method,
                self._cluster.url + request.path,
                body=request.body or None,
                headers=headers,
                preload_content=not arrival.is_watch,
            )
        except urllib3.exceptions.HTTPError:
            return None
        kept = {k: reply.headers[k] for k in ("Content-Type", "Retry-After") if k in reply.headers}
        body = self._events(reply, arrival) if arrival.is_watch else [reply.data]
        return reply.status, Stream(body, kept)

    def _events(self, reply: urllib3.BaseHTTPResponse, arrival: Arrival) -> Iterator[bytes]:
        self._watches.append(reply)
        if self._are_watches_broken:
            self.break_watches()
        try:
            with suppress(urllib3.exceptions.HTTPError):
                for piece in reply.stream():
                    self._hold_if_silenced(arrival)
                    yield piece
            self._hold_if_silenced(arrival)
        finally:
            reply.close()

    def _hold_if_silenced(self, arrival: Arrival) -> None:
        if arrival.path == PODS:
            self._pod_events_flow.wait()

    def _stop(self) -> None:
        self._stopped.set()
        self.break_watches()
        self._pod_events_flow.set()
