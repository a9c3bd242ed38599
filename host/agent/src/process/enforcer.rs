//! The supervisor's part in holding a command to its limits.
//!
//! With a cgroup the kernel does most of it, and this only learns why a process was killed. Without
//! one, this adds up what the processes use. No cgroup limits the disk, so that is always measured.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, sleep_until};

use super::family::Process;
use super::{Cgroup, procfs};
use crate::disk::space_used;
use crate::state::{Excess, LEAST_MEMORY, Limits};

/// How often the processes are measured, and how often a cgroup is asked about kills.
const WATCH_INTERVAL: Duration = Duration::from_millis(200);
const CGROUP_INTERVAL: Duration = Duration::from_millis(500);

/// Measuring a sandbox of many files takes at most one part in this many of the time.
const DISK_DUTY: u32 = 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    pub limits: Limits,
    pub processes: u64,
    pub cgroup: Option<Cgroup>,
    /// Whether other commands are in that cgroup too.
    pub is_shared: bool,
    /// Without a cgroup, the directory that names the supervisors which share these limits.
    pub members: Option<PathBuf>,
    pub disk_interval: Duration,
    /// What counts towards the limit on disk.
    pub directories: Vec<PathBuf>,
    pub work_dir: PathBuf,
}

pub struct Enforcer {
    terms: Terms,
    /// Those of a shared cgroup before this command joined it.
    earlier_kills: u64,
    has_joined: bool,
    next_look: Instant,
    next_measurement: Instant,
    measurement: Option<JoinHandle<Measured>>,
    /// What each volume held at first. One that is too full already may still be read, and emptied.
    volumes_at_first: BTreeMap<String, u64>,
    pub disk_used: Option<u64>,
}

struct Measured {
    sandbox: Option<u64>,
    volumes: BTreeMap<String, u64>,
    took: Duration,
}

impl Enforcer {
    pub fn new(terms: Terms) -> Self {
        let now = Instant::now();
        Enforcer {
            earlier_kills: 0,
            has_joined: false,
            next_look: now + WATCH_INTERVAL,
            next_measurement: now,
            measurement: None,
            volumes_at_first: BTreeMap::new(),
            disk_used: None,
            terms,
        }
    }

    pub fn cgroup(&self) -> Option<&Cgroup> {
        self.terms.cgroup.as_ref()
    }

    /// Takes in the process that is about to become the command.
    pub fn admit(&mut self, pid: u32) -> io::Result<()> {
        let Terms { limits, processes, cgroup, .. } = &self.terms;
        // If the machine runs out, one that may use more than it was offered goes first.
        if limits.most_memory.is_none_or(|most| most > limits.memory.max(LEAST_MEMORY)) {
            let _ = fs::write(format!("/proc/{pid}/oom_score_adj"), "900");
        }
        let Some(cgroup) = cgroup else {
            return self.terms.members.iter().try_for_each(|it| join(it));
        };
        (self.earlier_kills, self.has_joined) = (cgroup.memory_kills(), true);
        let admitted = cgroup.admit(pid).and_then(|()| cgroup.limit(limits, *processes));
        admitted.map_err(|error| io::Error::other(format!("cannot set up its cgroup: {error}")))
    }

    pub fn resize(&mut self, limits: Limits) {
        if let Some(cgroup) =
            self.cgroup().filter(|_| self.has_joined && limits != self.terms.limits)
        {
            // This fails only for a cgroup that is gone, since no limit on memory is ever lowered.
            let _ = cgroup.limit(&limits, self.terms.processes);
        }
        self.terms.limits = limits;
    }

    /// Waits until the command passes a limit, or gives `None` when `disk_used` is new. It may be
    /// dropped at any time.
    pub async fn watch(&mut self) -> Option<Excess> {
        loop {
            self.start_measuring_if_due();
            let Some(measurement) = &mut self.measurement else {
                sleep_until(self.next_look).await;
                match self.look() {
                    None => continue,
                    excess => return excess,
                }
            };
            tokio::select! {
                measured = measurement => {
                    self.measurement = None;
                    return self.judge_disk(measured.ok()?);
                }
                () = sleep_until(self.next_look) => if let excess @ Some(_) = self.look() {
                    return excess;
                },
            }
        }
    }

