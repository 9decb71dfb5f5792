"""The `cluster-api` provider, on a real API server with fake controllers."""

import re

import pytest

from lab.capi import DELETE_MACHINE
from lab.capi.api import Api
from lab.capi.harness import OLD, ClusterApi
from lab.capi.objects import annotations, replicas
from lab.control_plane import ControlPlane
from lab.in_place import BY_POD
from lab.kube import is_terminating, name
from lab.machines import Image
from lab.plans import Plan

DEPLOYMENT, SET = "MachineDeployment", "MachineSet"
NEW = "image-2"
TOPOLOGY = "topology.cluster.x-k8s.io"


@pytest.fixture
def remote_api(tmp_path_factory):
    """Starts a separate management cluster.

    A test must request this fixture before `lab`, so that the cluster still runs when the lab
    cleans up.
    """
    server = ControlPlane(tmp_path_factory.mktemp("management"))
    try:
        server.start_api()
        api = Api(server)
        yield api
        api.stop()
    finally:
        server.stop()


def kill_in_a_removal(lab, capi, file):
    """Kills noderoll after it has paused a group and deleted a Machine, before it scales down."""
    capi.controllers.stalls_while_paused = True
    run = lab.apply(file)
    run.until("a deployment and its set are paused", lambda: len(capi.paused()) == 2)
    run.until("a Machine is deleted", lambda: any(map(is_terminating, capi.all("Machine"))))
    run.kill()
    lab.release_lease()
    assert len(capi.paused()) == 2
    capi.controllers.stalls_while_paused = False


def test_a_deployment_is_moved_to_a_target_from_its_management_cluster(remote_api, lab):
    capi = ClusterApi(lab, remote_api)
    capi.group(DEPLOYMENT, "workers", 3)
    lab.workloads.deployment("web", 3, max_unavailable=1)
    taint = {"key": "lab.test/spot", "value": "yes", "effect": "PreferNoSchedule"}
    pool = capi.pool(
        DEPLOYMENT,
        "workers",
        {"endpoint": "management"},
        target={"infrastructureRef": capi.template(NEW), "bootstrap": capi.secret("join-2")},
        version="v1.34.3",
        size={"min": 2, "max": 5},
        nodeLabels={"node.cluster.x-k8s.io/team": "web"},
        nodeTaints=[taint],
        drain={"timeout": "2m"},
        maxSurge=2,
    )
    file = lab.rollout(pool, endpoints={"management": {"kubeconfig": capi.least_privilege()}})

    kill_in_a_removal(lab, capi, file)
    lab.apply(file).expect(0)

    capi.assert_settled(DEPLOYMENT, 3, NEW)
    assert lab.recorder.violations() == []
    assert (lab.recorder.launches(), lab.recorder.fewest_available["workers"]) == (3, 3)
    assert lab.recorder.peak_machines["workers"] <= 5
    assert lab.leftovers() == []
    group = capi.only(DEPLOYMENT)
    assert [size for key, size in sorted(annotations(group).items()) if "-size" in key] == [
        "5",
        "2",
    ]
    for machine in capi.all("Machine"):
        assert machine["metadata"]["labels"]["node.cluster.x-k8s.io/team"] == "web"
        assert machine["spec"]["taints"] == [taint | {"propagation": "Always"}]
        assert "deletion" not in machine["spec"]
        assert machine["spec"]["bootstrap"] == {"dataSecretName": "join-2"}
    lab.apply(file).expect(0)
    assert capi.only(DEPLOYMENT) == group


def test_a_set_whose_template_was_changed_is_replaced(lab, capi):
    capi.group(SET, "workers", 2)
    lab.workloads.deployment("web", 2, max_unavailable=1)
    template = {"spec": {"infrastructureRef": capi.template(NEW)}}
    capi.api.patch(capi.only(SET), {"spec": {"template": template}})
    file = lab.rollout(capi.pool(SET, "workers"))

    lab.kubelets.boots.close(after=1)
    run = lab.apply(file)
    run.until("the second boot is held", lambda: lab.kubelets.boots.held)
    run.kill()
    lab.release_lease()
    lab.kubelets.boots.open()
    lab.apply(file).expect(0)

    capi.assert_settled(SET, 2, NEW)
    lab.assert_clean(launches=2)
    assert lab.recorder.peak_machines["workers"] == 3


