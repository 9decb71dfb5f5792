"""Rollouts through lost replies, throttling, API server restarts and expiring credentials."""

import shlex
import sys

from lab.aws import credential_process
from lab.aws.faults import LoseReplies, ThrottleReads
from lab.machines import Image
from lab.rollout import pool


def test_lost_replies_and_throttled_reads_cause_no_double_effect(lab):
    lab.group("workers", 3, bounds=(3, 3)).upgrade()
    lab.workloads.deployment("web", 3, max_unavailable=1)
    lab.aws.inject(LoseReplies(every=2))
    lab.aws.inject(ThrottleReads(every=5))

    lab.apply(lab.rollout(pool("workers"))).expect(0)

    lab.assert_rolled(launches=3)
    assert lab.recorder.peak_machines["workers"] == 4
    outcomes = [call.outcome for call in lab.aws.calls]
    assert outcomes.count("lost") >= 3
    assert {"Throttling", "RequestLimitExceeded"} & set(outcomes)


def test_a_rollout_survives_an_api_server_restart_that_expires_its_watches(lab):
    lab.outdated_group("workers", 4)
    lab.workloads.deployment("web", 8, max_unavailable=1)
    lab.containers.starts.close(after=3)
    run = lab.apply(lab.rollout(pool("workers")))
    run.until("it is in mid-drain", lambda: lab.containers.starts.held)

    with lab.cluster.api_server_down():
        lab.clear_request_logs()
        lab.containers.starts.open()

    run.expect(0)
    lab.assert_rolled(launches=4)
    watched = {r.resource for r in lab.cluster.audit.requests() if r.verb == "watch"}
    assert watched >= {"nodes", "pods"}


def test_credentials_that_expire_in_mid_roll_are_refreshed(lab):
    lab.outdated_group("workers", 2, Image(boot=3.0))
    url = f"{lab.aws.url}/credentials/noderoll/5"
    command = shlex.join([sys.executable, "-I", credential_process.__file__, url])
    config = lab.folder / "aws-config"
    config.write_text(f"[default]\ncredential_process = {command}\n")
    env = {"AWS_CONFIG_FILE": str(config), "AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}

    lab.start("apply", "-f", lab.rollout(pool("workers")), "--yes", env=env).expect(0)

    lab.assert_rolled(launches=2)
    assert len({call.key for call in lab.aws.calls}) > 1


def test_a_throttled_plan_says_what_it_waits_for(lab):
    lab.outdated_group("workers", 1)
    lab.aws.inject(ThrottleReads(every=1))

    run = lab.start("plan", "-f", lab.rollout(pool("workers")))

    run.until_it_says("waiting to try again", "Rate exceeded")
