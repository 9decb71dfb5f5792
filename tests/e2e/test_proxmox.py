"""The provider in examples/proxmox, with its own rollout file and privileges."""

import pytest

from lab.proxmox.harness import NEW, OLD, TEMPLATE, Proxmox


@pytest.fixture
def proxmox(lab):
    return Proxmox(lab)


def test_a_pool_is_rolled_though_the_login_expires_and_another_client_takes_a_vmid(lab, proxmox):
    proxmox.outdated_vms(2)
    lab.workloads.deployment("web", 2, max_unavailable=1)
    proxmox.document["spec"]["pools"][0]["maxSurge"] = 1
    guests = proxmox.guests
    proxmox.api.before = {
        "/clone": lambda: guests.create(guests.next_vmid(), None, "someone else's"),
        "/status/stop": lambda: proxmox.access.advance_clock(7201),
    }

    proxmox.noderoll("apply", "--yes").expect(0)

    lab.assert_clean(launches=2)
    assert sorted(proxmox.images()) == [NEW, NEW, "someone else's"]
    assert "unable to create VM 102: config file already exists" in proxmox.api.error_messages
    assert lab.fleet.machines[-1].id == lab.recorder.machines("gone")[0].id, "no VMID was reused"
    assert proxmox.access.logins > 1


def test_a_kill_before_the_reply_to_a_clone_causes_no_second_clone(lab, proxmox):
    proxmox.outdated_vms(1)
    clones = proxmox.tasks.gates["qmclone"]
    clones.close()
    proxmox.api.before["/clone"] = lambda: lab.runs[0].kill()

    proxmox.noderoll("apply", "--yes").until("it asks for a clone", lambda: not proxmox.api.before)
    lab.runs[0].wait()
    lab.release_lease()
    second = proxmox.noderoll("apply", "--yes")
    second.until_it_says(f"task qmclone of VM {TEMPLATE}")
    clones.open()
    second.expect(0)

    lab.assert_clean(launches=1)
    assert proxmox.images() == [NEW]
    assert proxmox.outcomes("qmclone") == ["OK"]


def test_a_launch_that_fills_the_storage_leaves_no_clone(lab, proxmox):
    proxmox.outdated_vms(2)
    proxmox.document["spec"]["pools"][0]["canary"] = 2
    proxmox.guests.capacity = len(proxmox.guests.vms) + 1

    run = proxmox.noderoll("apply", "--yes").expect(1)

    assert run.says("cannot create workers-", "clone failed: No space left on device")
    assert proxmox.outcomes("qmdestroy") == ["OK"]
    assert proxmox.images() == [OLD, OLD]
    lab.assert_clean(launches=1)


def test_plan_names_what_is_wrong_with_the_set_up(proxmox):
    proxmox.outdated_vms(1)
    del proxmox.access.privileges["/nodes"]
    proxmox.guests.vms[TEMPLATE].config["protection"] = 1
    run = proxmox.noderoll("plan").expect(1)
    assert run.says("give its user Sys.Audit on /nodes", f"template {NEW} is protected")

    del proxmox.document["spec"]["endpoints"]["proxmox"]["caFile"]
    run = proxmox.noderoll("plan").expect(1)
    assert run.says("proxmox", "certificate", "UnknownIssuer")


def test_the_provider_passes_the_conformance_kit(proxmox):
    proxmox.outdated_vms(1)

    run = proxmox.noderoll("plugin", "test", "--yes").expect(0)

    assert "FAIL" not in run.stdout
    assert proxmox.outcomes("qmclone") == proxmox.outcomes("qmdestroy") == ["OK"] * 5
    assert proxmox.images() == [OLD]


def test_the_demo_rolls_the_machines_of_an_authors_fake_only_if_it_is_named(proxmox):
    proxmox.outdated_vms(3)
    assert proxmox.noderoll("demo").expect(2).says("reaches no real endpoint", "--fake")
    assert proxmox.noderoll("demo", "--fake", "other").expect(2).says("on this machine")

    run = proxmox.noderoll("demo", "--fake", "proxmox", "--speed", "100").expect(0)

    assert run.says("3 of 3 outdated", "evicted pod", "workers: up-to-date")
    assert proxmox.images() == [NEW] * 3
