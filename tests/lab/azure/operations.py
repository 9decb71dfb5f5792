"""Long-running operations: a write is accepted at once, and its work is done later."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import RLock

from lab.azure import DEPLOYMENTS, DISKS, LOCATION, SUBSCRIPTION
from lab.azure.documents import timestamp
from lab.azure.faults import Fail, Faults, Stall
from lab.azure.protocol import AzureError, Call, Reply, Routes
from lab.kube import Json
from lab.rate_limits import Buckets
from lab.waiting import Timers

# In seconds on the cloud's clock.
DURATION = 60
RETRY_AFTER = {"Retry-After": "1"}
# Azure's real operation URLs are signed, which makes them this long.
SIGNATURE = {"t": "639021", "c": "MIIH" * 600, "s": "a-b_" * 85}


@dataclass(eq=False)
class Operation:
    call: Call
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    started: str = field(default_factory=timestamp)
    ended: str | None = None
    error: AzureError | None = None
    # Whether a later write has preempted this operation. Its work is still done.
    is_preempted: bool = False
    then: Callable[[], None] = lambda: None

    @property
    def outcome(self) -> str:
        return "Failed" if self.error else "Succeeded"

    def end(self, error: AzureError | None = None) -> None:
        self.ended, self.error = timestamp(), error
        self.then()

    def reply(self, status: int, body: Json | None = None) -> Reply:
        query = {"api-version": self.call.query.get("api-version", ""), **SIGNATURE}
        headers = {"Azure-AsyncOperation": self.call.link(self._path(), query), **RETRY_AFTER}
        if status == 202:
            headers["Location"] = self.call.link(self._path(), query | {"monitor": "true"})
        return Reply(status, body, headers)

    def to_json(self) -> Json:
        document: Json = {"name": self.id, "startTime": self.started}
        if self.is_preempted:
            message = "Operation execution has been preempted by a more recent operation."
            error = {"code": "OperationPreempted", "message": message}
            return document | {"status": "Canceled", "error": error}
        if not self.ended:
            return document | {"status": "Running" if self._is_for(DEPLOYMENTS) else "InProgress"}
        document |= {"status": self.outcome, "endTime": self.ended}
        return document | {"error": self.error.to_json()} if self.error else document

    def _is_for(self, kind: str) -> bool:
        return self.call.kind.lower() == kind.lower()

    def _path(self) -> str:
        if self._is_for(DEPLOYMENTS):
            path = self.call.path.replace("/resourceGroups/", "/resourcegroups/")
            return f"{path}/operationStatuses/{self.id}"
        place = f"/subscriptions/{SUBSCRIPTION}/providers/{self.call.segments[0]}/locations"
        collection = "DiskOperations" if self._is_for(DISKS) else "operations"
        return f"{place}/{LOCATION}/{collection}/{self.id}"


class Operations:
    def __init__(self, timers: Timers, lock: RLock, faults: Faults, clock: Buckets) -> None:
        self.by_id: dict[str, Operation] = {}
        self._timers = timers
        self._lock = lock
        self._faults = faults
        self._clock = clock

    def routes(self) -> Routes:
        return {
            "GET Microsoft.Compute/locations/*/operations/*": self._poll,
            "GET Microsoft.Compute/locations/*/DiskOperations/*": self._poll,
            "GET Microsoft.Network/locations/*/operations/*": self._poll,
            f"GET {DEPLOYMENTS}/*/operationStatuses/*": self._poll,
        }

    def of(self, call: Call) -> Operation:
        return next(it for it in self.by_id.values() if it.call is call)

    def open(self, call: Call) -> Operation:
        """Registers an operation that the caller must end."""
        operation = Operation(call)
        self.by_id[operation.id] = operation
        return operation

    def begin(self, call: Call, work: Callable[[], None] = lambda: None) -> Operation:
        """Starts an operation that runs `work` later, and fails if `work` raises AzureError."""
        operation = self.open(call)
        if self._faults.triggered(Fail, call):
            work = _raise_internal_error

        def proceed() -> None:
            self._timers.after(DURATION / self._clock.speed, lambda: self._finish(operation, work))

        if stall := self._faults.triggered(Stall, call):
            stall.resume = proceed
        else:
            proceed()
        return operation

    def _finish(self, operation: Operation, work: Callable[[], None]) -> None:
        with self._lock:
            try:
                work()
            except AzureError as api_error:
                operation.end(api_error)
            else:
                operation.end()

    def _poll(self, call: Call, _place: str, id: str) -> Reply:
        if not (operation := self.by_id.get(id)):
            raise AzureError(404, "NotFound", "The entity was not found in this Azure location.")
        if "monitor" not in call.query:
            return Reply(200, operation.to_json(), {} if operation.ended else RETRY_AFTER)
        if operation.error:
            raise operation.error
        return Reply(200) if operation.ended else operation.reply(202)


def _raise_internal_error() -> None:
    raise AzureError(500, "InternalExecutionError", "An internal execution error occurred.")
