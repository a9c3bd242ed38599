//! The JSON forms of the endpoints that came before the v1 APIs, such as `/state`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use crate::resource::coalesce;
use crate::to_json_value;
use crate::v1::{Attribute, Resource, value};

/// Resources summed by name: `{"cpus":4.0,"disk":0.0,"gpus":0.0,"mem":0.0,"ports":"[1-2]"}`.
///
/// Revocable resources get the suffix `_revocable`, and a shared volume counts once.
pub fn resources<'a>(resources: impl IntoIterator<Item = &'a Resource>) -> Value {
    let mut thousandths = BTreeMap::from(["cpus", "disk", "gpus", "mem"].map(|n| (n.into(), 0.0)));
    let mut ranges = BTreeMap::<String, Vec<value::Range>>::new();
    let mut sets = BTreeMap::<String, BTreeSet<&str>>::new();
    let mut shared = BTreeSet::new();
    for resource in resources {
        if resource.shared.is_some()
            && !shared.insert((resource.reserved_role(), resource.volume_id()))
        {
            continue;
        }
        let suffix = if resource.revocable.is_some() { "_revocable" } else { "" };
        let name = format!("{}{suffix}", resource.name);
        if let Some(scalar) = &resource.scalar {
            *thousandths.entry(name).or_default() += (scalar.value * 1000.0).round();
        } else if let Some(more) = &resource.ranges {
            ranges.entry(name).or_default().extend(&more.range);
        } else if let Some(more) = &resource.set {
            sets.entry(name).or_default().extend(more.item.iter().map(String::as_str));
        }
    }
    let mut object = Map::new();
    object.extend(thousandths.into_iter().map(|(name, sum)| (name, (sum / 1000.0).into())));
    object.extend(ranges.into_iter().map(|(name, ranges)| (name, ranges_text(ranges))));
    object.extend(sets.into_iter().map(|(name, items)| (name, set_text(items))));
    object.into()
}

/// A task's limits by name, if it has any: `{"cpus":"Infinity","mem":64.0}`.
pub fn limits(limits: &BTreeMap<String, value::Scalar>) -> Option<Value> {
    let entry = |(name, limit): (&String, _)| (name.clone(), to_json_value(limit)["value"].take());
    (!limits.is_empty()).then(|| limits.iter().map(entry).collect::<Map<_, _>>().into())
}

/// Attributes by name: `{"rack":"r1","level":2.0}`.
pub fn attributes<'a>(attributes: impl IntoIterator<Item = &'a Attribute>) -> Value {
    let entry = |attribute: &Attribute| {
        let value = match attribute {
            Attribute { scalar: Some(scalar), .. } => scalar.value.into(),
            Attribute { ranges: Some(ranges), .. } => ranges_text(ranges.range.clone()),
            Attribute { set: Some(set), .. } => set_text(set.item.iter().map(String::as_str)),
            Attribute { text, .. } => text.as_ref().map(|text| text.value.as_str()).into(),
        };
        (attribute.name.clone(), value)
    };
    attributes.into_iter().map(entry).collect::<Map<_, _>>().into()
}

pub(crate) fn ranges_text(mut ranges: Vec<value::Range>) -> Value {
    coalesce(&mut ranges);
    let parts: Vec<_> = ranges.iter().map(|r| format!("{}-{}", r.begin, r.end)).collect();
    format!("[{}]", parts.join(", ")).into()
}

pub(crate) fn set_text<'a>(items: impl IntoIterator<Item = &'a str>) -> Value {
    format!("{{{}}}", Vec::from_iter(items).join(", ")).into()
}
