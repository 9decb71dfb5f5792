"""The `aws` provider with a target that is only an AMI."""

import pytest

from lab.aws.faults import LoseReplies
from lab.aws.iam import Policy
from lab.machines import Image
from lab.rollout import pool


def new_ami(lab):
    ami = lab.account.ec2.register_image(Name="patched")["ImageId"]
    lab.kubelets.images[ami] = Image()
    return ami


def versions(lab, template):
    reply = lab.account.ec2.describe_launch_template_versions(LaunchTemplateName=template)
    return [it["LaunchTemplateData"] for it in reply["LaunchTemplateVersions"]]


@pytest.mark.parametrize("source", ["numbered", "$Latest", "mixed"])
def test_one_new_version_has_the_image_and_all_else_as_it_was(lab, source):
    workers = lab.group("workers", 2, source=source)
    old, workers.image = workers.image, new_ami(lab)
    file = lab.rollout(pool("workers", target={"image": workers.image}))
    lab.aws.inject(Policy.documented("Image"))
    lab.aws.inject(LoseReplies(every=50))

    run = lab.apply(file).expect(0)

    assert run.says(f"image: {old} → {workers.image}", "user data: the same")
    first, second = versions(lab, "workers")
    assert second == first | {"ImageId": workers.image}
    assert (workers.outdated(), lab.recorder.violations()) == ([], [])
    assert lab.start("plan", "-f", file).expect(0).says("up to date")
    lab.start("rollback", "-f", file, "--yes").expect(0)
    assert {machine.image for machine in workers.machines()} == {old}


def test_a_missing_image_and_a_template_that_others_follow_are_refused(lab):
    lab.group("workers", 1)
    lab.account.autoscaling.create_auto_scaling_group(
        AutoScalingGroupName="other", MinSize=0, MaxSize=1, AvailabilityZones=["us-east-1a"],
        LaunchTemplate={"LaunchTemplateName": "workers", "Version": "$Latest"},
    )  # fmt: skip

    typo = lab.apply(lab.rollout(pool("workers", target={"image": "ami-0badbadb"}))).expect(2)
    shared = lab.apply(lab.rollout(pool("workers", target={"image": new_ami(lab)}))).expect(1)

    assert typo.says("there is no image ami-0badbadb")
    assert shared.says("other launches the latest version of the same template")
    assert len(versions(lab, "workers")) == 1


def test_a_group_on_the_latest_version_does_not_get_the_settings_of_an_older_one(lab):
    lab.group("workers", 1)
    lab.account.ec2.create_launch_template_version(
        LaunchTemplateName="workers",
        SourceVersion="1",
        LaunchTemplateData={"InstanceType": "m7i.4xlarge"},
    )
    lab.account.autoscaling.create_auto_scaling_group(
        AutoScalingGroupName="big",
        MinSize=0,
        MaxSize=5,
        AvailabilityZones=["us-east-1a"],
        LaunchTemplate={"LaunchTemplateName": "workers", "Version": "$Latest"},
    )
    both = pool("workers", {"groups": ["workers", "big"]}, target={"image": new_ami(lab)})

    assert lab.apply(lab.rollout(both)).expect(1).says("big launches the latest version")

    assert len(versions(lab, "workers")) == 2


def test_a_saved_plan_is_stale_once_the_rest_of_the_template_has_changed(lab):
    workers, image, saved = lab.group("workers", 2), new_ami(lab), lab.folder / "plan.json"
    lab.account.set_image("workers", "numbered", image)
    file = lab.rollout(pool("workers", target={"image": image}))
    assert lab.start("plan", "-f", file, "--out", file).expect(2).says("names the rollout file")
    lab.start("plan", "-f", file, "--out", saved).expect(0)
    lab.account.ec2.create_launch_template_version(
        LaunchTemplateName="workers",
        SourceVersion="2",
        LaunchTemplateData={"InstanceType": "t3.nano"},
    )
    workers.update(LaunchTemplate={"LaunchTemplateName": "workers", "Version": "3"})

    assert lab.start("apply", "--plan", saved).expect(1).says("stale", "group workers now launches")
