//! Which VMs of a Flexible set are behind its model. They have no `latestModelApplied`, and the model's date is no proof
//! alone: any `az vmss update` moves it.

use noderoll_sdk::Timestamp;
use noderoll_sdk::provider::{Finding, Pool};
use serde_json::Value;

use super::{ScaleSet, hash};
use crate::tags;
use crate::vm::Vm;

/// The parts of a profile, besides the image and size, that a listing of VMs shows under the same name.
const COMPARABLE: [&str; 15] = [
    "/applicationProfile",
    "/billingProfile",
    "/capacityReservation",
    "/diagnosticsProfile",
    "/evictionPolicy",
    "/licenseType",
    "/osProfile/adminUsername",
    "/osProfile/linuxConfiguration/ssh",
    "/priority",
    "/securityProfile",
    "/storageProfile/diskControllerType",
    "/storageProfile/osDisk/caching",
    "/storageProfile/osDisk/diffDiskSettings",
    "/storageProfile/osDisk/diskSizeGB",
    "/storageProfile/osDisk/managedDisk",
];

/// Names a setting in which a VM that is older than the model differs from it.
pub fn difference(set: &ScaleSet<'_>, vm: &Vm) -> Option<String> {
    let differs = |at: &&str| !is_part_of(set.in_profile(at), vm.at(&format!("/properties{at}")));
    let field = COMPARABLE.into_iter().find(differs).filter(|_| is_older(vm, set.model_date()))?;
    Some(format!("it does not have the model's {}", field[1..].replace('/', ".")))
}

/// Whether the VM is from before the model got the target's profile.
pub fn predates_profile(set: &ScaleSet<'_>, pool: &Pool, vm: &Vm) -> bool {
    is_older(vm, profile_date(set, pool).or(set.model_date()))
}

/// Returns when the model got the profile of the pool's target, if the set's tag says so.
pub fn profile_date(set: &ScaleSet<'_>, pool: &Pool) -> Option<Timestamp> {
    let (revision, date) = set.tag(tags::PROFILE_DATE)?.split_once(' ')?;
    date.parse().ok().filter(|_| pool.revision.as_deref() == Some(revision))
}

pub fn profile_date_tag(revision: &str, date: Timestamp) -> String {
    format!("{revision} {date}")
}

/// Reports the VMs that count as current, although the model has been written since they were made.
pub fn unseen_change<'a>(set: &ScaleSet<'_>, current: impl Iterator<Item = &'a Vm>) -> Option<Finding> {
    let date = set.model_date()?;
    let older = current.filter(|vm| !vm.is_deleting() && is_older(vm, Some(date))).count();
    (older > 0).then(|| {
        let message = format!(
            "the model of {} was written at {date:.0}, after {older} of its VMs; they match all that Azure shows of it",
            set.name()
        );
        let remedy = "if that changed custom data, extensions or the network, run `apply --force`";
        Finding::warning("model-rewritten", message).remedy(remedy).even_if_current()
    })
}

/// Returns a hash of what [`difference`] compares.
pub fn fingerprint(set: &ScaleSet<'_>) -> String {
    let parts = COMPARABLE.map(|at| set.in_profile(at).to_string());
    format!("profile {:08x}", hash(&parts.each_ref().map(String::as_str)))
}

fn is_older(vm: &Vm, date: Option<Timestamp>) -> bool {
    let reimaged_to = vm.tag(tags::MODEL).and_then(|date| date.parse().ok());
    vm.time("/properties/timeCreated").max(reimaged_to) < date
}

/// Whether `own` has all that `wanted` states. Azure adds defaults to a VM, and changes the case of IDs.
fn is_part_of(wanted: &Value, own: &Value) -> bool {
    match wanted {
        Value::Null => true,
        Value::Object(fields) => fields.iter().all(|(key, value)| is_part_of(value, &own[key])),
        Value::Array(items) => items.iter().enumerate().all(|(index, item)| is_part_of(item, &own[index])),
        Value::String(text) => own.as_str().is_some_and(|own| own.eq_ignore_ascii_case(text)),
        _ => wanted == own,
    }
}
