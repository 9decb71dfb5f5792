use noderoll_sdk::provider::PoolSettings;
use noderoll_sdk::testing::{from_json, json};
use serde_json::Value;

use super::*;

struct Named(&'static str, Tags);

impl NodePool for Named {
    fn labels_and_taints(&self) -> [&Value; 2] {
        [&Value::Null; 2]
    }

    fn name(&self) -> &str {
        self.0
    }

    fn tags(&self) -> Tags {
        self.1.clone()
    }

    fn phase(&self) -> Phase {
        Phase::Ready
    }

    fn made_from(&self) -> Value {
        Value::Null
    }
}

#[test]
fn a_version_reads_the_same_however_yaml_has_typed_it() {
    for written in [json!(1.3), json!("1.30"), json!("v1.30")] {
        assert_eq!(from_json::<Version>(written).as_str(), "1.30");
    }
    let found = ["1.3", "1.30", "1.30.2", "1.30.2-gke.1", "1.30.21"];
    assert_eq!(found.map(|it| Version::new("1.30.2").admits(it)), [false, false, true, true, false]);
    assert_eq!(["1.30.4", "1.31.0"].map(|it| Version::new("1.30").at_most(it).to_owned()), ["1.30.4", "1.30"]);
}

#[test]
fn a_copy_gets_the_first_free_name_that_fits() {
    let windows = NameRules { max_chars: 6, separator: "", digits: 3 };
    assert_eq!(windows.for_copy("npwin1", "0123456789", &["NPW012".into()]).unwrap(), "npw123");
    let hyphenated = NameRules { max_chars: 12, separator: "-", digits: 6 };
    assert_eq!(hyphenated.for_copy("pool-general", "0123456789", &[]).unwrap(), "pool-012345");
    assert_eq!(windows.for_copy("npwin1", "0000", &["npw000".into()]), None);
}

#[test]
fn an_owner_shows_in_a_tag_or_a_generated_name() {
    let tool = |name, tags| owner::of(&Named(name, from_json(tags))).map(|(tool, _)| tool);
    assert_eq!(tool("a", json!({"ManagedBy": "Terraform"})), Some("Terraform"));
    assert_eq!(tool("a", json!({"goog-terraform-provisioned": "true"})), Some("Terraform"));
    assert_eq!(tool("a", json!({"aws:cloudformation:stack-name": "nodes"})), Some("CloudFormation"));
    assert_eq!(tool("general-2026110409153012340000000a", json!({})), Some("Terraform"));
    assert_eq!(tool("general", json!({"team": "terraforming-mars"})), None);
}

#[test]
fn a_pool_that_cannot_work_is_refused_at_its_field() {
    let field = |settings, name, target: Value| {
        let settings: PoolSettings = from_json(settings);
        let checked = check_usage(&settings, "nodePool", name, Some(&target).filter(|it| !it.is_null()));
        checked.err().map(|error| error.pool_field.or(error.field).unwrap_or_default())
    };
    let (swap, hosted, next) =
        (json!({"strategy": "swap"}), json!({"role": "control-plane"}), json!({"version": "1.35"}));
    assert_eq!(field(swap.clone(), Some("a"), next.clone()), None);
    assert_eq!(field(hosted.clone(), None, next.clone()), None);
    assert_eq!(field(json!({}), Some("a"), Value::Null), None);
    assert_eq!(field(json!({}), Some("a"), next.clone()).unwrap(), "target");
    assert_eq!(field(swap.clone(), Some("a"), json!({"version": "next"})).unwrap(), "target.version");
    assert_eq!(field(swap, None, next.clone()).unwrap(), "");
    assert_eq!(field(hosted.clone(), Some("a"), next).unwrap(), "nodePool");
    assert_eq!(field(hosted.clone(), None, json!({"version": "latest"})).unwrap(), "target.version");
    assert_eq!(field(hosted, None, json!({"vmSize": "large"})).unwrap(), "target.vmSize");
}
