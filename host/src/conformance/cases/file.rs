//! The format of a `PluginTest` file.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::answer::Answer;
use crate::{
    model::{Activity, HookPoint, InstanceContext, PoolContext, Timestamp},
    spec::{ApiVersion, Endpoint},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Document {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: Kind,
    /// A built-in's name, or a source.
    pub plugin: String,
    pub config: Option<Value>,
    /// The real endpoints, for `--record`.
    #[serde(default)]
    pub endpoints: BTreeMap<String, Endpoint>,
    pub cases: Vec<Case>,
}

#[derive(Deserialize)]
enum Kind {
    PluginTest,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Case {
    pub name: String,
    pub config: Option<Value>,
    #[serde(default)]
    pub objects: Vec<PathBuf>,
    pub node: Option<String>,
    #[serde(default)]
    pub in_flight: Vec<String>,
    #[serde(default)]
    pub activity: Activity,
    pub now: Option<Timestamp>,
    pub pool: Option<PoolContext>,
    pub instance: Option<InstanceContext>,
    pub event: Option<HookPoint>,
    pub message: Option<String>,
    #[serde(default)]
    pub replies: Vec<Reply>,
    pub expect: Expect,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    pub endpoint: String,
    /// A rule, as in a grant, and after a `?` the parameters that the request must have.
    pub request: String,
    pub status: Option<u16>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// How many requests it answers. Then the next reply that matches does.
    pub times: Option<u32>,
    /// Text is sent as it is, and anything else as JSON.
    #[serde(default)]
    pub body: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Expect {
    pub rank: Option<Answer>,
    pub admit: Option<Answer>,
    pub rule: Option<Rulings>,
    pub check: Option<Answer>,
    pub on_event: Option<Answer>,
    pub requests: Option<Vec<String>>,
}

/// The expected ruling for each pod, by `NAMESPACE/NAME`.
pub type Rulings = BTreeMap<String, Answer>;
