//! Questions about processes that only `/proc` can answer.

use std::fs;
use std::path::Path;

use nix::unistd::{SysconfVar, sysconf};

use super::Usage;
use super::family::{Stat, descendants};

/// Whether a descendant of `ancestor` holds the socket with this inode.
pub fn holds_socket(ancestor: u32, inode: u32) -> bool {
    let socket = format!("socket:[{inode}]");
    descendants(ancestor).into_iter().any(|process| {
        let open =
            fs::read_dir(format!("/proc/{}/fd", process.pid)).into_iter().flatten().flatten();
        let mut targets = open.filter_map(|entry| fs::read_link(entry.path()).ok());
        targets.any(|target| target == Path::new(&socket))
    })
}

/// What the processes below a supervisor use. Memory that several of them share counts for each.
pub fn usage(supervisor: u32) -> Usage {
    let per_second = sysconf(SysconfVar::CLK_TCK).ok().flatten().unwrap_or(100) as f64;
    let mut usage = Usage::default();
    let mut add_time = |[user, system]: [u64; 2]| {
        usage.user_seconds += user as f64 / per_second;
        usage.system_seconds += system as f64 / per_second;
    };
    Stat::read(supervisor).into_iter().for_each(|stat| add_time(stat.ended_children_ticks));
    let all = Vec::from_iter(below(supervisor).into_iter().filter_map(Stat::read));
    all.iter().flat_map(|stat| [stat.ticks, stat.ended_children_ticks]).for_each(add_time);
    for stat in &all {
        let status = read(stat.process.pid, "status");
        usage.memory += kilobytes(&status, &["RssAnon:", "RssShmem:"]).unwrap_or(0);
        usage.memory_with_cache += kilobytes(&status, &["VmRSS:"]).unwrap_or(0);
        (usage.processes, usage.threads) = (usage.processes + 1, usage.threads + stat.threads);
    }
    usage
}

/// The memory of those processes, where a page that they share counts once. It costs more to read.
pub fn exact_memory(supervisor: u32) -> u64 {
    let memory = |pid| {
        kilobytes(&read(pid, "smaps_rollup"), &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"])
            .or_else(|| kilobytes(&read(pid, "status"), &["RssAnon:", "RssShmem:", "VmSwap:"]))
    };
    below(supervisor).into_iter().filter_map(memory).sum()
}

/// Costs only as much as the family is large, but may miss a process that is changing its parent.
fn below(ancestor: u32) -> Vec<u32> {
    if !Path::new("/proc/thread-self/children").exists() {
        return descendants(ancestor).into_iter().map(|process| process.pid).collect();
    }
    let (mut family, mut next) = (vec![ancestor], 0);
    while let Some(parent) = family.get(next) {
        for thread in fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            family.extend(children.split_whitespace().filter_map(|pid| pid.parse::<u32>().ok()));
        }
        next += 1;
    }
    family.split_off(1)
}

fn read(pid: u32, file: &str) -> String {
    // A process's name is in its status, and may hold any byte.
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into()
}

/// The sum of some lines' amounts in bytes, if the first of them is there.
fn kilobytes(text: &str, names: &[&str]) -> Option<u64> {
    let amount = |name: &&str| {
        let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
        rest.split_whitespace().next()?.parse::<u64>().ok()
    };
    amount(names.first()?).map(|_| names.iter().filter_map(amount).sum::<u64>() << 10)
}
