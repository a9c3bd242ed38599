//! Whatever the master admits or has kept, every stock policy can read within its fuel and memory.

use std::sync::{Arc, LazyLock};

use proffer_allocator::RoundInput;
use proffer_allocator::guest::Module;
use proffer_master::{Caller, Rounds};
use proffer_mesos::{link, scheduler, v1};
use proffer_rollout::{LoadedPolicy, Rollout};
use proffer_runtime::{Compiler, Runtime, Settings};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::json::*;
use crate::limits::{constraints, in_roles, labels, minimums, named_resources};

pub fn stock_policies() -> &'static [(String, Arc<dyn Module>)] {
    static ALL: LazyLock<Vec<(String, Arc<dyn Module>)>> = LazyLock::new(|| {
        let runtime = Runtime::new(Compiler::InProcess);
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../policies/prebuilt");
        let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let modules = files.filter(|path| path.extension().unwrap() == "wasm").map(|path| {
            let wasm = std::fs::read(path).unwrap();
            let policy = runtime.admit(&wasm, &Settings::default()).unwrap();
            (policy.manifest().name.clone(), Arc::new(policy) as Arc<dyn Module>)
        });
        modules.collect()
    });
    assert!(ALL.len() > 10);
    &ALL
}

fn manual() -> Cluster {
    Cluster::with(|config| config.rounds = Rounds::Manual)
}

/// Plans one round under each stock policy, and commits none.
#[track_caller]
fn assert_all_make_offers(cluster: &Cluster, case: &str) {
    let input = RoundInput::full(cluster.harness.master.allocator(), cluster.harness.now, 1);
    for (name, module) in stock_policies() {
        let plan = proffer_allocator::plan(&input, &**module);
        let plan = plan.unwrap_or_else(|fault| panic!("{name} faulted on {case}: {fault}"));
        assert!(!plan.offers.is_empty(), "{name} offered nothing on {case}");
        assert_eq!(plan.slowness(), None, "{name} is slow on {case}");
    }
}

/// A master whose agents tell of a framework that an earlier release admitted, which then returns.
/// `enlarge` is given its description, since so much JSON would be slow to decode.
fn after_an_upgrade(
    info: Value,
    enlarge: impl Fn(&mut v1::FrameworkInfo),
    agents: usize,
) -> Cluster {
    let mut cluster = manual();
    let mut info: v1::FrameworkInfo =
        decode(&with(json!({"id": {"value": "old"}, "user": "old", "name": "old"}), info));
    enlarge(&mut info);
    let agent_info =
        json!({"id": {"value": "a"}, "hostname": "h", "resources": resources("cpus:4")});
    let (agent_info, frameworks) = (decode(&agent_info), vec![info.clone()]);
    cluster.join(link::Register { agent_info, frameworks, ..Default::default() });
    (1..agents).for_each(|_| _ = cluster.agent("cpus:4;mem:4096"));

    let call = scheduler::Call {
        r#type: Some(scheduler::call::Type::Subscribe.into()),
        framework_id: info.id.clone(),
        subscribe: Some(scheduler::call::Subscribe { framework_info: info, ..Default::default() }),
        ..Default::default()
    };
    let (stream, caller) = (cluster.connect(), Caller::default());
    cluster
        .harness
        .master
        .handle_subscribe(stream, "s".into(), call, caller, cluster.harness.now)
        .unwrap();
    cluster.subscribe(json!({"name": "ordinary"}));
    assert_eq!(cluster.events(stream, "SUBSCRIBED").len(), 1);
    cluster
}

fn set_labels(info: &mut v1::FrameworkInfo, count: usize, key_bytes: usize) {
    let label = v1::Label { key: "k".repeat(key_bytes), value: None };
    info.labels = Some(v1::Labels { labels: vec![label; count] });
}

#[test]
fn a_frameworks_data_is_written_once_however_many_roles_it_has() {
    let cluster = after_an_upgrade(in_roles("r", 10_000), |it| set_labels(it, 1, 256 << 10), 2);
    assert_all_make_offers(&cluster, "a large label");
    let cluster = after_an_upgrade(in_roles("r", 200), |it| it.name = "n".repeat(12 << 20), 2);
    assert_all_make_offers(&cluster, "a long name");
}

#[test]
fn whatever_a_framework_was_admitted_with_earns_the_fuel_to_read_it() {
    let picky = json!({"offer_filters": {"*": minimums(1, &json!({"cpus": {"value": 1000}}))}});
    let repeat_minimum = |info: &mut v1::FrameworkInfo| {
        let filters = info.offer_filters.get_mut("*").unwrap();
        let minimums = &mut filters.min_allocatable_resources.as_mut().unwrap().quantities;
        minimums.resize(150_000, minimums[0].clone());
    };
    assert_all_make_offers(&after_an_upgrade(picky, repeat_minimum, 12), "many minimums");
    let cluster = after_an_upgrade(json!({}), |it| set_labels(it, 450_000, 1), 2);
    assert_all_make_offers(&cluster, "many labels");
}

