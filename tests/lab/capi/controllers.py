"""Fake controllers for MachineDeployments, MachineSets and Machines."""

import secrets

from lab.capi import GROUP, INFRASTRUCTURE, PAUSED, scaling
from lab.capi.api import Api
from lab.capi.objects import (
    FINALIZER,
    annotations,
    child_of,
    condition,
    condition_status,
    machine_count,
    owned_by,
    replicas,
    template_fields,
)
from lab.harness import Lab
from lab.kube import NODES, Json, is_terminating, name, uid
from lab.kubelets import WORKER_ROLE
from lab.machines import Machine, State

NO_CREATION = f"{GROUP}/disable-machine-create"
# This annotation names the MachineDeployment or MachineSet that is a Machine's group in the fleet.
POOL = "lab.test/pool"


class Controllers:
    """Reconciles the objects of one namespace.

    The controllers do not drain, so the recorder sees any pod that noderoll left on a Machine.
    """

    def __init__(self, lab: Lab, api: Api, namespace: str) -> None:
        # For each template that cannot be provisioned: the infrastructure provider's error message.
        self.failures: dict[str, str] = {}
        # Whether the Machine controller does nothing while any MachineSet is paused.
        self.stalls_while_paused = False
        self._lab = lab
        self._api = api
        self._namespace = namespace
        self._launched: dict[str, Machine] = {}
        lab.timers.every(0.02, self._reconcile)

    def _reconcile(self) -> None:
        reconcilers = {
            "MachineDeployment": self._deployment,
            "MachineSet": self._set,
            "Machine": self._machine,
        }
        for kind, reconcile in reconcilers.items():
            for item in self._all(kind):
                reconcile(item)

    def _deployment(self, deployment: Json) -> None:
        sets = owned_by(deployment, self._all("MachineSet"))
        if not self._may_scale(deployment, sets) or self._lacks_template(deployment, sets):
            return
        old = [it for it in sets if template_fields(it) != template_fields(deployment)]
        new = next((it for it in sets if it not in old), None) or self._create_set(deployment)
        sizes = scaling.set_sizes(replicas(deployment), new, old)
        for it in (new, *old):
            size, creation_flag = sizes[name(it)], {NO_CREATION: "false" if it is new else "true"}
            if replicas(it) != size or not creation_flag.items() <= annotations(it).items():
                self._api.patch(
                    it, {"metadata": {"annotations": creation_flag}, "spec": {"replicas": size}}
                )

    def _lacks_template(self, deployment: Json, sets: list[Json]) -> bool:
        """Returns whether the infrastructure template is missing, and updates `ScalingUp`.

        While the template is missing, no MachineSet is created or scaled, and only the message of
        that condition says why.
        """
        template = template_fields(deployment)["infrastructureRef"]["name"]
        is_missing = template not in self._lab.kubelets.images
        is_short = sum(map(machine_count, sets)) < replicas(deployment)
        message = "Scaling up is blocked because LabMachineTemplate does not exist"
        wanted = is_short if is_missing else None
        if condition_status(deployment, "ScalingUp") != wanted:
            reported = [condition("Paused", False, "NotPaused")]
            reported += (
                [condition("ScalingUp", is_short, "ScalingUp", message)] if is_missing else []
            )
            self._api.patch(deployment, {"status": {"conditions": reported}})
        return is_missing

    def _create_set(self, deployment: Json) -> Json:
        spec = {key: deployment["spec"][key] for key in ("clusterName", "selector", "template")}
        metadata = child_of(deployment, _name_after(deployment))
        body = {"metadata": metadata, "spec": spec | {"replicas": 0}}
        return self._api.create("MachineSet", self._namespace, body)

    def _set(self, machine_set: Json) -> None:
        machines = owned_by(machine_set, self._all("Machine"))
        if not self._may_scale(machine_set, machines):
            return
        for machine in scaling.machines_to_delete(machines, replicas(machine_set)):
            if not is_terminating(machine):
                self._api.delete(machine)
        # The real controller overwrites the bootstrap Secret's name on existing Machines too.
        secret = template_fields(machine_set)["bootstrap"].get("dataSecretName")
        for machine in machines:
            if secret and machine["spec"]["bootstrap"].get("dataSecretName") != secret:
                self._api.patch(machine, {"spec": {"bootstrap": {"dataSecretName": secret}}})
        may_create = annotations(machine_set).get(NO_CREATION) != "true"
        if may_create and len(machines) < replicas(machine_set):
            machines.append(self._create_machine(machine_set))
        if machine_count(machine_set) != len(machines):
            self._api.patch(machine_set, {"status": {"replicas": len(machines)}})

    def _create_machine(self, machine_set: Json) -> Json:
        metadata = child_of(machine_set, _name_after(machine_set))
        spec = machine_set["spec"]["template"]["spec"]
        origin = {
            f"{GROUP}/cloned-from-name": spec["infrastructureRef"]["name"],
            f"{GROUP}/cloned-from-groupkind": f"LabMachineTemplate.{INFRASTRUCTURE}",
        }
        clone = {"name": metadata["name"], "labels": metadata["labels"], "annotations": origin}
        self._api.create("LabMachine", self._namespace, {"metadata": clone})
        reference = {"apiGroup": INFRASTRUCTURE, "kind": "LabMachine", "name": metadata["name"]}
        owners = machine_set["metadata"].get("ownerReferences", [machine_set["metadata"]])
        metadata["annotations"] = {POOL: owners[0]["name"]}
        body = {"metadata": metadata, "spec": spec | {"infrastructureRef": reference}}
        return self._api.create("Machine", self._namespace, body)

    def _may_scale(self, item: Json, children: list[Json]) -> bool:
        """Handles finalizers, pausing and deletion, and returns whether scaling may go ahead.

        Like the real controllers, it makes one change in each reconcile.
        """
        is_paused = PAUSED in annotations(item)
        if not item["metadata"].get("finalizers"):
            self._api.patch(item, {"metadata": {"finalizers": [FINALIZER]}})
        elif condition_status(item, "Paused") != is_paused:
            reported = condition("Paused", is_paused, "Paused" if is_paused else "NotPaused")
            self._api.patch(item, {"status": {"conditions": [reported]}})
        elif is_paused or not is_terminating(item):
            return not is_paused
        elif children:
            self._api.delete(children[0])
        else:
            self._api.patch(item, {"metadata": {"finalizers": None}})
        return False

    def _machine(self, machine: Json) -> None:
        if self.stalls_while_paused and any(
            condition_status(it, "Paused") for it in self._all("MachineSet")
        ):
            return
        phase = machine.get("status", {}).get("phase")
        if is_terminating(machine) and phase == "Deleting":
            self._tear_down(machine)
        elif is_terminating(machine):
            self._api.patch(machine, {"status": {"phase": "Deleting"}})
        elif phase is None or (phase == "Provisioning" and not self.failures):
            self._provision(machine)
        elif phase == "Provisioned" and name(machine) in map(name, self._lab.cluster.nodes.all()):
            joined = {"phase": "Running", "nodeRef": {"name": name(machine)}}
            self._api.patch(machine, {"status": joined})

    def _provision(self, machine: Json) -> None:
        [clone] = self._clones_of(machine)
        template = annotations(clone)[f"{GROUP}/cloned-from-name"]
        if failure := self.failures.get(template):
            failed = condition("InfrastructureReady", False, "InstanceProvisionFailed", failure)
            self._api.patch(machine, {"status": {"phase": "Provisioning", "conditions": [failed]}})
            return
        pool, provider_id = annotations(machine)[POOL], f"lab://{uid(machine)}"
        launched = Machine(uid(machine), pool, "zone-a", template, provider_id, name(machine))
        self._launched[uid(machine)] = launched
        self._lab.kubelets.roles.setdefault(pool, WORKER_ROLE)
        self._api.patch(machine, {"spec": {"providerID": provider_id}})
        self._lab.fleet.launch(launched)
        self._api.patch(machine, {"status": {"phase": "Provisioned", "conditions": []}})

    def _tear_down(self, machine: Json) -> None:
        if launched := self._launched.get(uid(machine)):
            self._lab.fleet.advance(launched, State.GONE)
            self._lab.kube.delete(f"{NODES}/{launched.node}")
        # The LabMachine is gone already if an API server outage interrupted an earlier attempt.
        for clone in self._clones_of(machine):
            self._api.delete(clone)
        self._api.patch(machine, {"metadata": {"finalizers": None}})

    def _clones_of(self, machine: Json) -> list[Json]:
        return [it for it in self._all("LabMachine") if name(it) == name(machine)]

    def _all(self, kind: str) -> list[Json]:
        return self._api.cached(kind, self._namespace)


def _name_after(owner: Json) -> str:
    return f"{name(owner)}-{secrets.token_hex(3)}"
