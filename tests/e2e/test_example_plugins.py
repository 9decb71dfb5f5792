"""The kafka and switchover examples, and what happens when a plugin breaks."""

import pytest

from lab.examples import Example
from lab.kube import name, pod_path
from lab.plans import Plan

BROKER = {"example.com/kafka-cluster": "events"}
TOKENS = {"KAFKA_TOKEN": "kafka-token", "DATABASE_TOKEN": "database-token"}


def apply(lab, example):
    return lab.start("apply", "-f", example.write(), "--yes", env=TOKENS)


def test_a_broker_is_not_evicted_while_kafka_is_out_of_sync_even_in_mid_drain(lab):
    lab.outdated_group("brokers", 1)
    lab.workloads.stateful_set("kafka", 2, labels=BROKER)
    lagging = {"underReplicated": 3}
    admin = lab.serve(lambda _: (200, lagging))
    lab.containers.stops.close()
    run = apply(lab, Example("kafka", lab.folder, brokers=admin.url))

    run.until_it_says("waiting for policy kafka", "partitions: 3")
    assert lab.cordoned() == set()
    lagging["underReplicated"] = 0
    run.until("the first broker is evicted", lab.evicted)

    lagging["underReplicated"] = 7
    lab.containers.stops.open()
    run.until(
        "it is back", lambda: lab.recorder.moves and len(lab.workloads.ready_pods("kafka")) == 2
    )
    asked = len(admin.requests)
    run.until("it has asked again", lambda: len(admin.requests) > asked)
    run.until_it_says("partitions: 7")
    assert lab.evicted() == ["kafka-0"]
    lagging["underReplicated"] = 0

    run.expect(0)
    lab.assert_rolled(launches=1)
    sent = {(it.method, it.path, it.headers["Authorization"]) for it in admin.requests}
    assert sent == {("GET", "/v1/partitions/events", "Bearer kafka-token")}


BREAKAGES = {
    "fails": ((500, "out of order"), "500"),
    # Reading this reply takes more memory than the plugin is given.
    "traps": ((200, " " * 8_000_000), "memory"),
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_a_policy_that_breaks_in_mid_drain_blocks_the_drain_and_is_named(lab, breakage):
    reply, cause = BREAKAGES[breakage]
    lab.outdated_group("brokers", 1)
    lab.workloads.stateful_set("kafka", 1, labels=BROKER)
    lab.workloads.stateful_set("bystander", 1)
    admin = lab.serve(lambda _: reply if lab.cordoned() else (200, {"underReplicated": 0}))
    example = Example("kafka", lab.folder, brokers=admin.url)
    example.spec["policies"][0]["timeout"] = "2s"
    example.spec["policies"].insert(0, {"plugin": "rules"})
    example.spec["plugins"]["kafka"]["limits"] = {"memory": "4Mi"}

    run = apply(lab, example).expect(1)

    assert "policy kafka" in run.error
    assert cause in run.error
    assert "rules" not in run.error
    assert len(lab.cordoned()) == 1
    assert lab.evictions() == lab.recorder.machines("removed") == []


def test_a_hook_that_traps_blocks_the_drain_and_is_named(lab):
    lab.outdated_group("databases", 1)
    lab.workloads.stateful_set(
        "db", 1, labels={"example.com/database": "orders", "role": "primary"}
    )
    admin = lab.serve(lambda _: BREAKAGES["traps"][0])
    example = Example("switchover", lab.folder, databases=admin.url)
    example.spec["hooks"][0]["timeout"] = "8s"
    example.spec["plugins"]["switchover"]["limits"] = {"memory": "4Mi"}

    run = apply(lab, example).expect(1)

    assert "hook switchover" in run.error
    assert "memory" in run.error
    assert lab.evictions() == lab.recorder.machines("removed") == []


def test_a_primary_whose_pdb_allows_no_disruption_is_switched_over_and_no_blocker(lab):
    [old] = lab.outdated_group("databases", 1).machines()
    [elsewhere] = lab.group("others", 1).machines()
    for app, machine in {"first": old, "second": elsewhere}.items():
        labels = {"example.com/database": "orders"}
        lab.workloads.stateful_set(app, 1, labels=labels, on=machine.node)
    [first], [second] = lab.workloads.pods("first"), lab.workloads.pods("second")

    def set_role(pod, role):
        lab.kube.patch(pod_path(pod), {"metadata": {"labels": {"role": role}}})

    set_role(first, "primary")
    lab.workloads.pdb("primary", {"role": "primary"}, minAvailable=1)
    database = {"primary": name(first), "switching": False}

    def answer(request):
        database["switching"] |= request.method == "POST"
        return 200, database

    admin = lab.serve(answer)
    example = Example("switchover", lab.folder, databases=admin.url)

    plan = Plan(lab, example.write(), **TOKENS)
    assert plan.about("/first-0") == {"policy-handles": "note"}
    assert admin.requests == []

    run = apply(lab, example)
    run.until_it_says("waiting for hook switchover", "switching over")
    database.update(primary=name(second), switching=False)
    run.until_it_says("waiting for policy switchover")
    assert lab.evictions() == []
    set_role(second, "primary")
    set_role(first, "replica")

    run.expect(0)
    assert lab.recorder.violations() + lab.leftovers() == []
    assert lab.evicted() == ["first-0"]
    posts = [(it.path, it.json) for it in admin.requests if it.method == "POST"]
    assert posts == [
        ("/v1/clusters/orders/switchover", {"from": "first-0", "avoidNodes": [old.node]})
    ]
