//! A command's cgroup, in either version of the kernel's interface.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use libcgroups::common::{
    self, AnyCgroupManager, CgroupConfig, CgroupManager, CgroupSetup, ControllerOpt,
};
use libcgroups::v1::ControllerType;
use libcgroups::v1::util::{get_subsystem_mount_point, list_supported_mount_points};
use nix_of_libcgroups::unistd::Pid;
use oci_spec::runtime::{LinuxCpu, LinuxMemory, LinuxPids, LinuxResources};
use serde::{Deserialize, Serialize};

use super::{Usage, helper};
use crate::state::Limits;

/// The time over which the kernel applies a limit on cpus, in microseconds.
const PERIOD: u64 = 100_000;

/// A cgroup, which need not exist yet.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cgroup {
    /// From the top of each hierarchy.
    path: PathBuf,
    /// `None` for version 2, which has one hierarchy.
    v1: Option<Hierarchies>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Hierarchies {
    memory: PathBuf,
    cpu: PathBuf,
    cpuacct: PathBuf,
    pids: PathBuf,
}

impl Cgroup {
    /// Finds out whether the agent may manage cgroups below `path`, by limiting a process there.
    pub fn open_root(path: &Path, processes: u64) -> io::Result<Self> {
        let mount = |controller| get_subsystem_mount_point(&controller).map_err(io::Error::other);
        let v1 = match common::get_cgroup_setup().map_err(io::Error::other)? {
            CgroupSetup::Unified => None,
            CgroupSetup::Legacy | CgroupSetup::Hybrid => Some(Hierarchies {
                memory: mount(ControllerType::Memory)?,
                cpu: mount(ControllerType::Cpu)?,
                cpuacct: mount(ControllerType::CpuAcct)?,
                pids: mount(ControllerType::Pids)?,
            }),
        };
        let root = Cgroup { path: path.to_owned(), v1 };
        let trial = root.child(&format!("trial-{}", uuid::Uuid::new_v4()));
        // A launcher waits for as long as its channel is open.
        let (channel, theirs) = UnixStream::pair()?;
        let mut child = helper("launch").stdin(OwnedFd::from(theirs)).spawn()?;
        let limits = Limits { cpus: 1.0, most_memory: Some(1 << 30), ..Limits::default() };
        let tried = trial.move_in(child.id()).and_then(|()| trial.limit(&limits, processes));
        drop(channel);
        child.wait()?;
        trial.remove();
        tried.map(|()| root)
    }

    pub fn version(&self) -> u8 {
        if self.v1.is_some() { 1 } else { 2 }
    }

    pub fn child(&self, name: &str) -> Self {
        Cgroup { path: self.path.join(name), v1: self.v1.clone() }
    }

    /// Makes the cgroup for a launcher, which must then call [`Self::join`].
    pub fn admit(&self, launcher: u32) -> io::Result<()> {
        if self.v1.is_none() {
            return self.move_in(launcher);
        }
        // libcgroups sets limits only on a cgroup that is in every hierarchy.
        let hierarchies = list_supported_mount_points().map_err(io::Error::other)?;
        hierarchies.values().try_for_each(|top| fs::create_dir_all(top.join(&self.path)))
    }

    /// Moving another process waits some 20 ms for the kernel. Version 1 lets a thread move itself
    /// at once, and a launcher has only one.
    pub fn join(&self) -> io::Result<()> {
        let Some(Hierarchies { memory, cpu, cpuacct, pids }) = &self.v1 else { return Ok(()) };
        let join = |top: &PathBuf| fs::write(top.join(&self.path).join("tasks"), "0");
        let joined = [memory, cpu, cpuacct, pids].into_iter().try_for_each(join);
        joined.map_err(|error| io::Error::other(format!("cannot join its cgroup: {error}")))
    }

    /// Moves a process in, and first makes the cgroup if it is missing.
    fn move_in(&self, pid: u32) -> io::Result<()> {
        self.manager()?.add_task(Pid::from_raw(pid.cast_signed())).map_err(io::Error::other)
    }

    pub fn limit(&self, limits: &Limits, processes: u64) -> io::Result<()> {
        let signed = |number: u64| i64::try_from(number).unwrap_or(-1);
        let mut cpu = LinuxCpu::default();
        cpu.set_shares(Some(((limits.cpus * 1024.0) as u64).clamp(2, 262_144)));
        // The kernel takes no quota under a millisecond, and none beyond some days.
        let quota =
            limits.most_cpus.map(|cpus| ((cpus * PERIOD as f64) as i64).clamp(1000, 1 << 40));
        cpu.set_period(Some(PERIOD)).set_quota(Some(quota.unwrap_or(-1)));
        let (mut memory, most) = (LinuxMemory::default(), limits.most_memory.map_or(-1, signed));
        memory.set_limit(Some(most));
        // This limit is on memory and swap together. Without it, a task would swap instead of ending.
        let swap = self.memory_file("memory.memsw.limit_in_bytes", "memory.swap.max");
        memory.set_swap(swap.exists().then_some(most));
        let mut pids = LinuxPids::default();
        pids.set_limit(signed(processes));
        let mut resources = LinuxResources::default();
        resources.set_cpu(Some(cpu)).set_memory(Some(memory)).set_pids(Some(pids));
        let options = ControllerOpt {
            resources: &resources,
            disable_oom_killer: false,
            oom_score_adj: None,
            freezer_state: None,
        };
        self.manager()?.apply(&options).map_err(io::Error::other)
    }

