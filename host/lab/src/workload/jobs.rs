//! A CSV file of jobs.

use proffer_master::validate_role;

use super::trace::{Builder, Job};
use crate::cluster::amounts;
use proffer_input::resources::{self, Resources};
use proffer_input::table::{Header, Names};
use proffer_input::values::Clock;
use proffer_input::{Input, InputError};

const SUBMIT: Names =
    &["submit", "submittime", "submitted", "submitseconds", "arrival", "arrivaltime"];
const RUN: Names = &["run", "runtime", "runseconds", "duration", "durationseconds", "elapsed"];
const START: Names = &["start", "starttime", "started", "startseconds"];
const END: Names = &["end", "endtime", "ended", "endseconds", "finish", "finishtime", "finished"];

pub(super) fn is_header(header: &Header) -> bool {
    lacking(header).is_empty()
}

pub(super) fn lacking(header: &Header) -> Vec<&'static str> {
    let needed = [
        ("submit", header.has(SUBMIT)),
        ("run", header.has(RUN) || (header.has(START) && header.has(END))),
        ("cpus", resources::has_cpus(header)),
    ];
    needed.into_iter().filter(|(_, is_there)| !is_there).map(|(name, _)| name).collect()
}

pub(super) fn read(input: Input, header: &Header, trace: &mut Builder) -> Result<(), InputError> {
    let columns = [
        SUBMIT,
        RUN,
        START,
        END,
        &["tasks"],
        &["job", "jobid", "id", "name", "jobname"],
        &["user", "username"],
        &["group"],
        &["role"],
    ]
    .map(|names| header.column(names));
    let [submit, run, start, end, tasks, name, user, group, role] = columns;
    let resources = Resources::of(header);
    let unread = header.others(&[&columns[..], &resources.columns()].concat());
    let unknown = resources::note_unread(header, &unread, &mut trace.notes);
    trace.notes.skip_all("unknown column", unknown.iter().map(|&at| &header.titles[at]));

    let (mut submit_clock, mut run_clock) = (Clock::default(), Clock::default());
    let tally = header.rows(input, |row| {
        let demand = resources.read(row)?;
        let run = match row.duration(run)? {
            Some(run) => Some(run),
            None => (row.time(end, &mut run_clock)?.zip(row.time(start, &mut run_clock)?))
                .and_then(|(end, start)| end.checked_sub(start)),
        };
        trace.add(Job {
            line: row.line,
            name: row.text(name),
            user: row.text(user),
            group: row.text(group),
            role: row.parse(role, |text| Ok(validate_role(text).map(|()| text.to_owned())?))?,
            tasks: row.count(tasks)?,
            submit: row.time(submit, &mut submit_clock)?,
            run,
            demand: amounts(demand),
            ..Job::default()
        })
    })?;
    trace.notes.append(tally.finish()?);
    Ok(())
}
