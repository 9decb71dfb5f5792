"""Faults that a test can inject into noderoll's calls to AWS."""

from dataclasses import dataclass, field
from itertools import count
from threading import Event

from lab.aws.signing import AwsError, Key


@dataclass
class Call:
    key: Key
    service: str
    params: dict[str, str]
    # `pending`, `ok`, `lost`, or the code of an error.
    outcome: str = "pending"

    @property
    def user(self) -> str:
        return self.key.user

    @property
    def action(self) -> str:
        return self.params.get("Action", "")

    @property
    def is_write(self) -> bool:
        return not self.action.startswith(("Describe", "Get", "List"))


class ReplyLost(Exception):
    """Makes the server close the connection without a reply."""


class Fault:
    def before(self, call: Call) -> None:
        """Runs before the call is applied. It may delay the call, or raise to reject it."""

    def after(self, call: Call) -> None:
        """Runs once the call has had its effect, before the reply is sent."""

    def release(self) -> None:
        """Releases any call that this fault is holding."""


class LoseReplies(Fault):
    """Applies the first write and every `every`th after it, but drops their replies."""

    def __init__(self, every: int) -> None:
        self._every = every
        self._writes = count()

    def after(self, call: Call) -> None:
        if call.is_write and next(self._writes) % self._every == 0:
            raise ReplyLost


class ThrottleReads(Fault):
    def __init__(self, every: int) -> None:
        self._every = every
        self._reads = count(1)

    def before(self, call: Call) -> None:
        if not call.is_write and next(self._reads) % self._every == 0:
            raise throttling(call.service)


def throttling(service: str) -> AwsError:
    if service == "ec2":
        return AwsError(503, "RequestLimitExceeded", "Request limit exceeded.")
    return AwsError(400, "Throttling", "Rate exceeded")


@dataclass
class Deny(Fault):
    """Rejects every call of an action, as IAM does."""

    action: str

    def before(self, call: Call) -> None:
        if call.action == self.action:
            what = f"{call.service}:{call.action}"
            raise AwsError(403, "AccessDenied", f"{call.user} is not authorized to perform: {what}")


@dataclass
class Pause(Fault):
    """Holds the `nth` call that has this parameter or action, until `release`.

    With `applied`, the call takes effect first and only its reply is held.
    """

    param_or_action: str
    nth: int = 1
    applied: bool = False
    held: Call | None = None
    _seen: int = 0
    _released: Event = field(default_factory=Event)

    def before(self, call: Call) -> None:
        if not self.applied:
            self._hold(call)

    def after(self, call: Call) -> None:
        if self.applied:
            self._hold(call)

    def release(self) -> None:
        self._released.set()

    def _hold(self, call: Call) -> None:
        if self.param_or_action in call.params or self.param_or_action == call.action:
            self._seen += 1
            if self._seen == self.nth:
                self.held = call
                self._released.wait()


LAUNCH = "LaunchInstances"
# Parameters by which a `Pause` recognises a call, whichever action carries them.
RESIZE = "DesiredCapacity"
TERMINATE = "ShouldDecrementDesiredCapacity"
