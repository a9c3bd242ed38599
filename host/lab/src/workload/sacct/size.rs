//! What a Slurm job held. Several columns can say so, and a site fills in only some of them.

use std::collections::BTreeSet;

use proffer_input::InputError;
use proffer_input::resources::Resources;
use proffer_input::table::{Header, Names, Row};
use proffer_input::values::{BadValue, Numbers};

/// The columns that give a job's cpus. A file needs one of them.
pub(super) const CPUS: Names = &["alloctres", "alloccpus", "ncpus", "reqtres", "reqcpus"];

/// What Slurm tracks like resources, although no node has a share of them to hand out.
const BOOKKEEPING: Names =
    &["billing", "energy", "vmem", "pages", "fs/disk", "gres/gpumem", "gres/gpuutil"];
/// Older releases print this id in place of `gpu`.
const GPU_PLUGIN: &str = "7696487";

/// What a job had, over all its nodes. Zero means that a column does not say.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub nodes: f64,
    pub cpus: f64,
    pub mem: f64,
    pub disk: f64,
    pub gpus: f64,
}

/// Where a table has a job's size.
pub(super) struct Sizes {
    slurm: [Option<usize>; 11],
    /// Columns such as `gpus`, which someone has added to the output.
    added: Resources,
}

impl Sizes {
    pub fn of(header: &Header) -> Self {
        let names: [Names; 11] = [
            &["alloctres"],
            &["reqtres"],
            &["allocgres"],
            &["reqgres"],
            &["reqmem"],
            &["alloccpus"],
            &["ncpus"],
            &["reqcpus"],
            &["nnodes"],
            &["allocnodes"],
            &["reqnodes"],
        ];
        Self {
            slurm: names.map(|names| header.column(names)),
            added: Resources::of(header).without_cpus(),
        }
    }

    pub fn columns(&self) -> Vec<Option<usize>> {
        [&self.slurm[..], &self.added.columns()].concat()
    }

    /// Takes what was allocated or, where that is not given, what was requested. Adds the names of
    /// any other resources to `others`.
    pub fn read(&self, row: &Row, others: &mut BTreeSet<String>) -> Result<Size, InputError> {
        let [given, asked, given_gres, asked_gres, asked_mem, counts @ ..] = self.slurm;
        let given = row.parse(given, |text| trackable(text, others))?;
        // In aligned columns the request is often cut short, which matters only if it is all there is.
        let asked = if given.is_some() && row.is_cut(asked) { None } else { asked };
        let asked = row.parse(asked, |text| trackable(text, others))?.unwrap_or_default();
        let given = given.unwrap_or_default();
        let [alloc_cpus, n_cpus, req_cpus, n_nodes, alloc_nodes, req_nodes] =
            counts.map(|column| row.parse(column, count).map(Option::unwrap_or_default));
        let added = self.added.read(row)?;
        let added = |name| added.iter().find(|it| it.0 == name).map_or(0.0, |it| it.1);

        let cpus = first([given.cpus, alloc_cpus?, n_cpus?, asked.cpus, req_cpus?]);
        let nodes = first([given.nodes, n_nodes?, alloc_nodes?, asked.nodes, req_nodes?]);
        let nodes = nodes.ceil().max(1.0);
        let asked_mem = row.parse(asked_mem, |text| memory(text, cpus, nodes))?.unwrap_or(0.0);
        // The allocation is over all nodes, and the request is for each.
        let mut gres = |column, times| {
            row.parse(column, |text| generic(text, times, others)).map(Option::unwrap_or_default)
        };
        let gpus = [
            given.gpus,
            gres(given_gres, 1.0)?,
            asked.gpus,
            gres(asked_gres, nodes)?,
            added("gpus"),
        ];
        let mem = first([given.mem, asked_mem, asked.mem, added("mem")]);
        Ok(Size { nodes, cpus, mem, disk: added("disk"), gpus: first(gpus).ceil() })
    }
}

fn first<const N: usize>(amounts: [f64; N]) -> f64 {
    amounts.into_iter().find(|amount| *amount > 0.0).unwrap_or(0.0)
}

/// Reads `cpu=8,gres/gpu:a100=2,mem=4G,node=2`.
fn trackable(text: &str, others: &mut BTreeSet<String>) -> Result<Size, BadValue> {
    let (mut size, mut typed_gpus) = (Size::default(), 0.0);
    for pair in text.split(',').filter(|pair| !pair.trim().is_empty()) {
        let (name, amount) = pair.split_once('=').ok_or("write pairs, as in cpu=2,mem=4G")?;
        let (name, amount) = (name.trim().to_ascii_lowercase(), amount.trim());
        match name.as_str() {
            "cpu" => size.cpus = count(amount)?,
            "node" => size.nodes = count(amount)?,
            "mem" => size.mem = Numbers::DecimalPoint.megabytes(amount, 1.0)?,
            "gres/gpu" => size.gpus = count(amount)?,
            typed if typed.starts_with("gres/gpu:") => typed_gpus += count(amount)?,
            other if BOOKKEEPING.contains(&other) => {}
            _ => _ = others.insert(name),
        }
    }
    // Where both are tracked, the plain count already holds the typed ones.
    Ok(Size { gpus: size.gpus.max(typed_gpus), ..size })
}

/// Counts the GPUs in `gpu:2`, `gpu:a100:1,gpu:v100:1` or `gpu`, each of which holds `times` over.
fn generic(text: &str, times: f64, others: &mut BTreeSet<String>) -> Result<f64, BadValue> {
    // Remarks such as `(IDX:0,2)` hold separators of their own.
    let text: String = text.to_ascii_lowercase().split(['(', ')']).step_by(2).collect();
    let mut gpus = 0.0;
    for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
        let (entry, times) = entry.strip_prefix("per_job:").map_or((entry, times), |it| (it, 1.0));
        let entry = ["per_node:", "gres:", "gres/"]
            .iter()
            .fold(entry, |it, mark| it.trim_start_matches(mark));
        match entry.split([':', '=']).collect::<Vec<_>>()[..] {
            ["gpu" | GPU_PLUGIN] => gpus += times,
            // A second part is a count or a model.
            ["gpu" | GPU_PLUGIN, second] => gpus += times * count(second).unwrap_or(1.0),
            ["gpu" | GPU_PLUGIN, .., amount] => gpus += times * count(amount)?,
            _ => {
                _ = others
                    .insert(entry.trim_end_matches(|c: char| c.is_ascii_digit() || c == ':').into())
            }
        }
    }
    Ok(gpus)
}

/// Before Slurm 21.08 the request was for each cpu (`4Gc`) or each node (`4Gn`).
fn memory(text: &str, cpus: f64, nodes: f64) -> Result<f64, BadValue> {
    let marks = [('c', cpus), ('n', nodes), ('?', 0.0)];
    let marked =
        marks.into_iter().find_map(|(mark, times)| Some((text.strip_suffix(mark)?, times)));
    let (size, times) = marked.unwrap_or((text, 1.0));
    Ok(Numbers::DecimalPoint.megabytes(size, 1.0)? * times)
}

/// Slurm shortens 2,048 to `2K`.
fn count(text: &str) -> Result<f64, BadValue> {
    let (number, unit) = text.strip_suffix('K').map_or((text, 1.0), |number| (number, 1024.0));
    Ok(Numbers::DecimalPoint.number(number)? * unit)
}
