//! Describes a container to `crun`, in the OCI runtime's format.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;
use std::process::Command;

use nix::mount::{MsFlags, mount};
use nix::unistd::geteuid;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Image, SANDBOX};
use crate::process::spec::DEFAULT_PATH;
use crate::process::{Spec, mounts};

/// Each container has a state directory of its own, so all can have one name.
const NAME: &str = "task";

/// Docker's, less those that reach devices and the host's network: MKNOD and NET_RAW.
const CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";

const PRIVILEGES: &str = "AUDIT_CONTROL DAC_READ_SEARCH IPC_LOCK IPC_OWNER LEASE LINUX_IMMUTABLE MKNOD NET_ADMIN \
    NET_BROADCAST NET_RAW SYSLOG SYS_ADMIN SYS_BOOT SYS_MODULE SYS_NICE SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_TIME";

const HIDDEN: &str = "/proc/acpi /proc/asound /proc/kcore /proc/keys /proc/latency_stats /proc/sched_debug \
    /proc/scsi /proc/timer_list /proc/timer_stats /sys/firmware /sys/fs/cgroup /sys/kernel/debug";
const READ_ONLY: &str = "/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger";

/// What an image says of how to run it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Defaults {
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
    env: Option<Vec<String>>,
    working_dir: Option<String>,
}

/// Mounts the container's files in a new namespace, and gives the command that runs it there.
pub fn run_command(spec: &Spec, image: &Image) -> io::Result<Command> {
    let is_rootless = !geteuid().is_root();
    std::env::set_current_dir(&image.directory)?;
    let defaults =
        serde_json::from_value::<Option<Defaults>>(read("image/image.json")?["config"].take())?;
    let defaults = defaults.unwrap_or_default();
    let user = match spec.find_user()? {
        Some(user) => json!({"uid": user.uid.as_raw(), "gid": user.gid.as_raw()}),
        None if is_rootless => json!({"uid": 0, "gid": 0}),
        // Root may be whoever the image names, whom umoci has looked up.
        None => hand_over(spec, read("image/config.json")?["process"]["user"].take())?,
    };
    let mut capabilities = json!({});
    if user["uid"] == 0 {
        let more = PRIVILEGES.split_whitespace().filter(|_| image.is_privileged);
        let names =
            Vec::from_iter(CAPABILITIES.split(' ').chain(more).map(|it| format!("CAP_{it}")));
        capabilities = json!({"bounding": names, "effective": names, "permitted": names});
    }
    let process = json!({
        "args": arguments(spec, image, &defaults)?,
        "env": environment(spec, defaults.env.iter().flatten()),
        "cwd": defaults.working_dir.as_deref().filter(|it| it.starts_with('/')).unwrap_or(SANDBOX),
        "user": user,
        "capabilities": capabilities,
        "noNewPrivileges": !image.is_privileged,
    });
    mounts::enter_namespace(true)?;
    mount_root(is_rootless)?;
    let namespaces = ["mount", "pid", "ipc", "uts"].map(|kind| json!({"type": kind}));
    let unless_privileged = |paths: &'static str| {
        Vec::from_iter(paths.split_whitespace().filter(|_| !image.is_privileged))
    };
    let mut config = json!({
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs"},
        "process": process,
        "mounts": mount_volumes(spec, image, is_rootless)?,
        "linux": {
            "namespaces": namespaces,
            "maskedPaths": unless_privileged(HIDDEN),
            "readonlyPaths": unless_privileged(READ_ONLY),
        },
    });
    image.hostname.iter().for_each(|name| config["hostname"] = json!(name));
    fs::write("config.json", config.to_string())?;
    let mut crun = crun(image)?;
    crun.args(["run", "--no-new-keyring", NAME]);
    Ok(crun)
}

