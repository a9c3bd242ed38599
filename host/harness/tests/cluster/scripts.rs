use std::sync::Arc;

use proffer_allocator::guest::{Fault, Link, Module};
use proffer_allocator::native::Native;
use proffer_harness::script::{Failure, Problem, Script};
use proffer_rollout::LoadedPolicy;
use proffer_sdk::{Offer, Policy, Round, Verdict};
use serde_json::{Value, json};

use crate::json::Drf;

fn script(more: &[Value]) -> Script {
    let start = [
        json!({"op": "add_agent", "agent": "a1", "resources": "cpus:2;ports:[1-5]"}),
        json!({"op": "add_framework", "framework": "f1", "roles": ["web"]}),
    ];
    Script::parse(&json!({"steps": ([&start, more].concat())}).to_string()).unwrap()
}

fn check(script: &Script) -> Result<(), Failure> {
    script.check(&drf(), &<_>::default()).map(drop)
}

fn drf() -> LoadedPolicy {
    LoadedPolicy::unnamed(Arc::new(Native(Drf)))
}

#[test]
fn recording_labels_offers_in_order_and_gives_a_script_that_passes() {
    let blank = script(&[
        json!({"op": "allocate"}),
        json!({"op": "launch", "framework": "f1", "offers": ["o1"], "refuse_seconds": 0,
               "tasks": [{"task": "t", "resources": [{"name": "cpus", "scalar": 0.5}]}]}),
        json!({"op": "allocate"}),
        json!({"op": "set_quota", "role": "a//b"}),
        json!({"op": "remove_agent", "agent": "a1"}),
    ]);
    assert!(check(&blank).unwrap_err().to_string().contains("--record"));
    let text = blank.record(&drf(), &<_>::default()).unwrap().to_json();
    let steps = &serde_json::from_str::<Value>(&text).unwrap()["steps"];
    let left = json!([{"name": "cpus", "scalar": 1.5}, {"name": "ports", "ranges": [[1, 5]]}]);
    assert_eq!(
        steps[4]["expect"],
        json!([{"offer": "o2", "framework": "f1", "role": "web", "agent": "a1", "resources": left}])
    );
    assert_eq!(
        [&steps[5]["expect_status"], &steps[6]["expect_rescinded"]],
        [&json!(400), &json!(["o2"])]
    );
    check(&Script::parse(&text).unwrap()).unwrap();
}

#[test]
fn every_kind_of_wrong_expectation_fails_at_its_step() {
    let offer = |cpus: Value| {
        let resources = json!([cpus, {"name": "ports", "ranges": [[1, 5]]}]);
        json!({"op": "allocate", "expect": [{"offer": "o1", "framework": "f1", "role": "web", "agent": "a1", "resources": resources}]})
    };
    let right = offer(json!({"name": "cpus", "scalar": 2}));
    let totals = json!([{"framework": "f1", "role": "web", "offers": 2, "scalars": {"cpus": 2}}]);
    check(&script(std::slice::from_ref(&right))).unwrap();
    for steps in [
        vec![json!({"op": "allocate", "expect": []})],
        vec![offer(json!({"name": "cpus", "scalar": 2.001}))],
        vec![offer(
            json!({"name": "cpus", "scalar": 2, "reservations": [{"type": "STATIC", "role": "web"}]}),
        )],
        vec![json!({"op": "allocate", "compare": "totals", "expect_totals": totals})],
        vec![json!({"op": "set_quota", "role": "web", "expect_status": 400})],
        vec![right.clone(), json!({"op": "remove_agent", "agent": "a1"})],
        vec![right.clone(), json!({"op": "advance", "seconds": 1, "expect_rescinded": ["o1"]})],
    ] {
        let failure = check(&script(&steps)).unwrap_err();
        assert!(
            failure.step == 2 + steps.len() && matches!(failure.problem, Problem::Differs { .. }),
            "{failure}"
        );
    }
}

#[test]
fn a_mistake_in_a_script_is_named_with_its_step() {
    let typo = Script::parse(r#"{"steps": [{"op": "allocate", "expects": []}]}"#).unwrap_err();
    assert!(typo.to_string().starts_with("step 1: unknown field `expects`"), "{typo}");
    let too_big = script(&[
        json!({"op": "allocate"}),
        json!({"op": "launch", "framework": "f1", "offers": ["o1"],
               "tasks": [{"task": "t", "resources": [{"name": "cpus", "scalar": 3}]}]}),
        json!({"op": "finish", "framework": "f1", "task": "t"}),
    ]);
    let failure = too_big.record(&drf(), &<_>::default()).unwrap_err().to_string();
    assert!(
        failure.starts_with("step 5 (finish)") && failure.contains("more than available"),
        "{failure}"
    );
}

#[test]
fn a_fault_of_the_host_is_not_the_policys_failure() {
    struct NoMemory;

    impl Module for NoMemory {
        fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
            Err(Fault::Host("no memory".into()))
        }
    }

    let failure = script(&[json!({"op": "allocate"})])
        .check(&LoadedPolicy::unnamed(Arc::new(NoMemory)), &<_>::default())
        .unwrap_err();
    assert_eq!(failure.to_string(), "step 3 (allocate): the host could not run it: no memory");
}

#[test]
fn a_script_sets_what_a_policy_reads_and_a_missing_offer_comes_with_its_reason() {
    struct Tells;

    impl Policy for Tells {
        fn filter(&self, round: &Round, offer: &Offer) -> Verdict {
            let (agent, framework) = (offer.agent(), offer.framework());
            match round.data("closed").text(agent.attribute("rack").unwrap_or(""), "why") {
                Some(why) => {
                    let (who, hour) = (framework.principal(), round.calendar(0.0).hour);
                    Verdict::skip(format!("{why} {who:?} {hour} {}", offer.failures()))
                }
                None => Verdict::offer(),
            }
        }
    }

    let cpus = json!([{"name": "cpus", "scalar": 2}]);
    let offer =
        json!([{"offer": "o1", "framework": "f", "role": "*", "agent": "a", "resources": cpus}]);
    let script = json!({"config": {"date": "2026-03-04 09:30:00"}, "steps": [
        {"op": "add_agent", "agent": "a", "resources": "cpus:2"},
        {"op": "add_framework", "framework": "f", "roles": ["*"], "principal": "ann"},
        {"op": "set_table", "table": "closed", "rows": "rack,why\nr1,repairs"},
        {"op": "allocate", "expect": offer},
        {"op": "launch", "framework": "f", "offers": ["o1"], "tasks": [{"task": "t", "resources": cpus}]},
        {"op": "fail", "framework": "f", "task": "t"},
        {"op": "label", "agent": "a", "attributes": {"rack": "r1"}},
        {"op": "allocate", "expect": offer},
    ]});
    let policy = LoadedPolicy::unnamed(Arc::new(Native(Tells)));
    let script = Script::parse(&script.to_string()).unwrap();
    let failure = script.check(&policy, &<_>::default()).unwrap_err().to_string();
    assert!(
        failure.starts_with("step 8") && failure.contains("a is not offered to f: "),
        "{failure}"
    );
    assert!(failure.ends_with(r#"says: repairs Some("ann") 9 1"#), "{failure}");
}