def test_a_new_bootstrap_secret_replaces_machines_though_the_set_patches_old_ones(lab, capi):
    capi.group(SET, "workers", 2)
    old = set(map(name, capi.all("Machine")))
    pool = capi.pool(SET, "workers", target={"bootstrap": capi.secret("join-2")})

    lab.apply(lab.rollout(pool)).expect(0)

    assert not old & set(map(name, capi.all("Machine")))
    capi.assert_settled(SET, 2, OLD)
    assert annotations(capi.only(SET)) == {}
    lab.assert_clean(launches=2)


@pytest.mark.parametrize("surge", [0, 1])
def test_a_mistyped_template_costs_no_machine_if_the_role_may_not_look_it_up(lab, capi, surge):
    capi.group(DEPLOYMENT, "workers", 2)
    old = list(map(name, capi.all("Machine")))
    target = {"infrastructureRef": capi.template(NEW) | {"name": "typo"}}
    window = {"maxSurge": surge, "maxUnavailable": 1 - surge, "readyTimeout": "20s"}

    assert Plan(lab, lab.rollout(capi.pool(DEPLOYMENT, "workers", target=target))).codes(
        "blocker"
    ) == {"template-missing"}
    pool = capi.pool(DEPLOYMENT, "workers", {"endpoint": "management"}, target=target, **window)

    run = lab.apply(
        lab.rollout(pool, endpoints={"management": {"kubeconfig": capi.least_privilege()}})
    )

    assert run.expect(1).says("LabMachineTemplate does not exist")
    capi.assert_settled(DEPLOYMENT, 2, OLD)
    assert list(map(name, capi.all("Machine"))) == old


def test_a_deployment_is_swapped_for_a_new_one(lab, capi):
    capi.group(DEPLOYMENT, "workers", 2)
    lab.workloads.deployment("web", 2, max_unavailable=1)
    target = {"infrastructureRef": capi.template(NEW)}
    file = lab.rollout(capi.pool(DEPLOYMENT, "workers", strategy="swap", target=target))

    kill_in_a_removal(lab, capi, file)
    lab.apply(file).expect(0)

    capi.assert_settled(DEPLOYMENT, 2, NEW)
    lab.assert_clean(launches=2)
    group = capi.only(DEPLOYMENT)
    revision = annotations(group)["noderoll.dev/revision"]
    assert re.fullmatch(f"workers-{revision}-[0-9a-f]{{8}}", name(group))
    assert annotations(group)["noderoll.dev/cluster"]


def test_a_set_is_updated_in_place_and_a_later_machine_needs_no_update(lab, capi):
    capi.group(SET, "workers", 2)
    lab.workloads.deployment("web", 2, max_unavailable=1)
    nodes = [machine.node for machine in lab.fleet.existing()]
    target = {"bootstrap": capi.secret("join-2")}
    pool = capi.pool(SET, "workers", {"update": BY_POD}, strategy="in-place", target=target)
    file = lab.rollout(pool)

    lab.updates.completions.close(after=1)
    run = lab.apply(file)
    run.until("the second update is held", lambda: lab.updates.completions.held)
    run.kill()
    lab.release_lease()
    midway = annotations(capi.only(SET))
    lab.updates.completions.open()
    lab.apply(file).expect(0)

    assert "noderoll.dev/current-revision" not in midway
    record = annotations(capi.only(SET))
    assert record["noderoll.dev/current-revision"] == midway["noderoll.dev/target-revision"]
    lab.assert_clean(launches=0)
    capi.grow(capi.only(SET), 3)
    lab.apply(file).expect(0)
    assert lab.updates.counts("updated") == dict.fromkeys(nodes, 1)


@pytest.mark.parametrize("flaw", ["never ready", "no stock"])
def test_a_failed_canary_is_removed_and_no_old_machine_is_deleted(lab, capi, flaw):
    capi.group(DEPLOYMENT, "workers", 2)
    lab.workloads.deployment("web", 2, max_unavailable=1)
    old = capi.all("Machine")
    capi.api.patch(old[0], {"metadata": {"annotations": {DELETE_MACHINE: "yes"}}})
    target = {"infrastructureRef": capi.template(NEW, Image(ready=False))}
    file = lab.rollout(capi.pool(DEPLOYMENT, "workers", target=target, readyTimeout="5s"))

    if flaw == "no stock":
        capi.controllers.failures[NEW] = "InsufficientInstanceCapacity in zone-a"
        assert lab.apply(file).expect(1).says("InsufficientInstanceCapacity in zone-a")
    else:
        kill_in_a_removal(lab, capi, file)
        lab.apply(file).expect(1)
        lab.assert_clean(launches=1)

    capi.assert_settled(DEPLOYMENT, 2, OLD)
    assert list(map(name, capi.all("Machine"))) == list(map(name, old))
    assert sorted(map(replicas, capi.all(SET))) == [0, 2]
    assert lab.evictions() == []


