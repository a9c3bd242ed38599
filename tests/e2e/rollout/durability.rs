//! What a master does by itself is stored before it shows, and a slow store holds up nothing else.

use nix::sys::signal::Signal;

use super::*;

/// No write ends until this is dropped.
fn lock_store(master: &Daemon) -> Process {
    let script = "import signal, sqlite3, sys
store = sqlite3.connect(sys.argv[1], timeout=90)
store.execute('BEGIN EXCLUSIVE')
print('locked', flush=True)
signal.pause()";
    let store = master.work_dir().join("store/proffer.sqlite");
    let mut holder = Process::start(venv("python").args(["-c", script]).arg(store));
    holder.wait_for_output("locked");
    holder
}

fn decline_offers(scheduler: &mut Scheduler, count: usize) {
    for _ in 0..count {
        let offer = scheduler.offer();
        scheduler.decline(&offer, 0.0);
    }
}

#[test]
fn an_ejection_or_a_trip_shows_only_once_a_crash_would_keep_it() {
    for (guard, entry) in [(&[][..], "eject drf"), (&["--guard", "1h"][..], "guard_tripped drf")] {
        let mut master = master(&["--allocation-interval", "20ms"]);
        let module = faulty_module();
        master.run(&[&["policy", "activate", module.path()], guard].concat()).success();
        let mut victim = Scheduler::subscribe(&master, json!({"name": VICTIM}));

        let lock = lock_store(&master);
        let _agent = FakeAgent::start(&master, "cpus:1;mem:128");
        decline_offers(&mut victim, 5);
        assert_says(&master.get("/metrics").text(), &[r#"mode="active",name="failure""#]);
        assert_eq!(status(&master)["active"]["name"], "failure");
        drop(lock);

        wait_until("the change", || status(&master)["active"]["name"] == "drf");
        master.restart();
        assert_eq!(history(&master).last().unwrap(), entry);
    }
}

#[test]
fn a_first_subscribe_is_answered_only_once_a_crash_would_keep_its_owner() {
    let mut master = master(&["--allocation-interval", "20ms"]);
    let _agent = FakeAgent::start(&master, "cpus:1;mem:128");
    let mut earlier = Scheduler::subscribe(&master, json!({"principal": "ann"}));

    let lock = lock_store(&master);
    let newcomer = std::thread::scope(|threads| {
        let info = json!({"name": "newcomer", "principal": "ann", "failover_timeout": 3600});
        let subscribing = threads.spawn(|| Scheduler::subscribe(&master, info));
        wait_until("the call to arrive", || master.get("/frameworks").text().contains("newcomer"));
        // It is offered nothing that it could not answer.
        for _ in 0..5 {
            assert!(!subscribing.is_finished());
            decline_offers(&mut earlier, 1);
        }
        drop(lock);
        subscribing.join().unwrap()
    });

    master.restart();
    let id = json!({"value": newcomer.id});
    let info = json!({"id": id, "user": "bob", "name": "n", "principal": "bob"});
    let call =
        json!({"type": "SUBSCRIBE", "framework_id": id, "subscribe": {"framework_info": info}});
    let response = master.request("POST", "/api/v1/scheduler").json(&call).open();
    assert_says(&Events::new(response).event().unwrap().to_string(), &["principal is not allowed"]);
}

#[test]
fn a_teardown_is_answered_only_once_a_crash_would_keep_it() {
    let master = master(&["--allocation-interval", "20ms"]);
    let leaving = Scheduler::subscribe(&master, json!({}));
    let lock = lock_store(&master);
    std::thread::scope(|threads| {
        let ending = threads.spawn(move || leaving.call("TEARDOWN", Value::Null));
        let has_left = || master.get("/frameworks").json()["frameworks"] == json!([]);
        wait_until("the call to arrive", has_left);
        assert!((0..20).all(|_| has_left() && !ending.is_finished()));
        drop(lock);
    });
}

#[test]
fn fair_share_serves_the_heavy_role_last_after_a_restart() {
    let mut master = master(&["--policy", "fair-share"]);
    let mut agent = FakeAgent::start(&master, "cpus:1;mem:128");
    let mut heavy = Scheduler::subscribe(&master, json!({"role": "a-heavy"}));
    let offer = heavy.offer();
    heavy.launch(&offer, &[task(&offer, "t", "true")]);
    agent.launched();

    master.stop(Signal::SIGTERM).success();
    master.restart();
    let [_heavy, _light] =
        ["a-heavy", "b-light"].map(|role| Scheduler::subscribe(&master, json!({"role": role})));
    let _agent = FakeAgent::start(&master, "cpus:1;mem:128");
    let first = wait_for("an offer", || {
        let offers = master.get("/proffer/v1/cluster/offers").json();
        offers["rows"][0]["role"].as_str().map(str::to_owned)
    });
    assert_eq!(first, "b-light");
}
