//! Zones and regions, the API paths of groups, and validation of names.

use std::fmt;

use noderoll_sdk::http::Request;
use noderoll_sdk::prelude::*;

use crate::api::{ENDPOINT, ROOT};

pub const GROUPS: &str = "instanceGroupManagers";

/// A zone or a region of a project.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub project: String,
    pub name: String,
    pub is_region: bool,
}

/// A group's location and name. Its `Display` form is the group's ID, because several zones may have a group of the
/// same name.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub location: Location,
    pub name: String,
}

impl Location {
    pub fn collection(&self, collection: &str) -> String {
        ROOT.to_owned() + &path!("/projects/{}/{}s/{}/{}", self.project, self.kind(), self.name, collection)
    }

    pub fn resource(&self, collection: &str, name: &str) -> String {
        self.collection(collection) + &path!("/{}", name)
    }

    pub fn group(&self, name: &str) -> Address {
        Address { location: self.clone(), name: name.to_owned() }
    }

    fn kind(&self) -> &'static str {
        if self.is_region { "region" } else { "zone" }
    }
}

impl Address {
    pub fn path(&self) -> String {
        self.location.resource(GROUPS, &self.name)
    }

    pub fn request(&self, method: &str, action: &str) -> Request {
        Request::new(method, ENDPOINT, format!("{}/{action}", self.path()))
    }

    /// Returns a `gcloud` command for the group, to suggest in a remedy.
    pub fn gcloud(&self, verb: &str, flag: &str) -> String {
        let Self { location, name } = self;
        let place = format!("--project={} --{}={}", location.project, location.kind(), location.name);
        format!("`gcloud compute instance-groups managed {verb} {name} {place} {flag}`")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.location.name, self.name)
    }
}

/// Whether `name` is a valid Compute Engine resource name.
pub fn is_name(name: &str) -> bool {
    is_prefix(name) && !name.ends_with('-')
}

pub fn is_prefix(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    text.len() <= 63 && text.starts_with(|c: char| c.is_ascii_lowercase()) && text.chars().all(is_allowed)
}

/// Whether `id` is a valid project ID. A domain-scoped project has a prefix, as in `example.com:shop`.
pub fn is_project(id: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.:".contains(c);
    id.starts_with(|c: char| c.is_ascii_alphanumeric()) && id.chars().all(is_allowed)
}

pub fn is_region(name: &str) -> bool {
    is_name(name) && name.contains('-') && name.ends_with(|c: char| c.is_ascii_digit())
}

pub fn is_zone(name: &str) -> bool {
    is_name(name) && name.rsplit_once('-').is_some_and(|(region, _)| is_region(region))
}
