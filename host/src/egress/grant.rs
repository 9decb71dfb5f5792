//! What one plugin may read and write.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::json;

use super::{
    BadSetting, aws,
    request::{Checked, check_endpoint_name},
    rule::{Rule, Subject},
};
use crate::spec::Grant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Effect {
    Read,
    Write,
}

/// Parsed rules, by endpoint.
#[derive(Clone, Debug, Default)]
pub struct Grants(BTreeMap<String, Vec<(Effect, Rule)>>);

impl Grants {
    /// Parses a plugin's `grants`. The field path in an error starts with the endpoint's name.
    pub fn parse(written: &BTreeMap<String, Grant>) -> Result<Self, BadSetting> {
        let parsed = written.iter().map(|(endpoint, grant)| Ok((endpoint.clone(), parse_grant(endpoint, grant)?)));
        parsed.collect::<Result<_, _>>().map(Self)
    }

    pub fn endpoints(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The rules in `needed` that these grants do not cover.
    pub fn lacking(&self, needed: &Self) -> Self {
        let mut lacking = needed.clone();
        for (endpoint, rules) in &mut lacking.0 {
            rules.retain(|(effect, rule)| !self.rules(endpoint, *effect).any(|granted| granted.covers(rule)));
        }
        lacking.0.retain(|_, rules| !rules.is_empty());
        lacking
    }

    pub fn with(mut self, more: Self) -> Self {
        for (endpoint, rules) in more.0 {
            self.0.entry(endpoint).or_default().extend(rules);
        }
        self
    }

    /// Converts the grants back to their form in the rollout file.
    pub fn written(&self) -> BTreeMap<String, Grant> {
        let texts = |endpoint, effect| self.rules(endpoint, effect).map(Rule::to_string).collect();
        let grant = |endpoint| Grant { read: texts(endpoint, Effect::Read), write: texts(endpoint, Effect::Write) };
        self.endpoints().map(|endpoint| (endpoint.to_owned(), grant(endpoint))).collect()
    }

    /// Returns a warning for each rule that is granted as a read but looks like a write.
    pub fn warnings(&self) -> Vec<String> {
        let reads = self.endpoints().flat_map(|name| self.rules(name, Effect::Read).map(move |rule| (name, rule)));
        reads
            .filter(|(_, rule)| !rule.looks_like_a_read())
            .map(|(name, rule)| format!("`{rule}` on `{name}` is granted as a read, so even `plan` may send it"))
            .collect()
    }

    pub(super) fn authorize(&self, plugin: &str, request: &Checked, has_operation: bool) -> Result<Effect, String> {
        let Checked { endpoint, subject, .. } = request;
        let granted = |effect| self.rules(endpoint, effect).any(|rule| rule.matches(subject));
        match (granted(Effect::Read), granted(Effect::Write)) {
            (_, true) if has_operation => Ok(Effect::Write),
            (true, _) => Ok(Effect::Read),
            (false, true) if request.is_dry_run_of_a_pod() => Ok(Effect::Read),
            (false, true) => Err(format!(
                "plugin `{plugin}` may not send the write `{subject}` to `{endpoint}` in a call that only reads"
            )),
            (false, false) => Err(format!(
                "plugin `{plugin}` has no grant for `{subject}` on `{endpoint}`; to allow it, add {} to \
                 spec.plugins.{plugin}.grants.{endpoint}.{}",
                json!(subject.to_string()),
                likely_effect(subject),
            )),
        }
    }

    fn rules(&self, endpoint: &str, effect: Effect) -> impl Iterator<Item = &Rule> {
        let rules = self.0.get(endpoint).into_iter().flatten();
        rules.filter(move |(kind, _)| *kind == effect).map(|(_, rule)| rule)
    }
}

/// The grants as lines of YAML, to go under a plugin's entry in `spec.plugins`.
pub fn grant_lines(grants: &BTreeMap<String, Grant>) -> String {
    let mut lines = vec!["grants:".to_owned()];
    for (endpoint, grant) in grants {
        let plain = endpoint.chars().all(|c| c.is_ascii_alphanumeric() || "-_/.".contains(c));
        lines.push(if plain { format!("  {endpoint}:") } else { format!("  {}:", json!(endpoint)) });
        for (effect, rules) in lists(grant).into_iter().filter(|(_, rules)| !rules.is_empty()) {
            lines.push(format!("    {effect}: [{}]", rules.iter().map(|rule| json!(rule)).join(", ")));
        }
    }
    lines.join("\n")
}

fn lists(grant: &Grant) -> [(Effect, &[String]); 2] {
    [(Effect::Read, &grant.read), (Effect::Write, &grant.write)]
}

fn parse_grant(endpoint: &str, grant: &Grant) -> Result<Vec<(Effect, Rule)>, BadSetting> {
    let service = check_endpoint_name(endpoint).and_then(|()| aws::Service::named(endpoint));
    service.map_err(|message| BadSetting { field: endpoint.to_owned(), message })?;
    let mut rules = Vec::new();
    for (effect, texts) in lists(grant) {
        for (index, text) in texts.iter().enumerate() {
            let bad = |message| BadSetting { field: format!("{endpoint}.{effect}[{index}]"), message };
            let rule = Rule::parse(endpoint, text).map_err(bad)?;
            if effect == Effect::Read && rule.always_writes() {
                return Err(bad(format!("`{rule}` is never a read: list it under `write`")));
            }
            rules.push((effect, rule));
        }
    }
    Ok(rules)
}

fn likely_effect(subject: &Subject) -> Effect {
    let reads = match subject {
        Subject::Action(action) => Rule::Action(action.clone()).looks_like_a_read(),
        Subject::Path { method, .. } => method.is_safe(),
    };
    if reads { Effect::Read } else { Effect::Write }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::egress::request::Request;

    #[test]
    fn the_only_write_that_needs_no_operation_is_a_granted_dry_run_of_a_pod() {
        let grant = Grant { read: Vec::new(), write: vec!["POST /api/v1/namespaces/a/**".into()] };
        let grants = Grants::parse(&["cluster", "other"].map(|it| (it.to_owned(), grant.clone())).into()).unwrap();
        let effect = |endpoint: &str, path: &str, query: &str| {
            let path_and_query = format!("/api/v1/namespaces/{path}?{query}");
            let request =
                Request { endpoint: endpoint.into(), method: "POST".into(), path_and_query, ..Request::default() };
            grants.authorize("plugin", &request.check().unwrap(), false).ok()
        };
        let dry_run = "dryRun=All&fieldValidation=Strict";
        assert_eq!(effect("cluster", "a/pods", dry_run), Some(Effect::Read));
        assert_eq!(effect("cluster", "a/pods", "fieldValidation=Strict"), None);
        assert_eq!(effect("cluster", "a/pods/web/proxy", dry_run), None);
        assert_eq!(effect("cluster", "b/pods", dry_run), None);
        assert_eq!(effect("other", "a/pods", dry_run), None);
    }
}
