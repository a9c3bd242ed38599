//! The store and the election on a real ZooKeeper, through the library.

use std::time::Duration;

use proffer_mesos::v1::MasterInfo;
use proffer_server::election::{Candidate, ElectionError};
use proffer_server::store::{Batch, Store, StoreError, WorkDir};
use tempfile::TempDir;

use crate::harness::{ZooKeeper, block_on, run, wait_until};

const ROOT: &str = "/p/log_replicas/proffer";

fn stand(url: &str) -> Result<Candidate, ElectionError> {
    let (url, info) = (url.parse().unwrap(), MasterInfo::default());
    block_on(Candidate::stand(&url, Duration::from_secs(60), &info))
}

fn open(candidate: &mut Candidate, work_dir: &TempDir) -> Result<Store, StoreError> {
    wait_until("the lead", || block_on(candidate.rival()).unwrap().is_none());
    let fence = block_on(candidate.take_office()).unwrap();
    Store::open_zookeeper(fence, &WorkDir::lock(work_dir.path()).unwrap())
}

/// Leads for as long as `job` takes.
fn lead<T>(url: &str, job: impl FnOnce(Result<Store, StoreError>) -> T) -> T {
    let mut candidate = stand(url).unwrap();
    let outcome = job(open(&mut candidate, &TempDir::new().unwrap()));
    block_on(candidate.withdraw());
    outcome
}

fn large(seed: usize) -> Vec<u8> {
    (0..3_000_000).map(|index| ((index + seed) % 251) as u8).collect()
}

#[test]
fn batches_beyond_a_nodes_size_reach_the_next_leader_and_the_log_stays_short() {
    let zookeeper = ZooKeeper::start();
    let (url, session) = (zookeeper.url("p"), zookeeper.session());
    lead(&url, |store| {
        let store = store.unwrap();
        for round in 0..1200 {
            store.write(Batch::new().put_json("count", &round).put("gone", "")).unwrap();
        }
        assert!(block_on(session.list_children(ROOT)).unwrap().len() < 600);
        let many = (0..20_000).fold(Batch::new(), |all, n| all.put_json(format!("n/{n:060}"), &n));
        store.write(many.put("large", large(1)).put("empty", "").delete("gone")).unwrap();
    });
    lead(&url, |store| {
        let store = store.unwrap();
        assert_eq!(store.get_json("count").unwrap(), Some(1199));
        assert!(store.get("large").unwrap() == Some(large(1)));
        assert_eq!(store.get("empty").unwrap(), Some(vec![]));
        assert_eq!(store.get("gone").unwrap(), None);
        assert!(store.list_json::<u32>("n/").unwrap().into_iter().map(|(_, n)| n).eq(0..20_000));
    });
}

#[test]
fn a_deposed_leader_cannot_write_and_its_half_written_batch_does_not_count() {
    let zookeeper = ZooKeeper::start();
    let (url, session) = (zookeeper.url("p"), zookeeper.session());
    let mut first = stand(&url).unwrap();
    let deposed = open(&mut first, &TempDir::new().unwrap()).unwrap();
    deposed.write(Batch::new().put("by", "first")).unwrap();
    let plain =
        zookeeper_client::CreateMode::Persistent.with_acls(zookeeper_client::Acls::anyone_all());
    let uncommitted = format!("{ROOT}/00000000000000000001-000000");
    block_on(session.create(&uncommitted, b"the first chunk of several", &plain)).unwrap();

    // Its session lives on, and it has not heard: only ZooKeeper can stop the write.
    block_on(session.delete("/p/json.info_0000000000", None)).unwrap();
    lead(&url, |store| {
        let store = store.unwrap();
        let refused = deposed.write(Batch::new().put("by", "deposed"));
        assert!(matches!(refused, Err(StoreError::Deposed { .. })), "{refused:?}");
        store.write(Batch::new().put("also", "second")).unwrap();
    });
    lead(&url, |store| {
        let store = store.unwrap();
        assert_eq!(store.get("by").unwrap().unwrap(), b"first");
        assert_eq!(store.keys("").unwrap(), ["also", "by"]);
    });
}

