//! The actions of the Auto Scaling API.

use noderoll_sdk::Timestamp;

use super::account::Member;
use super::lifecycle::{self, DISTRIBUTION};
use super::wire::{ApiError, Form, element, elements, optional, text, within};
use super::{Account, Activity, Asg, Override, Source, Spec, launching, protection};

pub const EPOCH: i64 = 1_799_053_200;
const PROCESSES: [&str; 7] =
    ["Launch", "Terminate", "AZRebalance", "HealthCheck", "ScheduledActions", "AlarmNotification", "InstanceRefresh"];

pub fn perform(account: &mut Account, form: &Form) -> Result<String, ApiError> {
    let action = form.get("Action");
    match action {
        "DescribeAutoScalingGroups" => return describe_groups(account, form),
        "TerminateInstanceInAutoScalingGroup" => return terminate(account, form),
        "CreateAutoScalingGroup" => return lifecycle::create(account, form).map(|()| String::new()),
        "DeleteLaunchConfiguration" => return lifecycle::delete_configuration(account, form).map(|()| String::new()),
        "LaunchInstances" => return launching::launch_instances(account, form),
        "CreateOrUpdateTags" | "DeleteTags" => return protection::change_tags(account, form).map(|()| String::new()),
        _ => {}
    }
    let (now, source) = (account.clock, lifecycle::source(account, form)?);
    let name = form.list("AutoScalingGroupNames.member").pop().unwrap_or(form.get("AutoScalingGroupName"));
    let group = account.groups.iter_mut().find(|group| group.name == name);
    let group = group.ok_or_else(|| invalid(format!("AutoScalingGroup name not found - {name}")))?;
    // A call that names no process applies to all of them.
    let processes = Some(form.list("ScalingProcesses.member")).filter(|named| !named.is_empty());
    let processes = processes.unwrap_or(PROCESSES.to_vec());
    match action {
        "DescribeScalingActivities" => return describe_activities(group, form),
        "DescribeInstanceRefreshes" => return describe_refreshes(group, form),
        "SetDesiredCapacity" => set_size(group, form.number("DesiredCapacity").unwrap())?,
        "DescribeLifecycleHooks" => return Ok(members("LifecycleHooks", describe_hooks(group))),
        "DescribePolicies" => return describe_attached(group, form, "ScalingPolicies"),
        "DescribeScheduledActions" => return describe_attached(group, form, "ScheduledUpdateGroupActions"),
        "DescribeNotificationConfigurations" => return describe_attached(group, form, "NotificationConfigurations"),
        "DescribeWarmPool" => return Ok(members("Instances", group.warm_members.iter().map(describe_member))),
        "PutWarmPool" => lifecycle::put_warm_pool(group, form),
        "EnableMetricsCollection" => lifecycle::enable_metrics(group, form),
        "UpdateAutoScalingGroup" => update(group, form, source)?,
        "SetInstanceProtection" => protection::set_instance_protection(group, form)?,
        "DeleteAutoScalingGroup" => lifecycle::delete(group, form, now)?,
        "SuspendProcesses" => processes.iter().for_each(|process| group.suspend(process)),
        "ResumeProcesses" => group.suspended.retain(|process| !processes.contains(&process.as_str())),
        _ => return Err(ApiError::new("InvalidAction", action)),
    }
    Ok(String::new())
}

pub fn invalid(message: impl Into<String>) -> ApiError {
    ApiError::new("ValidationError", message)
}

fn set_size(group: &mut Asg, size: u32) -> Result<(), ApiError> {
    let refuse = |how| Err(invalid(format!("New SetDesiredCapacity value {size} is {how} for the AutoScalingGroup.")));
    if size > group.max {
        return refuse(format!("above max value {}", group.max));
    }
    if size < group.min {
        return refuse(format!("below min value {}", group.min));
    }
    group.desired = size;
    Ok(())
}

/// Updates the group, and clamps its desired capacity to the new bounds.
fn update(group: &mut Asg, form: &Form, source: Option<Source>) -> Result<(), ApiError> {
    let (min, max) = (form.number("MinSize").unwrap_or(group.min), form.number("MaxSize").unwrap_or(group.max));
    if max < min {
        return Err(invalid(format!("Max bound, {max}, must be greater than or equal to min bound, {min}")));
    }
    if form.number("DesiredCapacity").is_some_and(|size| !(min..=max).contains(&size)) {
        return Err(invalid(format!(
            "Desired capacity must be between the specified min size:{min} and max size:{max}"
        )));
    }
    (group.min, group.max) = (min, max);
    group.protects_new = form.get("NewInstancesProtectedFromScaleIn").parse().unwrap_or(group.protects_new);
    group.desired = form.number("DesiredCapacity").unwrap_or(group.desired).clamp(min, max);
    group.health_check = form.fields.get("HealthCheckType").map_or(group.health_check, |it| lifecycle::leak(it));
    let plain = ["CapacityRebalance", "MaxInstanceLifetime"];
    group.settings.extend(form.fields.clone().into_iter().filter(|(name, _)| plain.contains(&name.as_str())));
    if let Some(source) = source {
        lifecycle::set_source(group, form, source);
    }
    Ok(())
}

