//! Planning every cluster of a fleet, wave by wave, so that the first wave is the one that pins an alias.

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::json;

use super::{
    clusters::{Cluster, Clusters, Stored},
    loader::{Loader, Purpose},
};
use crate::{
    cli::{
        exit::{Code, Exit},
        setup::RolloutFlags,
        terminal::{self, PlanFormat},
        view::{
            self,
            fleet::{FleetPlan, PlannedWave},
        },
    },
    model::{Concern, FleetRollout, Plan, Timestamp, revision_of, some},
    planner::{
        Intent,
        fleet::{self, ClusterPlan, ClusterState, Concerns},
    },
    plugin::{Credentials, Pins},
    spec::Fleet,
};

/// How many clusters are planned at once. Each has its pods and nodes in memory for that long.
pub const PLANS_AT_ONCE: usize = 4;

pub struct Planned {
    /// The rollout that `apply` would go on with or begin.
    pub rollout: FleetRollout,
    pub plan: FleetPlan,
    /// By the clusters' positions. These are within `rollout`.
    pub states: Vec<ClusterState>,
    chosen: Option<Plan>,
}

pub struct Planner<'a> {
    pub clusters: &'a Clusters,
    pub stored: &'a Stored,
    pub loader: &'a Loader,
    /// No `apply` follows, so the hooks need no credentials and the cluster may be read-only.
    pub is_only_planned: bool,
    pub force: bool,
    pub retry: bool,
}

/// The plans of all clusters under one rollout.
struct Survey {
    rollout: FleetRollout,
    plans: Vec<ClusterPlan>,
    chosen: Option<Plan>,
}

pub async fn plan(fleet: Fleet, flags: &RolloutFlags, force: bool, retry: bool) -> Result<Planned, Exit> {
    let (loader, clusters) = (&Loader::new(flags)?, &Clusters::select(fleet, &flags.state)?);
    let stored = &clusters.read().await?;
    Planner { clusters, stored, loader, is_only_planned: true, force, retry }.plan().await
}

