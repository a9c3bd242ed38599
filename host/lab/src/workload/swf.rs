//! Standard Workload Format, from the Parallel Workloads Archive.

use super::trace::{Builder, Job};
use crate::cluster::{Cluster, amounts};
use crate::input::{Input, InputError, values};

const FIELDS: usize = 18;

// Fields, counted from 1 as the format's description does.
const JOB: usize = 1;
const SUBMIT: usize = 2;
const RUN: usize = 4;
const PROCESSORS: usize = 5;
const KILOBYTES_USED: usize = 7;
const KILOBYTES_ASKED: usize = 10;
const USER: usize = 12;
const GROUP: usize = 13;

pub(super) fn is_one(input: &Input) -> bool {
    let first_row =
        input.head.lines().map(str::trim).find(|it| !it.is_empty() && !it.starts_with(';'));
    let is_numbers = |row: &str| row.split_whitespace().all(|field| field.parse::<f64>().is_ok());
    input.has_extension("swf") || first_row.is_none_or(is_numbers)
}

pub(super) fn read(input: Input, trace: &mut Builder) -> Result<(), InputError> {
    trace.group_jobs(true, true)?;
    let file = &input.name.clone();
    input.lines(|line, text| {
        let Some(comment) = text.trim().strip_prefix(';') else {
            return trace.add(
                job(line, text).map_err(|(at, problem)| InputError::at(file, line, at, problem))?,
            );
        };
        if let Some((key, count)) = comment.split_once(':')
            && key.trim().eq_ignore_ascii_case("MaxProcs")
        {
            // A job needs all its processors at once, so the machine is one pool.
            let count = count.split_whitespace().next().unwrap_or_default();
            trace.cluster = Cluster::parse(&format!("1x cpus:{count}")).ok();
        }
        Ok(())
    })
}

fn job(line: u64, text: &str) -> Result<Job, (usize, String)> {
    let fields: Vec<&str> = text.split_whitespace().collect();
    if fields.len() != FIELDS {
        let problem = format!("a row must have {FIELDS} fields, and this has {}", fields.len());
        return Err((fields.len().min(FIELDS) + 1, problem));
    }
    // A negative number means "unknown".
    let known = |at: usize| match fields[at - 1].parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(Some(number).filter(|number| *number >= 0.0)),
        _ => Err((at, format!("{:.40} is not a number", fields[at - 1]))),
    };
    let time = |at| known(at)?.map(values::seconds).transpose().map_err(|problem| (at, problem));
    let name = |at, kind: &str| known(at).map(|id| id.map(|id| format!("{kind}-{id}")));
    let cpus = known(PROCESSORS)?.unwrap_or(0.0);
    let kilobytes_each = known(KILOBYTES_ASKED)?.or(known(KILOBYTES_USED)?).unwrap_or(0.0);
    Ok(Job {
        line,
        name: name(JOB, "job")?,
        user: name(USER, "user")?,
        group: name(GROUP, "group")?,
        submit: time(SUBMIT)?,
        run: time(RUN)?,
        demand: amounts([("cpus", cpus), ("mem", cpus * kilobytes_each / 1024.0)]),
        ..Job::default()
    })
}
