//! A table of agents: our own CSV, or Alibaba's node list.

use proffer_allocator::GPU_MODEL;
use proffer_mesos::{scalar, v1};

use super::Cluster;
use proffer_input::resources::{self, Resources};
use proffer_input::table::{Header, Top};
use proffer_input::{Input, InputError};

pub(super) fn read(input: Input) -> Result<Cluster, InputError> {
    let header = Header::find(&input, resources::has_cpus).ok_or_else(|| refusal(&input))?;
    let name = header.column(&["hostname", "name", "host", "sn"]);
    let count = header.column(&["count"]);
    let resources = Resources::of(&header);
    let attributes = header.others(&[&[name, count][..], &resources.columns()].concat());

    let model = header.column(&["gpumodel", "gputype"]);
    let model = model.or(header.column(&["model"]).filter(|_| resources.columns()[3].is_some()));
    let mut cluster = Cluster::default();
    for title in attributes.iter().map(|&column| &header.titles[column]) {
        cluster.notes.adjust("column read as an attribute of the agents", title);
    }
    let unread = Vec::from_iter(attributes.iter().copied().filter(|at| Some(*at) != model));
    resources::note_unread(&header, &unread, &mut cluster.notes);
    let tally = header.rows(input, |row| {
        if row.text(name).is_some_and(|name| name.eq_ignore_ascii_case("total")) {
            cluster.notes.skip_line("row of totals", row.line);
            return Ok(());
        }
        let (amounts, copies) = (resources.read(row)?, row.count(count)?.unwrap_or(1));
        if !amounts.iter().any(|(name, _)| *name == "cpus") {
            cluster.notes.skip_line("agent with no cpus", row.line);
            return Ok(());
        }
        if amounts.iter().any(|(name, amount)| *name == "gpus" && amount.fract() > 0.0) {
            return Err(row.error(resources.columns()[3], "an agent has whole GPUs"));
        }
        let model = row.text(model.filter(|at| header.titles[*at] != GPU_MODEL));
        let model = model.map(|model| text_attribute(GPU_MODEL, model));
        let attribute = |&at: &usize| Some(text_attribute(&header.titles[at], row.text(Some(at))?));
        let agent = v1::AgentInfo {
            hostname: row.text(name).unwrap_or_default(),
            resources: amounts.into_iter().map(|(name, amount)| scalar(name, amount)).collect(),
            attributes: attributes.iter().filter_map(attribute).chain(model).collect(),
            ..<_>::default()
        };
        cluster.check_room(copies).map_err(|problem| row.error(count, problem))?;
        if cluster.add(agent, copies).is_err() {
            cluster.notes.skip_line("agent with no resources", row.line);
        }
        Ok(())
    })?;
    cluster.notes.append(tally.finish()?);
    Ok(cluster)
}

fn refusal(input: &Input) -> InputError {
    let problem = match Top::of(input) {
        Top::Titles(header) => header.lacks("a table of agents", &["cpus"]),
        Top::Values => {
            "its header is missing: add a first row that names the columns, such as hostname, \
             cpus and mem"
                .into()
        }
        Top::NoTable => {
            "this is neither a Mesos /state or /slaves, nor a table with a cpus column".into()
        }
    };
    InputError::of(&input.name, problem)
}

pub(super) fn text_attribute(name: &str, value: String) -> v1::Attribute {
    v1::Attribute {
        name: name.into(),
        r#type: v1::value::Type::Text.into(),
        text: Some(v1::value::Text { value }),
        ..<_>::default()
    }
}
