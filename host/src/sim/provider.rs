//! A provider for the simulated cloud with every ability, linked natively.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Connection, Image, Mutation, Settings, World, WorldEvent, link::Call};
use crate::{
    model::{
        Bounds, CloudWrite, Finding, GroupId, InstanceId, Inventory, Later, Operation, PinnedTarget, PluginError,
        PluginErrorKind, Progress,
    },
    ports::{PluginResult, Provider},
    spec::Pool,
};

/// Clouds list instances by pages, each of which is a request.
const PAGE: usize = 100;
const TIME_FOR_A_PAGE: Duration = Duration::from_millis(40);

/// For each setting that a hold changed: what it was, and each value that it may have been given since.
type Undo = BTreeMap<usize, (u32, BTreeSet<u32>)>;
/// The key in `Undo` that says that the hold has protected the instances.
const PROTECTION: usize = 3;

#[derive(Clone)]
pub struct NativeProvider {
    connection: Connection,
    pool: String,
    groups: Vec<String>,
    /// The target image, pinned when the run starts. Its name is its revision.
    target: Option<Image>,
    /// Whether it can tell what a machine was made from.
    knows_origins: bool,
}

impl NativeProvider {
    pub fn new(connection: &Connection, pool: &Pool) -> Self {
        let groups = serde_json::from_value(pool.provider.config["groups"].clone()).unwrap_or_default();
        let target =
            pool.wanted_target().and_then(|_| connection.sim.with(|world| world.targets.get(&pool.name).cloned()));
        let knows_origins = pool.provider.config["knowsOrigins"] != false;
        Self { connection: connection.clone(), pool: pool.name.clone(), groups, target, knows_origins }
    }

    /// Finds the group that this provider knows by that ID.
    fn find(&self, world: &World, id: &str) -> PluginResult<usize> {
        let own = world.groups.iter().find(|group| group.id == id && self.groups.contains(&group.name));
        world.group_named(own.map_or(id, |group| &group.name))
    }

    fn list(&self, world: &mut World) -> Inventory {
        world.count("pool listed");
        let revision = self.target.as_ref().map(|image| image.name.clone());
        let own = world
            .listing()
            .into_iter()
            .filter(|it| self.groups.contains(&it.name) || it.owner.as_ref() == Some(&self.pool));
        Inventory { groups: own.map(|listed| listed.against(revision.as_deref())).collect(), revision }
    }

    fn serve(&self, world: &mut World, name: &str, write: CloudWrite, operation: Operation) -> PluginResult<Progress> {
        let group = self.find(world, name);
        match write {
            CloudWrite::Resize { expected, size } => return world.serve_resize(group?, expected, size, &operation),
            CloudWrite::Launch { count, zone, is_cancelled, .. } => {
                return Ok(world.serve_launch(group?, count, zone.as_deref(), is_cancelled, &operation));
            }
            CloudWrite::Remove { instance, shrink } => world.remove(group?, &instance, shrink)?,
            CloudWrite::Update { instance, .. } => return self.update(world, group?, &instance, &operation),
            CloudWrite::Hold { room, protect } => return hold(world, group?, room, protect, &undo_in(operation.memo)),
            CloudWrite::Release { undo } => release(world, group?, &undo_in(undo))?,
            CloudWrite::SetServing { instance, serving, .. } => return Ok(set_serving(world, &instance, serving)),
            CloudWrite::CreateGroup { like, undo } => self.create(world, like.as_deref(), &undo_in(undo))?,
            CloudWrite::UpdateGroup => {
                let group = group?;
                world.groups[group].image = self.image(world, group);
                world.needs_reconcile = true;
            }
            CloudWrite::SetBounds(Bounds { min, max }) => {
                let (group, max) = (group?, max.unwrap_or(u32::MAX));
                world.configure(group, Settings { min, max, ..world.groups[group].settings })?;
                world.report(Mutation::SetBounds { group, min, max });
            }
            CloudWrite::DeleteGroup => group.map_or(Ok(()), |group| world.delete_group(group))?,
        }
        Ok(Progress::Done)
    }

    fn image(&self, world: &World, group: usize) -> Image {
        self.target.clone().unwrap_or_else(|| world.groups[group].image.clone())
    }

    fn update(&self, world: &mut World, group: usize, id: &str, operation: &Operation) -> PluginResult<Progress> {
        let found = world.members(group).find(|(_, machine)| machine.id == id && machine.is_alive());
        let (machine, _) =
            found.ok_or_else(|| PluginError::new(PluginErrorKind::NotFound, format!("there is no instance {id}")))?;
        let is_done = world.update(machine, operation.id, self.image(world, group))?;
        Ok(if is_done { Progress::Done } else { Progress::Pending { later: later("reimaging"), memo: None } })
    }

    fn create(&self, world: &mut World, like: Option<&str>, undo: &Undo) -> PluginResult<()> {
        let like = self.find(world, like.unwrap_or_default())?;
        let image = self.image(world, like);
        let (name, stamp) = (format!("{}-{}", self.pool, image.name), (self.pool.clone(), image.name.clone()));
        if world.group_named(&name).is_err() {
            let mut group = world.groups[like].empty_copy(name, image);
            (group.stamp, group.settings) =
                (Some(stamp), Settings { min: 0, ..released(world.groups[like].settings, undo) });
            world.create_group(&self.pool, group);
        }
        Ok(())
    }
}

