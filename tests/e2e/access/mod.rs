//! The promises of docs/security.md that need a whole master or agent.

mod local_users;
pub mod nobody;
mod reload;
mod routes;
mod tenants;
mod unknown_fields;

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use proffer_mesos::operator::call::Type;
use tempfile::TempDir;

use self::routes::Route;
use crate::harness::*;

const RIGHTS: [&str; 4] = ["read", "framework", "agent", "operate"];
const SECRET: &str = "hunter2-sesame";

/// Credentials and keys. Each right has a principal of its name, and one that has all the others.
struct Files(TempDir);

impl Files {
    fn new() -> Self {
        let files = Files(TempDir::new().unwrap());
        let mut all = vec![json!({"principal": "root", "secret": SECRET})];
        for right in RIGHTS {
            let grants = |other: &&str| *other == right || (*other, right) == ("operate", "read");
            let others: Vec<_> = RIGHTS.into_iter().filter(|other| !grants(other)).collect();
            all.push(json!({"principal": right, "secret": SECRET, "rights": [right]}));
            all.push(
                json!({"principal": format!("no-{right}"), "secret": SECRET, "rights": others}),
            );
        }
        for (principal, right) in
            [("read-or-framework", "framework"), ("no-read-or-framework", "agent")]
        {
            all.push(json!({"principal": principal, "secret": SECRET, "rights": [right]}));
        }
        for principal in all.iter().map(|entry| entry["principal"].as_str().unwrap()) {
            fs::write(files.path(principal), format!("{principal} {SECRET}\n")).unwrap();
        }
        fs::write(files.path("all"), json!({"credentials": all}).to_string()).unwrap();
        files
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    /// Runs a line of words among the files.
    fn make(&self, line: &str) {
        let (program, arguments) = line.split_once(' ').unwrap();
        let mut command = Command::new(program);
        Process::start(command.args(arguments.split(' ')).current_dir(&self.0)).finish().success();
    }

    /// Makes `NAME.pem` and `NAME.key`: a certificate for 127.0.0.1 that is its own issuer.
    fn certify(&self, name: &str) {
        self.make(&format!(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
             -keyout {name}.key -out {name}.pem"
        ));
    }

    fn master(&self, flags: &[&str]) -> Daemon {
        master(&[&["--credentials", &self.path("all")], flags].concat())
    }

    fn agent(&self, master: &str, flags: &[&str]) -> Daemon {
        let (own, all) = (self.path("agent"), self.path("all"));
        let access = ["--master", master, "--credential", &own, "--credentials", &all];
        Daemon::start(&[&["agent", "--resources", "cpus:1;mem:256"], &access[..], flags].concat())
    }
}

fn get_as(server: &Daemon, principal: &str, path: &str) -> Reply {
    server.request("GET", path).basic_auth(principal, SECRET).send()
}

/// Tries each route of `table`, which must be all that `server` has.
fn try_every_route(server: &Daemon, table: &[Route]) {
    let listing = get_as(server, "read", "/proffer/v1/routes").json();
    let fields = |route| ["needs", "method", "path"].map(|name| text(route, name));
    let served: BTreeSet<_> = listing.as_array().unwrap().iter().map(fields).collect();
    // The dashboard's files come and go, and all need the same right.
    let files = served.iter().map(|it| it[2]).filter(|path| path.starts_with("/dashboard/"));
    let expected: BTreeSet<_> =
        table.iter().copied().chain(files.map(|path| ["read", "GET", path])).collect();
    let differing = Vec::from_iter(served.symmetric_difference(&expected));
    assert!(differing.is_empty(), "not both served and in access/routes.rs: {differing:?}");

    for [needs, method, path] in expected {
        if needs == "nothing" {
            let status =
                server.request(method.replace("ANY", "GET").as_str(), path).open().status();
            assert!(![401, 403, 404].contains(&status.as_u16()), "{method} {path}: {status}");
            continue;
        }
        let path = path.replace(['{', '}', '*'], "");
        let methods =
            if method == "ANY" { vec!["GET", "POST", "PUT", "DELETE"] } else { vec![method] };
        for method in methods {
            let request = || server.request(method, &path);
            let status = |request: Request| request.open().status().as_u16();
            let refusals = [
                status(request()),
                status(request().basic_auth(needs, "wrong")),
                status(request().basic_auth("stranger", SECRET)),
                status(request().basic_auth(&format!("no-{needs}"), SECRET)),
            ];
            assert_eq!(refusals, [401, 401, 401, 403], "{method} {path}");
            // These are read by one method, and changed by another.
            let changes =
                [("PUT", "/weights"), ("POST", "/quota"), ("POST", "/maintenance/schedule")]
                    .contains(&(method, &path));
            if changes {
                assert_eq!(status(request().basic_auth("no-operate", SECRET)), 403, "{path}");
            }
            let admitted =
                status(request().basic_auth(if changes { "operate" } else { needs }, SECRET));
            assert!(![401, 403, 500].contains(&admitted), "{method} {path}: {admitted}");
            if method != "GET" {
                let from_afar = request().header("Origin", "http://other.example");
                from_afar.basic_auth("root", SECRET).send().expect(403, "another site");
            }
        }
    }
}

fn text<'a>(object: &'a Value, name: &str) -> &'a str {
    object[name].as_str().unwrap()
}

