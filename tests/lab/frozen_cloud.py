"""Captures and restores what an unfinished rollout has done to the lab's Auto Scaling groups."""

from lab.aws import ZONES
from lab.harness import Lab
from lab.kube import NODES, Json
from lab.machines import Machine, State
from lab.waiting import wait_for

# The launch template of every group in a frozen scenario.
TEMPLATE = "workers"


def capture_cloud(lab: Lab) -> Json:
    """Returns the groups by name, and every instance that they have had, in launch order."""
    groups = lab.account.live_groups()
    listed = {it["InstanceId"]: it for group in groups.values() for it in group["Instances"]}
    return {
        "groups": {name: _settings(group) for name, group in groups.items()},
        "instances": [
            {
                "group": machine.group,
                "exists": machine.id in listed,
                "protected": listed.get(machine.id, {}).get("ProtectedFromScaleIn", False),
            }
            for machine in lab.fleet.machines
            if machine.group in groups
        ],
    }


def restore_groups(lab: Lab, state: Json) -> None:
    """Creates the missing groups, and launches and terminates instances as the rollout did."""
    autoscaling, existing = lab.account.autoscaling, lab.account.live_groups()
    for name, group in state["groups"].items():
        settings = {
            "AutoScalingGroupName": name,
            "MinSize": 0,
            "MaxSize": len(state["instances"]),
            "LaunchTemplate": {"LaunchTemplateName": TEMPLATE, "Version": group["templateVersion"]},
        }
        if name in existing:
            autoscaling.update_auto_scaling_group(**settings)
        else:
            autoscaling.create_auto_scaling_group(**settings, AvailabilityZones=ZONES[:1])
    for instance in state["instances"][len(lab.fleet.machines) :]:
        size = len(lab.fleet.existing(instance["group"]))
        lab.account.update_group(instance["group"], DesiredCapacity=size + 1)
    for instance, machine in zip(state["instances"], lab.fleet.machines, strict=False):
        if not instance["exists"]:
            _remove(lab, machine)


def restore_holds(lab: Lab, state: Json) -> None:
    """Sets each group's size limits, suspended processes, scale-in protection and tags."""
    autoscaling = lab.account.autoscaling
    for name, group in state["groups"].items():
        lab.account.update_group(
            name,
            MinSize=group["min"],
            MaxSize=group["max"],
            NewInstancesProtectedFromScaleIn=group["protectsNewInstances"],
        )
        # An empty list would suspend every process.
        if processes := group["suspended"]:
            autoscaling.suspend_processes(AutoScalingGroupName=name, ScalingProcesses=processes)
        place = {"ResourceId": name, "ResourceType": "auto-scaling-group"}
        for tag in group["tags"]:
            autoscaling.create_or_update_tags(Tags=[place | tag])
    for instance, machine in zip(state["instances"], lab.fleet.machines, strict=False):
        if instance["protected"]:
            autoscaling.set_instance_protection(
                AutoScalingGroupName=machine.group,
                InstanceIds=[machine.id],
                ProtectedFromScaleIn=True,
            )


def _remove(lab: Lab, machine: Machine) -> None:
    lab.account.autoscaling.terminate_instance_in_auto_scaling_group(
        InstanceId=machine.id, ShouldDecrementDesiredCapacity=True
    )
    wait_for(f"{machine.id} to be gone", lambda: machine.state == State.GONE)
    lab.kube.delete(f"{NODES}/{machine.node}")


def _settings(group: Json) -> Json:
    return {
        "min": group["MinSize"],
        "max": group["MaxSize"],
        "templateVersion": group["LaunchTemplate"]["Version"],
        "suspended": sorted(it["ProcessName"] for it in group["SuspendedProcesses"]),
        "protectsNewInstances": group["NewInstancesProtectedFromScaleIn"],
        "tags": [
            {key: tag[key] for key in ("Key", "Value", "PropagateAtLaunch")}
            for tag in group["Tags"]
        ],
    }