impl Planner<'_> {
    pub async fn plan(&self) -> Result<Planned, Exit> {
        let (fleet, previous) = (&self.clusters.fleet, self.stored.rollout.as_ref());
        let selection = revision_of(&fleet.contexts().collect());
        let (mut resumed, mut restart) = (None, None);
        if let Some(open) = self.stored.open_rollout() {
            self.refuse_missing_clusters(open, &selection)?;
            let survey = self.survey(open.clone()).await?;
            restart = fleet::restart_reason(open, &survey.plans, self.force);
            resumed = restart.is_none().then_some(survey);
        }
        let is_new = resumed.is_none();
        let Survey { rollout, mut plans, chosen } = match resumed {
            Some(survey) => survey,
            None => self.survey(fleet::begin(&fleet.name, previous, self.force, Timestamp::now())).await?,
        };
        let rollout = FleetRollout { selection, ..fleet::with_clusters(rollout, &plans) };
        let concerns = Concerns { rollout: &rollout, stored: previous, plans: &plans };
        let found = plans.iter().map(|plan| concerns.of(plan)).collect_vec();
        for (plan, found) in plans.iter_mut().zip(found) {
            plan.concerns = plan.concerns.drain(..).chain(found).sorted().collect();
        }
        let waves = fleet.waves.iter().enumerate().map(|(position, wave)| {
            PlannedWave::new(wave, plans.extract_if(.., |plan| plan.wave == position).collect())
        });
        let plan = FleetPlan {
            time: Timestamp::now(),
            fleet: fleet.name.clone(),
            resumes: (!is_new).then_some(rollout.began),
            restarts_because: restart.map(|reason| reason.to_string()),
            pins: rollout.pins.clone(),
            waves: waves.collect(),
        };
        let states = self.clusters.all.iter().map(|cluster| self.state(cluster, &rollout)).collect();
        Ok(Planned { rollout, plan, states, chosen })
    }

    fn refuse_missing_clusters(&self, open: &FleetRollout, selection: &str) -> Result<(), Exit> {
        let present = self.clusters.all.iter().map(|it| (it.id(), it.name.as_str())).collect_vec();
        let missing = fleet::missing_clusters(open, selection, &present);
        if missing.is_empty() {
            return Ok(());
        }
        let message =
            format!("the rollout that is under way includes {}, and this kubeconfig does not", some(&missing));
        Err(Exit::new(Code::BadInput, message)
            .advise("add the context; if the cluster is gone for good, run `noderoll abort -f FILE` and apply again"))
    }

    fn state(&self, cluster: &Cluster, rollout: &FleetRollout) -> ClusterState {
        self.stored.state(cluster).cloned().unwrap_or_default().within(Some(rollout))
    }

    /// The first cluster of each wave goes alone, so that it is always the same one that pins an alias.
    async fn survey(&self, rollout: FleetRollout) -> Result<Survey, Exit> {
        let _spinner = view::spinner("planning the clusters");
        let (pins, mut plans, mut chosen) = (Pins::new(rollout.pins.clone()), Vec::new(), None);
        let waves = self.clusters.all.chunk_by(|a, b| a.wave == b.wave);
        for batch in waves.flat_map(|wave| [&wave[..1], &wave[1..]]) {
            let planning = stream::iter(batch).map(|it| self.plan_cluster(it, &rollout, pins.for_another_cluster()));
            let planned: Vec<_> = planning.buffered(PLANS_AT_ONCE).try_collect().await?;
            for (plan, whole) in planned {
                plans.push(plan);
                chosen = chosen.or(whole);
            }
        }
        Ok(Survey { rollout: FleetRollout { pins: pins.all(), ..rollout }, plans, chosen })
    }

    /// Returns the whole plan too for the cluster that `--context` names. Only bad input ends the fleet's plan.
    async fn plan_cluster(
        &self,
        cluster: &Cluster,
        rollout: &FleetRollout,
        pins: Pins,
    ) -> Result<(ClusterPlan, Option<Plan>), Exit> {
        let (state, is_chosen) = (self.state(cluster, rollout), self.clusters.chosen == Some(cluster.position));
        let (is_rolled, is_only_planned) = (state.stage.is_rolled(), self.is_only_planned);
        let credentials = if is_only_planned { Credentials::ExceptHooks } else { Credentials::All };
        let planning = async {
            if let Err(why) = &self.stored.clusters[cluster.position] {
                return Err(Exit::new(Code::Failed, why));
            }
            let intent =
                Intent { force: state.needs_force(rollout), retry: self.retry, is_only_planned, ..Intent::default() };
            let purpose = Purpose { credentials, pins: pins.clone(), is_rolled };
            let mut plan = self.loader.set_up(cluster, intent, purpose).await?.plan(true).await?;
            plan.concerns.extend(cluster.connect().await?.is_operated.then(|| {
                Concern::blocker("operated", "the operator runs this rollout, and would not wait for its wave")
                    .remedy("delete the Rollout resource, or leave the cluster to the operator")
            }));
            Ok(plan)
        };
        let (plan, whole) = match planning.await {
            Ok(plan) => (ClusterPlan::of(&plan, &cluster.file.rollout, is_rolled), is_chosen.then_some(plan)),
            Err(exit) if exit.code() == Code::BadInput || is_chosen => return Err(exit.in_cluster(&cluster.name)),
            Err(exit) => {
                let code = if self.stored.state(cluster).is_none() { "unreachable" } else { "not-planned" };
                let concerns = vec![Concern::blocker(code, exit.message_with_remedies())];
                (ClusterPlan { concerns, ..ClusterPlan::default() }, None)
            }
        };
        let (name, id, is_changed) = (cluster.name.clone(), cluster.id().to_owned(), state.is_changed(rollout));
        Ok((
            ClusterPlan { name, id, is_changed, wave: cluster.wave, stage: state.stage, pins: pins.used(), ..plan },
            whole,
        ))
    }
}

impl Planned {
    pub fn chosen_cluster(&self) -> Option<&Plan> {
        self.chosen.as_ref()
    }

    /// A rollout that is under way has work until its last wave has passed.
    pub fn has_work(&self) -> bool {
        self.plan.resumes.is_some() || self.plan.clusters().any(|cluster| cluster.has_work)
    }

    pub fn show(&self, format: PlanFormat) {
        match format {
            PlanFormat::Text => terminal::print(&self.plan.to_text()),
            PlanFormat::Markdown => terminal::print(&self.plan.to_markdown()),
            PlanFormat::Json => terminal::print_json(&json!(self.plan)),
        }
    }

    pub fn refuse_if_blocked(&self) -> Result<(), Exit> {
        let blocked = self.plan.clusters().filter(|it| it.is_blocked()).map(|it| &it.name).collect_vec();
        if blocked.is_empty() {
            return Ok(());
        }
        Err(Exit::new(Code::Failed, format!("the fleet is blocked by cluster {}; nothing was changed", some(&blocked))))
    }
}
