//! A principal that is confined to roles and users.

use nix::sys::signal::Signal;

use super::nobody::{Nobody, shared_agent};
use super::*;

struct Tenants {
    master: Daemon,
    files: Files,
}

fn write_credentials(files: &Files, web: &Value) {
    let mut web = web.clone();
    (web["principal"], web["secret"]) = ("web".into(), SECRET.into());
    let batch = json!({"principal": "batch", "secret": SECRET, "roles": ["batch"], "users": ["*"], "rights": ["framework"]});
    let all = json!([{"principal": "root", "secret": SECRET}, web, batch]);
    fs::write(
        files.path("all"),
        json!({"credentials": all, "anonymous": ["read", "agent"]}).to_string(),
    )
    .unwrap();
    for name in ["web", "batch"] {
        fs::write(files.path(name), format!("{name} {SECRET}")).unwrap();
    }
}

impl Tenants {
    fn new(web: &Value) -> Self {
        let files = Files::new();
        write_credentials(&files, web);
        Self { master: files.master(&["--allocation-interval", "100ms"]), files }
    }

    #[track_caller]
    fn run(&self, principal: &str, line: &str) -> Output {
        let mut command = proffer(&Vec::from_iter(line.split(' ')));
        command
            .env("PROFFER_MASTER", &self.master.address)
            .env("PROFFER_CREDENTIAL", self.files.path(principal));
        Process::start(&mut command).finish()
    }
}

#[test]
fn a_principal_confined_to_web_has_no_part_in_batch() {
    let it = Tenants::new(&json!({"roles": ["web"], "users": ["*"]}));
    let agent = agent(&it.master, "cpus:2;mem:1024", &["--credentials", &it.files.path("all")]);
    for role in ["batch", "*", "web-2"] {
        it.run("web", &format!("run --role {role} true")).fails_with("may not take the role");
    }
    assert_eq!(it.run("web", "run --role web/eu --name job echo mine").success(), "mine\n");
    it.run("batch", "run --role batch --name job echo theirs").success();
    it.run("batch", "run --role batch --name secret --detach sleep 600").success();
    it.run("root", "run --role web --name roots true").success();

    assert_eq!(it.run("web", "logs job").success(), "mine\n");
    assert_eq!(it.run("batch", "logs job").success(), "theirs\n");
    for line in ["logs secret", "files secret", "logs roots", "kill secret", "teardown secret"] {
        it.run("web", line).fails_with("only its own frameworks");
    }
    let seen = it.run("web", "task secret --json").json();
    assert_eq!([&seen["command"], &seen["may_kill"]], [&Value::Null, &json!(false)]);
    let (id, framework) = (text(&seen, "id"), text(&seen, "framework_id"));
    let route = format!("/proffer/v1/cluster/tasks/{id}/file?framework={framework}&path=stdout");
    get_as(&it.master, "web", &route).expect(403, "only its own");
    get_as(&it.master, "root", &route).expect(200, "");
    it.master.get(&route).expect(401, "");
    let direct =
        format!("/files/read?path=/frameworks/{framework}/executors/{id}/runs/latest/stdout");
    get_as(&agent, "web", &direct).expect(403, "through the master");
    for line in
        ["quota set web --limit cpus:9", "store backup /dev/null/x", "export --with-modules"]
    {
        assert!(!it.run("web", line).status.success(), "{line}");
    }
    // Without the right to read, it learns of nothing but its own.
    let unknown = it.run("batch", "logs roots");
    assert!(
        unknown.stderr.contains("no task") && unknown.stderr.contains("include secret\n"),
        "{unknown:?}"
    );

    assert_eq!(it.run("batch", "kill secret --json").json()["state"], "TASK_KILLED");
    // Otherwise it could push every operator's entry out.
    assert_eq!(
        column(&it.run("root", "history --json").json(), "detail"),
        ["the master's first policy"]
    );
    assert!(it.master.log().lines().any(|it| it.contains("task killed") && it.contains("batch")));
}

#[test]
fn a_confined_principal_runs_and_reads_only_as_its_users() {
    let Some(_nobody) = Nobody::new() else { return };
    let it = Tenants::new(&json!({"roles": ["web"], "users": ["nobody"]}));
    let root_only = agent(&it.master, "cpus:1;mem:256", &["--no-switch-user"]);
    it.run("web", "run --role web true").fails_with("may not run tasks as the user \"root\"");
    it.run("web", "run --role web --user nobody true").fails_with("--no-switch-user");
    it.run("root", "agents remove S0").success();
    drop(root_only);

    let agent = shared_agent(&it.master, &[]);
    let sandbox = it.run("web", "run --role web --user nobody --name own pwd").success();
    let secret = tempfile::NamedTempFile::new_in(agent.work_dir()).unwrap();
    fs::hard_link(&secret, format!("{}/linked", sandbox.trim())).unwrap();
    it.run("web", "logs own --file linked").fails_with("another user");
    it.run("root", "logs own --file linked").success();
}

#[test]
fn each_launch_is_held_to_the_confinement_of_that_moment() {
    let mut it = Tenants::new(&json!({"roles": ["web"], "users": ["www", "ann"]}));
    let mut agent = FakeAgent::start(&it.master, "cpus:1;mem:256");
    let mut web = Scheduler::subscribe_as(
        &it.master,
        Some(("web", SECRET)),
        json!({"role": "web", "user": ""}),
    );
    let mut launch = |id: &str, user: Value| {
        let offer = web.offer();
        let mut task = task(&offer, id, "true");
        task["command"]["user"] = user;
        web.launch(&offer, &[task]);
        (id != "allowed").then(|| web.wait_for_state(id, "TASK_ERROR")["message"].to_string())
    };
    for (id, user) in [("root", "root"), ("agents", "")] {
        assert!(launch(id, user.into()).unwrap().contains("may not run tasks as"));
    }
    launch("allowed", Value::Null);
    agent.launched();
    assert_eq!(it.run("root", "task allowed --json").json()["user"], "www");

    write_credentials(&it.files, &json!({"roles": ["shop"], "users": ["www"]}));
    it.master.process.signal(Signal::SIGHUP);
    it.master.process.wait_for_output("reloaded");
    assert!(launch("late", Value::Null).unwrap().contains("may not take the role"));
}

#[test]
fn a_confinement_that_could_be_escaped_is_refused() {
    for (web, cause) in [
        (json!({"roles": ["web"]}), "needs \"users\""),
        (json!({"users": ["www"], "rights": ["operate"]}), "no rights but"),
        (json!({"users": ["www"], "rights": ["agent"]}), "no rights but"),
        (json!({"roles": "web", "users": ["www"]}), "as a list"),
    ] {
        let files = Files::new();
        write_credentials(&files, &web);
        run(&[
            "master",
            "--port",
            "0",
            "--work-dir",
            &files.path("m"),
            "--credentials",
            &files.path("all"),
        ])
        .fails_with(cause);
    }
}
