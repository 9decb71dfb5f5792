//! Attribute-based instance type selection: asking EC2 which types meet an override's requirements.

use std::collections::BTreeSet;

use noderoll_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{Api, List, Page, Service};
use crate::fields::Fields;

/// Prices move, and must not outdate an instance. This percentage switches price protection off.
const ANY_PRICE: u32 = 999_999;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Types {
    #[serde(default)]
    instance_type_set: List<InstanceType>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InstanceType {
    instance_type: String,
}

impl Page for Types {
    type Item = InstanceType;

    fn split(self) -> (Vec<InstanceType>, Option<String>) {
        (self.instance_type_set.items, self.next_token)
    }
}

pub fn matching_types(api: Api<'_>, requirements: &Fields) -> Result<BTreeSet<String>> {
    let attributes = requirements.iter().filter(|(path, _)| !path.contains("Price"));
    let call = api
        .call(Service::Ec2, "GetInstanceTypesFromInstanceRequirements")
        .with_each("ArchitectureType", ["i386", "x86_64", "arm64"])
        .with_each("VirtualizationType", ["hvm"])
        .with_all(attributes.map(|(path, value)| (format!("InstanceRequirements.{}", in_ec2(path)), value.to_owned())))
        .with("InstanceRequirements.OnDemandMaxPricePercentageOverLowestPrice", ANY_PRICE)
        .with("InstanceRequirements.SpotMaxPricePercentageOverLowestPrice", ANY_PRICE);
    Ok(call.read_all::<Types>()?.into_iter().map(|it| it.instance_type).collect())
}

/// Auto Scaling writes a list as `CpuManufacturers.member.1`, and EC2 as `CpuManufacturer.1`.
fn in_ec2(path: &str) -> String {
    path.replace("s.member.", ".").replace(".item.", ".")
}
