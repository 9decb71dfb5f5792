//! Which scale sets make up a pool: those that the config chooses, and those that were created for it.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::Pool;

use super::ScaleSet;
use crate::arm::SCALE_SETS;
use crate::config::Azure;
use crate::tags;

impl Azure {
    pub fn scale_set(&self, name: &str) -> Result<Option<ScaleSet<'_>>> {
        let (arm, address) = (self.arm(), self.arm().one(SCALE_SETS, self.configured_name(name).unwrap_or(name)));
        Ok(address.read()?.map(|resource| ScaleSet { arm, address, resource }))
    }

    /// Finds a set in the resource group's list, which is charged to the subscription. Calls that are made for each VM
    /// use this, as together they would use up the set's own budget of reads.
    pub fn listed_scale_set(&self, name: &str) -> Result<Option<ScaleSet<'_>>> {
        let address = self.arm().one(SCALE_SETS, self.configured_name(name).unwrap_or(name));
        let found = ScaleSet::all(self.arm())?.into_iter().find(|set| set.name().eq_ignore_ascii_case(name));
        Ok(found.map(|set| ScaleSet { address, ..set }))
    }

    pub fn existing_scale_set(&self, name: &str) -> Result<ScaleSet<'_>> {
        self.scale_set(name)?.ok_or_else(|| self.arm().missing(&format!("scale set {name}")))
    }

    pub fn scale_sets_of(&self, pool: &Pool) -> Result<Vec<ScaleSet<'_>>> {
        let mut sets = ScaleSet::all(self.arm())?;
        sets.retain(|set| set.is_owned_by(pool) || self.chooses(set));
        sets.iter().try_for_each(|set| refuse_other_cluster(set, pool))?;
        if let Some(set) = sets.iter().find(|set| self.uniform && set.is_flexible()) {
            return Err(Error::invalid_config("uniform", format!("{} is Flexible: remove this", set.name())));
        }
        // Missing sets are not an error once the pool owns a set, because a swap deletes the sets that the config
        // selects.
        if !pool.settings.absent && !sets.iter().any(|set| set.is_owned_by(pool)) {
            self.check_found(&sets)?;
        }
        Ok(sets)
    }

    pub fn location_of_scale_sets(&self, pool: &Pool) -> Result<String> {
        let location = self.scale_sets_of(pool)?.first().map(|set| set.location().to_owned());
        location.ok_or_else(|| self.arm().missing("scale set of this pool"))
    }

    /// Whether the set was created for this pool, and is known to be this cluster's.
    ///
    /// For a set that release 0.1 created, the config must show that: by the set's name, or by the tags that the set
    /// has from the one that it copied. A prefix alone does not, because that release gave the sets of all clusters the
    /// same names.
    pub fn serves_this_cluster(&self, set: &ScaleSet<'_>, pool: &Pool) -> bool {
        let is_chosen = self.configured_name(set.name()).is_some() || (!self.tags.is_empty() && self.matches(set));
        set.stamp(pool).is_some() && (set.tag(tags::CLUSTER).is_some() || is_chosen)
    }

    /// Whether the set is this cluster's new set, so that a swap need not create one.
    pub fn is_own_new_set(&self, set: &ScaleSet<'_>, pool: &Pool) -> bool {
        set.is_new_set(pool) && self.serves_this_cluster(set, pool)
    }

    fn chooses(&self, set: &ScaleSet<'_>) -> bool {
        if !self.scale_sets.is_empty() {
            return self.configured_name(set.name()).is_some();
        }
        // Leave out sets that other pools created. They copy the tags of their old set, under a generated name that
        // `exclude` cannot list in advance.
        set.tag(tags::OWNER).is_none() && self.matches(set)
    }

    fn matches(&self, set: &ScaleSet<'_>) -> bool {
        let has_tag =
            |(name, wanted): (&String, &String)| set.tag(name).is_some_and(|it| wanted == "*" || it == wanted);
        !self.excludes(set.name())
            && self.prefix.iter().all(|prefix| set.key().starts_with(&prefix.to_lowercase()))
            && self.tags.iter().all(has_tag)
    }

    fn check_found(&self, sets: &[ScaleSet<'_>]) -> Result<()> {
        let is_missing = |name: &str| !self.excludes(name) && !sets.iter().any(|set| set.key() == name.to_lowercase());
        if let Some((index, name)) = self.scale_sets.iter().enumerate().find(|(_, name)| is_missing(name)) {
            return Err(self.arm().missing(&format!("scale set {name}")).at(format!("scaleSets[{index}]")));
        }
        if sets.is_empty() {
            let field = if self.prefix.is_some() { "prefix" } else { "tags" };
            return Err(self.arm().missing("scale set that matches, other pools' aside,").at(field));
        }
        Ok(())
    }
}

/// Fails if a set that the config chooses was created for another cluster.
fn refuse_other_cluster(set: &ScaleSet<'_>, pool: &Pool) -> Result<()> {
    let Some(other) = tags::other_cluster(set, pool) else { return Ok(()) };
    let (name, own) = (set.name(), &pool.settings.cluster_id);
    let remedy = format!("leave it out or, if it serves this cluster, correct its tag {}", tags::CLUSTER);
    let message = format!("{name} was created for the cluster {other}, not {own}: {remedy}");
    Err(Error::new(ErrorKind::InvalidConfig, message))
}
