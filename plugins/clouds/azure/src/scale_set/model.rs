//! Writing the target to a scale set's model, and deriving a rollback target from the model.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::Pool;
use serde_json::{Value, json};

use super::{ScaleSet, findings, flexible, patch};
use crate::arm::{self, Outcome, PollUrl, merge, remove, short_wait};
use crate::latest;
use crate::removal::VmSet;
use crate::tags;
use crate::target::{self, Target};

/// Describes the changes that the model needs to match the target, if any.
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

/// Whether the target has a profile that the model does not have yet. This compares the revision tag, because Azure
/// hides parts of a profile and rewrites others.
pub fn lacks_profile(set: &ScaleSet<'_>, pool: &Pool, target: &Target) -> bool {
    target.profile.is_some() && set.tag(tags::REVISION) != pool.revision.as_deref()
}

/// Merges the target into a scale set's request body.
pub fn apply(target: &Target, body: &mut Value) {
    let in_profile = |part: Value| json!({"properties": {"virtualMachineProfile": part}});
    if let Some(size) = &target.vm_size {
        merge(body, json!({"sku": {"name": size}}));
    }
    if let Some(profile) = &target.profile {
        merge(body, in_profile(json!(profile)));
    }
    if let Some(image) = target.image() {
        // Clear the reference before setting it, so that no fields remain from a different kind of reference.
        for reference in [Value::Null, image.reference()] {
            merge(body, in_profile(json!({"storageProfile": {"imageReference": reference}})));
        }
    }
}

/// Returns a target that reproduces the set or one of its VMs. Only the image and size can be read back, so this
/// returns `None` if the rollout changes anything else.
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
    match memo.read::<PollUrl>()?.map(|poll_url| poll_url.outcome()).transpose()? {
        None => begin(set, pool, reason),
        Some(Outcome::Running(poll_interval)) => Ok(Wait::new(poll_interval, reason).into()),
        Some(Outcome::Failed(fault)) => Err(Error::failed(format!("{} did not take the target: {fault}", set.name()))),
        Some(Outcome::Preempted | Outcome::Unknown) if set.is_busy() => Ok(short_wait(reason).into()),
        // If the model still lacks something, the listing says so and the host calls again.
        Some(_) => date_profile(set, pool).map(|()| Progress::Done),
    }
}

/// Tags a Flexible set with the date of its model, which later writes may move. Without the tag, such a write makes
/// the VMs outdated again, so a stale read or a conflict here is no reason to fail.
fn date_profile(set: &ScaleSet<'_>, pool: &Pool) -> Result<()> {
    let target = Target::of(pool)?;
    let has_profile = set.is_flexible() && target.profile.is_some() && !lacks_profile(set, pool, &target);
    let Some(date) = set.model_date().filter(|_| has_profile && flexible::profile_date(set, pool).is_none()) else {
        return Ok(());
    };
    let tags = set.tags_with(tags::PROFILE_DATE, &flexible::profile_date_tag(target::revision(pool)?, date));
    match arm::send(&set.address.patch_request(set).json(&json!({"tags": tags}))) {
        Err(error) if error.kind != ErrorKind::Conflict => Err(error),
        _ => Ok(()),
    }
}

fn begin(set: &ScaleSet<'_>, pool: &Pool, reason: String) -> Result<Progress> {
    let target = Target::of(pool)?;
    if changes(set, pool, &target).is_none() {
        return Ok(Progress::Done);
    }
    // Check the upgrade mode again, because it may have changed since the plan. The ETag makes the write fail if it
    // changes after this check.
    findings::refuse(findings::upgrade_mode(set))?;
    let mut body = json!({"tags": set.tags_with(tags::REVISION, target::revision(pool)?)});
    // A rollback may return to a revision that an earlier date is for.
    remove(&mut body, "/tags", &[tags::PROFILE_DATE]);
    apply(&target, &mut body);
    patch::remove_fixed_fields(&mut body, &target);
    let response = arm::send(&set.address.patch_request(set).json(&body))?;
    PollUrl::start_polling(set.arm, &response, reason, |poll_url| poll_url)
}