#[async_trait]
impl Provider for NativeProvider {
    async fn list_groups(&self) -> PluginResult<Inventory> {
        let provider = self.clone();
        let inventory = self.connection.invoke(Call::Read, move |world| Ok(provider.list(world))).await?;
        let instances: usize = inventory.groups.iter().map(|group| group.instances.len()).sum();
        if instances > PAGE {
            tokio::time::sleep(TIME_FOR_A_PAGE * (instances / PAGE) as u32).await;
        }
        Ok(inventory)
    }

    async fn preflight(&self) -> PluginResult<Vec<Finding>> {
        Ok(Vec::new())
    }

    async fn write(&self, name: &GroupId, write: &CloudWrite, operation: &Operation) -> PluginResult<Progress> {
        if let CloudWrite::Resize { expected: from, size: to } = *write {
            self.connection.sim.peek(|world| world.notify(WorldEvent::ResizeRequested { group: name, from, to }));
        }
        let (provider, name, write, operation) = (self.clone(), name.to_owned(), write.clone(), operation.clone());
        let call = if write.outlasts_the_lease() { Call::Bookkeeping } else { Call::Effect };
        self.connection.invoke(call, move |world| provider.serve(world, &name, write, operation)).await
    }

    async fn template_of(&self, group: &GroupId, instance: Option<&InstanceId>) -> PluginResult<Option<Value>> {
        if !self.knows_origins {
            return Err(PluginError::new(PluginErrorKind::Unsupported, "it cannot tell"));
        }
        let (provider, group, instance) = (self.clone(), group.to_string(), instance.map(InstanceId::to_string));
        self.connection
            .invoke(Call::Read, move |world| {
                let image = match instance {
                    Some(id) => world.machines.iter().find(|machine| machine.id == id).map(|machine| &machine.image),
                    None => Some(&world.groups[provider.find(world, &group)?].image),
                };
                Ok(image.map(|image| json!({"image": image.name})))
            })
            .await
    }

    async fn pinned_target(&self) -> PluginResult<Option<PinnedTarget>> {
        Ok(self.target.as_ref().map(|image| PinnedTarget { target: json!({"image": image.name}), version: None }))
    }

    fn with_target(&self, target: &PinnedTarget) -> Arc<dyn Provider> {
        let target =
            target.target["image"].as_str().map(|name| self.connection.sim.peek(|world| world.image_named(name)));
        Arc::new(Self { target, ..self.clone() })
    }
}

pub(super) fn later(reason: &str) -> Later {
    Later::new(reason, Duration::from_secs(3))
}

/// Registers the instance with its load balancer, or deregisters it, which takes two calls as connections drain.
fn set_serving(world: &mut World, instance: &str, serving: bool) -> Progress {
    let machine = world.machines.iter_mut().find(|machine| machine.id == instance);
    match machine.map(|machine| std::mem::replace(&mut machine.is_served, serving)) {
        Some(true) if !serving => Progress::Pending { later: later("draining connections"), memo: None },
        _ => Progress::Done,
    }
}

fn hold(world: &mut World, group: usize, room: Bounds, protect: bool, stored: &Undo) -> PluginResult<Progress> {
    let now = world.groups[group].settings;
    let held = Settings { min: now.min.min(room.min), max: now.max.max(room.max.unwrap_or(0)), rebalancing: false };
    let mut undo = stored.clone();
    for (field, (now, held)) in fields(now).into_iter().zip(fields(held)).enumerate().filter(|(_, (a, b))| a != b) {
        let still_ours = undo.remove(&field).filter(|(before, given)| *before == now || given.contains(&now));
        undo.entry(field).or_insert(still_ours.unwrap_or((now, BTreeSet::new()))).1.insert(held);
    }
    undo.extend(protect.then_some((PROTECTION, Default::default())));
    if undo != *stored {
        let later = Later::new("holding", Duration::ZERO);
        return Ok(Progress::Pending { later, memo: serde_json::to_string(&undo).ok() });
    }
    world.groups[group].protection.iter_mut().for_each(|is_protected| *is_protected |= protect);
    world.configure(group, held).map(|()| Progress::Done)
}

fn release(world: &mut World, group: usize, undo: &Undo) -> PluginResult<()> {
    world.groups[group].protection.iter_mut().for_each(|is_protected| *is_protected &= !undo.contains_key(&PROTECTION));
    let (settings, size) = (released(world.groups[group].settings, undo), world.groups[group].size);
    world.configure(group, Settings { min: settings.min.min(size), max: settings.max.max(size), ..settings })
}

fn released(settings: Settings, undo: &Undo) -> Settings {
    let mut values = fields(settings);
    for (field, (before, given)) in undo.range(..PROTECTION) {
        values[*field] = if given.contains(&values[*field]) { *before } else { values[*field] };
    }
    let [min, max, rebalancing] = values;
    Settings { min, max, rebalancing: rebalancing == 1 }
}

fn fields(settings: Settings) -> [u32; 3] {
    [settings.min, settings.max, settings.rebalancing.into()]
}

fn undo_in(memo: Option<String>) -> Undo {
    memo.and_then(|memo| serde_json::from_str(&memo).ok()).unwrap_or_default()
}
