"""The lab's mock AWS behaves like Auto Scaling in the cases where moto alone would not."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.request import ProxyHandler, build_opener

import pytest
from botocore.exceptions import ClientError, ConnectionClosedError

from lab.aws import ZONES
from lab.aws.faults import LAUNCH, RESIZE, Deny, LoseReplies, Pause, ThrottleReads
from lab.aws.signing import Key
from lab.waiting import wait_for


@pytest.fixture
def runner(lab):
    return lab.account.client("autoscaling", lab.aws.keys.issue("noderoll"))


def states(group):
    return [instance["LifecycleState"] for instance in group.describe()["Instances"]]


def resize(client, size):
    client.set_desired_capacity(AutoScalingGroupName="workers", DesiredCapacity=size)


def launch(client, count, token, **options):
    return client.launch_instances(
        AutoScalingGroupName="workers", RequestedCapacity=count, ClientToken=token, **options
    )


@pytest.mark.parametrize("source", ["numbered", "$Latest", "$Default", "mixed"])
def test_an_instance_remembers_its_template_version(lab, source):
    workers = lab.group("workers", 1, source=source)
    workers.upgrade()
    workers.update(DesiredCapacity=2)

    group = workers.describe()
    assert [i["LaunchTemplate"]["Version"] for i in group["Instances"]] == ["1", "2"]
    assert ("MixedInstancesPolicy" in group) == (source == "mixed")
    assert ("LaunchTemplate" in group) == (source != "mixed")
    assert len(workers.outdated()) == 1


def test_an_instance_remembers_its_launch_configuration(lab):
    workers = lab.group("workers", 1, source="launch-configuration")
    workers.upgrade()
    workers.update(DesiredCapacity=2)

    group = workers.describe()
    old, new = (instance["LaunchConfigurationName"] for instance in group["Instances"])
    assert old != new == group["LaunchConfigurationName"]


def test_an_image_alias_is_resolved_on_request(lab):
    workers = lab.group("workers", 1, source="ssm")
    workers.upgrade()

    def image(**options):
        reply = lab.account.ec2.describe_launch_template_versions(
            LaunchTemplateName="workers", Versions=["$Latest"], **options
        )
        return reply["LaunchTemplateVersions"][0]["LaunchTemplateData"]["ImageId"]

    assert image(ResolveAlias=True) == workers.image
    assert image().startswith("resolve:ssm:")
    [old] = workers.outdated()
    reply = lab.account.ec2.describe_instances(
        Filters=[{"Name": "instance-id", "Values": [old.id]}]
    )
    assert reply["Reservations"][0]["Instances"][0]["ImageId"] == old.image


def test_one_call_lists_the_aliased_versions_of_every_template(lab):
    workers = lab.group("workers", 0, source="$Latest")
    workers.upgrade()

    reply = lab.account.ec2.describe_launch_template_versions(Versions=["$Latest", "$Default"])

    versions = {v["VersionNumber"]: v["DefaultVersion"] for v in reply["LaunchTemplateVersions"]}
    assert versions == {1: True, 2: False}


def test_bounds_are_enforced_and_terminated_instances_are_unknown(lab, runner):
    workers = lab.group("workers", 1, bounds=(1, 1))
    [machine] = workers.machines()
    lab.end_setup()

    with pytest.raises(ClientError, match="above max"):
        resize(runner, 2)
    with pytest.raises(ClientError, match="min size"):
        workers.terminate(machine, decrement=True)
    workers.terminate(machine, decrement=False)
    wait_for("the machine to go", lambda: lab.recorder.machines("gone"))
    with pytest.raises(ClientError, match=r"ValidationError.*No managed instance found"):
        workers.terminate(machine, decrement=False)
    assert (lab.recorder.launches(), lab.recorder.peak_machines["workers"]) == (1, 2)


def test_scale_out_fills_the_emptiest_zone_and_scale_in_takes_from_the_fullest(lab):
    workers = lab.outdated_group("workers", 3, zones=3)
    first, second, _ = workers.machines()
    lab.end_setup()

    workers.terminate(second, decrement=False)
    workers.update(DesiredCapacity=4)
    workers.update(DesiredCapacity=3)

    assert [machine.zone for machine in lab.recorder.machines("launched")] == [ZONES[1], ZONES[0]]
    assert lab.recorder.machines("removed") == [second, first]


def test_a_lifecycle_hook_holds_a_terminating_instance(lab):
    workers = lab.group("workers", 1)
    [machine] = workers.machines()
    workers.hold_terminations()

    workers.terminate(machine, decrement=True)
    assert states(workers) == ["Terminating:Wait"]

    workers.release_terminations()
    wait_for("the instance to go", lambda: states(workers) == [])


def test_launches_wait_while_suspended_and_fail_without_capacity(lab, runner):
    workers = lab.group("workers", 0)
    lab.aws.behaviour.launch_retry_time = 0.1
    workers.suspend("Launch")
    resize(runner, 1)
    assert workers.machines() == []

    lab.aws.behaviour.out_of_capacity = True
    workers.resume("Launch")
    activity = runner.describe_scaling_activities(AutoScalingGroupName="workers")["Activities"][0]
    assert activity["StatusCode"] == "Failed"
    assert "sufficient m5.large capacity" in activity["StatusMessage"]

    lab.aws.behaviour.out_of_capacity = False
    wait_for("the launch to be retried", workers.machines)


def test_a_group_being_deleted_still_reserves_its_name_and_launch_configuration(lab, runner):
    workers = lab.group("workers", 1, source="launch-configuration")
    [configuration] = lab.account.launch_configurations()
    name = {"AutoScalingGroupName": "workers"}
    with pytest.raises(ClientError, match="ResourceInUse"):
        runner.delete_auto_scaling_group(**name)
    workers.update(DesiredCapacity=0)
    wait_for("the instance to go", lambda: states(workers) == [])

    lab.aws.behaviour.deletion_time = 60
    runner.delete_auto_scaling_group(**name)

    assert workers.describe()["Status"] == "Delete in progress"
    with pytest.raises(ClientError, match="AlreadyExists"):
        runner.create_auto_scaling_group(**name, MinSize=0, MaxSize=1)
    with pytest.raises(ClientError, match="ResourceInUse"):
        runner.delete_launch_configuration(LaunchConfigurationName=configuration)


def test_lists_come_in_short_pages_and_show_instance_refreshes(lab, runner):
    for name in ("one", "two", "three"):
        lab.group(name, 0)
    runner.start_instance_refresh(AutoScalingGroupName="one")

    assert len(runner.describe_auto_scaling_groups(MaxRecords=100)["AutoScalingGroups"]) == 2
    assert len(lab.account.groups()) == 3
    [refresh] = runner.describe_instance_refreshes(AutoScalingGroupName="one")["InstanceRefreshes"]
    assert refresh["Status"] == "InProgress"


def test_only_a_live_key_with_its_own_secret_is_accepted(lab):
    def describe(key):
        return lab.account.client("autoscaling", key).describe_auto_scaling_groups()

    with build_opener(ProxyHandler({})).open(f"{lab.aws.url}/credentials/noderoll/600") as reply:
        issued = json.load(reply)
    key = Key("", issued["AccessKeyId"], issued["SecretAccessKey"], issued["SessionToken"])

    assert describe(key)["AutoScalingGroups"] == []
    with pytest.raises(ClientError, match="SignatureDoesNotMatch"):
        describe(replace(key, secret="mistyped"))
    with pytest.raises(ClientError, match="ExpiredToken"):
        describe(lab.aws.keys.issue("noderoll", lifetime=-1))


def test_faults_lose_throttle_and_pause_calls(lab, runner):
    workers = lab.group("workers", 0)
    lab.aws.inject(LoseReplies(every=2))
    lab.aws.inject(ThrottleReads(every=1))
    pause = lab.aws.inject(Pause(RESIZE, nth=2))

    with pytest.raises(ConnectionClosedError):
        resize(runner, 1)
    with pytest.raises(ClientError, match="Throttling"):
        runner.describe_auto_scaling_groups()
    with ThreadPoolExecutor() as background:
        background.submit(resize, runner, 2)
        wait_for("the call to be held", lambda: pause.held)
        while_held = len(workers.machines())
        pause.release()

    assert (while_held, len(workers.machines())) == (1, 2)
    assert [call.outcome for call in lab.aws.calls] == ["lost", "Throttling", "ok"]


def test_launch_instances_launches_once_for_each_token_in_the_given_zone(lab, runner):
    workers = lab.group("workers", 0, zones=2)
    zone = {"AvailabilityZones": [ZONES[1]]}

    first, again = (launch(runner, 2, "one", **zone) for _ in range(2))

    ids = [machine.id for machine in workers.machines()]
    assert first["Instances"][0]["InstanceIds"] == again["Instances"][0]["InstanceIds"] == ids
    assert [machine.zone for machine in workers.machines()] == [ZONES[1]] * 2
    assert (first["Errors"], workers.describe()["DesiredCapacity"]) == ([], 2)
    assert lab.aws.calls[0].params["AvailabilityZones.member.1"] == ZONES[1]
    for token, count in {"one": 2, "other": 0}.items():
        found = lab.account.ec2.describe_instances(
            Filters=[{"Name": "client-token", "Values": [token]}]
        )
        assert len(found["Reservations"]) == count
    with pytest.raises(ClientError, match="IdempotentParameterMismatch"):
        launch(runner, 1, "one", **zone)
    with pytest.raises(ClientError, match="Availability Zone"):
        launch(runner, 1, "two")
    with pytest.raises(ClientError, match="Maximum Size"):
        launch(runner, 9, "two", **zone)


def test_launch_instances_lists_its_errors_and_raises_the_size_as_its_strategy_says(lab, runner):
    workers = lab.group("workers", 0)

    def outcome(token, strategy="none"):
        [error] = launch(runner, 2, token, RetryStrategy=strategy)["Errors"]
        return error["ErrorCode"], workers.describe()["DesiredCapacity"]

    lab.aws.behaviour.capacity_per_call = 1
    assert outcome("partial") == ("InsufficientInstanceCapacity", 1)
    lab.aws.behaviour.out_of_capacity = True
    assert outcome("none") == ("InsufficientInstanceCapacity", 1)
    assert outcome("later", "retry-with-group-configuration") == ("InsufficientInstanceCapacity", 3)
    lab.aws.behaviour.missing_images.add(workers.image)
    assert outcome("image") == ("InvalidAMIID.NotFound", 3)


def test_launch_instances_rejects_a_launch_configuration_and_can_be_denied(lab, runner):
    lab.group("workers", 0, source="launch-configuration")

    with pytest.raises(ClientError, match="ValidationError"):
        launch(runner, 1, "one")
    lab.aws.inject(Deny(LAUNCH))
    with pytest.raises(ClientError, match=r"AccessDenied.*autoscaling:LaunchInstances"):
        launch(runner, 1, "one")


def test_a_lower_size_leaves_protected_instances_until_they_are_unprotected(lab, runner):
    workers = lab.group("workers", 2)
    kept, other = workers.machines()
    lab.end_setup()
    workers.protect(kept)
    assert lab.leftovers() == [f"group workers has protected instances {[kept.id]}, not []"]

    resize(runner, 0)
    assert lab.recorder.machines("removed") == [other]
    with pytest.raises(ClientError, match="ValidationError"):
        workers.protect(other)
    workers.protect(kept, protected=False)
    assert lab.recorder.machines("removed") == [other, kept]


def test_temporary_tags_and_protection_count_as_leftovers(lab, runner):
    lab.end_setup()
    workers = lab.group("workers", 0)
    tag = {"ResourceType": "auto-scaling-group", "ResourceId": "workers", "Key": "noderoll.dev/x"}

    runner.create_or_update_tags(Tags=[tag | {"Value": "1", "PropagateAtLaunch": False}])
    workers.update(NewInstancesProtectedFromScaleIn=True)
    assert lab.leftovers()[1:] == [
        "group workers still has tag noderoll.dev/x",
        "group workers still has protection of new instances",
    ]
    runner.delete_tags(Tags=[tag])
    workers.update(NewInstancesProtectedFromScaleIn=False)
    assert lab.leftovers() == ["group workers is new"]


def test_the_runners_reads_can_lag_behind_writes(lab, runner):
    workers = lab.group("workers", 1)
    lab.aws.behaviour.read_lag = 60

    def seen():
        [group] = runner.describe_auto_scaling_groups()["AutoScalingGroups"]
        protected = [it["ProtectedFromScaleIn"] for it in group["Instances"]]
        return group["DesiredCapacity"], protected, len(group["SuspendedProcesses"])

    workers.protect(*workers.machines())
    workers.suspend("ScheduledActions")
    resize(runner, 2)

    assert (seen(), workers.describe()["DesiredCapacity"]) == ((1, [False], 3), 2)
    lab.aws.behaviour.read_lag = 0.2
    wait_for("reads to catch up", lambda: seen() == (2, [True, False], 4))