#[test]
fn writes_go_on_through_a_restart_of_zookeeper() {
    let mut zookeeper = ZooKeeper::start();
    let url = zookeeper.url("p");
    let written = lead(&url, |store| {
        let store = store.unwrap();
        std::thread::scope(|scope| {
            let restart = scope.spawn(|| zookeeper.restart());
            let (mut written, mut afterwards) = (0, 0);
            while afterwards < 10 {
                store.write(Batch::new().put(format!("{written}"), "")).unwrap();
                written += 1;
                afterwards += usize::from(restart.is_finished());
            }
            written
        })
    });
    assert_eq!(lead(&url, |store| store.unwrap().keys("").unwrap().len()), written);
}

#[test]
fn a_damaged_later_or_vanished_store_does_not_open() {
    let zookeeper = ZooKeeper::start();
    let (url, session) = (zookeeper.url("p"), zookeeper.session());
    let (mut candidate, work_dir) = (stand(&url).unwrap(), TempDir::new().unwrap());
    open(&mut candidate, &work_dir).unwrap().write(Batch::new().put("k", large(0))).unwrap();
    let mut refusal = || open(&mut candidate, &work_dir).unwrap_err().to_string();

    let chunks = block_on(session.list_children(ROOT)).unwrap();
    for chunk in chunks {
        block_on(session.delete(&format!("{ROOT}/{chunk}"), None)).unwrap();
        assert!(refusal().contains("is damaged: entry 0 is missing or changed"));
    }
    block_on(session.set_data(ROOT, br#"{"format": 9}"#, None)).unwrap();
    assert!(refusal().contains("has format 9"));
    block_on(session.delete(ROOT, None)).unwrap();
    assert!(refusal().contains("ZooKeeper has no store at"));
    assert!(matches!(Store::open(&work_dir), Err(StoreError::InZooKeeper { .. })));
}

#[test]
fn a_login_keeps_others_out_of_the_store_and_the_election() {
    let zookeeper = ZooKeeper::start();
    let (open_url, stranger) = (zookeeper.url("p"), zookeeper.session());
    lead(&open_url.replace("zk://", "zk://masters:secret@"), |store| {
        store.unwrap().write(Batch::new().put("k", "v")).unwrap();
        assert!(block_on(stranger.get_data("/p/json.info_0000000000")).is_ok());
        assert_eq!(block_on(stranger.get_data(ROOT)), Err(zookeeper_client::Error::NoAuth));
        assert!(matches!(stand(&open_url), Err(ElectionError::Forbidden(_))));
    });
}

#[test]
fn a_store_moves_whole_and_never_over_another() {
    let zookeeper = ZooKeeper::start();
    let url = zookeeper.url("p");
    let move_from = |directory: &TempDir| {
        let directory = directory.path().to_str().unwrap();
        run(&["store", "move", "--work_dir", directory, "--zk", &url, "--json"])
    };
    let [ours, other, empty] = [(); 3].map(|()| TempDir::new().unwrap());
    Store::open(&other).unwrap().write(Batch::new().put("a", "other")).unwrap();
    let in_use = Store::open(&ours).unwrap();
    in_use.write(Batch::new().put("a", "ours").put("b", large(2))).unwrap();
    move_from(&ours).fails_with("another master is using");
    drop(in_use);
    move_from(&empty).fails_with("holds no store");
    lead(&url, |_| move_from(&ours).fails_with("a master leads at"));

    assert_eq!(move_from(&ours).json()["records"], 2);
    move_from(&ours).fails_with("store is in ZooKeeper");
    move_from(&other).fails_with("already holds another cluster's store");
    assert_eq!(Store::open(&other).unwrap().keys("").unwrap(), ["a"]);
    lead(&url, |store| {
        let store = store.unwrap();
        assert_eq!(store.get("a").unwrap().unwrap(), b"ours");
        assert!(store.get("b").unwrap() == Some(large(2)));
    });
}
