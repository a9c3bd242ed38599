//! Resources, attributes and fault domains as operators type them.

use std::collections::{BTreeMap, BTreeSet};

use crate::resource::coalesce;
use crate::v1::domain_info::{FaultDomain, fault_domain};
use crate::v1::resource::{ReservationInfo, reservation_info};
use crate::v1::{Attribute, DomainInfo, Resource, value};
use crate::{Encoding, Message};

/// The largest scalar. Its thousandths are exact in a double, and thousands of them fit an `i64`.
pub const MAX_SCALAR: f64 = 1e12;

/// Part of a flag's value could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot read {part:?}: {problem}")]
pub struct ParseError {
    part: String,
    problem: String,
}

/// What is wrong with one part, and how to put it right.
type Problem = String;

fn blame(part: &str) -> impl Fn(Problem) -> ParseError {
    move |problem| ParseError { part: part.chars().take(80).collect(), problem }
}

/// Reads `cpus:2;mem(web):1024;ports:[1-5,7-9];zones:{a,b}`, or a JSON array of resources.
///
/// The result is in the `reservations` format. It keeps amounts of zero, which tell an agent not
/// to detect that resource.
pub fn parse_resources(text: &str) -> Result<Vec<Resource>, ParseError> {
    let text = trim(text);
    let resources: Vec<Resource> = if text.starts_with('[') {
        let list: Vec<serde_json::Value> =
            serde_json::from_str(text).map_err(|error| blame(text)(error.to_string()))?;
        let items = list.iter().map(ToString::to_string);
        items.map(|item| json_resource(&item).map_err(blame(&item))).collect::<Result<_, _>>()?
    } else {
        parts(text).map(|part| resource(part).map_err(blame(part))).collect::<Result<_, _>>()?
    };
    let (mut seen, mut types) = (BTreeSet::new(), BTreeMap::new());
    for resource in &resources {
        let blame = blame(&resource.name);
        if !seen.insert((&resource.name, resource.reserved_role(), resource.revocable.is_some())) {
            return Err(blame("it is given twice for one role".into()));
        }
        if *types.entry(&resource.name).or_insert(resource.r#type) != resource.r#type {
            return Err(blame("it is given with two types of value".into()));
        }
    }
    Ok(resources)
}

/// Reads `rack:r1;level:2;slots:[1-4]`. A name may be repeated.
pub fn parse_attributes(text: &str) -> Result<Vec<Attribute>, ParseError> {
    parts(trim(text)).map(|part| attribute(part).map_err(blame(part))).collect()
}

/// Reads `REGION/ZONE`, or Mesos's JSON form of a domain.
pub fn parse_domain(text: &str) -> Result<DomainInfo, ParseError> {
    let text = trim(text);
    if text.starts_with('{') {
        return from_json(text).map_err(blame(text));
    }
    let names = text.split_once('/').map(|(region, zone)| (region.trim(), zone.trim()));
    let (region, zone) = names
        .filter(|(region, zone)| !region.is_empty() && !zone.is_empty())
        .ok_or_else(|| blame(text)("write REGION/ZONE, as in eu-west/a".into()))?;
    let region = fault_domain::RegionInfo { name: region.into() };
    let zone = fault_domain::ZoneInfo { name: zone.into() };
    Ok(DomainInfo { fault_domain: Some(FaultDomain { region, zone }) })
}

/// Resources as [`parse_resources`] reads them: `cpus:4;ports(web):[1-2]`.
pub fn format_resources(resources: &[Resource]) -> String {
    let part = |resource: &Resource| {
        let role = resource.reserved_role().map(|role| format!("({role})")).unwrap_or_default();
        let value = match resource {
            Resource { ranges: Some(it), .. } => crate::legacy::ranges_text(it.range.clone()),
            Resource { set: Some(it), .. } => {
                crate::legacy::set_text(it.item.iter().map(|it| &**it))
            }
            Resource { scalar, .. } => scalar.unwrap_or_default().value.to_string().into(),
        };
        format!("{}{role}:{}", resource.name, value.as_str().unwrap_or_default())
    };
    resources.iter().map(part).collect::<Vec<_>>().join(";")
}