    /// Kills whatever is still in it.
    pub fn remove(&self) {
        if self.exists() {
            let _ = self.manager().map(|manager| manager.remove());
        }
    }

    pub fn exists(&self) -> bool {
        self.directory(|v1| &v1.memory).exists()
    }

    /// How many processes the kernel has killed here. One that fell to the whole machine's lack of
    /// memory does not count, so none does until the cgroup has reached its own limit.
    pub fn memory_kills(&self) -> u64 {
        let events = table(self.memory_file("memory.oom_control", "memory.events"));
        // Version 1 does not count such events, and newer kernels leave its `failcnt` at zero.
        let has_peaked = || {
            let limit = number(self.memory_file("memory.limit_in_bytes", "memory.max"));
            self.peak_memory().is_some_and(|peak| peak >= limit - limit / 16)
        };
        let was_at_limit = || events.get("oom").map_or_else(has_peaked, |count| *count > 0);
        events.get("oom_kill").copied().filter(|kills| *kills > 0 && was_at_limit()).unwrap_or(0)
    }

    /// The most that it has held, if the kernel keeps that.
    pub fn peak_memory(&self) -> Option<u64> {
        Some(number(self.memory_file("memory.max_usage_in_bytes", "memory.peak")))
            .filter(|it| *it > 0)
    }

    pub fn usage(&self) -> Usage {
        let memory = table(self.memory_file("memory.stat", "memory.stat"));
        let cpu = table(self.directory(|v1| &v1.cpu).join("cpu.stat"));
        let of = |table: &HashMap<String, u64>, names: &[&str]| -> u64 {
            names.iter().filter_map(|name| table.get(*name)).sum()
        };
        let pids = self.directory(|v1| &v1.pids);
        let processes = fs::read_to_string(pids.join("cgroup.procs")).unwrap_or_default();
        let nanoseconds = |v1_file: &str, v2_key| match self.v1 {
            Some(_) => number(self.directory(|v1| &v1.cpuacct).join(v1_file)),
            None => of(&cpu, &[v2_key]) * 1000,
        };
        let throttled = of(&cpu, &["throttled_time"]) + of(&cpu, &["throttled_usec"]) * 1000;
        let is_v1 = self.v1.is_some();
        Usage {
            user_seconds: nanoseconds("cpuacct.usage_user", "user_usec") as f64 / 1e9,
            system_seconds: nanoseconds("cpuacct.usage_sys", "system_usec") as f64 / 1e9,
            throttled_seconds: throttled as f64 / 1e9,
            memory: of(
                &memory,
                if is_v1 { &["total_rss", "total_shmem"] } else { &["anon", "shmem"] },
            ),
            memory_with_cache: number(self.memory_file("memory.usage_in_bytes", "memory.current")),
            processes: processes.lines().count() as u64,
            threads: number(pids.join("pids.current")),
        }
    }

    fn manager(&self) -> io::Result<AnyCgroupManager> {
        let cgroup_path = Path::new("/").join(&self.path);
        let config =
            CgroupConfig { cgroup_path, systemd_cgroup: false, container_name: String::new() };
        common::create_cgroup_manager(config).map_err(io::Error::other)
    }

    fn directory(&self, hierarchy: fn(&Hierarchies) -> &PathBuf) -> PathBuf {
        let unified = Path::new(common::DEFAULT_CGROUP_ROOT);
        self.v1.as_ref().map_or(unified, |v1| hierarchy(v1)).join(&self.path)
    }

    fn memory_file(&self, in_v1: &str, in_v2: &str) -> PathBuf {
        self.directory(|v1| &v1.memory).join(if self.v1.is_some() { in_v1 } else { in_v2 })
    }
}

// libcgroups reads statistics only all together, and fails if a kernel lacks any one of the files.
fn number(file: PathBuf) -> u64 {
    fs::read_to_string(file).ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0)
}

fn table(file: PathBuf) -> HashMap<String, u64> {
    let text = fs::read_to_string(file).unwrap_or_default();
    let pairs = text.lines().filter_map(|line| line.split_once(' '));
    pairs.filter_map(|(name, value)| Some((name.to_owned(), value.parse().ok()?))).collect()
}
