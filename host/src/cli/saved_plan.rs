//! What `plan --out` writes, and how `apply --plan` tells that it still holds.
//!
//! It has digests in place of the file and the targets, since those may hold secrets.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    exit::{Code, Exit},
    run::ExpectedPlan,
    setup::Setup,
};
use crate::{
    model::{Ending, GroupId, InstanceId, Plan, PoolName, PoolPlan, Timestamp, some},
    planner::Intent,
    plugin::digest_of,
    spec::File,
};

const KIND: &str = "noderoll.dev/plan/1";
const MAX_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedPlan {
    kind: String,
    time: Timestamp,
    rollout: String,
    cluster_id: String,
    /// The rollout file's path as it was given, and a digest of its name and its `spec`.
    file: PathBuf,
    file_digest: String,
    plugins: BTreeMap<String, String>,
    only_pools: Vec<String>,
    force: bool,
    retry: bool,
    pools: BTreeMap<PoolName, Work>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Work {
    /// Its target's revision, or else its groups' templates.
    revisions: BTreeSet<String>,
    rolls_back: bool,
    instances: BTreeSet<InstanceId>,
    changes: BTreeSet<String>,
    /// A target may set only a part of a template, so the groups' own templates count too.
    templates: BTreeMap<GroupId, String>,
    /// When a run of it last ended. Nothing else shows that `--force` has updated its nodes in place.
    last_ended: Option<Timestamp>,
    #[serde(skip)]
    has_ended_up_to_date: bool,
}

impl SavedPlan {
    pub fn new(plan: &Plan, setup: &Setup, path: &Path, intent: &Intent) -> Self {
        Self {
            kind: KIND.to_owned(),
            time: plan.time,
            rollout: plan.rollout.clone(),
            cluster_id: setup.cluster_id.clone(),
            file: path.to_owned(),
            file_digest: digest(&setup.file),
            plugins: plugins_of(plan),
            only_pools: intent.pools.clone(),
            force: intent.force,
            retry: intent.retry,
            pools: plan.pools.iter().map(|pool| (pool.status.name.clone(), Work::of(pool))).collect(),
        }
    }

    pub fn write(&self, path: &Path) -> Result<(), Exit> {
        let written = serde_json::to_string_pretty(self).map_err(Into::into).and_then(|it| fs::write(path, it + "\n"));
        written.map_err(|error| Exit::new(Code::Failed, format!("cannot write {}: {error}", path.display())))
    }

    pub fn read(path: &Path) -> Result<Self, Exit> {
        let refuse = |why: String| {
            Exit::new(Code::BadInput, format!("cannot use the plan {}: {why}", path.display()))
                .advise("make one with `noderoll plan --out FILE`")
        };
        let mut bytes = Vec::new();
        let read = fs::File::open(path).and_then(|it| it.take(MAX_BYTES).read_to_end(&mut bytes));
        read.map_err(|error| refuse(error.to_string()))?;
        let plan: Self =
            serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|it| refuse(it.to_string()))?;
        if plan.kind == KIND { Ok(plan) } else { Err(refuse("another release of noderoll has made it".to_owned())) }
    }

    pub fn file(&self) -> Result<PathBuf, Exit> {
        let missing = || {
            Exit::new(Code::BadInput, format!("the plan was made from `{}`, which is not here", self.file.display()))
                .advise("name the rollout file with -f")
        };
        Some(self.file.clone()).filter(|path| path.is_file()).ok_or_else(missing)
    }

    pub fn intent(&self) -> Intent {
        Intent { pools: self.only_pools.clone(), force: self.force, retry: self.retry, ..Intent::default() }
    }

    /// This comes first, so that a changed file runs none of its commands.
    pub fn check_file(&self, file: &File) -> Result<(), Exit> {
        self.refuse((digest(file) != self.file_digest).then(|| "the rollout file has changed".to_owned()))
    }

    fn refuse(&self, change: Option<String>) -> Result<(), Exit> {
        let stale = |change| {
            Exit::new(Code::Failed, format!("the plan of {:.0} is stale: {change}; nothing was changed", self.time))
                .advise("make and review a new plan")
        };
        change.map(stale).map_or(Ok(()), Err)
    }
}

