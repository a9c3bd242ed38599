//! Tasks that run from images, and containers' volumes.

use std::net::{TcpListener, TcpStream};

use proffer_mesos::v1::TaskState::{TaskFailed, TaskFinished, TaskKilled, TaskRunning};
use proffer_mesos::v1::task_status::Reason;
use tempfile::TempDir;

use super::mock_master::*;
use crate::access::nobody::Nobody;
use crate::harness::*;

fn registry() -> Option<Registry> {
    is_root("be sure to make a mount namespace").then(|| Registry::start(json!({}), json!({})))
}

fn mesos(image: &str) -> Value {
    json!({"type": "MESOS", "mesos": {"image": {"type": "DOCKER", "docker": {"name": image}}}})
}

fn docker(image: &str, more: Value) -> Value {
    json!({"type": "DOCKER", "docker": with(json!({"image": image}), more)})
}

fn inside(container: &Value, id: &str, script: &str) -> Value {
    with(shell(id, script), json!({"container": container}))
}

#[track_caller]
fn output(mock: &mut Mock, task: Value) -> String {
    let id = task["task_id"]["value"].as_str().unwrap().to_owned();
    let end = mock.run(task);
    let read = |name| std::fs::read_to_string(mock.sandbox(&id).join(name)).unwrap();
    assert_eq!(end.state(), TaskFinished, "{end:?}: {}", read("stderr"));
    read("stdout")
}

#[test]
fn the_command_line_follows_the_rules_of_each_type() {
    let Some(registry) = registry() else { return };
    let options = [
        "--config.entrypoint=echo",
        "--config.entrypoint=entry",
        "--config.cmd=cmd",
        "--config.env=A=image",
        "--config.env=B=image",
    ];
    let (image, mut mock) = (registry.push_image("tool:1", "hello", &options), Mock::start(&[]));
    let (mesos, docker) = (mesos(&image), docker(&image, json!({})));
    let variables = json!({"variables": [{"name": "B", "value": "task"}]});
    let script = json!({"value": "echo $A $B $(pwd) $MESOS_SANDBOX", "environment": variables});
    for (number, (container, command, expected)) in [
        (&mesos, json!({"shell": false}), "entry cmd\n"),
        (&docker, json!({"shell": false}), "entry cmd\n"),
        (&mesos, json!({"shell": false, "arguments": ["x"]}), "entry x\n"),
        (
            &mesos,
            json!({"shell": false, "value": "cat", "arguments": ["cat", "/greeting"]}),
            "hello\n",
        ),
        (&docker, json!({"shell": false, "value": "x", "arguments": ["y"]}), "entry x y\n"),
        (&docker, script, "image task /mnt/mesos/sandbox /mnt/mesos/sandbox\n"),
    ]
    .into_iter()
    .enumerate()
    {
        let task = with(inside(container, &number.to_string(), ""), json!({"command": command}));
        assert_eq!(output(&mut mock, task), expected, "{command}");
    }
}

#[test]
fn an_image_is_pulled_once_stays_unchanged_and_makes_way_for_another() {
    let Some(registry) = registry() else { return };
    let (image, mut mock) =
        (registry.push_image("a:1", "first", &[]), Mock::start(&["--image-cache-size", "3"]));
    let cat = |id: &str, container: &Value| {
        inside(container, id, "cat /greeting; echo changed >/greeting")
    };
    assert_eq!(output(&mut mock, cat("pulls", &mesos(&image))), "first\n");
    registry.push_image("a:1", "second", &[]);
    assert_eq!(output(&mut mock, cat("cached", &mesos(&image))), "first\n");
    assert_eq!(
        output(&mut mock, cat("forced", &docker(&image, json!({"force_pull_image": true})))),
        "second\n"
    );
    let count =
        |name| std::fs::read_dir(mock.agent.work_dir().join("images").join(name)).unwrap().count();
    assert_eq!((count("unpacked"), count("containers")), (1, 0));

    let missing = mock.run(cat("missing", &mesos(&format!("{image}0"))));
    assert!(missing.message().contains("cannot get the image"), "{missing:?}");
    drop(registry);
    assert_eq!(output(&mut mock, cat("offline", &mesos(&image))), "second\n");
}

