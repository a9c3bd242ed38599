//! Rollouts that keep what was tested.

use super::*;

#[test]
fn settings_survive_a_promotion_a_change_of_one_and_a_rollback_to_their_revision() {
    let mut master = master(&[]);
    let module = own_module("backoff");
    let active = |status: &Value| {
        json!([column(&status["active"]["links"], "settings"), status["active"]["on_fault"]])
    };
    run_line(&master, "policy promote").fails_with("no policy is in shadow");
    let shadow = json_of(
        &master,
        &format!("policy shadow {}:max_hold=10+pack:by=cpus", module.path().display()),
    );
    let promoted = json_of(&master, "policy promote --on-fault withhold -m tested");
    assert_eq!(promoted["active"]["digest"], shadow["shadow"]["policy"]["digest"]);
    assert_eq!(active(&promoted), json!([[{"max_hold": 10}, {"by": "cpus"}], "withhold"]));
    assert_eq!(
        [&promoted["shadow"]["policy"]["name"], &promoted["activation"]["message"]],
        [&Value::Null, &json!("tested")]
    );

    let changed = json_of(&master, "policy set step=3 --unset pack.by");
    assert_eq!(active(&changed), json!([[{"max_hold": 10, "step": 3}, {}], "withhold"]));
    run_line(&master, "policy set --unset by").fails_with("not set");
    run_line(&master, "policy activate spread").success();
    // A change of the cluster makes no revision stale, and can be named as one.
    let seen = json_of(&master, "policy status")["revision"].take();
    let weighed = json_of(&master, "weight set web 2")["revision"].take();
    master.restart();
    let back = json_of(
        &master,
        &format!("policy rollback --to {} --if-revision {seen}", promoted["revision"]),
    );
    assert_eq!(back["active"], promoted["active"]);
    assert_eq!(
        json_of(&master, &format!("policy rollback --to {weighed}"))["active"]["name"],
        "spread"
    );
    assert_eq!(
        json_of(&master, &format!("policy rollback --to {}", shadow["revision"]))["active"]["name"],
        "drf"
    );
    run_line(&master, "policy rollback --to 99").fails_with("no revision 99");
    assert_eq!(column(&json_of(&master, "history --about cluster"), "detail"), ["web from 1 to 2"]);
}

#[test]
fn a_guard_passes_over_a_role_that_the_policy_starves_on_purpose() {
    for (flag, outcome) in [
        ("--exempt-role=batch", "guard_passed"),
        ("--exempt-role=web", "guard_tripped"),
        ("--faults-only", "guard_passed"),
    ] {
        let master = master(&["--allocation-interval", "50ms"]);
        let _agent = FakeAgent::start(&master, "cpus:1");
        run_line(&master, &format!("policy activate cpu-and-mem --guard 4s {flag}")).success();
        let _framework = Scheduler::subscribe(&master, json!({"role": "batch/nightly"}));
        assert_eq!(
            wait_for("the guard's end", || actions(&master).into_iter().nth(1)),
            outcome,
            "{flag}"
        );
    }
}