impl ExpectedPlan for SavedPlan {
    /// A rollout that is under way may have done a part of the plan, so that `apply --plan` can go on after an
    /// interruption or `--max-duration`.
    fn check(&self, now: &Plan, setup: &Setup) -> Result<(), Exit> {
        let plugins = plugins_of(now);
        let changed_plugin = || self.plugins.iter().find(|(name, digest)| plugins.get(*name) != Some(digest));
        let has_stopped_since = |pool: &PoolPlan| {
            let saved = self.pools.get(&pool.status.name).and_then(|it| it.last_ended);
            pool.last_result.as_ref().is_some_and(|it| it.ending == Ending::Stopped && Some(it.at) != saved)
        };
        let is_under_way = now.is_unfinished() || now.pools.iter().any(has_stopped_since);
        let changed_pool = || {
            let present: BTreeMap<_, _> = now.pools.iter().map(|it| (&it.status.name, Work::of(it))).collect();
            let (none, mut names) = (Work::default(), self.pools.keys().chain(present.keys().copied()).unique());
            names.find_map(|name| {
                let (saved, present) = (self.pools.get(name).unwrap_or(&none), present.get(name).unwrap_or(&none));
                Some(format!("in pool {name}, {}", saved.difference(present, is_under_way, self.force)?))
            })
        };
        self.refuse(
            (setup.cluster_id != self.cluster_id)
                .then(|| format!("it was made for another cluster than {}", now.cluster))
                .or_else(|| changed_plugin().map(|(name, _)| format!("the plugin `{name}` has changed")))
                .or_else(changed_pool),
        )
    }
}

impl Work {
    fn of(pool: &PoolPlan) -> Self {
        Self {
            revisions: pool.revisions.clone(),
            rolls_back: pool.rolls_back,
            instances: pool.order.iter().map(|node| node.instance.clone()).collect(),
            changes: pool.status.changes.iter().map(ToString::to_string).collect(),
            templates: pool.status.groups.iter().map(|group| (group.id.clone(), group.template.clone())).collect(),
            last_ended: pool.last_result.as_ref().map(|result| result.at),
            has_ended_up_to_date: pool.last_result.as_ref().is_some_and(|result| result.ending == Ending::UpToDate),
        }
    }

    fn difference(&self, now: &Self, is_under_way: bool, is_forced: bool) -> Option<String> {
        let lacking = |from: &Self, other: &Self| from.instances.difference(&other.instances).cloned().collect_vec();
        let (more, fewer) = (lacking(now, self), lacking(self, now));
        let names = |work: &Self| work.revisions.iter().join(", ");
        let has_work = !now.instances.is_empty() || !now.changes.is_empty();
        let moved = now.templates.iter().find(|(group, it)| self.templates.get(*group).is_some_and(|old| old != *it));
        let may_have_moved_it = is_under_way && !self.changes.is_empty();
        // A job that is retried after the rollout's end has nothing to do, and must not fail. Having no work does not
        // prove that end, since the nodes may have been skipped or have left the pool.
        let has_been_rolled = now.has_ended_up_to_date && now.last_ended != self.last_ended;
        let is_at_the_target = now.templates.is_empty() || self.revisions.is_subset(&now.revisions);
        let is_carried_out = has_been_rolled && !has_work && is_at_the_target;
        Some(if now.rolls_back != self.rolls_back {
            "a rollback has begun or ended".to_owned()
        } else if has_work && !now.revisions.is_subset(&self.revisions) {
            format!("the target was {} and is now {}", names(self), names(now))
        } else if !more.is_empty() {
            format!("{} would be rolled too", some(&more))
        } else if let Some((group, template)) = moved.filter(|_| has_work && !may_have_moved_it) {
            format!("group {group} now launches {template}")
        } else if is_under_way || is_carried_out {
            return None;
        } else if !fewer.is_empty() {
            format!("{} would no longer be rolled", some(&fewer))
        } else if is_forced && now.last_ended != self.last_ended {
            "a rollout has ended since".to_owned()
        } else if let Some(change) = now.changes.difference(&self.changes).next() {
            format!("it would also {change}")
        } else {
            format!("it would no longer {}", self.changes.difference(&now.changes).next()?)
        })
    }
}

fn digest(file: &File) -> String {
    digest_of(format!("{} {}", file.rollout.metadata.name, file.text.spec()).as_bytes())
}

fn plugins_of(plan: &Plan) -> BTreeMap<String, String> {
    plan.plugins.iter().map(|access| (access.plugin.clone(), access.digest.clone())).collect()
}
