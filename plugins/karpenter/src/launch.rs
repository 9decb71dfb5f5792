//! Creating NodeClaims, and following each until Karpenter has launched its machine or given it up.
//!
//! The names follow from the operation's ID, so a repetition finds the claims of an earlier call.

use noderoll_in_place::CLUSTER;
use noderoll_sdk::prelude::*;
use noderoll_sdk::provider::{Launch, LaunchProgress, Launched, Pool};
use serde::{Deserialize, Serialize};

use crate::listing;
use crate::objects::{CLAIMS, Claim, NodePool, ZONE_LABEL};
use crate::spare::{self, Likeness, REPLACES};

/// So that the memo has room. The host asks for the rest afterwards.
const MAX_PER_LAUNCH: u32 = 12;
/// A claim's name ends up in a label.
const MAX_POOL_CHARS: usize = 48;
const PAUSE_AFTER_REFUSAL_SECONDS: u64 = 30;

/// The memo of a launch. It is stored before the first claim is created.
#[derive(Serialize, Deserialize)]
struct Spares(Vec<Spare>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spare {
    /// The claim that it is to be like.
    like: Option<String>,
    likeness: Likeness,
    /// Whether its claim has been seen to exist. If that is gone afterwards, Karpenter has found no machine for it.
    is_created: bool,
}

pub fn launch(node_pool: &NodePool, pool: &Pool, request: &Launch, op: &Operation) -> Result<LaunchProgress> {
    let Some(mut spares) = op.memo.read::<Spares>()? else {
        let spares = Spares::choose(node_pool, pool, request)?;
        return LaunchProgress::remember(&spares, Wait::seconds(0, format!("launching in {}", node_pool.name())));
    };
    match spares.advance(node_pool, request.zone.as_deref(), &op.id)? {
        Outcome::Waiting(wait) => LaunchProgress::remember(&spares, wait),
        Outcome::Done(launched) => Ok(LaunchProgress::Done(launched)),
    }
}

/// Deletes the claims that have no machine, and names the others.
pub fn cancel(node_pool: &str, op: &Operation) -> Result<LaunchProgress> {
    let (Spares(spares), mut launched) = (op.memo.read()?.unwrap_or(Spares(Vec::new())), Vec::new());
    for (index, spare) in spares.iter().enumerate() {
        match Claim::read(&spare.name(node_pool, &op.id, index))?.filter(|claim| !claim.is_deleting()) {
            Some(claim) if claim.is_launched() => launched.push(claim.metadata.name),
            Some(claim) => CLUSTER.delete(&Claim::path(claim.name()), &claim.metadata.uid)?,
            None => {}
        }
    }
    Ok(LaunchProgress::launched(launched))
}

/// The memo of a resize, which launches one claim after the other.
#[derive(Default, Serialize, Deserialize)]
struct Resize {
    added: u32,
    /// Counts the launches, each of which has names of its own.
    round: u32,
    spares: Option<Spares>,
}

pub fn resize(node_pool: &NodePool, pool: &Pool, expected: u32, size: u32, op: &Operation) -> Result<Progress> {
    let name = node_pool.name();
    let Some(mut resize) = op.memo.read::<Resize>()? else {
        let found = node_pool.claims()?.iter().filter(|it| it.is_launched() && !it.is_deleting()).count() as u32;
        if found != expected || size < found {
            return Err(Error::conflict(format!("{name} has {found} nodes, and cannot go from {expected} to {size}")));
        }
        return Progress::remember(&Resize::default(), format!("growing {name}"));
    };
    let Some(mut spares) = resize.spares.take() else {
        if resize.added >= size.saturating_sub(expected) {
            return Ok(Progress::Done);
        }
        let spares = Some(Spares::choose(node_pool, pool, &Launch::new(name, 1, None))?);
        return Progress::remember(&Resize { spares, round: resize.round + 1, ..resize }, format!("growing {name}"));
    };
    match spares.advance(node_pool, None, &format!("{:x}{}", resize.round, op.id))? {
        Outcome::Waiting(wait) => wait.remembering(&Resize { spares: Some(spares), ..resize }),
        Outcome::Done(Launched { shortfall: None, .. }) => {
            Progress::remember(&Resize { added: resize.added + 1, ..resize }, format!("growing {name}"))
        }
        Outcome::Done(Launched { shortfall: Some(error), .. }) if resize.added == 0 => Err(error),
        // To fail now, it would have to delete nodes that may have pods already.
        Outcome::Done(Launched { shortfall: Some(error), .. }) => {
            Wait::seconds(PAUSE_AFTER_REFUSAL_SECONDS, error.message).remembering(&resize)
        }
    }
}

enum Outcome {
    Waiting(Wait),
    Done(Launched),
}

impl Spares {
    /// Pairs each spare with the next claim to go that has none yet. One that is left over is like any other in its zone.
    fn choose(node_pool: &NodePool, pool: &Pool, request: &Launch) -> Result<Self> {
        let (mut claims, target) = (node_pool.claims()?, pool.target()?);
        claims.retain(|claim| claim.is_launched() && !claim.is_deleting());
        // The spare of an earlier rollout, or of the one that is being rolled back, is going itself.
        let current = claims.iter().filter(|it| listing::difference(it, node_pool, target.as_ref()).is_none());
        let spared: Vec<_> = current.filter_map(|it| it.metadata.annotations.get(REPLACES)).collect();
        let next = request.replaces.iter().filter(|name| !spared.contains(name)).map(|name| Some(name.clone()));
        let any = claims
            .iter()
            .max_by_key(|it| it.label(ZONE_LABEL) == request.zone.as_deref())
            .map(|it| it.name().to_owned());
        let models = next.chain(std::iter::repeat(any)).take(request.count.min(MAX_PER_LAUNCH) as usize);
        Ok(Self(models.map(|like| Spare { like, likeness: Likeness::SameMachine, is_created: false }).collect()))
    }

    fn advance(&mut self, node_pool: &NodePool, zone: Option<&str>, operation: &str) -> Result<Outcome> {
        let pool = node_pool.name();
        let (mut launched, mut waits) = (Launched::default(), Vec::new());
        for (index, spare) in self.0.iter_mut().enumerate() {
            let name = spare.name(pool, operation, index);
            match Claim::read(&name)? {
                Some(claim) if claim.is_launched() && !claim.is_deleting() => launched.instances.push(name),
                Some(claim) => {
                    let cause = claim.status.condition("Launched").filter(|it| !it.message.is_empty());
                    waits.push(format!(
                        "Karpenter to launch {name}{}",
                        cause.map_or(String::new(), |it| format!(" ({})", it.message))
                    ));
                    spare.is_created = true;
                }
                None if spare.is_created && spare.likeness == Likeness::AsLarge => {
                    let place = zone.map(|zone| format!(" in the zone {zone}")).unwrap_or_default();
                    let message =
                        format!("Karpenter has found no machine for {name}{place}: `kubectl get events` says why");
                    launched.shortfall = Some(Error::new(ErrorKind::NoCapacity, message));
                }
                None if spare.is_created => {
                    (spare.likeness, spare.is_created) = (Likeness::AsLarge, false);
                    waits.push(format!("another kind of machine, as Karpenter has found none for {name}"));
                }
                // A claim with the hash of an earlier template would be drifted from the start.
                None if !node_pool.is_reconciled() => waits.push(format!("Karpenter to notice the change to {pool}")),
                None => match spare.create(&name, node_pool, zone) {
                    Ok(()) => waits.push(format!("Karpenter to launch {name}")),
                    Err(error) if matches!(error.kind, ErrorKind::Denied | ErrorKind::Failed) => {
                        launched.shortfall = Some(error)
                    }
                    Err(error) => return Err(error),
                },
            }
        }
        Ok(waits
            .into_iter()
            .next()
            .map_or(Outcome::Done(launched), |reason| Outcome::Waiting(Wait::seconds(1, reason))))
    }
}

impl Spare {
    fn name(&self, node_pool: &str, operation: &str, index: usize) -> String {
        let pool: String = node_pool.chars().take(MAX_POOL_CHARS).collect();
        let digits: String = operation.chars().filter(char::is_ascii_hexdigit).take(8).collect();
        let attempt = if self.likeness == Likeness::AsLarge { "b" } else { "" };
        format!("{}-{digits}{index:x}{attempt}", pool.trim_end_matches(['-', '.']))
    }

    fn create(&mut self, name: &str, node_pool: &NodePool, zone: Option<&str>) -> Result<()> {
        let like = self.like.as_deref().map(Claim::read).transpose()?.flatten();
        let zone = zone.or(like.as_ref().and_then(|it| it.label(ZONE_LABEL)));
        CLUSTER.create(CLAIMS, &spare::claim(name, node_pool, like.as_ref(), zone, self.likeness))?;
        self.is_created = true;
        Ok(())
    }
}
