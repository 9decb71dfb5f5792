"""Compute's throttling limits for each resource, from "Compute throttling limits"."""

from lab.azure import COMPUTE
from lab.azure.protocol import Call
from lab.rate_limits import Limit

LISTINGS = Limit("listings of a set's VMs", 30, 10)
READS = Limit("reads", 36, 12)
POLLS = Limit("polls", 45, 15)
UPDATES = Limit("updates", 12, 4)
DELETIONS = Limit("deletions", 12, 4)
COLLECTIONS = Limit("listings in the subscription", 900, 300)


def bucket_of(call: Call) -> tuple[Limit, str] | None:
    """Returns the limit that the call counts against, and the resource whose bucket it is."""
    resource = "/".join(call.segments[:3]).lower()
    # The lab's pages are tiny, so a listing counts as the one request that it would really be.
    if call.segments[0].lower() != COMPUTE.lower() or "$skiptoken" in call.query:
        return None
    if call.matches("GET */operations/*"):
        return POLLS, call.path
    if not call.segments[1].lower().startswith("virtualmachine"):
        return None
    if call.matches("GET */virtualMachineScaleSets/*/virtualMachines"):
        return LISTINGS, resource
    if call.method == "GET":
        return (READS, call.path.lower()) if call.names else (COLLECTIONS, "")
    return (
        DELETIONS if call.matches("DELETE *") or call.matches("*/delete") else UPDATES
    ), resource
