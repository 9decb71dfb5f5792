"""The `webhook` hook, in its generic and Slack formats. Its URL is a secret."""

from contextlib import closing

from lab.examples import Example
from lab.process import Port
from lab.rollout import pool

SECRET = "T0000/B0000/hush-hush"


def assert_secret_kept(lab, run, address):
    stored = str([request.body for request in lab.cluster.audit.requests()])
    for text in (run.stdout, run.stderr, stored):
        assert "hush-hush" not in text
        assert address not in text


def apply_with_generic_hook(lab, url, **settings):
    (lab.folder / "url").write_text(f"{url}/{SECRET}\n")
    hook = {"plugin": "webhook", "config": {"endpoint": "receiver"}, **settings}
    endpoints = {"receiver": {"url": {"file": "url"}}}
    return lab.apply(lab.rollout(pool("workers"), hooks=[hook], endpoints=endpoints), "-vv")


def apply_slack_example(lab, url):
    file = Example("slack", lab.folder).write()
    env = {"SLACK_WEBHOOK_URL": f"{url}/{SECRET}"}
    return lab.start("apply", "-f", file, "--yes", "-vv", env=env)


def test_every_event_is_posted_and_a_blocking_receiver_delays_the_drain(lab):
    [old] = lab.outdated_group("workers", 1).machines()
    lab.workloads.stateful_set("web", 1)
    held = {"before-drain"}
    receiver = lab.serve(lambda it: (503 if it.json["type"] in held else 200, it.path))
    run = apply_with_generic_hook(lab, receiver.url)

    def posts(kind):
        return [request for request in receiver.requests if request.json["type"] == kind]

    run.until("it has asked again", lambda: len(posts("before-drain")) >= 2)
    assert (lab.cordoned(), lab.evictions()) == ({old.node}, [])
    held.clear()

    run.expect(0)
    lab.assert_rolled(launches=1)
    kinds = list(dict.fromkeys(request.json["type"] for request in receiver.requests))
    assert kinds == [
        "started", "node-ready", "before-drain", "after-drain", "node-removed", "finished",
    ]  # fmt: skip
    event = posts("before-drain")[0].json
    assert (event["node"]["name"], event["instance"]["id"]) == (old.node, old.id)
    assert [pod["name"] for pod in event["pods"]] == ["web-0"]
    assert {it.headers["Idempotency-Key"] for it in posts("before-drain")} == {event["id"]}
    assert {request.path for request in receiver.requests} == {f"/{SECRET}"}
    assert_secret_kept(lab, run, receiver.address)


def test_a_blocking_receiver_that_refuses_fails_the_step_and_the_hook_is_named(lab):
    lab.outdated_group("workers", 1)
    lab.workloads.stateful_set("web", 1)
    receiver = lab.serve(lambda it: (403 if it.json["type"] == "before-drain" else 200, it.path))

    run = apply_with_generic_hook(lab, receiver.url).expect(1)

    for named in ("hook webhook", "before-drain", "receiver", "403"):
        assert named in run.error
    assert lab.evictions() == []
    assert receiver.requests[-1].json["type"] == "failed"
    assert_secret_kept(lab, run, receiver.address)


def test_a_blocking_receiver_that_is_down_blocks_the_rollout_until_the_timeout(lab):
    lab.outdated_group("workers", 1)

    with closing(Port()) as silent:
        run = apply_with_generic_hook(lab, f"http://{silent.address}", timeout="1s").expect(1)

    assert "hook webhook" in run.error
    lab.assert_clean(launches=0)
    assert_secret_kept(lab, run, silent.address)


def test_slack_is_notified_of_the_start_and_the_end(lab):
    lab.outdated_group("workers", 1)
    slack = lab.serve(lambda _: (200, "ok"))

    run = apply_slack_example(lab, slack.url).expect(0)

    started, finished = (request.json["text"] for request in slack.requests)
    assert started.startswith("prod/workers: ")
    assert finished.startswith("prod: the rollout has ended as up-to-date (cluster lab; 1 rolled")
    assert_secret_kept(lab, run, slack.address)


def test_the_rollout_continues_while_slack_is_down(lab):
    lab.outdated_group("workers", 1)
    slack = lab.serve(lambda request: (500, f"no service at {request.path}"))

    run = apply_slack_example(lab, slack.url).expect(0)

    lab.assert_rolled(launches=1)
    reports = [line for line in run.stderr.splitlines() if "slack answered HTTP 500" in line]
    assert any("hook webhook" in line for line in reports)
    assert_secret_kept(lab, run, slack.address)
