//! Values that many objects have in common, such as the labels of a Deployment's pods, are in memory once.

use std::{collections::BTreeMap, fmt, hash::Hash, ops::Deref};

use internment::ArcIntern;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub trait Shareable: Clone + Eq + Hash + Send + Sync + 'static {
    const EMPTY: &'static Self;
}

impl Shareable for String {
    const EMPTY: &'static Self = &Self::new();
}

impl<T: Clone + Eq + Hash + Send + Sync + 'static> Shareable for Vec<T> {
    const EMPTY: &'static Self = &Self::new();
}

impl Shareable for BTreeMap<String, String> {
    const EMPTY: &'static Self = &Self::new();
}

/// An empty value is `None`. Most fields are empty, and interning takes a lock.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shared<T: Shareable>(Option<ArcIntern<T>>);

impl<T: Shareable> Shared<T> {
    /// Changes a copy of the value. Other objects that share it keep the original.
    pub fn edit<R>(&mut self, change: impl FnOnce(&mut T) -> R) {
        let mut value = T::clone(self);
        change(&mut value);
        *self = value.into();
    }

    pub fn is_default(&self) -> bool {
        self.0.is_none()
    }
}

impl<T: Shareable> Default for Shared<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Shareable> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_deref().unwrap_or(T::EMPTY)
    }
}

impl<T: Shareable> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        Self((value != *T::EMPTY).then(|| ArcIntern::new(value)))
    }
}

impl From<&str> for Shared<String> {
    fn from(text: &str) -> Self {
        Self((!text.is_empty()).then(|| ArcIntern::from_ref(text)))
    }
}

impl<T: Shareable + Serialize> Serialize for Shared<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        T::serialize(self, serializer)
    }
}

impl<'de, T: Shareable + Deserialize<'de>> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::from)
    }
}

impl<T: Shareable + fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