def test_the_example_files_plan_without_blockers(lab, capi):
    capi.group(DEPLOYMENT, "workers", 2)
    capi.group(SET, "metal", 1)
    lab.node_agents([machine.node for machine in lab.fleet.existing("metal")], "rendered-1")
    capi.secret("user-data-metal-5f2c9a7e")
    named = {"AWSMachineTemplate": "workers-1-34", "KubeadmConfigTemplate": "workers-2"}
    for kind, template in named.items():
        capi.api.create(kind, capi.namespace, {"metadata": {"name": template}})

    for example, group in {"": "workers", "-swap": "workers", "-in-place": "metal"}.items():
        plan = Plan(lab, capi.example(f"cluster-api{example}"))

        assert plan.codes("blocker") == set()
        assert sorted(plan.order) == sorted(machine.node for machine in lab.fleet.existing(group))
    assert lab.writes() == []


def test_drain_rules_block_until_the_plugin_is_a_policy_and_then_order_the_drain(lab, capi):
    capi.group(DEPLOYMENT, "workers", 1)
    for app in ("a-storage", "web"):
        lab.workloads.deployment(app, 1)
    pods = [{"selector": {"matchLabels": {"app": "a-storage"}}}]
    spec = {"drain": {"behavior": "Drain", "order": 10}, "pods": pods}
    capi.api.create(
        "MachineDrainRule", capi.namespace, {"metadata": {"name": "last"}, "spec": spec}
    )
    pool = capi.pool(DEPLOYMENT, "workers", target={"infrastructureRef": capi.template(NEW)})
    assert Plan(lab, lab.rollout(pool)).codes("blocker") == {"drain-rules"}

    lab.apply(lab.rollout(pool | {"policies": [pool["provider"]]})).expect(0)

    assert [pod.startswith("web") for pod in lab.evicted()] == [True, False]


def test_a_topology_that_upgrades_one_deployment_at_a_time_is_rolled_in_one_run(lab, capi):
    groups, version = ["second", "first"], "v1.34.4"
    for group in groups:
        capi.group(DEPLOYMENT, group, 1)
    deployments = {name(it): it for it in capi.all(DEPLOYMENT)}
    for group, deployment in deployments.items():
        labels = {f"{TOPOLOGY}/owned": "", f"{TOPOLOGY}/deployment-name": group}
        capi.api.patch(deployment, {"metadata": {"labels": labels}})
    workers = {"machineDeployments": [{"name": it, "class": "default"} for it in groups]}
    topology = {"classRef": {"name": "default"}, "version": version, "workers": workers}
    capi.api.patch(capi.only("Cluster"), {"spec": {"topology": topology}})
    machine = {"version": version, "infrastructureRef": capi.template(NEW)}
    capi.api.patch(deployments["first"], {"spec": {"template": {"spec": machine}}})
    run = lab.apply(lab.rollout(*(capi.pool(DEPLOYMENT, group) for group in groups)))

    run.until("first is done", lambda: [it.image for it in lab.fleet.existing("first")] == [NEW])
    assert lab.recorder.launches() == 1
    capi.api.patch(deployments["second"], {"spec": {"template": {"spec": machine}}})

    run.expect(0)
    assert [it.image for it in lab.fleet.existing()] == [NEW] * 2
    lab.assert_clean(launches=2)


def test_a_machine_whose_provider_retries_an_error_is_kept(lab, capi):
    capi.group(DEPLOYMENT, "workers", 1)
    target = {"infrastructureRef": capi.template(NEW)}
    capi.controllers.failures[NEW] = "RequestLimitExceeded"
    run = lab.apply(lab.rollout(capi.pool(DEPLOYMENT, "workers", target=target)))

    run.until_it_says("RequestLimitExceeded")
    machines = set(map(name, capi.all("Machine")))
    capi.controllers.failures.clear()

    run.expect(0)
    assert name(capi.only("Machine")) in machines
