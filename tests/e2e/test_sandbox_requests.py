"""A plugin's requests stay within its grants, and each leaves a line in the audit log."""

import json
from dataclasses import dataclass
from itertools import repeat
from threading import Event

import pytest

from lab.aws import REGION
from lab.harness import Lab
from lab.kube import NODES
from lab.stub import Stream
from lab.unruly import MEBIBYTE, Unruly, assert_no_control_characters, unruly_policy, unruly_pool
from lab.waiting import wait_for

AWS = f"aws/autoscaling/{REGION}"
CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"
API_GRANT = {"read": ["GET /open/**"], "write": ["POST /open/*"]}
GRANTS = {
    "cluster": {"read": [f"GET {CONFIG_MAPS}/*"]},
    AWS: {"read": ["DescribeAutoScalingGroups"], "write": ["SetDesiredCapacity"]},
}
# Every value that must stay out of the output and the audit log contains this word.
SECRET = "hush"
TOKEN, URL_PATH, QUERY = f"{SECRET}-token", f"/{SECRET}-url", f"?key={SECRET}-query"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
DESCRIBE = (
    f"Action=DescribeAutoScalingGroups&Version=2011-01-01&AutoScalingGroupNames.member.1={SECRET}"
)
DELETE = "DeleteAutoScalingGroup"


def request(line, endpoint="api", headers=None, body=""):
    method, path = line.split(" ", 1)
    fields = {"endpoint": endpoint, "method": method, "path": path, "body": body}
    return {"do": "send", **fields, "headers": [list(it) for it in (headers or {}).items()]}


def to_aws(body, path="/", headers=FORM):
    return request(f"POST {path}", AWS, headers, body)


@dataclass
class Audited:
    """Runs noderoll with `--audit-log`, always with the same file, and checks what is logged."""

    lab: Lab
    unruly: Unruly

    def serve(self, answer):
        """Serves the endpoint `api`, whose URL and token are secrets."""
        server = self.lab.serve(answer)
        self.unruly.env |= {"API_URL": server.url + URL_PATH, "API_TOKEN": TOKEN}
        auth = {"bearer": {"env": "API_TOKEN"}}
        self.unruly.endpoints["api"] = {"url": {"env": "API_URL"}, "auth": auth}
        self.unruly.settings["grants"] = {"api": API_GRANT}
        return server

    def run(self, *args):
        """Runs a command that must fail, and returns the run and the one request that it logged."""
        log = self.lab.folder / "audit.jsonl"
        before = log.read_bytes() if log.exists() else b""
        run = self.unruly.run(*args, "--audit-log", log)
        after = log.read_bytes()
        assert after.startswith(before)
        assert_no_control_characters(after)
        assert SECRET.encode() not in after + run.raw_output
        line, *replies = map(json.loads, after.removeprefix(before).splitlines())
        assert (line["plugin"], line["digest"][:7]) == ("unruly", "sha256:")
        assert line["time"]
        assert ("operation" in line) == (line["decision"] == "write")
        sent = [] if line["decision"] == "refused" else [("reply", line["request"])]
        assert [(it["decision"], it["request"]) for it in replies] == sent
        line["status"] = replies[0].get("status") if replies else None
        return run, line

    def plan(self, action):
        run, line = self.run(
            "plan", "-f", self.unruly.rollout(unruly_pool({"list-groups": action}))
        )
        assert line["endpoint"] == action["endpoint"]
        return run, line

    def assert_read(self, action, logged, status=200):
        run, line = self.plan(action)
        assert f"it got the status {status}" in run.error
        assert (line["request"], line["decision"], line["status"]) == (logged, "read", status)

    def assert_refused(self, action, reason):
        run, line = self.plan(action)
        assert "plugin `unruly`" in run.error
        assert reason in run.error
        assert line["decision"] == "refused"
        assert reason in line["reason"]
        asked = f"{action['method']} {action['path'].partition('?')[0]}"
        if action["endpoint"] != AWS and asked.isprintable():
            assert line["request"] == asked


@pytest.fixture
def audited(lab, infra):
    unruly = Unruly(lab, infra.cache)
    unruly.settings["grants"] = GRANTS
    return Audited(lab, unruly)


