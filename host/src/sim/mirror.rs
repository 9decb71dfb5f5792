//! Gives the simulated cluster a Node for each running machine of a provider whose cloud is elsewhere.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use async_trait::async_trait;
use serde_json::Value;

use super::{CloudGroup, Image, Sim, World};
use crate::{
    model::{
        CloudWrite, Finding, GroupId, Instance, InstanceId, InstanceState, Inventory, NodeRef, Operation, PinnedTarget,
        Progress,
    },
    ports::{PluginResult, Provider},
    spec::{Pool, Role},
};

/// Wraps a provider. After each listing, the simulated machines are those that it shows.
#[derive(Clone)]
pub struct Mirror {
    provider: Arc<dyn Provider>,
    sim: Sim,
    group: usize,
    /// The index of each instance's simulated machine.
    machines: Arc<Mutex<HashMap<InstanceId, usize>>>,
}

impl Mirror {
    pub fn new(sim: &Sim, pool: &Pool, provider: Arc<dyn Provider>) -> Self {
        let mut group = CloudGroup::new(&pool.name, 0, "v1");
        (group.is_control_plane, group.zones) = (pool.role == Role::ControlPlane, Vec::new());
        let group = sim.with(|world| {
            world.groups.push(group);
            world.groups.len() - 1
        });
        Self { provider, sim: sim.clone(), group, machines: Arc::default() }
    }

    /// The same machines, seen through another provider.
    pub fn through(&self, provider: Arc<dyn Provider>) -> Self {
        Self { provider, ..self.clone() }
    }

    /// Boots and stops machines to match the listing, and points each instance at its simulated Node.
    fn follow(&self, world: &mut World, inventory: &mut Inventory) {
        let mut machines = self.machines.lock().unwrap_or_else(PoisonError::into_inner);
        for (id, index) in machines.iter() {
            let is_alive = inventory.groups.iter().any(|group| group.instance(id).is_some_and(Instance::is_alive));
            if !is_alive && world.machines[*index].is_alive() {
                world.remove_machine(*index);
            }
        }
        let instances = inventory.groups.iter_mut().flat_map(|group| &mut group.instances);
        for instance in instances.filter(|instance| instance.node != NodeRef::Unknown) {
            if instance.state == InstanceState::Running && !machines.contains_key(&instance.id) {
                machines.insert(instance.id.clone(), self.boot(world, instance.zone.as_deref().unwrap_or("zone-a")));
            }
            if let Some(index) = machines.get(&instance.id) {
                instance.node = NodeRef::new(NodeRef::ProviderId, &format!("sim://{}", world.machines[*index].id));
            }
        }
    }

    fn boot(&self, world: &mut World, zone: &str) -> usize {
        let zones = &mut world.groups[self.group].zones;
        if !zones.contains(&zone) {
            zones.push(zone.to_owned().leak());
        }
        world.add_machine(self.group, Image::good("v1"), Some(zone))
    }
}

#[async_trait]
impl Provider for Mirror {
    async fn list_groups(&self) -> PluginResult<Inventory> {
        let mut inventory = self.provider.list_groups().await?;
        self.sim.with(|world| self.follow(world, &mut inventory));
        Ok(inventory)
    }

    async fn preflight(&self) -> PluginResult<Vec<Finding>> {
        self.provider.preflight().await
    }

    async fn write(&self, group: &GroupId, write: &CloudWrite, operation: &Operation) -> PluginResult<Progress> {
        self.provider.write(group, write, operation).await
    }

    async fn template_of(&self, group: &GroupId, instance: Option<&InstanceId>) -> PluginResult<Option<Value>> {
        self.provider.template_of(group, instance).await
    }

    async fn pinned_target(&self) -> PluginResult<Option<PinnedTarget>> {
        self.provider.pinned_target().await
    }

    fn with_target(&self, target: &PinnedTarget) -> Arc<dyn Provider> {
        Arc::new(self.through(self.provider.with_target(target)))
    }
}
