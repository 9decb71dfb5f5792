"""Load balancers with connection draining, which moto's load balancers lack."""

from typing import Any

from moto.autoscaling.models import AutoScalingBackend
from moto.core.responses import ActionResult
from moto.elb.responses import ELBResponse
from moto.elbv2.responses import ELBV2Response

from lab.aws import REGION
from lab.aws.groups import Group, Registration
from lab.kube import Json

TARGET_HEALTH: dict[Registration, Json] = {
    "serving": {"State": "healthy"},
    "initial": {"State": "initial", "Reason": "Elb.InitialHealthChecking"},
    "draining": {"State": "draining", "Reason": "Target.DeregistrationInProgress"},
    "out": {"State": "unused", "Reason": "Target.NotRegistered"},
}
INSTANCE_HEALTH: dict[Registration, Json] = {
    "serving": {"State": "InService", "Description": "N/A"},
    "initial": {
        "State": "OutOfService",
        "Description": "Instance has not passed the configured HealthyThreshold number of health "
        "checks consecutively.",
    },
    "draining": {
        "State": "InService",
        "Description": "Instance deregistration currently in progress.",
    },
    "out": {
        "State": "OutOfService",
        "Description": "Instance is not currently registered with the LoadBalancer.",
    },
}


def target_group_arn(name: str) -> str:
    return f"arn:aws:elasticloadbalancing:{REGION}:123456789012:targetgroup/{name}/0123456789abcdef"


def install() -> None:
    AutoScalingBackend.update_attached_elbs = _register_new_instances
    AutoScalingBackend.update_attached_target_groups = _register_new_instances
    ELBV2Response.describe_target_health = _describe_target_health
    ELBV2Response.register_targets = _register
    ELBV2Response.deregister_targets = _deregister
    ELBResponse.describe_instance_health = _describe_instance_health
    ELBResponse.register_instances_with_load_balancer = _register
    ELBResponse.deregister_instances_from_load_balancer = _deregister


def _register_new_instances(backend: Any, name: str) -> None:
    group = backend.autoscaling_groups[name]
    for balancer in (*group.target_group_arns, *group.load_balancer_names):
        registrations = Group.behaviour.balancers.setdefault(balancer, {})
        for member in group.instance_states:
            if member.lifecycle_state == "InService":
                state: Registration = "serving" if Group.behaviour.passes_checks else "initial"
                registrations.setdefault(member.instance_id, state)


def _describe_target_health(request: Any) -> Any:
    registrations, ids = _registrations_and_ids(request)
    found = [
        {"Target": {"Id": id}, "TargetHealth": TARGET_HEALTH[registrations.get(id, "out")]}
        for id in ids
    ]
    return ActionResult({"TargetHealthDescriptions": found})


def _describe_instance_health(request: Any) -> Any:
    registrations, ids = _registrations_and_ids(request)
    found = [{"InstanceId": id, **INSTANCE_HEALTH[registrations.get(id, "out")]} for id in ids]
    return ActionResult({"InstanceStates": found})


def _register(request: Any) -> Any:
    registrations, ids = _registrations_and_ids(request)
    for id in ids:
        registrations[id] = "serving"
    return ActionResult({})


def _deregister(request: Any) -> Any:
    registrations, ids = _registrations_and_ids(request)
    for id in ids:
        if registrations.get(id) in ("serving", "initial"):
            registrations[id] = "out" if Group.behaviour.drains_at_once else "draining"
    return ActionResult({})


def _registrations_and_ids(request: Any) -> tuple[dict[str, Registration], list[str]]:
    """Returns the load balancer's registrations, and the instances asked about: by default all."""
    balancer = request._get_param("TargetGroupArn") or request._get_param("LoadBalancerName")
    ids = [target["Id"] for target in request._get_param("Targets", [])]
    ids += [instance["InstanceId"] for instance in request._get_param("Instances", [])]
    registrations = Group.behaviour.balancers[balancer]
    return registrations, ids or [id for id, state in registrations.items() if state != "out"]
