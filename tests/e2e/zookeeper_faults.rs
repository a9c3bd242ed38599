//! A master whose ZooKeeper fails in part: one real server, behind proxies that play an ensemble.

use crate::harness::zookeeper_proxy::{Behaviour, MULTI, SYNC, ZooKeeperProxy};
use crate::harness::*;

struct Cluster {
    master: Daemon,
    servers: Vec<ZooKeeperProxy>,
    zookeeper: ZooKeeper,
}

impl Cluster {
    fn start(size: usize, session_timeout: &str) -> Self {
        let zookeeper = ZooKeeper::start();
        let servers = Vec::from_iter((0..size).map(|_| ZooKeeperProxy::start(&zookeeper)));
        let mut master = master(&["--zk", &url(&servers), "--zk-session-timeout", session_timeout]);
        master.process.wait_for_output("leading");
        Cluster { master, servers, zookeeper }
    }

    fn set_weight(&self, role: &str) -> Reply {
        let weights = json!({"weight_infos": [{"role": role, "weight": 2}]});
        self.master.post("/api/v1", &json!({"type": "UPDATE_WEIGHTS", "update_weights": weights}))
    }

    /// Lets the server answer again, and gives what the master then has at `path`.
    fn after_recovery(&self, path: &str) -> Value {
        self.servers[0].set(Behaviour::Sound);
        wait_for("a leader", || Some(self.master.get(path)).filter(|it| it.status == 200)).json()
    }

    #[track_caller]
    fn assert_first_term_goes_on(&self) {
        self.set_weight("afterwards").expect(200, "");
        assert!(!self.master.log().contains("standing again"));
    }
}

fn url(servers: &[ZooKeeperProxy]) -> String {
    format!("zk://{}/mesos", Vec::from_iter(servers.iter().map(|it| &*it.address)).join(","))
}

#[test]
fn a_leader_leaves_a_stopped_server_and_does_not_go_back_to_it() {
    let cluster = Cluster::start(2, "15secs");
    let writes = || Vec::from_iter(cluster.servers.iter().map(|server| server.requests(MULTI)));
    for _ in 0..4 {
        let before = writes();
        cluster.set_weight("probe").expect(200, "");
        let in_use = &cluster.servers[usize::from(writes()[1] > before[1])];
        in_use.set(Behaviour::Frozen);
        cluster.assert_first_term_goes_on();
        // What it held back now arrives late.
        in_use.set(Behaviour::Sound);
    }
    cluster.assert_first_term_goes_on();
}

#[test]
fn a_leader_keeps_trying_a_zookeeper_that_refuses_and_leads_on() {
    let cluster = Cluster::start(1, "20secs");
    cluster.servers[0].set(Behaviour::Refusing);
    wait_until("twenty tries", || {
        assert!(!cluster.master.log().contains("no longer the leader"));
        cluster.servers[0].refused() >= 20
    });
    cluster.servers[0].set(Behaviour::Sound);
    cluster.assert_first_term_goes_on();
}

#[test]
fn a_change_whose_answer_is_lost_is_confirmed_when_zookeeper_returns() {
    let cluster = Cluster::start(1, "20secs");
    cluster.servers[0].set(Behaviour::FailingAfter("weight/web"));
    std::thread::scope(|scope| {
        let answer = scope.spawn(|| cluster.set_weight("web"));
        wait_until("the connection to break", || cluster.servers[0].refused() > 0);
        cluster.servers[0].set(Behaviour::Sound);
        answer.join().unwrap().expect(200, "");
    });
    cluster.assert_first_term_goes_on();
}