#[test]
fn a_container_mounts_only_what_the_operator_allows_and_is_not_privileged() {
    let Some(registry) = registry() else { return };
    let host = TempDir::new().unwrap();
    let path = |name: &str| host.path().join(name).display().to_string();
    for name in ["read", "write", "secret"] {
        std::fs::create_dir(path(name)).unwrap();
        std::fs::write(path(&format!("{name}/file")), format!("{name}\n")).unwrap();
    }
    std::os::unix::fs::symlink(path("secret"), path("write/link")).unwrap();
    let image = registry.push_image("a:1", "", &[]);
    let mut mock = Mock::start(&[
        "--allow-host-path",
        &path("read"),
        "--allow-host-path",
        &(path("write") + ":rw"),
    ]);
    for (kind, base) in [("image", mesos(&image)), ("plain", json!({"type": "MESOS"}))] {
        let mounting = |name: &str, mode: &str, script: &str| {
            let volumes = json!({"volumes": [{"host_path": path(name), "container_path": "in/here", "mode": mode}]});
            inside(
                &with(base.clone(), volumes),
                &format!("{kind}-{mode}-{}", name.replace('/', "-")),
                script,
            )
        };
        assert_eq!(
            output(&mut mock, mounting("read", "RO", "cat in/here/file; ! touch in/here/new")),
            "read\n"
        );
        output(&mut mock, mounting("write", "RW", &format!("touch in/here/{kind}")));
        assert!(host.path().join("write").join(kind).exists());
        for (name, mode) in [("read", "RW"), ("secret", "RO"), ("write/link", "RO")] {
            let end = mock.run(mounting(name, mode, "true"));
            assert!(end.message().contains("--allow-host-path"), "{end:?}");
        }
    }
    let over_etc = json!({"type": "MESOS", "volumes": [{"host_path": "mine", "container_path": "/etc", "mode": "RO"}]});
    assert!(mock.run(inside(&over_etc, "etc", "true")).message().contains("within the sandbox"));
    assert!(!std::fs::read_to_string("/proc/self/mounts").unwrap().contains(&path("")));

    let confined = "! busybox mount -t tmpfs t /bin && ! busybox mknod disk b 8 0 && test ! -e /etc/debian_version";
    output(&mut mock, inside(&mesos(&image), "confined", confined));
    let privileged = inside(
        &docker(&image, json!({"privileged": true})),
        "privileged",
        "busybox mount -t tmpfs t /mnt",
    );
    assert!(mock.run(privileged.clone()).message().contains("--allow-privileged"));
    output(&mut Mock::start(&["--allow-privileged"]), privileged);

    let data = volume("v", "data");
    mock.checkpoint(1, std::slice::from_ref(&data));
    mock.framework.user = "nobody".into();
    let task = with(
        inside(&mesos(&image), "user", "id -u; touch data/kept own"),
        json!({"resources": [data]}),
    );
    assert_eq!(output(&mut mock, task), "65534\n");
    assert!(mock.agent.work_dir().join("volumes/roles/a b/v/kept").exists());
}

#[test]
fn a_container_is_checked_from_within_reached_by_its_mapped_port_and_held_to_its_memory() {
    let Some(registry) = registry() else { return };
    let (image, mut mock) = (registry.push_image("a:1", "hello", &[]), Mock::start(&[]));
    let [outer, inner] = [(); 2]
        .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|it| it.local_addr().unwrap().port());
    let bridge = json!({"network": "BRIDGE", "port_mappings": [{"host_port": outer, "container_port": inner}]});
    let check = json!({"type": "COMMAND", "command": {"value": "test -e /greeting"}, "delay_seconds": 0, "interval_seconds": 0.1});
    let server =
        inside(&docker(&image, bridge), "web", &format!("httpd -f -h / -p 127.0.0.1:{inner}"));
    mock.launch(with(
        server,
        json!({"health_check": check, "kill_policy": {"grace_period": {"nanoseconds": 0}}}),
    ));
    assert_eq!([(); 2].map(|()| mock.reach("web", TaskRunning).healthy), [None, Some(true)]);
    wait_until("the server", || TcpStream::connect(("127.0.0.1", inner)).is_ok());
    Request::new("GET", &format!("http://127.0.0.1:{outer}/greeting")).send().expect(200, "hello");
    mock.kill("web");
    assert_eq!(mock.end("web").state(), TaskKilled);
    assert!(TcpStream::connect(("127.0.0.1", inner)).is_err());

    let end = mock.run(inside(&mesos(&image), "hog", "x=x; while :; do x=$x$x; done"));
    assert_eq!((end.state(), end.reason()), (TaskFailed, Reason::ContainerLimitationMemory));
}

