//! References to instance templates, written as a name, a path or a URL.

use std::collections::BTreeMap;
use std::fmt;

use noderoll_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, ROOT};
use crate::image::Disk;
use crate::location::{is_name, is_project, is_region};

#[derive(Clone, PartialEq, Eq)]
pub struct Template {
    project: String,
    /// The template's region, or `None` for a global template.
    region: Option<String>,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Properties {
    pub disks: Vec<Disk>,
    pub labels: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Described {
    #[serde(default)]
    properties: Properties,
}

impl Template {
    /// Parses a name, a path or a URL. The project defaults to `project`.
    pub fn parse(text: &str, project: &str) -> Option<Self> {
        let path = text.strip_prefix("https://").and_then(|link| link.get(link.find("/projects/")? + 1..));
        let segments: Vec<_> = path.unwrap_or(text).split('/').collect();
        let (project, rest) = match segments.as_slice() {
            ["projects", project, rest @ ..] => (*project, rest),
            rest => (project, rest),
        };
        let (region, name) = match *rest {
            [name] | ["global", "instanceTemplates", name] => (None, name),
            ["regions", region, "instanceTemplates", name] => (Some(region), name),
            _ => return None,
        };
        let is_valid = is_project(project) && region.is_none_or(is_region) && is_name(name);
        is_valid.then(|| Self { project: project.into(), region: region.map(String::from), name: name.into() })
    }

    /// Parses a URL that Compute Engine returned.
    pub fn from_link(link: &str) -> Result<Self> {
        Self::parse(link, "").ok_or_else(|| Error::other(format!("`{link}` is not the link of an instance template")))
    }

    pub fn project(&self) -> &str {
        &self.project
    }

    pub fn properties(&self) -> Result<Properties> {
        Ok(api::get::<Described>(self.path())?.properties)
    }

    pub fn path(&self) -> String {
        let scope = self.region.as_ref().map_or_else(|| "global".into(), |region| path!("regions/{}", region));
        let (project, name) = (http::escape(&self.project), http::escape(&self.name));
        format!("{ROOT}/projects/{project}/{scope}/instanceTemplates/{name}")
    }

    /// Returns the shortest form that a target in `project` could use for this template.
    pub fn label(&self, project: &str) -> String {
        match &self.region {
            _ if self.project != project => self.to_string(),
            Some(region) => format!("regions/{region}/instanceTemplates/{}", self.name),
            None => self.name.clone(),
        }
    }
}

/// Formats the template as the relative path that request bodies use, which works with any endpoint host.
impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scope = self.region.as_ref().map_or_else(|| "global".into(), |region| format!("regions/{region}"));
        write!(f, "projects/{}/{scope}/instanceTemplates/{}", self.project, self.name)
    }
}
