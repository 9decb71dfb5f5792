"""The `nodes` provider, with a node agent."""

from collections import Counter

from lab.examples import Example
from lab.in_place import BY_AGENT, nodes_pool
from lab.kubelets import Role
from lab.node_agents import FAILURE
from lab.updates import UpdateBehaviour


def test_the_example_has_each_agent_update_once_despite_a_kill(lab):
    nodes = lab.bare_nodes("metal", 3, Role({"node-role.kubernetes.io/worker": ""}))
    agents = lab.node_agents(nodes, "old")
    lab.workloads.deployment("web", 3, max_unavailable=1)
    [pool] = Example("nodes-agent", lab.folder).spec["pools"]
    file = lab.rollout(pool)
    lab.updates.reboots.close(after=1)
    run = lab.apply(file)
    run.until("the second node is down", lambda: lab.updates.reboots.held)

    run.kill()
    lab.release_lease()
    lab.updates.reboots.open()
    lab.apply(file).expect(0)

    revisions = {agents.reported(node)["currentConfig"] for node in nodes}
    assert revisions == {pool["target"]["name"]}
    assert lab.updates.counts("updated") == lab.updates.counts("rebooted") == Counter(nodes)
    assert lab.recorder.fewest_available["metal"] == 2
    lab.assert_clean(launches=0)
    lab.clear_request_logs()
    lab.apply(file).expect(0)
    assert lab.writes() == []


def test_a_degraded_agent_is_waited_for_until_the_timeout_and_a_rerun_goes_on(lab):
    nodes = lab.bare_nodes("metal", 2)
    agents = lab.node_agents(nodes, "old")
    lab.updates.behaviour = dict.fromkeys(nodes, UpdateBehaviour(update="fails"))
    metal = nodes_pool("metal", BY_AGENT, {"name": "new"})

    run = lab.apply(lab.rollout(metal | {"updateTimeout": "6s"})).expect(1)

    [broken] = lab.updates.counts("updated")
    assert run.says(broken, "will try again, and is Degraded", FAILURE)
    assert lab.cordoned() == {broken}

    lab.updates.behaviour.clear()
    run = lab.apply(lab.rollout(metal))
    run.until_it_says("the agent")
    agents.retry(broken)
    run.expect(0)

    assert lab.updates.counts("rebooted") == Counter(nodes)
    assert lab.recorder.fewest_available["metal"] == 1
    lab.assert_clean(launches=0)
