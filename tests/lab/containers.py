"""The kubelets' other half: starting and stopping the pods that are bound to their nodes."""

from collections.abc import Callable

from lab.gate import Gate
from lab.kube import GONE, Informer, Json, Kube, is_ready, is_terminating, name, pod_path, uid
from lab.kubelets import Kubelet, Kubelets, now
from lab.waiting import Timers

# Annotations that give a pod's times in seconds. It may also `never` start.
START = "lab.test/start"
STOP = "lab.test/stop"


class Containers:
    def __init__(
        self, kube: Kube, timers: Timers, kubelets: Kubelets, nodes: Informer, pods: Informer
    ) -> None:
        self.starts = Gate()
        self.stops = Gate()
        # UIDs of the pods whose containers have exited.
        self.stopped: set[str] = set()
        # By label: what runs such a pod, in place of a server that just turns ready.
        self.programs: dict[str, Callable[[Json], None]] = {}
        self._starting: set[str] = set()
        self._started: set[str] = set()
        self._stopping: set[str] = set()
        self._kube = kube
        self._timers = timers
        self._kubelets = kubelets
        self._pods = pods
        pods.listeners.append(self._on_pod)
        nodes.listeners.append(self._on_node)

    def finish(self, pod: Json) -> None:
        """Its containers exit by themselves, with success."""
        self._started.discard(uid(pod))
        self._report(pod, "Succeeded", ready=False)

    def crash(self, pod: Json) -> None:
        """It stays unready until `recover`."""
        self._started.discard(uid(pod))
        self._report(pod, "Running", ready=False)

    def recover(self, pod: Json) -> None:
        self._start(pod)

    def report_container(self, pod: Json, phase: str, state: Json) -> None:
        """For a program: the state of its pod's first container."""
        container = pod["spec"]["containers"][0]
        status = {"name": container["name"], "image": container["image"], "state": state}
        self._report(pod, phase, ready=False, containerStatuses=[status])

    def catch_up(self, node: str) -> None:
        """A kubelet that is back deals with what happened to its pods meanwhile."""
        for pod in self._pods.all():
            if pod["spec"].get("nodeName") == node:
                self._stopping.discard(uid(pod))
                self._on_pod(pod)

    def _on_node(self, node: Json) -> None:
        # The node controller marks the pods of a NotReady node unready; recovery is ours.
        for pod in self._pods.all():
            if pod["spec"].get("nodeName") == name(node) and uid(pod) in self._started:
                self._restore(pod)

    def _on_pod(self, pod: Json) -> None:
        if not self._kubelet(pod) or uid(pod) not in self._pods.objects:
            return
        if is_terminating(pod):
            if uid(pod) not in self._stopping:
                self._stopping.add(uid(pod))
                self.stops.enter(lambda: self._plan_stop(pod))
        elif uid(pod) in self._started:
            self._restore(pod)
        elif uid(pod) not in self._starting:
            self._starting.add(uid(pod))
            self.starts.enter(lambda: self._plan_start(pod))

    def _plan_start(self, pod: Json) -> None:
        delay = _time(pod, START)
        if labels := self.programs.keys() & pod["metadata"].get("labels", {}).keys():
            self._timers.after(0, lambda: self.programs[min(labels)](pod))
        elif delay == "never":
            self._timers.after(0, lambda: self._report(pod, "Running", ready=False))
        else:
            self._timers.after(float(delay), lambda: self._start(pod))

    def _plan_stop(self, pod: Json) -> None:
        self._timers.after(float(_time(pod, STOP)), lambda: self._stop(pod))

    def _start(self, pod: Json) -> None:
        self._started.add(uid(pod))
        kubelet = self._kubelet(pod)
        if kubelet and uid(pod) not in self._stopping:
            self._report(pod, "Running", ready=kubelet.ready)

    def _restore(self, pod: Json) -> None:
        kubelet = self._kubelet(pod)
        if kubelet and kubelet.ready and pod["status"]["phase"] == "Running" and not is_ready(pod):
            self._timers.after(0.05, lambda: self._start(pod))

    def _stop(self, pod: Json) -> None:
        if not self._kubelet(pod):
            return
        self.stopped.add(uid(pod))
        if pod["metadata"].get("finalizers"):
            self._report(pod, "Succeeded", ready=False)
        self._kube.delete(pod_path(pod), gracePeriodSeconds=0, preconditions={"uid": uid(pod)})

    def _report(self, pod: Json, phase: str, ready: bool, **status: object) -> None:
        conditions = [
            {"type": kind, "status": str(ready), "lastTransitionTime": now()}
            for kind in ("ContainersReady", "Ready")
        ]
        patch = {
            "metadata": {"uid": uid(pod)},
            "status": {"phase": phase, "conditions": conditions, **status},
        }
        # 422 is the answer to a patch with another pod's UID.
        self._kube.patch(f"{pod_path(pod)}/status", patch, ignore=(*GONE, 422))

    def _kubelet(self, pod: Json) -> Kubelet | None:
        """The pod's kubelet, while that lives."""
        kubelet = self._kubelets.by_node.get(pod["spec"].get("nodeName"))
        return kubelet if kubelet and kubelet.alive else None


def _time(pod: Json, key: str) -> str:
    return str(pod["metadata"].get("annotations", {}).get(key, "0.05"))
