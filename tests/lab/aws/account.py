"""The administrator's side of AWS: creates groups and changes their images, through boto3."""

from typing import Any, Literal

import boto3
from botocore.config import Config

from lab.aws import REGION
from lab.aws.groups import ALIAS
from lab.aws.server import AwsServer
from lab.aws.signing import Key
from lab.control_plane import ADMIN
from lab.kube import Json

INSTANCE_TYPE = "m5.large"

# Where a group gets its image from.
type Source = Literal["numbered", "$Latest", "$Default", "mixed", "ssm", "launch-configuration"]


class Account:
    def __init__(self, server: AwsServer) -> None:
        self._server = server
        self._session = boto3.Session(region_name=REGION)
        key = server.keys.issue(ADMIN)
        self.autoscaling = self.client("autoscaling", key)
        self.ec2 = self.client("ec2", key)

    def client(self, service: str, key: Key, url: str | None = None) -> Any:
        return self._session.client(
            service,
            endpoint_url=url or self._server.url,
            aws_access_key_id=key.id,
            aws_secret_access_key=key.secret,
            aws_session_token=key.token,
            config=Config(retries={"total_max_attempts": 1}, proxies={}),
        )

    def groups(self, *names: str) -> list[Json]:
        pages = self.autoscaling.get_paginator("describe_auto_scaling_groups")
        return list(pages.paginate(AutoScalingGroupNames=names).search("AutoScalingGroups[]"))

    def live_groups(self) -> dict[str, Json]:
        """Returns the groups by name, without those that are being deleted."""
        return {it["AutoScalingGroupName"]: it for it in self.groups() if "Status" not in it}

    def launch_configurations(self) -> list[str]:
        listed = self.autoscaling.describe_launch_configurations()["LaunchConfigurations"]
        return [configuration["LaunchConfigurationName"] for configuration in listed]

    def create_group(self, name: str, source: Source, image: str, **settings: object) -> None:
        if source == "launch-configuration":
            launch = self._launch_configuration(name, image)
        else:
            data = {
                "ImageId": self._image_field(name, source, image),
                "InstanceType": INSTANCE_TYPE,
            }
            self.ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=data)
            launch = _template(name, source, 1)
        self.autoscaling.create_auto_scaling_group(AutoScalingGroupName=name, **launch, **settings)

    def set_image(self, name: str, source: Source, image: str) -> None:
        """Changes what the group launches from now on, in the way that suits its source."""
        match source:
            case "launch-configuration":
                self.update_group(name, **self._launch_configuration(name, image))
            case "ssm":
                self._image_field(name, source, image)
            case "$Latest":
                self.add_version(name, image)
            case "$Default":
                version = str(self.add_version(name, image))
                self.ec2.modify_launch_template(LaunchTemplateName=name, DefaultVersion=version)
            case "numbered" | "mixed":
                self.update_group(name, **_template(name, source, self.add_version(name, image)))

    def add_version(self, template: str, image: str) -> int:
        data = {"ImageId": image, "InstanceType": INSTANCE_TYPE}
        reply = self.ec2.create_launch_template_version(
            LaunchTemplateName=template, LaunchTemplateData=data
        )
        return int(reply["LaunchTemplateVersion"]["VersionNumber"])

    def update_group(self, name: str, **changes: object) -> None:
        self.autoscaling.update_auto_scaling_group(AutoScalingGroupName=name, **changes)

    def _launch_configuration(self, group: str, image: str) -> Json:
        name = {"LaunchConfigurationName": f"{group}-{image}"}
        self.autoscaling.create_launch_configuration(
            **name, ImageId=image, InstanceType=INSTANCE_TYPE
        )
        return name

    def _image_field(self, group: str, source: Source, image: str) -> str:
        if source != "ssm":
            return image
        self._server.behaviour.parameters[f"/images/{group}"] = image
        return f"{ALIAS}/images/{group}"


def _template(name: str, source: Source, number: int) -> Json:
    version = source if source.startswith("$") else str(number)
    template = {"LaunchTemplateName": name, "Version": version}
    if source != "mixed":
        return {"LaunchTemplate": template}
    overrides = [{"InstanceType": INSTANCE_TYPE}, {"InstanceType": "m5a.large"}]
    policy = {"LaunchTemplateSpecification": template, "Overrides": overrides}
    return {"MixedInstancesPolicy": {"LaunchTemplate": policy}}
