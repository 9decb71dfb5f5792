"""What `plan` gives a reviewer, and applying a plan that has been reviewed."""

import json
from datetime import UTC, datetime, timedelta

from lab.gcp import ZONAL, ZONES
from lab.in_place import BY_POD, nodes_pool
from lab.kube import NODES
from lab.managed.eks import Eks
from lab.managed.harness import PRESENT
from lab.rollout import pool

SECRET = "T0/B0/s3cr3t"


def window(opens_in, lasts, **use):
    start = datetime.now(UTC) + opens_in
    hours = {"from": f"{start:%H:%M}", "to": f"{start + lasts:%H:%M}"}
    return [{"plugin": "rules", "config": {"timeZone": "UTC", "windows": [hours]}, **use}]


def test_plan_leads_with_what_changes_and_needs_no_hooks_secret(lab):
    workers = lab.group("workers", 4)
    data = {"ImageId": "ami-000000ff", "InstanceType": "m7i.large", "UserData": "c2VjcmV0"}
    lab.account.ec2.create_launch_template_version(
        LaunchTemplateName="workers", LaunchTemplateData=data | {"KeyName": "ops"}
    )
    target = {"launchTemplate": {"name": "workers", "version": 2}}
    steps = [{"nodes": 1, "soak": "15m"}, {"nodes": "50%", "approval": True}]
    file = lab.rollout(
        pool("workers", target=target, steps=steps, onFailure="rollback"),
        policies=window(timedelta(hours=3), timedelta(hours=1)),
        hooks=[{"plugin": "webhook", "config": {"endpoint": "chat"}}],
        endpoints={"chat": {"url": {"env": "UNSET"}}},
    )

    def plan(*flags):
        return lab.start("plan", "-f", file, *flags)

    run = plan().expect(0)
    assert run.says(
        f"image: {workers.image} → ami-000000ff", "→ m7i.large", "user data: differs",
        "other settings that differ: keyName", "up to 1 node, then a soak of 15m",
        "up to 2 nodes (50%), then an approval", "If a new node fails: it rolls the pool back",
        "nodes start only each day from", "a run that starts now would fail, after waiting 1h",
    )  # fmt: skip
    assert not run.says("c2VjcmV0")
    assert not run.says("Plugin aws")
    assert plan("--grants").expect(0).says("Plugin aws (provider; built in) may")
    assert "### Pool workers" in plan("-o", "markdown", "--detailed-exitcode").expect(5).stdout
    lab.start("status", "-f", file).expect(0)
    assert lab.apply(file).expect(2).says("UNSET")


def test_plan_compares_instance_templates(lab, gcp):
    gcp.upgrade(gcp.group(ZONAL, "workers", 1))
    gcp.allow("plan")

    run = lab.start("plan", "-f", gcp.rollout({"zones": ZONES[:1], "groups": ["workers"]}))

    assert run.expect(0).says("metadata, with the startup script and user data: the same")


def test_json_names_every_pod_of_a_concern(lab):
    lab.outdated_group("workers", 1)
    for number in range(5):
        lab.workloads.deployment(f"lone-{number}", 1)

    run = lab.start("plan", "-f", lab.rollout(pool("workers")), "-o", "json").expect(0)

    [concern] = [it for it in json.loads(run.stdout)["concerns"] if "and 2 more" in it["message"]]
    assert len(concern["names"]) == 5


def test_plan_names_the_apis_in_use_that_the_next_version_removes(lab):
    service = Eks(lab)
    service.start_at_earlier_version()
    service.add_pool(1)
    series = 'apiserver_requested_deprecated_apis{{group="x.k8s.io",removed_release="{}",'
    series += 'resource="{}",subresource="",version="v1beta1"}} 1\n'
    service.proxy.metrics = series.format(PRESENT, "soon") + series.format("1.99", "later")
    example = service.example()
    for each in example.spec["pools"]:
        each["target"]["version"] = PRESENT

    run = service.noderoll("plan", example.write()).expect(0)

    assert run.says("no longer serves APIs that clients have asked for: x.k8s.io/v1beta1 soon")
    assert not run.says("v1beta1 later")


def test_a_saved_plan_is_applied_through_a_kill_and_only_once(lab):
    lab.outdated_group("workers", 2)
    chat = lab.serve(lambda _: (200, {}))
    hooks = [{"plugin": "webhook", "config": {"endpoint": "chat"}}]
    endpoints = {"chat": {"url": f"{chat.url}/{SECRET}"}}
    file, saved = lab.rollout(pool("workers"), hooks=hooks, endpoints=endpoints), lab.folder / "p"
    lab.start("plan", "-f", file, "--out", saved).expect(0)
    assert SECRET not in saved.read_text()

    lab.kubelets.boots.close(after=1)
    run = lab.start("apply", "--plan", saved)
    run.until("the second boot is held", lambda: lab.kubelets.boots.held)
    run.kill()
    lab.release_lease()
    lab.kubelets.boots.open()
    lab.start("apply", "--plan", saved).expect(0)

    lab.assert_rolled(launches=2)
    lab.clear_request_logs()
    lab.start("apply", "--plan", saved).expect(0)
    assert lab.writes() == []
    lab.start("plan", "-f", file, "--detailed-exitcode").expect(0)


