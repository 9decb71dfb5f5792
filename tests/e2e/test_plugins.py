"""A copy of a built-in plugin, loaded from a file, is treated like any third-party plugin."""

import json
import shutil
from hashlib import sha256

import pytest

from lab.aws import REGION
from lab.plans import Plan
from lab.rollout import pool
from lab.runs import REPOSITORY

GRANTS = {
    f"aws/autoscaling/{REGION}": {
        "read": [
            "DescribeAutoScalingGroups",
            "DescribeInstanceRefreshes",
            "DescribeLifecycleHooks",
            "DescribeScalingActivities",
            "DescribeScheduledActions",
            "DescribeWarmPool",
        ],
        "write": [
            "CreateOrUpdateTags",
            "DeleteTags",
            "LaunchInstances",
            "PutWarmPool",
            "ResumeProcesses",
            "SetDesiredCapacity",
            "SetInstanceProtection",
            "SuspendProcesses",
            "TerminateInstanceInAutoScalingGroup",
            "UpdateAutoScalingGroup",
        ],
    },
    f"aws/ec2/{REGION}": {
        "read": [
            "DescribeInstances",
            "DescribeLaunchTemplateVersions",
            "GetInstanceTypesFromInstanceRequirements",
        ]
    },
    f"aws/elasticloadbalancing/{REGION}": {
        "read": ["DescribeInstanceHealth", "DescribeTargetHealth"],
        "write": [
            "DeregisterInstancesFromLoadBalancer",
            "DeregisterTargets",
            "RegisterInstancesWithLoadBalancer",
            "RegisterTargets",
        ],
    },
}


@pytest.fixture
def rollout(lab):
    lab.outdated_group("workers", 1)
    shutil.copy(REPOSITORY / "host/builtin/aws.wasm", lab.folder / "copy.wasm")

    def write(**settings):
        plugins = {"copy": {"source": "./copy.wasm", **settings}}
        return lab.rollout(pool("workers", plugin="copy"), plugins=plugins)

    return write


def test_a_plugin_with_its_grants_rolls_a_pool(lab, rollout):
    lab.apply(rollout(grants=GRANTS)).expect(0)

    lab.assert_rolled(launches=1)


def test_a_plugin_without_grants_is_refused_and_the_needed_grants_are_printed(lab, rollout):
    run = lab.apply(rollout()).expect(2)

    assert run.says("grants:", "aws/autoscaling", "TerminateInstanceInAutoScalingGroup")
    assert lab.aws.calls == []
    assert lab.writes() == []


def test_a_plan_shows_what_each_plugin_may_read_and_write(lab, rollout):
    file = rollout(grants=GRANTS)

    text = lab.start("plan", "-f", file, "--grants").expect(0)
    plan = json.loads(lab.start("plan", "-f", file, "-o", "json").expect(0).stdout)

    assert text.says(
        f"write aws/autoscaling/{REGION}: CreateOrUpdateTags, DeleteTags, LaunchInstances",
        "Plugin health (validator; built in) can reach nothing",
    )
    copy, health = plan["plugins"]
    assert copy["grants"] == {name: {"write": [], **grant} for name, grant in GRANTS.items()}
    assert (copy["digest"], health["source"]) == (digest(lab), None)


def digest(lab):
    return f"sha256:{sha256((lab.folder / 'copy.wasm').read_bytes()).hexdigest()}"


def test_a_plugin_that_changed_since_the_last_run_is_reported_once(lab, rollout):
    file = rollout(grants=GRANTS)
    lab.apply_until_stalled(file, boots=0).kill()
    lab.release_lease()
    assert not lab.start("plan", "-f", file).expect(0).says("since its last run")
    before = digest(lab)
    with (lab.folder / "copy.wasm").open("ab") as component:
        empty_custom_section = b"\0\2\1x"
        component.write(empty_custom_section)

    run = lab.apply(file)
    run.until_it_says(f"plugin `copy` was {before[:19]} and is now {digest(lab)[:19]}")
    run.until("the record has it", lambda: digest(lab) in record(lab))
    assert not lab.start("plan", "-f", file).expect(0).says("since its last run")
    lab.kubelets.boots.open()

    run.expect(0)
    lab.assert_rolled(launches=1)


def record(lab):
    return json.dumps(lab.kube.get("/api/v1/namespaces/noderoll-state/configmaps/noderoll-lab"))


def test_a_plan_warns_of_grants_that_the_plugin_does_not_ask_for(lab, rollout):
    assert "grant" not in Plan(lab, rollout(grants=GRANTS)).codes("warning")

    file = rollout(grants=GRANTS | {"cluster": {"write": ["DELETE /**"]}})

    assert "write `DELETE /**` on `cluster`, which is more than" in Plan(lab, file).text("grant")
