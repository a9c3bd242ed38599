//! Standard Workload Format, from the Parallel Workloads Archive.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::trace::{Builder, Job};
use crate::cluster::{Cluster, amounts};
use proffer_input::{Input, InputError, Tally, values};

const FIELDS: usize = 18;
/// How many rows are looked at to tell the format.
const SAMPLED_ROWS: usize = 20;

// Fields, counted from 1 as the format's description does.
const JOB: usize = 1;
const SUBMIT: usize = 2;
const WAIT: usize = 3;
const RUN: usize = 4;
const PROCESSORS: usize = 5;
const KILOBYTES_USED: usize = 7;
const PROCESSORS_ASKED: usize = 8;
const TIME_ASKED: usize = 9;
const KILOBYTES_ASKED: usize = 10;
const STATUS: usize = 11;
const USER: usize = 12;
const GROUP: usize = 13;

/// The statuses of one stretch of a job that was suspended: to be continued, last, and last but
/// failed.
const PARTIAL: [f64; 3] = [2.0, 3.0, 4.0];

pub(super) fn is_one(input: &Input) -> bool {
    let lines = input.head.split(['\r', '\n']).map(str::trim);
    let rows: Vec<_> =
        lines.filter(|it| !it.is_empty() && !it.starts_with(';')).take(SAMPLED_ROWS).collect();
    let is_numbers = |row: &&&str| {
        let words = row.split_whitespace().filter(|field| field.parse::<f64>().is_err());
        4 * words.count() < row.split_whitespace().count()
    };
    input.has_extension("swf") || 2 * rows.iter().filter(is_numbers).count() >= rows.len()
}

pub(super) fn read(input: Input, trace: &mut Builder) -> Result<(), InputError> {
    let (file, mut tally) = (&input.name.clone(), Tally::default());
    let (mut machine, mut stretches) = (Machine::default(), Stretches::default());
    input.lines(|line, text| {
        if let Some(comment) = text.trim().strip_prefix(';') {
            machine.hear(comment, line, trace);
            return Ok(());
        }
        tally.count(match row(line, text) {
            Ok(row) => stretches.whole(row).map_or(Ok(()), |job| trace.add(job)),
            Err((at, problem)) => {
                Err(InputError::at(file, line, at, problem).costing("row that cannot be read"))
            }
        })
    })?;
    trace.notes.append(tally.finish()?);
    machine.finish(trace);
    stretches.finish(trace)
}

/// What the header says of the machine. A job needs all its processors at once, so it is one pool.
#[derive(Default)]
struct Machine {
    processors: Option<Cluster>,
    nodes: Option<(Cluster, u64)>,
    origin: Duration,
}

impl Machine {
    fn hear(&mut self, comment: &str, line: u64, trace: &mut Builder) {
        let Some((key, value)) = comment.split_once(':') else { return };
        let key = key.trim().to_ascii_lowercase();
        if key == "unixstarttime" {
            let seconds = value.trim().parse().ok().and_then(|it| values::seconds(it).ok());
            self.origin = seconds.unwrap_or_default();
        }
        if key != "maxprocs" && key != "maxnodes" {
            return;
        }
        // The sizes of partitions may follow in brackets.
        let count = value.trim().split([' ', '\t', '(']).next().unwrap_or_default();
        match Cluster::parse(&format!("1x cpus:{count}")) {
            Ok(pool) if key == "maxprocs" => self.processors = Some(pool),
            Ok(pool) => self.nodes = Some((pool, line)),
            Err(_) => trace.notes.skip_line("size of the machine that cannot be read", line),
        }
    }

    fn finish(self, trace: &mut Builder) {
        trace.count_processors_from(self.origin);
        trace.cluster = self.processors.or_else(|| {
            let (mut pool, line) = self.nodes?;
            pool.notes.adjust_line("MaxNodes without MaxProcs, so a node is one cpu", line);
            Some(pool)
        });
    }
}

/// A log may list each stretch that a suspended job ran, with or without a row for the whole job.
#[derive(Default)]
struct Stretches {
    whole: FxHashSet<u64>,
    partial: BTreeMap<u64, Vec<Job>>,
}

impl Stretches {
    /// Returns the row's job if it is a whole one, and else keeps it.
    fn whole(&mut self, Row { number, is_partial, job }: Row) -> Option<Job> {
        match number {
            Some(number) if is_partial => {
                self.partial.entry(number).or_default().push(job);
                None
            }
            _ => {
                self.whole.extend(number);
                Some(job)
            }
        }
    }

    fn finish(self, trace: &mut Builder) -> Result<(), InputError> {
        for (number, parts) in self.partial {
            if self.whole.contains(&number) {
                let cause = "part of a job, which the job's own row covers";
                parts.iter().for_each(|part| trace.notes.skip_line(cause, part.line));
                continue;
            }
            let joined = parts.into_iter().reduce(|job, part| {
                trace.notes.adjust_line("part of a job, joined to its first part", part.line);
                let run = job.run.into_iter().chain(part.run).reduce(|a, b| a.saturating_add(b));
                let run = run.filter(|run| values::seconds(run.as_secs_f64()).is_ok());
                Job { submit: job.submit.or(part.submit), run, ..job }
            });
            joined.map_or(Ok(()), |job| trace.add(job))?;
        }
        Ok(())
    }
}

struct Row {
    number: Option<u64>,
    is_partial: bool,
    job: Job,
}

fn row(line: u64, text: &str) -> Result<Row, (usize, String)> {
    let fields: Vec<&str> = text.split_whitespace().collect();
    if fields.len() != FIELDS {
        let problem = format!("a row must have {FIELDS} fields, and this has {}", fields.len());
        return Err((fields.len().min(FIELDS) + 1, problem));
    }
    // A negative number means "unknown".
    let known = |at: usize| match fields[at - 1].parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(Some(number).filter(|number| *number >= 0.0)),
        _ => Err((at, format!("{:.40} is not a number, in field {at}", fields[at - 1]))),
    };
    let amount = |at, fallback| match known(at)?.filter(|amount| *amount > 0.0) {
        Some(amount) => Ok(amount),
        None => known(fallback).map(Option::unwrap_or_default),
    };
    let time = |at| known(at)?.map(values::seconds).transpose().map_err(|problem| (at, problem));
    let name = |at, kind: &str| known(at).map(|id| id.map(|id| format!("{kind}-{id}")));
    let cpus = amount(PROCESSORS, PROCESSORS_ASKED)?;
    let kilobytes_each = amount(KILOBYTES_ASKED, KILOBYTES_USED)?;
    let job = Job {
        line,
        name: name(JOB, "job")?,
        user: name(USER, "user")?,
        group: name(GROUP, "group")?,
        submit: time(SUBMIT)?,
        run: time(RUN)?,
        wait: time(WAIT)?,
        time_limit: time(TIME_ASKED)?,
        demand: amounts([("cpus", cpus), ("mem", cpus * kilobytes_each / 1024.0)]),
        ..Job::default()
    };
    let is_partial = known(STATUS)?.is_some_and(|status| PARTIAL.contains(&status));
    Ok(Row { number: known(JOB)?.map(|number| number as u64), is_partial, job })
}
