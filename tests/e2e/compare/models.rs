//! Each framework model keeps to its rules.

use super::*;

/// The metrics under `drf`, with no delays, of one framework and its jobs.
fn play(cluster: &str, framework: &str, jobs: &str) -> impl Fn(&str) -> f64 + use<> {
    let scenario =
        file(format!("[[framework]]\nname = 'f'\n{framework}\n[[framework.jobs]]\n{jobs}"));
    let words = "drf drf --instant --give-up-after 1m --json --workload";
    let result = compare(words, &[path(&scenario), "--cluster", cluster]).json();
    move |metric| means(&result, metric)[0]
}

#[test]
fn a_fine_grained_executor_needs_one_cpu_more_than_its_task_and_not_twice_the_task() {
    let (spark, job) = (
        "model = 'spark-fine'\nexecutor = 'cpus:1;mem:512'",
        "tasks = 2\nresources = 'cpus:2'\nrun = 10",
    );
    assert_eq!(play("1x cpus:3;mem:512", spark, job)("makespan_seconds"), 20.0);
    let old = format!("{spark}\ntwice_task_cpus = true");
    assert_eq!(play("1x cpus:3;mem:512", &old, job)("unfinished_tasks"), 2.0);
}

#[test]
fn coarse_grained_executors_are_bounded_in_all_and_on_each_agent() {
    let makespan = |limit| {
        let spark = format!("model = 'spark-coarse'\nexecutor = 'cpus:2;mem:64'\n{limit}");
        play("2x cpus:8;mem:1024", &spark, "tasks = 16\nresources = 'cpus:1'\nrun = 10")(
            "makespan_seconds",
        )
    };
    assert_eq!(["", "max_cpus = 9", "executors_per_agent = 1"].map(makespan), [10.0, 20.0, 40.0]);
}

#[test]
fn a_coarse_grained_job_gives_up_an_agent_after_two_failures() {
    let spark = "model = 'spark-coarse'\nexecutor = 'cpus:1;mem:64'\nfailure_rate = 1";
    let metric = play("3x cpus:1;mem:64", spark, "resources = 'cpus:1'\nrun = 10");
    assert_eq!(metric("offers_made") - metric("offers_declined"), 6.0);
    assert_eq!(metric("unfinished_tasks"), 1.0);
}

#[test]
fn a_shared_volume_serves_many_tasks_at_once_on_its_one_agent() {
    let makespan = |shared| {
        let user = format!(
            "model = 'volume-user'\ncopies = 2\nrole = 'r'\nvolume = 'v'\nvolume_size = 10\nshared = {shared}"
        );
        play("2x cpus:4;disk:100", &user, "tasks = 4\nresources = 'cpus:1'\nrun = 10")(
            "makespan_seconds",
        )
    };
    assert_eq!([true, false].map(makespan), [20.0, 80.0]);
}

#[test]
fn a_service_takes_one_task_from_an_offer_and_never_ends() {
    let metric = play("1x cpus:4", "model = 'service'", "tasks = 3\nresources = 'cpus:1'");
    assert_eq!([metric("wait_max_seconds"), metric("unfinished_tasks")], [10.0, 0.0]);
}

#[test]
fn a_hoarder_delays_others_for_as_long_as_it_holds() {
    let both = "model = 'hoarder'\nhold = 30\n[[framework]]\nname = 'late'\narrives = 5";
    assert_eq!(play("1x cpus:4", both, "resources = 'cpus:1'\nrun = 10")("wait_seconds"), 25.0);
}

#[test]
fn a_queue_uses_its_roles_reservation_and_keeps_to_its_quota() {
    let jobs = "tasks = 4\nresources = 'cpus:1'\nrun = 10";
    let cluster = "1x cpus:1;cpus(web):3";
    assert_eq!(play(cluster, "role = 'web'", jobs)("makespan_seconds"), 10.0);
    assert_eq!(play(cluster, "role = 'other'", jobs)("makespan_seconds"), 40.0);
    let limited = format!("{jobs}\n[roles.web]\nlimit = 'cpus:2'");
    assert_eq!(play("1x cpus:4", "role = 'web'", &limited)("makespan_seconds"), 20.0);
}
