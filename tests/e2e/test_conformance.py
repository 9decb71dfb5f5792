"""Every built-in plugin passes `noderoll plugin test`, in each way that it can be used."""

import json
import shutil
import signal
from collections import defaultdict

import pytest

from lab.aws.faults import Pause
from lab.aws.node_group import AUTOMATION
from lab.azure.request_bodies import ubuntu
from lab.gcp import REGIONAL
from lab.gcp.harness import NEW
from lab.in_place import BY_POD, WITH_REBOOT, nodes_pool
from lab.kubelets import WORKER_ROLE
from lab.rollout import pool
from lab.runs import REPOSITORY

IMAGE = ubuntu("24.04.10")


@pytest.fixture(autouse=True)
def new_groups_have_workers(lab):
    lab.kubelets.roles = defaultdict(lambda: WORKER_ROLE)


def assert_conforms(lab, file, *functions):
    """Runs `plugin test`, asserts that a check passed for each function, and returns the checks."""
    run = lab.start("plugin", "test", "-f", file, "--yes", "--timeout", "60s", "-o", "json")
    checks = json.loads(run.expect(0).stdout)["checks"]
    passed = " ".join(check["name"] for check in checks if check["outcome"] == "passed")
    assert [it for it in functions if f"`{it}`" not in passed] == []
    return checks


def test_sim(lab):
    provider = {"plugin": "sim", "config": {"groups": ["general"]}}

    assert_conforms(
        lab, lab.rollout({"name": "a", "provider": provider}), "resize", "hold", "release"
    )


def test_aws_passes_and_its_group_is_left_unchanged(lab):
    workers = lab.group("workers", 1, bounds=(1, 1))
    workers.attach_balancers("web", "edge")
    lab.aws.behaviour.drains_at_once = True
    before = workers.describe()
    file = lab.rollout(pool("workers", strategy="swap", target=workers.publish()))

    checks = assert_conforms(
        lab, file, "resize", "hold", "set-bounds", "set-serving", "delete-group"
    )

    assert {check["outcome"] for check in checks} == {"passed"}
    assert list(lab.account.live_groups()) == ["workers"]
    for setting in ("MinSize", "MaxSize", "DesiredCapacity", "SuspendedProcesses", "Instances"):
        assert workers.describe()[setting] == before[setting]


def test_aws_with_a_target_for_its_own_group(lab):
    workers = lab.group("workers", 0)

    assert_conforms(lab, lab.rollout(pool("workers", target=workers.publish())), "update-group")


def test_an_interrupted_run_resumes_automation_and_lists_what_it_left_behind(lab):
    workers = lab.group("workers", 1, bounds=(1, 1))
    removal = lab.aws.inject(Pause("TerminateInstanceInAutoScalingGroup"))
    run = lab.start("plugin", "test", "-f", lab.rollout(pool("workers")), "--yes")
    run.until("it removes a machine", lambda: removal.held)
    assert workers.suspended() == set(AUTOMATION)

    run.send(signal.SIGINT)

    added = [machine.id for machine in workers.machines()[1:]]
    assert run.expect(1).says("it had workers (size 1", "now it has workers (size 3", *added)
    assert workers.suspended() == set()


def test_a_control_plane_pool_is_refused(lab):
    file = lab.rollout(pool("masters", role="control-plane"))

    assert lab.start("plugin", "test", "-f", file, "--yes").expect(2).says("not for a control")
    assert lab.aws.calls == []


def test_without_a_terminal_or_yes_nothing_is_sent(lab):
    lab.group("workers", 0)
    lab.clear_request_logs()

    run = lab.start("plugin", "test", "-f", lab.rollout(pool("workers"))).expect(2)

    assert run.says("--yes")
    assert lab.aws.calls == []


@pytest.mark.parametrize(
    ("mode", "strategy", "function"),
    [
        ("Uniform", "swap", "delete-group"),
        ("Uniform", "in-place", "update-instance"),
        ("Flexible", "replace", "remove-instance"),
    ],
)
def test_azure_scale_sets(lab, azure, mode, strategy, function):
    azure.scale_set("workers", mode, 1)
    target = {"image": azure.publish(IMAGE), "profile": {"osProfile": {"customData": "Cg=="}}}
    workers = azure.pool({"scaleSets": ["workers"]}, strategy=strategy, target=target)

    assert_conforms(lab, azure.rollout(workers), function)

    azure.assert_nothing_is_orphaned()


def test_azure_availability_sets(lab, azure):
    azure.availability_set("agents", ["k8s-agents-12345678-0"])
    azure.publish(ubuntu("24.04.202611100"))

    assert_conforms(lab, azure.rollout(azure.example("azure-availability-set")), "remove-instance")

    azure.assert_nothing_is_orphaned()


def test_gcp(lab, gcp):
    gcp.group(REGIONAL, "workers", 1)
    gcp.allow("plan", "apply", "target", "swap")
    config = {"region": REGIONAL.removeprefix("regions/"), "groups": ["workers"]}
    file = gcp.rollout(config, strategy="swap", target={"instanceTemplate": NEW})

    assert_conforms(lab, file, "resize", "hold", "delete-group")


@pytest.mark.parametrize(
    ("kind", "strategy", "function"),
    [
        ("MachineDeployment", "swap", "delete-group"),
        ("MachineSet", "replace", "shrink"),
        ("MachineSet", "in-place", "update-instance"),
    ],
)
def test_cluster_api(lab, capi, kind, strategy, function):
    capi.group(kind, "workers", 1)
    config = {"update": BY_POD} if strategy == "in-place" else {}
    target = {"bootstrap": capi.secret("join-2")}
    workers = capi.pool(kind, "workers", config, strategy=strategy, target=target)

    assert_conforms(lab, lab.rollout(workers), function)

    assert capi.paused() == []


def test_nodes(lab):
    lab.bare_nodes("metal", 2)

    assert_conforms(
        lab, lab.rollout(nodes_pool("metal", WITH_REBOOT, {"name": "a"})), "update-instance"
    )


def test_policies_validators_and_hooks_pass_on_objects_that_kubectl_printed(lab):
    lab.bare_nodes("metal", 2)
    lab.workloads.daemon_set("logs")
    lab.workloads.ownerless_pod("pinned", "metal-0")
    for kind in ("nodes", "pods", "daemonsets"):
        printed = lab.kubectl("get", kind, "-o", "yaml").replace(lab.namespace, "apps")
        (lab.folder / f"{kind}.yaml").write_text(printed)

    for plugin in ("rules", "health", "webhook"):
        file = shutil.copy(REPOSITORY / f"plugins/{plugin}/test.yaml", lab.folder)
        assert len(assert_conforms(lab, file)) > 1