    /// Whether the kernel has killed one of its processes for the cgroup's lack of memory.
    pub fn memory_kill(&self) -> Option<Excess> {
        let (cgroup, limit) = (self.cgroup()?, self.terms.limits.most_memory?);
        (self.has_joined && cgroup.memory_kills() > self.earlier_kills)
            .then(|| Excess::Memory { used: cgroup.peak_memory().unwrap_or(limit), limit })
    }

    /// Removes the cgroup, unless others are in it. The agent removes that one.
    pub fn finish(self) {
        self.cgroup().filter(|_| !self.terms.is_shared).inspect(|cgroup| cgroup.remove());
        if let Some(members) = &self.terms.members {
            let _ = fs::remove_file(members.join(std::process::id().to_string()));
            let _ = fs::remove_dir(members);
        }
    }

    fn look(&mut self) -> Option<Excess> {
        if self.cgroup().is_some() {
            self.next_look = Instant::now() + CGROUP_INTERVAL;
            return self.memory_kill();
        }
        self.next_look = Instant::now() + WATCH_INTERVAL;
        let supervisors =
            self.terms.members.as_deref().map_or_else(|| vec![std::process::id()], living);
        let usage = Vec::from_iter(supervisors.iter().copied().map(procfs::usage));
        let threads = usage.iter().map(|it| it.threads).sum();
        if threads > self.terms.processes {
            return Some(Excess::Processes { used: threads, limit: self.terms.processes });
        }
        let roughly: u64 = usage.iter().map(|it| it.memory).sum();
        let limit = self.terms.limits.most_memory.filter(|limit| roughly > *limit)?;
        let used = supervisors.into_iter().map(procfs::exact_memory).sum();
        (used > limit).then_some(Excess::Memory { used, limit })
    }

    fn start_measuring_if_due(&mut self) {
        let Terms { limits, directories, work_dir, .. } = &self.terms;
        let has_sizes = limits.disk.is_some() || !limits.volumes.is_empty();
        if !has_sizes || self.measurement.is_some() || Instant::now() < self.next_measurement {
            return;
        }
        let (limits, directories, work_dir) =
            (limits.clone(), directories.clone(), work_dir.clone());
        self.measurement = Some(spawn_blocking(move || {
            let started = Instant::now();
            let sandbox = limits.disk.map(|_| directories.iter().map(|it| space_used(it)).sum());
            let measure = |path: String| (path.clone(), space_used(&work_dir.join(path)));
            let volumes = limits.volumes.into_keys().map(measure).collect();
            Measured { sandbox, volumes, took: started.elapsed() }
        }));
    }

    fn judge_disk(&mut self, Measured { sandbox, volumes, took }: Measured) -> Option<Excess> {
        self.next_measurement = Instant::now() + self.terms.disk_interval.max(took * DISK_DUTY);
        self.disk_used = sandbox;
        let limits = &self.terms.limits;
        if let Some((used, limit)) = sandbox.zip(limits.disk).filter(|(used, limit)| used > limit) {
            return Some(Excess::Disk { used, limit, volume: None });
        }
        volumes.into_iter().find_map(|(path, used)| {
            let least = self.volumes_at_first.entry(path.clone()).or_insert(used);
            *least = used.min(*least);
            let limit = *limits.volumes.get(&path)?;
            let volume = path.rsplit('/').next().map(String::from);
            (used > limit.max(*least)).then_some(Excess::Disk { used, limit, volume })
        })
    }
}

/// A member's file is named for its pid, and holds its start, since a pid may pass to another.
fn join(members: &Path) -> io::Result<()> {
    let own = Process::find(std::process::id()).ok_or(io::ErrorKind::NotFound)?;
    loop {
        fs::create_dir_all(members)?;
        match fs::write(members.join(own.pid.to_string()), own.started.to_string()) {
            // The last of the others has just left, and removed the directory.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            written => return written,
        }
    }
}

fn living(members: &Path) -> Vec<u32> {
    let alive = |entry: fs::DirEntry| {
        let process = Process::find(entry.file_name().to_str()?.parse().ok()?)?;
        (fs::read_to_string(entry.path()).ok()? == process.started.to_string())
            .then_some(process.pid)
    };
    fs::read_dir(members).into_iter().flatten().flatten().filter_map(alive).collect()
}