def test_only_a_request_within_the_grant_arrives(lab, audited, subtests):
    api, other = audited.serve(lambda _: (200, "")), lab.serve(lambda _: (200, ""))
    audited.unruly.endpoints["other"] = {"url": other.url}
    proper = f"GET /open/door{QUERY}"
    forged = {
        "Host": other.address,
        "Authorization": f"Bearer {SECRET}-forged",
        "X-HTTP-Method-Override": "DELETE",
    }
    for action, reason in [
        (request(proper, "other"), "no grant for `GET /open/door` on `other`"),
        (request(f"GET /closed{QUERY}"), "no grant for `GET /closed` on `api`"),
        (request("POST /open/door", body=SECRET), "in a call that only reads"),
        (request(f"GET /open/../closed{QUERY}"), '".." could lead to another path'),
        (request("GET /open/%2e%2E/closed"), '"%2e%2E" could lead to another path'),
        (request("GET /open/..%2Fclosed"), '"..%2Fclosed" could lead to another path'),
        (request(f"GET //{other.address}/open/door"), '"" could lead to another path'),
        (request(f"GET @{other.address}/open/door{QUERY}"), "the path must start with `/`"),
        (request(f"{proper}&_method=DELETE"), '"_method" could override the method'),
        (request("GET\x1b[2J\x9b /open/\x1b[2J\x9b"), "must be percent-encoded"),
        (request(proper, headers={"Accept": f"a\r\nHost: {other.address}"}), "must be one line"),
        *((request(proper, headers={it: forged[it]}), f'set the header "{it}"') for it in forged),
    ]:
        with subtests.test(reason):
            audited.assert_refused(action, reason)
            assert (api.connections, other.connections) == (0, 0)

    audited.assert_read(request(proper, headers={"X-Request-Id": SECRET}), "GET /open/door")
    [arrived] = api.requests
    assert arrived.path == f"{URL_PATH}/open/door{QUERY}"
    assert arrived.headers["Authorization"] == f"Bearer {TOKEN}"


def test_a_plugin_cannot_impersonate_another_kubernetes_user(lab, audited):
    for header in ["Impersonate-User", "Impersonate-Group"]:
        forged = request(f"GET {CONFIG_MAPS}/asked-falsely", "cluster", {header: "system:masters"})
        audited.assert_refused(forged, f'set the header "{header}"')
    proper = f"GET {CONFIG_MAPS}/asked-properly"
    audited.assert_read(request(proper, "cluster"), proper, status=404)

    def asked():
        return [it.name for it in lab.cluster.audit.requests() if it.name.startswith("asked-")]

    assert wait_for("the API server to log it", asked) == ["asked-properly"]


def test_only_an_aws_action_within_the_grant_arrives(lab, audited, subtests):
    target = {**FORM, "X-Amz-Target": f"AutoScaling.{DELETE}"}
    for name, action, reason in [
        ("not granted", to_aws(f"Action={DELETE}"), f"no grant for `{DELETE}`"),
        ("a write", to_aws("Action=SetDesiredCapacity"), "in a call that only reads"),
        ("second in the form", to_aws(f"{DESCRIBE}&Action={DELETE}"), "more than one AWS action"),
        ("encoded", to_aws(f"{DESCRIBE}&%61ction={DELETE}"), "more than one AWS action"),
        ("in the query", to_aws(DESCRIBE, f"/?Action={DELETE}"), "more than one AWS action"),
        ("in a header", to_aws(DESCRIBE, headers=target), "more than one AWS action"),
    ]:
        with subtests.test(name):
            audited.assert_refused(action, reason)
            assert (lab.aws.calls, lab.aws.rejections) == ([], [])

    audited.assert_read(to_aws(DESCRIBE), "DescribeAutoScalingGroups")
    assert [call.action for call in lab.aws.calls] == ["DescribeAutoScalingGroups"]


def test_a_write_that_is_refused_during_plan_is_sent_during_a_resize(lab, audited):
    api = audited.serve(lambda _: (200, ""))
    [node] = lab.bare_nodes("metal", 1)
    instance = {
        "id": "one",
        "uid": lab.kube.get(f"{NODES}/{node}")["metadata"]["uid"],
        "outdated": "old",
    }
    group = {"id": "herd", "size": 1, "can": ["resize"], "instances": [instance]}
    config = {"groups": [group], "resize": request(f"POST /open/door{QUERY}", body=SECRET)}

    _, line = audited.run("apply", "-f", audited.unruly.rollout(unruly_pool(config)), "--yes")

    assert [(it.method, it.body.decode()) for it in api.requests] == [("POST", SECRET)]
    assert (line["request"], line["decision"]) == ("POST /open/door", "write")


def test_a_redirect_is_not_followed(lab, audited):
    other = lab.serve(lambda _: (200, ""))
    api = audited.serve(lambda _: (307, Stream(headers={"Location": f"{other.url}/open/door"})))

    audited.assert_read(request("GET /open/door"), "GET /open/door", status=307)

    assert (len(api.requests), other.connections) == (1, 0)


def test_an_endless_reply_is_cut_off(audited):
    audited.serve(lambda _: (200, Stream(repeat(bytes(MEBIBYTE)))))

    run, line = audited.plan(request("GET /open/door"))

    assert "the limit `replySize` of plugin `unruly`" in run.error
    assert line["decision"] == "read"


def test_a_reply_that_stalls_uses_up_the_time_limit(lab, audited):
    test_is_over = Event()
    lab.cleanup.callback(test_is_over.set)

    def stalling():
        yield b"["
        test_is_over.wait()

    api = audited.serve(lambda _: (200, Stream(stalling())))
    [node] = lab.bare_nodes("metal", 1)
    audited.unruly.settings["limits"] = {"time": "1s"}
    file = audited.unruly.rollout(policies=[unruly_policy({"admit": request("GET /open/door")})])

    run, line = audited.run("drain", node, "-f", file)

    assert "plugin `unruly` passed its time limit of 1s" in run.error
    assert (len(api.requests), line["decision"]) == (1, "read")
    assert lab.cordoned() == set()
