"""A small Kubernetes client that works with plain JSON."""

import json
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from threading import Event, RLock, Thread
from typing import Any

import urllib3

type Json = dict[str, Any]

NODES = "/api/v1/nodes"
PODS = "/api/v1/pods"
# The statuses which mean that the object is gone, or that another has taken its name.
GONE = (404, 409)


class Unavailable(Exception):
    """The API server is down or still starting."""


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


class Kube:
    def __init__(self, url: str, ca: Path, token: str) -> None:
        self._url = url
        self._authorization = {"Authorization": f"Bearer {token}"}
        self._http = urllib3.PoolManager(ca_certs=str(ca), maxsize=16, retries=False)

    def is_ready(self) -> bool:
        try:
            return self._send("GET", "/readyz").status == 200
        except Unavailable:
            return False

    def get(self, path: str, ignore: Collection[int] = ()) -> Json:
        return self._call("GET", path, None, ignore)

    def items(self, path: str) -> list[Json]:
        return list(self.get(path)["items"])

    def create(self, path: str, body: Json, ignore: Collection[int] = ()) -> Json:
        return self._call("POST", path, body, ignore)

    def patch(self, path: str, body: Json, ignore: Collection[int] = ()) -> Json:
        return self._call("PATCH", path, body, ignore)

    def delete(self, path: str, **options: object) -> None:
        self._call("DELETE", path, options, GONE)

    def watch(self, path: str, version: str) -> Iterator[Json]:
        query = f"watch=true&allowWatchBookmarks=true&resourceVersion={version}"
        reply = self._send("GET", f"{path}?{query}", preload_content=False, timeout=None)
        try:
            if reply.status != 200:
                raise Unavailable(f"watch {path}: {reply.status}")
            pending = b""
            for chunk in reply.stream():
                *lines, pending = (pending + chunk).split(b"\n")
                yield from map(json.loads, lines)
        except urllib3.exceptions.HTTPError as error:
            raise Unavailable(str(error)) from error
        finally:
            reply.close()

    def _call(self, method: str, path: str, body: Json | None, ignore: Collection[int]) -> Json:
        """Sends a request and returns the reply, or an empty object for a status in `ignore`."""
        reply = self._send(method, path, body=json.dumps(body) if body else None)
        if reply.status in ignore:
            return {}
        if reply.status >= 400:
            raise ApiError(reply.status, f"{method} {path}: {reply.data.decode()}")
        return dict(reply.json())

    def _send(self, method: str, path: str, **options: Any) -> urllib3.BaseHTTPResponse:
        kind = _patch_type(path) if method == "PATCH" else "json"
        headers = {**self._authorization, "Content-Type": f"application/{kind}"}
        options.setdefault("timeout", 30)
        try:
            reply = self._http.request(method, self._url + path, headers=headers, **options)
        except urllib3.exceptions.HTTPError as error:
            raise Unavailable(str(error)) from error
        if reply.status in (429, 503, 504):
            raise Unavailable(f"{method} {path}: {reply.status}")
        return reply


class Informer:
    """Caches the objects of one kind by UID, and calls the listeners on each change.

    An informer serves many tests, so an exception in a listener does not stop it. The exception is
    kept, and `detach` returns it.
    """

    def __init__(self, kube: Kube, path: str) -> None:
        self.objects: dict[str, Json] = {}
        self.listeners: list[Callable[[Json], None]] = []
        self._kube = kube
        self._path = path
        self._errors: list[Exception] = []
        self._listener_lock = RLock()
        self._stopped = Event()
        Thread(target=self._run, daemon=True).start()

    def all(self) -> list[Json]:
        return list(self.objects.values())

    def detach(self) -> list[Exception]:
        """Removes the listeners once none is running, and returns the exceptions they raised."""
        with self._listener_lock:
            self.listeners.clear()
            errors, self._errors = self._errors, []
        return errors

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        while True:
            try:
                self._watch(self._list())
            except (Unavailable, ApiError):
                if self._stopped.wait(0.3):
                    return

    def _list(self) -> str:
        listing = self._kube.get(self._path)
        before, self.objects = self.objects, {uid(item): item for item in listing["items"]}
        for item in (before | self.objects).values():
            self._notify(item)
        return str(listing["metadata"]["resourceVersion"])

    def _watch(self, version: str) -> None:
        for event in self._kube.watch(self._path, version):
            item = event["object"]
            match event["type"]:
                case "ADDED" | "MODIFIED":
                    self.objects[uid(item)] = item
                    self._notify(item)
                case "DELETED":
                    self.objects.pop(uid(item), None)
                    self._notify(item)
                case "ERROR":
                    raise Unavailable(item["message"])

    def _notify(self, item: Json) -> None:
        with self._listener_lock:
            for listener in list(self.listeners):
                try:
                    listener(item)
                except Unavailable:
                    # The informer lists again, and then notifies the listeners of this object
                    # again.
                    raise
                except Exception as error:
                    self._errors.append(error)


def _patch_type(path: str) -> str:
    """Returns the patch type for a path.

    Custom resources do not support strategic merge patches.
    """
    is_custom = any(it in path for it in (".x-k8s.io/", "/noderoll.dev/", "/karpenter."))
    return "merge-patch+json" if is_custom else "strategic-merge-patch+json"


def name(item: Json) -> str:
    return str(item["metadata"]["name"])


def uid(item: Json) -> str:
    return str(item["metadata"]["uid"])


def pod_path(pod: Json) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{name(pod)}"


def is_ready(item: Json) -> bool:
    conditions = item["status"].get("conditions", [])
    return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)


def is_finished(pod: Json) -> bool:
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def is_terminating(item: Json) -> bool:
    return "deletionTimestamp" in item["metadata"]


def is_cordoned(node: Json) -> bool:
    return bool(node["spec"].get("unschedulable"))
