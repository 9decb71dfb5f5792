"""The API actions that moto lacks or gets wrong. `install` patches them into moto."""

import uuid
from collections.abc import Sequence
from typing import Any

from moto.autoscaling import models
from moto.autoscaling.exceptions import AutoscalingClientError, ValidationError
from moto.autoscaling.responses import AutoScalingResponse
from moto.core.responses import ActionResult, EmptyResult
from moto.ec2.responses.launch_templates import LaunchTemplates
from moto.ec2.utils import filter_dict_attribute_mapping

from lab.aws import launches
from lab.aws.groups import Group, Member
from lab.kube import Json

_describe_versions = LaunchTemplates.describe_launch_template_versions
_create_version = LaunchTemplates.create_launch_template_version
_create_group = AutoScalingResponse.create_auto_scaling_group
_update_group = AutoScalingResponse.update_auto_scaling_group
_put_warm_pool = AutoScalingResponse.put_warm_pool


def install() -> None:
    models.FakeAutoScalingGroup = Group
    models.AutoScalingBackend.notify_terminate_instances = _notice_terminations
    LaunchTemplates.describe_launch_template_versions = _describe_launch_template_versions
    LaunchTemplates.create_launch_template_version = _create_launch_template_version
    filter_dict_attribute_mapping["client-token"] = "client_token"
    for name, action in vars(Actions).items():
        if callable(action):
            setattr(AutoScalingResponse, name, action)


