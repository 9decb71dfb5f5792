//! A managed instance: a VM, or a name whose VM the group has not created yet.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::State;
use serde::Deserialize;
use serde_json::Value;

use crate::api::{self, Cause, Causes, name_in};
use crate::flexibility;
use crate::location::Address;
use crate::mig::Version;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub name: String,
    /// The VM's URL, which is absent until a zone has been chosen.
    pub instance: Option<String>,
    /// The VM's numeric ID, which is absent while there is no VM.
    id: Option<String>,
    current_action: String,
    instance_status: Option<String>,
    target_status: Option<String>,
    #[serde(default)]
    pub version: Version,
    #[serde(default)]
    last_attempt: LastAttempt,
    #[serde(default)]
    pub preserved_state_from_config: Value,
    #[serde(default)]
    pub properties_from_flexibility_policy: flexibility::Properties,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LastAttempt {
    errors: Causes,
}

impl Member {
    pub fn all_in(group: &Address) -> Result<Vec<Self>> {
        let mut members: Vec<Self> = api::list(&group.request("POST", "listManagedInstances"), "managedInstances")?;
        // Remove duplicates, because pages may shift while they are read.
        members.sort_by(|a, b| (&a.name, &a.instance).cmp(&(&b.name, &b.instance)));
        members.dedup_by(|a, b| (&a.name, &a.instance) == (&b.name, &b.instance));
        Ok(members)
    }

    /// Returns the instance ID that the host uses for the member's VM, if it has one. The ID includes the numeric ID,
    /// because a repair creates a new VM under the same name.
    ///
    /// A launch that keeps failing may briefly have a VM on each attempt. Such a VM is ignored.
    pub fn vm(&self) -> Option<String> {
        let is_failing = self.is_being_created() && self.last_error().is_some() && !self.has_booted();
        self.id.as_ref().filter(|id| !id.is_empty() && !is_failing).map(|id| format!("{}:{id}", self.name))
    }

    /// Whether the member's VM has been created for good. Until it boots, the attempt can still fail, and the next one
    /// has another numeric ID.
    pub fn is_launched(&self) -> bool {
        self.vm().is_some() && (self.has_booted() || !self.is_being_created())
    }

    pub fn zone(&self) -> Option<&str> {
        name_in(self.instance.as_ref()?, "zones")
    }

    pub fn provider_id(&self) -> Option<String> {
        Some(format!("gce://{}/{}/{}", name_in(self.instance.as_ref()?, "projects")?, self.zone()?, self.name))
    }

    pub fn last_error(&self) -> Option<&Cause> {
        self.last_attempt.errors.errors.first()
    }

    pub fn is_leaving(&self) -> bool {
        matches!(self.current_action.as_str(), "DELETING" | "ABANDONING")
            || matches!(self.target_status.as_deref(), Some("DELETED" | "ABANDONED"))
    }

    pub fn state(&self) -> State {
        match (self.current_action.as_str(), self.instance_status.as_deref().unwrap_or_default()) {
            _ if self.is_leaving() => State::Leaving,
            _ if self.is_being_created() => State::Starting,
            ("NONE", "RUNNING") => State::Running,
            ("VERIFYING" | "STARTING" | "RESUMING", _) | ("NONE", "PENDING" | "PROVISIONING" | "STAGING") => {
                State::Starting
            }
            ("NONE", "REPAIRING") => State::Updating,
            ("NONE" | "STOPPING" | "SUSPENDING", _) => State::Stopped,
            _ => State::Updating,
        }
    }

    pub fn is_being_created(&self) -> bool {
        self.current_action.starts_with("CREATING")
    }

    fn has_booted(&self) -> bool {
        self.instance_status.as_deref() == Some("RUNNING")
    }
}