/// Terminates an instance of any group. If asked to lower the size, it does so on every call, even a repeated one.
fn terminate(account: &mut Account, form: &Form) -> Result<String, ApiError> {
    let id = form.get("InstanceId");
    let group = account.groups.iter_mut().find(|group| group.members.iter().any(|member| member.id == id));
    let missing = || invalid(format!("Instance Id not found - No managed instance found for instance ID: {id}"));
    let group = group.ok_or_else(missing)?;
    if form.get("ShouldDecrementDesiredCapacity").parse().unwrap() {
        if group.desired == group.min {
            return Err(invalid(format!("Currently, desiredSize equals minSize ({}).", group.min)));
        }
        group.desired -= 1;
    }
    group.members.iter_mut().find(|member| member.id == id).unwrap().state = "Terminating";
    Ok(element("Activity", [text("Description", format!("Terminating EC2 instance: {id}"))]))
}

fn paged<T>(form: &Form, name: &str, items: &[T], describe: impl Fn(&T) -> Vec<String>) -> Result<String, ApiError> {
    let most = form.number("MaxRecords").unwrap_or(50);
    if most > 100 || form.list("AutoScalingGroupNames.member").len() > most as usize {
        return Err(invalid("The number of group names that may be passed in is limited"));
    }
    let (page, token) = form.page(items, most);
    Ok(members(name, page.iter().map(describe)) + &optional("NextToken", token))
}

fn members<F: IntoIterator<Item = String>>(name: &str, items: impl Iterator<Item = F>) -> String {
    element(name, items.map(|fields| element("member", fields)))
}

fn describe_groups(account: &Account, form: &Form) -> Result<String, ApiError> {
    let names = form.list("AutoScalingGroupNames.member");
    let passes = |group: &Asg, n| {
        let values = form.list(&format!("Filters.member.{n}.Values.member"));
        match form.get(&format!("Filters.member.{n}.Name")) {
            "" => true,
            "tag-key" => group.tags.iter().any(|(key, _)| values.contains(key)),
            name => group.tags.iter().any(|(key, value)| name == format!("tag:{key}") && values.contains(value)),
        }
    };
    let is_named = |group: &&Asg| names.is_empty() || names.contains(&group.name.as_str());
    let groups: Vec<_> = account.groups.iter().filter(is_named).filter(|it| (1..9).all(|n| passes(it, n))).collect();
    paged(form, "AutoScalingGroups", &groups, |group| describe_group(account, group))
}

fn describe_group(account: &Account, group: &Asg) -> Vec<String> {
    let attached = |is_classic| {
        let balancers = account.balancers.iter().filter(move |balancer| balancer.is_classic() == is_classic);
        balancers.map(|balancer| text("member", balancer.name))
    };
    let suspension = |process| [text("ProcessName", process), text("SuspensionReason", "User suspended")];
    let tag = |(key, value): &(&str, &str)| {
        let propagates = text("PropagateAtLaunch", group.propagated.contains(key));
        [text("ResourceId", &group.name), text("Key", key), text("Value", value), propagates]
    };
    let mut settings = group.settings.clone();
    settings.retain(|path, _| !path.starts_with(DISTRIBUTION));
    let unless_set = |name, description| if within(&settings, name).is_empty() { description } else { String::new() };
    vec![
        text("HealthCheckType", group.health_check),
        unless_set("LoadBalancerNames", element("LoadBalancerNames", attached(true))),
        members("Instances", group.members.iter().map(describe_member)),
        text("AutoScalingGroupName", &group.name),
        describe_source(account, group),
        text("MaxSize", group.max),
        unless_set("TargetGroupARNs", element("TargetGroupARNs", attached(false))),
        members("SuspendedProcesses", group.suspended.iter().map(suspension)),
        text("NewInstancesProtectedFromScaleIn", group.protects_new),
        text("CreatedTime", "2026-05-06T17:47:15.107Z"),
        text("MinSize", group.min),
        members("Tags", group.tags.iter().map(tag)),
        text("DesiredCapacity", group.desired),
        optional("Status", group.deleted_at.map(|_| "Delete in progress")),
        elements(&settings).concat(),
        group.more_xml.into(),
    ]
}

