"""The `nodes` provider, with an update pod."""

from collections import Counter

import yaml

from lab.control_plane import RESTRICTED_USER
from lab.examples import Example
from lab.in_place import BY_POD, WITH_REBOOT, allow_as_documented, nodes_pool
from lab.kube import NODES, PODS
from lab.kubelets import CONTROL_PLANE_ROLE
from lab.plans import Plan
from lab.rollout import pool
from lab.updates import REVISION_ANNOTATION, UPDATE_POD, UpdateBehaviour, env_vars

KERNEL = "6.8.0-51-generic"


def nodes_with_revision(lab):
    nodes = [node["metadata"] for node in lab.kube.items(NODES)]
    return {node["name"] for node in nodes if REVISION_ANNOTATION in node.get("annotations", {})}


def test_each_node_is_updated_and_rebooted_once_despite_kills_in_both_steps(lab):
    nodes = lab.bare_nodes("metal", 4)
    lab.bare_nodes("other", 1)
    lab.workloads.deployment("web", 5, max_unavailable=2)
    lab.workloads.daemon_set("logs")
    for node in nodes[::2]:
        lab.updates.behaviour[node] = UpdateBehaviour(reboot_pod="run again", looks_ready=True)
    target = {"name": "one", "kernel": KERNEL}
    file = lab.rollout(nodes_pool("metal", WITH_REBOOT, target, maxUnavailable=2))
    lab.updates.completions.close(after=1)
    lab.updates.reboots.close(after=1)

    for gate in (lab.updates.completions, lab.updates.reboots):
        run = lab.apply(file)
        run.until("two nodes are held", lambda gate=gate: len(gate.held) == 2)
        run.kill()
        lab.release_lease()
        assert len(nodes_with_revision(lab)) == 1
        gate.open()
    lab.apply(file).expect(0)

    assert lab.updates.counts("updated") == lab.updates.counts("rebooted") == Counter(nodes)
    assert nodes_with_revision(lab) == set(nodes)
    assert lab.recorder.fewest_available == {"metal": 2, "other": 1}
    lab.assert_clean(launches=0)
    lab.clear_request_logs()
    lab.apply(file).expect(0)
    assert lab.writes() == []


def test_a_failed_update_stays_cordoned_and_stops_the_pool_until_a_rerun(lab):
    nodes = lab.bare_nodes("metal", 2)
    lab.updates.behaviour = dict.fromkeys(nodes, UpdateBehaviour(update="fails"))
    file = lab.rollout(nodes_pool("metal", BY_POD, {"name": "one"}))

    run = lab.apply(file).expect(1)

    [broken] = lab.updates.counts("updated")
    assert run.says(broken, "exited with 100", "No space left on device")
    assert lab.cordoned() == {broken}
    assert not nodes_with_revision(lab)
    [kept] = lab.kube.items(f"{PODS}?labelSelector={UPDATE_POD}")
    assert kept["status"]["phase"] == "Failed"

    lab.updates.behaviour.clear()
    lab.apply(file).expect(0)

    assert lab.updates.counts("updated") == Counter([*nodes, broken])
    assert lab.recorder.fewest_available["metal"] == 1
    lab.assert_clean(launches=0)


def test_a_pod_that_cannot_start_or_hangs_fails_at_the_update_timeout(lab):
    [node] = lab.bare_nodes("metal", 1)
    short_timeout = lab.rollout(nodes_pool("metal", BY_POD, {"name": "one"}, updateTimeout="4s"))

    for update, cause in (("has no image", "ImagePullBackOff"), ("hangs", "is running")):
        lab.updates.behaviour[node] = UpdateBehaviour(update=update)
        assert cause in lab.apply(short_timeout).expect(1).error
        assert lab.cordoned() == {node}

    lab.updates.behaviour.clear()
    lab.apply(lab.rollout(nodes_pool("metal", BY_POD, {"name": "one"}))).expect(0)
    lab.assert_clean(launches=0)


def test_a_new_version_triggers_an_update_and_a_new_provider_config_does_not(lab):
    [node] = lab.bare_nodes("metal", 1)
    lab.kubelets.by_node[node].restart("v1.33.5")

    def file(update, version):
        return lab.rollout(nodes_pool("metal", update, {"name": "one"}, version=version))

    lab.apply(file(BY_POD, "v1.34.1")).expect(0)

    assert lab.kubelets.by_node[node].version == "v1.34.1"
    assert Plan(lab, file(WITH_REBOOT, "v1.34.1")).order == []
    assert Plan(lab, file(BY_POD, "v1.34")).order == [node]


def test_force_updates_a_current_node(lab):
    [node] = lab.bare_nodes("metal", 1)
    file = lab.rollout(nodes_pool("metal", BY_POD, {"kernel": lab.kubelets.by_node[node].kernel}))
    assert Plan(lab, file).order == []

    lab.apply(file, "--force").expect(0)

    assert lab.updates.counts("updated") == {node: 1}
    assert not lab.updates.counts("rebooted")
    lab.assert_clean(launches=0)


