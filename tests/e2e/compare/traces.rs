//! Real traces. They are other people's data, so these tests skip without `../shared/traces`.

use super::*;

fn trace(name: &str) -> Option<String> {
    let path = repository("../shared/traces").join(name);
    if !path.exists() {
        eprintln!("skipped: there is no {}", path.display());
        return None;
    }
    Some(path.to_str().unwrap().into())
}

/// An unoptimised build takes longer over a real trace than the harness waits.
fn play_at_length(words: &str, workload: &str, cluster: &str) -> Value {
    let output = proffer(&["compare", "--instant", "--json"])
        .args(words.split(' '))
        .args(["--workload", workload, "--cluster", cluster])
        .output();
    serde_json::from_slice(&output.unwrap().stdout).unwrap()
}

/// The figure comes from two models that share no code with this one.
#[test]
fn fifo_on_the_kth_trace_waits_as_long_as_independent_models_say() {
    let Some(kth) = trace("KTH-SP2-1996-2.1-cln.swf") else { return };
    let result = play_at_length("fifo drf --seeds 1", &kth, "1x cpus:100");
    assert_eq!(result["workload"]["tasks"], 28_467);
    assert_eq!(format!("{:.1}", means(&result, "wait_seconds")[0]), "5763.7");
    assert_eq!(result["method"]["samples"], 10);
    assert!(result["policies"][1]["metrics"]["wait_seconds"]["interval"].is_object());
}

#[test]
fn the_start_of_the_alibaba_trace_runs_on_a_sample_of_its_nodes() {
    let Some(pods) = trace("openb_pod_list_default.csv") else { return };
    let Some(nodes) = trace("openb_node_list_gpu_node.csv") else { return };
    let pods = std::fs::read_to_string(pods).unwrap();
    let pods = file(pods.split_inclusive('\n').take(301).collect::<String>());
    let words = "drf pack spread --agents 6 --seeds 1 --frameworks-by group";
    let result = play_at_length(words, path(&pods), &nodes);
    let notes = result["workload"]["notes"].as_array().unwrap().iter();
    let skipped: u64 =
        notes.filter(|it| it["skipped"] == true).map(|it| it["count"].as_u64().unwrap()).sum();
    assert_eq!(result["workload"]["tasks"].as_u64().unwrap() + skipped, 300);
    assert_eq!(means(&result, "unfinished_tasks"), [0.0; 3]);
    assert!(means(&result, "wait_seconds").iter().all(|wait| *wait > 0.0));
}

#[test]
fn a_saved_list_of_mesos_agents_is_a_cluster() {
    let Some(agents) = trace("mesos-slaves.json") else { return };
    let jobs = file("submit,run,cpus,tasks\n0,10,1,19\n");
    let result =
        compare("drf drf --instant --json --workload", &[path(&jobs), "--cluster", &agents]).json();
    assert_eq!(result["cluster"]["total"]["cpus"], 24.0);
    // Of those, 7 are reserved for other roles, so two tasks must wait their turn.
    assert_eq!(means(&result, "wait_seconds")[0], 20.0 / 19.0);
}
