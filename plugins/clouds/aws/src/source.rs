//! Pointing a group at the target's launch template.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Pool};

use crate::api::Api;
use crate::asg::{Asg, TemplateRef};
use crate::fields::Fields;
use crate::templates::Resolver;
use crate::{managers, target};

const MIXED_TEMPLATE: &str = "MixedInstancesPolicy.LaunchTemplate.LaunchTemplateSpecification";
const DISTRIBUTION: &str = "MixedInstancesPolicy.InstancesDistribution";

/// Sends the template alone, so that the rest of a mixed instances policy stays as whoever has last set it.
pub fn update(api: Api<'_>, pool: &Pool, name: &str) -> Result<Progress> {
    let (group, target) = (api.existing_group(name)?, target::required(pool)?);
    if Resolver::new(api, &[], Some(&target))?.pending_target(&group)?.is_none() {
        return Ok(Progress::Done);
    }
    refuse(managers::forbids_update(&group, pool))?;
    point_at(api, &group, &target)
}

pub fn refuse(blocker: Option<Finding>) -> Result<()> {
    blocker.map_or(Ok(()), |it| Err(Error::failed(format!("{}: {}", it.message, it.remedy.unwrap_or_default()))))
}

pub fn point_at(api: Api<'_>, group: &Asg, target: &TemplateRef) -> Result<Progress> {
    let mut fields = Fields::default();
    set_template(&mut fields, group.has_mixed_policy(), target);
    api.on_group("UpdateAutoScalingGroup", &group.name).with_all(fields).write().map(|()| Progress::Done)
}

fn set_template(fields: &mut Fields, has_mixed_policy: bool, target: &TemplateRef) {
    let place = if has_mixed_policy { MIXED_TEMPLATE } else { "LaunchTemplate" };
    fields.set(format!("{place}.LaunchTemplateId"), &target.id);
    fields.set(format!("{place}.Version"), &target.version);
}

/// Returns the parameters that make a new group launch from `target`, keeping the mixed instances policy of `group` if it
/// has one.
pub fn fields(group: &Fields, target: &TemplateRef) -> Fields {
    let mut fields = group.pick(&["MixedInstancesPolicy"]);
    let has_mixed_policy = !fields.is_empty();
    set_template(&mut fields, has_mixed_policy, target);
    remove_rejected_fields(&mut fields);
    fields
}

/// Removes fields that AWS returns in a description but rejects in a request.
fn remove_rejected_fields(fields: &mut Fields) {
    let with_id = fields.iter().filter_map(|(path, _)| path.strip_suffix(".LaunchTemplateId"));
    let names: Vec<_> = with_id.map(|template| format!("{template}.LaunchTemplateName")).collect();
    names.iter().for_each(|name| fields.remove(name));
    if fields.get(&format!("{DISTRIBUTION}.SpotAllocationStrategy")).is_some_and(|it| it != "lowest-price") {
        fields.remove(&format!("{DISTRIBUTION}.SpotInstancePools"));
    }
}
