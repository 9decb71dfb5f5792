//! Reporting failed launches. Members are added even with no capacity or quota, and the group keeps retrying.

use noderoll_sdk::Timestamp;
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::Finding;
use serde::Deserialize;

use crate::api::{self, last_segment};
use crate::mig::Mig;

const NO_CAPACITY_REMEDY: &str = "run again once the zone has stock, and the quota and the subnet have room";

/// An entry of `listErrors`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PastError {
    timestamp: Option<Timestamp>,
    instance_action_details: ActionDetails,
}

#[derive(Default, Deserialize)]
struct ActionDetails {
    instance: Option<String>,
}

/// Reports the group's most recent failed launch. The cause comes from the member's last attempt, and the time from
/// `listErrors`, which is the only source for it.
pub fn failure(group: &Mig) -> Result<Option<Finding>> {
    let failing: Vec<_> = group.unlaunched().filter_map(|member| Some((&member.name, member.last_error()?))).collect();
    if failing.is_empty() {
        return Ok(None);
    }
    let errors: Vec<PastError> = api::list(&group.address.request("GET", "listErrors"), "items")?;
    let last_failed = |name| errors.iter().filter(|it| it.may_be_about(name)).filter_map(|it| it.timestamp).max();
    let newest = failing.into_iter().map(|(name, cause)| (last_failed(name), cause)).max_by_key(|(at, _)| *at);
    Ok(newest.map(|(at, cause)| {
        let report = if cause.is_misconfiguration() { Finding::launch_rejected } else { Finding::launch_failed };
        let mut finding = report(at.unwrap_or_default(), cause.to_string());
        finding.at = at;
        finding.remedy = (cause.kind() == Some(ErrorKind::NoCapacity)).then(|| NO_CAPACITY_REMEDY.into());
        finding
    }))
}

impl PastError {
    fn may_be_about(&self, member: &str) -> bool {
        self.instance_action_details.instance.as_deref().is_none_or(|link| last_segment(link) == member)
    }
}
