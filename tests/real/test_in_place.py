"""`in-place`, with update pods that change the kubelet and reboot the node."""

import platform

from lab.examples import Example
from lab.real import kubeadm
from lab.real.disk import NEW_KUBELET, OLD_KUBELET, NodeImage
from lab.real.images import BUSYBOX
from lab.real.updates import HOLD, REBOOT, UPGRADE, in_place_pool, pod_on_the_node, upgrade_runs

OLD = NodeImage(kubelet=OLD_KUBELET, old_kernel=True)
KERNEL = platform.release()


def upgrade_and_reboot(lab, **settings):
    update = {"pod": pod_on_the_node(UPGRADE), "reboot": REBOOT}
    target = {"kernel": KERNEL}
    return lab.rollout(
        in_place_pool("metal", update, version=NEW_KUBELET, target=target, **settings)
    )


def assert_upgraded_once(lab, nodes):
    for node in nodes:
        info = lab.node_info(node)
        assert (info["kubeletVersion"], info["kernelVersion"]) == (NEW_KUBELET, KERNEL)
        assert (upgrade_runs(node), node.shutdowns) == (1, 1)
    lab.assert_clean()


def test_the_kubelet_and_the_kernel_are_upgraded_with_no_failed_request(lab):
    nodes = lab.bare_nodes("metal", 2, OLD)
    lab.replicated_services()
    before = lab.node_info(nodes[0])
    assert (before["kubeletVersion"], before["kernelVersion"][:4]) == (OLD_KUBELET, "2.6.")

    lab.expect_exit(lab.apply(upgrade_and_reboot(lab)), 0)

    lab.assert_all_replicas_ready()
    lab.assert_no_failed_requests()
    assert_upgraded_once(lab, nodes)


def test_each_node_is_updated_and_rebooted_once_despite_kills_in_both_steps(lab):
    nodes = lab.bare_nodes("metal", 2, OLD)
    lab.replicated_services()
    for node in nodes:
        node.disk.path(HOLD).touch()
        node.may_boot.clear()
    file = upgrade_and_reboot(lab, settle="0s")

    run = lab.apply(file)
    run.until("an update is under way", lambda: any(map(upgrade_runs, nodes)))
    run.kill()
    for node in nodes:
        node.disk.path(HOLD).unlink()
    run = lab.apply(file)
    run.until("a node is off", lambda: any(node.shutdowns for node in nodes))
    run.kill()
    for node in nodes:
        node.may_boot.set()
    lab.expect_exit(lab.apply(file), 0)

    lab.assert_all_replicas_ready()
    lab.assert_no_failed_requests()
    assert_upgraded_once(lab, nodes)


def test_an_updated_node_whose_kubelet_dies_during_settle_fails_validation(lab):
    lab.bare_nodes("metal", 2, OLD)
    lab.replicated_services()
    update = {"pod": pod_on_the_node(UPGRADE)}
    # The timeout ends before the Node stops saying Ready, some 50 s after its last heartbeat.
    pool = in_place_pool("metal", update, version=NEW_KUBELET, readyTimeout="30s")
    run = lab.apply(lab.rollout(pool))
    run.until_it_says("waiting for it to settle")
    [updated] = cordoned = lab.cordoned()

    lab.nodes[updated].run("systemctl", "stop", "kubelet")

    run.until("it ends or goes on", lambda: run.exit_code is not None or lab.cordoned() != cordoned)
    assert lab.cordoned() == cordoned
    assert "has not renewed its Lease" in run.expect(1).error
    lab.assert_no_failed_requests()


def test_the_kubeadm_example_upgrades_a_worker_with_the_real_kubeadm(lab):
    [node] = lab.bare_nodes("metal", 1, OLD)
    kubeadm.adopt(lab, node)
    _, workers = Example("kubeadm", lab.folder).spec["pools"]
    workers["provider"]["config"]["update"]["pod"]["containers"][0]["image"] = BUSYBOX

    lab.expect_exit(lab.apply(lab.rollout(workers | {"version": NEW_KUBELET})), 0)

    assert lab.node_info(node)["kubeletVersion"] == NEW_KUBELET
    assert kubeadm.NEW_SETTING in node.disk.path(kubeadm.KUBELET_CONFIG).read_text()
    lab.assert_clean()