/// The limit itself half of the time, and otherwise anything up to it.
fn up_to(rng: &mut StdRng, limit: usize) -> usize {
    if rng.random() { limit } else { rng.random_range(1..=limit) }
}

/// The longest names, alike until their ends, are the dearest to compare.
fn resource_prefix() -> String {
    "r".repeat(126)
}

fn agent_at_the_limits(rng: &mut StdRng) -> link::Register {
    let bytes = up_to(rng, 900);
    let attribute = |at| json!({"name": format!("a{at}"), "type": "TEXT", "text": {"value": "v".repeat(bytes)}});
    let uncommon = named_resources(&resource_prefix(), up_to(rng, 100));
    let agent_info = decode(&json!({
        "hostname": "h".repeat(up_to(rng, 1024)),
        "attributes": Value::from_iter((0..up_to(rng, 256)).map(attribute)),
        "resources": resources(&format!("cpus:8;mem:8192;gpus:1;ports:[1-9];{uncommon}")),
    }));
    link::Register { agent_info, ip: "127.0.0.1".into(), ..Default::default() }
}

/// Its roles and its data are traded against each other, so that their product is near the limit.
fn subscribe_at_the_limits(cluster: &mut Cluster, rng: &mut StdRng, user: &str) -> Framework {
    let (roles, depth, data) =
        *[(1, 16, 1.0), (300, 16, 1.0), (1200, 16, 0.2), (10_000, 2, 0.02)].choose(rng).unwrap();
    let scaled = |limit: usize| (limit as f64 * data) as usize;
    let path = |at| format!("{user}{at}{}", "/x".repeat(depth - 1));
    let mut declared = Value::from_iter(
        (69..100).map(|at| (format!("{}{at}", resource_prefix()), json!({"value": 1}))),
    );
    declared["zzz"] = json!({"value": 1});
    let count = up_to(rng, scaled(1024));
    let numbers = json!({"key": "executor-fit.executor_mem", "value": "1".repeat(scaled(30_000))});
    let mut labels = labels(count - 1, scaled(20_000) / count);
    labels["labels"].as_array_mut().unwrap().push(numbers);
    let info = json!({
        "user": user, "name": "n".repeat(up_to(rng, scaled(4096))), "labels": labels,
        "roles": Value::from_iter((0..roles).map(path)),
        "offer_filters": {path(0): minimums(up_to(rng, 64), &declared)},
    });
    let more = constraints(&path(roles - 1), up_to(rng, 20), "(?:.?){40}x");
    let framework = cluster.subscribe_with(with(in_roles("", 0), info), more);
    let demand = resources(&named_resources(&resource_prefix(), up_to(rng, 32)));
    cluster.call(&framework, "REQUEST", json!({"requests": [{"resources": demand}]}));
    framework
}

#[test]
fn no_stock_policy_faults_on_frameworks_and_agents_at_the_limits() {
    for seed in 0..std::env::var("PROFFER_SEEDS").map_or(3, |count| count.parse().unwrap()) {
        let (mut cluster, rng) = (manual(), &mut StdRng::seed_from_u64(seed));
        (0..16).for_each(|_| _ = cluster.join(agent_at_the_limits(rng)));
        let mut frameworks =
            Vec::from(["a", "b"].map(|user| subscribe_at_the_limits(&mut cluster, rng, user)));
        let ordinary = |_| cluster.subscribe(capable(&["GPU_RESOURCES"]));
        frameworks.extend((0..60).map(ordinary));

        // Tasks put every resource's name into what is used, allocated and remembered.
        let module = stock_policies().iter().find(|it| it.0 == "drf").unwrap().1.clone();
        cluster.harness.rollout = Rollout::new(LoadedPolicy::unnamed(module), None);
        cluster.harness.run_round();
        cluster.pass(0.0);
        for framework in &frameworks {
            for (at, offer) in cluster.offers(framework).iter().enumerate() {
                let mut task = task(offer, &format!("t{at}"), "cpus:1");
                task["resources"] = offer["resources"].clone();
                cluster.accept(framework, &[offer], &[launch(&[task])]);
            }
        }
        assert!(cluster.used().starts_with("cpus:128"), "seed {seed}");
        let kinds = [(); 4].map(|()| agent_at_the_limits(rng));
        kinds.iter().cycle().take(80).for_each(|agent| _ = cluster.join(agent.clone()));
        assert_all_make_offers(&cluster, &format!("seed {seed}"));
    }
}
