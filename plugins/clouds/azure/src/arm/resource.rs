//! Accessors for the fields that all ARM resources share. Resources are kept as JSON, because a swap copies fields that
//! this plugin does not model.

use noderoll_sdk::Timestamp;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Deserialize)]
pub struct Resource(pub Value);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Provisioning {
    Creating,
    /// `Updating`, or any state that this enum does not list.
    Updating,
    Deleting,
    Succeeded,
    Failed,
}

impl Resource {
    /// The value at a JSON pointer, or null.
    pub fn at(&self, pointer: &str) -> &Value {
        self.0.pointer(pointer).unwrap_or(&Value::Null)
    }

    pub fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    pub fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    pub fn is_true(&self, pointer: &str) -> bool {
        self.at(pointer) == true
    }

    pub fn time(&self, pointer: &str) -> Option<Timestamp> {
        self.text(pointer).parse().ok()
    }

    pub fn id(&self) -> &str {
        self.text("/id")
    }

    pub fn name(&self) -> &str {
        self.text("/name")
    }

    pub fn location(&self) -> &str {
        self.text("/location")
    }

    pub fn tag(&self, name: &str) -> Option<&str> {
        let (_, value) = self.at("/tags").as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        value.as_str()
    }

    /// Returns the resource's tags with one added or replaced. A PATCH replaces all tags, so it must send them all.
    pub fn tags_with(&self, name: &str, value: &str) -> Value {
        let mut tags = self.at("/tags").as_object().cloned().unwrap_or_default();
        tags.retain(|key, _| !key.eq_ignore_ascii_case(name));
        tags.insert(name.to_owned(), value.into());
        tags.into()
    }

    pub fn provisioning(&self) -> Provisioning {
        match self.text("/properties/provisioningState").to_lowercase().as_str() {
            "creating" => Provisioning::Creating,
            "deleting" => Provisioning::Deleting,
            "succeeded" => Provisioning::Succeeded,
            "failed" | "canceled" => Provisioning::Failed,
            _ => Provisioning::Updating,
        }
    }

    pub fn is_busy(&self) -> bool {
        !matches!(self.provisioning(), Provisioning::Succeeded | Provisioning::Failed)
    }

    pub fn is_deleting(&self) -> bool {
        self.provisioning() == Provisioning::Deleting
    }
}

/// Merges objects key by key. Anything else in `changes` replaces what was there.
pub fn merge(base: &mut Value, changes: Value) {
    match (base, changes) {
        (Value::Object(base), Value::Object(changes)) => {
            changes.into_iter().for_each(|(key, change)| merge(base.entry(key).or_insert(Value::Null), change));
        }
        (base, changes) => *base = changes,
    }
}

/// Removes keys from the object at a JSON pointer, if there is one.
pub fn remove(value: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(object) = value.pointer_mut(pointer).and_then(Value::as_object_mut) {
        object.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

/// Returns the items of the list at a JSON pointer, if there is one.
pub fn items<'a>(value: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}
