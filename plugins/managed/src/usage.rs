//! The rules for a pool in the rollout file, which are the same for every service.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{PoolSettings, Strategy};
use serde::Serialize;

use crate::{LATEST, Version};

pub fn is_control_plane(settings: &PoolSettings) -> bool {
    settings.role == "control-plane"
}

/// Checks the pool's role, strategy and target. `field` is the config's field for the node pool's `name`.
pub fn check_usage(
    settings: &PoolSettings,
    field: &str,
    name: Option<&str>,
    target: Option<&impl Serialize>,
) -> Result<()> {
    let target = serde_json::to_value(target)?;
    let keys: Vec<_> =
        target.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null()).map(|it| it.0).collect();
    if let Some(version) = target["version"].as_str().filter(|it| *it != LATEST && Version::new(it).minor().is_none()) {
        return Err(Error::invalid_pool("target.version", format!("`{version}` is not a version: write it like 1.35")));
    }
    if is_control_plane(settings) {
        return check_control_plane(settings, field, name, &keys, target["version"].as_str());
    }
    let problem = match (name, settings.strategy, target.is_null()) {
        (None, ..) => {
            let message = format!("name the node pool in `{field}`, or give the pool `role: control-plane`");
            return Err(Error::new(ErrorKind::InvalidConfig, message));
        }
        (_, Strategy::InPlace, _) => ("strategy", "a managed node pool is not updated in place: use `swap`"),
        (_, Strategy::Replace, false) => {
            ("target", "a managed node pool reaches a target as a copy: add `strategy: swap`")
        }
        (_, _, false) if keys.is_empty() => ("target", "say what is to change, such as the `version`"),
        _ => return Ok(()),
    };
    Err(Error::invalid_pool(problem.0, problem.1))
}

fn check_control_plane(
    settings: &PoolSettings,
    field: &str,
    name: Option<&str>,
    keys: &[&String],
    version: Option<&str>,
) -> Result<()> {
    if name.is_some() {
        Err(Error::invalid_config(field, "a hosted control plane has no node pool: remove this, or the pool's `role`"))
    } else if let Some(key) = keys.iter().find(|key| **key != "version") {
        Err(Error::invalid_pool(format!("target.{key}"), "a hosted control plane's target has only a `version`"))
    } else if version == Some(LATEST) {
        Err(Error::invalid_pool("target.version", "this upgrade cannot be undone, so name the version"))
    } else if settings.strategy != Strategy::Replace || settings.size.is_some() || settings.absent {
        let message = "the service runs this control plane: remove the pool's `strategy`, `size` and `absent`";
        Err(Error::invalid_pool("role", message))
    } else if settings.version.is_some() && version.is_none() {
        Err(Error::invalid_pool("version", "this changes nothing by itself: write `target: {version: ...}`"))
    } else {
        Ok(())
    }
}

/// Checks a name in the config, which goes into paths and grants.
pub fn check_name(field: &str, name: &str) -> Result<()> {
    let is_valid =
        (1..=100).contains(&name.len()) && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
    let message =
        || format!("`{name}` is not a name: give the name alone, in letters, digits, hyphens and underscores");
    if is_valid { Ok(()) } else { Err(Error::invalid_config(field, message())) }
}
