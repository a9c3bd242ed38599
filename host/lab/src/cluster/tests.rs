use super::*;

fn read(text: &str) -> Result<Cluster, InputError> {
    Cluster::from_input(Input::new("c", std::io::Cursor::new(text.to_owned()))?)
}

fn sizes(cluster: &Cluster) -> Vec<String> {
    cluster
        .agents
        .iter()
        .map(|it| format!("{} {}", it.hostname, quantities(&it.resources)))
        .collect()
}

#[test]
fn text_gives_groups_of_agents() {
    let cluster = Cluster::read("2x cpus:8;mem:4096 + 1 X cpus:2;gpus:1").unwrap();
    let expected = ["agent-1 cpus:8;mem:4096", "agent-2 cpus:8;mem:4096", "agent-3 cpus:2;gpus:1"];
    assert_eq!(sizes(&cluster), expected);
    for (text, cause) in [
        ("cpus:8", "a number of agents"),
        ("0x cpus:8", "a number of agents"),
        ("2x cpus:0", "some resources"),
        ("2x cpus:8,mem:1", "';'"),
        ("100001x cpus:1", "at most 100000"),
    ] {
        let error = Cluster::read(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_table_gives_agents_with_attributes() {
    let cluster =
        read("Racks\n\nName;CPUs;Memory;count;rack\na;0,5;4G;2;r1\n;;;;\nb;8;;;\nTotal;9;;;\n")
            .unwrap();
    assert_eq!(sizes(&cluster), ["a-1 cpus:0.5;mem:4096", "a-2 cpus:0.5;mem:4096", "b cpus:8"]);
    assert_eq!(cluster.agents[0].attributes, text::parse_attributes("rack:r1").unwrap());
    let alibaba = read("sn,cpu_milli,memory_mib,gpu,model\nn,64000,512,2,P100\n").unwrap();
    assert_eq!(sizes(&alibaba), ["n cpus:64;mem:512;gpus:2"]);
}

#[test]
fn a_saved_state_keeps_reservations_and_skips_inactive_agents() {
    let state = r#"{"slaves": [
        {"hostname": "a", "resources": {"cpus": 4.0}, "attributes": {"level": 2},
         "unreserved_resources": {"cpus": 3.0, "gpus": 0.0, "ports": "[1-2, 5-6]"},
         "reserved_resources": {"web": {"cpus": 1.0}}},
        {"hostname": "b", "resources": {"cpus": 4.0}, "active": false}]}"#;
    let cluster = read(state).unwrap();
    let cpus = |role| {
        cluster.sizes_for(&Profile::new(role, crate::workload::Model::Batch))[0].0.amount("cpus")
    };
    assert_eq!([cpus("*"), cpus("web/shop"), cpus("website")], [3.0, 4.0, 3.0]);
    assert_eq!(cluster.notes.to_string(), "\nSkipped 1: inactive agent (b)");
    let bad = r#"{"slaves": [{"hostname": "a", "resources": {"cpus": -3}}]}"#;
    let error = read(bad).unwrap_err().to_string();
    assert!(error.starts_with("c: agent a: ") && error.contains("from 0 to"), "{error}");
}

#[test]
fn a_bad_agent_is_skipped_and_shown_and_a_file_of_them_is_refused() {
    let table = |rows: &str| read(&format!("hostname,cpus,Memory (GB),gpu_count\na,2,1,1\n{rows}"));
    let cluster = table("b,two,1,1\n").unwrap();
    assert_eq!(sizes(&cluster), ["a cpus:2;mem:1024;gpus:1"]);
    assert!(
        cluster.notes.to_string().contains("Skipped 1: row whose cpus cannot be read (line 3: ")
    );
    assert!(table("b,two,1,1\nc\n").unwrap_err().to_string().ends_with("2 of 3 rows"));

    let state = r#"{"slaves": [{"hostname": "b", "resources": 4},
        {"hostname": "a", "resources": {"cpus": 4, "mem_revocable": 1}, "unreserved_resources": {}}]}"#;
    let cluster = read(state).unwrap();
    assert_eq!(sizes(&cluster), ["a cpus:4"]);
    let notes = cluster.notes.to_string();
    assert!(notes.contains("(agent b: resources takes keys with values, not 4)"), "{notes}");
    assert!(notes.contains("revocable resources are left out (a)"), "{notes}");
}

#[test]
fn a_table_is_told_what_it_lacks_and_which_resources_are_not_simulated() {
    for (text, cause) in [("a,8,4096\n", "header is missing"), ("host,procs\na,8\n", "named cpus")]
    {
        assert!(read(text).unwrap_err().to_string().contains(cause), "{text}");
    }
    assert!(read("cpus,fpgas\n1,2\n").unwrap().notes.to_string().contains("not simulated (fpgas)"));
}

#[test]
fn shrinking_keeps_the_mix() {
    let mut cluster = Cluster::read("6x cpus:1 + 3x cpus:10").unwrap();
    cluster.shrink(3);
    assert_eq!(cluster.total().to_string(), "cpus:12");
}
