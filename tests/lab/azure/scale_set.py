"""One scale set: its model, and Azure's validation of that model."""

from dataclasses import dataclass, field

from lab.azure.documents import forbid_changes, get_path, require, timestamp
from lab.azure.operations import Operation
from lab.azure.protocol import AzureError
from lab.azure.resources import Resource
from lab.azure.vm import IMAGE, Vm, check_profile
from lab.kube import Json

PROFILE = "properties.virtualMachineProfile"
IMMUTABLE = (
    "properties.orchestrationMode",
    "properties.platformFaultDomainCount",
    f"{PROFILE}.osProfile.computerNamePrefix",
    f"{PROFILE}.osProfile.adminUsername",
    f"{PROFILE}.{IMAGE}.publisher",
)


@dataclass(eq=False)
class ScaleSet(Resource):
    model_version: int = 1
    model_changed: str = field(default_factory=timestamp)
    # By instance ID.
    instances: dict[str, Vm] = field(default_factory=dict)

    @property
    def is_flexible(self) -> bool:
        return self.properties.get("orchestrationMode") == "Flexible"

    @property
    def profile(self) -> Json:
        profile: Json = self.properties["virtualMachineProfile"]
        return profile

    def active_vms(self) -> dict[str, Vm]:
        return {id: vm for id, vm in self.instances.items() if not vm.is_deleting}

    def instance(self, id: str) -> Vm:
        """Returns an active instance, or raises.

        An instance whose deletion has failed is active.
        """
        if (vm := self.instances.get(id)) and vm.state != "Deleting":
            return vm
        message = f"The provided instanceId {id} is not an active Virtual Machine Scale Set VM"
        raise AzureError(400, "InvalidParameter", f"{message} instanceId.")

    def track_operation(self, operation: Operation, pending_state: str) -> Operation:
        if self.operation and not self.operation.ended:
            self.operation.is_preempted = True
        return super().track_operation(operation, pending_state)

    def replace_body(self, body: Json, is_put: bool) -> None:
        """Stores the body. A PUT moves the model's date, even if it leaves the model as it is."""
        forbid_changes(self.body, body, IMMUTABLE)
        is_new = any(get_path(self.body, it) != get_path(body, it) for it in (PROFILE, "sku.name"))
        self.model_version += is_new
        if is_new or is_put:
            self.model_changed = timestamp()
        self.body = body

    def describe(self, *, with_user_data: bool = False) -> Json:
        """Returns the set as the API shows it. Its capacity includes VMs that are being deleted."""
        document = self.to_json(uniqueId=self.uuid, timeCreated=self.created)
        document["sku"]["capacity"] = len(self.instances)
        get_path(document, PROFILE)["timeCreated"] = self.model_changed
        if not with_user_data:
            get_path(document, PROFILE).pop("userData", None)
        return document | {"etag": self.etag}

    def check(self) -> None:
        require(self.body, "sku.name", f"{PROFILE}.osProfile.computerNamePrefix")
        check_profile(self.profile, f"{self.profile['osProfile']['computerNamePrefix']}000000")
        if not self.is_flexible:
            require(self.properties, "upgradePolicy.mode")
            return
        require(self.properties, "platformFaultDomainCount")
        require(self.profile, "networkProfile.networkApiVersion")
        if "overprovision" in self.properties:
            raise AzureError(400, "InvalidParameter", "Parameter 'overprovision' is not allowed.")

    def check_new_vm(self, vm: Vm) -> None:
        """Applies the exceptions that Azure documents for creating a VM in a scale set."""
        own, zones = self.body.get("zones", []), vm.body.get("zones", [])
        conditions = {
            "does not have orchestration mode set to 'Flexible'": self.is_flexible,
            "has a single placement group": not self.properties.get("singlePlacementGroup"),
            "has automatic zone placement": "placement" not in self.body,
            "is in other zones than the VM": zones in ([[it] for it in own] or [[]]),
        }
        for flaw, is_met in conditions.items():
            if not is_met:
                message = f"Referenced Virtual Machine Scale Set '{self.name}' {flaw}."
                raise AzureError(409, "OperationNotAllowed", message)

    def require_uniform(self) -> None:
        if self.is_flexible:
            what = "Operation 'VirtualMachineScaleSets.virtualMachines.GET' is not allowed"
            raise AzureError(
                400, "BadRequest", f"{what} on Virtual Machine Scale Set '{self.name}'."
            )
