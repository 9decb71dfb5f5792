"""The `openstack` provider, and through it the SDK's three functions and the host's secrets."""

import base64
import json
import re

import openstack as sdk
import pytest

from lab.machines import Image
from lab.openstack import NETWORK, PROJECT, REGION, ZONES
from lab.openstack.harness import IMAGE_IDS, NEW, OLD, POOL, OpenStack
from lab.openstack.keystone import CREDENTIAL_ID, PROJECT_NAME, USER
from lab.openstack.nova import NO_HOST

GROUP = "9d3f6a1c-2b7e-4c58-a0f4-6e1d8b5c3a72"
VOLUME = {
    "source_type": "image",
    "uuid": IMAGE_IDS[OLD],
    "destination_type": "volume",
    "boot_index": 0,
}


@pytest.fixture
def cloud(lab):
    return OpenStack(lab)


def assert_no_secret(cloud, text):
    chunks = re.findall(r"[A-Za-z0-9+/]{40,}={0,2}", text)
    text += "".join(str(base64.b64decode(it)) for it in chunks if len(it) % 4 == 0)
    secrets = [cloud.join_token, cloud.keystone.password, *cloud.keystone.issued]
    assert [it for it in secrets if it in text] == []


def test_a_pool_is_rolled_through_kills_lost_replies_and_failed_creations(lab, cloud):
    cloud.old_servers(2)
    cloud.old_servers(1, pool="db")
    lab.workloads.deployment("web", 2, max_unavailable=1)
    cloud.pool["listingLag"], cloud.nova.lag = "2s", 2
    cloud.api.after["POST"].extend([lambda: lab.runs[0].kill(), cloud.keystone.valid.clear])
    cloud.api.after["DELETE"].extend([lambda: None, lambda: lab.runs[1].kill()])
    cloud.nova.outcomes.extend(["no host", "vanishes"])
    log = lab.folder / "audit.jsonl"

    for code in (-9, -9, 0):
        cloud.noderoll("apply", "--yes", "--audit-log", log).expect(code)
        lab.release_lease()

    lab.assert_clean(launches=2)
    assert cloud.images() == [OLD, NEW, NEW]
    new = cloud.nova.servers[3:]
    # The one that vanished was never listed, so its name is used again.
    assert (len(new), len({server.request["name"] for server in new})) == (4, 3)
    assert sorted(it.machine.zone for it in new if it.machine) == ZONES
    assert all(f"--token {cloud.join_token} " in server.user_data for server in new)
    assert lab.runs[1].says(NO_HOST)
    assert_no_secret(cloud, log.read_text() + "".join(run.transcript() for run in lab.runs))
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert {it["request"] for it in lines if it.get("secrets") == ["join-token"]} == {
        "POST /servers"
    }
    assert cloud.noderoll("plan").expect(0).says("up to date")


def test_servers_that_the_official_sdk_made_from_volumes_in_a_server_group_are_rolled(lab, cloud):
    cloud.nova.groups[GROUP] = POOL
    settings = cloud.cloud | {"auth": cloud.cloud["auth"] | {"password": cloud.keystone.password}}
    with sdk.connect(load_yaml_config=False, load_envvars=False, **settings) as connection:
        connection.session.session.trust_env = False
        compute = connection.compute
        for zone in ZONES:
            compute.create_server(
                name=f"old-{zone}",
                flavor_id="4",
                availability_zone=zone,
                networks=[{"uuid": NETWORK}],
                block_device_mapping=[VOLUME | {"volume_size": 20}],
                scheduler_hints={"group": GROUP},
            )
        cloud.await_nodes([f"old-{zone}" for zone in ZONES])
        del cloud.config["metadata"]
        cloud.config |= {"serverGroup": POOL, "providerIdPrefix": "openstack:///"}
        assert cloud.noderoll("plan").expect(0).says("new servers will not", "is not deleted with")
        cloud.config["bootVolume"] = {"size": 40, "type": "ssd"}

        cloud.noderoll("apply", "--yes").expect(0)

        servers = list(compute.servers())
        [group], [image] = compute.server_groups(), connection.image.images(name=NEW)
        volumes = [
            it.volume_image_metadata["image_id"] for it in connection.block_storage.volumes()
        ]
    assert sorted(it.id for it in servers) == sorted(group.member_ids)
    assert [(it.status, it.flavor.original_name) for it in servers] == [("ACTIVE", "m1.large")] * 2
    assert [it.attached_volumes[0].delete_on_termination for it in servers] == [True] * 2
    assert volumes == [image.id] * 2
    lab.assert_clean(launches=2)


def test_a_bad_image_costs_no_node_and_a_finished_rollout_is_rolled_back(lab, cloud):
    [old] = cloud.old_servers(1)
    lab.kubelets.images[NEW] = Image(joins=False)
    cloud.pool["readyTimeout"] = "3s"
    cloud.noderoll("apply", "--yes").expect(1)
    assert cloud.nova.existing() == [old]

    lab.kubelets.images[NEW], cloud.pool["readyTimeout"] = Image(), "60s"
    cloud.noderoll("apply", "--yes").expect(0)
    cloud.noderoll("rollback", "--yes").expect(0)

    assert cloud.images() == [OLD]
    assert cloud.join_token in cloud.nova.existing()[0].user_data
    lab.assert_clean(launches=3)


