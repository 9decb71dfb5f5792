//! The operator's own configuration: the settings that a `Rollout` resource is not allowed to choose for itself.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::Value;

use super::{ApiVersion, Endpoint, PluginSource, Spec, SpecError, Text, Trust, scalar::or_default, validate};

#[derive(Debug, Default)]
pub struct OperatorConfig {
    /// The directory that relative paths resolve against, including those in a `Rollout` resource.
    pub dir: PathBuf,
    /// The endpoints and plugins that all `Rollout` resources share. No other field of this `Spec` is set.
    pub shared: Spec,
    pub allow: Vec<Allowance>,
    pub trust: Trust,
}

/// The values that a `Rollout` resource may set for one privileged field of a plugin's config.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Allowance {
    plugin: String,
    field: String,
    #[serde(default)]
    values: Vec<Value>,
    #[serde(default)]
    any_value: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: Kind,
    #[serde(default, deserialize_with = "or_default")]
    spec: Powers,
}

#[derive(Deserialize)]
enum Kind {
    OperatorConfig,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Powers {
    #[serde(deserialize_with = "or_default")]
    endpoints: BTreeMap<String, Endpoint>,
    #[serde(deserialize_with = "or_default")]
    plugins: BTreeMap<String, PluginSource>,
    #[serde(deserialize_with = "or_default")]
    allow: Vec<Allowance>,
    #[serde(deserialize_with = "or_default")]
    trust: Trust,
}

impl OperatorConfig {
    pub fn read(path: &Path) -> Result<Self, SpecError> {
        Self::new(Text::read(path)?)
    }

    pub fn new(text: Text) -> Result<Self, SpecError> {
        let Powers { endpoints, plugins, allow, mut trust } = text.meaning::<Document>()?.spec;
        let mut shared = Spec { endpoints, plugins, ..Spec::default() };
        validate::access(&shared).map_err(|problem| text.locate(problem))?;
        shared.resolve_paths(&text.dir);
        trust.signed_by.iter_mut().for_each(|signer| signer.resolve_paths(&text.dir));
        validate::trust(&shared, &trust).map_err(|problem| text.locate(problem))?;
        Ok(Self { dir: text.dir, shared, allow, trust })
    }

    pub fn allows(&self, plugin: &str, field: &str, value: &Value) -> bool {
        let mut about_it = self.allow.iter().filter(|it| it.plugin == plugin && it.field == field);
        about_it.any(|it| it.any_value || it.values.contains(value))
    }
}
