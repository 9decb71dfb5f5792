"""The fake Resource Manager: validates a call, and routes it to the handler for its resource."""

import re
from threading import RLock

from lab.azure import COMPUTE, DISKS, NETWORK, SCOPE, SUBSCRIPTION
from lab.azure.deployments import Deployments
from lab.azure.faults import Faults
from lab.azure.hosts import Hosts
from lab.azure.images import Images
from lab.azure.instances import Instances
from lab.azure.operations import Operations
from lab.azure.protocol import AzureError, Call, Reply, Routes, page
from lab.azure.roles import Role
from lab.azure.scale_sets import ScaleSets
from lab.azure.virtual_machines import VirtualMachines
from lab.harness import Lab
from lab.kube import Json
from lab.rate_limits import Buckets
from lab.waiting import Timers

# How many times as fast as a real one the clock runs, unless a test slows it.
SPEED = 300
# The first matching prefix applies. Disks and galleries have other versions than the rest of
# Compute.
API_VERSIONS = {
    DISKS: ("2024-03-02", "2026-03-02"),
    f"{COMPUTE}/locations/DiskOperations": ("2024-03-02", "2026-03-02"),
    f"{COMPUTE}/galleries": ("2024-03-03", "2026-03-03"),
    COMPUTE: ("2024-11-01", "2026-04-01"),
    NETWORK: ("2024-05-01", "2026-05-01"),
    "Microsoft.Resources": ("2024-03-01",),
    "Microsoft.ContainerService": ("2026-09-01",),
    "Microsoft.Insights": ("2022-10-01",),
}
# Galleries and AKS clusters may be in another resource group. `locations` is in none.
OUTSIDE_RESOURCE_GROUP = re.compile(
    rf"/subscriptions/{SUBSCRIPTION}/.*Microsoft\.\w+/(locations|galleries|managedClusters)(/|$)"
)


class Cloud:
    def __init__(self, lab: Lab, timers: Timers) -> None:
        self.lock = RLock()
        self.faults = Faults()
        # The caller's role. If it is None, every action is allowed.
        self.role: Role | None = None
        self.autoscale_settings: list[Json] = []
        self.hosts, self.images = Hosts(lab), Images()
        self.buckets = Buckets(SPEED)
        self.operations = Operations(timers, self.lock, self.faults, self.buckets)
        self.vms = VirtualMachines(self.operations, self.hosts, self.images)
        instances = Instances(self.vms, self.hosts, self.images)
        self.scale_sets = ScaleSets(
            self.vms.scale_sets, self.operations, instances, self.hosts, self.images
        )
        self.routes: Routes = {
            **self.operations.routes(),
            **self.images.routes(),
            **self.vms.routes(),
            **self.vms.nics.routes(),
            **self.vms.disks.routes(),
            **self.scale_sets.routes(),
            **Deployments(self.operations, self.answer).routes(),
            "GET Microsoft.Insights/autoscalesettings": self._list_autoscale_settings,
        }

    def answer(self, call: Call) -> Reply:
        _check_scope(call)
        _check_version(call)
        if self.role:
            self.role.check(call)
        shape = "/".join("*" if at and at % 2 == 0 else it for at, it in enumerate(call.segments))
        for route, handler in self.routes.items():
            if route.lower() == f"{call.method} {shape}".lower():
                with self.lock:
                    return handler(call, *call.names)
        raise NotImplementedError(f"the lab's Azure does not model {call}")

    def _list_autoscale_settings(self, call: Call) -> Reply:
        return page(call, self.autoscale_settings)


def _check_scope(call: Call) -> None:
    if not call.path.lower().startswith(f"{SCOPE}/".lower()) and not OUTSIDE_RESOURCE_GROUP.match(
        call.path
    ):
        message = f"The resource group of '{call.path}' could not be found."
        raise AzureError(404, "ResourceGroupNotFound", message)


def _check_version(call: Call) -> None:
    if not (version := call.query.get("api-version")):
        message = "The api-version query parameter (?api-version=) is required for all requests."
        raise AzureError(400, "MissingApiVersionParameter", message)
    kind = call.kind.lower()
    known = next(it for prefix, it in API_VERSIONS.items() if kind.startswith(prefix.lower()))
    if version not in known:
        message = f"No registered resource provider found for API version '{version}'"
        raise AzureError(400, "NoRegisteredProviderFound", f"{message} and type '{call.kind}'.")
