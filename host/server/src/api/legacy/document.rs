//! JSON that is never held whole as a tree, which for a task takes ten times the room of its text.

use std::cell::RefCell;

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;

use super::task::TaskJson;

/// A JSON value to serialise once. The elements of its long lists are made as they are written.
pub struct Document<'a> {
    fields: Value,
    lists: Vec<(&'static str, List<'a>)>,
}

struct List<'a>(RefCell<Box<dyn Iterator<Item = Element<'a>> + 'a>>);

#[derive(serde::Serialize)]
#[serde(untagged)]
#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub(super) enum Element<'a> {
    Document(Document<'a>),
    Task(TaskJson<'a>),
}

impl<'a> Document<'a> {
    /// An object with no fields yet.
    pub(super) fn empty() -> Self {
        Value::Null.into()
    }

    /// Adds a field to an object.
    pub(super) fn with_list<T: Into<Element<'a>> + 'a>(
        mut self,
        name: &'static str,
        items: impl Iterator<Item = T> + 'a,
    ) -> Self {
        self.lists.push((name, List(RefCell::new(Box::new(items.map(T::into))))));
        self
    }
}

impl From<Value> for Document<'_> {
    fn from(fields: Value) -> Self {
        Self { fields, lists: Vec::new() }
    }
}

impl From<Value> for Element<'_> {
    fn from(value: Value) -> Self {
        Self::Document(value.into())
    }
}

impl<'a> From<Document<'a>> for Element<'a> {
    fn from(document: Document<'a>) -> Self {
        Self::Document(document)
    }
}

impl<'a> From<TaskJson<'a>> for Element<'a> {
    fn from(task: TaskJson<'a>) -> Self {
        Self::Task(task)
    }
}

impl Serialize for Document<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.lists.is_empty() {
            return self.fields.serialize(serializer);
        }
        let mut object = serializer.serialize_map(None)?;
        for (name, value) in self.fields.as_object().into_iter().flatten() {
            object.serialize_entry(name, value)?;
        }
        for (name, list) in &self.lists {
            object.serialize_entry(name, list)?;
        }
        object.end()
    }
}

impl Serialize for List<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&mut *self.0.borrow_mut())
    }
}
