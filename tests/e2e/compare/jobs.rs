//! Jobs as they are: gangs, time limits, parts of GPUs, lost agents and changing tables.

use super::*;

fn play(words: &str, workload: &str, cluster: &str) -> Value {
    let workload = file(workload);
    let more =
        ["--instant", "--json", "--seeds=1", "--workload", path(&workload), "--cluster", cluster];
    compare(words, &more).json()
}

#[test]
fn the_nodes_of_a_job_start_together_however_its_jobs_are_grouped() {
    let jobs = "user,submit,run,cpus,nodes\nann,0,100,2,1\nann,10,50,2,3\nbo,20,10,2,2\n";
    for grouping in ["job", "user"] {
        let result = play(&format!("fifo --frameworks-by {grouping}"), jobs, "3x cpus:2");
        assert_eq!(means(&result, "wait_seconds"), [30.0], "{grouping}");
        assert_eq!(result["workload"]["frameworks_by"], grouping);
    }
}

#[test]
fn the_tasks_of_a_gang_need_whole_gpus() {
    // The second job would fit beside the first, if the first held only 0.4 of each GPU.
    let jobs = "submit,run,cpus,gpus,nodes\n0,100,1,0.4,2\n10,10,1,0.4,1\n";
    assert_eq!(means(&play("fifo", jobs, "2x cpus:2;gpus:1"), "wait_seconds"), [45.0]);
}

/// On 4 cpus: job 1 holds 3 until 100 s, and job 2 needs all. Job 3 would delay it, and job 4 not.
const LOG: &str = "; MaxProcs: 4
1 0 0 100 3 -1 -1 3 100 -1 1 1 1 -1 -1 -1 -1 -1
2 10 90 10 4 -1 -1 4 10 -1 1 1 1 -1 -1 -1 -1 -1
3 20 90 200 1 -1 -1 1 200 -1 1 1 1 -1 -1 -1 -1 -1
4 30 0 50 1 -1 -1 1 60 -1 1 1 1 -1 -1 -1 -1 -1";

#[test]
fn a_log_gives_the_same_waits_on_real_nodes_and_easy_backfill_keeps_its_promise() {
    for cluster in ["1x cpus:4", "4x cpus:1"] {
        let result = play("fifo:backfill=false fifo easy-backfill", LOG, cluster);
        let sums = means(&result, "wait_seconds").into_iter().map(|mean| mean * 4.0);
        assert_eq!(
            Vec::from_iter(sums),
            [90.0 + 90.0 + 80.0, 210.0 + 70.0, 90.0 + 90.0],
            "{cluster}"
        );
        assert_eq!(result["workload"]["recorded"]["wait_seconds"], 45.0);
    }
}

#[test]
fn parts_of_gpus_fit_device_by_device_and_keep_to_their_models() {
    let jobs = "submit,run,cpus,gpus\n0,10,1,0.6\n0,10,1,0.6\n0,10,1,0.6\n0,10,1,0.4\n";
    assert_eq!(means(&play("fifo", jobs, "1x cpus:8;gpus:2"), "wait_seconds"), [2.5]);
    assert_eq!(means(&play("fifo --whole-gpus", jobs, "1x cpus:8;gpus:2"), "wait_seconds"), [5.0]);

    let cluster = file("cpus,gpus,model\n8,1,T4\n8,4,V100\n");
    let jobs = "submit,run,cpus,gpus,gpu_model\n0,10,1,1,T4\n0,10,1,1,T4|P4\n0,10,1,1,A100\n";
    let result = play("fifo", jobs, path(&cluster));
    assert_eq!(
        (means(&result, "wait_seconds"), &result["workload"]["tasks"]),
        (vec![5.0], &json!(2))
    );
}

#[test]
fn a_filling_gives_up_what_finds_no_room() {
    let result = play("pack --fill 2", "submit,run,cpus,gpus\n0,10,1,0.4\n", "2x cpus:8;gpus:2");
    assert_eq!(
        (means(&result, "allocated_gpus"), means(&result, "unfinished_tasks")),
        (vec![0.8], vec![12.0])
    );
}

#[test]
fn a_job_from_long_before_the_rest_does_not_dilute_utilisation() {
    let rows = (0..10).map(|at| format!("{},100,3\n", 1_000_000 + 100 * at));
    let jobs = format!("submit,run,cpus\n0,1001000,1\n{}", String::from_iter(rows));
    assert_eq!(means(&play("fifo", &jobs, "1x cpus:4"), "utilisation_cpus"), [1.0]);
}

#[test]
fn a_lost_agents_tasks_start_again_when_it_returns() {
    let events =
        "[[event]]\nat = 30\nlose = 'agent-2'\nreturns_after = 20\n[[framework]]\nname = 'f'";
    let jobs = "[[framework.jobs]]\ntasks = 2\nresources = 'cpus:1'\nrun = 100";
    for (model, together, lost) in [
        ("", "together = true", 1.0),
        ("", "", 1.0),
        ("model = 'spark-coarse'\nexecutor = 'cpus:1;mem:1'", "", 1.0),
        ("model = 'spark-fine'\nexecutor = 'mem:1'", "", 1.0),
    ] {
        let result =
            play("drf", &format!("{events}\n{model}\n{jobs}\n{together}"), "2x cpus:1;mem:1");
        let found = ["lost_tasks", "makespan_seconds"].map(|metric| means(&result, metric)[0]);
        assert_eq!(found, [lost, 150.0], "{model} {together}");
    }
}

#[test]
fn a_table_that_changes_moves_work_and_its_cost() {
    let scenario = "[[event]]\nat = 0\ntable = 'prices'\nrows = { agent-1 = { price = 1 }, agent-2 = { price = 5 } }
        [[event]]\nat = '90m'\ntable = 'prices'\nrows = \"host,price\\nagent-1,9\\nagent-2,2\"
        [[framework]]\nname = 'f'\n[[framework.jobs]]\ncount = 3\napart = '1h'\nresources = 'cpus:1'\nrun = '1h'";
    let result = play("cheapest:by=hostname --goal cost", scenario, "2x cpus:1");
    assert_eq!(means(&result, "cost"), [1.0 + (0.5 + 4.5) + 2.0]);
}

#[test]
fn a_recording_replays_with_its_weights_and_quota() {
    let recording = file("");
    let mut master = master(&["--record", path(&recording)]);
    let limit = json!([{"role": "web", "limits": {"cpus": {"value": 1}}}]);
    let call = json!({"type": "UPDATE_QUOTA", "update_quota": {"quota_configs": limit}});
    master.post("/api/v1", &call).expect(200, "");
    let text = || std::fs::read_to_string(&recording).unwrap();
    wait_until("the quota is recorded", || text().contains("role_set"));
    master.restart();
    wait_until("the next part lists it too", || text().matches("role_set").count() == 2);

    let task = json!({"framework": "f", "user": "u", "role": "web", "resources": {"cpus": 1}});
    let events = [("task_started", 4e9), ("task_ended", 4e9 + 10.0)].into_iter();
    let lines = events.flat_map(|(event, at)| {
        ["a", "b"]
            .map(|id| format!("{}\n", json!({"event": event, "id": id, "at": at, "task": task})))
    });
    let result = play("drf", &(text() + &String::from_iter(lines)), "1x cpus:4");
    assert_eq!(means(&result, "wait_seconds"), [5.0]);
}
