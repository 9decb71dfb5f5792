//! A Kubernetes version in a target.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A Kubernetes version, such as `1.35` or `1.35.2`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(from = "Written")]
pub struct Version(String);

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a Kubernetes version, such as 1.35")]
enum Written {
    Text(String),
    /// YAML reads `1.30` as the number 1.3.
    Number(f64),
}

impl From<Written> for Version {
    fn from(written: Written) -> Self {
        match written {
            Written::Text(text) => Self::new(&text),
            Written::Number(number) => Self(format!("{number:.2}")),
        }
    }
}

impl Version {
    pub fn new(text: &str) -> Self {
        Self(text.trim().trim_start_matches('v').to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `found` is this version. One without a patch or a build number stands for any.
    pub fn admits(&self, found: &str) -> bool {
        found.strip_prefix(&self.0).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-']))
    }

    /// Whether `found` is this version, or a later patch of the same minor version, as after an automatic upgrade.
    pub fn is_reached_by(&self, found: &str) -> bool {
        let numbers = |text: &str| Vec::from_iter(text.split(['.', '-']).filter_map(|it| it.parse::<u32>().ok()));
        self.admits(found) || (self.minor() == Self::new(found).minor() && numbers(found) > numbers(&self.0))
    }

    /// The version to ask for in a new node pool. The service might take an alias for a patch above the control plane's.
    pub fn at_most<'a>(&'a self, control_plane: &'a str) -> &'a str {
        if self.admits(control_plane) { control_plane } else { &self.0 }
    }

    /// The major and the minor number, if it starts with them.
    pub fn minor(&self) -> Option<(u32, u32)> {
        let mut numbers = self.0.split(['.', '-']).map(str::parse);
        numbers.next()?.ok().zip(numbers.next()?.ok())
    }
}
