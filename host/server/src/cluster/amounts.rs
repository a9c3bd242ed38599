//! Resources as an operator types them: `cpus:2;mem:4G`, also with commas or `=`.

use std::collections::BTreeMap;

use proffer_allocator::Resources;
use proffer_input::values::Numbers;
use proffer_mesos::text;

use crate::http::json_error::JsonError;

/// An amount of one resource. Sizes may have a unit, and are in MB without one.
pub(crate) fn number(name: &str, text: &str) -> Result<f64, JsonError> {
    let read = match name {
        "mem" | "disk" => Numbers::Unknown.megabytes(text.trim(), 1.0),
        _ => Numbers::Unknown.number(text.trim()),
    };
    match text.trim().parse() {
        Ok(plain) => Ok(plain),
        Err(_) => read.map_err(|why| {
            JsonError::bad_request(format!("cannot read {name}:{text:.100}: {why}"))
        }),
    }
}

/// Numbers by name, as a quota has them.
pub(super) fn scalars(text: &str) -> Result<BTreeMap<String, f64>, JsonError> {
    let mut all = BTreeMap::new();
    for (name, value) in pairs(text)? {
        if all.insert(name.into(), number(name, value)?).is_some() {
            return Err(JsonError::bad_request(format!("{name:.100} is named twice")));
        }
    }
    Ok(all)
}

/// Resources of any kind, with no role.
pub(super) fn resources(text: &str) -> Result<Resources, JsonError> {
    let part = |(name, value): (&str, &str)| match value.starts_with(['[', '{']) {
        true => Ok(format!("{name}:{value}")),
        false => Ok(format!("{name}:{}", number(name, value)?)),
    };
    let parts = pairs(text)?.into_iter().map(part).collect::<Result<Vec<_>, JsonError>>()?;
    let parsed = text::parse_resources(&parts.join(";")).map_err(JsonError::bad_request)?;
    match proffer_master::resources::from_messages(&parsed).map_err(JsonError::bad_request)? {
        none if none.is_empty() => {
            Err(JsonError::bad_request("name some resources, as in cpus:2;mem:4G"))
        }
        named if named.has_reserved() => {
            Err(JsonError::bad_request("name the role apart from the resources"))
        }
        resources => Ok(resources),
    }
}

fn pairs(text: &str) -> Result<Vec<(&str, &str)>, JsonError> {
    let mut is_in_list = false;
    let parts = text.split(|char| {
        is_in_list = matches!(char, '[' | '{') || (is_in_list && !matches!(char, ']' | '}'));
        matches!(char, ';' | ',') && !is_in_list
    });
    let pair = |part| match str::split_once(part, [':', '=']) {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim(), value.trim())),
        _ => Err(JsonError::bad_request(format!(
            "write {part:.100} as NAME:AMOUNT, as in cpus:1.5;mem:4G"
        ))),
    };
    parts.map(str::trim).filter(|part| !part.is_empty()).map(pair).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_the_same_amounts_or_names_its_fault() {
        for text in ["cpus:1.5;mem:4096", "mem=4G, cpus=1.500", " cpus : 1.5 ; mem : 4 GiB ;"] {
            assert_eq!(
                scalars(text).unwrap(),
                [("cpus".into(), 1.5), ("mem".into(), 4096.0)].into(),
                "{text}"
            );
        }
        for (text, cause) in
            [("cpus:1,5", "write 5 as"), ("cpus:1;cpus:2", "twice"), ("mem:lots", "mem:lots")]
        {
            assert!(scalars(text).unwrap_err().to_string().contains(cause), "{text}");
        }
        let all = resources("ports:[1-2,5-6],disk:1G").unwrap();
        assert_eq!(all.to_string(), "disk:1024;ports:[1-2,5-6]");
    }
}
