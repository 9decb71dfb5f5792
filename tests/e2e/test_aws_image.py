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
