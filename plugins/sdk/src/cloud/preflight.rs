//! The mistakes in a rollout file that would otherwise pass unnoticed, on any cloud.

use serde_json::Value;

use super::Machine;
use crate::provider::{Finding, Pool};
use crate::secret;

/// Nothing scales a pool of plain machines to zero, so an empty one has most likely been selected wrongly.
pub fn no_machines(pool: &Pool, machines: &[Machine]) -> Option<Finding> {
    let finding = Finding::blocker("no-machines", "the provider's config selects no machine");
    let remedy = "check the config, the project and the region, or give a new pool a `size`";
    (machines.is_empty() && pool.settings.size.is_none()).then(|| finding.remedy(remedy).even_if_current())
}

/// A rollback's target may use a secret that the file no longer has. Its machines would get the bare placeholder.
pub fn missing_secret(pool: &Pool, target: &Value) -> Option<Finding> {
    let text = target.to_string();
    let name = secret::names_in(&text).into_iter().find(|name| !pool.settings.secrets.iter().any(|it| it == name))?;
    let message = format!("the target uses the secret `{name}`, which the plugin may not send");
    let remedy = "use a rollout file that has the secret in `spec.plugins`, and its placeholder in the target";
    Some(Finding::blocker("missing-secret", message).remedy(remedy))
}
