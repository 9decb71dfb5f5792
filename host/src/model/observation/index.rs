//! An index of Kubernetes objects: for each key, the objects or their UIDs, in the order of the UIDs.

use std::{
    borrow::Borrow,
    collections::{BTreeSet, btree_set},
    hash::Hash,
};

use foldhash::HashMap;

#[derive(Debug)]
pub struct Index<K, V>(HashMap<K, BTreeSet<V>>);

impl<K, V> Default for Index<K, V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Eq + Hash, V: Clone + Ord + Borrow<str>> Index<K, V> {
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> btree_set::Iter<'_, V>
    where
        K: Borrow<Q>,
    {
        self.0.get(key).map(BTreeSet::iter).unwrap_or_default()
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.0.entry(key).or_default().insert(value);
    }

    /// Removes the value with this UID from under the key.
    pub fn remove<Q: Eq + Hash + ?Sized>(&mut self, key: &Q, uid: &str)
    where
        K: Borrow<Q>,
    {
        if self.0.get_mut(key).is_some_and(|values| values.remove(uid) && values.is_empty()) {
            self.0.remove(key);
        }
    }

    /// Inserts the value under the key, or removes it.
    pub fn set(&mut self, key: K, value: &V, present: bool) {
        if present { self.insert(key, value.clone()) } else { self.remove(&key, value.borrow()) }
    }
}
