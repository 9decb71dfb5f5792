//! A managed instance group, and how to read one.

use noderoll_sdk::prelude::*;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::api::{self, ENDPOINT};
use crate::flexibility;
use crate::location::{Address, GROUPS, Location};
use crate::member::Member;
use crate::template::Template;

const MAX_READ_ATTEMPTS: usize = 3;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mig {
    #[serde(skip)]
    pub address: Address,
    /// The group's members. Empty until [`Mig::with_members`] loads them.
    #[serde(skip)]
    pub members: Vec<Member>,
    name: String,
    pub base_instance_name: String,
    pub description: String,
    pub fingerprint: String,
    pub target_size: u32,
    pub target_stopped_size: u32,
    pub target_suspended_size: u32,
    pub instance_group: String,
    pub target_pools: Vec<String>,
    pub instance_flexibility_policy: flexibility::Policy,
    pub instance_lifecycle_policy: LifecyclePolicy,
    auto_healing_policies: Vec<IgnoredAny>,
    pub stateful_policy: Value,
    pub status: Status,
    instance_template: String,
    versions: Vec<Version>,
    update_policy: UpdatePolicy,
    distribution_policy: DistributionPolicy,
    target_size_policy: TargetSizePolicy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TargetSizePolicy {
    mode: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Version {
    pub instance_template: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub autoscaler: Option<String>,
    pub all_instances_config: ConfigStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConfigStatus {
    pub effective: Option<bool>,
    pub current_revision: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LifecyclePolicy {
    pub on_failed_health_check: Option<String>,
    default_action_on_failure: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdatePolicy {
    r#type: String,
    instance_redistribution_type: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DistributionPolicy {
    target_shape: String,
    zones: Vec<Zone>,
}

#[derive(Deserialize)]
struct Zone {
    zone: String,
}

impl Mig {
    pub fn all_in(location: &Location) -> Result<Vec<Self>> {
        let groups: Vec<Self> = api::list(&http::get(ENDPOINT, location.collection(GROUPS)), "items")?;
        Ok(groups.into_iter().map(|group| Self { address: location.group(&group.name), ..group }).collect())
    }

    pub fn read(address: &Address) -> Result<Self> {
        Ok(Self { address: address.clone(), ..api::get(address.path())? })
    }

    /// Loads the group's members, making sure that they are consistent with its size.
    ///
    /// The size and the members come from separate requests, so a resize between the two would look like a missing or
    /// an extra VM. If they disagree, the size is read again, and the result is accepted only if it has not changed.
    pub fn with_members(mut self) -> Result<Self> {
        for _ in 0..MAX_READ_ATTEMPTS {
            self.members = Member::all_in(&self.address)?;
            if self.active_members().count() == self.target_size as usize {
                return Ok(self);
            }
            let after = Self::read(&self.address)?;
            if after.target_size == self.target_size {
                return Ok(self);
            }
            self = after;
        }
        Err(Error::new(ErrorKind::Throttled, format!("the size of {} changes each time it is read", self.address)))
    }

    pub fn active_members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.is_leaving())
    }

    /// Returns the members that have never had a VM. One that is being repaired is not among them.
    pub fn unlaunched(&self) -> impl Iterator<Item = &Member> {
        self.active_members().filter(|member| member.vm().is_none() && member.is_being_created())
    }

    /// Returns the group's instance templates. There are several during a canary update of the group's own.
    pub fn templates(&self) -> Result<Vec<Template>> {
        if self.versions.is_empty() {
            return Ok(vec![Template::from_link(&self.instance_template)?]);
        }
        self.versions.iter().map(|version| Template::from_link(&version.instance_template)).collect()
    }

    pub fn launches_only(&self, template: &Template) -> Result<bool> {
        Ok(self.templates()?.iter().all(|own| own == template))
    }

    /// Whether the group creates its VMs all at once.
    pub fn is_bulk(&self) -> bool {
        self.target_size_policy.mode == "BULK"
    }

    pub fn has_proactive_updates(&self) -> bool {
        self.update_policy.r#type == "PROACTIVE"
    }

    /// Whether the group redistributes instances across zones. That is the default for a regional group.
    pub fn redistributes(&self) -> bool {
        self.address.location.is_region && self.update_policy.instance_redistribution_type != "NONE"
    }

    /// Whether the group recreates a VM that fails its health check.
    pub fn autoheals(&self) -> bool {
        let policy = &self.instance_lifecycle_policy;
        let own_action = policy.on_failed_health_check.as_deref().filter(|action| *action != "DEFAULT_ACTION");
        !self.auto_healing_policies.is_empty()
            && own_action.unwrap_or(&policy.default_action_on_failure) != "DO_NOTHING"
    }

    /// Whether the group places its VMs by stock, and not evenly over its zones.
    pub fn places_by_stock(&self) -> bool {
        !matches!(self.distribution_policy.target_shape.as_str(), "" | "EVEN")
    }

    pub fn zones(&self) -> Vec<&str> {
        match self.address.location.is_region {
            true => self.distribution_policy.zones.iter().map(|zone| api::last_segment(&zone.zone)).collect(),
            false => vec![&self.address.location.name],
        }
    }

    /// Whether the VM counts of the group's zones differ by at most one.
    pub fn has_balanced_zones(&self) -> bool {
        let count = |zone| self.active_members().filter(|member| member.zone() == Some(zone)).count();
        let counts = self.zones().into_iter().map(count);
        counts.clone().max().zip(counts.min()).is_none_or(|(most, least)| most - least < 2)
    }

    /// Returns the base instance name without a numbering pattern such as `-###`.
    pub fn name_prefix(&self) -> &str {
        self.base_instance_name.split_once("-#").map_or(&self.base_instance_name, |(prefix, _)| prefix)
    }
}
