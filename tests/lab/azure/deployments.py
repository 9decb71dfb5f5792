"""ARM template deployments, which create their resources in turn with the caller's role."""

import re
from collections.abc import Callable

from lab.azure import DEPLOYMENTS, id_of
from lab.azure.documents import require
from lab.azure.operations import Operation, Operations
from lab.azure.protocol import AzureError, Call, Reply, Routes
from lab.azure.resources import Resource, ResourceStore
from lab.azure.templates import resources_of
from lab.kube import Json


class Deployments:
    def __init__(self, operations: Operations, answer: Callable[[Call], Reply]) -> None:
        self.all = ResourceStore[Resource](DEPLOYMENTS)
        self._operations = operations
        self._answer = answer

    def routes(self) -> Routes:
        return {
            f"GET {DEPLOYMENTS}/*": lambda _, name: Reply(200, _to_json(self.all[name])),
            f"PUT {DEPLOYMENTS}/*": self._put,
            f"POST {DEPLOYMENTS}/*/validate": _validate,
        }

    def _put(self, call: Call, name: str) -> Reply:
        existing = self.all.find(name)
        _check(call, name, existing)
        asked = call.body["properties"]
        steps = [_step(it) for it in resources_of(asked["template"], asked.get("parameters", {}))]
        body = {"tags": call.body.get("tags"), "properties": {"mode": asked["mode"]}}
        deployment = self.all.add(Resource(DEPLOYMENTS, name, body))
        overall = self._operations.open(call)
        deployment.track_operation(overall, "Running")
        # No resource has been created yet when the reply is sent.
        self._chain_steps(self._operations.begin(call), steps, overall)
        return overall.reply(200 if existing else 201, _to_json(deployment))

    def _chain_steps(self, previous: Operation, steps: list[Call], overall: Operation) -> None:
        def take_next_step() -> None:
            if previous.error or not steps:
                overall.end(previous.error and _failure(previous.error))
                return
            try:
                self._answer(steps[0])
            except AzureError as api_error:
                overall.end(_failure(api_error))
            else:
                self._chain_steps(self._operations.of(steps[0]), steps[1:], overall)

        previous.then = take_next_step


def _validate(call: Call, name: str) -> Reply:
    _check(call, name, None)
    asked = call.body["properties"]
    resources = resources_of(asked["template"], asked.get("parameters", {}))
    ids = [{"id": _step(it).path} for it in resources]
    return Reply(200, {"properties": {"provisioningState": "Succeeded", "validatedResources": ids}})


def _check(call: Call, name: str, existing: Resource | None) -> None:
    if not re.fullmatch(r"[-\w.()]{1,64}", name):
        raise AzureError(400, "InvalidDeployment", f"The deployment name '{name}' is not valid.")
    if existing and existing.state == "Running":
        message = f"The deployment '{name}' cannot be saved, as it would overwrite an active one."
        raise AzureError(409, "DeploymentActive", message)
    require(call.body, "properties.template", "properties.mode")
    if call.body["properties"]["mode"] != "Incremental":
        raise NotImplementedError("a complete deployment would empty the resource group")


def _step(resource: Json) -> Call:
    body = {key: it for key, it in resource.items() if key not in ("apiVersion", "dependsOn")}
    path = id_of(resource["type"], resource["name"])
    return Call("PUT", path, body, {"api-version": resource["apiVersion"]})


def _failure(cause: AzureError) -> AzureError:
    """Wraps the cause in two levels of generic errors, as Azure does for a failed deployment."""
    message = "The resource write operation reached terminal provisioning state 'Failed'."
    resource = AzureError(409, "ResourceDeploymentFailure", message, cause)
    message = "At least one resource deployment operation failed."
    return AzureError(409, "DeploymentFailed", message, resource)


def _to_json(deployment: Resource) -> Json:
    error = deployment.operation and deployment.operation.error
    return deployment.to_json(timestamp=deployment.created, error=error and error.to_json())
