//! The user's OpenStack settings, found as the OpenStack CLI finds them: in `clouds.yaml`, or in `OS_*` variables.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use itertools::Itertools;
use serde_json::Value;

use crate::spec::Text;

/// One cloud's settings. Those under `auth` are beside the others, as in the variables.
#[derive(Debug, Default)]
pub struct CloudConfig(BTreeMap<String, String>);

impl CloudConfig {
    /// Loads the named cloud, or else that of `OS_CLOUD`, that of the other variables, or the only one in `clouds.yaml`.
    pub fn load(name: Option<&str>) -> Result<Self, String> {
        let variables = env::vars_os().filter_map(|(key, value)| {
            Some((key.to_str()?.strip_prefix("OS_")?.to_lowercase(), value.into_string().ok()?))
        });
        let variables = Self(variables.collect());
        let name = name.or(variables.get("cloud"));
        if name.is_none() && variables.get("auth_url").is_some() {
            return Ok(variables);
        }
        let clouds = read("clouds", variables.get("client_config_file"))?["clouds"].take();
        let names = clouds.as_object().into_iter().flat_map(|clouds| clouds.keys()).collect_vec();
        let name = match (name, names.as_slice()) {
            (Some(name), _) if clouds.get(name).is_some() => name,
            (None, [only]) => only,
            (_, []) => return Err("there is no clouds.yaml: add one, or source your OpenStack RC file".to_owned()),
            (Some(name), _) => {
                return Err(format!("clouds.yaml has no cloud `{name}`, only {}", names.iter().join(", ")));
            }
            (None, _) => return Err(format!("set OS_CLOUD, or `cloud`, to one of {}", names.iter().join(", "))),
        };
        let mut config = Self::default();
        if let Some(profile) = clouds[name]["profile"].as_str().or(clouds[name]["cloud"].as_str()) {
            config.merge(&read("clouds-public", None)?["public-clouds"][profile]);
        }
        config.merge(&clouds[name]);
        config.merge(&read("secure", variables.get("client_secure_file"))?["clouds"][name]);
        // The file that Horizon hands out has no password, and a cloud with several regions names none.
        for key in ["password", "cacert"] {
            if let Some(value) = variables.get(key).filter(|_| config.get(key).is_none()) {
                config.0.insert(key.to_owned(), value.to_owned());
            }
        }
        config.0.extend(variables.get("region_name").map(|region| ("region_name".to_owned(), region.to_owned())));
        Ok(config)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn first_of(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.get(key))
    }

    pub fn path(&self, key: &str) -> Option<PathBuf> {
        let path = self.get(key)?;
        Some(path.strip_prefix("~/").zip(env::home_dir()).map_or(path.into(), |(rest, home)| home.join(rest)))
    }

    fn merge(&mut self, entry: &Value) {
        for (key, value) in entry.as_object().into_iter().chain(entry["auth"].as_object()).flatten() {
            let text = match value {
                Value::String(text) => text.clone(),
                Value::Number(_) | Value::Bool(_) => value.to_string(),
                _ => continue,
            };
            self.0.insert(key.replace('-', "_"), text);
        }
        let first = &entry["regions"][0];
        if let Some(region) = first.as_str().or(first["name"].as_str()) {
            self.0.entry("region_name".to_owned()).or_insert_with(|| region.to_owned());
        }
    }
}

/// Reads the first file of that name in OpenStack's folders. It is null if there is none.
fn read(stem: &str, named: Option<&str>) -> Result<Value, String> {
    let homes = [env::var_os("XDG_CONFIG_HOME").map(PathBuf::from), env::home_dir().map(|home| home.join(".config"))];
    let homes = homes.into_iter().flatten().map(|home| home.join("openstack"));
    let folders = [PathBuf::from(".")]
        .into_iter()
        .chain(homes)
        .chain(["/etc/xdg/openstack", "/etc/openstack"].map(PathBuf::from));
    let mut files =
        folders.flat_map(|folder| ["yaml", "yml", "json"].map(|kind| folder.join(format!("{stem}.{kind}"))));
    match named.map(PathBuf::from).or_else(|| files.find(|file| file.is_file())) {
        Some(file) => parse(&file),
        None => Ok(Value::Null),
    }
}

/// The error quotes nothing of the file, which holds passwords.
fn parse(file: &Path) -> Result<Value, String> {
    let parsed = Text::read(file).and_then(|text| text.meaning::<serde_json::Map<String, Value>>());
    parsed.map(Value::Object).map_err(|error| match error.line() {
        Some(line) => format!("{} is not valid at line {line}", file.display()),
        None => format!("{} cannot be read as a YAML mapping", file.display()),
    })
}