#[test]
fn every_route_of_a_master_asks_for_its_right() {
    let master = Files::new().master(&[]);
    try_every_route(&master, routes::MASTER);
    for spelling in ["/master/state", "/state.json", "/state/more", "/api/v1/operator"] {
        master.get(spelling).expect(401, "");
    }
}

#[test]
fn every_route_of_an_agent_asks_for_its_right() {
    let files = Files::new();
    let master = files.master(&[]);
    let agent = files.agent(&master.address, &[]);
    try_every_route(&agent, routes::AGENT);
}

#[test]
fn every_operator_call_that_changes_something_needs_the_right_to_operate() {
    let master = Files::new().master(&[]);
    for kind in (1..100).filter_map(|number| Type::try_from(number).ok()) {
        let name = kind.as_str_name();
        let request = master.request("POST", "/api/v1").json(&json!({"type": name}));
        let status = request.basic_auth("no-operate", SECRET).open().status();
        let only_reads = name.starts_with("GET_") || name == "SUBSCRIBE";
        assert_eq!(status == 403, !only_reads, "{name}: {status}");
    }
}

#[test]
fn the_history_names_who_changed_the_policy() {
    let files = Files::new();
    let master = files.master(&[]);
    let activate = |flags: &[&str]| master.run(&[&["policy", "activate", "pack"], flags].concat());
    activate(&[]).fails_with("give --credential FILE");
    activate(&["--credential", &files.path("read")]).fails_with("lacks the right `operate`");
    let with_secret = |secret| {
        let mut command = proffer(&["policy", "activate", "pack", "--master", &master.address]);
        command.env("PROFFER_PRINCIPAL", "operate").env("PROFFER_SECRET", secret);
        Process::start(&mut command).finish()
    };
    with_secret("wrong").fails_with("does not accept the credential of \"operate\"");
    with_secret(SECRET).success();
    let history = get_as(&master, "read", "/proffer/v1/policy/history").json();
    assert_eq!(
        (&history[0]["by"], &history[0]["policy"]["name"]),
        (&json!("operate"), &json!("pack"))
    );
    assert_eq!(history.as_array().unwrap().len(), 2);
}

#[test]
fn one_principal_cannot_act_for_the_framework_of_another() {
    let master = Files::new().master(&[]);
    let call = |principal, call: Value| {
        master.request("POST", "/api/v1/scheduler").basic_auth(principal, SECRET).json(&call)
    };
    let subscribe = |principal, info: Value| {
        let body = json!({"framework_info": info});
        call(principal, json!({"type": "SUBSCRIBE", "framework_id": info["id"], "subscribe": body}))
    };
    let response = subscribe("framework", json!({"user": "u", "name": "n"})).open();
    let stream = response.headers()["Mesos-Stream-Id"].to_str().unwrap().to_owned();
    let mut events = Events::new(response);
    let id = events.event().unwrap()["subscribed"]["framework_id"].take();

    let teardown = |principal| {
        let request = call(principal, json!({"type": "TEARDOWN", "framework_id": id}));
        request.header("Mesos-Stream-Id", &stream).send()
    };
    teardown("root").expect(400, "principal");
    for claimed in [json!(null), json!("framework"), json!("root")] {
        let info = json!({"user": "u", "name": "n", "id": id, "principal": claimed});
        let response = subscribe("root", info).open();
        if response.status() == 200 {
            assert_eq!(Events::new(response).event().unwrap()["type"], "ERROR", "{claimed}");
        }
    }
    teardown("framework").expect(202, "");
}

