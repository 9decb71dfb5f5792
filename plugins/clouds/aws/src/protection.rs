//! Protecting a group's instances from scale-in, and telling that protection from the user's.
//!
//! The group's tags record which protection is whose. They are written before any instance is protected, and deleted
//! after the last is unprotected, so every description of the group, however old, is read correctly.

use std::collections::BTreeSet;

use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::State;

use crate::api::Api;
use crate::asg::{Asg, Member};
use crate::checkpoint;

/// Says that noderoll has set the group's protection of new instances, and that of every instance not in `USER_TAGS`.
const MARKER_TAG: &str = "noderoll.dev/scale-in-protection";
/// The prefix of numbered tags that list the instances which the user had protected.
const USER_TAGS: &str = "noderoll.dev/user-protected-";
/// A tag's value has up to 256 characters, and an instance ID up to 19.
const IDS_PER_TAG: usize = 12;
const IDS_PER_CALL: usize = 50;

pub type InstanceIds = BTreeSet<String>;

/// Whether a tag with this key exists only during a hold.
pub fn is_temporary_tag(key: &str) -> bool {
    key == MARKER_TAG || key == checkpoint::TAG || key.starts_with(USER_TAGS)
}

pub fn is_marked(group: &Asg) -> bool {
    group.tag(MARKER_TAG).is_some()
}

/// Whether the user has made the group protect all new instances.
pub fn is_users_default(group: &Asg) -> bool {
    group.new_instances_protected_from_scale_in && !is_marked(group)
}

/// Whether the user has protected this instance in particular. Protection is ignored if the user has it set on all new
/// instances, because it then says nothing about any one of them.
pub fn is_set_by_user(group: &Asg, member: &Member) -> bool {
    let is_users =
        if is_marked(group) { listed_ids(group).any(|id| id == member.id) } else { !is_users_default(group) };
    member.protected_from_scale_in && member.state() != State::Leaving && is_users
}

/// Whether a lower size would terminate no instance in service, now or later.
pub fn is_complete(group: &Asg) -> bool {
    let needs_protection = |member: &Member| matches!(member.state(), State::Starting | State::Running);
    group.new_instances_protected_from_scale_in
        && group.instances.iter().all(|member| member.protected_from_scale_in || !needs_protection(member))
}

fn listed_ids(group: &Asg) -> impl Iterator<Item = &str> {
    group.tags.iter().filter(|tag| tag.key.starts_with(USER_TAGS)).flat_map(|tag| tag.value.split_whitespace())
}

/// The protection that noderoll has added to a group, or is about to add.
pub struct Protection<'a> {
    api: Api<'a>,
    group: &'a Asg,
    /// The instances that the user has protected, which are left as they are.
    pub users: InstanceIds,
}

impl<'a> Protection<'a> {
    /// Returns the protection that noderoll has added, if any. `remembered` is the hold's copy of `users`, which counts
    /// if someone has removed the tags.
    pub fn added(api: Api<'a>, group: &'a Asg, remembered: Option<&InstanceIds>) -> Option<Self> {
        if is_marked(group) {
            return Some(Self::except(api, group, |member| is_set_by_user(group, member)));
        }
        remembered.map(|users| Self::except(api, group, |member| users.contains(&member.id)))
    }

    /// Like `added`, but also for a group that has none yet. Returns `None` if the group needs none.
    pub fn wanted(api: Api<'a>, group: &'a Asg, remembered: Option<&InstanceIds>) -> Option<Self> {
        let first = || (!is_users_default(group)).then(|| Self::except(api, group, |_| true));
        Self::added(api, group, remembered).or_else(first)
    }

    fn except(api: Api<'a>, group: &'a Asg, is_users: impl Fn(&Member) -> bool) -> Self {
        let users = group.instances.iter().filter(|member| member.protected_from_scale_in && is_users(member));
        Self { api, group, users: users.map(|member| member.id.clone()).collect() }
    }