#[test]
fn a_change_that_is_confirmed_after_the_term_has_ended_is_not_refused() {
    let mut cluster = Cluster::start(1, "12secs");
    cluster.servers[0].set(Behaviour::FailingAfter("weight/web"));
    let Cluster { master, servers, zookeeper } = &mut cluster;
    let weights = json!({"weight_infos": [{"role": "web", "weight": 2}]});
    let call = json!({"type": "UPDATE_WEIGHTS", "update_weights": weights});
    let request = master.request("POST", "/api/v1").json(&call);
    let answer = std::thread::spawn(|| request.send());
    wait_until("the connection to break", || servers[0].refused() > 0);
    // As an election does, this gives the session its whole timeout again.
    zookeeper.restart();
    wait_until("the lease to run out", || master.get("/weights").status == 503);
    servers[0].set(Behaviour::Sound);
    let answer = answer.join().unwrap();
    // On a slow machine, the session can end first.
    assert!([202, 504].contains(&answer.status), "{answer:?}");
    assert_eq!(cluster.after_recovery("/weights")[0]["role"], "web");
}

#[test]
fn a_change_whose_outcome_cannot_be_learnt_is_not_said_to_have_failed() {
    let cluster = Cluster::start(1, "6secs");
    cluster.servers[0].set(Behaviour::FailingAfter("weight/web"));
    cluster.set_weight("web").expect(504, "unknown whether the change was stored");
    assert_eq!(cluster.after_recovery("/weights")[0]["role"], "web");

    cluster.servers[0].set(Behaviour::FailingAfter("policy/state"));
    let activation = cluster.master.run(&["policy", "activate", "pack"]);
    assert!(!activation.stderr.contains("taken back"), "{activation:?}");
    activation.fails_with("unknown whether the change was stored");
    assert_eq!(cluster.after_recovery("/proffer/v1/policy")["active"]["name"], "pack");
}

#[test]
fn a_change_that_was_never_sent_is_refused() {
    let cluster = Cluster::start(1, "6secs");
    cluster.servers[0].set(Behaviour::Refusing);
    wait_until("the connection to break", || cluster.servers[0].refused() > 1);
    cluster.set_weight("web").expect(503, "");
    assert_eq!(cluster.after_recovery("/weights"), json!([]));
}

#[test]
fn a_command_waits_for_zookeepers_own_election() {
    let cluster = Cluster::start(1, "20secs");
    let servers = [ZooKeeperProxy::start(&cluster.zookeeper)];
    servers[0].set(Behaviour::Refusing);
    let mut status =
        Process::start(&mut proffer(&["policy", "status", "--master", &url(&servers)]));
    wait_until("a third try", || servers[0].refused() >= 3 || !status.is_running());
    servers[0].set(Behaviour::Sound);
    assert!(status.finish().success().contains("drf"));
}

#[test]
fn a_master_names_the_version_of_zookeeper_that_it_needs() {
    let zookeeper = ZooKeeper::start();
    let servers = [ZooKeeperProxy::start(&zookeeper)];
    servers[0].set(Behaviour::Version3_4);
    let work_dir = tempfile::tempdir().unwrap();
    let (work_dir, url) = (work_dir.path().to_str().unwrap(), url(&servers));
    let mut master = Process::start(&mut proffer(&[
        "master",
        "--port",
        "0",
        "--work-dir",
        work_dir,
        "--zk",
        &url,
    ]));
    wait_until("the master's verdict", || master.stderr().contains("ZooKeeper at"));
    assert!(!master.stderr().contains("Check that it is running"));
    master.finish().fails_with("needs ZooKeeper 3.5 or later");
}

#[test]
fn an_idle_leader_renews_most_leases_without_a_transaction() {
    let cluster = Cluster::start(1, "8secs");
    let server = &cluster.servers[0];
    let transactions_in_ten_renewals = || {
        let renewals = || server.requests(SYNC) + server.requests(MULTI);
        let (first, before) = (renewals(), server.requests(MULTI));
        wait_until("ten renewals", || renewals() >= first + 10);
        server.requests(MULTI) - before
    };
    // A busy machine delays renewals, and a late one is a transaction.
    let standalone = transactions_in_ten_renewals();
    assert!(standalone <= 1, "{standalone}");
    server.set(Behaviour::InEnsemble);
    let in_ensemble = transactions_in_ten_renewals();
    assert!((1..=4).contains(&in_ensemble), "{in_ensemble}");
    cluster.assert_first_term_goes_on();
}