/// Lets the image's user write to the sandbox, and to the persistent volumes that root holds.
fn hand_over(spec: &Spec, user: Value) -> io::Result<Value> {
    let id = |name: &str| user[name].as_u64().and_then(|id| u32::try_from(id).ok());
    let volumes = spec.mounts.iter().filter_map(|it| match &it.source {
        mounts::Source::Own(path) if !it.is_read_only => Some(path),
        _ => None,
    });
    for directory in volumes.chain([&spec.sandbox]) {
        if fs::symlink_metadata(directory)?.uid() == 0 {
            lchown(directory, id("uid"), id("gid"))?;
        }
    }
    Ok(user)
}

/// Gives the command that runs a check's within the container.
pub fn check_command(spec: &Spec, image: &Image) -> io::Result<Command> {
    std::env::set_current_dir(&image.directory)?;
    let mut process = read("config.json")?["process"].take();
    let inherited: Vec<String> = serde_json::from_value(process["env"].take())?;
    process["env"] = json!(environment(spec, inherited.iter()));
    process["args"] = json!(with_program(spec));
    // A health check and a check may run at once, but each has only one command.
    let file = format!(
        "check-{}.json",
        hex::encode(<sha2::Sha256 as sha2::Digest>::digest(process.to_string()))
    );
    fs::write(&file, process.to_string())?;
    if !geteuid().is_root() {
        let pid = read(&format!("state/{NAME}/status"))?["pid"].take();
        nix::sched::setns(
            File::open(format!("/proc/{pid}/ns/user"))?,
            nix::sched::CloneFlags::CLONE_NEWUSER,
        )?;
    }
    mounts::enter_namespace(true)?;
    let mut crun = crun(image)?;
    crun.args(["exec", "--process", &file, NAME]);
    Ok(crun)
}

/// Call it only in a mount namespace of the command's own.
fn crun(image: &Image) -> io::Result<Command> {
    // It is to manage no cgroup, yet it refuses to run where it sees both versions side by side.
    if Path::new("/sys/fs/cgroup/unified").exists() {
        mount(Some("tmpfs"), "/sys/fs/cgroup", Some("tmpfs"), MsFlags::MS_RDONLY, None::<&str>)?;
    }
    let mut crun = Command::new(&image.programs.crun);
    // The container stays in the cgroup that the supervisor has made.
    crun.env_clear()
        .arg("--root")
        .arg(image.directory.join("state"))
        .arg("--cgroup-manager=disabled");
    Ok(crun)
}

fn read(file: &str) -> io::Result<Value> {
    Ok(serde_json::from_slice(&fs::read(file)?)?)
}

/// The runtime takes no `argv[0]` apart from the program.
fn with_program(spec: &Spec) -> Vec<String> {
    [&spec.program].into_iter().chain(spec.arguments.iter().skip(1)).cloned().collect()
}

fn arguments(spec: &Spec, image: &Image, defaults: &Defaults) -> io::Result<Vec<String>> {
    let [entrypoint, cmd] =
        [&defaults.entrypoint, &defaults.cmd].map(|it| it.as_deref().unwrap_or_default());
    let program = Vec::from_iter(Some(spec.program.clone()).filter(|it| !it.is_empty()));
    let given = [&program[..], &spec.arguments].concat();
    let all = match (&program[..], entrypoint, cmd) {
        _ if image.is_shell => with_program(spec),
        _ if given.is_empty() => [entrypoint, cmd].concat(),
        _ if image.is_docker => [entrypoint, &given].concat(),
        ([_], ..) => with_program(spec),
        ([], [], [first, ..]) => [std::slice::from_ref(first), &given].concat(),
        _ => [entrypoint, &given].concat(),
    };
    if all.is_empty() {
        return Err(io::Error::other("neither the task nor its image says what to run"));
    }
    Ok(all)
}

fn environment<'a>(spec: &'a Spec, inherited: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut all = BTreeMap::from([("PATH", DEFAULT_PATH)]);
    all.extend(inherited.filter_map(|entry| entry.split_once('=')));
    all.extend(spec.environment.iter().map(|(name, value)| (&**name, &**value)));
    all.into_iter().map(|(name, value)| format!("{name}={value}")).collect()
}

