//! The simulated cloud as plain servers, for a provider of three functions. A server's `pool` is its group.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Image, World};
use crate::model::{PluginError, PluginErrorKind};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewServer {
    name: String,
    pool: String,
    image: String,
    zone: Option<String>,
}

impl World {
    pub(super) fn list_servers(&self, pool: &str) -> Result<Value, PluginError> {
        Ok(self.members(self.group_named(pool)?).map(|(index, _)| self.show_server(index)).collect())
    }

    /// As in many clouds, two servers may have the same name.
    pub(super) fn create_server(
        &mut self,
        NewServer { name, pool, image, zone }: NewServer,
    ) -> Result<Value, PluginError> {
        let index = self.add_machine(self.group_named(&pool)?, self.image_named(&image), zone.as_deref());
        self.server_names.insert(index, name);
        Ok(self.show_server(index))
    }

    pub(super) fn delete_server(&mut self, id: &str) -> Result<(), PluginError> {
        let index = self.machines.iter().position(|machine| machine.id == id && machine.is_alive());
        self.remove_machine(
            index.ok_or_else(|| PluginError::new(PluginErrorKind::NotFound, "there is no such server"))?,
        );
        Ok(())
    }

    /// Adds a machine to a group, whatever its bounds.
    pub(super) fn add_machine(&mut self, group: usize, image: Image, zone: Option<&str>) -> usize {
        self.groups[group].size += 1;
        self.launch(group, image, zone)
    }

    pub(super) fn remove_machine(&mut self, index: usize) {
        let group = &mut self.groups[self.machines[index].group];
        group.size = group.size.saturating_sub(1);
        self.terminate(index);
    }

    fn show_server(&self, index: usize) -> Value {
        let machine = &self.machines[index];
        json!({
            "id": machine.id,
            "name": self.server_names.get(&index).unwrap_or(&machine.id),
            "zone": machine.zone,
            "image": machine.image.name,
            "state": format!("{:?}", machine.life).to_lowercase(),
        })
    }
}
