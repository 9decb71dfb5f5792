//! A provider in three functions, for a cloud of plain machines that has no groups with a size.
//!
//! Implement [`Cloud`], and export it with `export!(MyCloud: Provider)`. The SDK and the host see to the rest: the pool's
//! size, zones, which machines are outdated, repeating a request safely, failed creations, cancelling, and rollback.

mod growth;
mod listing;
mod name;
mod preflight;
mod removal;

use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::provider::{Finding, Group, Launch, LaunchProgress, Pool, Resolution};
pub use crate::provider::{NodeRef, State};
use crate::{Error, Memo, Needs, Operation, Plugin, Progress, Provider, Result, Usage, Wait, secret};

/// A cloud's machines. The struct is the pool's `config`, which says which machines are the pool's.
pub trait Cloud: DeserializeOwned + JsonSchema {
    /// The pool's `target`: what a machine is made from. Changing it replaces the machines, and changing the config does not.
    type Target: DeserializeOwned + Serialize + JsonSchema;

    /// Whether `list` can miss a machine when another is deleted meanwhile, as it can with numbered pages. The pool is
    /// then listed twice. Set it to `false` if there are no pages, or if each starts after an ID.
    const PAGES_SHIFT: bool = true;

    /// Validates the config, and declares the requests that the plugin will make.
    fn needs(&self, usage: &Usage) -> Result<Needs>;

    /// Returns every machine of the pool, in any state, and no other. Return an error rather than a part of them.
    fn list(&self) -> Result<Vec<Machine>>;

    /// Asks the cloud for one machine that `list` will find, and returns its ID without waiting for it to boot.
    ///
    /// It is called once for each machine. After a lost reply it is called again only if the name stays unlisted.
    fn create(&self, new: &NewMachine<Self::Target>) -> Result<Creation>;

    /// Deletes a machine that `list` has just returned. If that takes several steps, return a [`Wait`] to be called again.
    fn delete(&self, machine: &Machine) -> Result<Progress>;

    /// Replaces the target's aliases, such as an image's name, with what `list` reports. It is called once in a run.
    fn pin(&self, target: Self::Target) -> Result<Self::Target> {
        Ok(target)
    }

    /// Checks the set-up for `plan`, and before `apply` starts.
    fn preflight(&self, _target: &Self::Target) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }
}

/// A machine of the pool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Machine {
    /// An ID that the cloud never uses again.
    pub id: String,
    /// The name that it was created with.
    pub name: String,
    /// How to find its Node.
    pub node: NodeRef,
    /// Its zone, if `create` can choose one.
    pub zone: Option<String>,
    /// Its lifecycle state.
    pub state: State,
    /// The fields of the target that the cloud reports for it, such as `json!({"image": server.image})`.
    pub made_from: Value,
    /// Why it has [`State::Failed`], in the cloud's words.
    pub failure: Option<String>,
    /// Why the cloud would refuse to delete it now, such as a lock.
    pub blocked: Option<String>,
}

/// A machine to create.
#[non_exhaustive]
pub struct NewMachine<T> {
    /// A valid host name, which no other machine has.
    pub name: String,
    /// The zone to put it in. If there is none, the cloud may choose.
    pub zone: Option<String>,
    /// What to make it from.
    pub target: T,
    /// What the last step passed to [`Creation::remember`].
    pub memo: Memo,
}

/// The answer of [`Cloud::create`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Creation {
    /// The cloud has accepted the machine, which has this ID.
    Done(String),
    /// It takes another call. Use [`Creation::remember`].
    Pending(Wait, Memo),
}

impl Creation {
    /// For a creation in several steps: stores `memo`, of up to 1 KiB as JSON, and asks for another call.
    ///
    /// Do this before the first request. From then on `create` is called until it is done, also after a lost reply, so each
    /// step must look before it writes.
    pub fn remember(memo: &impl Serialize, wait: Wait) -> Result<Self> {
        Ok(Self::Pending(wait, Memo(Some(serde_json::to_string(memo)?))))
    }
}

impl<C: Cloud> Plugin for C {
    fn needs(&self, usage: &Usage) -> Result<Needs> {
        let target = serde_json::to_string(&usage.target::<C::Target>()?)?;
        if let Some(text) = secret::misspelt_in(&target) {
            let message =
                format!("{text} is no placeholder: a secret's name has only small letters, digits and hyphens");
            return Err(Error::invalid_pool("target", message));
        }
        Cloud::needs(self, usage)
    }

    fn target_schema() -> Option<Schema> {
        Some(schemars::schema_for!(C::Target))
    }
}

impl<C: Cloud> Provider for C {
    fn list_groups(&self, pool: &Pool) -> Result<Vec<Group>> {
        Ok(vec![listing::group(pool, listing::target(pool)?, listing::complete(self)?)])
    }

    fn preflight(&self, pool: &Pool) -> Result<Vec<Finding>> {
        let mut findings = Cloud::preflight(self, &listing::target(pool)?)?;
        let (target, machines) = (listing::target(pool)?, listing::machines(self)?);
        findings.extend(listing::not_compared(&target, &machines));
        findings.extend(preflight::no_machines(pool, &machines));
        findings.extend(preflight::missing_secret(pool, &target));
        Ok(findings)
    }

    fn resolve(&self, pool: &Pool) -> Result<Resolution> {
        let target = serde_json::to_value(self.pin(listing::target(pool)?)?)?;
        Ok(Resolution { identity: target.clone(), target })
    }

    fn template_of(&self, pool: &Pool, _: &str, instance: Option<&str>) -> Result<Option<Value>> {
        let target = listing::target(pool)?;
        let Some(id) = instance else { return Ok(Some(target)) };
        listing::target_of(&listing::find(listing::machines(self)?, id)?, target).map(Some)
    }

    fn launch(&self, pool: &Pool, request: &Launch, op: &Operation) -> Result<LaunchProgress> {
        growth::launch(self, pool, request, false, op)
    }

    fn cancel_launch(&self, pool: &Pool, request: &Launch, op: &Operation) -> Result<LaunchProgress> {
        growth::launch(self, pool, request, true, op)
    }

    fn resize(&self, pool: &Pool, _: &str, expected: u32, size: u32, op: &Operation) -> Result<Progress> {
        growth::resize(self, pool, expected, size, op)
    }

    fn remove_instance(&self, _: &Pool, _: &str, id: &str, shrink: bool, op: &Operation) -> Result<Progress> {
        removal::remove(self, id, shrink, op)
    }
}
