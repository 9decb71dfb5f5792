//! What all Kubernetes objects have in common.
//!
//! Nodes and pods keep the API's own shape, cut down to what noderoll and its plugins read. So they
//! are trimmed as they are parsed, and go to plugins as they are.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{Shared, Timestamp};

pub type Uid = String;
pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Meta {
    pub name: String,
    #[serde(skip_serializing_if = "Shared::is_default")]
    pub namespace: Shared<String>,
    pub uid: Uid,
    #[serde(skip_serializing)]
    pub resource_version: String,
    #[serde(skip_serializing_if = "Shared::is_default")]
    pub labels: Shared<Labels>,
    #[serde(skip_serializing_if = "Shared::is_default")]
    pub annotations: Shared<Labels>,
    #[serde(skip_serializing_if = "Shared::is_default")]
    pub owner_references: Shared<Vec<Owner>>,
    #[serde(skip_serializing_if = "Shared::is_default")]
    pub finalizers: Shared<Vec<String>>,
    pub creation_timestamp: Timestamp,
    /// When the grace period ends, not when it began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Owner {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: Uid,
    pub controller: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: Shared<String>,
    pub status: Shared<String>,
    #[serde(skip_serializing_if = "Shared::is_default")]
    pub reason: Shared<String>,
    #[serde(skip_serializing_if = "Shared::is_default")]
    pub message: Shared<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Timestamp>,
}

/// A reference to one object. The UID tells it from a later object of the same name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectRef {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    pub uid: Uid,
}

impl Meta {
    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    pub fn to_ref(&self) -> ObjectRef {
        ObjectRef { namespace: self.namespace.to_string(), name: self.name.clone(), uid: self.uid.clone() }
    }
}

impl Condition {
    pub fn status_of<'a>(conditions: &'a [Self], kind: &str) -> Option<&'a str> {
        let condition = conditions.iter().find(|condition| *condition.kind == kind)?;
        Some(&condition.status)
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}
