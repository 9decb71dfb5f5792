//! The actions of the EC2 API.

use super::Account;
use super::account::{Member, Template};
use super::wire::{ApiError, Form, element, optional, text};

pub fn perform(account: &Account, form: &Form) -> Result<String, ApiError> {
    match form.get("Action") {
        "DescribeLaunchTemplateVersions" => describe_versions(account, form),
        "DescribeInstances" => describe_instances(account, form),
        "GetInstanceTypesFromInstanceRequirements" => {
            let types = account.matching_types.iter().map(|name| element("item", [text("instanceType", name)]));
            Ok(element("instanceTypeSet", types))
        }
        action => Err(ApiError::new("InvalidAction", action)),
    }
}

fn describe_versions(account: &Account, form: &Form) -> Result<String, ApiError> {
    let (id, name) = (form.get("LaunchTemplateId"), form.get("LaunchTemplateName"));
    let (wanted, is_for_all) = (form.list("LaunchTemplateVersion"), id.is_empty() && name.is_empty());
    if is_for_all && wanted.iter().any(|version| !version.starts_with('$')) {
        return Err(ApiError::new("InvalidParameterValue", "a version number needs a launch template"));
    }
    let templates: Vec<_> =
        account.templates.iter().filter(|it| is_for_all || it.id == id || it.name == name).collect();
    if templates.is_empty() && !is_for_all {
        let message = format!("The specified launch template, with template ID {id}, does not exist.");
        return Err(ApiError::new("InvalidLaunchTemplateId.NotFound", message));
    }
    let versions: Vec<_> = templates.iter().flat_map(|it| wanted.iter().map(|name| (*it, it.number(name)))).collect();
    if let Some((_, number)) = versions.iter().find(|(template, number)| *number > template.images.len()) {
        let message = format!("Could not find launch template version {number}.");
        return Err(ApiError::new("InvalidLaunchTemplateId.VersionNotFound", message));
    }
    let (page, token) = form.page(&versions, form.number("MaxResults").unwrap_or(200));
    let items = page.iter().map(|(template, number)| describe_version(account, form, template, *number));
    Ok(element("launchTemplateVersionSet", items) + &optional("nextToken", token))
}

fn describe_version(account: &Account, form: &Form, template: &Template, number: usize) -> String {
    let image = &template.images[number - 1];
    let image = if form.get("ResolveAlias") == "true" { account.resolve(image) } else { image };
    let groups = element("securityGroupIdSet", [text("item", "sg-1")]);
    let fields = [
        text("defaultVersion", number == template.default),
        element("launchTemplateData", [text("imageId", image), groups]),
        text("launchTemplateId", &template.id),
        text("launchTemplateName", &template.name),
        text("versionNumber", number),
    ];
    element("item", fields)
}

fn describe_instances(account: &Account, form: &Form) -> Result<String, ApiError> {
    let filtered: fn(&Member) -> &str = match form.get("Filter.1.Name") {
        "instance-id" => |member| &member.id,
        "client-token" => |member| &member.token,
        other => panic!("no such filter: {other}"),
    };
    let ids = form.list("Filter.1.Value");
    if ids.len() > 200 {
        return Err(ApiError::new("FilterLimitExceeded", "The maximum number of filter values is 200"));
    }
    let members = account.groups.iter().flat_map(|group| &group.members);
    let found: Vec<_> = members.filter(|member| !member.unknown_to_ec2 && ids.contains(&filtered(member))).collect();
    let (page, token) = form.page(&found, 1000);
    Ok(element("reservationSet", page.iter().map(|member| describe_reservation(member)))
        + &optional("nextToken", token))
}

fn describe_reservation(member: &Member) -> String {
    let state = element("instanceState", [text("code", 16), text("name", "running")]);
    let tags = element("tagSet", [element("item", [text("key", "Name"), text("value", "node")])]);
    let instance = element("item", [text("instanceId", &member.id), text("imageId", &member.image), state, tags]);
    element("item", [text("reservationId", "r-1"), element("groupSet", []), element("instancesSet", [instance])])
}
