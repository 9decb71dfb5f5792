//! Tests of the errors that binding finds before a rollout starts, and the fields that they name.

use super::*;
use crate::{egress::testing::grant, model::PluginRole};

async fn refusal(spec: Value, puppet: &[u8]) -> BindError {
    bind(spec, puppet, Arc::<Recorder>::default()).await.err().expect("it was accepted")
}

fn needing(needs: Value) -> Vec<u8> {
    Puppet { needs, ..Puppet::default() }.build()
}

fn altered(from: &str, to: &str) -> Vec<u8> {
    wat::parse_str(Puppet::default().text().replace(from, to)).unwrap()
}

#[tokio::test]
async fn an_unknown_plugin_gets_a_guess_and_the_list() {
    let mut pool = sim_pool();
    pool["validators"] = json!([{"plugin": "helth"}]);
    let error = refusal(json!({"pools": [pool], "validators": [{"plugin": "health"}]}), b"").await;
    assert_eq!(error.field, "spec.pools[0].validators[0].plugin");
    assert!(error.hint.unwrap().starts_with("did you mean `health`? If not, the built-in plugins are aks, aws"));
}

#[tokio::test]
async fn a_file_that_is_no_plugin_is_refused_for_the_right_reason() {
    let sound = Puppet::default().build();
    for (bytes, words) in [
        (b"(component)".to_vec(), "is not a WebAssembly component"),
        (wat::parse_str("(module)").unwrap(), "module, not a component"),
        (sound[..sound.len() / 2].to_vec(), "is not a valid component"),
        (wat::parse_str("(component)").unwrap(), "is not a noderoll plugin"),
        (altered("@1.0.0", "@2.0.0"), "version 2.0.0 of the plugin contract"),
        (altered("wasi:cli/environment", "acme:cli/environment"), "acme:cli/environment"),
        (vec![0; (64 << 20) + 1], "no larger than 64 MiB"),
    ] {
        let error = refusal(puppet_spec(json!({}), json!({})), &bytes).await;
        assert!(error.field == "spec.plugins.puppet.source" && error.message.contains(words), "{words}: {error}");
    }
}

#[tokio::test]
async fn a_missing_file_matters_only_if_it_is_used() {
    let mut spec = json!({"pools": [sim_pool()], "plugins": {"gone": {"source": "gone.wasm"}}});
    assert!(bind(spec.clone(), b"", Arc::<Recorder>::default()).await.is_ok());
    spec["hooks"] = json!([{"plugin": "gone"}]);
    assert!(refusal(spec, b"").await.message.contains("gone.wasm cannot be read"));
}

#[tokio::test]
async fn a_later_minor_version_of_the_contract_loads() {
    let bound = bind(puppet_spec(json!({}), json!({})), &altered("@1.0.0", "@1.3.0"), Arc::<Recorder>::default()).await;
    assert_eq!(bound.err(), None);
}

#[tokio::test]
async fn a_plugin_must_have_the_role_and_its_types() {
    let mut spec = puppet_spec(json!({}), json!({}));
    let error = refusal(spec.clone(), &altered("(result $progress (error", "(result $verdict (error")).await;
    assert!(error.field == "spec.hooks[0].plugin" && error.message.contains("broke the contract"), "{error}");

    spec["policies"] = json!([{"plugin": "puppet"}]);
    let error = refusal(spec, &Puppet::default().build()).await;
    assert_eq!(error.to_string(), "spec.policies[0].plugin: plugin `puppet` is not a policy");
    assert_eq!(error.hint.unwrap(), "it is a validator and a hook");
}

#[tokio::test]
async fn a_rejected_config_is_reported_at_its_field() {
    let mut pool = sim_pool();
    pool["provider"]["config"]["groups"] = json!(["a", ["b"]]);
    assert_eq!(refusal(json!({"pools": [pool]}), b"").await.field, "spec.pools[0].provider.config.groups[1]");
}

