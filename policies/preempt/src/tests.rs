use proffer_sdk::testing::*;

use super::*;

fn cluster(web: FrameworkBuilder) -> Cluster {
    let cluster = Cluster::new().agent(agent("a", "cpus:8;mem:800").used("cpus:8"));
    let cluster = cluster.role(role("prod").guarantees("cpus:3")).framework(framework("batch"));
    cluster.framework(web.role("prod/web")).framework(framework("db").role("prod/db"))
}

#[test]
fn it_claims_only_what_the_guarantee_still_covers() {
    let tasks = |web| cluster(web).claim(&Preempt::default(), "web").tasks();
    assert_eq!(tasks(framework("web").usual_task("cpus:1;mem:64")), 3);
    assert_eq!(tasks(framework("web").usual_task("cpus:1").used("cpus:2.5")), 0);
    assert_eq!(tasks(framework("web").used("cpus:2.5")), 1);
    assert_eq!(cluster(framework("web")).claim(&Preempt::default(), "batch"), Claim::none());
}

#[test]
fn the_youngest_task_outside_the_role_goes_first() {
    let rank = |whose, age| {
        cluster(framework("web")).victim_rank(
            &Preempt::default(),
            "web",
            task("a", whose, "cpus:1", age),
        )
    };
    assert!(rank("batch", 1.0).unwrap() < rank("batch", 60.0).unwrap());
    assert_eq!(rank("db", 1.0), None);
}
