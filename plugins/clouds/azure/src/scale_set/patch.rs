//! The parts of a profile that an update of a scale set can change. Azure's schema for it lacks the others.

use noderoll_sdk::provider::Finding;
use serde_json::Value;

use super::ScaleSet;
use crate::arm::remove;
use crate::target::Target;

/// For each object in a `virtualMachineProfile` that an update restricts, the fields that it takes.
const UPDATABLE: [(&str, &[&str]); 3] = [
    (
        "",
        &[
            "billingProfile",
            "diagnosticsProfile",
            "extensionProfile",
            "hardwareProfile",
            "licenseType",
            "networkProfile",
            "osProfile",
            "scheduledEventsProfile",
            "securityPostureReference",
            "securityProfile",
            "storageProfile",
            "userData",
        ],
    ),
    ("/osProfile", &["customData", "linuxConfiguration", "secrets", "windowsConfiguration"]),
    (
        "/storageProfile/osDisk",
        &[
            "caching",
            "deleteOption",
            "diffDiskSettings",
            "diskSizeGB",
            "image",
            "managedDisk",
            "vhdContainers",
            "writeAcceleratorEnabled",
        ],
    ),
];
/// A target states the password so that VMs can be added by name. Azure does not show whether the model has the same.
const PASSWORD: &str = "/osProfile/adminPassword";

/// Reports the fields of the target that an update cannot change, and that the model does not have already.
pub fn finding(set: &ScaleSet<'_>, target: &Target) -> Option<Finding> {
    let fixed = fixed_fields(target).into_iter().map(|(object, field)| format!("{object}/{field}"));
    let differs = |at: &String| at != PASSWORD && target.in_profile(at).is_some_and(|it| it != *set.in_profile(at));
    let fields: Vec<_> = fixed.filter(differs).map(|at| format!("`{}`", at[1..].replace('/', "."))).collect();
    (!fields.is_empty()).then(|| {
        Finding::blocker("profile-fixed", format!("an update of {} cannot change {}", set.name(), fields.join(", ")))
            .remedy("use `strategy: swap`, or take that out of the target's `profile`")
    })
}

/// Removes from the body of an update what Azure's schema does not have.
pub fn remove_fixed_fields(body: &mut Value, target: &Target) {
    for (object, field) in fixed_fields(target) {
        remove(body, &format!("/properties/virtualMachineProfile{object}"), &[&field]);
    }
}

fn fixed_fields(target: &Target) -> Vec<(&'static str, String)> {
    let of_object = |(object, updatable): (&'static str, &[&str])| {
        let stated = target.in_profile(object).and_then(|it| it.as_object().cloned()).unwrap_or_default();
        let fields = stated.into_iter().map(|(field, _)| field).filter(|field| !updatable.contains(&field.as_str()));
        fields.map(|field| (object, field)).collect::<Vec<_>>()
    };
    UPDATABLE.into_iter().flat_map(of_object).collect()
}
