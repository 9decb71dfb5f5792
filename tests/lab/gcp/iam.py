"""The IAM permissions that each method requires, and those that docs/plugins/gcp.md lists."""

import re

from lab.kube import Json
from lab.runs import REPOSITORY

GROUPS = "compute.instanceGroupManagers"
BY_METHOD = {
    "list": [f"{GROUPS}.list"],
    "get": [f"{GROUPS}.get"],
    "listManagedInstances": [f"{GROUPS}.list"],
    "listErrors": [f"{GROUPS}.list"],
    "createInstances": [f"{GROUPS}.update"],
    "resize": [f"{GROUPS}.update"],
    "deleteInstances": [f"{GROUPS}.update"],
    "patch": [f"{GROUPS}.update"],
    "insert": [f"{GROUPS}.create", "compute.instanceGroups.create"],
    "delete": [f"{GROUPS}.delete", "compute.instanceGroups.delete"],
}
# A caller who sets a group's template must be allowed to create a VM from that template.
TO_USE_A_TEMPLATE = [
    "compute.instanceTemplates.useReadOnly",
    "compute.instances.create",
    "compute.instances.setLabels",
    "compute.instances.setMetadata",
    "compute.instances.setTags",
    "compute.disks.create",
    "compute.images.useReadOnly",
    "compute.subnetworks.use",
    "iam.serviceAccounts.actAs",
]


def required(method: str, body: Json) -> list[str]:
    """Returns the permissions that a call requires.

    Methods of resources other than groups have full names, such as `autoscalers.get`, and require
    the permission of the same name.
    """
    names_a_template = body.keys() & {"instanceTemplate", "versions"}
    return BY_METHOD.get(method, [f"compute.{method}"]) + (
        TO_USE_A_TEMPLATE if names_a_template else []
    )


def documented(*uses: str, page: str = "gcp") -> set[str]:
    """Returns the permissions in the documented table's rows whose first cell names a use."""
    manual = (REPOSITORY / f"docs/plugins/{page}.md").read_text()
    section = manual.partition("\n## Permissions\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (.*?) \| (.*?) \|$", section, re.MULTILINE)
    cells = [cell for use, cell in rows if any(f"`{word}`" in use for word in uses)]
    return {permission for cell in cells for permission in re.findall(r"`(.*?)`", cell)}
