//! A table of agents: our own CSV, or Alibaba's node list.

use proffer_mesos::{scalar, v1};

use super::Cluster;
use crate::input::table::{Header, Names};
use crate::input::{Input, InputError};

const CPUS: Names = &["cpus", "cpu", "cores", "cpumilli"];

pub(super) fn read(input: Input) -> Result<Cluster, InputError> {
    let header = Header::find(&input, &[CPUS]).ok_or_else(|| {
        let problem = "this is neither a Mesos /state or /slaves, nor a table with a cpus column";
        InputError::of(&input.name, problem)
    })?;
    let name = header.column(&["hostname", "name", "host", "sn"]);
    let count = header.column(&["count"]);
    let cpus = header.column(CPUS);
    let per_cpu = if cpus == header.column(&["cpumilli"]) { 1000.0 } else { 1.0 };
    let mem = header.column(&["mem", "memory", "memmb", "memorymb", "memorymib"]);
    let disk = header.column(&["disk", "diskmb"]);
    let gpus = header.column(&["gpus", "gpu"]);
    let attributes = header.others(&[name, count, cpus, mem, disk, gpus]);

    let mut cluster = Cluster::default();
    for &column in &attributes {
        cluster.notes.adjust("column read as an attribute of the agents", &header.titles[column]);
    }
    header.rows(input, |row| {
        if row.text(name).is_some_and(|name| name.eq_ignore_ascii_case("total")) {
            cluster.notes.skip_line("row of totals", row.line);
            return Ok(());
        }
        let Some(cpu_count) = row.number(cpus)? else {
            cluster.notes.skip_line("agent with no cpus", row.line);
            return Ok(());
        };
        let amounts = [
            ("cpus", Some(cpu_count / per_cpu)),
            ("mem", row.megabytes(mem)?),
            ("disk", row.megabytes(disk)?),
            ("gpus", row.count(gpus)?.map(|count| count as f64)),
        ];
        let attribute = |&at: &usize| Some(text_attribute(&header.titles[at], row.text(Some(at))?));
        let agent = v1::AgentInfo {
            hostname: row.text(name).unwrap_or_default(),
            resources: amounts
                .iter()
                .filter_map(|(name, it)| Some(scalar(*name, (*it)?)))
                .collect(),
            attributes: attributes.iter().filter_map(attribute).collect(),
            ..<_>::default()
        };
        cluster.add(agent, row.count(count)?.unwrap_or(1)).map_err(|error| row.error(count, error))
    })?;
    Ok(cluster)
}

pub(super) fn text_attribute(name: &str, value: String) -> v1::Attribute {
    v1::Attribute {
        name: name.into(),
        r#type: v1::value::Type::Text.into(),
        text: Some(v1::value::Text { value }),
        ..<_>::default()
    }
}
