//! Boot images: the one that a template names, the one that a family stands for now, and the one that a VM has.

use std::collections::BTreeMap;

use noderoll_sdk::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use crate::api::{self, ENDPOINT, ROOT, last_segment, name_in};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Disk {
    boot: bool,
    initialize_params: InitializeParams,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct InitializeParams {
    source_image: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Image {
    project: String,
    name: String,
    /// Whether the name is a family's, and so stands for the newest image at the time that a VM is created.
    pub is_family: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CreatedDisk {
    name: String,
    /// Absent once the image has been deleted.
    source_image: Option<String>,
}

impl Image {
    /// Returns the image of the boot disk among `disks`. Its project defaults to `project`.
    pub fn to_boot(disks: &[Disk], project: &str) -> Option<Self> {
        let link = &disks.iter().find(|disk| disk.boot)?.initialize_params.source_image;
        (!link.is_empty()).then(|| Self {
            project: name_in(link, "projects").unwrap_or(project).to_owned(),
            name: last_segment(link).to_owned(),
            is_family: link.rsplit('/').nth(1) == Some("family"),
        })
    }

    /// Returns the name of the family's newest image. A public image reaches the zones at different times.
    pub fn newest_in(&self, zone: &str) -> Result<String> {
        let path = path!("/projects/{}/zones/{}/imageFamilyViews/{}", self.project, zone, self.name);
        let view: Value = api::get(ROOT.to_owned() + &path)?;
        let name = view["image"]["name"].as_str().map(String::from);
        name.ok_or_else(|| Error::not_found(format!("the family {} has no image in {zone}", self.name)))
    }
}

/// Returns the image of each disk whose name begins with `prefix`, by the disk's name. A boot disk has its VM's name.
pub fn of_disks(project: &str, zone: &str, prefix: &str) -> Result<BTreeMap<String, Option<String>>> {
    let request = http::get(ENDPOINT, ROOT.to_owned() + &path!("/projects/{}/zones/{}/disks", project, zone));
    let disks: Vec<CreatedDisk> = api::list(&request.query("filter", format!("name eq {prefix}.*")), "items")?;
    Ok(disks.into_iter().map(|it| (it.name, it.source_image.as_deref().map(last_segment).map(String::from))).collect())
}