fn trim(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split([';', '\n', '\r']).map(str::trim).filter(|part| !part.is_empty())
}

fn from_json<M: Message>(text: &str) -> Result<M, Problem> {
    Encoding::Json.decode(text.as_bytes()).map_err(|error| error.to_string())
}

fn name_and_value<'a>(part: &'a str, example: &str) -> Result<(&'a str, &'a str), Problem> {
    match part.split_once(':').map(|(name, value)| (name.trim(), value.trim())) {
        Some((name, value)) if !name.is_empty() && !value.is_empty() => Ok((name, value)),
        _ => Err(format!("write NAME:VALUE with a colon, as in {example}")),
    }
}

fn resource(part: &str) -> Result<Resource, Problem> {
    let (name, text) = name_and_value(part, "cpus:2;mem:1024")?;
    let (name, role) = match name.strip_suffix(')').and_then(|name| name.split_once('(')) {
        Some((name, role)) => (name.trim(), Some(role.trim().to_owned())),
        None => (name, None),
    };
    let mut resource = Resource { name: name.into(), role, ..Resource::default() };
    if text.contains(':') {
        return Err("separate resources with ';', as in cpus:2;mem:1024".into());
    } else if text.starts_with('[') {
        resource.set_type(value::Type::Ranges);
        resource.ranges = Some(ranges(text)?);
    } else if text.starts_with('{') {
        resource.set_type(value::Type::Set);
        resource.set = Some(set(text)?);
    } else {
        let value = text.parse().map_err(|_| match name {
            "mem" | "disk" => "give a plain number of megabytes, as in mem:1024",
            _ => "the value must be a number like 0.5, ranges like [1-5,7-9] or a set like {a,b}",
        })?;
        resource.set_type(value::Type::Scalar);
        resource.scalar = Some(value::Scalar { value });
    }
    normalise(resource)
}

fn json_resource(text: &str) -> Result<Resource, Problem> {
    let resource: Resource = from_json(text)?;
    let dynamic = |r: &ReservationInfo| r.r#type() != reservation_info::Type::Static;
    if resource.disk.is_some() || resource.shared.is_some() || resource.provider_id.is_some() {
        Err("disk sources, volumes and resource providers cannot be declared here".into())
    } else if resource.reservation.is_some() || resource.reservations.iter().any(dynamic) {
        Err("only STATIC reservations can be declared here".into())
    } else {
        normalise(resource)
    }
}

