//! The pod list of Alibaba's cluster-trace-gpu-v2023.

use std::time::Duration;

use super::trace::{Builder, Job};
use crate::cluster::amounts;
use proffer_input::resources::{self, Resources};
use proffer_input::table::{Header, Names};
use proffer_input::values::Clock;
use proffer_input::{Input, InputError};

const REQUIRED: [(&str, Names); 4] = [
    ("cpu_milli", &["cpumilli"]),
    ("creation_time", &["creationtime"]),
    ("scheduled_time", &["scheduledtime"]),
    ("deletion_time", &["deletiontime"]),
];

pub(super) fn is_header(header: &Header) -> bool {
    lacking(header).is_empty()
}

pub(super) fn resembles(header: &Header) -> bool {
    lacking(header).len() <= 2 || (header.has(&["cpumilli"]) && header.has(&["gpumilli"]))
}

pub(super) fn lacking(header: &Header) -> Vec<&'static str> {
    REQUIRED.into_iter().filter(|(_, names)| !header.has(names)).map(|(title, _)| title).collect()
}

pub(super) fn read(input: Input, header: &Header, trace: &mut Builder) -> Result<(), InputError> {
    let [_, created, scheduled, deleted] = REQUIRED.map(|(_, names)| header.column(names));
    let optional: [Names; 4] = [&["name"], &["gpumilli"], &["gpuspec"], &["qos"]];
    let optional = optional.map(|names| header.column(names));
    let ([name, gpu_share, gpu_model, qos], resources) = (optional, Resources::of(header));
    let unread = header.others(&[optional, resources.columns()].concat());
    resources::note_unread(header, &unread, &mut trace.notes);

    let (mut clock, mut unscheduled) = (Clock::default(), 0);
    let tally = header.rows(input, |row| {
        let (start, submit) = (row.time(scheduled, &mut clock)?, row.time(created, &mut clock)?);
        if start.is_none() && !trace.reading.keeps_unrun {
            trace.notes.skip_line("pod that was never scheduled", row.line);
            unscheduled += 1;
            return Ok(());
        }
        let (mut demand, share) = (resources.read(row)?, row.number(gpu_share)?);
        let count = demand.extract_if(.., |(name, _)| *name == "gpus").next().map(|it| it.1);
        let part = share.map(|thousandths| thousandths / 1000.0).filter(|it| *it > 0.0);
        demand.extend(match (count, part) {
            (None | Some(1.0), Some(part)) if part < 1.0 => Some(("gpus", part)),
            _ => count.or(part.map(f64::ceil)).map(|count| ("gpus", count)),
        });
        let between = |from: Option<Duration>, to: Option<Duration>| to?.checked_sub(from?);
        trace.add(Job {
            line: row.line,
            name: row.text(name),
            group: row.text(qos),
            submit,
            run: between(start, row.time(deleted, &mut clock)?),
            wait: between(submit, start),
            gpu_models: row.text(gpu_model),
            demand: amounts(demand),
            ..Job::default()
        })
    })?;
    trace.notes.append(tally.without(unscheduled).finish()?);
    Ok(())
}
