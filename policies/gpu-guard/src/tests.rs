use proffer_sdk::testing::*;

use super::*;

fn whole() -> Verdict {
    Verdict::offer().waive(Rule::GpuAgents)
}

fn ask(policy: &GpuGuard, used: &str, framework: FrameworkBuilder) -> Verdict {
    let agent = agent("a", "cpus:32;mem:65536;gpus:4").used(used);
    Cluster::new().agent(agent).framework(framework).filter(policy, offer("a", "f"))
}

#[test]
fn each_idle_gpu_keeps_its_cpus_and_memory() {
    let caps = |used| {
        let verdict = ask(&GpuGuard::default(), used, framework("f"));
        ["cpus", "mem", "gpus"].map(|name| verdict.cap(name).unwrap())
    };
    assert_eq!(caps(""), [16.0, 32768.0, 0.0]);
    assert_eq!(caps("cpus:10;mem:8192;gpus:3"), [18.0, 49152.0, 0.0]);
    assert_eq!(caps("mem:60000"), [16.0, 0.0, 0.0]);
}

#[test]
fn nothing_is_kept_once_every_gpu_is_busy() {
    assert_eq!(ask(&GpuGuard::default(), "cpus:30;gpus:4", framework("f")), whole());
}

#[test]
fn what_is_spare_must_be_of_use() {
    let policy = GpuGuard::default();
    assert!(!ask(&policy, "cpus:16", framework("f")).is_offer());
    assert!(!ask(&policy, "", framework("f").minimum("cpus:17")).is_offer());
    assert!(!ask(&policy, "", framework("f").minimum("cpus:1;gpus:1")).is_offer());
    assert!(ask(&policy, "", framework("f").minimum("cpus:16")).is_offer());
}

#[test]
fn listed_roles_narrow_whom_the_capability_is_believed_of() {
    let able = |role| framework("f").role(role).capability(Capability::GpuResources);
    assert_eq!(ask(&GpuGuard::default(), "", able("web")), whole());
    let policy: GpuGuard = configure(r#"{"gpu_roles": ["ml"]}"#).unwrap();
    assert_eq!(ask(&policy, "", able("ml/vision")), whole());
    assert_eq!(ask(&policy, "", able("web")).cap("gpus"), Some(0.0));
}

#[test]
fn agents_without_gpus_go_first() {
    let cluster = Cluster::new().agent(agent("gpu", "cpus:1;gpus:1")).agent(agent("cpu", "cpus:1"));
    for seed in 0..20 {
        assert_eq!(cluster.clone().seed(seed).agent_order(&GpuGuard::default()), ["cpu", "gpu"]);
    }
}

#[test]
fn a_negative_reserve_is_refused() {
    let refusal = configure::<GpuGuard>(r#"{"cpus_per_gpu": -1}"#).err();
    assert_eq!(refusal.unwrap(), "cpus_per_gpu cannot be negative");
}
