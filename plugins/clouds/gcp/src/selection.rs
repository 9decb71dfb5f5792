//! Which groups make up a pool: those that the config chooses, and those that were created for it.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::Pool;

use crate::location::{Address, Location, is_name, is_prefix, is_project, is_region, is_zone};
use crate::mig::Mig;
use crate::{Gcp, ownership};

const A_NAME: &str = "a group's name: use up to 63 small letters, digits and hyphens";

impl Gcp {
    pub fn validate(&self) -> Result<()> {
        check("project", &self.project, is_project, "a project's ID: write it like shop-prod")?;
        check_each("zones", &self.zones, is_zone, "a zone: write it like us-central1-a, or use `region`")?;
        check_each("groups", &self.groups, is_name, A_NAME)?;
        check_each("exclude", &self.exclude, is_name, A_NAME)?;
        if let Some(region) = &self.region {
            check("region", region, is_region, "a region: write it like us-central1, or use `zones`")?;
        }
        if let Some(prefix) = &self.prefix {
            check("prefix", prefix, is_prefix, &format!("the start of {A_NAME}"))?;
        } else if !self.exclude.is_empty() {
            return Err(Error::invalid_config("exclude", "this goes with `prefix`: leave the names out of `groups`"));
        }
        one_of(("zones", !self.zones.is_empty()), ("region", self.region.is_some()), "where the groups are")?;
        one_of(("groups", !self.groups.is_empty()), ("prefix", self.prefix.is_some()), "which groups to roll")
    }

    pub fn locations(&self) -> Vec<Location> {
        let (project, is_region) = (&self.project, self.region.is_some());
        let names = self.zones.iter().chain(&self.region);
        names.map(|name| Location { project: project.clone(), name: name.clone(), is_region }).collect()
    }

    pub fn address(&self, group: &str) -> Result<Address> {
        let (place, name) = group.split_once('/').unwrap_or_default();
        let location = self.locations().into_iter().find(|location| location.name == place);
        location.map(|location| location.group(name)).ok_or_else(|| {
            let message = format!("the rollout has begun on {group}: put {place} back in the config until it ends");
            Error::new(ErrorKind::InvalidConfig, message)
        })
    }

    pub fn find_groups(&self, pool: &Pool) -> Result<Vec<Mig>> {
        let mut groups = Vec::new();
        for location in self.locations() {
            groups.extend(Mig::all_in(&location)?.into_iter().filter(|group| self.includes(group, pool)));
        }
        // Remove duplicates. A group appears twice if its zone is named twice, or if pages shift while they are read.
        groups.sort_by(|a, b| a.address.cmp(&b.address));
        groups.dedup_by(|a, b| a.address == b.address);
        groups.iter().try_for_each(|group| refuse_other_cluster(group, pool))?;
        // Missing groups are not an error once the pool owns a group, because a swap deletes the groups that the config
        // selects.
        if !pool.settings.absent && !groups.iter().any(|group| ownership::is_owned(group, pool)) {
            self.check_found(&groups)?;
        }
        Ok(groups)
    }

    /// Whether the group was created for this pool, and is known to be this cluster's.
    ///
    /// For a group that release 0.1 created, only its name in `groups` shows that. A prefix does not, because that
    /// release gave the groups of all clusters the same names.
    pub fn serves_this_cluster(&self, group: &Mig, pool: &Pool) -> bool {
        let is_known = ownership::cluster(group).is_some() || self.groups.contains(&group.address.name);
        ownership::stamp(group, pool).is_some() && is_known
    }

    /// Whether the group is this cluster's new group, so that a swap need not create one.
    pub fn is_own_new_group(&self, group: &Mig, pool: &Pool) -> bool {
        ownership::is_new_group(group, pool) && self.serves_this_cluster(group, pool)
    }

    fn includes(&self, group: &Mig, pool: &Pool) -> bool {
        let name = &group.address.name;
        let has_prefix = self.prefix.as_ref().is_some_and(|prefix| name.starts_with(prefix));
        // The prefix does not match groups that other pools created, whose generated names `exclude` cannot list in
        // advance.
        let is_matched = has_prefix && !self.exclude.contains(name) && ownership::owner(group).is_none();
        is_matched || self.groups.contains(name) || ownership::is_owned(group, pool)
    }

    fn check_found(&self, groups: &[Mig]) -> Result<()> {
        let place = self.region.clone().unwrap_or_else(|| self.zones.join(" or "));
        let other_kind =
            if self.region.is_some() { "a zonal one needs `zones`" } else { "a regional one needs `region`" };
        let none = |which: String| {
            let project = &self.project;
            Error::not_found(format!("{project} has no managed instance group {which} in {place}; {other_kind}"))
        };
        let is_missing = |name: &String| groups.iter().all(|group| group.address.name != *name);
        if let Some((index, name)) = self.groups.iter().enumerate().find(|(_, name)| is_missing(name)) {
            return Err(none(format!("named {name}")).at(format!("groups[{index}]")));
        }
        match &self.prefix {
            Some(prefix) if groups.is_empty() => Err(none(format!("for the prefix {prefix}")).at("prefix")),
            _ => Ok(()),
        }
    }
}

/// Fails if a group that the config names was created for another cluster.
fn refuse_other_cluster(group: &Mig, pool: &Pool) -> Result<()> {
    let Some(other) = ownership::other_cluster(group, pool) else { return Ok(()) };
    let (address, own) = (&group.address, &pool.settings.cluster_id);
    let remedy = "take it out of `groups` or, if it serves this cluster, correct the ID in its description";
    Err(Error::invalid_config("groups", format!("{address} was created for the cluster {other}, not {own}: {remedy}")))
}

fn check(field: &str, text: &str, is_valid: fn(&str) -> bool, what: &str) -> Result<()> {
    if is_valid(text) { Ok(()) } else { Err(Error::invalid_config(field, format!("`{text}` is not {what}"))) }
}

fn check_each(field: &str, list: &[String], is_valid: fn(&str) -> bool, what: &str) -> Result<()> {
    list.iter().enumerate().try_for_each(|(index, text)| check(&format!("{field}[{index}]"), text, is_valid, what))
}

fn one_of((first, has_first): (&str, bool), (second, has_second): (&str, bool), what: &str) -> Result<()> {
    match (has_first, has_second) {
        (true, true) => Err(Error::invalid_config(second, format!("give `{first}` or `{second}`, not both"))),
        (false, false) => {
            Err(Error::new(ErrorKind::InvalidConfig, format!("say {what}, with `{first}` or `{second}`")))
        }
        _ => Ok(()),
    }
}