class Actions(AutoScalingResponse):
    def create_auto_scaling_group(self) -> Any:
        backend, name = self.autoscaling_backend, self._get_param("AutoScalingGroupName")
        if name in backend.autoscaling_groups:
            raise AutoscalingClientError(
                "AlreadyExists", "AutoScalingGroup by this name already exists"
            )
        if any(tag["Key"].startswith("aws:") for tag in self._get_param("Tags", [])):
            raise ValidationError("Tag keys starting with 'aws:' are reserved for internal use")
        reply = _create_group(self)
        if role := self._get_param("ServiceLinkedRoleARN"):
            self._group().service_linked_role_arn = role
        for hook in self._get_param("LifecycleHookSpecificationList", []):
            backend.create_lifecycle_hook(
                hook["LifecycleHookName"], name, hook["LifecycleTransition"],
                hook.get("HeartbeatTimeout"), hook.get("DefaultResult"),
            )  # fmt: skip
        return reply

    def update_auto_scaling_group(self) -> Any:
        reply, group = _update_group(self), self._group()
        if (rebalance := self._get_bool_param("CapacityRebalance")) is not None:
            group.capacity_rebalance = rebalance
        if (lifetime := self._get_int_param("MaxInstanceLifetime")) is not None:
            group.max_instance_lifetime = lifetime or None
        return reply

    def put_warm_pool(self) -> Any:
        reply, group = _put_warm_pool(self), self._group()
        if group.warm_pool_configuration.max_group_prepared_capacity == -1:
            group.warm_pool_configuration.max_group_prepared_capacity = None
        group.reconcile()
        return reply

    def describe_warm_pool(self) -> Any:
        group = self._group()
        configuration = group.warm_pool_configuration
        instances = group.warm_instances.describe(group.availability_zones[0])
        return ActionResult({"WarmPoolConfiguration": configuration, "Instances": instances})

    def delete_auto_scaling_group(self) -> Any:
        if self._get_param("ForceDelete"):
            raise NotImplementedError("nothing in the lab may delete a group by force")
        self._group().start_deletion()
        return EmptyResult()

    def delete_launch_configuration(self) -> Any:
        backend, name = self.autoscaling_backend, self._get_param("LaunchConfigurationName")
        for group in backend.autoscaling_groups.values():
            if group.launch_config and group.launch_config.name == name:
                raise AutoscalingClientError(
                    "ResourceInUse",
                    f"Cannot delete launch configuration {name} because it is attached to "
                    f"AutoScalingGroup {group.name}",
                )
        if backend.launch_configurations.pop(name, None) is None:
            raise ValidationError(f"Launch configuration name not found - {name}")
        return EmptyResult()

    def describe_notification_configurations(self) -> Any:
        """Returns an empty list, because the lab cannot add a notification configuration."""
        return self._page("NotificationConfigurations", [], limit=100)

    def describe_auto_scaling_groups(self) -> Any:
        groups = self.autoscaling_backend.describe_auto_scaling_groups(
            self._get_param("AutoScalingGroupNames", []), self._get_param("Filters", [])
        )
        return self._page("AutoScalingGroups", groups, limit=100)

    def describe_auto_scaling_instances(self) -> Any:
        ids = self._get_param("InstanceIds", [])
        members = self.autoscaling_backend.describe_auto_scaling_instances(ids)
        return self._page("AutoScalingInstances", members, limit=50, scale=5)

    def describe_scaling_activities(self) -> Any:
        return self._page("Activities", self._group().activities, limit=100, scale=5)

    def describe_instance_refreshes(self) -> Any:
        return self._page("InstanceRefreshes", self._group().refreshes, limit=100)

    def start_instance_refresh(self) -> Any:
        """Starts a refresh that stays in progress and replaces nothing."""
        group, refresh = self._group(), {"InstanceRefreshId": str(uuid.uuid4())}
        state = {"AutoScalingGroupName": group.name, "Status": "InProgress"}
        group.refreshes.insert(0, refresh | state)
        return ActionResult(refresh)

    def set_desired_capacity(self) -> Any:
        self._group().set_desired_capacity(self._get_int_param("DesiredCapacity"))
        return EmptyResult()

    def launch_instances(self) -> Any:
        return ActionResult(launches.launch_instances(self._group(), dict(self._get_params())))

    def set_instance_protection(self) -> Any:
        protected = self._get_bool_param("ProtectedFromScaleIn")
        self._group().set_protection(self._get_param("InstanceIds"), protected)
        return EmptyResult()

    def create_or_update_tags(self) -> Any:
        for tag in self._get_param("Tags"):
            group = self._group(tag["ResourceId"])
            others = [it for it in group.tags if it["Key"] != tag["Key"]]
            if len(tag.get("Value", "")) > 256:
                raise ValidationError("A tag's value has up to 256 characters.")
            if len(others) >= 50:
                raise AutoscalingClientError("LimitExceeded", "A group has up to 50 tags.")
            group.tags = [*others, {"Value": "", **tag}]
        return EmptyResult()

    def delete_tags(self) -> Any:
        for tag in self._get_param("Tags"):
            group = self._group(tag["ResourceId"])
            group.tags = [it for it in group.tags if it["Key"] != tag["Key"]]
        return EmptyResult()

    def resume_processes(self) -> Any:
        group = self._group()
        self.autoscaling_backend.resume_processes(group.name, self._get_param("ScalingProcesses"))
        group.reconcile()
        return EmptyResult()

    def terminate_instance_in_auto_scaling_group(self) -> Any:
        decrement = self._get_param("ShouldDecrementDesiredCapacity")
        if decrement is None:
            raise ValidationError("Value null at 'shouldDecrementDesiredCapacity'")
        group, member = self._member()
        return ActionResult({"Activity": group.terminate(member, decrement)})

    def complete_lifecycle_action(self) -> Any:
        group, member = self._member()
        if member.lifecycle_state != "Terminating:Wait":
            raise ValidationError(f"No active Lifecycle Action found for {member.instance_id}")
        group.power_off(member)
        return EmptyResult()

    def _group(self, name: str | None = None) -> Group:
        name = name or self._get_param("AutoScalingGroupName")
        group: Group | None = self.autoscaling_backend.autoscaling_groups.get(name)
        if group is None:
            raise ValidationError(f"AutoScalingGroup name not found - {name}")
        return group

    def _member(self) -> tuple[Group, Member]:
        wanted = self._get_param("InstanceId")
        for group in self.autoscaling_backend.autoscaling_groups.values():
            for member in group.instance_states:
                if member.instance_id == wanted:
                    return group, member
        raise ValidationError(
            f"Instance Id not found - No managed instance found for instance ID: {wanted}"
        )

    def _page(self, key: str, items: Sequence[object], limit: int, scale: int = 1) -> Any:
        asked = self._get_int_param("MaxRecords", 50)
        if asked > limit:
            raise ValidationError(f"MaxRecords must be at most {limit}")
        # Real tokens contain characters that a client must URL-encode.
        start = int(self._get_param("NextToken", "0").removesuffix("+/="))
        end = start + min(asked, Group.behaviour.page_size * scale)
        token = f"{end}+/=" if end < len(items) else None
        return ActionResult({key: items[start:end], "NextToken": token})


def _notice_terminations(backend: Any, instance_ids: list[str]) -> None:
    """Replaces instances that were terminated through EC2, as in a spot interruption."""
    for group in backend.autoscaling_groups.values():
        for member in group.instance_states:
            if member.instance_id in instance_ids:
                group.power_off(member)
        group.reconcile()


def _describe_launch_template_versions(response: Any) -> Any:
    reply = _describe_versions(response)
    if response._get_param("ResolveAlias"):
        for version in reply.result["LaunchTemplateVersions"]:
            data: Json = version["LaunchTemplateData"]
            image = Group.behaviour.resolve(data["ImageId"])
            version["LaunchTemplateData"] = data | {"ImageId": image}
    return reply


def _create_launch_template_version(response: Any) -> Any:
    """The new version has the fields of `SourceVersion` that the request does not give."""
    reply = _create_version(response)
    if source := response._get_param("SourceVersion"):
        created = reply.result["LaunchTemplateVersion"]
        template = response.ec2_backend.get_launch_template(created["LaunchTemplateId"])
        data: Json = created["LaunchTemplateData"]
        data |= template.get_version(source).data | data
    return reply
