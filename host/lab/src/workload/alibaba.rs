//! The pod list of Alibaba's cluster-trace-gpu-v2023.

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
        let Some(start) = row.time(scheduled, &mut clock)? else {
            trace.notes.skip_line("pod that was never scheduled", row.line);
            unscheduled += 1;
            return Ok(());
        };
        let (mut demand, share) = (resources.read(row)?, row.number(gpu_share)?);
        if demand.iter().all(|(name, _)| *name != "gpus") {
            demand.extend(share.map(|thousandths| ("gpus", (thousandths / 1000.0).ceil())));
        }
        let job = Job {
            line: row.line,
            name: row.text(name),
            group: row.text(qos),
            submit: row.time(created, &mut clock)?,
            run: row.time(deleted, &mut clock)?.and_then(|end| end.checked_sub(start)),
            demand: amounts(demand),
            ..Job::default()
        };
        if job.demand.amount("gpus") > 0.0 && share.is_some_and(|thousandths| thousandths < 1000.0)
        {
            trace.notes.adjust_line("pod that wants part of a GPU, and gets a whole one", row.line);
        }
        if row.text(gpu_model).is_some() {
            trace.notes.adjust_line("pod that wants certain GPU models, and takes any", row.line);
        }
        trace.add(job)
    })?;
    trace.notes.append(tally.without(unscheduled).finish()?);
    Ok(())
}
