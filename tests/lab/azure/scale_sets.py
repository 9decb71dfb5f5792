"""The API of scale sets, Uniform and Flexible."""

from collections.abc import Callable
from functools import partial

from lab.azure import SCALE_SETS
from lab.azure.documents import get_path, merged, require
from lab.azure.hosts import Hosts
from lab.azure.images import Images
from lab.azure.instances import Instances, describe_instance
from lab.azure.operations import Operation, Operations
from lab.azure.protocol import AzureError, Call, Reply, Routes, page
from lab.azure.resources import ResourceStore, check_preconditions, stored_body
from lab.azure.scale_set import ScaleSet
from lab.azure.vm import IMAGE, Vm
from lab.kube import Json

INSTANCES = f"{SCALE_SETS}/*/virtualMachines"

type Work = Callable[[ScaleSet, Vm], None]


class ScaleSets:
    def __init__(
        self,
        store: ResourceStore[ScaleSet],
        operations: Operations,
        instances: Instances,
        hosts: Hosts,
        images: Images,
    ) -> None:
        self.all = store
        self._operations = operations
        self._instances = instances
        self._hosts = hosts
        self._images = images

    def routes(self) -> Routes:
        return {
            f"GET {SCALE_SETS}": lambda call: page(call, [it.describe() for it in self.all]),
            f"GET {SCALE_SETS}/*": self._get,
            f"PUT {SCALE_SETS}/*": self._put,
            f"PATCH {SCALE_SETS}/*": self._patch,
            f"DELETE {SCALE_SETS}/*": self._delete,
            f"POST {SCALE_SETS}/*/delete": self._delete_instances,
            f"POST {SCALE_SETS}/*/manualupgrade": self._upgrade_instances,
            f"POST {SCALE_SETS}/*/reimage": self._reimage_instances,
            f"GET {INSTANCES}": self._list_instances,
            f"GET {INSTANCES}/*": self._get_instance,
        }

    def _get(self, call: Call, name: str) -> Reply:
        return Reply(200, self.all[name].describe(with_user_data=call.expands("userData")))

    def _put(self, call: Call, name: str) -> Reply:
        if existing := self.all.find(name):
            return self._change(call, existing, stored_body(call))
        check_preconditions(call, None)
        group = self.all.add(self._checked(name, stored_body(call)))
        return self._scale(call, "Creating", group).reply(201, group.describe())

    def _patch(self, call: Call, name: str) -> Reply:
        group = self.all[name]
        return self._change(call, group, merged(group.body, stored_body(call)))

    def _change(self, call: Call, group: ScaleSet, body: Json) -> Reply:
        check_preconditions(call, group)
        if group.state == "Deleting":
            message = f"Virtual Machine Scale Set '{group.name}' is marked for deletion."
            raise AzureError(409, "OperationNotAllowed", message)
        group.replace_body(self._checked(group.name, body).body, is_put=call.method == "PUT")
        return self._scale(call, "Updating", group).reply(200, group.describe())

    def _checked(self, name: str, body: Json) -> ScaleSet:
        group = ScaleSet(SCALE_SETS, name, body)
        group.check()
        self._images.exact_version(get_path(group.profile, IMAGE))
        return group

    def _scale(self, call: Call, pending_state: str, group: ScaleSet) -> Operation:
        """Scales the set to the requested capacity.

        Scale-in deletes the oldest VMs, even undrained.
        """
        active_vms = list(group.active_vms().values())
        capacity = call.body.get("sku", {}).get("capacity", len(active_vms))
        if capacity < len(active_vms):
            return self._remove(call, group, active_vms[: len(active_vms) - capacity])
        new = [self._instances.add(group) for _ in range(capacity - len(active_vms))]
        return self._begin(call, pending_state, group, new, "Creating", self._instances.provision)

    def _delete(self, call: Call, name: str) -> Reply:
        if not (group := self.all.find(name)):
            return Reply(204)
        if group.is_flexible and group.instances:
            message = f"Virtual Machine Scale Set '{name}' cannot be deleted while it has VMs."
            raise AzureError(409, "OperationNotAllowed", message)
        vms = list(group.instances.values())
        for vm in vms:
            self._hosts.start_deletion(vm)

        def delete() -> None:
            for vm in vms:
                self._instances.discard(group, vm)
            self.all.remove(group)

        return group.track_operation(self._operations.begin(call, delete), "Deleting").reply(202)

    def _delete_instances(self, call: Call, name: str) -> Reply:
        group = self.all[name]
        return self._remove(call, group, _named(call, group)).reply(202)

    def _remove(self, call: Call, group: ScaleSet, vms: list[Vm]) -> Operation:
        for vm in vms:
            self._hosts.start_deletion(vm)
        return self._begin(call, "Updating", group, vms, "Deleting", self._instances.discard)

    def _upgrade_instances(self, call: Call, name: str) -> Reply:
        group = self.all[name]
        return self._restart(call, group, _named(call, group), self._instances.upgrade)

    def _reimage_instances(self, call: Call, name: str) -> Reply:
        """Reimages the named instances, or all instances if the call names none."""
        group = self.all[name]
        vms = (
            _named(call, group) if "instanceIds" in call.body else list(group.active_vms().values())
        )
        reimage = partial(self._instances.reimage, version=call.body.get("exactVersion"))
        return self._restart(call, group, vms, reimage)

    def _restart(self, call: Call, group: ScaleSet, vms: list[Vm], work: Work) -> Reply:
        for vm in vms:
            self._hosts.shut_down(vm)
        return self._begin(call, "Updating", group, vms, "Updating", work).reply(202)

    def _list_instances(self, call: Call, name: str) -> Reply:
        group, with_view = self.all[name], call.expands("instanceView")
        if with_view:
            group.require_uniform()
        document = [describe_instance(group, id, with_view=with_view) for id in group.instances]
        return page(call, document)

    def _get_instance(self, call: Call, name: str, id: str) -> Reply:
        group = self.all[name]
        group.require_uniform()
        if id not in group.instances:
            raise AzureError(404, "NotFound", "The entity was not found in this Azure location.")
        return Reply(200, describe_instance(group, id, with_view=call.expands("instanceView")))

    def _begin(
        self,
        call: Call,
        pending_state: str,
        group: ScaleSet,
        vms: list[Vm],
        vm_pending_state: str,
        work: Work,
    ) -> Operation:
        """Starts one operation on the scale set, which runs `work` on each of these VMs."""

        def work_on_each() -> None:
            for vm in vms:
                work(group, vm)

        operation = self._operations.begin(call, work_on_each)
        for vm in vms:
            vm.track_operation(operation, vm_pending_state)
        return group.track_operation(operation, pending_state)


def _named(call: Call, group: ScaleSet) -> list[Vm]:
    require(call.body, "instanceIds")
    return [group.instance(id) for id in call.body["instanceIds"]]
