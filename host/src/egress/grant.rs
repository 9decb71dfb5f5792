//! What one plugin may read and write.

use std::collections::{BTreeMap, BTreeSet};

use http::HeaderName;
use itertools::Itertools;
use serde_json::json;

use super::{
    BadSetting, aws,
    request::{Checked, check_endpoint_name, grantable_header},
    rule::{Rule, Subject},
    syntax::quoted,
};
use crate::spec::Grant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Effect {
    Read,
    Write,
}

/// One thing that a grant allows at an endpoint.
#[derive(Clone, Debug, derive_more::Display)]
enum Permission {
    #[display("{_0} `{_1}`")]
    Request(Effect, Rule),
    #[display("the header `{_0}`")]
    Header(HeaderName),
    #[display("the secret `{_0}` in `{_1}`")]
    Secret(String, Rule),
}

impl Permission {
    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Request(effect, rule), Self::Request(its_effect, other)) => {
                effect == its_effect && rule.covers(other)
            }
            (Self::Header(name), Self::Header(other)) => name == other,
            (Self::Secret(name, rule), Self::Secret(its_name, other)) => name == its_name && rule.covers(other),
            _ => false,
        }
    }
}

/// Parsed grants, by endpoint.
#[derive(Clone, Debug, Default)]
pub struct Grants(BTreeMap<String, Vec<Permission>>);

impl Grants {
    /// Parses a plugin's `grants`. The field path in an error starts with the endpoint's name.
    pub fn parse(written: &BTreeMap<String, Grant>) -> Result<Self, BadSetting> {
        let parsed = written.iter().map(|(endpoint, grant)| Ok((endpoint.clone(), parse_grant(endpoint, grant)?)));
        parsed.collect::<Result<_, _>>().map(Self)
    }

