//! One node pool of a service, and how it compares with a target.

use std::collections::BTreeMap;

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::Pool;
use serde_json::Value;

use crate::Version;

/// On a copy: the name of the node pool that the rollout file selects, from which all its copies descend.
pub const ORIGIN: &str = "noderoll-origin";
/// On a copy: the revision of the target that it was created for.
pub const REVISION: &str = "noderoll-revision";

pub type Tags = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    Creating,
    /// Its creation has failed, for this reason.
    Failed(String),
    Ready,
    /// The service is changing it, and takes no other request meanwhile.
    Busy,
    Deleting,
}

pub trait NodePool {
    /// The target's fields in which a new pool gets the service's choice, whatever is asked for.
    const CHOSEN_BY_SERVICE: &[&str] = &[];

    /// The target's fields for which `null` in `made_from` means "none", and not "as it is".
    const MAY_BE_NONE: &[&str] = &[];

    fn name(&self) -> &str;

    /// The labels and the taints that it gives its nodes.
    fn labels_and_taints(&self) -> [&Value; 2];

    fn tags(&self) -> Tags;

    fn phase(&self) -> Phase;

    /// The target that would make it again.
    fn made_from(&self) -> Value;

    fn is_copy(&self) -> bool {
        self.tags().contains_key(ORIGIN)
    }

    /// Says how it differs from the pool's target, if it does.
    fn difference(&self, pool: &Pool) -> Result<Option<String>> {
        let (target, own) = (pool.target::<Value>()?.unwrap_or_default(), self.made_from());
        let is_for_it = pool.revision.is_some() && self.tags().get(REVISION) == pool.revision.as_ref();
        // A service fills some fields in only as it creates the pool.
        let is_unfinished = matches!(self.phase(), Phase::Creating | Phase::Failed(_));
        let is_excused = |key: &str| is_for_it && (is_unfinished || Self::CHOSEN_BY_SERVICE.contains(&key));
        let is_given =
            |key: &str, it: &Value| !it.is_null() || (pool.settings.rollback && Self::MAY_BE_NONE.contains(&key));
        let mut wanted =
            target.as_object().into_iter().flatten().filter(|(key, it)| is_given(key, it) && !is_excused(key));
        let found = wanted.find(|(key, wanted)| !is_same(key, &own[*key], wanted));
        Ok(found.map(|(key, wanted)| format!("{key} {}, not {}", shown(&own[key]), shown(wanted))))
    }
}

fn is_same(key: &str, own: &Value, wanted: &Value) -> bool {
    match (own, wanted) {
        (Value::String(own), Value::String(wanted)) if key == "version" => Version::new(wanted).admits(own),
        (Value::String(own), Value::String(wanted)) => own.eq_ignore_ascii_case(wanted),
        _ => own == wanted,
    }
}

/// Shows a value, or all the values in it.
pub fn shown(value: &Value) -> String {
    let joined =
        |values: Vec<&Value>| values.into_iter().filter(|it| !it.is_null()).map(shown).collect::<Vec<_>>().join(" ");
    match value {
        Value::Null => "none".to_owned(),
        Value::String(text) => text.clone(),
        Value::Array(items) => joined(items.iter().collect()),
        Value::Object(fields) => joined(fields.values().collect()),
        other => other.to_string(),
    }
}
