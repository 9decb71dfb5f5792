//! Which groups make up a pool: those that the config chooses, and those that were created for it.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::Pool;

use crate::asg::Asg;
use crate::{Aws, ownership};

impl Aws {
    pub fn validate(&self) -> Result<()> {
        if let Some(region) = self.region.as_ref().filter(|region| !is_region(region)) {
            return Err(Error::invalid_config(
                "region",
                format!("`{region}` is not a region: write it like us-east-1"),
            ));
        }
        if let Some(index) = self.groups.iter().position(|name| name.is_empty() || name.len() > 255) {
            return Err(Error::invalid_config(format!("groups[{index}]"), "a group's name has 1 to 255 characters"));
        }
        match (self.groups.is_empty(), self.tags.is_empty()) {
            (true, true) => {
                Err(Error::new(ErrorKind::InvalidConfig, "say which groups to roll, with `groups` or `tags`"))
            }
            (false, false) => Err(Error::invalid_config("tags", "give `groups` or `tags`, not both")),
            (false, true) if self.wanted_names().is_empty() => {
                Err(Error::invalid_config("exclude", "this leaves out every group"))
            }
            _ => Ok(()),
        }
    }

    fn wanted_names(&self) -> Vec<&str> {
        self.groups.iter().filter(|name| !self.exclude.contains(name)).map(String::as_str).collect()
    }

    /// Whether the config selects the group, by its name or by its tags.
    pub fn selects(&self, group: &Asg) -> bool {
        let has_tag =
            |(key, wanted): (&String, &String)| group.tag(key).is_some_and(|it| wanted == "*" || it == wanted);
        let matches =
            if self.tags.is_empty() { self.groups.contains(&group.name) } else { self.tags.iter().all(has_tag) };
        matches && !self.exclude.contains(&group.name)
    }

    pub fn find_groups(&self, pool: &Pool) -> Result<Vec<Asg>> {
        let mut groups = self.chosen_groups(pool)?;
        groups.extend(ownership::owned_groups(self.api(), pool)?);
        // Keep listing a force-deleted group for as long as it has instances.
        groups.retain(|group| !group.is_being_deleted() || !group.instances.is_empty());
        // Remove duplicates. A group appears twice if it is both selected and owned, if it is named twice, or if pages
        // shift while they are read.
        groups.sort_by(|a, b| a.name.cmp(&b.name));
        groups.dedup_by(|a, b| a.name == b.name);
        // Missing groups are not an error once the pool owns a group, because a swap deletes the groups that the config
        // selects.
        if !pool.settings.absent && !groups.iter().any(|group| ownership::is_owned(group, pool)) {
            self.check_found(&groups)?;
        }
        Ok(groups)
    }

    fn chosen_groups(&self, pool: &Pool) -> Result<Vec<Asg>> {
        if self.tags.is_empty() {
            return self.api().groups_named(&self.wanted_names());
        }
        let mut groups = self.api().groups_tagged(&self.tags)?;
        // Leave out groups of other pools and clusters. They copy the tags of their old group, under a generated name
        // that `exclude` cannot list in advance.
        groups.retain(|group| !self.exclude.contains(&group.name) && !ownership::is_owned_by_another(group, pool));
        Ok(groups)
    }

    fn check_found(&self, groups: &[Asg]) -> Result<()> {
        let is_missing = |name: &String| !self.exclude.contains(name) && groups.iter().all(|group| group.name != *name);
        if let Some(index) = self.groups.iter().position(is_missing) {
            return Err(self.api().no_such_group(&self.groups[index]).at(format!("groups[{index}]")));
        }
        if groups.is_empty() {
            let place = self.api().region_label();
            let message = format!(
                "no Auto Scaling group in {place} has these tags, those created for other pools or clusters aside: \
                 check them, `exclude`, the region and the account"
            );
            return Err(Error::not_found(message).at("tags"));
        }
        Ok(())
    }
}

/// Whether `name` looks like a region. Availability zones, which end in a letter, are rejected.
pub fn is_region(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    name.chars().all(is_allowed) && name.contains('-') && name.ends_with(|c: char| c.is_ascii_digit())
}