#[test]
fn a_framework_without_a_credential_cannot_name_a_principal() {
    let files = Files::new();
    let ann = json!({"principal": "ann", "secret": SECRET});
    let credentials = json!({"credentials": [ann], "anonymous": ["framework"]});
    fs::write(files.path("all"), credentials.to_string()).unwrap();
    let master = files.master(&[]);
    for (principal, status) in [(json!("ann"), 401), (json!(null), 200)] {
        let info = json!({"user": "u", "name": "n", "principal": principal});
        let call = json!({"type": "SUBSCRIBE", "subscribe": {"framework_info": info}});
        assert_eq!(master.request("POST", "/api/v1/scheduler").json(&call).open().status(), status);
    }
}

#[test]
fn neither_master_nor_agent_listens_beyond_loopback_unasked() {
    let files = Files::new();
    let master = master(&[]);
    for daemon in ["master", "agent"] {
        let flags = ["--ip", "0.0.0.0", "--advertise-ip", "127.0.0.1", "--port", "0"];
        let work_dir = files.path(&format!("{daemon}-work"));
        let refused = master.run(&[&[daemon, "--work-dir", &work_dir], &flags[..]].concat());
        refused.fails_with("--allow-unauthenticated");
    }
}

#[test]
fn a_task_runs_over_tls_and_only_a_trusted_certificate_is_spoken_to() {
    let files = Files::new();
    files.certify("ours");
    files.certify("other");
    let [certificate, key, root] = ["ours.pem", "ours.key", "root"].map(|name| files.path(name));
    let tls = ["--tls-cert", &certificate, "--tls-key", &key];
    let master = files.master(&tls);
    let _agent = files.agent(&master.address, &[&tls[..], &["--ca-file", &certificate]].concat());
    let trusting = ["--credential", &root, "--ca-file", &certificate];
    let output = master.run(&[&["run"], &trusting[..], &["--", "echo", "sealed"]].concat());
    assert_eq!(output.success(), "sealed\n");

    let status = |flags: &[&str]| master.run(&[&["policy", "status"], flags].concat());
    status(&["--ca-file", &files.path("other.pem")]).fails_with("cannot speak TLS");
    status(&["--master", &format!("https://{}", master.address)]).fails_with("cannot speak TLS");
    status(&[]).fails_with("use https:// or --ca-file");
    status(&["--ca-file", &key]).fails_with("holds no certificate");
    let (work_dir, other_key) = (files.path("work"), files.path("other.key"));
    let mismatched = ["--tls-cert", &certificate, "--tls-key", &other_key];
    run(&[&["master", "--port", "0", "--work-dir", &work_dir], &mismatched[..]].concat())
        .fails_with("does not serve the certificate");
}

#[test]
fn run_needs_neither_the_right_to_read_nor_a_way_to_the_agent() {
    let files = Files::new();
    files.certify("agent");
    let (master, certificate, key) =
        (files.master(&[]), files.path("agent.pem"), files.path("agent.key"));
    let _agent = files.agent(
        &format!("http://{}", master.address),
        &["--tls-cert", &certificate, "--tls-key", &key],
    );
    let ended = master.run(&["run", "--credential", &files.path("framework"), "--", "echo hi"]);
    assert_eq!(ended.success(), "hi\n");
}

