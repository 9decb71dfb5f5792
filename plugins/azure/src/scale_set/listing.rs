//! Scale sets as the host sees them, and which of their VMs are outdated.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Ability, Finding, Group, Pool};

use super::{ScaleSet, findings, model};
use crate::config::Azure;
use crate::image::Image;
use crate::removal::Home;
use crate::target::Target;
use crate::vm::{self, Vm};
use crate::{arm, latest, tags};

pub fn list(config: &Azure, pool: &Pool) -> Result<Vec<Group>> {
    let target = pool.target::<Target>()?;
    let mut groups = Vec::new();
    for set in config.scale_sets_of(pool)? {
        let vms = match set.vms() {
            vms if set.is_leaving() => arm::if_found(vms)?.unwrap_or_default(),
            vms => vms?,
        };
        // One that is deleted with its VMs stays in sight for as long as it has any.
        if !(set.is_leaving() && vms.is_empty()) {
            let mut group = describe(&set, &vms, pool, target.as_ref())?;
            group.findings.extend(findings::about(&set, config, pool, target.as_ref()));
            groups.push(group);
        }
    }
    Ok(groups)
}

fn describe(set: &ScaleSet<'_>, vms: &[Vm], pool: &Pool, target: Option<&Target>) -> Result<Group> {
    let wanted = match target {
        Some(target) => Wanted::by_target(set, pool, target),
        None => Wanted::by_model(set, pool)?,
    };
    let changes = target.and_then(|target| model::changes(set, pool, target));
    let update = changes.map(|changes| Finding::needs_update(format!("the model of {} gets {changes}", set.name())));
    Ok(Group {
        id: set.key(),
        size: set.size(vms),
        template: wanted.template(set),
        stamp: set.stamp(pool).map(str::to_owned),
        can: vec![Ability::Resize, Ability::Groups, Ability::InPlace],
        instances: vms.iter().filter_map(|vm| vm.instance(wanted.difference(set, vm))).collect(),
        findings: update.into_iter().chain(vm::last_failure(vms)).collect(),
        ..Group::default()
    })
}

/// What a current VM has.
struct Wanted<'a> {
    image: Option<Image>,
    size: Option<&'a str>,
    rest: Rest,
}

/// What is asked of a VM besides its image and size.
enum Rest {
    Nothing,
    TheModel,
    /// No VM can have it yet.
    AProfileThatTheModelLacks,
}

impl<'a> Wanted<'a> {
    fn by_target(set: &ScaleSet<'_>, pool: &Pool, target: &'a Target) -> Self {
        let rest = match target.profile {
            None => Rest::Nothing,
            Some(_) if model::lacks_profile(set, pool, target) => Rest::AProfileThatTheModelLacks,
            Some(_) => Rest::TheModel,
        };
        Self { image: target.image(), size: target.vm_size.as_deref(), rest }
    }

    fn by_model(set: &'a ScaleSet<'_>, pool: &Pool) -> Result<Self> {
        let image = set.image().filter(|_| !pool.settings.absent);
        let image = image.map(|image| latest::pin(set.arm, image, set.location())).transpose()?;
        Ok(Self { image, size: set.vm_size(), rest: Rest::TheModel })
    }

    fn template(&self, set: &ScaleSet<'_>) -> String {
        let image = self.image.clone().or(set.image()).map(|image| image.to_string());
        let date = set.model_date().map(|date| format!("model of {date}"));
        let parts: Vec<_> =
            [image, self.size.or(set.vm_size()).map(str::to_owned), date].into_iter().flatten().collect();
        parts.join(", ")
    }

    fn difference(&self, set: &ScaleSet<'_>, vm: &Vm) -> Option<String> {
        self.image_difference(vm).or_else(|| self.size_difference(vm)).or_else(|| match self.rest {
            Rest::Nothing => None,
            Rest::TheModel => is_behind(set, vm).then(|| "it does not have the latest model".to_owned()),
            Rest::AProfileThatTheModelLacks => Some("it does not have the target's profile".to_owned()),
        })
    }

    fn image_difference(&self, vm: &Vm) -> Option<String> {
        let wanted = self.image.as_ref()?;
        vm.image().map_or_else(|| Some(format!("it was not made from image {wanted}")), |own| own.difference(wanted))
    }

    fn size_difference(&self, vm: &Vm) -> Option<String> {
        let (own, wanted) = vm.size().zip(self.size)?;
        (!own.eq_ignore_ascii_case(wanted)).then(|| format!("size {own}, not {wanted}"))
    }
}

fn is_behind(set: &ScaleSet<'_>, vm: &Vm) -> bool {
    if !set.is_flexible() {
        return vm.at("/properties/latestModelApplied") == false;
    }
    let reimaged_to = vm.tag(tags::MODEL).and_then(|date| date.parse().ok());
    vm.time("/properties/timeCreated").max(reimaged_to) < set.model_date()
}
