"""Groups with load balancers, automation and other managers, under the documented IAM policy."""

import pytest

from lab.aws.balancers import target_group_arn
from lab.aws.faults import Deny
from lab.aws.iam import Policy
from lab.aws.node_group import AUTOMATION
from lab.machines import Image
from lab.plans import Plan
from lab.rollout import pool


@pytest.fixture(autouse=True)
def documented_policy(lab):
    lab.aws.inject(Policy.documented())
    yield
    assert [call.action for call in lab.aws.calls if "Denied" in call.outcome] == []


def behind_balancers(lab):
    workers = lab.outdated_group("workers", 1)
    workers.attach_balancers("ingress", "legacy")
    lab.aws.behaviour.passes_checks, lab.aws.behaviour.drains_at_once = False, True
    return workers


def test_an_old_node_stays_until_the_new_one_is_healthy_in_every_load_balancer(lab):
    workers = behind_balancers(lab)
    [old] = workers.machines()
    run = lab.apply(lab.rollout(pool("workers")))

    for name, balancer in [("ingress", target_group_arn("ingress")), ("legacy", "legacy")]:
        run.until_it_says(f"load balancer {name}")
        registrations = lab.aws.behaviour.balancers[balancer]
        assert (lab.cordoned(), registrations[old.id]) == (set(), "serving")
        registrations.update(dict.fromkeys(registrations, "serving"))

    run.expect(0)
    lab.assert_rolled(launches=1)
    assert lab.aws.buckets.shares()["load balancing"] < 1 / 3


def test_a_node_that_never_passes_its_health_check_is_withdrawn(lab):
    workers = behind_balancers(lab)
    old = workers.machines()

    run = lab.apply(lab.rollout(pool("workers", readyTimeout="6s"))).expect(1)

    assert run.says("Elb.InitialHealthChecking", "ignoreBalancerHealth")
    assert workers.machines() == old
    assert old[0] not in lab.recorder.machines("cordoned")
    lab.assert_clean(launches=1)


def test_automation_is_held_through_a_kill_and_a_reset_size_and_then_restored(lab):
    workers = lab.group("workers", 2, bounds=(0, 4))
    workers.update(CapacityRebalance=True, MaxInstanceLifetime=86400, HealthCheckType="ELB")
    workers.upgrade()
    lab.workloads.deployment("web", 2, max_unavailable=1)
    file = lab.rollout(pool("workers"))

    lab.apply_until_stalled(file, boots=0).kill()
    held = workers.describe()
    assert workers.suspended() == set(AUTOMATION)
    assert (held["CapacityRebalance"], held["HealthCheckType"]) == (False, "EC2")
    assert "MaxInstanceLifetime" not in held
    workers.update(DesiredCapacity=2)
    assert len(workers.outdated()) == 2
    lab.release_lease()
    lab.kubelets.boots.open()
    lab.apply(file).expect(0)

    # The size was lowered by one, and that stands.
    lab.assert_rolled(launches=1, resized={"workers": 1})


def test_no_instance_of_a_warm_pool_enters_service_with_the_old_template(lab):
    workers = lab.group("workers", 2, bounds=(0, 4))
    reuse = {"InstanceReusePolicy": {"ReuseOnScaleIn": True}}
    lab.account.autoscaling.put_warm_pool(AutoScalingGroupName="workers", MinSize=1, **reuse)
    workers.upgrade()

    lab.apply(lab.rollout(pool("workers"))).expect(0)

    lab.assert_rolled(launches=2)


def test_a_group_that_is_pinned_below_its_templates_latest_version_is_reported(lab):
    lab.group("workers", 1).publish()

    assert "latest version is 2" in Plan(lab, lab.rollout(pool("workers"))).text("template-pinned")


@pytest.mark.parametrize(
    ("tag", "code"),
    [("eks:nodegroup-name", "eks-owned"), ("kops.k8s.io/instancegroup", "kops-owned")],
)
def test_a_target_is_refused_for_a_group_whose_manager_owns_its_template(lab, tag, code):
    workers = lab.group("workers", 1, source="$Latest", tags={tag: "nodes"})
    workers.upgrade()
    file = lab.rollout(
        pool("workers", target={"launchTemplate": {"name": "workers", "version": 1}})
    )

    assert Plan(lab, file).codes("blocker") == {code}
    lab.apply(file).expect(1)
    assert [call for call in lab.aws.calls if call.is_write] == []


def test_the_recipe_for_kops_rolls_to_the_latest_version_and_leaves_the_alias(lab):
    tags = {"kops.k8s.io/instancegroup": "nodes"}
    workers = lab.group("workers", 2, bounds=(2, 2), source="$Latest", tags=tags)
    workers.upgrade()

    lab.apply(lab.rollout(pool("workers"))).expect(0)

    lab.assert_rolled(launches=2)
    assert workers.describe()["LaunchTemplate"]["Version"] == "$Latest"


def test_the_recipe_for_eksctl_rolls_to_a_target_and_its_stack_keeps_the_group(lab):
    workers = lab.group("workers", 2, bounds=(2, 2))
    workers.tag_as_aws("aws:cloudformation:stack-name", "eksctl-prod-nodegroup-workers")
    lab.aws.faults[:] = [Policy.documented("UseTemplate", "ReadOldGroups")]
    target = workers.publish(Image())

    swap = Plan(lab, lab.rollout(pool("workers", strategy="swap", target=target)))
    lab.apply(lab.rollout(pool("workers", target=target))).expect(0)

    assert swap.codes("blocker") == {"stack-owned"}
    lab.assert_rolled(launches=2)


def test_a_role_that_may_not_empty_a_warm_pool_leaves_nothing_suspended(lab):
    workers = lab.group("workers", 1, bounds=(0, 4))
    lab.account.autoscaling.put_warm_pool(AutoScalingGroupName="workers", MinSize=1)
    workers.upgrade()
    lab.aws.inject(Deny("PutWarmPool"))

    assert lab.apply(lab.rollout(pool("workers"))).expect(1).says("PutWarmPool")

    lab.assert_clean(launches=0)
    lab.aws.calls.clear()


def test_an_ignored_load_balancer_holds_up_no_node(lab):
    behind_balancers(lab)
    config = {"groups": ["workers"], "ignoreBalancerHealth": ["ingress", "legacy"]}

    lab.apply(lab.rollout(pool("workers", config))).expect(0)

    lab.assert_rolled(launches=1)
