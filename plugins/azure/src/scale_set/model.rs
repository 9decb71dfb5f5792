//! Making the target a scale set's model, and the reverse.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::Pool;
use serde_json::{Value, json};

use super::{ScaleSet, findings};
use crate::arm::{self, Outcome, Ticket, merge, shortly};
use crate::latest;
use crate::removal::Home;
use crate::tags;
use crate::target::{self, Target};

/// What the model lacks, for a person to read.
pub fn changes(set: &ScaleSet<'_>, pool: &Pool, target: &Target) -> Option<String> {
    let image = target.image().filter(|image| set.image().is_none_or(|own| own.key() != image.key()));
    let size = target.vm_size.as_ref().filter(|size| !set.text("/sku/name").eq_ignore_ascii_case(size));
    let changes = [
        image.map(|image| format!("image {image}")),
        size.map(|size| format!("size {size}")),
        lacks_profile(set, pool, target).then(|| "the target's profile".to_owned()),
    ];
    changes.into_iter().flatten().reduce(|all, change| format!("{all} and {change}"))
}

/// Azure hides parts of a profile and rewrites others, so only the tag can tell.
pub fn lacks_profile(set: &ScaleSet<'_>, pool: &Pool, target: &Target) -> bool {
    target.profile.is_some() && set.tag(tags::REVISION) != pool.revision.as_deref()
}

/// Puts the target in the body of a scale set.
pub fn apply(target: &Target, body: &mut Value) {
    let in_profile = |part: Value| json!({"properties": {"virtualMachineProfile": part}});
    if let Some(size) = &target.vm_size {
        merge(body, json!({"sku": {"name": size}}));
    }
    if let Some(profile) = &target.profile {
        merge(body, in_profile(json!(profile)));
    }
    if let Some(image) = target.image() {
        // Null first, so that no field of another kind of reference stays.
        for reference in [Value::Null, image.reference()] {
            merge(body, in_profile(json!({"storageProfile": {"imageReference": reference}})));
        }
    }
}

/// Only an image and a size can be read back, so there is none if the rollout is about anything else.
pub fn target_of(set: &ScaleSet<'_>, pool: &Pool, instance: Option<&str>) -> Result<Option<Value>> {
    let gone = |id| Error::not_found(format!("{} has no VM {id}", set.name()));
    let vm = instance.map(|id| set.vms()?.into_iter().find(|vm| vm.key() == id).ok_or_else(|| gone(id))).transpose()?;
    let size = set.vm_size().map(|own| vm.as_ref().and_then(|vm| vm.size()).unwrap_or(own));
    let image = vm.as_ref().map_or(set.image(), |vm| vm.image()).filter(|image| !image.is_alias());
    let is_enough = match pool.target::<Target>()? {
        Some(target) => target.profile.is_none(),
        None => {
            let model = set.image().map(|image| latest::pin(set.arm, image, set.location())).transpose()?;
            let is_resized = size.zip(set.vm_size()).is_some_and(|(was, is)| !was.eq_ignore_ascii_case(is));
            model.map(|it| it.key()) != image.as_ref().map(|it| it.key()) || is_resized
        }
    };
    Ok(image.filter(|_| is_enough).map(|image| json!({"image": image.reference(), "vmSize": size})))
}

pub fn update_model(set: &ScaleSet<'_>, pool: &Pool, memo: &Memo) -> Result<Progress> {
    let reason = format!("Azure to update the model of {}", set.name());
    match memo.read::<Ticket>()?.map(|ticket| ticket.outcome()).transpose()? {
        None => begin(set, pool, reason),
        Some(Outcome::Running(pause)) => Ok(Wait::new(pause, reason).into()),
        Some(Outcome::Failed(fault)) => Err(Error::failed(format!("{} did not take the target: {fault}", set.name()))),
        Some(Outcome::Preempted | Outcome::Unknown) if set.is_busy() => Ok(shortly(reason).into()),
        // If the model still lacks something, the listing says so and the host calls again.
        Some(_) => Ok(Progress::Done),
    }
}

fn begin(set: &ScaleSet<'_>, pool: &Pool, reason: String) -> Result<Progress> {
    let target = Target::of(pool)?;
    if changes(set, pool, &target).is_none() {
        return Ok(Progress::Done);
    }
    // The mode may have changed since the plan. The ETag carries this look over to the write.
    findings::refuse(findings::upgrade_mode(set))?;
    let mut body = json!({"tags": set.tags_with(tags::REVISION, target::revision(pool)?)});
    apply(&target, &mut body);
    let response = arm::send(&set.address.change(set).json(&body))?;
    Ticket::keep(set.arm, &response, reason, |ticket| ticket)
}