fn normalise(mut resource: Resource) -> Result<Resource, Problem> {
    check_name(&resource)?;
    if let Some(role) = resource.role.take().filter(|role| role != "*")
        && resource.reservations.is_empty()
    {
        let r#type = Some(reservation_info::Type::Static.into());
        resource.reservations.push(ReservationInfo { r#type, role: Some(role), ..<_>::default() });
    }
    resource.reservations.iter().try_for_each(|reservation| check_role(reservation.role()))?;
    match (resource.r#type(), &mut resource.scalar, &mut resource.ranges, &mut resource.set) {
        (value::Type::Scalar, Some(value::Scalar { value }), None, None) => {
            if !(0.0..=MAX_SCALAR).contains(value) {
                return Err(format!("the amount must be from 0 to {MAX_SCALAR}"));
            } else if resource.name == "gpus" && value.fract() != 0.0 {
                return Err("gpus must be a whole number".into());
            }
            *value = (value.abs() * 1000.0).round() / 1000.0;
        }
        (value::Type::Ranges, None, Some(ranges), None) => tidy(&mut ranges.range)?,
        (value::Type::Set, None, None, Some(set)) => {
            if BTreeSet::from_iter(&set.item).len() != set.item.len() {
                return Err("the set repeats an item".into());
            }
        }
        _ => return Err("its type must be SCALAR, RANGES or SET, with that value alone".into()),
    }
    Ok(resource)
}

fn check_name(resource: &Resource) -> Result<(), Problem> {
    let name = resource.name.as_str();
    let odd = |c: char| c.is_whitespace() || c.is_control() || "()[]{},=\"'".contains(c);
    match (name.to_ascii_lowercase().as_str(), resource.r#type()) {
        _ if name.is_empty() || name.contains(odd) => {
            Err("write NAME or NAME(ROLE) before the colon, as in mem(web):1024".into())
        }
        (known @ ("cpus" | "mem" | "disk" | "gpus" | "ports"), _) if known != name => {
            Err(format!("names are case-sensitive: write {known}"))
        }
        ("cpus" | "mem" | "disk" | "gpus", value::Type::Ranges | value::Type::Set) => {
            Err(format!("{name} must be a number"))
        }
        ("ports", value::Type::Scalar | value::Type::Set) => {
            Err("ports must be ranges, as in ports:[31000-32000]".into())
        }
        _ => Ok(()),
    }
}

fn check_role(role: &str) -> Result<(), Problem> {
    let bad = |step: &str| {
        matches!(step, "" | "." | ".." | "*")
            || step.starts_with('-')
            || step.contains(|c: char| c.is_whitespace() || c.is_control() || c == '\\')
    };
    if role.split('/').any(bad) { Err(format!("{role:?} is not a valid role")) } else { Ok(()) }
}

fn attribute(part: &str) -> Result<Attribute, Problem> {
    let (name, text) = name_and_value(part, "rack:r1;level:2")?;
    let mut attribute = Attribute { name: name.into(), ..Attribute::default() };
    if text.starts_with('[') {
        let mut ranges = ranges(text)?;
        tidy(&mut ranges.range)?;
        attribute.set_type(value::Type::Ranges);
        attribute.ranges = Some(ranges);
    } else if text.starts_with('{') {
        return Err("an attribute cannot be a set: give the name once for each item".into());
    } else if text.split_once(',').is_some_and(|(_, rest)| rest.contains(':')) {
        return Err("separate attributes with ';', as in rack:r1;level:2".into());
    } else if let Some(value) = text.parse().ok().filter(|value: &f64| value.is_finite()) {
        attribute.set_type(value::Type::Scalar);
        attribute.scalar = Some(value::Scalar { value });
    } else {
        attribute.set_type(value::Type::Text);
        attribute.text = Some(value::Text { value: text.into() });
    }
    Ok(attribute)
}

fn items(text: &str, open: char, close: char) -> Result<impl Iterator<Item = &str>, Problem> {
    let inside = text.strip_prefix(open).and_then(|text| text.strip_suffix(close));
    let inside = inside.ok_or_else(|| format!("the value must end with '{close}'"))?;
    Ok(inside.split(',').map(str::trim).filter(|item| !item.is_empty()))
}

fn ranges(text: &str) -> Result<value::Ranges, Problem> {
    let range = |item: &str| {
        let (begin, end) = item.split_once('-').unwrap_or((item, item));
        match (begin.trim().parse(), end.trim().parse()) {
            (Ok(begin), Ok(end)) => Ok(value::Range { begin, end }),
            _ => Err("ranges are whole numbers, as in [1-5,7-9]"),
        }
    };
    Ok(value::Ranges { range: items(text, '[', ']')?.map(range).collect::<Result<_, _>>()? })
}

fn tidy(ranges: &mut Vec<value::Range>) -> Result<(), Problem> {
    if let Some(range) = ranges.iter().find(|range| range.begin > range.end) {
        return Err(format!("the range {}-{} ends before it begins", range.begin, range.end));
    }
    coalesce(ranges);
    Ok(())
}

fn set(text: &str) -> Result<value::Set, Problem> {
    Ok(value::Set { item: items(text, '{', '}')?.map(String::from).collect() })
}
