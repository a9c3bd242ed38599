//! The columns that hold resources, in a table of jobs or of agents.

use crate::InputError;
use crate::notes::Notes;
use crate::table::{Header, Names, Row};
use crate::values::{BadValue, size_unit};

const CPUS: Names = &[
    "cpus", "cpu", "cores", "ncpus", "numcpus", "numcpu", "cpucount", "numcores", "cpucores",
    "vcpus", "vcpu",
];
const MILLI_CPUS: Names = &["cpumilli"];
const GPUS: Names = &["gpus", "ngpus", "numgpus", "numgpu", "gpucount", "gpu"];
/// Each may be followed by a unit, as in `mem_gb`.
const MEMORY: Names = &["mem", "memory", "ram"];
const DISK: Names = &["disk"];

/// What the name of a column of resources is likely to hold.
const HINTS: Names = &[
    "cpu",
    "core",
    "gpu",
    "tpu",
    "fpga",
    "accelerator",
    "mem",
    "disk",
    "storage",
    "gres",
    "tres",
    "licen",
    "resource",
    "nodes",
    "procs",
    "processors",
    "slots",
    "tasks",
];

pub fn has_cpus(header: &Header) -> bool {
    header.has(CPUS) || header.has(MILLI_CPUS)
}

/// Names those of the `unread` columns that seem to hold resources, and returns the others.
pub fn note_unread(header: &Header, unread: &[usize], notes: &mut Notes) -> Vec<usize> {
    let is_hinted = |at: &usize| {
        let name = &header.names[*at];
        name.starts_with("ram") || HINTS.iter().any(|hint| name.contains(hint))
    };
    let (hinted, others): (Vec<usize>, _) = unread.iter().copied().partition(is_hinted);
    let titles = hinted.iter().map(|&at| &header.titles[at]);
    notes.skip_all("column that may hold resources, which are not simulated", titles);
    others
}

fn gpus(number: f64) -> Result<f64, BadValue> {
    let is_valid = number < 1.0 || number.fract() == 0.0;
    if is_valid { Ok(number) } else { Err("write a whole number, or a part of one GPU".into()) }
}

/// A column, and what one of its bare numbers is in cpus or megabytes.
type Scaled = Option<(usize, f64)>;

/// Where a table has each resource.
pub struct Resources {
    cpus: Scaled,
    mem: Scaled,
    disk: Scaled,
    gpus: Option<usize>,
}

impl Resources {
    pub fn of(header: &Header) -> Self {
        let scaled = |names, unit| header.column(names).map(|at| (at, unit));
        let size = |names: Names| {
            let unit = |title: &str| names.iter().find_map(|it| size_unit(title.strip_prefix(it)?));
            let mut titles = header.names.iter().enumerate();
            scaled(names, 1.0).or_else(|| titles.find_map(|(at, title)| Some((at, unit(title)?))))
        };
        Self {
            cpus: scaled(CPUS, 1.0).or(scaled(MILLI_CPUS, 0.001)),
            mem: size(MEMORY),
            disk: size(DISK),
            gpus: header.column(GPUS),
        }
    }

    pub fn without_cpus(self) -> Self {
        Self { cpus: None, ..self }
    }

    pub fn columns(&self) -> [Option<usize>; 4] {
        let [cpus, mem, disk] = [self.cpus, self.mem, self.disk].map(|it| Some(it?.0));
        [cpus, mem, disk, self.gpus]
    }

    /// The amounts whose cells are not empty.
    pub fn read(&self, row: &Row) -> Result<Vec<(&'static str, f64)>, InputError> {
        let size = |column: Scaled| match column {
            Some((at, unit)) => row.parse(Some(at), |text| row.numbers().megabytes(text, unit)),
            None => Ok(None),
        };
        let (cpus, unit) = self.cpus.unzip();
        let amounts = [
            ("cpus", row.number(cpus)?.zip(unit).map(|(count, unit)| count * unit)),
            ("mem", size(self.mem)?),
            ("disk", size(self.disk)?),
            ("gpus", row.parse(self.gpus, |text| gpus(row.numbers().number(text)?))?),
        ];
        Ok(amounts.into_iter().filter_map(|(name, amount)| Some((name, amount?))).collect())
    }
}
