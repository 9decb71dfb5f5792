//! The request body for a VM of a Flexible scale set, derived from the set's model.
//!
//! A VM that is created by name takes nothing from the model, so its body must say all that the model does. A model
//! that has anything which the body cannot say is left to `resize`.

use noderoll_sdk::provider::Pool;
use serde_json::{Value, json};

use super::{ScaleSet, swap};
use crate::arm::{Resource, items, merge, remove};
use crate::tags;
use crate::target::Target;

const PROFILE: &str = "/properties/virtualMachineProfile";
const NICS: &str = "/networkProfile/networkInterfaceConfigurations";

/// The parts of a `virtualMachineProfile` that a VM has under the same name.
const PROFILE_FIELDS: [&str; 14] = [
    "applicationProfile",
    "billingProfile",
    "capacityReservation",
    "diagnosticsProfile",
    "evictionPolicy",
    "hardwareProfile",
    "licenseType",
    "networkProfile",
    "osProfile",
    "priority",
    "scheduledEventsProfile",
    "securityProfile",
    "storageProfile",
    "userData",
];
/// The set's own properties, and then its top-level fields, that it passes on to its VMs.
const SET_PROPERTIES: [&str; 4] =
    ["additionalCapabilities", "hostGroup", "proximityPlacementGroup", "scheduledEventsPolicy"];
const SET_FIELDS: [&str; 4] = ["extendedLocation", "identity", "location", "plan"];

/// What the bodies of a set's VMs have in common.
pub struct VmBody {
    common: Value,
    computer_name_prefix: String,
}

impl VmBody {
    /// Returns the body, or why the set's VMs cannot be created by name.
    pub fn of(set: &ScaleSet<'_>, pool: &Pool, target: Option<&Target>) -> Result<Self, String> {
        let target = match target {
            _ if !set.is_flexible() => return Err("it is a Uniform set".into()),
            _ if set.will_be_deleted(pool) => return Err("its model is not the target".into()),
            Some(target) if swap::missing_secrets(set, target).is_none() => target,
            _ => return Err("the target does not state the parts of its model that Azure does not show".into()),
        };
        let model = Resource(swap::body_with_target(set, target));
        if let Some(setting) = unsupported_setting(&model) {
            return Err(format!("it has {setting}"));
        }
        let mut common = json!({"tags": set.tags_with(tags::CLUSTER, &pool.settings.cluster_id)});
        merge(&mut common, pick(&model.0, &SET_FIELDS));
        merge(&mut common, json!({"properties": properties(&model, set.id())}));
        let computer_name_prefix = model.text(&format!("{PROFILE}/osProfile/computerNamePrefix")).to_owned();
        Ok(Self { common, computer_name_prefix })
    }

    /// Returns the body of one VM. `number` is what makes its names differ from those of the others.
    pub fn for_vm(&self, number: u32, zone: Option<&str>, operation: &str) -> Value {
        let mut body = self.common.clone();
        // Azure's own computer names also end in six digits of base 36.
        let digit = |place| char::from_digit(number / 36_u32.pow(place) % 36, 36);
        let name: String = self.computer_name_prefix.chars().chain((0..6).rev().filter_map(digit)).collect();
        merge(&mut body, json!({"tags": {tags::OPERATION: operation}}));
        merge(&mut body, json!({"properties": {"osProfile": {"computerName": name}}}));
        if let Some(zone) = zone {
            merge(&mut body, json!({"zones": [zone]}));
        }
        for nic in items(&mut body, &format!("/properties{NICS}")) {
            let name = format!("{:.60}-{number:08x}", nic["name"].as_str().unwrap_or("nic"));
            merge(nic, json!({"name": name}));
        }
        body
    }
}

fn properties(model: &Resource, set_id: &str) -> Value {
    let mut properties = pick(model.at(PROFILE), &PROFILE_FIELDS);
    merge(&mut properties, pick(model.at("/properties"), &SET_PROPERTIES));
    let own = json!({"hardwareProfile": {"vmSize": model.text("/sku/name")}, "virtualMachineScaleSet": {"id": set_id}});
    merge(&mut properties, own);
    remove(&mut properties, "/osProfile", &["computerNamePrefix"]);
    properties.pointer_mut("/storageProfile/osDisk").into_iter().for_each(adapt_disk);
    items(&mut properties, "/storageProfile/dataDisks").for_each(adapt_disk);
    items(&mut properties, NICS).filter_map(|nic| nic.get_mut("properties")).for_each(delete_with_vm);
    properties
}

/// Leaves the disk's name to Azure, because in a model it is shared by all VMs.
fn adapt_disk(disk: &mut Value) {
    remove(disk, "", &["name"]);
    delete_with_vm(disk);
}

/// States a scale set's default `deleteOption`. A VM's own default is `Detach`.
fn delete_with_vm(part: &mut Value) {
    if part["deleteOption"].is_null() {
        merge(part, json!({"deleteOption": "Delete"}));
    }
}

fn pick(object: &Value, keys: &[&str]) -> Value {
    keys.iter().filter_map(|&key| Some((key, object.get(key).filter(|value| !value.is_null())?.clone()))).collect()
}

/// Names a setting of the model that a VM's body cannot express, or with which Azure takes no VM by name.
fn unsupported_setting(model: &Resource) -> Option<String> {
    let has = |pointer: &str| !model.at(pointer).is_null();
    let in_profile = |pointer: &str| model.items(&format!("{PROFILE}{pointer}"));
    let mut addresses =
        in_profile(NICS).iter().filter_map(|nic| nic["properties"]["ipConfigurations"].as_array()).flatten();
    let sets_performance = |disk: &Value| !disk["diskIOPSReadWrite"].is_null() || !disk["diskMBpsReadWrite"].is_null();
    let settings = [
        ("no network interface", in_profile(NICS).is_empty()),
        ("extensions", !in_profile("/extensionProfile/extensions").is_empty()),
        ("an instance mix", has("/properties/skuProfile") || model.text("/sku/name").eq_ignore_ascii_case("Mix")),
        ("a mix of Spot and regular VMs", has("/properties/priorityMixPolicy")),
        ("automatic zone placement", has("/placement")),
        ("a single placement group", model.is_true("/properties/singlePlacementGroup")),
        ("a health probe", has(&format!("{PROFILE}/networkProfile/healthProbe"))),
        ("public IP addresses", addresses.any(|it| !it["properties"]["publicIPAddressConfiguration"].is_null())),
        (
            "data disks with their own IOPS or throughput",
            in_profile("/storageProfile/dataDisks").iter().any(sets_performance),
        ),
    ];
    let known = settings.into_iter().find_map(|(setting, is_present)| is_present.then(|| setting.to_owned()));
    let is_other = |key: &str| !PROFILE_FIELDS.contains(&key) && key != "extensionProfile";
    let mut fields = model.at(PROFILE).as_object().into_iter().flatten();
    known.or_else(|| fields.find(|(key, value)| is_other(key) && !value.is_null()).map(|(key, _)| format!("`{key}`")))
}
