//! Creating a group, changing what it launches from, and deleting it.

use super::autoscaling::invalid;
use super::wire::{ApiError, Form, Settings, within};
use super::{Account, Asg, Override, Source, Spec};

pub const DISTRIBUTION: &str = "MixedInstancesPolicy.InstancesDistribution";
const DELETION_SECONDS: u64 = 20;
const WARM_POOL_SECONDS: u64 = 30;
/// The parameters that are not stored in `Asg::settings`, because they have their own fields or are not settings.
const MODELLED: [&str; 12] = [
    "Action",
    "Version",
    "AutoScalingGroupName",
    "MinSize",
    "MaxSize",
    "DesiredCapacity",
    "HealthCheckType",
    "NewInstancesProtectedFromScaleIn",
    "LaunchTemplate",
    "MixedInstancesPolicy",
    "LifecycleHookSpecificationList",
    "Tags",
];

pub fn create(account: &mut Account, form: &Form) -> Result<(), ApiError> {
    let name = form.get("AutoScalingGroupName");
    if account.groups.iter().any(|group| group.name == name) {
        return Err(ApiError::new("AlreadyExists", "AutoScalingGroup by this name already exists"));
    }
    let source = source(account, form)?.ok_or_else(|| invalid("Valid requests must contain a launch template"))?;
    let tags = form.structures("Tags");
    if tags.iter().any(|tag| tag["Key"].starts_with("aws:")) {
        return Err(invalid("Tag keys starting with 'aws:' are reserved for internal use"));
    }
    let group = account.add_group(name, 0, source.clone());
    (group.min, group.max) = (form.number("MinSize").unwrap(), form.number("MaxSize").unwrap());
    group.desired = form.number("DesiredCapacity").unwrap_or(group.min);
    group.health_check = form.fields.get("HealthCheckType").map_or("EC2", |it| leak(it));
    group.protects_new = form.get("NewInstancesProtectedFromScaleIn") == "true";
    group.tags = tags.iter().map(|tag| (leak(&tag["Key"]), leak(&tag["Value"]))).collect();
    group.propagated =
        tags.iter().filter(|tag| tag["PropagateAtLaunch"] == "true").map(|it| leak(&it["Key"])).collect();
    group.hooks = form.structures("LifecycleHookSpecificationList");
    group.settings = form.fields.clone();
    group.settings.retain(|path, _| !MODELLED.contains(&path.split('.').next().unwrap()));
    set_source(group, form, source);
    Ok(())
}

/// What a request tells a group to launch from, if anything.
pub fn source(account: &Account, form: &Form) -> Result<Option<Source>, ApiError> {
    let pools = form.get(&format!("{DISTRIBUTION}.SpotInstancePools"));
    if !pools.is_empty() && !matches!(form.get(&format!("{DISTRIBUTION}.SpotAllocationStrategy")), "" | "lowest-price")
    {
        return Err(invalid("SpotInstancePools option is only available with the lowest-price allocation strategy."));
    }
    let plain = spec(account, &form.fields, "LaunchTemplate")?;
    let mixed = spec(account, &form.fields, "MixedInstancesPolicy.LaunchTemplate.LaunchTemplateSpecification")?;
    let overrides = form.structures("MixedInstancesPolicy.LaunchTemplate.Overrides");
    let overrides = overrides.iter().map(|fields| read_override(account, fields)).collect::<Result<_, _>>()?;
    match (plain, mixed) {
        (Some(_), Some(_)) => Err(invalid("Valid requests must contain either LaunchTemplate or MixedInstancesPolicy")),
        (plain, mixed) => Ok(plain.map(Source::Template).or(mixed.map(|spec| Source::Mixed(spec, overrides)))),
    }
}

