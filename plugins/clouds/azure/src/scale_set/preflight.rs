//! Checks on scale sets that are made once, for the plan.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Pool, Strategy};

use super::{ScaleSet, swap};
use crate::arm::{self, AUTOSCALE_SETTINGS, Arm, Resource, SCALE_SETS};
use crate::config::Azure;
use crate::target::Target;

pub fn preflight(config: &Azure, pool: &Pool) -> Result<Vec<Finding>> {
    let sets = config.scale_sets_of(pool)?;
    let mut findings = autoscaling(config.arm(), &sets)?;
    let will_create_set =
        pool.settings.strategy == Strategy::Swap && !sets.iter().any(|set| config.is_own_new_set(set, pool));
    if let Some(target) = pool.target::<Target>()?.filter(|_| will_create_set) {
        findings.extend(sets.iter().filter_map(|set| swap::missing_secrets(set, &target)));
        findings.extend(swap::unlike_sets(&Vec::from_iter(&sets)));
        findings.extend(config.scale_set(&swap::new_name(pool)?)?.map(|set| swap::name_taken(&set)));
    }
    Ok(findings)
}

fn autoscaling(arm: Arm<'_>, sets: &[ScaleSet<'_>]) -> Result<Vec<Finding>> {
    let settings = match arm.all(AUTOSCALE_SETTINGS).list() {
        Ok(settings) => settings,
        Err(error) if arm::is_transient(&error) => return Err(error),
        Err(error) => {
            let finding = Finding::warning("autoscale-unknown", format!("cannot read autoscale settings: {error}"));
            return Ok(vec![finding.remedy("check that none is enabled for the pool's scale sets")]);
        }
    };
    let blocker = |setting: &Resource| {
        let scaled = setting.text("/properties/targetResourceUri");
        let set = sets.iter().find(|set| arm.is_id_of(SCALE_SETS, set.name(), scaled))?;
        let message = format!("the autoscale setting {} deletes VMs of {} undrained", setting.name(), set.name());
        Some(Finding::blocker("autoscale", message).remedy("disable it for the rollout"))
    };
    Ok(settings.iter().filter(|setting| setting.is_true("/properties/enabled")).filter_map(blocker).collect())
}