fn describe_source(account: &Account, group: &Asg) -> String {
    let specify = |as_element, Spec(name, version): &Spec| {
        let id = account.template(name).map_or("lt-0", |template| &template.id);
        let version = optional("Version", Some(version).filter(|version| !version.is_empty()));
        element(as_element, [text("LaunchTemplateId", id), text("LaunchTemplateName", name), version])
    };
    let describe = |entry: &Override| {
        let reference = element("Reference", [element("item", [text("InstanceFamily", "m5")])]);
        let requirements = [
            element("VCpuCount", [text("Min", 2)]),
            element("MemoryMiB", [text("Min", 4096)]),
            element("CpuManufacturers", [text("member", "intel")]),
            text("MaxSpotPriceAsPercentageOfOptimalOnDemandPrice", 80),
            element("BaselinePerformanceFactors", [element("Cpu", [reference])]),
        ];
        let by_attributes = element("InstanceRequirements", requirements);
        [
            entry.instance_type.map_or(by_attributes, |name| text("InstanceType", name)),
            optional("WeightedCapacity", entry.weight),
            entry.template.iter().map(|spec| specify("LaunchTemplateSpecification", spec)).collect(),
            optional("ImageId", entry.image),
        ]
    };
    match &group.source {
        Source::Configuration(name) => text("LaunchConfigurationName", name),
        Source::Template(spec) => specify("LaunchTemplate", spec),
        Source::Mixed(spec, overrides) => {
            let overrides = members("Overrides", overrides.iter().map(describe));
            let template = element("LaunchTemplate", [specify("LaunchTemplateSpecification", spec), overrides]);
            let distribution = element("InstancesDistribution", elements(&within(&group.settings, DISTRIBUTION)));
            element("MixedInstancesPolicy", [template, distribution])
        }
    }
}

fn describe_member(member: &Member) -> Vec<String> {
    let template = member.template.iter().map(|(id, name, version)| {
        let fields = [text("LaunchTemplateId", id), text("LaunchTemplateName", name), text("Version", version)];
        element("LaunchTemplate", fields)
    });
    vec![
        optional("LaunchConfigurationName", member.configuration),
        template.collect(),
        text("LifecycleState", member.state),
        text("InstanceId", &member.id),
        text("HealthStatus", "Healthy"),
        text("InstanceType", member.instance_type),
        optional("ImageId", member.image_is_overridden.then_some(&member.image)),
        text("ProtectedFromScaleIn", member.protected),
        text("AvailabilityZone", &member.zone),
    ]
}

fn describe_hooks(group: &Asg) -> impl Iterator<Item = Vec<String>> {
    let derived = [text("AutoScalingGroupName", &group.name), text("GlobalTimeout", 172_800)];
    group.hooks.iter().map(move |hook| [elements(hook), derived.to_vec()].concat())
}

fn describe_attached(group: &Asg, form: &Form, list: &str) -> Result<String, ApiError> {
    let attached: Vec<_> = group.attachments.iter().filter(|it| **it == list).collect();
    paged(form, list, &attached, |_| vec![text("AutoScalingGroupName", &group.name)])
}

/// Lists the activities in progress first, and then the newest.
fn describe_activities(group: &Asg, form: &Form) -> Result<String, ApiError> {
    let mut activities: Vec<&Activity> = group.activities.iter().rev().collect();
    activities.sort_by_key(|activity| activity.is_over());
    paged(form, "Activities", &activities, |activity| {
        let started = Timestamp::from_second(EPOCH + activity.started as i64).unwrap();
        vec![
            text("StatusCode", activity.status),
            text("AutoScalingGroupName", &group.name),
            text("StartTime", format!("{started:.3}")),
            text("Details", r#"{"Availability Zone":"eu-west-1a"}"#),
            text("Description", &activity.description),
            optional("StatusMessage", activity.message),
        ]
    })
}

fn describe_refreshes(group: &Asg, form: &Form) -> Result<String, ApiError> {
    let refreshes: Vec<_> = group.refreshes.iter().enumerate().rev().collect();
    paged(form, "InstanceRefreshes", &refreshes, |(n, status)| {
        vec![text("InstanceRefreshId", format!("refresh-{n}")), text("Status", status)]
    })
}