/// Replaces what the group launches from. The parts of a mixed instances policy that the request omits stay.
pub fn set_source(group: &mut Asg, form: &Form, source: Source) {
    group.source = match (source, &group.source) {
        (Source::Mixed(spec, none), Source::Mixed(_, kept)) if none.is_empty() => Source::Mixed(spec, kept.clone()),
        (source, _) => source,
    };
    group.settings.extend(form.fields.clone().into_iter().filter(|(path, _)| path.starts_with(DISTRIBUTION)));
}

/// Sets the warm pool. One that may hold no instance starts to terminate them.
pub fn put_warm_pool(group: &mut Asg, form: &Form) {
    let fields = form.fields.iter().filter(|(name, _)| !MODELLED[..3].contains(&name.as_str()));
    group.settings.extend(fields.map(|(name, value)| (format!("WarmPoolConfiguration.{name}"), value.clone())));
    group.settings.retain(|_, value| value != "-1");
    if (form.get("MaxGroupPreparedCapacity"), form.get("MinSize")) == ("0", "0") {
        group.warm_pool_shrinks_in.get_or_insert(WARM_POOL_SECONDS);
    }
}

pub fn enable_metrics(group: &mut Asg, form: &Form) {
    let metrics = (1..).zip(form.list("Metrics.member"));
    group.settings.extend(metrics.map(|(n, name)| (format!("EnabledMetrics.member.{n}.Metric"), name.to_owned())));
}

fn spec(account: &Account, fields: &Settings, path: &str) -> Result<Option<Spec>, ApiError> {
    let fields = within(fields, path);
    let template = match (fields.get("LaunchTemplateId"), fields.get("LaunchTemplateName")) {
        (None, None) if fields.is_empty() => return Ok(None),
        (Some(id), None) => account.templates.iter().find(|template| template.id == *id),
        (None, Some(name)) => account.template(name),
        _ => return Err(invalid("Valid requests must contain either launchTemplateId or LaunchTemplateName")),
    };
    let template = template.ok_or_else(|| invalid("The specified launch template does not exist."))?;
    Ok(Some(Spec(template.name.clone(), fields.get("Version").map_or("", |it| leak(it)))))
}

fn read_override(account: &Account, fields: &Settings) -> Result<Override, ApiError> {
    if fields.contains_key("InstanceType") == fields.contains_key("InstanceRequirements.VCpuCount.Min") {
        return Err(invalid("An override must have either InstanceType or InstanceRequirements"));
    }
    Ok(Override {
        instance_type: fields.get("InstanceType").map(|it| leak(it)),
        weight: fields.get("WeightedCapacity").map(|weight| weight.parse().unwrap()),
        template: spec(account, fields, "LaunchTemplateSpecification")?,
        image: fields.get("ImageId").map(|it| leak(it)),
    })
}

pub fn delete(group: &mut Asg, form: &Form, now: u64) -> Result<(), ApiError> {
    let is_in_use = !group.members.is_empty() || group.more_xml.contains("WarmPool");
    if is_in_use && form.get("ForceDelete") != "true" {
        return Err(ApiError::new("ResourceInUse", "You cannot delete an AutoScalingGroup while there are instances"));
    }
    group.deleted_at.get_or_insert(now + DELETION_SECONDS);
    Ok(())
}

pub fn delete_configuration(account: &mut Account, form: &Form) -> Result<(), ApiError> {
    let name = leak(form.get("LaunchConfigurationName"));
    if let Some(Asg { name: user, .. }) = account.groups.iter().find(|it| it.source == Source::Configuration(name)) {
        let message = format!("Cannot delete launch configuration {name} because it is attached to {user}");
        return Err(ApiError::new("ResourceInUse", message));
    }
    let existed = account.configurations.remove(name);
    existed.then_some(()).ok_or_else(|| invalid(format!("Launch configuration name not found - {name}")))
}

/// Leaks a string to make it `'static`. The account stores `&'static str` so that tests can use literals.
pub fn leak(text: &str) -> &'static str {
    text.to_owned().leak()
}