def test_a_saved_plan_is_refused_once_anything_has_changed(lab):
    workers = lab.group("workers", 2)
    target = workers.publish() | {"launchTemplate": {"name": "workers", "version": "$Latest"}}
    saved = lab.folder / "saved.json"

    def refusal_after(change):
        file = lab.rollout(pool("workers", target=target))
        lab.start("plan", "-f", file, "--out", saved).expect(0)
        change()
        lab.clear_request_logs()
        run = lab.start("apply", "--plan", saved).expect(1)
        assert lab.writes() == []
        return run.error

    def edit(**fields):
        return lambda: saved.write_text(json.dumps(json.loads(saved.read_text()) | fields))

    assert "file has changed" in refusal_after(lambda: lab.rollout(pool("workers", maxSurge=2)))
    assert "the target was" in refusal_after(workers.publish)
    assert "would be rolled too" in refusal_after(lambda: lab.grow(workers, 3))
    assert "another cluster" in refusal_after(edit(clusterId="other"))
    assert "plugin `aws` has changed" in refusal_after(edit(plugins={"aws": "sha256:0"}))
    saved.write_text("{")
    assert lab.start("apply", "--plan", saved).expect(2).says("cannot use the plan")


def test_a_saved_plan_whose_nodes_have_been_skipped_does_not_count_as_carried_out(lab):
    [old] = lab.outdated_group("workers", 1).machines()
    saved = lab.folder / "saved.json"
    lab.start("plan", "-f", lab.rollout(pool("workers")), "--out", saved).expect(0)

    lab.kube.patch(f"{NODES}/{old.node}", {"metadata": {"labels": {"noderoll.dev/skip": "true"}}})

    assert lab.start("apply", "--plan", saved).expect(1).says("would no longer be rolled")


def test_a_saved_plan_that_has_deleted_a_pool_can_be_applied_again(lab):
    lab.group("workers", 1)
    lab.group("others", 1)
    saved = lab.folder / "saved.json"
    lab.start("plan", "-f", lab.rollout(pool("workers", absent=True)), "--out", saved).expect(0)
    lab.start("apply", "--plan", saved).expect(0)

    lab.start("apply", "--plan", saved).expect(0)

    assert len(lab.kube.items(NODES)) == 1


def forecast(lab, file):
    run = lab.start("plan", "-f", file, "--forecast", "-o", "json").expect(0)
    return json.loads(run.stdout)["forecast"]


def test_a_forecast_has_each_workload_the_window_and_what_limits_the_pace(lab):
    lab.outdated_group("workers", 4)
    lab.workloads.deployment("web", 8, max_unavailable=1)
    lab.workloads.stateful_set("db", 1)
    lab.end_setup()
    lab.clear_request_logs()
    workers, policies = (
        pool("workers", readyTimeout="15m"),
        window(timedelta(hours=3), timedelta(minutes=50)),
    )
    file = lab.rollout(workers, policies=policies)

    found = forecast(lab, file)

    assert lab.writes() == []
    db, web = found["workloads"]
    assert (db["name"], db["fewestReady"]) == (f"StatefulSet {lab.namespace}/db", 0)
    assert (web["moves"], web["fewestReady"], web["gapSeconds"]) == (8, 7, 0)
    assert db["gapSeconds"] > 0
    # Four times the two minutes to boot and the minute to go that it assumes.
    assert 4 * 180 < found["seconds"] < 4 * 220
    assert 0.15 < found["extraNodeHours"] < found["seconds"] / 3600
    assert (found["limitedBy"], found["window"]["fits"]) == ("the maxSurge of pool workers", True)
    assert found["gains"][0]["seconds"] < 0.8 * found["seconds"]
    file = lab.rollout(workers | {"steps": [{"nodes": 1, "soak": "1h"}]}, policies=policies)
    run = lab.start("plan", "-f", file, "--forecast").expect(0)
    assert run.says("does not fit the maintenance window", "limited by its soaks", "2m (assumed)")


def test_a_forecast_takes_its_times_from_the_last_rollout_and_foresees_a_failure(lab):
    workers = lab.outdated_group("workers", 2)
    lab.workloads.deployment("web", 2, max_unavailable=1)
    file = lab.rollout(pool("workers"))
    lab.apply(file).expect(0)
    workers.upgrade()

    basis = " ".join(forecast(lab, file)["basis"])

    assert "measured in the last rollout" in basis
    assert "assumed" not in basis
    lab.workloads.deployment("slow", 2, start=4)
    hasty = lab.rollout(pool("workers", drain={"recoveryTimeout": "1s"}))
    assert f"{lab.namespace}/slow" in forecast(lab, hasty)["failure"]


def test_a_saved_plan_forces_an_update_in_place_only_once(lab):
    lab.bare_nodes("metal", 1)
    file, saved = lab.rollout(nodes_pool("metal", BY_POD, {"name": "one"})), lab.folder / "p.json"
    lab.start("plan", "-f", file, "--force", "--out", saved).expect(0)
    lab.start("apply", "--plan", saved).expect(0)

    assert lab.start("apply", "--plan", saved).expect(1).says("a rollout has ended since")