def test_a_misspelt_field_of_the_update_pod_is_an_error(lab):
    lab.bare_nodes("metal", 1)
    update = {"pod": BY_POD["pod"] | {"hostPid": True}}

    run = lab.apply(lab.rollout(nodes_pool("metal", update, {"name": "one"}))).expect(1)

    assert run.says("unknown field", "hostPid")
    assert not lab.updates.pods


def test_the_example_runs_with_the_documented_rbac_and_skips_an_up_to_date_node(lab):
    *old, new = lab.bare_nodes("metal", 2)
    lab.kubelets.by_node[new].finish_reboot(KERNEL)
    lab.workloads.deployment("web", 2, max_unavailable=1)
    allow_as_documented(lab, "docs/plugins/nodes.md")
    example = Example("nodes", lab.folder)

    lab.apply(example.write(), user=RESTRICTED_USER).expect(0)

    assert lab.updates.counts("rebooted") == Counter(old)
    assert not [request for request in lab.cluster.audit.requests() if request.status == 403]
    lab.assert_clean(launches=0)


def test_the_recorder_detects_the_pods_that_a_reboot_destroys(lab):
    [node] = lab.bare_nodes("metal", 1)
    lab.workloads.ownerless_pod("db", node)
    lab.updates.behaviour[node] = UpdateBehaviour(looks_ready=True)
    lab.end_setup()

    lab.updates.reboot(node, lambda: None)

    assert lab.recorder.lost_pods == ["db"]
    assert lab.recorder.fewest_available["metal"] == 0


def test_a_node_that_is_deleted_in_mid_update_stops_the_rollout(lab):
    first, _ = lab.bare_nodes("metal", 2)
    lab.updates.completions.close()
    run = lab.apply(lab.rollout(nodes_pool("metal", BY_POD, {"name": "one"}, canary=0)))
    run.until("the update runs", lambda: lab.updates.completions.held)

    lab.kube.delete(f"{NODES}/{first}")

    assert run.expect(1).says(first, "during its update")
    assert (lab.updates.counts("updated"), lab.cordoned()) == ({first: 1}, set())


def test_a_node_that_leaves_the_selector_in_mid_update_is_finished(lab):
    first, second = lab.bare_nodes("metal", 2)
    lab.updates.completions.close()
    run = lab.apply(lab.rollout(nodes_pool("metal", BY_POD, {"name": "one"}, canary=0)))
    run.until("the update runs", lambda: lab.updates.completions.held)

    lab.kubectl("label", "--overwrite", "node", first, "lab.test/group=other")
    lab.updates.completions.open()

    run.expect(0)
    assert (lab.updates.counts("updated"), lab.cordoned()) == ({first: 1, second: 1}, set())


def test_a_second_rollout_avoids_a_node_in_mid_update_and_tracks_its_own_revision(lab):
    [node] = lab.bare_nodes("metal", 1)
    file = lab.rollout(nodes_pool("metal", BY_POD, {"name": "one"}))
    document = yaml.safe_load(file.read_text()) | {"metadata": {"name": "certs"}}
    [same] = document["spec"]["pools"]
    same["provider"]["config"]["selector"], same["target"] = "kubernetes.io/os", {"name": "two"}
    other = lab.folder / "certs.yaml"
    other.write_text(yaml.safe_dump(document))
    lab.updates.behaviour[node] = UpdateBehaviour(update="fails")
    lab.apply(file).expect(1)

    assert lab.apply(other).expect(1).says(node, "belongs to the unfinished rollout lab")

    lab.updates.behaviour.clear()
    for each in (file, other, file):
        lab.apply(each).expect(0)
    assert lab.updates.counts("updated") == {node: 3}


def test_a_node_in_the_pools_of_two_providers_is_refused(lab):
    lab.outdated_group("workers", 1)
    patches = nodes_pool("workers", BY_POD, {"name": "one"}) | {"name": "patches"}

    run = lab.apply(lab.rollout(pool("workers"), patches)).expect(2)

    assert run.says("is in both pool workers and pool patches")


def test_only_the_first_node_of_the_control_plane_is_told_that_it_is(lab):
    masters = lab.bare_nodes("masters", 3, CONTROL_PLANE_ROLE)
    lab.bare_nodes("metal", 1)
    target = {"name": "one"}
    pools = (
        nodes_pool("masters", BY_POD, target, role="control-plane"),
        nodes_pool("metal", BY_POD, target),
    )
    lab.updates.completions.close(after=0)
    run, told = lab.apply(lab.rollout(*pools)), {}

    while len(told) < 4:
        run.until("an update is held", lambda: lab.updates.completions.held)
        for pod in lab.kube.items(f"{PODS}?labelSelector={UPDATE_POD}"):
            told[pod["spec"]["nodeName"]] = env_vars(pod).get("NODEROLL_FIRST_CONTROL_PLANE")
        lab.updates.completions.open()
        lab.updates.completions.close(after=0)

    run.expect(0)
    assert told == dict.fromkeys([*masters, "metal-0"]) | {masters[0]: "true"}