    /// Writes whatever the description lacks, and returns whether there was anything. It leaves out pending instances,
    /// whose protection AWS does not allow to be changed.
    pub fn add(&self) -> Result<bool> {
        let group = self.group;
        let lacks_tags =
            !is_marked(group) || listed_ids(group).map(String::from).collect::<InstanceIds>() != self.users;
        if lacks_tags {
            self.api.set_tags(&group.name, self.tags()).map_err(with_remedy)?;
        }
        let unprotected =
            group.instances.iter().filter(|it| it.state() == State::Running && !it.protected_from_scale_in);
        let unprotected: Vec<_> = unprotected.collect();
        self.set_on_instances(&unprotected, true)?;
        if !group.new_instances_protected_from_scale_in {
            self.set_on_new_instances(true)?;
        }
        Ok(lacks_tags || !unprotected.is_empty() || !group.new_instances_protected_from_scale_in)
    }

    pub fn remove_from_new_instances(&self) -> Result<()> {
        if self.group.new_instances_protected_from_scale_in { self.set_on_new_instances(false) } else { Ok(()) }
    }

    /// Unprotects the instances that noderoll has protected. If some remain, it returns why.
    pub fn remove_from_instances(&self) -> Result<Option<String>> {
        let is_ours = |it: &&Member| it.protected_from_scale_in && !self.users.contains(&it.id);
        let ours = self.group.instances.iter().filter(is_ours).filter(|member| member.state() != State::Leaving);
        let (settable, others): (Vec<_>, Vec<_>) =
            ours.partition(|member| matches!(member.state(), State::Running | State::Stopped));
        let refusal = self.set_on_instances(&settable, false)?;
        let explain = |it: &&Member| format!("{} cannot be unprotected in the state {}", it.id, it.lifecycle_state);
        Ok(refusal.or(others.first().map(explain)))
    }

    /// Returns the marker and the list of `users`. Tags of an earlier, longer list are emptied.
    fn tags(&self) -> Vec<(String, String)> {
        let ids: Vec<_> = self.users.iter().map(String::as_str).collect();
        let mut values: Vec<_> = ids.chunks(IDS_PER_TAG).map(|ids| ids.join(" ")).collect();
        let existing = self.group.tags.iter().filter(|tag| tag.key.starts_with(USER_TAGS)).count();
        values.resize(values.len().max(existing), String::new());
        let list = (1..).zip(values).map(|(n, value)| (format!("{USER_TAGS}{n}"), value));
        list.chain([(MARKER_TAG.to_owned(), "true".to_owned())]).collect()
    }

    /// Returns AWS's message if it refuses a call, as it does if one of the instances has left since it was read.
    fn set_on_instances(&self, members: &[&Member], protected: bool) -> Result<Option<String>> {
        let mut refusal = None;
        for members in members.chunks(IDS_PER_CALL) {
            let call = self.api.on_group("SetInstanceProtection", &self.group.name);
            let call = call.with_each("InstanceIds.member", members.iter().map(|member| &member.id));
            let written = call.with("ProtectedFromScaleIn", protected).write_tolerating("ValidationError");
            refusal = refusal.or(written.map_err(with_remedy)?);
        }
        Ok(refusal)
    }

    fn set_on_new_instances(&self, protected: bool) -> Result<()> {
        let update = self.api.on_group("UpdateAutoScalingGroup", &self.group.name);
        update.with("NewInstancesProtectedFromScaleIn", protected).write()
    }
}

/// Adds the remedy to an error of one of the calls that protection takes.
pub fn with_remedy(error: Error) -> Error {
    match error.kind {
        ErrorKind::Denied => {
            let actions =
                "autoscaling:CreateOrUpdateTags, autoscaling:DeleteTags and autoscaling:SetInstanceProtection";
            Error::new(ErrorKind::Denied, format!("{error}; to protect instances from scale-in, allow {actions}"))
        }
        ErrorKind::NoCapacity => Error::failed(format!(
            "{error}; remove some of the group's tags: noderoll needs two, and one for every {IDS_PER_TAG} instances \
             that you have protected"
        )),
        _ => error,
    }
}

/// Whether IAM or the limit on tags has stopped a call.
pub fn is_not_permitted(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Denied | ErrorKind::Failed)
}
