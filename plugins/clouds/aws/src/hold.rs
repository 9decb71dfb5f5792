//! Holding a group for a rollout: switching its automation off, widening the size bounds, and protecting the instances.

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Bounds, Hold, Settings};
use serde::{Deserialize, Serialize};

use crate::api::Api;
use crate::asg::Asg;
use crate::automation::{Automation, REBALANCE};
use crate::checkpoint;
use crate::fields::Fields;
use crate::protection::{self, InstanceIds, Protection};

/// How many instance IDs fit in a memo, beside its other fields.
const MAX_IDS_IN_MEMO: usize = 140;

/// The memo of a hold. Release 0.1 stored only the fields of `hold`.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Undo {
    #[serde(flatten)]
    pub hold: Hold,
    /// Whether the hold may have tagged and protected the group.
    #[serde(default)]
    pub protects: bool,
    /// The instances that the user had protected, if they fit. The group's tags list them too, but a tool such as
    /// Terraform removes tags that it does not know.
    pub user_protected: Option<InstanceIds>,
    #[serde(default)]
    pub switched_off: Automation,
}

impl Undo {
    pub fn read(memo: &Memo) -> Result<Self> {
        let mut undo: Self = memo.read()?.unwrap_or_default();
        // This is how release 0.1 stored the one process that it suspended.
        undo.switched_off.processes.extend(undo.hold.has_stopped_automation().then(|| REBALANCE.to_owned()));
        Ok(undo)
    }
}

/// Holds the group. Its instances are protected from scale-in, so that a scheduled action or a tool that resets the size
/// terminates none undrained. Unless the host has asked for that protection, the hold goes on without it if it is denied.
pub fn hold(api: Api<'_>, name: &str, room: Bounds, op: &Operation) -> Result<Progress> {
    let (group, undo) = (api.existing_group(name)?, Undo::read(&op.memo)?);
    let holding = Holding { api, room, undo, op };
    if !holding.undo.protects && protection::is_users_default(&group) {
        return holding.apply(&group, None);
    }
    if !holding.undo.protects {
        let undo = Undo { protects: true, ..holding.undo };
        return Progress::remember(&undo, format!("protecting the instances of {name}"));
    }
    match holding.apply_with_protection(group) {
        Err(error) if !op.protect && protection::is_not_permitted(&error) => {
            let progress = holding.apply(&api.existing_group(name)?, None)?;
            if progress == Progress::Done {
                log::warn(format!("a scale-in of {name} during the rollout would terminate nodes undrained: {error}"));
            }
            Ok(progress)
        }
        progress => progress,
    }
}

struct Holding<'a> {
    api: Api<'a>,
    room: Bounds,
    undo: Undo,
    op: &'a Operation,
}

impl Holding<'_> {
    fn apply_with_protection(&self, latest: Asg) -> Result<Progress> {
        let (api, name) = (self.api, latest.name.clone());
        // An old description could lack protection that the user has set, or show some that a release has removed.
        match checkpoint::read(api, &name, &self.op.id, Some(latest)).map_err(protection::with_remedy)? {
            Some(group) => self.apply(&group, Protection::wanted(api, &group, self.undo.user_protected.as_ref())),
            None => Ok(checkpoint::wait(&name).into()),
        }
    }

    fn apply(&self, group: &Asg, protection: Option<Protection<'_>>) -> Result<Progress> {
        let (name, now, automation, undo) = (&group.name, settings(group), Automation::of(group), &self.undo);
        let held = now.held(undo.hold.widest(self.room));
        let needed = Undo {
            hold: undo.hold.extended(now, held).unwrap_or_else(|| undo.hold.clone()),
            protects: undo.protects,
            user_protected: match &protection {
                Some(protection) => Some(protection.users.clone()).filter(|ids| ids.len() <= MAX_IDS_IN_MEMO),
                None => undo.user_protected.clone(),
            },
            switched_off: undo.switched_off.with(&automation),
        };
        if needed != *undo {
            return Progress::remember(&needed, format!("holding {name}"));
        }
        let has_written = protection.as_ref().map(Protection::add).transpose()?;
        // Before the bounds, since a larger maximum also makes a warm pool larger.
        automation.switch_off(self.api, name)?;
        change_bounds(self.api, group, held)?;
        let wait = match has_written.filter(|_| self.op.protect) {
            // Only a description that shows the protection of new instances lists all that were launched without it.
            Some(true) => Some(checkpoint::wait(name)),
            Some(false) if !protection::is_complete(group) => {
                Some(Wait::seconds(2, format!("{name} has pending instances, which can be protected once in service")))
            }
            _ => undo.switched_off.warm_pool_wait(self.api, group)?,
        };
        Ok(wait.map_or(Progress::Done, Progress::from))
    }
}

/// The settings that a group would have without its hold.
pub struct Unheld {
    pub max: u32,
    pub suspended: Vec<String>,
    pub protects_new_instances: bool,
    /// The parameters that differ from the group's description.
    pub others: Fields,
}

pub fn settings_before_hold(group: &Asg, undo: &Memo) -> Result<Unheld> {
    let undo = Undo::read(undo)?;
    // Only the maximum matters here. Pass a minimum that no hold has set and a size of 0, so that `released` neither
    // clamps a bound nor logs a warning.
    let before = undo.hold.released(&group.name, Settings { min: u32::MAX, ..settings(group) }, 0);
    let suspended = group.suspended().filter(|process| !undo.switched_off.processes.contains(*process));
    Ok(Unheld {
        max: before.max,
        suspended: suspended.map(String::from).collect(),
        protects_new_instances: protection::is_users_default(group) && undo.user_protected.is_none(),
        others: undo.switched_off.settings_to_restore(group),
    })
}

/// Returns the group's bounds. Its automation is in [`Automation`].
pub fn settings(group: &Asg) -> Settings {
    Settings { min: group.min_size, max: group.max_size, automation: false }
}

/// Writes the bounds in which `to` differs from the group.
pub fn change_bounds(api: Api<'_>, group: &Asg, to: Settings) -> Result<()> {
    let bounds = [("MinSize", group.min_size, to.min), ("MaxSize", group.max_size, to.max)];
    let changed: Vec<_> = bounds.into_iter().filter(|(_, from, to)| from != to).collect();
    if changed.is_empty() {
        return Ok(());
    }
    let update = api.on_group("UpdateAutoScalingGroup", &group.name);
    changed.into_iter().fold(update, |update, (name, _, to)| update.with(name, to)).write()
}
