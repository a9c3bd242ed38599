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
        &["nodes", "nnodes", "numnodes"],
        &["timelimit", "requestedtime", "walltime"],
        &["wait", "waittime", "waitseconds"],
        &["gpumodel", "gputype"],
    ]
    .map(|names| header.column(names));
    let [submit, run, start, end, tasks, name, user, group, role, nodes, limit, wait, model] =
        columns;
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
        let (submit, nodes) = (row.time(submit, &mut submit_clock)?, row.count(nodes)?);
        // A start that cannot be read costs the job only its recorded wait.
        let waited = row.time(start, &mut run_clock).ok().flatten().zip(submit);
        let waited = waited.filter(|_| run_clock == submit_clock);
        if nodes.is_some_and(|it| it > 1) && row.count(tasks)?.is_some_and(|it| it > 1) {
            return Err(row.error(tasks, "give a job either tasks or nodes, and not both"));
        }
        trace.add(Job {
            is_gang: nodes.is_some_and(|nodes| nodes > 1),
            time_limit: row.duration(limit)?,
            wait: row
                .duration(wait)?
                .or(waited.and_then(|(start, submit)| start.checked_sub(submit))),
            gpu_models: row.text(model),
            line: row.line,
            name: row.text(name),
            user: row.text(user),
            group: row.text(group),
            role: row.parse(role, |text| Ok(validate_role(text).map(|()| text.to_owned())?))?,
            tasks: row.count(tasks)?.max(nodes),
            submit,
            run,
            demand: amounts(demand),
            ..Job::default()
        })
    })?;
    trace.notes.append(tally.finish()?);
    Ok(())
}
