use proffer_sdk::testing::*;

use super::*;

fn ask(settings: &str, spark: FrameworkBuilder, offer: OfferBuilder) -> Verdict {
    let cluster = Cluster::new().agent(agent("a", "cpus:16;mem:16384")).framework(spark);
    cluster.filter(&configure::<ExecutorFit>(settings).unwrap(), offer)
}

fn of(resources: &str) -> OfferBuilder {
    offer("a", "spark").resources(resources)
}

const FINE: &str = r#"{"mode": "fine", "task_cpus": 2, "executor_mem": 1024}"#;
const COARSE: &str = r#"{"mode": "coarse", "executor_cpus": 4, "executor_mem": 2048,
    "max_cores": 12, "max_executors_per_agent": 2}"#;

#[test]
fn a_new_executor_needs_its_memory_and_one_cpu_beside_a_tasks() {
    let passes = |resources| ask(FINE, framework("spark"), of(resources)).is_offer();
    assert!(passes("cpus:3;mem:1024"));
    assert!(!passes("cpus:2.999;mem:1024") && !passes("cpus:3;mem:1023"));
}

#[test]
fn a_running_executor_needs_only_a_tasks_cpus() {
    let passes = |resources| ask(FINE, framework("spark"), of(resources).executors(1)).is_offer();
    assert!(passes("cpus:2") && !passes("cpus:1;mem:4096"));
}

#[test]
fn fractions_of_a_cpu_add_up_exactly() {
    let settings = r#"{"mode": "fine", "executor_cpus": 0.1, "task_cpus": 0.2, "executor_mem": 0}"#;
    assert!(ask(settings, framework("spark"), of("cpus:0.3")).is_offer());
}

#[test]
fn a_coarse_offer_is_cut_to_the_executors_that_are_wanted() {
    let caps = |used, tasks| {
        let verdict = ask(COARSE, framework("spark").used(used), offer("a", "spark").tasks(tasks));
        verdict.cap("cpus").zip(verdict.cap("mem"))
    };
    assert_eq!(caps("", 0), Some((8.0, 4096.0)));
    assert_eq!(caps("cpus:4", 1), Some((4.0, 2048.0)));
    assert_eq!(caps("cpus:8", 0), Some((4.0, 2048.0)));
    assert_eq!(ask(COARSE, framework("spark"), of("cpus:5;mem:4096")), Verdict::offer());
}

#[test]
fn memory_is_not_cut_if_an_executor_is_said_to_need_none() {
    let settings = r#"{"mode": "coarse", "executor_mem": 0, "max_cores": 2}"#;
    let verdict = ask(settings, framework("spark"), offer("a", "spark"));
    assert_eq!((verdict.cap("cpus"), verdict.cap("mem")), (Some(2.0), None));
}

#[test]
fn each_bound_of_coarse_mode_has_its_own_reason() {
    let whole = || offer("a", "spark");
    for (spark, offer, reason) in [
        (framework("spark"), whole().failures(2), "failed too often"),
        (framework("spark"), whole().tasks(2), "on this agent"),
        (framework("spark").used("cpus:4").on_offer("cpus:5"), whole(), "all the cores"),
        (framework("spark"), of("cpus:3;mem:4096"), "too small"),
        (framework("spark"), of("cpus:8;mem:2047"), "too small"),
    ] {
        assert!(ask(COARSE, spark, offer).reason().unwrap().contains(reason), "{reason}");
    }
    assert!(ask(COARSE, framework("spark"), whole().failures(1)).is_offer());
}

#[test]
fn labels_override_settings_unless_they_make_no_sense() {
    let fine = framework("spark").label("executor-fit.mode", "fine");
    let small = || of("cpus:2;mem:512");
    assert!(ask("{}", framework("spark"), small()).is_offer());
    assert!(!ask("{}", fine.clone(), small()).is_offer());
    assert!(ask("{}", fine.clone().label("executor-fit.executor_mem", "512"), small()).is_offer());
    assert!(!ask("{}", fine.label("executor-fit.executor_mem", "-5"), small()).is_offer());
    assert!(ask(FINE, framework("spark").label("executor-fit.mode", "off"), small()).is_offer());
}

#[test]
fn the_mode_applies_to_the_listed_roles() {
    let settings = r#"{"mode": "fine", "roles": ["data"]}"#;
    assert!(!ask(settings, framework("spark").role("data"), of("cpus:1")).is_offer());
    assert!(!ask(settings, framework("spark").role("data/etl"), of("cpus:1")).is_offer());
    assert!(ask(settings, framework("spark").role("web"), of("cpus:1")).is_offer());
}

#[test]
fn senseless_settings_are_refused_by_name() {
    for (name, value) in [("mode", r#""medium""#), ("max_cores", "0.5"), ("max_failures", "0")] {
        let refusal = configure::<ExecutorFit>(&format!(r#"{{"{name}": {value}}}"#)).err();
        assert!(refusal.unwrap().starts_with(name));
    }
}
