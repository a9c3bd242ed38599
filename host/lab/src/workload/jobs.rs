//! A CSV file of jobs.

use proffer_master::validate_role;

use super::trace::{Builder, Job};
use crate::cluster::amounts;
use crate::input::table::{Header, Names};
use crate::input::values::Clock;
use crate::input::{Input, InputError};

const SUBMIT: Names =
    &["submit", "submittime", "submitted", "submitseconds", "arrival", "arrivaltime"];
const RUN: Names = &["run", "runtime", "runseconds", "duration", "durationseconds", "elapsed"];
const CPUS: Names = &["cpus", "cpu", "cores"];

pub(super) fn header(input: &Input) -> Option<Header> {
    Header::find(input, &[SUBMIT, RUN, CPUS])
}

/// What to tell someone whose table has two of the three columns that a job needs.
pub(super) fn lacking_column(input: &Input) -> Option<String> {
    let choices = [(SUBMIT, [RUN, CPUS]), (RUN, [SUBMIT, CPUS]), (CPUS, [SUBMIT, RUN])];
    choices.into_iter().find_map(|(lacking, others)| {
        let titles = Header::find(input, &others)?.titles.join(", ");
        Some(format!("a table of jobs needs a column named {}, and has {titles:.200}", lacking[0]))
    })
}

pub(super) fn read(input: Input, header: &Header, trace: &mut Builder) -> Result<(), InputError> {
    let columns = [
        SUBMIT,
        RUN,
        CPUS,
        &["mem", "memory", "memmb", "memorymb"],
        &["disk", "diskmb"],
        &["gpus", "gpu"],
        &["tasks"],
        &["job", "jobid", "id", "name", "jobname"],
        &["user", "username"],
        &["group"],
        &["role"],
    ]
    .map(|names| header.column(names));
    let [submit, run, cpus, mem, disk, gpus, tasks, name, user, group, role] = columns;
    for unknown in header.others(&columns) {
        trace.notes.skip("unknown column", &header.titles[unknown]);
    }
    trace.group_jobs(user.is_some(), group.is_some())?;
    let mut clock = Clock::default();
    header.rows(input, |row| {
        let demand = [
            ("cpus", row.number(cpus)?),
            ("mem", row.megabytes(mem)?),
            ("disk", row.megabytes(disk)?),
            ("gpus", row.count(gpus)?.map(|count| count as f64)),
        ];
        trace.add(Job {
            line: row.line,
            name: row.text(name),
            user: row.text(user),
            group: row.text(group),
            role: row.parse(role, |text| validate_role(text).map(|()| text.to_owned()))?,
            submit: row.time(submit, &mut clock)?,
            run: row.duration(run)?,
            tasks: row.count(tasks)?,
            labels: <_>::default(),
            demand: amounts(demand.map(|(name, amount)| (name, amount.unwrap_or(0.0)))),
        })
    })
}
