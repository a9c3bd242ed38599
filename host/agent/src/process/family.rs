//! Finding and signalling the processes of a command, and no others.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::libc;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use uuid::Uuid;

use super::MARKER;

/// One process. Its pid may pass to another, which will have started later.
#[derive(Clone, Copy)]
pub struct Process {
    pub pid: u32,
    /// In clock ticks since boot.
    pub started: u64,
}

/// What `/proc/PID/stat` says.
pub struct Stat {
    pub process: Process,
    pub threads: u64,
    /// Its cpu time in the user's code and in the kernel.
    pub ticks: [u64; 2],
    pub ended_children_ticks: [u64; 2],
    parent: u32,
    is_stopped: bool,
    /// Only its exit status is left, for a parent that may never collect it.
    has_ended: bool,
}

impl Process {
    pub fn find(pid: u32) -> Option<Process> {
        Stat::read(pid).map(|stat| stat.process)
    }

    pub fn is_stopped(self) -> bool {
        self.stat().is_some_and(|stat| stat.is_stopped)
    }

    /// Says whether it was still running, and got the signal.
    pub fn signal(self, signal: Signal) -> bool {
        // The open directory stays with this process, even if its pid is reused after the check.
        let Ok(handle) = File::open(format!("/proc/{}", self.pid)) else { return false };
        if self.stat().is_none_or(|stat| stat.has_ended) {
            return false;
        }
        let (fd, no_info) = (handle.as_raw_fd(), std::ptr::null::<libc::siginfo_t>());
        #[allow(unsafe_code)]
        // SAFETY: the descriptor is open, and the call's only pointer is allowed to be null.
        let sent =
            unsafe { libc::syscall(libc::SYS_pidfd_send_signal, fd, signal as i32, no_info, 0) };
        match Errno::result(sent) {
            Ok(_) => true,
            Err(Errno::ESRCH) => false,
            // Linux before 5.1 lacks the call, and some containers forbid it.
            Err(_) => kill(Pid::from_raw(self.pid.cast_signed()), signal).is_ok(),
        }
    }

    fn stat(self) -> Option<Stat> {
        Stat::read(self.pid).filter(|stat| stat.process.started == self.started)
    }
}

impl Stat {
    pub fn read(pid: u32) -> Option<Stat> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The second field is the name, which is in brackets and may hold any byte.
        let after_name = stat.rsplit(|byte| *byte == b')').next()?;
        let fields = Vec::from_iter(str::from_utf8(after_name).ok()?.split_whitespace());
        let field = |number: usize| fields.get(number - 3).copied();
        let (state, parent, threads, started) = (field(3)?, field(4)?, field(20)?, field(22)?);
        let number = |at| field(at)?.parse().ok();
        Some(Stat {
            threads: number(20)?,
            ticks: [number(14)?, number(15)?],
            ended_children_ticks: [number(16)?, number(17)?],
            process: Process { pid, started: started.parse().ok()? },
            parent: parent.parse().ok()?,
            is_stopped: matches!(state, "T" | "t"),
            has_ended: state == "Z" && threads == "1",
        })
    }
}

/// The processes below `ancestor`, parents before their children.
pub fn descendants(ancestor: u32) -> Vec<Process> {
    with_descendants(|stat| stat.parent == ancestor)
}

/// Says whether any process got the signal.
pub fn signal(processes: Vec<Process>, signal: Signal) -> bool {
    processes.into_iter().filter(|process| process.signal(signal)).count() > 0
}

/// Marks this process, and all that will descend from it, as the command `id`'s.
///
/// The mark is the soft limit on file locks, which Linux has ignored since 2.4.25. It needs no
/// privilege, and stays through a change of parent, session, user or environment.
pub fn mark_self(id: &str) {
    if let (Some(mark), Ok((_, hard))) = (mark(id), getrlimit(Resource::RLIMIT_LOCKS)) {
        // Under a lower hard limit, the variable is the only mark.
        let _ = setrlimit(Resource::RLIMIT_LOCKS, mark, hard);
    }
}

/// The processes that have the command's mark, or its id in their environment, and their
/// descendants.
pub fn marked(id: &str) -> Vec<Process> {
    let (mark, variable) = (mark(id), format!("{MARKER}={id}"));
    let has_variable = |pid| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|entry| entry == variable.as_bytes())
    };
    let has_mark = |pid| mark.is_some() && lock_limit(pid) == mark;
    with_descendants(|stat| has_mark(stat.process.pid) || has_variable(stat.process.pid))
}

/// 62 random bits of the id, as a number far above any limit that a person would set.
fn mark(id: &str) -> Option<u64> {
    const TOP: u64 = 1 << 62;
    Uuid::parse_str(id).ok().map(|id| TOP + id.as_u64_pair().1 % TOP)
}

fn lock_limit(pid: u32) -> Option<u64> {
    let limits = fs::read_to_string(format!("/proc/{pid}/limits")).ok()?;
    limits.split_once("Max file locks")?.1.split_whitespace().next()?.parse().ok()
}

fn with_descendants(is_root: impl Fn(&Stat) -> bool) -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let (mut family, mut children) = (Vec::new(), BTreeMap::<u32, Vec<Process>>::new());
    for stat in pids.filter_map(Stat::read) {
        let list =
            if is_root(&stat) { &mut family } else { children.entry(stat.parent).or_default() };
        list.push(stat.process);
    }
    let mut next = 0;
    while let Some(parent) = family.get(next) {
        family.extend(children.remove(&parent.pid).unwrap_or_default());
        next += 1;
    }
    family
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn a_later_process_with_the_same_pid_gets_no_signal() {
        let mut child = std::process::Command::new("sleep").arg("600").spawn().unwrap();
        let later = Process::find(child.id()).unwrap();
        let earlier = Process { started: later.started - 1, ..later };
        let got = [earlier.signal(Signal::SIGKILL), later.signal(Signal::SIGTERM)];
        assert_eq!((got, child.wait().unwrap().signal()), ([false, true], Some(libc::SIGTERM)));
    }
}