#[tokio::test]
async fn a_needed_endpoint_must_be_declared_and_sound() {
    let puppet = needing(json!({"grants": {"brokers": {"read": ["GET /"]}}}));
    let mut spec = puppet_spec(json!({}), json!({}));
    assert!(refusal(spec.clone(), &puppet).await.message.contains("`brokers`, which is not declared"));
    spec["endpoints"]["brokers"] = json!({"url": {"env": "NODEROLL_UNSET"}});
    assert_eq!(refusal(spec, &puppet).await.field, "spec.endpoints.brokers.url");
}

#[tokio::test]
async fn malformed_rules_are_blamed_on_whoever_wrote_them() {
    let grants = json!({"api": {"read": ["GET /a", "FETCH /b"]}});
    let error = refusal(puppet_spec(grants.clone(), json!({})), &Puppet::default().build()).await;
    assert_eq!(error.field, "spec.plugins.puppet.grants.api.read[1]");
    let error = refusal(puppet_spec(json!({}), json!({})), &needing(json!({"grants": grants}))).await;
    assert!(error.message.starts_with("plugin `puppet` broke the contract"), "{error}");
}

#[tokio::test]
async fn the_hint_for_a_missing_grant_can_be_pasted() {
    let asked = json!({"api": {"read": ["GET /a/b"], "write": ["POST /a/*"]}, "aws/ec2": {"read": ["DescribeTags"]}});
    let puppet = needing(json!({"grants": asked}));
    let error = refusal(puppet_spec(json!({"api": {"read": ["GET /a/**"]}}), json!({})), &puppet).await;
    let lines = error.hint.as_ref().unwrap().split_once('\n').unwrap().1;
    let pasted: Value = serde_saphyr::from_str(lines).unwrap();

    let bound = bind(puppet_spec(pasted["grants"].clone(), json!({})), &puppet, Arc::<Recorder>::default()).await;
    let mut expected = grant("api", &["GET /a/**"], &["POST /a/*"]);
    expected.extend(grant("aws/ec2", &["DescribeTags"], &[]));
    assert_eq!(bound.unwrap().access[1].grants, expected);
}

#[tokio::test]
async fn a_file_gets_no_grants_by_taking_the_name_and_code_of_a_built_in() {
    let spec = json!({"pools": [sim_pool()], "plugins": {"sim": {"source": "puppet.wasm"}}});
    assert_eq!(refusal(spec, include_bytes!("../../../builtin/sim.wasm")).await.field, "spec.plugins.sim.grants");
}

#[tokio::test]
async fn access_is_listed_once_for_each_use() {
    let mut spec = puppet_spec(json!({"api": {"read": ["POST /search"]}}), json!({}));
    spec["pools"] = json!([sim_pool(), {"name": "more", "provider": {"plugin": "sim", "config": {"groups": ["b"]}}}]);
    let bound = bind(spec, &Puppet::default().build(), Arc::<Recorder>::default()).await.unwrap();
    let uses: Vec<_> = bound.access.iter().map(|it| (it.plugin.as_str(), it.role, it.warnings.len())).collect();
    let (sim, health) = (("sim", PluginRole::Provider, 0), ("health", PluginRole::Validator, 0));
    // The read is a POST, and the plugin has not asked for it.
    assert_eq!(uses, [sim, ("puppet", PluginRole::Validator, 2), health, ("puppet", PluginRole::Hook, 2), sim, health]);
    assert_eq!(bound.access[4].grants["sim"].read, ["GET /groups/b"]);
}

#[tokio::test]
async fn a_hook_is_wanted_for_the_events_that_it_names() {
    for (needs, expected) in [(json!({}), [true, true]), (json!({"events": ["before-drain", "novel"]}), [false, true])]
    {
        let bound = bind(puppet_spec(json!({}), json!({})), &needing(needs), Arc::<Recorder>::default()).await.unwrap();
        assert_eq!([HookPoint::Started, HookPoint::BeforeDrain].map(|it| bound.pools[0].hooks[0].wants(it)), expected);
    }
}
