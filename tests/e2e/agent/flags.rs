//! Flags whose value is `file:///PATH`.

use tempfile::TempDir;

use crate::harness::*;

/// Writes a file, and gives its URL.
fn file(folder: &TempDir, name: &str, content: impl AsRef<[u8]>) -> String {
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    format!("file://{}", path.display())
}

#[test]
fn any_flag_of_a_master_or_an_agent_reads_a_file() {
    let files = TempDir::new().unwrap();
    let domain = json!({"fault_domain": {"region": {"name": "eu"}, "zone": {"name": "a"}}});
    let domain_flag = format!("--domain={}", file(&files, "domain", format!("{domain:#}\n")));
    let interval = file(&files, "interval", "\u{feff}250ms\r\n");
    let master = master(&[&domain_flag, "--allocation_interval", &interval]);
    let resources =
        file(&files, "cpus", r#"[{"name":"cpus","type":"SCALAR","scalar":{"value":7}}]"#);
    let attributes = file(&files, "attributes", "rack:r1\nlevel:2\n");
    let variables = file(&files, "variables", r#"{"A": "a"}"#);
    let flags =
        [&domain_flag, "--attributes", &attributes, "--executor_environment_variables", &variables];
    let _agent = agent(&master, &resources, &flags);

    let state = master.get("/state").json();
    assert_eq!(state["flags"]["allocation_interval"], "250ms");
    let agent = &state["slaves"][0];
    let leader = master.post("/api/v1", &json!({"type": "GET_MASTER"})).json();
    assert_eq!(
        [&leader["get_master"]["master_info"]["domain"], &agent["domain"]],
        [&domain, &domain]
    );
    assert_eq!(agent["attributes"], json!({"rack": "r1", "level": 2.0}));
    assert_eq!(agent["resources"]["cpus"], 7.0);

    // What is meant for a task is left alone.
    let mut run = proffer(&["run", "--uri", &interval, "echo", "--master", &variables, "--a_b"]);
    run.env("PROFFER_MASTER", file(&files, "master", format!("{}\n", master.address)));
    run.env("PROFFER_LOG_FORMAT", file(&files, "format", "json\n"));
    assert_eq!(
        Process::start(&mut run).finish().success(),
        format!("--master {variables} --a_b\n")
    );
    assert_eq!(master.run(&["run", "echo $A"]).success(), "a\n");
}

#[test]
fn a_flag_that_names_a_file_takes_its_url_for_the_file_itself() {
    let files = TempDir::new().unwrap();
    let credentials = file(&files, "credentials", "admin long-enough-secret\n");
    let recording = files.path().join("recording");
    let record = format!("--record=file://{}", recording.display());
    let master = master(&["--credentials", &credentials, &record]);
    assert!(recording.exists());
    master.run(&["policy", "status"]).fails_with("--credential");
    master.run(&["policy", "status", "--credential", &credentials]).success();
}

#[test]
fn a_file_that_cannot_be_read_is_named_with_its_flag() {
    let files = TempDir::new().unwrap();
    let work_dir = files.path().to_str().unwrap();
    let master = |flag, url| run(&["master", "--port", "0", "--work-dir", work_dir, flag, url]);
    master("--offer-timeout", "file:///no/such/file")
        .fails_with("cannot read /no/such/file for --offer-timeout: No such file");
    master("--policy", &file(&files, "p.wasm", b"\0asm\xff")).fails_with("leave out file://");
}
