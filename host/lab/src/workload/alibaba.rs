//! The pod list of Alibaba's cluster-trace-gpu-v2023.

use super::trace::{Builder, Job};
use crate::cluster::amounts;
use crate::input::table::{Header, Names};
use crate::input::values::Clock;
use crate::input::{Input, InputError};

const REQUIRED: [Names; 4] =
    [&["cpumilli"], &["creationtime"], &["scheduledtime"], &["deletiontime"]];

pub(super) fn header(input: &Input) -> Option<Header> {
    Header::find(input, &REQUIRED)
}

pub(super) fn read(input: Input, header: &Header, trace: &mut Builder) -> Result<(), InputError> {
    let [cpus, created, scheduled, deleted] = REQUIRED.map(|names| header.column(names));
    let optional: [Names; 6] =
        [&["name"], &["memorymib"], &["numgpu"], &["gpumilli"], &["gpuspec"], &["qos"]];
    let [name, mem, gpus, gpu_share, gpu_model, qos] = optional.map(|names| header.column(names));
    trace.group_jobs(false, qos.is_some())?;
    let mut clock = Clock::default();
    header.rows(input, |row| {
        let line = format_args!("line {}", row.line);
        let Some(start) = row.time(scheduled, &mut clock)? else {
            trace.notes.skip("pod that was never scheduled", line);
            return Ok(());
        };
        let gpus = row.count(gpus)?.unwrap_or(0) as f64;
        if gpus > 0.0 && row.number(gpu_share)?.is_some_and(|thousandths| thousandths < 1000.0) {
            trace.notes.adjust("pod that wants part of a GPU, and gets a whole one", line);
        }
        if row.text(gpu_model).is_some() {
            trace.notes.adjust("pod that wants certain GPU models, and takes any", line);
        }
        let cpus = row.number(cpus)?.unwrap_or(0.0) / 1000.0;
        trace.add(Job {
            line: row.line,
            name: row.text(name),
            group: row.text(qos),
            submit: row.time(created, &mut clock)?,
            run: row.time(deleted, &mut clock)?.and_then(|end| end.checked_sub(start)),
            demand: amounts([
                ("cpus", cpus),
                ("mem", row.number(mem)?.unwrap_or(0.0)),
                ("gpus", gpus),
            ]),
            ..Job::default()
        })
    })
}
