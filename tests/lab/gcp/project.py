"""A project's templates and groups, and the changes that Compute Engine accepts to them."""

import re
from collections.abc import Callable

from lab.gcp import LINK, ZONES
from lab.gcp.groups import Datacenter, Group
from lab.gcp.protocol import GcpError, invalid, merged, not_found, relative
from lab.kube import Json

NAME = r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?"
WRITABLE = {
    *("name", "description", "baseInstanceName", "instanceTemplate", "versions", "targetSize"),
    *("updatePolicy", "distributionPolicy", "autoHealingPolicies", "namedPorts", "targetPools"),
    *("instanceLifecyclePolicy", "listManagedInstancesResults", "fingerprint"),
}

# The work that an operation does later. Like the request's validation, it may raise `GcpError`.
type Work = Callable[[], None]


class Project:
    """Holds a project's resources.

    A method that returns `Work` has only validated the request. Nothing changes until the work is
    called.
    """

    def __init__(self, datacenter: Datacenter) -> None:
        self.datacenter = datacenter
        # Both dictionaries are keyed by path.
        self.templates: dict[str, Json] = {}
        self.groups: dict[str, Group] = {}

    def add_template(self, path: str) -> None:
        number, name = str(next(self.datacenter.numbers)), path.rpartition("/")[2]
        self.templates[path] = {"id": number, "name": name, "selfLink": f"{LINK}/{path}"}
        image = f"family/{name}" if name in self.datacenter.families else name
        disk = {"boot": True, "initializeParams": {"sourceImage": f"global/images/{image}"}}
        self.templates[path]["properties"] = {"disks": [disk]}

    def template(self, link: str) -> Json:
        if relative(link) not in self.templates:
            raise not_found(relative(link))
        return self.templates[relative(link)]

    def group(self, scope: str, name: str) -> Group:
        if (path := f"{scope}/instanceGroupManagers/{name}") not in self.groups:
            raise not_found(path)
        return self.groups[path]

    def insert(self, scope: str, body: Json) -> Work:
        if not re.fullmatch(NAME, body.get("name", "")):
            raise invalid("resource.name", f"must match {NAME}")
        if "targetSize" not in body:
            raise GcpError(400, "required", "Required field 'resource.targetSize' not specified")
        settings = self._checked(scope, merged(_defaults(scope, body["name"]), body))
        path = f"{scope}/instanceGroupManagers/{body['name']}"

        def check_name() -> None:
            if path in self.groups:
                raise GcpError(409, "alreadyExists", f"The resource '{path}' already exists")

        def work() -> None:
            check_name()
            self.groups[path] = Group(self.datacenter, scope, settings)
            self.groups[path].resize(body["targetSize"])

        check_name()
        return work

    def patch(self, group: Group, body: Json) -> Work:
        def checked() -> Json:
            if body.get("fingerprint", group.fingerprint) != group.fingerprint:
                raise GcpError(412, "conditionNotMet", "Supplied fingerprint does not match.")
            settings = self._checked(group.scope, merged(group.settings, body))
            kind = settings["updatePolicy"].get("instanceRedistributionType")
            if kind == "PROACTIVE" and not group.is_even():
                raise invalid("resource.updatePolicy", "the zones must be balanced first")
            return settings

        checked()
        return lambda: group.configure(checked())

    def resize(self, group: Group, size: str) -> Work:
        if not size.isdecimal():
            raise invalid("size", "must be 0 or more")
        if group.autoscaler_mode not in (None, "OFF"):
            raise GcpError(412, "conditionNotMet", "Resizing of autoscaled groups is not allowed.")
        return lambda: group.resize(int(size))

    def create_instances(self, group: Group, body: Json) -> Work:
        """Adds members by name. The request has no way to choose their zones."""
        configs = body.get("instances") or [{}]
        if not all(it.keys() == {"name"} and re.fullmatch(NAME, it["name"]) for it in configs):
            raise invalid("resource.instances", f"the lab takes only a name that matches {NAME}")
        names = [config["name"] for config in configs]

        def check() -> None:
            _check_takes_names(group)
            taken = [member.name for it in self.groups.values() for member in it.members]
            if name := next((it for it in names if (taken + names).count(it) > 1), None):
                raise GcpError(409, "alreadyExists", f"The resource '{name}' already exists")

        def work() -> None:
            check()
            for name in names:
                group.add(name)

        check()
        return work

    def delete_instances(self, group: Group, body: Json) -> Work:
        paths = {relative(link) for link in body["instances"]}

        def work() -> None:
            if not all(re.fullmatch(f"zones/[^/]+/instances/{NAME}", path) for path in paths):
                raise invalid("instances", "the URL is malformed")
            members = [member for member in group.active_members() if member.path in paths]
            if len(members) < len(paths) and not body.get("skipInstancesOnValidationError"):
                raise invalid("instances", "not a member of the group, or already being deleted")
            group.delete(members)

        return work

    def delete(self, group: Group) -> Work:
        if group.backend_service or group.autoscaler_mode:
            message = f"The resource '{group.path}' is already being used"
            raise GcpError(400, "resourceInUseByAnotherResource", message)

        def work() -> None:
            group.resize(0)
            if not self.groups.pop(group.path, None):
                raise not_found(group.path)

        return work

    def _checked(self, scope: str, body: Json) -> Json:
        if unknown := body.keys() - WRITABLE:
            raise invalid(f"resource.{min(unknown)}", "the lab knows no such field")
        is_spread = (
            "distributionPolicy" in body or "instanceRedistributionType" in body["updatePolicy"]
        )
        if is_spread and scope.startswith("zones/"):
            raise invalid("resource", "only a regional group is spread over zones")
        [version] = body.get("versions") or [body]
        template = self.template(version.get("instanceTemplate", ""))["selfLink"]
        derived = dict.fromkeys(["instanceTemplate", "targetSize", "fingerprint"])
        return merged(body, derived | {"versions": [{"instanceTemplate": template}]})


def _check_takes_names(group: Group) -> None:
    """Applies the limitations that Google documents for instances with specific names."""
    conditions = {
        "autoscaling is off": group.autoscaler_mode in (None, "OFF"),
        "updates are opportunistic": group.settings["updatePolicy"]["type"] == "OPPORTUNISTIC",
        "instance redistribution is disabled": not group.redistributes,
    }
    for condition, is_met in conditions.items():
        if not is_met:
            message = f"CreateInstances can be used only when {condition}."
            raise GcpError(412, "conditionNotMet", message)


def _defaults(scope: str, name: str) -> Json:
    common = {
        "baseInstanceName": name,
        "listManagedInstancesResults": "PAGELESS",
        "updatePolicy": {"type": "OPPORTUNISTIC"},
    }
    zones = [{"zone": f"{LINK}/zones/{zone}"} for zone in ZONES]
    regional = {
        "updatePolicy": {"instanceRedistributionType": "PROACTIVE"},
        "distributionPolicy": {"targetShape": "EVEN", "zones": zones},
    }
    return merged(common, regional) if scope.startswith("regions/") else common
