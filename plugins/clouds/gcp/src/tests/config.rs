use super::*;

fn valid() -> Value {
    json!({"project": "shop", "zones": ["us-east1-b"], "groups": ["workers"]})
}

fn write_rules(rig: &Rig) -> Vec<String> {
    let rules: Vec<String> = serde_json::from_value(rig.host.needs()["grants"][ENDPOINT]["write"].clone()).unwrap();
    let shorten = |rule: &String| rule.replace("/compute/v1/projects/shop/", "").replace("instanceGroupManagers", "G");
    rules.iter().map(shorten).collect()
}

#[test]
fn a_bad_config_is_rejected_at_its_field() {
    for (change, field) in [
        (json!({"project": "../other"}), Some("project")),
        (json!({"zones": ["us-east1-b", "us-east1"]}), Some("zones[1]")),
        (json!({"zones": [], "region": "us-east1-b"}), Some("region")),
        (json!({"region": "us-east1"}), Some("region")),
        (json!({"groups": ["*"]}), Some("groups[0]")),
        (json!({"groups": [], "prefix": ""}), Some("prefix")),
        (json!({"prefix": "work"}), Some("prefix")),
        (json!({"exclude": ["gpu"]}), Some("exclude")),
        (json!({"zones": []}), None),
        (json!({"groups": []}), None),
    ] {
        let error = FakeHost::<Gcp>::rejection(Role::Provider, with(valid(), change.clone()));
        assert_eq!((error.kind, error.field.as_deref()), (ErrorKind::InvalidConfig, field), "{change}");
    }
}

#[test]
fn a_bad_pool_is_rejected_at_its_field() {
    let rejected_field = |pool| FakeHost::<Gcp>::for_pool(valid(), pool).err().unwrap().pool_field.unwrap();
    assert_eq!(rejected_field(json!({"strategy": "in-place"})), "strategy");
    for text in ["", "V2", "global/images/v2", "projects/*/global/instanceTemplates/v2", "https://example.com/v2"] {
        assert_eq!(rejected_field(json!({"target": {"instanceTemplate": text}})), "target.instanceTemplate", "{text}");
    }
}

#[test]
fn a_target_is_accepted_in_any_form_and_identified_by_its_numeric_id() {
    let global = "projects/shop/global/instanceTemplates/v2";
    for (text, path) in [
        ("v2", global),
        ("global/instanceTemplates/v2", global),
        (&template("v2"), global),
        ("regions/us-east1/instanceTemplates/v2", "projects/shop/regions/us-east1/instanceTemplates/v2"),
        ("projects/a.com:b/global/instanceTemplates/v2", "projects/a.com%3Ab/global/instanceTemplates/v2"),
    ] {
        let mut host = FakeHost::<Gcp>::for_pool(valid(), json!({"target": {"instanceTemplate": text}})).unwrap();
        host.serve(ENDPOINT, |_| reply(200, json!({"id": "42", "selfLink": template("v2")})));
        assert_eq!(host.resolve(REVISION).unwrap(), json!({"instanceTemplate": "42"}));
        assert_eq!(host.take_requests()[0].path(), format!("/compute/v1/{path}"));
    }
}

#[test]
fn a_missing_template_is_reported_at_the_target_field() {
    let mut host = FakeHost::<Gcp>::for_pool(valid(), to_v2("replace")).unwrap();
    host.serve(ENDPOINT, |_| error_reply(404, "notFound"));
    assert_eq!(host.resolve(REVISION).unwrap_err().pool_field.unwrap(), "target.instanceTemplate");
}

#[test]
fn write_grants_go_no_further_than_the_pool_needs() {
    let sizing = ["createInstances", "resize", "deleteInstances"];
    assert_eq!(
        write_rules(&Rig::zonal(replace()))[..3],
        sizing.map(|it| format!("POST zones/us-east1-b/G/workers/{it}"))
    );
    assert_eq!(write_rules(&Rig::zonal(replace()))[3..], ["PATCH zones/us-east1-b/G/workers"]);
    assert_eq!(write_rules(&Rig::regional(replace()))[3..], ["PATCH regions/us-east1/G/workers"]);
    assert_eq!(
        write_rules(&Rig::zonal(json!({"absent": true})))[3..],
        ["PATCH zones/us-east1-b/G/*", "DELETE zones/us-east1-b/G/*"]
    );
}

#[test]
fn a_group_whose_zone_was_removed_from_the_config_is_not_treated_as_deleted() {
    assert_eq!(Rig::regional(replace()).error_without_writes(remove("a:1")), ErrorKind::InvalidConfig);
}
