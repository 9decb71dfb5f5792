"""Sets up Azure for one test, and checks its state after a rollout."""

from collections.abc import Callable
from pathlib import Path

from lab.azure import (
    AVAILABILITY_SETS,
    LOCATION,
    NICS,
    RESOURCE_GROUP,
    SCALE_SETS,
    SUBSCRIPTION,
    VMS,
    id_of,
    request_bodies,
)
from lab.azure.cloud import Cloud
from lab.azure.documents import merged
from lab.azure.faults import Fault
from lab.azure.protocol import Call
from lab.azure.request_bodies import Mode, ubuntu
from lab.azure.resources import Resource
from lab.azure.roles import Role
from lab.azure.scale_set import ScaleSet
from lab.azure.server import Server
from lab.azure.vm import Vm
from lab.examples import Example
from lab.harness import Lab
from lab.kube import Json, is_ready, name
from lab.machines import Image
from lab.runs import Run
from lab.waiting import wait_for

# What the provider asks for, in seconds on the cloud's clock.
POLL_INTERVAL = 25
OLD = "24.04.9"
OLD_IMAGE = ubuntu(OLD)


class Azure:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self.cloud = Cloud(lab, lab.timers)
        self.server = Server(self.cloud, lab.timers.errors)
        token = lab.folder / "azure-token"
        token.write_text(self.server.token)
        auth = {"bearer": {"file": str(token)}}
        self.endpoints = {"azure": {"url": self.server.url, "auth": auth}}
        self.publish(OLD_IMAGE, Image(boot=0))

    def close(self) -> None:
        # pytest shows this only for a test that has failed.
        print(*self.writes(), sep="\n")
        self.server.stop()

    # Setup.

    def publish(self, reference: Json, image: Image | None = None) -> Json:
        self._lab.kubelets.images[self.cloud.images.publish(reference)] = image or Image()
        return reference

    def scale_set(
        self, group: str, mode: Mode, size: int, image: Json = OLD_IMAGE, **changes: object
    ) -> ScaleSet:
        """Creates a scale set, and waits until all its nodes have joined."""
        body = merged(request_bodies.scale_set(group, mode, size, image), changes)
        self._write("PUT", SCALE_SETS, {group: body})
        self._wait_for_nodes()
        return self.cloud.scale_sets.all[group]

    def change_model(self, group: ScaleSet, **profile: object) -> None:
        patch = {"properties": {"virtualMachineProfile": profile}}
        self._write("PATCH", SCALE_SETS, {group.name: patch})

    def rewrite(self, group: ScaleSet) -> None:
        """Writes the set back unchanged, as `az vmss update` does."""
        self._write("PUT", SCALE_SETS, {group.name: group.body | {"sku": group.describe()["sku"]}})

    def availability_set(self, group: str, vms: list[str]) -> None:
        """Creates an availability set with these VMs, and waits until their nodes have joined."""
        body = {"location": LOCATION, "sku": {"name": "Aligned"}}
        self.cloud.vms.availability_sets.add(Resource(AVAILABILITY_SETS, group, body))
        self._write("PUT", NICS, {f"{vm}-nic": request_bodies.nic() for vm in vms})
        self._write("PUT", VMS, {vm: request_bodies.vm(vm, group, OLD_IMAGE) for vm in vms})
        self._wait_for_nodes()

    def allow(self, *uses: str, only: str = "") -> None:
        """Restricts callers to the actions that the documentation lists for these uses.

        Call this after the setup, because the role applies to the lab's own calls too.
        """
        self.cloud.role = Role.documented(uses, only)

    def inject[F: Fault](self, fault: F) -> F:
        self.cloud.faults.all.append(fault)
        return fault

    def pool(self, config: Json, **settings: object) -> Json:
        place = {"subscription": SUBSCRIPTION, "resourceGroup": RESOURCE_GROUP}
        provider = {"plugin": "azure", "config": place | config}
        return {"name": "workers", "provider": provider, "settle": "0s", **settings}

    def example(self, example: str) -> Json:
        """Returns the pool of a file in `examples/` whose spec has one pool and nothing else."""
        spec = Example(example, self._lab.folder).spec
        assert list(spec) == ["pools"]
        [pool] = spec["pools"]
        return dict(pool)

    def rollout(self, *pools: Json) -> Path:
        interval = f"{1000 * POLL_INTERVAL / self.cloud.buckets.speed:.0f}ms"
        pools = tuple({"pollInterval": interval, **pool} for pool in pools)
        return self._lab.rollout(*pools, endpoints=self.endpoints)

    # Actions.

    def kill_at(self, fault: Fault, run: Run) -> None:
        run.until(f"{fault} strikes", lambda: fault.has_triggered)
        run.kill()
        self._lab.release_lease()

    def rerun(self, file: Path, then: Callable[[], None]) -> Run:
        """Starts `apply` again, and calls `then` once the new run has listed the VMs."""
        run = self._lab.apply(file)
        run.until("it holds the Lease", self._lab.lease_holder)
        seen = len(self.server.calls)
        run.until("it has listed the VMs", lambda: any(map(_reads_vms, self.calls()[seen:])))
        then()
        return run

    # Queries and assertions.

    def calls(self, pattern: str = "*") -> list[Call]:
        with self.cloud.lock:
            return [call for call in self.server.calls if call.matches(pattern)]

    def writes(self) -> list[str]:
        return [f"{call}: {call.outcome}" for call in self.calls() if call.is_write]

    def vms(self) -> list[Vm]:
        uniform = [group for group in self.cloud.scale_sets.all if not group.is_flexible]
        return [*self.cloud.vms.all, *(vm for it in uniform for vm in it.instances.values())]

    def assert_settled(self, sizes: dict[str, int], version: str, launches: int) -> None:
        """Asserts that exactly these sets exist, and that all VMs are provisioned with `version`.

        It also asserts that nothing is orphaned, no call was denied, and every injected fault has
        triggered.
        """
        with self.cloud.lock:
            vms = self.vms()
            groups = [*self.cloud.scale_sets.all, *self.cloud.vms.availability_sets]
            assert {it.name: sum(vm.group is it for vm in vms) for it in groups} == sizes
            states = [(vm.state, vm.machine and vm.machine.image) for vm in vms]
            assert states == [("Succeeded", version)] * sum(sizes.values()), states
        self.assert_nothing_is_orphaned()
        denied = [str(call) for call in self.calls() if "AuthorizationFailed" in call.outcome]
        assert not denied, f"the role does not allow {denied}"
        idle = [fault for fault in self.cloud.faults.all if not fault.has_triggered]
        assert not idle, f"never struck: {idle}"
        self._lab.assert_clean(launches)

    def assert_nothing_is_orphaned(self) -> None:
        attachments = [*self.cloud.vms.nics.all, *self.cloud.vms.disks.all]
        orphans = [attachment.name for attachment in attachments if not attachment.vm]
        assert not orphans, f"left behind: {orphans}"

    def _write(self, method: str, kind: str, bodies: dict[str, Json]) -> None:
        query = {"api-version": "2024-05-01" if kind == NICS else "2024-11-01"}
        calls = [Call(method, id_of(kind, key), body, query) for key, body in bodies.items()]
        for call in calls:
            self.cloud.answer(call)
        operations = list(map(self.cloud.operations.of, calls))
        wait_for(f"Azure to write {list(bodies)}", lambda: all(it.ended for it in operations))

    def _wait_for_nodes(self) -> None:
        def joined() -> set[str]:
            nodes = self._lab.cluster.nodes.all()
            return {name(it) for it in nodes if is_ready(it) and not it["spec"].get("taints")}

        wait_for("the VMs' nodes", lambda: {vm.node for vm in self.vms()} <= joined())


def _reads_vms(call: Call) -> bool:
    """Returns whether the call lists VMs past the first page, which is always empty."""
    return call.matches("GET */virtualMachines") and "$skiptoken" in call.query
