//! The output of Slurm's `sacct`, with bars or in aligned columns.

mod size;

use std::collections::BTreeSet;
use std::time::Duration;

use size::Sizes;

use super::trace::{Builder, Job};
use crate::cluster::amounts;
use proffer_input::resources;
use proffer_input::table::{Header, Names, Row};
use proffer_input::values::{BadValue, Clock, Numbers};
use proffer_input::{Input, InputError};

const JOB: Names = &["jobid", "jobidraw"];
const SUBMIT: Names = &["submit"];
const ELIGIBLE: Names = &["eligible"];
const ELAPSED: Names = &["elapsedraw", "elapsed"];
const START: Names = &["start"];
const END: Names = &["end"];

/// What users write freely. Slurm prints a bar in these as it is.
const FREE_TEXT: Names = &[
    "jobname",
    "comment",
    "admincomment",
    "systemcomment",
    "constraints",
    "extra",
    "submitline",
    "workdir",
    "stdin",
    "stdout",
    "stderr",
    "wckey",
];
/// Parts of the names of columns that tell what a job used or how, rather than what it held.
const USAGE: Names = &[
    "ave",
    "max",
    "min",
    "time",
    "usage",
    "freq",
    "totalcpu",
    "usercpu",
    "systemcpu",
    "planned",
    "resv",
    "ntasks",
];

pub(super) fn is_header(header: &Header) -> bool {
    lacking(header).is_empty()
}

pub(super) fn resembles(header: &Header) -> bool {
    header.has(size::CPUS) || (header.has(JOB) && header.is_laid_out_like_sacct())
}

pub(super) fn lacking(header: &Header) -> Vec<&'static str> {
    let needed = [
        ("JobID", header.has(JOB)),
        ("Submit", header.has(SUBMIT) || header.has(ELIGIBLE)),
        ("Elapsed", header.has(ELAPSED) || (header.has(START) && header.has(END))),
        ("AllocTRES", header.has(size::CPUS)),
    ];
    needed.into_iter().filter(|(_, is_there)| !is_there).map(|(title, _)| title).collect()
}

pub(super) fn read(
    input: Input,
    mut header: Header,
    trace: &mut Builder,
) -> Result<(), InputError> {
    let names: [Names; 15] = [
        &["jobid"],
        &["jobidraw"],
        SUBMIT,
        ELIGIBLE,
        &["elapsedraw"],
        &["elapsed"],
        START,
        END,
        &["timelimit"],
        &["timelimitraw"],
        &["user"],
        &["uid"],
        &["account"],
        &["group"],
        &["gid"],
    ];
    let columns = names.map(|names| header.column(names));
    let [
        id,
        raw_id,
        submit,
        eligible,
        seconds,
        elapsed,
        start,
        end,
        limit,
        minutes,
        user,
        uid,
        groups @ ..,
    ] = columns;
    let sizes = Sizes::of(&header);
    let used = [&columns[..], &sizes.columns()].concat();
    header.free_text = free_text(&header, &used);
    let mut unread = header.others(&used);
    unread.retain(|&at| !USAGE.iter().any(|part| header.names[at].contains(part)));
    resources::note_unread(&header, &unread, &mut trace.notes);

    let (mut clock, mut steps, mut unsimulated) = (Clock::default(), 0, BTreeSet::new());
    let tally = header.rows(input, |row| {
        let filled = |columns: &[Option<usize>]| {
            columns.iter().copied().find(|at| row.text(*at).is_some()).flatten()
        };
        let id = filled(&[id, raw_id]);
        if row.text(id).is_some_and(|name| name.contains('.')) {
            trace.notes.skip_line("step of a job, which the job's own row covers", row.line);
            steps += 1;
            return Ok(());
        }
        // An id that is cut short may be a step's, so it is no name to go by.
        let name = row.parse(id, |text| Ok(text.to_owned()))?;
        let size = sizes.read(row, &mut unsimulated)?;
        let run = match row.parse(filled(&[seconds, elapsed]), duration)? {
            Some(run) => Some(run),
            None => (time(row, end, &mut clock)?.zip(time(row, start, &mut clock)?))
                .and_then(|(end, start)| end.checked_sub(start)),
        };
        let (submitted, user, group) =
            (filled(&[submit, eligible]), filled(&[user, uid]), filled(&groups));
        let submit = time(row, submitted, &mut clock)?;
        // These say only what to show and to tell a policy, so `UNLIMITED` or the like costs no row.
        let started = time(row, start, &mut clock).ok().flatten();
        let minutes = row.duration(minutes).ok().flatten().map(|it| it * 60);
        let job = Job {
            time_limit: row.parse(limit, duration).ok().flatten().or(minutes),
            wait: started.zip(submit).and_then(|(start, submit)| start.checked_sub(submit)),
            is_gang: true,
            line: row.line,
            name,
            user: row.text(user),
            group: row.text(group),
            submit,
            run,
            tasks: Some(size.nodes as usize),
            demand: amounts([
                ("cpus", size.cpus / size.nodes),
                ("mem", size.mem / size.nodes),
                ("disk", size.disk / size.nodes),
                ("gpus", (size.gpus / size.nodes).floor()),
            ]),
            odd_gpus: (size.gpus % size.nodes) as usize,
            ..Job::default()
        };
        let adjustments = [
            (
                job.submit.is_some() && submitted == eligible,
                "job that arrives when it became eligible",
            ),
            (row.is_cut(user) || row.is_cut(group), "job whose user or account is cut short"),
        ];
        for (_, cause) in adjustments.into_iter().filter(|(applies, _)| *applies) {
            trace.notes.adjust_line(cause, row.line);
        }
        trace.add(job)
    })?;
    trace.notes.skip_all("resource that is not simulated", unsimulated);
    trace.notes.append(tally.without(steps).finish()?);
    Ok(())
}

/// The column to blame for a row's extra bars. With none that is `used` between the first and the
/// last column of free text, it does not matter which of them held the bars.
fn free_text(header: &Header, used: &[Option<usize>]) -> Option<usize> {
    let is_free = |name: &String| FREE_TEXT.contains(&name.as_str());
    let (first, last) =
        (header.names.iter().position(is_free)?, header.names.iter().rposition(is_free)?);
    let is_certain = !used.iter().flatten().any(|at| (first..last).contains(at));
    (is_certain && header.is_laid_out_like_sacct()).then_some(first)
}

/// Slurm has words for a time that has not come.
fn time(
    row: &Row,
    column: Option<usize>,
    clock: &mut Clock,
) -> Result<Option<Duration>, InputError> {
    match row.text(column).as_deref() {
        Some("Unknown" | "None") => Ok(None),
        _ => row.time(column, clock),
    }
}

/// Slurm's short form is minutes and seconds.
fn duration(text: &str) -> Result<Duration, BadValue> {
    if text.matches(':').count() != 1 || text.starts_with('-') {
        return Numbers::DecimalPoint.duration(text);
    }
    let (days, rest) = text.split_once('-').unwrap_or(("0", text));
    Numbers::DecimalPoint.duration(&format!("{days}-0:{rest}"))
}
