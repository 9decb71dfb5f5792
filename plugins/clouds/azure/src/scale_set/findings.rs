//! Findings about scale set settings that would interfere with a rollout.

use std::time::Duration;

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Pool, Strategy};

use super::{ScaleSet, model, patch, repairs, swap};
use crate::config::Azure;
use crate::grants;
use crate::latest::VersionSource;
use crate::target::Target;
use crate::vm::Vm;

/// The longest `notBeforeTimeout` that Azure takes for a terminate notification.
const LONGEST_NOTIFICATION: Duration = Duration::from_mins(15);

/// An automatic Azure behaviour, and the flag that enables it.
struct Automation {
    code: &'static str,
    flag: &'static str,
    effect: &'static str,
}

const AUTOMATION: [Automation; 3] = [
    Automation {
        code: "automatic-os-upgrade",
        flag: "upgradePolicy.automaticOSUpgradePolicy.enableAutomaticOSUpgrade",
        effect: "reimages VMs undrained when a new image comes out",
    },
    Automation {
        code: "overprovision",
        flag: "overprovision",
        effect: "boots extra VMs, which may join the cluster, and deletes some undrained",
    },
    Automation {
        code: "zone-rebalancing",
        flag: "resiliencyPolicy.automaticZoneRebalancingPolicy.enabled",
        effect: "replaces VMs undrained to even out its zones",
    },
];

pub fn about(set: &ScaleSet<'_>, vms: &[Vm], config: &Azure, pool: &Pool, target: Option<&Target>) -> Vec<Finding> {
    let mut findings = Vec::from_iter(aks_managed(set, pool, target.is_some()));
    findings.extend(repairs::finding(set).into_iter().chain(standby_pool(set, vms)));
    findings.extend(terminate_notifications(set, vms));
    if pool.settings.absent {
        return findings;
    }
    findings.extend((pool.settings.strategy == Strategy::InPlace).then(Finding::wipes_disks));
    findings.extend(AUTOMATION.iter().filter_map(|automation| automation.finding(set)));
    findings.extend([upgrade_mode(set), no_profile(set), not_named(set, config, pool)].into_iter().flatten());
    match target {
        None => findings.extend(unpinned_image(set)),
        Some(_) if set.will_be_deleted(pool) => findings.extend(swap::not_carried_over(set)),
        Some(target) => {
            findings.extend(undated_model(set, target).into_iter().chain(incompatible_image(set, target)));
            findings.extend(patch::finding(set, target).filter(|_| model::lacks_profile(set, pool, target)));
        }
    }
    findings
}

/// Turns a blocking finding into an error. Writes use this for blockers that have appeared since the plan.
pub fn refuse(blocker: Option<Finding>) -> Result<()> {
    blocker.map_or(Ok(()), |it| Err(Error::failed(format!("{}: {}", it.message, it.remedy.unwrap_or_default()))))
}

impl Automation {
    fn finding(&self, set: &ScaleSet<'_>) -> Option<Finding> {
        let Self { code, flag, effect } = self;
        set.is_true(&format!("/properties/{}", flag.replace('.', "/"))).then(|| {
            Finding::blocker(code, format!("{} {effect}", set.name())).remedy(format!("set its `{flag}` to false"))
        })
    }
}

pub fn upgrade_mode(set: &ScaleSet<'_>) -> Option<Finding> {
    let mode = set.at("/properties/upgradePolicy/mode").as_str().filter(|mode| !mode.eq_ignore_ascii_case("Manual"))?;
    let message = format!("{} has the upgrade mode {mode}, so a new model restarts its VMs undrained", set.name());
    Some(Finding::blocker("upgrade-mode", message).remedy("set its `upgradePolicy.mode` to Manual"))
}

fn no_profile(set: &ScaleSet<'_>) -> Option<Finding> {
    set.in_profile("").is_null().then(|| {
        Finding::blocker("no-profile", format!("{} has no model to make VMs from", set.name()))
            .remedy("give it a `virtualMachineProfile`, or leave it out with `exclude`")
    })
}

fn not_named(set: &ScaleSet<'_>, config: &Azure, pool: &Pool) -> Option<Finding> {
    (grants::is_limited_to_named_sets(config, &pool.settings) && config.configured_name(set.name()).is_none()).then(
        || {
            let message =
                format!("{} was created for this pool, which may write only to the sets it names", set.name());
            Finding::blocker("not-named", message).remedy("add it to `scaleSets`")
        },
    )
}

fn undated_model(set: &ScaleSet<'_>, target: &Target) -> Option<Finding> {
    (set.is_flexible() && target.profile.is_some() && set.model_date().is_none()).then(|| {
        let message = format!("{} does not date its model, so nothing tells which VMs have the profile", set.name());
        Finding::blocker("model-undated", message).remedy("change the model yourself, and use `apply --force`")
    })
}

fn incompatible_image(set: &ScaleSet<'_>, target: &Target) -> Option<Finding> {
    let (own, wanted) = set.image().zip(target.image()).filter(|(own, wanted)| !own.can_update_to(wanted))?;
    let message = format!("{} cannot go from image {own} to {wanted}: its publisher is fixed", set.name());
    Some(Finding::blocker("image-fixed", message).remedy("use `strategy: swap`"))
}

fn unpinned_image(set: &ScaleSet<'_>) -> Option<Finding> {
    let image = set.image().filter(|image| image.is_alias() && VersionSource::of(image).is_none())?;
    let message = format!("{} has the image {image}, whose new versions are not noticed", set.name());
    Some(Finding::warning("image-unpinned", message).remedy("name a version in its model, or in a `target`"))
}

/// AKS resizes its sets and deletes their VMs as noderoll does, but expects to be alone in writing their models.
fn aks_managed(set: &ScaleSet<'_>, pool: &Pool, has_target: bool) -> Option<Finding> {
    let node_pool = set.tag("aks-managed-poolName")?;
    let belongs = format!("{} belongs to the AKS node pool {node_pool}", set.name());
    let finding = if has_target || pool.settings.absent || pool.settings.strategy != Strategy::Replace {
        Finding::blocker("aks-managed", format!("{belongs}, which breaks if its set is changed or deleted outside AKS"))
    } else {
        Finding::warning("aks-managed", format!("{belongs}, so only its VMs are replaced"))
    };
    Some(finding.remedy("use the provider `aks`, which changes node pools through AKS"))
}

fn standby_pool(set: &ScaleSet<'_>, vms: &[Vm]) -> Option<Finding> {
    vms.iter().any(Vm::is_in_standby_pool).then(|| {
        let message = format!("{} has a standby pool, whose VMs were made from an earlier model", set.name());
        Finding::blocker("standby-pool", message)
            .remedy("set the standby pool's `maxReadyCapacity` and `minReadyCapacity` to 0 for the rollout")
    })
}

/// Reports the VMs whose deletion Azure delays, so that they can react to the notification.
fn terminate_notifications(set: &ScaleSet<'_>, vms: &[Vm]) -> Vec<Finding> {
    let is_enabled = set.in_profile("/scheduledEventsProfile/terminateNotificationProfile/enable") == true;
    let report = |vm: &Vm| {
        let message = format!("the terminate notification of {} to run out, and Azure to delete it", vm.name());
        Finding::in_lifecycle_hook(&vm.key(), LONGEST_NOTIFICATION, message)
    };
    vms.iter().filter(|vm| is_enabled && vm.is_deleting()).map(report).collect()
}
