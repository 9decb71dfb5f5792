use super::*;

/// Returns the codes of all findings, with `!` after each blocking one.
fn codes(rig: &Rig) -> String {
    let code = |finding: &Finding| format!("{}{}", finding.code, if finding.blocking { "!" } else { "" });
    rig.findings().iter().map(code).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_setting_that_interferes_with_a_rollout_is_reported() {
    let versions = json!([{"instanceTemplate": template("v1")}, {"instanceTemplate": template("v2")}]);
    let preserving = |state| json!([vm("a"), with(vm("b"), json!({"preservedStateFromConfig": state}))]);
    for (fields, expected) in [
        (json!({"statefulPolicy": {"preservedState": {}}, "members": preserving(json!({}))}), ""),
        (json!({"versions": [], "instanceTemplate": template("v1")}), ""),
        (json!({"updatePolicy": {"type": "PROACTIVE"}}), "proactive-updates!"),
        (json!({"versions": versions}), "several-versions!"),
        (json!({"statefulPolicy": {"preservedState": {"disks": {"data": {"autoDelete": "NEVER"}}}}}), "stateful!"),
        (json!({"members": preserving(json!({"metadata": {"role": "db"}}))}), "stateful!"),
        (json!({"targetSuspendedSize": 1}), "standby-pool!"),
        (json!({"autoHealingPolicies": [{"healthCheck": "ssh"}]}), "needs-hold"),
        (json!({"targetSizePolicy": {"mode": "BULK"}}), "bulk-mode!"),
        (json!({"distributionPolicy": {"targetShape": "BALANCED"}}), "allows-uneven-zones"),
    ] {
        let rig = Rig::zonal(replace());
        let group = with(rig.group(ZONAL).clone(), fields.clone());
        *rig.group(ZONAL) = group;
        assert_eq!(codes(&rig), expected, "{fields}");
    }
}

#[test]
fn an_autoscaler_blocks_unless_it_is_off_and_its_group_stays() {
    for (pool, policy, expected) in [
        (replace(), json!({}), "autoscaler!"),
        (replace(), json!({"mode": "ONLY_SCALE_OUT"}), "autoscaler!"),
        (replace(), json!({"mode": "OFF"}), ""),
        (to_v2("swap"), json!({"mode": "OFF"}), "autoscaler! needs-update"),
    ] {
        let rig = Rig::zonal(pool);
        rig.group(ZONAL)["status"] = json!({"autoscaler": format!("{LINK}/zones/us-east1-b/autoscalers/cpu")});
        rig.cloud().resources.push(("/autoscalers/cpu", json!({"autoscalingPolicy": policy})));
        assert_eq!(codes(&rig), expected, "{policy}");
    }
}

#[test]
fn a_group_of_gke_may_be_rolled_but_not_updated_or_deleted() {
    for (pool, expected) in [
        (replace(), "gke-managed"),
        (to_v2("replace"), "gke-managed needs-update gke-owned!"),
        (json!({"absent": true}), "gke-managed gke-owned!"),
    ] {
        let rig = Rig::new(json!({"zones": ["us-east1-b"], "prefix": "gke-"}), pool);
        rig.cloud().add("us-east1-b/gke-prod-web-1a2b-grp", vec![]);
        assert_eq!(codes(&rig), expected);
    }
}

#[test]
fn a_backend_service_blocks_the_deletion_of_its_own_group_alone() {
    for (zone, expected) in [("us-east1-b", "needs-update load-balanced!"), ("us-east1-c", "needs-update")] {
        let rig = Rig::zonal(to_v2("swap"));
        let service =
            json!({"name": "web", "backends": [{"group": format!("{LINK}/zones/{zone}/instanceGroups/workers")}]});
        let scopes = json!({"global": {"warning": {}}, "regions/us-east1": {"backendServices": [service]}});
        rig.cloud().resources.push(("/backendServices", json!({"items": scopes})));
        assert_eq!(codes(&rig), expected);
    }
}

#[test]
fn a_group_created_by_a_swap_must_be_named_in_the_config_for_replace() {
    let rig = Rig::zonal(replace());
    rig.cloud().add("us-east1-b/new", vec![])["description"] = json!("noderoll.dev/owner=test/workers");
    assert_eq!(codes(&rig), "not-named!");
}

#[test]
fn a_failed_launch_has_the_clouds_message_and_the_time_of_the_members_last_attempt() {
    let rig = Rig::zonal(replace());
    rig.cloud().add(ZONAL, vec![vm("a"), unlaunched("b")]);
    let error = |vm, hour| {
        let timestamp = format!("2027-01-04T0{hour}:00:00.000-08:00");
        json!({"timestamp": timestamp, "instanceActionDetails": {"instance": link(vm)}})
    };
    rig.cloud().resources.push(("/listErrors", json!({"items": [error("b", 1), error("b", 2), error("a", 3)]})));
    let [finding] = &rig.findings()[..] else { panic!() };
    let expected =
        Finding::launch_failed("2027-01-04T10:00:00Z".parse().unwrap(), "ZONE_RESOURCE_POOL_EXHAUSTED: No stock.");
    assert_eq!(*finding, expected.remedy(finding.remedy.clone().unwrap()));
}

#[test]
fn only_an_error_of_configuration_rejects_a_launch() {
    for (code, message, expected) in [
        ("RESOURCE_NOT_FOUND", "The image was not found.", "launch-rejected"),
        ("INVALID_FIELD_VALUE", "No such machine type.", "launch-rejected"),
        ("INVALID_USAGE", "Specified reservation r does not have available resources.", "launch-failed"),
        ("QUOTA_EXCEEDED", "Too many CPUs.", "launch-failed"),
        ("SOMETHING_NEW", "It did not work.", "launch-failed"),
    ] {
        let rig = Rig::zonal(replace());
        rig.cloud().add(ZONAL, vec![failing("a", code, message)]);
        rig.cloud().resources.push(("/listErrors", json!({})));
        assert_eq!(codes(&rig), expected, "{code}");
    }
}

#[test]
fn the_template_of_a_gke_group_is_neither_set_nor_offered_for_a_rollback() {
    let (rig, id) =
        (Rig::new(json!({"zones": ["us-east1-b"], "prefix": "gke-"}), to_v2("replace")), "us-east1-b/gke-a-grp");
    rig.cloud().add(id, vec![vm("a")]);
    assert_eq!(
        rig.error_without_writes(|gcp: &Gcp, pool: &Pool, op: &Operation| gcp.update_group(pool, id, op)),
        ErrorKind::Failed
    );
    assert_eq!(rig.host.call(|gcp| gcp.template_of(rig.host.pool(), id, Some("a:1"))), Ok(None));
}

#[test]
fn a_group_of_kops_is_not_deleted() {
    let rig = Rig::zonal(json!({"absent": true}));
    rig.cloud().resources.push(("/v1", json!({"properties": {"labels": {"k8s-io-instance-group": "nodes"}}})));
    assert_eq!(codes(&rig), "kops-owned!");
}

#[test]
fn a_swap_does_not_merge_groups_of_different_zones() {
    let rig = Rig::new(json!({"zones": ["us-east1-b", "us-east1-c"], "groups": ["workers"]}), to_v2("swap"));
    rig.cloud().add("us-east1-c/workers", vec![]);
    assert_eq!(codes(&rig), "needs-update needs-update unlike-groups!");
}

#[test]
fn a_repair_that_fails_is_neither_a_failed_launch_nor_one_to_withdraw() {
    let rig = Rig::zonal(replace());
    let repair = json!({"currentAction": "RECREATING", "version": vm("a")["version"]});
    rig.cloud().add(ZONAL, vec![vm("a"), with(unlaunched("spot"), repair)]);
    assert_eq!(codes(&rig), "");
    assert_eq!(rig.error_without_writes(resize(2, 1)), ErrorKind::Conflict);
}

#[test]
fn listings_are_spaced_to_a_third_of_1500_requests_a_minute() {
    let rig = Rig::zonal(replace());
    let interval = rig.listed().findings.into_iter().find_map(|finding| finding.duration).unwrap();
    assert!(rig.host.take_requests().len() as f64 * 60.0 / interval.as_secs_f64() < 1500.0 / 3.0);
}

#[test]
fn a_regional_member_without_a_zone_is_deleted_by_a_url_for_each_zone() {
    let rig = Rig::regional(replace());
    let zones = ["us-east1-b", "us-east1-c"].map(|zone| json!({"zone": format!("{LINK}/zones/{zone}")}));
    rig.cloud().add(REGIONAL, vec![json!({"name": "new", "currentAction": "CREATING"})])["distributionPolicy"] =
        json!({"zones": zones});
    rig.run(|gcp: &Gcp, pool: &Pool, op: &Operation| gcp.resize(pool, REGIONAL, 1, 0, op)).unwrap();
    assert_eq!(
        rig.only_write().body["instances"],
        json!(["zones/us-east1-b/instances/new", "zones/us-east1-c/instances/new"])
    );
}