def test_a_quota_is_waited_out_and_a_locked_server_is_named(lab, cloud):
    [old] = cloud.old_servers(1)
    old.locked = True
    assert cloud.noderoll("plan").expect(1).says("workers-old-0 is locked")

    old.locked, cloud.nova.quota = False, 1
    run = cloud.noderoll("apply", "--yes")
    run.until_it_says("Quota exceeded for instances")
    cloud.nova.quota = 2

    run.expect(0)
    lab.assert_clean(launches=1)


def test_a_deletion_that_is_accepted_and_then_fails_is_repeated(lab, cloud):
    cloud.old_servers(1)
    cloud.nova.failed_deletions = 1

    cloud.noderoll("apply", "--yes").expect(0)

    assert cloud.images() == [NEW]
    lab.assert_clean(launches=1)


def test_a_secret_that_would_not_be_filled_in_stops_the_run(lab, cloud):
    cloud.old_servers(1)
    cloud.noderoll("apply", "--yes").expect(0)
    cloud.pool["target"]["userData"] = "__SECRET_join_token__"
    assert cloud.noderoll("plan").expect(2).says("is no placeholder")

    del cloud.pool["target"]["userData"]
    cloud.spec["plugins"] = {}
    cloud.noderoll("apply", "--yes").expect(0)

    assert cloud.noderoll("rollback", "--yes").expect(1).says("uses the secret `join-token`")
    lab.assert_clean(launches=2)


def test_a_config_that_selects_no_server_is_not_up_to_date(cloud):
    cloud.old_servers(1)
    cloud.config["metadata"] = {"pool": "wrokers"}

    assert cloud.noderoll("apply", "--yes").expect(1).says("selects no machine")


def test_servers_in_a_cell_that_is_down_are_not_taken_for_gone(cloud):
    [old] = cloud.old_servers(1)
    old.is_in_down_cell = True

    run = cloud.noderoll("plan")
    run.until_it_says("a cell that is down")
    old.is_in_down_cell = False

    assert run.expect(0).says("1 of 1 node")


def test_the_plugin_passes_its_test_sees_no_secret_and_is_replayed_without_a_cloud(lab, cloud):
    cloud.old_servers(1)
    cloud.pool["listingLag"] = "1s"
    recording = lab.folder / "exchanges.json"

    live = cloud.noderoll("plugin", "test", "--yes", "--record", recording).expect(0)

    assert live.says("even if it is not listed yet", "0 failed, 0 skipped")
    assert cloud.images() == [OLD]
    # The recording has all that the plugin was given, user data that it read back included.
    assert (
        base64.b64encode(cloud.pool["target"]["userData"].encode()).decode()
        in recording.read_text()
    )
    assert_no_secret(cloud, recording.read_text())

    cloud.write("clouds", {})
    cloud.env, made = {}, len(cloud.nova.servers)
    assert cloud.noderoll("plugin", "test", "--replay", recording).expect(0).stdout == live.stdout
    assert len(cloud.nova.servers) == made


def test_credentials_are_found_as_the_openstack_cli_finds_them(cloud):
    cloud.old_servers(1)
    auth, password = cloud.cloud["auth"], cloud.keystone.password
    del cloud.config["cloud"]
    assert cloud.noderoll("plan").expect(1).says("set OS_CLOUD", "dev, prod")
    cloud.noderoll("plan", OS_CLOUD="prod").expect(0)

    cloud.write("secure", {})
    assert cloud.noderoll("plan", OS_CLOUD="prod").expect(1).says("set OS_PASSWORD")
    assert cloud.noderoll("plan", OS_CLOUD="prod", OS_PASSWORD="no").expect(1).says("was refused")
    cloud.noderoll("plan", OS_CLOUD="prod", OS_PASSWORD=password).expect(0)

    rc_file = {
        "OS_AUTH_URL": f"{auth['auth_url']}/v3/",
        "OS_USERNAME": USER,
        "OS_PASSWORD": password,
    }
    rc_file |= {
        "OS_PROJECT_ID": PROJECT,
        "OS_PROJECT_NAME": PROJECT_NAME,
        "OS_CACERT": cloud.cloud["cacert"],
    }
    assert (
        cloud.noderoll("plan", **rc_file).expect(1).says("OS_REGION_NAME", "Elsewhere, RegionOne")
    )
    cloud.noderoll("plan", **rc_file, OS_REGION_NAME=REGION, OS_INTERFACE="publicURL").expect(0)

    secret = cloud.keystone.credential_secret
    credential = {
        "application_credential_id": CREDENTIAL_ID,
        "application_credential_secret": secret,
    }
    only = {"auth": auth | credential, "auth_type": "v3applicationcredential", "regions": [REGION]}
    file = cloud.write("clouds", {"only": only | {"verify": False}})
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    cloud.noderoll("plan").expect(0)

    file.write_text(f"clouds:\n  only: {{password: {password}\n")
    broken = cloud.noderoll("plan").expect(1)
    assert broken.says("clouds.yaml is not valid")
    assert_no_secret(cloud, broken.transcript())


def test_a_mistake_in_the_file_is_shown_at_its_field(cloud):
    cloud.old_servers(1)
    target = dict(cloud.pool["target"])
    for field, value in [("image", "nope"), ("flavor", "nope")]:
        cloud.pool["target"] = target | {field: value}
        assert cloud.noderoll("plan").expect(2).says(f"target.{field}", "nope")
    cloud.pool["target"] = target | {"userData": "__SECRET_other__"}
    assert cloud.noderoll("plan").expect(2).says("spec.plugins.openstack.secrets.other")
    del cloud.pool["target"]
    assert cloud.noderoll("plan").expect(2).says("add a `target`")
