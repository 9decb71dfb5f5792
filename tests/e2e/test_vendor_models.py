"""The check of requests against the vendors' models must be able to fail."""

import pytest

from lab.azure import NICS, SCALE_SETS, id_of
from lab.gcp import ROOT, ZONAL
from lab.models import Mismatch, aws, azure, gcp

SUSPEND = {"Action": "SuspendProcesses", "Version": "2011-01-01", "AutoScalingGroupName": "a"}
INSTANCES = {"Action": "DescribeInstances", "Version": "2016-11-15"}
GROUP = f"{ROOT}/{ZONAL}/instanceGroupManagers/a"


def in_profile(**profile):
    return {"properties": {"virtualMachineProfile": profile}}


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (SUSPEND | {"ScalingProcesses.member.1": "a"}, SUSPEND | {"ScalingProcesses.1": "a"}),
        (SUSPEND, SUSPEND | {"ScalingProcesses.member.2": "a"}),
        (SUSPEND, SUSPEND | {"Action": "SetDesiredCapacity"}),
        (SUSPEND, SUSPEND | {"AutoScalingGroupName": "a" * 256}),
        (INSTANCES | {"Filter.1.Name": "a"}, INSTANCES | {"Filters.1.Name": "a"}),
        (INSTANCES | {"DryRun": "true"}, INSTANCES | {"DryRun": "True"}),
    ],
)
def test_aws(right, wrong):
    aws.check(right)
    with pytest.raises(Mismatch):
        aws.check(wrong)


@pytest.mark.parametrize(
    ("method", "path", "query", "body"),
    [
        ("POST", f"{GROUP}/grow", {}, None),
        ("POST", f"{GROUP}/resize", {}, None),
        ("GET", GROUP, {"size": "1"}, None),
        ("PATCH", GROUP, {}, {"updatePolicy": {"kind": "PROACTIVE"}}),
        ("PATCH", GROUP, {}, {"updatePolicy": {"type": "proactive"}}),
    ],
)
def test_gcp(method, path, query, body):
    gcp.check("PATCH", GROUP, {"requestId": "1"}, {"updatePolicy": {"type": "PROACTIVE"}})
    with pytest.raises(Mismatch):
        gcp.check(method, path, query, body)


@pytest.mark.parametrize(
    ("method", "path", "query", "body"),
    [
        ("POST", id_of(SCALE_SETS, "a/grow"), {}, None),
        ("GET", id_of(NICS, "a"), {"$filter": "a"}, None),
        ("PATCH", id_of(SCALE_SETS, "a"), {}, in_profile(priority="Spot")),
        ("PUT", id_of(SCALE_SETS, "a"), {}, in_profile(priority="Cheap")),
        ("PUT", id_of(SCALE_SETS, "a"), {}, in_profile(timeCreated="2026-01-01T00:00:00Z")),
        ("PATCH", id_of(SCALE_SETS, "a"), {}, {"sku": {"capacity": "3"}}),
    ],
)
def test_azure(method, path, query, body):
    azure.check("PUT", id_of(SCALE_SETS, "a"), {"api-version": "1"}, in_profile(priority="Spot"))
    with pytest.raises(Mismatch):
        azure.check(method, path, query, body)