#[test]
fn an_images_user_can_write_to_the_sandbox_and_shared_memory_has_a_size() {
    let Some(registry) = registry() else { return };
    let image = registry.push_image("a:1", "hello", &["--config.user=1234:1234"]);
    let script = "touch x && id -u && cat /proc/mounts";
    let printed = output(&mut Mock::start(&[]), inside(&mesos(&image), "t", script));
    assert!(printed.starts_with("1234\n"), "{printed}");
    assert!(
        printed.lines().any(|it| it.contains(" /dev/shm ") && it.contains("size=")),
        "{printed}"
    );
}

#[test]
fn a_forwarded_port_is_not_healthy_by_itself_and_a_late_check_leaves_no_process() {
    let Some(registry) = registry() else { return };
    let (image, mut mock) = (registry.push_image("a:1", "hello", &[]), Mock::start(&[]));
    let [outer, inner] = [(); 2]
        .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|it| it.local_addr().unwrap().port());
    let checked = |task, check| {
        let timing =
            json!({"delay_seconds": 0, "interval_seconds": 0.1, "grace_period_seconds": 0});
        let at_once = json!({"grace_period": {"nanoseconds": 0}});
        with(task, json!({"health_check": with(timing, check), "kill_policy": at_once}))
    };
    let bridge = json!({"network": "BRIDGE", "port_mappings": [{"host_port": outer, "container_port": inner}]});
    let deaf = inside(&docker(&image, bridge), "deaf", "sleep 600");
    let end = mock.run(checked(deaf, json!({"type": "TCP", "tcp": {"port": outer}})));
    assert_eq!((end.state(), end.healthy), (TaskKilled, Some(false)));

    let script = "cat /proc/[0-9]*/stat >>seen; sleep 600 | cat";
    let check = json!({"type": "COMMAND", "command": {"value": script}, "timeout_seconds": 1});
    mock.run(checked(inside(&mesos(&image), "slow", "exec sleep 600"), check));
    let seen = std::fs::read_to_string(mock.sandbox("slow").join("seen")).unwrap();
    let count = |text| seen.lines().filter(|line| line.contains(text)).count();
    assert!(count("1 (sleep)") >= 2 && count(") Z 1 ") == 0, "{seen}");
}

#[test]
fn proffer_run_and_task_processing_run_from_an_image() {
    let Some(registry) = registry() else { return };
    let (image, master) =
        (registry.push_image("a:1", "only here", &["--config.cmd=pwd"]), master(&[]));
    let _agent = agent(&master, "cpus:2;mem:1024;disk:1024", &[]);
    assert_eq!(
        master.run(&["run", "--image", &image, "cat", "/greeting"]).success(),
        "only here\n"
    );
    assert_eq!(master.run(&["run", "--image", &image]).success(), "/mnt/mesos/sandbox\n");
    let mut client = python_client("task_processing_image.py");
    let report = Process::start(client.args([&master.address, &image])).finish().success();
    assert_eq!(report, "DOCKER finished\nMESOS finished\n");
}

#[test]
fn an_ordinary_user_runs_images_and_is_held_to_its_memory() {
    let (Some(nobody), Some(registry)) = (Nobody::new(), registry()) else { return };
    let (image, (_master, address)) = (registry.push_image("a:1", "hello", &[]), nobody.master(0));
    let _agent = nobody.agent(&address, &[]);
    let checked = [
        "run",
        "--image",
        &image,
        "--health-check",
        "touch /checked",
        "until test -e /checked; do sleep 0.1; done; cat /greeting",
    ];
    assert_eq!(nobody.run(&address, &checked).success(), "hello\n");
    let hog = ["run", "--mem", "64", "(head -c 1G /dev/zero; sleep 600) | tail"];
    nobody.run(&address, &hog).fails_with("REASON_CONTAINER_LIMITATION_MEMORY");
}

#[test]
fn an_agent_without_a_runtime_says_so() {
    let (master, folder) = (master(&[]), TempDir::new().unwrap());
    let mut command = proffer(&["agent", "--port", "0", "--master", &master.address, "--work-dir"]);
    let _agent = Process::start(command.arg(folder.path()).env("PATH", "/nowhere"));
    master
        .run(&["run", "--image", "127.0.0.1:1/a", "true"])
        .fails_with("install crun, skopeo and umoci");
}
