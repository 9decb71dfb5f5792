//! Flattens an XML response into request parameters, so that settings can be copied without modelling each one.

use std::collections::{BTreeMap, btree_map};
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// Values keyed by their parameter path, such as `Overrides.member.1.InstanceType`. Empty elements are left out.
#[derive(Clone, Default)]
pub struct Fields(BTreeMap<String, String>);

impl Fields {
    pub fn get(&self, path: &str) -> Option<&str> {
        self.0.get(path).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(path, text)| (path.as_str(), text.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn set(&mut self, path: impl Into<String>, text: impl ToString) {
        self.0.insert(path.into(), text.to_string());
    }

    pub fn remove(&mut self, path: &str) {
        self.0.remove(path);
    }

    /// Returns a copy with only the named top-level elements and their contents.
    pub fn pick(&self, names: &[&str]) -> Self {
        let is_picked = |path: &str| path.split('.').next().is_some_and(|name| names.contains(&name));
        Self(self.iter().filter(|(path, _)| is_picked(path)).map(|(path, text)| (path.into(), text.into())).collect())
    }

    /// Adds `inner` as the contents of the element at `path`.
    pub fn nest(&mut self, path: &str, inner: Self) {
        let join = |rest: String| if rest.is_empty() { path.to_owned() } else { format!("{path}.{rest}") };
        self.0.extend(inner.into_iter().map(|(rest, text)| (join(rest), text)));
    }
}

impl IntoIterator for Fields {
    type Item = (String, String);
    type IntoIter = btree_map::IntoIter<String, String>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Element)
    }
}

struct Element;

impl<'de> Visitor<'de> for Element {
    type Value = Fields;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an XML element")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut children: A) -> Result<Fields, A::Error> {
        let (mut fields, mut members) = (Fields::default(), 0);
        while let Some(name) = children.next_key::<String>()? {
            match name.as_str() {
                "$text" => fields.set("", children.next_value::<String>()?),
                "member" | "item" => {
                    members += 1;
                    fields.nest(&format!("{name}.{members}"), children.next_value()?);
                }
                attribute if attribute.starts_with('@') => drop(children.next_value::<String>()?),
                name => fields.nest(name, children.next_value()?),
            }
        }
        Ok(fields)
    }
}
