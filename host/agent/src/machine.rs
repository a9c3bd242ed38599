//! What this machine has to offer.

use std::path::Path;

use nix::sys::statvfs::statvfs;
use nix::sys::sysinfo::sysinfo;
use proffer_mesos::v1::Resource;
use proffer_mesos::{ranges, scalar};

use crate::Error;

use crate::state::MEGABYTE;

/// Adds to `given` the standard resources that it does not name, and drops amounts of zero.
pub fn complete(given: &[Resource], work_dir: &Path) -> Result<Vec<Resource>, Error> {
    let cpus = std::thread::available_parallelism().map_err(Error::during("count the cpus"))?;
    let mem = sysinfo().map_err(Error::during("measure the memory"))?.ram_total();
    let disk = statvfs(work_dir).map_err(Error::at(work_dir))?;
    let detected = [
        scalar("cpus", cpus.get() as f64),
        scalar("mem", spare(mem / MEGABYTE, 1024)),
        scalar("disk", spare(disk.blocks() * disk.fragment_size() / MEGABYTE, 5120)),
        ranges("ports", [31000..=32000]),
    ];
    let missing = detected.into_iter().filter(|found| given.iter().all(|r| r.name != found.name));
    Ok(given.iter().cloned().chain(missing).filter(|resource| !is_empty(resource)).collect())
}

/// Leaves the system `kept` megabytes, or half of a small total.
fn spare(total: u64, kept: u64) -> f64 {
    (total - kept.min(total / 2)) as f64
}

fn is_empty(resource: &Resource) -> bool {
    resource.scalar.is_none_or(|scalar| scalar.value == 0.0)
        && resource.ranges.as_ref().is_none_or(|ranges| ranges.range.is_empty())
        && resource.set.as_ref().is_none_or(|set| set.item.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_not_named_is_detected() {
        let given = [scalar("cpus", 0.5), scalar("disk", 0.0), scalar("gpus", 1.0)];
        let all = complete(&given, Path::new(".")).unwrap();
        let names: Vec<_> = all.iter().map(|resource| resource.name.as_str()).collect();
        assert_eq!(names, ["cpus", "gpus", "mem", "ports"]);
        assert_eq!(all[0], given[0]);
    }

    #[test]
    fn the_system_keeps_its_share() {
        assert_eq!((spare(8192, 1024), spare(1000, 1024)), (7168.0, 500.0));
    }
}
