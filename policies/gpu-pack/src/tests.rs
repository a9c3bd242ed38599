use proffer_sdk::testing::*;

use super::*;

fn size(cpus: u32, gpus: u32) -> Size {
    Size { cpus: cpus * 1000, mem: 0, gpus }
}

fn order(usual: Size, task: &str, agents: [AgentBuilder; 2]) -> Vec<String> {
    let cluster = agents.into_iter().fold(Cluster::new(), Cluster::agent);
    let cluster = cluster.framework(framework("f").minimum(task)).state(&vec![(usual, 10u32)]);
    cluster.placement_order(&GpuPack::default(), "f")
}

#[test]
fn a_small_task_goes_where_the_usual_one_would_not_fit_anyway() {
    let with = |name, free: f64| agent(name, "cpus:8;gpus:1").gpu_devices(&[free]);
    let agents = || [with("half", 0.5), with("most", 0.9)];
    assert_eq!(order(size(1, 500), "cpus:1;gpus:0.3", agents()), ["most", "half"]);
    assert_eq!(order(size(1, 800), "cpus:1;gpus:0.3", agents()), ["half", "most"]);
}

#[test]
fn cpus_are_left_beside_idle_gpus() {
    let with = |name, total| agent(name, total).gpu_devices(&[1.0, 1.0]);
    let agents = [with("lean", "cpus:8;gpus:2"), with("rich", "cpus:32;gpus:2")];
    assert_eq!(order(size(4, 1000), "cpus:6", agents), ["rich", "lean"]);
}

#[test]
fn each_framework_that_has_offers_is_counted_once() {
    let cluster = Cluster::new().agent(agent("a", "cpus:8")).agent(agent("b", "cpus:8"));
    let cluster = cluster.framework(framework("f").minimum("cpus:2;gpus:0.5"));
    let seen: Vec<(Size, u32)> =
        cluster.next_state(&GpuPack::default(), [offer("a", "f"), offer("b", "f")]);
    assert_eq!(seen, [(size(2, 500), 1)]);
}
