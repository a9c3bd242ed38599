//! The output of Slurm's `sacct --parsable2`.

use super::trace::{Builder, Job};
use crate::cluster::amounts;
use crate::input::table::{Header, Names, Row};
use crate::input::values::{Clock, Numbers};
use crate::input::{Input, InputError};

const JOB: Names = &["jobid", "jobidraw"];
const SUBMIT: Names = &["submit"];
const ELAPSED: Names = &["elapsedraw", "elapsed"];
const SIZE: Names = &["alloctres", "alloccpus", "ncpus"];

pub(super) fn header(input: &Input) -> Option<Header> {
    Header::find(input, &[JOB, SUBMIT, ELAPSED, SIZE])
}

pub(super) fn read(input: Input, header: &Header, trace: &mut Builder) -> Result<(), InputError> {
    let columns = [JOB, SUBMIT, ELAPSED, &["user"], &["account", "group"]];
    let [id, submit, elapsed, user, group] = columns.map(|names| header.column(names));
    let size_columns = Size::COLUMNS.map(|names| header.column(names));
    trace.group_jobs(user.is_some(), group.is_some())?;
    let mut clock = Clock::default();
    header.rows(input, |row| {
        let name = row.text(id);
        if name.as_ref().is_some_and(|name| name.contains('.')) {
            trace.notes.skip_line("step of a job, which the job's own row covers", row.line);
            return Ok(());
        }
        let Size { nodes, cpus, mem, gpus } = Size::read(row, size_columns)?;
        if nodes > 1.0 {
            let cause = "job on several nodes, run as that many equal, independent tasks";
            trace.notes.adjust(cause, format_args!("line {}", row.line));
        }
        trace.add(Job {
            line: row.line,
            name,
            user: row.text(user),
            group: row.text(group),
            submit: row.time(submit, &mut clock)?,
            run: row.parse(elapsed, |text| match text.matches(':').count() {
                // Slurm's short form is minutes and seconds.
                1 => Numbers::DecimalPoint.duration(&format!("0:{text}")),
                _ => Numbers::DecimalPoint.duration(text),
            })?,
            tasks: Some(nodes as usize),
            demand: amounts([
                ("cpus", cpus / nodes),
                ("mem", mem / nodes),
                ("gpus", (gpus / nodes).ceil()),
            ]),
            ..Job::default()
        })
    })
}

/// What a job had, over all its nodes.
struct Size {
    nodes: f64,
    cpus: f64,
    mem: f64,
    gpus: f64,
}

impl Size {
    const COLUMNS: [Names; 4] =
        [&["alloctres"], &["alloccpus", "ncpus"], &["nnodes", "allocnodes"], &["reqmem"]];

    fn read(row: &Row, [tres, cpus, nodes, mem]: [Option<usize>; 4]) -> Result<Self, InputError> {
        let tracked = |name: &str| {
            let amount = row.parse(tres, |text| {
                let mut pairs = text.split(',').filter_map(|pair| pair.split_once('='));
                let found = pairs.find(|(key, _)| key.trim().eq_ignore_ascii_case(name));
                let read = |text| {
                    if name == "mem" { Numbers::DecimalPoint.megabytes(text) } else { count(text) }
                };
                found.map(|(_, amount)| read(amount)).transpose()
            });
            amount.map(Option::flatten)
        };
        let cpus = tracked("cpu")?.or(row.parse(cpus, count)?).unwrap_or(0.0);
        let nodes = tracked("node")?.or(row.parse(nodes, count)?).unwrap_or(1.0).ceil().max(1.0);
        // Before Slurm 21.08 the request was for each cpu (`4Gc`) or each node (`4Gn`).
        let asked = row.parse(mem, |text| {
            let each = [('c', cpus), ('n', nodes), ('?', 0.0)].into_iter();
            let mut each = each.filter_map(|(mark, times)| Some((text.strip_suffix(mark)?, times)));
            let (size, times) = each.next().unwrap_or((text, 1.0));
            Ok(Numbers::DecimalPoint.megabytes(size)? * times)
        })?;
        let mem = tracked("mem")?.or(asked).unwrap_or(0.0);
        Ok(Self { nodes, cpus, mem, gpus: tracked("gres/gpu")?.unwrap_or(0.0) })
    }
}

/// Slurm shortens 2,048 to `2K`.
fn count(text: &str) -> Result<f64, String> {
    let (number, unit) = text.strip_suffix('K').map_or((text, 1.0), |number| (number, 1024.0));
    Ok(Numbers::DecimalPoint.number(number)? * unit)
}
