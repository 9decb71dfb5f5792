"""A test's handle on one Auto Scaling group."""

from dataclasses import dataclass

from lab.aws.account import Account, Source
from lab.aws.balancers import target_group_arn
from lab.kube import Json
from lab.kubelets import Kubelets
from lab.machines import Fleet, Image, Machine

# The processes that noderoll suspends.
AUTOMATION = ("AZRebalance", "AlarmNotification", "InstanceRefresh")


def register(kubelets: Kubelets, image: Image) -> str:
    name = f"ami-{len(kubelets.images) + 1:08x}"
    kubelets.images[name] = image
    return name


@dataclass
class NodeGroup:
    name: str
    source: Source
    # The ID of the image that the group launches now.
    image: str
    account: Account
    fleet: Fleet
    kubelets: Kubelets

    def upgrade(self, image: Image | None = None) -> None:
        """Moves the group to a new image, which makes all its machines outdated."""
        self.image = register(self.kubelets, image or Image())
        self.account.set_image(self.name, self.source, self.image)

    def publish(self, image: Image | None = None) -> Json:
        """Adds a template version without changing the group, and returns it as a `target`."""
        self.image = register(self.kubelets, image or Image())
        version = self.account.add_version(self.name, self.image)
        return {"launchTemplate": {"name": self.name, "version": version}}

    def machines(self) -> list[Machine]:
        return self.fleet.existing(self.name)

    def outdated(self) -> list[Machine]:
        return [machine for machine in self.machines() if machine.image != self.image]

    def describe(self) -> Json:
        return self.account.groups(self.name)[0]

    def update(self, **changes: object) -> None:
        self.account.update_group(self.name, **changes)

    def suspended(self) -> set[str]:
        return {process["ProcessName"] for process in self.describe()["SuspendedProcesses"]}

    def suspend(self, *processes: str) -> None:
        self.account.autoscaling.suspend_processes(
            AutoScalingGroupName=self.name, ScalingProcesses=processes
        )

    def resume(self, *processes: str) -> None:
        self.account.autoscaling.resume_processes(
            AutoScalingGroupName=self.name, ScalingProcesses=processes
        )

    def terminate(self, machine: Machine, decrement: bool) -> None:
        self.account.autoscaling.terminate_instance_in_auto_scaling_group(
            InstanceId=machine.id, ShouldDecrementDesiredCapacity=decrement
        )

    def protect(self, *machines: Machine, protected: bool = True) -> None:
        self.account.autoscaling.set_instance_protection(
            AutoScalingGroupName=self.name,
            InstanceIds=[machine.id for machine in machines],
            ProtectedFromScaleIn=protected,
        )

    def protect_all(self) -> None:
        """Protects the group's instances from scale-in, and those that it launches later."""
        self.update(NewInstancesProtectedFromScaleIn=True)
        self.protect(*self.machines())

    def attach_balancers(self, target_group: str, classic: str) -> None:
        group = {"AutoScalingGroupName": self.name}
        self.account.autoscaling.attach_load_balancer_target_groups(
            **group, TargetGroupARNs=[target_group_arn(target_group)]
        )
        self.account.autoscaling.attach_load_balancers(**group, LoadBalancerNames=[classic])

    def tag_as_aws(self, key: str, value: str) -> None:
        """Adds a tag of the kind that only AWS's own services may set."""
        place = {"ResourceId": self.name, "ResourceType": "auto-scaling-group"}
        tag = {"Key": key, "Value": value, "PropagateAtLaunch": False}
        self.account.autoscaling.create_or_update_tags(Tags=[place | tag])

    def hold_terminations(self) -> None:
        self.account.autoscaling.put_lifecycle_hook(
            AutoScalingGroupName=self.name,
            LifecycleHookName="hold",
            LifecycleTransition="autoscaling:EC2_INSTANCE_TERMINATING",
        )

    def release_terminations(self) -> None:
        hook = {"AutoScalingGroupName": self.name, "LifecycleHookName": "hold"}
        self.account.autoscaling.delete_lifecycle_hook(**hook)
        for instance in self.describe()["Instances"]:
            if instance["LifecycleState"] == "Terminating:Wait":
                self.account.autoscaling.complete_lifecycle_action(
                    **hook, InstanceId=instance["InstanceId"], LifecycleActionResult="CONTINUE"
                )