/// What the container writes goes to `changes`, so that the image stays as it was.
fn mount_root(is_rootless: bool) -> io::Result<()> {
    ["changes", "work", "rootfs", "volumes"].into_iter().try_for_each(fs::create_dir)?;
    // The root of an overlay has the mode of its upper directory.
    fs::set_permissions("changes", fs::metadata("image/rootfs")?.permissions())?;
    let attributes = if is_rootless { ",userxattr" } else { "" };
    let options = format!("lowerdir=image/rootfs,upperdir=changes,workdir=work{attributes}");
    let flags = MsFlags::MS_NODEV;
    if mount(Some("overlay"), "rootfs", Some("overlay"), flags, Some(&*options)).is_ok() {
        return Ok(());
    }
    // No overlay can lie on another, as the work directory of an agent in a container does.
    let mut copy = Command::new("cp");
    let copied = copy
        .args(["-a", "--reflink=auto", "image/rootfs/.", "rootfs"])
        .env("PATH", DEFAULT_PATH)
        .status()?;
    if !copied.success() {
        return Err(io::Error::other("the image could be neither mounted nor copied"));
    }
    mount(Some("rootfs"), "rootfs", None::<&str>, MsFlags::MS_BIND, None::<&str>)?;
    let flags = flags | MsFlags::MS_BIND | MsFlags::MS_REMOUNT;
    let _ = mount(None::<&str>, "rootfs", None::<&str>, flags, None::<&str>);
    Ok(())
}

fn mount_volumes(spec: &Spec, image: &Image, is_rootless: bool) -> io::Result<Vec<Value>> {
    let entry = |kind: &str, source: &Path, destination: &Path, options: &str| json!({"type": kind, "source": source, "destination": destination, "options": Vec::from_iter(options.split(','))});
    let fresh = |kind: &str, destination: &str, options: &str| {
        entry(kind, kind.as_ref(), destination.as_ref(), options)
    };
    let of_host = |path: &str, options| entry("bind", path.as_ref(), path.as_ref(), options);
    // An agent that watches processes does not see the files here.
    let memory = spec.enforcement.as_ref().and_then(|terms| terms.limits.most_memory);
    let size = memory.map(|bytes| format!(",size={bytes}")).unwrap_or_default();
    let shared_memory = format!("nosuid,noexec,nodev,mode=1777{size}");
    let mut all = vec![
        fresh("proc", "/proc", "nosuid,noexec,nodev"),
        match image.is_privileged {
            true => of_host("/dev", "rbind"),
            false => fresh("tmpfs", "/dev", "nosuid,mode=755,size=64m"),
        },
        fresh("devpts", "/dev/pts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620"),
        fresh("tmpfs", "/dev/shm", &shared_memory),
        match is_rootless {
            // A fresh one would need a network of its own.
            true => of_host("/sys", "rbind,nosuid,noexec,nodev,ro"),
            false => fresh(
                "sysfs",
                "/sys",
                if image.is_privileged { "rw" } else { "nosuid,noexec,nodev,ro" },
            ),
        },
        entry("bind", &spec.sandbox, SANDBOX.as_ref(), "bind"),
    ];
    let names = ["/etc/hosts", "/etc/resolv.conf"].into_iter().filter(|it| Path::new(it).exists());
    all.extend(names.map(|path| of_host(path, "bind,ro")));
    for (number, volume) in spec.mounts.iter().enumerate() {
        let (source, staged) =
            (volume.open_source(spec)?, image.directory.join(format!("volumes/{number}")));
        match source.path().is_dir() {
            true => fs::create_dir(&staged)?,
            false => drop(File::create(&staged)?),
        }
        mounts::bind(&source, &staged)?;
        mounts::restrict(&staged, volume.is_read_only)?;
        let options = if volume.is_read_only { "bind,ro" } else { "bind" };
        all.push(entry("bind", &staged, &Path::new(SANDBOX).join(&volume.target), options));
    }
    Ok(all)
}
