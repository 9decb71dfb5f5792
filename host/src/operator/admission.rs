//! Checks a Rollout resource against the operator's configuration.
//!
//! The author of a resource may have nodes rolled, but gains none of the operator's other permissions.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use super::{
    resource::{GROUP, KIND, Resource, VERSION},
    status::{Reason, RolloutState},
};
use crate::{
    egress::grant_lines,
    model::{Access, PluginRole},
    plugin::BindError,
    spec::{File, OperatorConfig, SpecError, is_builtin_endpoint},
};

/// Parses the resource as a rollout file, and gives it the operator's endpoints and plugins.
pub fn admit(resource: &Resource, config: &OperatorConfig) -> Result<File, RolloutState> {
    let (name, spec) = (json!(resource.metadata.name), resource.spec.as_ref().map_or("{}", |spec| spec.get()));
    let text =
        format!(r#"{{"apiVersion":"{GROUP}/{VERSION}","kind":"{KIND}","metadata":{{"name":{name}}},"spec":{spec}}}"#);
    let mut file = File::parse("the resource", &text, &config.dir).map_err(|error| invalid(&error))?;
    file.require_pools().map_err(|error| invalid(&error))?;
    let spec = &mut file.rollout.spec;
    use_operator_entries("endpoints", &mut spec.endpoints, &config.shared.endpoints)?;
    use_operator_entries("plugins", &mut spec.plugins, &config.shared.plugins)?;
    for plugin in spec.plugins.values_mut().filter(|it| it.source.is_some() && it.signed_by.is_empty()) {
        plugin.signed_by.clone_from(&config.trust.signed_by);
    }
    Ok(file)
}

/// Replaces the resource's entries with the operator's, and fails if it has one that the operator does not.
///
/// A resource may repeat an entry exactly, so that the same file also works on the command line.
fn use_operator_entries<T: Clone + Serialize>(
    field: &str,
    asked: &mut BTreeMap<String, T>,
    own: &BTreeMap<String, T>,
) -> Result<(), RolloutState> {
    if let Some((name, _)) = asked.iter().find(|(name, entry)| json!(own.get(*name)) != json!(entry)) {
        let message = format!("{field} come only from the operator's configuration, which has no such entry");
        let hint = "put it there, and leave it out of the resource or repeat it exactly";
        return Err(rejection(Reason::Forbidden, &format!("spec.{field}.{name}"), &message, Some(hint)));
    }
    asked.clone_from(own);
    Ok(())
}

/// Fails if a plugin needs a grant or a privileged value that the operator's configuration does not allow.
///
/// What a built-in plugin requests depends on the resource. Only a provider's requests to its cloud are allowed by
/// default, because those are what rolling nodes takes.
pub fn check_access(access: &Access, config: &OperatorConfig) -> Result<(), RolloutState> {
    let Access { field, plugin, role, grants, privileged, .. } = access;
    let is_granted = config.shared.plugins.get(plugin).is_some_and(|entry| !entry.grants.is_empty());
    let is_rolling = |endpoint: &String| *role == PluginRole::Provider && is_builtin_endpoint(endpoint);
    if !is_granted && !grants.keys().all(is_rolling) {
        let message = format!("plugin `{plugin}` would send requests that the operator's configuration does not grant");
        let hint = format!("to allow them, give its spec.plugins.{plugin} these lines:\n{}", grant_lines(grants));
        return Err(rejection(Reason::Forbidden, field, &message, Some(&hint)));
    }
    match privileged.iter().find(|(name, value)| !config.allows(plugin, name, value)) {
        Some((name, _)) => {
            let message = format!("`{name}` is privileged, and the operator's configuration does not allow this value");
            let hint = format!("add {{plugin: {plugin}, field: {name}, values: [THE VALUE]}} to its spec.allow");
            Err(rejection(Reason::Forbidden, field, &message, Some(&hint)))
        }
        None => Ok(()),
    }
}

pub fn bind_failed(BindError { field, message, hint }: BindError) -> RolloutState {
    let is_operator_config = field.starts_with("spec.plugins") || field.starts_with("spec.endpoints");
    let (reason, field) = match is_operator_config {
        true if field.ends_with(".grants") => (Reason::Forbidden, format!("the operator's {field}")),
        true => (Reason::Error, format!("the operator's {field}")),
        false => (Reason::Invalid, field),
    };
    let hint = hint.map(|hint| hint.replace(" in spec.", " in the operator's spec."));
    rejection(reason, &field, &message, hint.as_deref())
}

pub fn invalid(error: &SpecError) -> RolloutState {
    rejection(Reason::Invalid, error.field(), error.message(), error.hint())
}

fn rejection(reason: Reason, field: &str, message: &str, hint: Option<&str>) -> RolloutState {
    let place = if field.is_empty() { String::new() } else { format!("{field}: ") };
    RolloutState::new(reason, format!("{place}{message}")).remedy(hint)
}
