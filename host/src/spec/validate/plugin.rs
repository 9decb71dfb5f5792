//! The rules for an entry of `spec.plugins`.

use super::{
    common::{Checked, dns_label, refuse, timeout},
    endpoint::is_builtin_endpoint,
};
use crate::spec::{Limits, PluginSource, Source, Spec, Trust, error::did_you_mean};

pub fn check(at: &str, plugin: &PluginSource, spec: &Spec) -> Checked {
    if let Some(name) =
        plugin.grants.keys().find(|name| !is_builtin_endpoint(name) && !spec.endpoints.contains_key(*name))
    {
        let hint = did_you_mean(name, spec.endpoints.keys().map(String::as_str).chain(["cluster"]));
        let hint = hint.unwrap_or_else(|| "declare it under `spec.endpoints`".to_owned());
        return refuse(format!("{at}.grants.{name}"), format!("there is no endpoint named `{name}`"), hint);
    }
    plugin.secrets.keys().try_for_each(|name| dns_label(&format!("{at}.secrets.{name}"), name, 63))?;
    if !plugin.signed_by.is_empty() && !matches!(plugin.source, Some(Source::Registry(_))) {
        let hint = "push the plugin to a registry and sign it there, or remove this";
        return refuse(format!("{at}.signedBy"), "only an `oci://` source has signatures", hint);
    }
    limits(&format!("{at}.limits"), &plugin.limits)
}

/// Checks the operator's plugins against its `trust`.
pub fn trust(spec: &Spec, trust: &Trust) -> Checked {
    for (name, plugin) in &spec.plugins {
        let at = |field| format!("spec.plugins.{name}.{field}");
        match &plugin.source {
            Some(Source::File(_)) if !trust.signed_by.is_empty() => {
                refuse(at("source"), "spec.trust requires a signature, and a file has none", "use an `oci://` source")?;
            }
            Some(Source::Registry(reference)) if !trust.allows_registry_of(reference) => {
                let hint = format!("use one under {}", trust.registries.join(" or "));
                refuse(at("source"), "spec.trust.registries does not have this repository", hint)?;
            }
            _ => {}
        }
        let mut others = plugin.signed_by.iter().filter(|it| !trust.signed_by.contains(it));
        if let Some(signer) = others.next().filter(|_| !trust.signed_by.is_empty()) {
            return refuse(at("signedBy"), format!("spec.trust does not have {signer}"), "add it there, or remove it");
        }
    }
    Ok(())
}

/// Rejects a zero limit on time, memory, result size or reply size. Zero is valid for the others, such as requests,
/// handles and log size, because a plugin can work without those.
fn limits(at: &str, limits: &Limits) -> Checked {
    timeout(format!("{at}.time"), limits.time)?;
    let sizes = [("memory", limits.memory), ("resultSize", limits.result_size), ("replySize", limits.reply_size)];
    match sizes.iter().find(|(_, size)| *size == Some(0)) {
        Some((field, _)) => {
            refuse(format!("{at}.{field}"), "this limit cannot be zero", "leave it out for the default")
        }
        None => Ok(()),
    }
}
