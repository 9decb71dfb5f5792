//! A target that is only an AMI. Each group's launch template gets a version that differs from the present one in that.

use noderoll_sdk::if_found;
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Finding, Group, Pool, PoolSettings, Resolution, Strategy};
use serde::Deserialize;
use serde_json::json;

use crate::api::{Api, Service};
use crate::asg::{Asg, Override, TemplateRef};
use crate::ec2::Version;
use crate::fields::Fields;
use crate::templates::{Resolver, same_template};
use crate::{managers, source};

const FIELD: &str = "target.image";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Created {
    launch_template_version: Version,
}

pub fn needs(api: Api<'_>, pool: &PoolSettings, needs: Needs) -> Result<Needs> {
    if pool.strategy != Strategy::Replace {
        return Err(Error::invalid_pool(
            FIELD,
            "an image alone works only with `strategy: replace`: to swap, give a `launchTemplate`",
        ));
    }
    let ec2 = api.endpoint(Service::Ec2);
    Ok(needs.read(&ec2, ["DescribeImages"]).write(&ec2, ["CreateLaunchTemplateVersion"]).privileged([FIELD]))
}

pub fn resolve(api: Api<'_>, id: &str) -> Result<Resolution> {
    let described = if_found(api.call(Service::Ec2, "DescribeImages").with("ImageId.1", id).read::<Fields>())?;
    let message = match described.as_ref().and_then(|it| it.get("imagesSet.item.1.imageState")) {
        Some("available") => return Ok(Resolution { target: json!({"image": id}), identity: json!({"image": id}) }),
        Some(state) => format!("the image {id} is {state}: wait until it is available, or choose another"),
        None => format!("there is no image {id} in {}: check it, the region and the account", api.region_label()),
    };
    Err(Error::invalid_pool(FIELD, message))
}

/// While the group does not launch the image, it needs an update, and all its instances are outdated.
pub fn compare<'a>(
    api: Api<'_>,
    pool: &Pool,
    (group, described): (&'a Asg, &mut Group),
    resolver: &mut Resolver<'a>,
    image: &str,
) -> Result<()> {
    described.findings.extend(beyond_reach(group));
    let Some(template) = group.template() else { return Ok(()) };
    let version = resolver.version(template)?;
    if version.data.image_id() == image {
        return Ok(());
    }
    let message = format!(
        "use a copy of version {} of the launch template {}, with the image {image}",
        version.number, version.name
    );
    described.findings.push(Finding::needs_update(message));
    described.findings.extend(managers::forbids_update(group, pool));
    let images = api.images_of(&Vec::from_iter(described.instances.iter().map(|instance| instance.id.as_str())))?;
    for instance in &mut described.instances {
        instance.outdated = Some(match images.get(&instance.id).filter(|own| *own != image) {
            Some(own) => format!("image {own}, not {image}"),
            None => "its group gets a new template version".to_owned(),
        });
    }
    Ok(())
}

/// Blocks a new version that a group would launch unasked because it follows `$Latest`. One outside the pool would get
/// it with no canary. One in the pool would get the other settings of the version that it is made from.
pub fn other_followers(api: Api<'_>, groups: &[Asg], image: &str) -> Result<Vec<Finding>> {
    let (mut changing, mut from_older) = (Vec::new(), Vec::new());
    for template in groups.iter().filter_map(Asg::template) {
        let version = api.version(template, template.version_or_default())?;
        if version.data.image_id() != image {
            let latest = api.version(template, "$Latest")?;
            changing.push(template);
            from_older
                .extend((latest.number != version.number && !is_copy(&latest, &version, image)).then_some(template));
        }
    }
    let block = |other: &Asg| {
        let (templates, harm) = match groups.iter().any(|own| own.name == other.name) {
            true => (&from_older, "the settings of another group's version".to_owned()),
            false => (&changing, format!("{image} too")),
        };
        let follows = |own: &TemplateRef| own.version == "$Latest" && templates.iter().any(|it| same_template(it, own));
        let of_overrides = other.overrides().iter().filter_map(|entry| entry.launch_template_specification.as_ref());
        other.template().into_iter().chain(of_overrides).any(follows).then(|| {
            let message =
                format!("{} launches the latest version of the same template, and would get {harm}", other.name);
            Finding::blocker("shared-template", message).remedy("pin it to a version number")
        })
    };
    let all = if changing.is_empty() { Vec::new() } else { api.all_groups()? };
    Ok(all.iter().filter_map(block).collect())
}

fn description(source: &Version, image: &str) -> String {
    format!("noderoll: version {} with {image}", source.number)
}

fn is_copy(version: &Version, source: &Version, image: &str) -> bool {
    version.description == description(source, image) && version.data.image_id() == image
}

pub fn update(api: Api<'_>, pool: &Pool, name: &str, image: &str, op: &Operation) -> Result<Progress> {
    let group = api.existing_group(name)?;
    source::refuse(beyond_reach(&group))?;
    let Some(template) = group.template() else { return Ok(Progress::Done) };
    let present = api.version(template, template.version_or_default())?;
    if present.data.image_id() == image {
        return Ok(Progress::Done);
    }
    source::refuse(managers::forbids_update(&group, pool))?;
    // Another group of the pool, or an earlier try, may have made the version already.
    let latest = api.version(template, "$Latest")?;
    let new = match is_copy(&latest, &present, image) {
        true => latest,
        false => {
            let call = api.call(Service::Ec2, "CreateLaunchTemplateVersion").with("LaunchTemplateId", &present.id);
            let call = call.with("SourceVersion", present.number).with("LaunchTemplateData.ImageId", image);
            call.with("VersionDescription", description(&present, image))
                .with("ClientToken", &op.id)
                .read::<Created>()?
                .launch_template_version
        }
    };
    match template.version_or_default() {
        "$Latest" => Ok(Progress::Done),
        _ => {
            source::point_at(api, &group, &TemplateRef { id: new.id, name: new.name, version: new.number.to_string() })
        }
    }
}

fn beyond_reach(group: &Asg) -> Option<Finding> {
    let has_own_image = |entry: &Override| !entry.image_id.is_empty() || entry.launch_template_specification.is_some();
    let (why, remedy) = match group.template() {
        None => ("a launch configuration", "give the target a `launchTemplate` instead"),
        Some(_) if group.overrides().iter().any(has_own_image) => (
            "overrides with their own template or image",
            "remove the pool's `target`, and update the group's mixed instances policy yourself",
        ),
        Some(_) => return None,
    };
    let message = format!("{} has {why}, which an `image` does not change", group.name);
    Some(Finding::blocker("beyond-target", message).remedy(remedy).even_if_current())
}
