//! A swap touches no stream, task or open offer.

use crate::harness::*;

const SWAPS: usize = 1000;

#[test]
fn a_thousand_swaps_while_tasks_run_lose_no_task_and_no_offer() {
    let master = master(&["--allocation-interval", "50ms"]);
    let _agent = agent(&master, "cpus:1;mem:320;cpus(patient):0.1;mem(patient):32", &[]);
    let mut busy = Scheduler::subscribe(&master, json!({}));
    let first = busy.offer();

    // This one is offered only its reservation, and holds that offer through every swap.
    let mut patient = Scheduler::subscribe(&master, json!({"role": "patient"}));
    let held = patient.offer();
    patient.call("SUPPRESS", json!({}));
    busy.launch(&first, &[task(&first, "long", "sleep 3000")]);
    busy.wait_for_state("long", "TASK_RUNNING");

    let short_tasks = std::thread::scope(|threads| {
        let swapping = threads.spawn(|| {
            for policy in ["cpu-and-mem", "drf"].into_iter().cycle().take(SWAPS) {
                let status = master.post("/proffer/v1/policy/activate", &json!({"policy": policy}));
                assert_eq!(status.json()["active"]["name"], policy);
            }
        });
        let names = (0..).map(|number| format!("short-{number}"));
        let run = |name: String| {
            let offer = busy.offer();
            busy.launch(&offer, &[task(&offer, &name, "true")]);
            busy.wait_for_state(&name, "TASK_FINISHED");
        };
        names.take_while(|_| !swapping.is_finished()).map(run).count()
    });
    assert!(short_tasks > 1, "no tasks ran during the swaps");
    assert_eq!(master.get("/proffer/v1/policy").json()["faults"], json!([]));

    let mut last = task(&held, "last", "true");
    last["resources"] = held["resources"].clone();
    patient.launch(&held, &[last]);
    patient.wait_for_state("last", "TASK_FINISHED");
    busy.call("KILL", json!({"task_id": {"value": "long"}}));
    busy.wait_for_state("long", "TASK_KILLED");

    // Every offer has ended or is still open, so the open ones add up to the whole agent again.
    let (mut mem, mut open) = (0.0, 0.0);
    while mem < 320.0 {
        let event = busy.event();
        assert_eq!(event["type"], "OFFERS", "{event}");
        mem += amount(&event["offers"]["offers"][0], "mem");
        open += 1.0;
    }
    assert_eq!(mem, 320.0);
    let metrics = master.get("/metrics/snapshot").json();
    assert_eq!(metrics["master/outstanding_offers"], open);
    assert_eq!(metrics["master/tasks_finished"], (short_tasks + 1) as f64);
}