#[test]
fn a_refused_login_is_logged_without_what_was_typed() {
    let mut master = Files::new().master(&[]);
    master.request("GET", "/state").basic_auth("read", "wrong-guess").send().expect(401, "");
    master.request("GET", "/state").basic_auth(SECRET, "read").send().expect(401, "");
    let line = master.process.wait_for_output("refused a login: wrong secret");
    assert_eq!(line, r#" from=127.0.0.1 principal="read""#);
    assert_eq!(
        master.process.wait_for_output("refused a login: unknown principal"),
        " from=127.0.0.1"
    );
    assert!(!master.log().contains("wrong-guess") && !master.log().contains(SECRET));
}

#[test]
fn the_load_says_that_it_has_no_credential() {
    Files::new().master(&[]).run(&["load"]).fails_with("start one without --credentials");
}

#[test]
fn a_proxy_in_the_environment_is_not_used() {
    let (master, proxy) = (master(&[]), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", proxy.local_addr().unwrap());
    let mut command = proffer(&["policy", "status", "--master", &master.address]);
    command.env("http_proxy", &url).env("ALL_PROXY", &url).env("no_proxy", "").env("NO_PROXY", "");
    Process::start(&mut command).finish().success();
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err());
}

#[test]
fn with_a_trusted_key_only_modules_that_it_signed_are_admitted() {
    let files = Files::new();
    for name in ["spare", "ours", "other"] {
        files.make(&format!("minisign -G -W -p {name}.pub -s {name}.key"));
    }
    let module = files.path("m.wasm");
    fs::copy(own_module("pack"), &module).unwrap();
    let keys =
        ["--trusted-key", &files.path("spare.pub"), "--trusted-key", &files.path("ours.pub")];
    let master = master(&keys);
    let activate = |policy: &str| master.run(&["policy", "activate", policy]);
    let active = || master.get("/proffer/v1/policy").json()["active"]["name"].take();

    activate(&module).fails_with("only signed modules");
    master.run(&["policy", "shadow", &module]).fails_with("only signed modules");
    fs::write(files.path("m.wasm.minisig"), "not a signature").unwrap();
    activate(&module).fails_with("not in minisign's format");
    files.make("minisign -S -s other.key -m m.wasm");
    activate(&module).fails_with("not among this master's --trusted-key");
    files.make("minisign -S -s ours.key -m m.wasm");
    fs::copy(own_module("spread"), &module).unwrap();
    activate(&module).fails_with("changed since it was signed");
    assert_eq!(active(), "drf");

    files.make("minisign -S -s ours.key -m m.wasm");
    activate(&module).success();
    assert_eq!(active(), "spread");
    activate("fifo").success();
    let (work_dir, secret_key) = (files.path("work"), files.path("ours.key"));
    run(&["master", "--port", "0", "--work-dir", &work_dir, "--trusted-key", &secret_key])
        .fails_with("not a minisign public key");
}

#[test]
fn secrets_reach_no_log_no_endpoint_and_no_task() {
    let (files, zookeeper) = (Files::new(), ZooKeeper::start());
    let url = zookeeper.url("mesos").replace("zk://", &format!("zk://masters:{SECRET}@"));
    let master = files.master(&["--zk", &url, "--log", "trace,cranelift=off,wasmtime=off"]);
    let mut command = proffer(&["agent", "--port", "0", "--work-dir", &files.path("work")]);
    command.args(["--log", "trace", "--resources", "cpus:1;mem:256"]).env("PROFFER_MASTER", &url);
    command.env("PROFFER_PRINCIPAL", "agent").env("PROFFER_SECRET", SECRET);
    let mut agent = Process::start(&mut command);
    let agent_url = format!("http{}", agent.wait_for_output("listening on http"));
    let root = files.path("root");
    let task =
        run(&["run", "--log", "trace", "--master", &url, "--credential", &root, "--", "env"]);
    assert!(task.stdout.contains("MESOS_SANDBOX"), "{task:?}");
    master.request("GET", "/state").basic_auth(SECRET, "swapped").send().expect(401, "");

    let mut seen = vec![
        task.stdout,
        task.stderr,
        Request::new("GET", &format!("{}/state", agent_url.split(' ').next().unwrap()))
            .send()
            .json()
            .to_string(),
        Process::start(
            proffer(&["agent", "--help"])
                .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?)))),
        )
        .finish()
        .success(),
        run(&["policy", "status", "--master", &format!("{url}//x")]).stderr,
        fs::read_to_string(master.work_dir().join("store-in-zookeeper")).unwrap(),
    ];
    for route in get_as(&master, "read", "/proffer/v1/routes").json().as_array().unwrap() {
        if route["needs"] == "read" {
            seen.push(get_as(&master, "root", route["path"].as_str().unwrap()).text());
        }
    }
    assert_eq!(get_as(&master, "read", "/flags").json()["flags"]["zk"], zookeeper.url("mesos"));
    seen.extend([master.log(), agent.stderr()]);
    // As text, as a list of bytes, and as the start of the agent's Basic header.
    let forms = [SECRET, "104, 117, 110, 116, 101, 114", "YWdlbnQ6aHVudGVy"];
    for line in seen.iter().flat_map(|text| text.lines()) {
        assert!(!forms.iter().any(|form| line.contains(form)), "{line}");
    }
}
