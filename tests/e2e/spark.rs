//! Unmodified PySpark. `scripts/check-spark` has the cases that take longer.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::harness::*;

const SUMS: &str = "sums [(0, 166833), (1, 166167), (2, 166500)]";

/// Each test starts several JVMs, and two at once could exhaust a small machine's patience.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An executor asks for 896 MB: 512, and Spark's overhead.
fn submit(master: &Daemon, settings: &[&str]) -> Process {
    let mut spark = java_framework(venv("spark-submit"), master.work_dir());
    spark.env("SPARK_HOME", spark_home()).env("PYSPARK_PYTHON", venv("python").get_program());
    spark.env("SPARK_LOCAL_IP", "127.0.0.1").env("SPARK_LOCAL_DIRS", master.work_dir());
    spark.args(["--master", &format!("mesos://{}", master.address)]);
    let usual = [
        "spark.ui.enabled=false",
        "spark.executor.memory=512m",
        "spark.executorEnv.SPARK_LOCAL_IP=127.0.0.1",
        &format!("spark.executorEnv.JAVA_TOOL_OPTIONS={QUICK_JVM}"),
    ];
    spark.args(usual.iter().chain(settings).flat_map(|setting| ["--conf", setting]));
    Process::start(spark.arg(repository("tests/clients/spark/sums.py")))
}

fn tasks(master: &Daemon) -> Vec<Value> {
    master.get("/tasks").json()["tasks"].as_array().unwrap().clone()
}

#[test]
fn coarse_grained_spark_has_several_executors_on_one_agent_and_spans_two() {
    let (_turn, master) = (take_turn(), master(&[]));
    let _agents = ["cpus:2;mem:1792", "cpus:1;mem:896"].map(|it| agent(&master, it, &[]));
    let mut job = submit(
        &master,
        &[
            "spark.executor.cores=1",
            "spark.cores.max=3",
            "spark.scheduler.minRegisteredResourcesRatio=1",
            "spark.scheduler.maxRegisteredResourcesWaitingTime=10m",
        ],
    );
    wait_until("three executors", || tasks(&master).len() == 3);
    job.wait_for_output("SchedulerBackend is ready");
    assert_eq!(job.finish().success(), format!("{SUMS}\nsandboxes 3\n"));
    let mut agents = Vec::from_iter(tasks(&master).iter().map(|it| it["slave_id"].to_string()));
    agents.sort_unstable();
    assert_eq!((agents.len(), agents.chunk_by(PartialEq::eq).count()), (3, 2));
}

#[test]
fn fine_grained_spark_hangs_under_cpu_and_mem_and_finishes_after_a_live_swap() {
    let flags = ["--policy", "cpu-and-mem", "--allocation-interval", "100ms"];
    let (_turn, master) = (take_turn(), master(&flags));
    let _agent = agent(&master, "cpus:3;mem:896", &[]);
    let mut job = submit(&master, &["spark.mesos.coarse=false"]);
    let finished = || tasks(&master).iter().filter(|it| it["state"] == "TASK_FINISHED").count();
    wait_until("the first tasks", || tasks(&master).len() == 2);
    wait_until("their end", || finished() == 2);

    let rounds =
        || master.get("/metrics/snapshot").json()["allocator/mesos/allocation_runs"].as_f64();
    let before = rounds().unwrap();
    // This outlasts the second for which Spark refuses what a launch leaves.
    wait_until("thirty more rounds", || rounds().unwrap() > before + 30.0);
    assert_eq!(tasks(&master).len(), 2, "the job should be stuck");
    let why = master.run(&["explain", "sums"]).success();
    assert!(why.contains("cpu-and-mem"), "{why}");

    master.run(&["policy", "activate", "drf"]).success();
    assert_eq!(job.finish().success(), format!("{SUMS}\nsandboxes 1\n"));
}