    pub fn endpoints(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// What `needed` has that these grants do not cover.
    pub fn lacking(&self, needed: &Self) -> Self {
        let mut lacking = needed.clone();
        for (endpoint, permissions) in &mut lacking.0 {
            permissions.retain(|needed| !self.at(endpoint).any(|granted| granted.covers(needed)));
        }
        lacking.0.retain(|_, permissions| !permissions.is_empty());
        lacking
    }

    /// Adds what these grants do not cover yet.
    pub fn with(mut self, more: Self) -> Self {
        for (endpoint, permissions) in self.lacking(&more).0 {
            self.0.entry(endpoint).or_default().extend(permissions);
        }
        self
    }

    /// Converts the grants back to their form in the rollout file.
    pub fn written(&self) -> BTreeMap<String, Grant> {
        let grant = |endpoint| {
            let mut grant = Grant::default();
            for permission in self.at(endpoint) {
                match permission {
                    Permission::Request(Effect::Read, rule) => grant.read.push(rule.to_string()),
                    Permission::Request(Effect::Write, rule) => grant.write.push(rule.to_string()),
                    Permission::Header(name) => grant.headers.push(name.to_string()),
                    Permission::Secret(name, rule) => {
                        grant.secrets.entry(name.clone()).or_default().push(rule.to_string())
                    }
                }
            }
            grant
        };
        self.endpoints().map(|endpoint| (endpoint.to_owned(), grant(endpoint))).collect()
    }

    /// Each thing that is allowed, in words such as "write `DELETE /**` on `acme`".
    pub fn in_words(&self) -> Vec<String> {
        self.endpoints().flat_map(|name| self.at(name).map(move |it| format!("{it} on `{name}`"))).collect()
    }

    /// Each endpoint that may be sent a secret, with the secret's name.
    pub fn secrets(&self) -> BTreeSet<(&str, &str)> {
        let at = |endpoint| {
            self.at(endpoint).filter_map(move |permission| match permission {
                Permission::Secret(name, _) => Some((endpoint, name.as_str())),
                _ => None,
            })
        };
        self.endpoints().flat_map(at).collect()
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

    /// Checks that each of these secrets may be put into the request.
    pub(super) fn authorize_secrets(
        &self,
        plugin: &str,
        request: &Checked,
        names: &BTreeSet<String>,
    ) -> Result<(), String> {
        let Checked { endpoint, subject, .. } = request;
        let is_granted = |name: &String| {
            self.at(endpoint)
                .any(|it| matches!(it, Permission::Secret(of, rule) if of == name && rule.matches(subject)))
        };
        let Some(name) = names.iter().find(|name| !is_granted(name)) else { return Ok(()) };
        Err(format!(
            "plugin `{plugin}` has no grant to put the secret `{name}` in `{subject}` on `{endpoint}`; to allow it, add {} \
             to spec.plugins.{plugin}.grants.{endpoint}.secrets.{name}",
            json!(subject.to_string())
        ))
    }

    pub(super) fn headers(&self, endpoint: &str) -> Vec<HeaderName> {
        self.at(endpoint)
            .filter_map(|it| if let Permission::Header(name) = it { Some(name.clone()) } else { None })
            .collect()
    }

    fn rules(&self, endpoint: &str, effect: Effect) -> impl Iterator<Item = &Rule> {
        self.at(endpoint).filter_map(move |permission| match permission {
            Permission::Request(its_effect, rule) if *its_effect == effect => Some(rule),
            _ => None,
        })
    }

    fn at<'a>(&'a self, endpoint: &str) -> impl Iterator<Item = &'a Permission> + use<'a> {
        self.0.get(endpoint).into_iter().flatten()
    }
}

/// The grants as lines of YAML, to go under a plugin's entry in `spec.plugins`.
pub fn grant_lines(grants: &BTreeMap<String, Grant>) -> String {
    let list = |items: &[String]| format!("[{}]", items.iter().map(|item| json!(item)).join(", "));
    let mut lines = vec!["grants:".to_owned()];
    for (endpoint, grant) in grants {
        let empty = if *grant == Grant::default() { " {}" } else { "" };
        lines.push(format!("  {}:{empty}", yaml_key(endpoint)));
        let lists = [("read", &grant.read), ("write", &grant.write), ("headers", &grant.headers)];
        let lists = lists.into_iter().filter(|(_, items)| !items.is_empty());
        lines.extend(lists.map(|(key, items)| format!("    {key}: {}", list(items))));
        lines.extend((!grant.secrets.is_empty()).then(|| "    secrets:".to_owned()));
        lines.extend(grant.secrets.iter().map(|(name, rules)| format!("      {}: {}", yaml_key(name), list(rules))));
    }
    lines.join("\n")
}

/// Quotes a name unless YAML reads it as text anyway.
fn yaml_key(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_/.".contains(c))
        && !["null", "true", "false"].contains(&name);
    if is_plain { name.to_owned() } else { json!(name).to_string() }
}

fn parse_grant(endpoint: &str, grant: &Grant) -> Result<Vec<Permission>, BadSetting> {
    let service = check_endpoint_name(endpoint).and_then(|()| aws::Service::named(endpoint));
    service.map_err(|message| BadSetting { field: endpoint.to_owned(), message })?;
    let request = |effect, text: &str| match Rule::parse(endpoint, text)? {
        rule if effect == Effect::Read && rule.always_writes() => {
            Err(format!("`{rule}` is never a read: list it under `write`"))
        }
        rule => Ok(Permission::Request(effect, rule)),
    };
    let mut permissions = Vec::new();
    let mut parse_list = |key: &str, texts: &[String], parse: &dyn Fn(&str) -> Result<Permission, String>| {
        for (index, text) in texts.iter().enumerate() {
            let bad = |message| BadSetting { field: format!("{endpoint}.{key}[{index}]"), message };
            permissions.push(parse(text).map_err(bad)?);
        }
        Ok(())
    };
    parse_list("read", &grant.read, &|text| request(Effect::Read, text))?;
    parse_list("write", &grant.write, &|text| request(Effect::Write, text))?;
    parse_list("headers", &grant.headers, &|text| grantable_header(text).map(Permission::Header))?;
    for (name, rules) in &grant.secrets {
        parse_list(&format!("secrets.{name}"), rules, &|text| {
            Ok(Permission::Secret(secret_name(name)?, Rule::parse(endpoint, text)?))
        })?;
    }
    Ok(permissions)
}

fn secret_name(text: &str) -> Result<String, String> {
    let is_plain =
        (1..=63).contains(&text.len()) && text.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    let invalid =
        || format!("{} is not a secret's name, which has lower-case letters, digits and hyphens", quoted(text));
    is_plain.then(|| text.to_owned()).ok_or_else(invalid)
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
        let grant = Grant { write: vec!["POST /api/v1/namespaces/a/**".into()], ..Grant::default() };
        let grants = Grants::parse(&["cluster", "other"].map(|it| (it.to_owned(), grant.clone())).into()).unwrap();
        let effect = |endpoint: &str, path: &str, query: &str| {
            let path_and_query = format!("/api/v1/namespaces/{path}?{query}");
            let request =
                Request { endpoint: endpoint.into(), method: "POST".into(), path_and_query, ..Request::default() };
            grants.authorize("plugin", &request.check(&[]).unwrap(), false).ok()
        };
        let dry_run = "dryRun=All&fieldValidation=Strict";
        assert_eq!(effect("cluster", "a/pods", dry_run), Some(Effect::Read));
        assert_eq!(effect("cluster", "a/pods", "fieldValidation=Strict"), None);
        assert_eq!(effect("cluster", "a/pods/web/proxy", dry_run), None);
        assert_eq!(effect("cluster", "b/pods", dry_run), None);
        assert_eq!(effect("other", "a/pods", dry_run), None);
    }
}
