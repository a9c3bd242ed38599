//! Modules in other languages, from other releases, and on hosts whose records have other sizes.

use std::process::Command;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use proffer_allocator::data::Table;
use proffer_allocator::guest::{Fault, Guest, Host, Link, Module, Ranked};
use proffer_allocator::{
    AgentSpec, Allocator, Attribute, Capability, Config, Ending, FrameworkSpec, Holder, Planning,
    Quota, Resource, Resources, RoleSpec, RoundInput, Time, plan,
};
use proffer_runtime::{SandboxedChain, SandboxedPolicy, Settings};
use proffer_sdk::abi::Span;

use crate::specimens::{HARMLESS, VICTIM, Wat};
use crate::{RUNTIME, admit, cluster, repository, round};

const CAREFUL: &[u8] = include_bytes!("../fixtures/abi-1/careful.wasm");
const PROBE: &[u8] = include_bytes!("../fixtures/abi-1/probe.wasm");

fn cpus(amount: f64) -> Resources {
    Resource::scalar("cpus", amount).into()
}

/// The offers of a round in which two tasks of `x` have failed on the smaller of two agents.
fn decisions(module: &dyn Module) -> Vec<String> {
    let mut allocator = cluster(&[5.0, 2.0], &["x", "y"]);
    let everything = round(&allocator, &admit(&HARMLESS.build(), "").unwrap()).unwrap().offers;
    let (x, small) = (everything[0].framework, everything[1].agent);
    for _ in 0..2 {
        allocator.hold(x, "*", small, &cpus(1.0), Holder::Task, Time::ZERO);
        allocator.release(x, "*", small, &cpus(1.0), Holder::Task, true, Time::ZERO);
    }
    let offers = round(&allocator, module).unwrap().offers;
    let shown = offers.iter().map(|offer| {
        assert_eq!(offer.expires_in, Some(Duration::from_secs(30)));
        let framework = if offer.framework == x { "x" } else { "y" };
        let cpus = offer.resources.quantities().amount("cpus");
        format!("{framework} {} {cpus}", allocator.agent(offer.agent).id())
    });
    shown.collect()
}

const CAREFUL_DECISIONS: [&str; 3] = ["y a1 2", "x a0 3", "y a0 2"];

/// One of the examples in C, built by the command that `docs/abi.md` shows.
fn build_example(name: &str) -> Vec<u8> {
    let page = std::fs::read_to_string(repository("docs/abi.md")).unwrap();
    let mut commands = page.lines().filter_map(|line| line.strip_prefix("clang "));
    let documented = commands.find(|command| command.ends_with(&format!("{name}.c"))).unwrap();
    let module = tempfile::NamedTempFile::new().unwrap();
    let built = Command::new("clang")
        .args(documented.split(' '))
        .args(["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-o"])
        .arg(module.path())
        .current_dir(repository(""))
        .output()
        .expect("clang is missing: run scripts/install-test-tools");
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    std::fs::read(module.path()).unwrap()
}

fn chain(modules: &[&[u8]]) -> SandboxedChain {
    let links = modules.iter().map(|wasm| (RUNTIME.load(wasm).unwrap(), Settings::default()));
    SandboxedChain::admit(links.collect(), &Settings::default()).unwrap()
}

fn stock(name: &str) -> Vec<u8> {
    std::fs::read(repository(&format!("policies/prebuilt/{name}.wasm"))).unwrap()
}

#[test]
fn the_c_link_places_by_a_table_counts_by_zone_and_remembers() {
    let wasm = build_example("thrifty");
    let refusal = admit(&wasm, "").unwrap_err().to_string();
    assert!(refusal.ends_with("thrifty+drf"), "{refusal}");
    let policy = chain(&[&wasm, &stock("drf")]);
    assert_eq!(policy.check_batching(), Ok(()));

    let mut allocator = cluster(&[], &["x"]);
    for (id, zone) in [("a0", "dear"), ("a1", "b"), ("a2", "b"), ("a3", "c"), ("a4", "c")] {
        let (id, zone) = (id.into(), Some(zone.into()));
        allocator.add_agent(AgentSpec { id, zone, total: cpus(1.0), ..Default::default() });
    }
    let mut input = RoundInput::full(&allocator, Time::ZERO, 1);
    let warnings = plan(&input, &policy).unwrap().state.warnings;
    assert!(warnings.iter().next().unwrap().text.starts_with("there is no table `tiers`"));
    let mut tiers = Table::new(vec!["zone".into(), "tier".into()]).unwrap();
    [["dear", "2"], ["b", "1"], ["c", "1"]].iter().for_each(|row| tiers.push(row).unwrap());
    input.data = Arc::new([("tiers".into(), tiers.into())].into());
    let first = plan(&input, &policy).unwrap();
    let zones = first.offers.iter().map(|it| allocator.agent(it.agent).attribute("zone").unwrap());
    let zones = Vec::from_iter(zones);
    assert!(zones[0] != zones[1] && zones[2] != zones[3] && zones[4] == "dear", "{zones:?}");
    let second = Planning::new(&input, &policy).remembering(&first.state).plan().unwrap();
    assert_eq!(*second.state.links[0].bytes, 10_u64.to_le_bytes());
}

#[test]
fn a_module_built_for_abi_1_is_a_link_as_it_is() {
    let (careful, drf) = (CAREFUL, &*stock("drf"));
    let capped = ["y a1 2", "x a0 4", "y a0 1"];
    assert_eq!(decisions(&chain(&[careful])), capped);
    assert_eq!(decisions(&chain(&[careful, drf])), capped);
    assert_eq!(decisions(&chain(&[drf, careful])), capped);
}

#[test]
fn the_c_policy_builds_as_documented_and_decides_a_round() {
    let wasm = build_example("careful");
    let policy = admit(&wasm, "max_cpus=3").unwrap();
    assert_eq!(decisions(&policy), CAREFUL_DECISIONS);
    assert_eq!(SandboxedChain::of([policy]).check_batching(), Ok(()));
    let refusal = admit(&wasm, "max_cpus=0").unwrap_err().to_string();
    assert_eq!(refusal, "careful refused its settings: max_cpus must be at least 1");
}

fn fixtures() -> [SandboxedPolicy; 2] {
    [CAREFUL, PROBE].map(|wasm| admit(wasm, "max_cpus=3").unwrap())
}

#[test]
fn modules_built_for_abi_1_still_load_and_decide_alike() {
    for policy in fixtures() {
        assert_eq!(decisions(&policy), CAREFUL_DECISIONS, "{policy:?}");
    }
}

#[test]
fn a_rust_panic_reports_its_message_file_and_line() {
    let source = include_str!("../fixtures/abi-1/probe.rs");
    let line = 1 + source.lines().position(|line| line.contains("panic!")).unwrap();
    let message =
        format!(r#"panicked at src/lib.rs:{line}: {{"cpus": 1.0, "mem": 4096.0}} 0 0 0 0"#);
    let planned = round(&cluster(&[1.0], &[VICTIM]), &admit(PROBE, "").unwrap());
    assert_eq!(planned, Err(Fault::Failed(message)));
}

/// One agent and one framework with a past, in which few figures are alike.
fn eventful_cluster() -> Allocator {
    let at = Time::from_secs;
    let excluded_from_shares = vec!["fpgas".into()];
    let mut allocator = Allocator::new(Config { excluded_from_shares, ..Default::default() });
    allocator.set_weight("eng/web", 2.5);
    let limits = [("cpus".into(), 20_000)].into();
    allocator.set_quota("eng", Quota { guarantees: cpus(1.0).quantities(), limits });
    let agent = allocator.add_agent(AgentSpec {
        id: "a0".into(),
        name: "host".into(),
        attributes: vec![Attribute { name: "rack".into(), value: "r1".into(), is_text: true }],
        region: Some("eu".into()),
        zone: Some("eu-1".into()),
        total: cpus(16.0) + &Resource::scalar("fpgas", 2.0).into(),
    });
    let minimums = Some(vec![cpus(0.5).quantities()]);
    let spec = FrameworkSpec {
        id: "f0".into(),
        name: VICTIM.into(),
        principal: Some("ops".into()),
        labels: vec![("team".into(), "web".into())],
        capabilities: Capability::GpuResources.bit() | Capability::RegionAware.bit(),
        roles: vec![RoleSpec { role: "eng/web".into(), minimums, ..Default::default() }],
        ..Default::default()
    };
    let framework = allocator.add_framework(spec, at(10));
    allocator.request(framework, &cpus(7.0).quantities());
    allocator.revive(framework, &[], at(20));
    let holders = [Holder::Executor, Holder::Task, Holder::Task, Holder::Task];
    for holder in holders.into_iter().chain([Holder::Task; 3]) {
        allocator.hold(framework, "eng/web", agent, &cpus(2.0), holder, at(40));
    }
    for _ in 0..3 {
        allocator.release(framework, "eng/web", agent, &cpus(2.0), Holder::Task, true, at(40));
    }
    allocator.release(framework, "eng/web", agent, &cpus(2.0), Holder::Task, false, at(40));

    let generous = admit(&HARMLESS.build(), "").unwrap();
    for (made, ending) in [(69, Ending::Expired), (129, Ending::Declined)] {
        let input = RoundInput::full(&allocator, at(made), 0);
        let offers = allocator.commit(plan(&input, &generous).unwrap(), at(made)).offers;
        let offers = Vec::from_iter(offers.iter().map(|offer| offer.key));
        allocator.end_offer(offers[0], ending, at(made + 1));
    }
    allocator
}

#[test]
fn a_module_built_for_abi_1_still_sees_each_field_where_it_was() {
    let allocator = eventful_cluster();
    let wrong: Vec<_> = [
        (
            "round",
            r#"160.0 77 1.0 Everyone {"cpus": 16.0, "fpgas": 2.0} [{"cpus": 0.01}, {"mem": 32.0}] true ["fpgas"] 1 1 2 1 0.375"#,
        ),
        (
            "agent",
            r#""a0" "host" Some("eu") Some("eu-1") {"rack": "r1"} {"cpus": 16.0, "fpgas": 2.0} {"cpus": 10.0, "fpgas": 2.0} {"cpus": 6.0} 0 Some(31.0) Some(120.0)"#,
        ),
        (
            "role",
            r#""eng/web" 2.5 {"cpus": 6.0} {"cpus": 6.0} 2 Some(31.0) 4.5 1 Some(("eng", 1.0, Some(20.0)))"#,
        ),
        (
            "framework",
            r#""f0" "victim" Some("ops") {"team": "web"} true true 1 Some([{"cpus": 0.5}]) {"cpus": 7.0} {"cpus": 6.0} {"cpus": 6.0} 2"#,
        ),
        ("history", "2 0 0 1 2 1.06 4.5 150.0 Some(31.0) Some(120.0) Some(140.0) Some(90.0) Some(30.0)"),
        ("offer", r#"{"cpus": 10.0, "fpgas": 2.0} 1 2 3 2"#),
    ]
    .into_iter()
    .map(|(view, expected)| {
        let probe = admit(PROBE, &format!("show={view}")).unwrap();
        let input = RoundInput::full(&allocator, Time::from_secs(160), 77);
        (plan(&input, &probe).unwrap_err().cause.to_string(), expected)
    })
    .filter(|(seen, expected)| seen.split_once(": ").unwrap().1 != *expected)
    .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// A host of another release: it lists copies of the records, each resized and followed by junk.
struct OtherHost<'a, G> {
    inner: G,
    resize: &'a (dyn Fn(u32) -> u32 + Sync),
}

impl Module for OtherHost<'_, SandboxedPolicy> {
    fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
        let link = self.inner.instantiate()?.remove(0);
        Ok(vec![link.wrap(|inner| OtherHost { inner, resize: self.resize })])
    }
}

impl OtherHost<'_, Box<dyn Guest + '_>> {
    fn word(&mut self, address: u32) -> &mut [u8; 4] {
        self.inner.memory()[address as usize..].first_chunk_mut().unwrap()
    }

    fn copy(&mut self, record: u32) -> u32 {
        let size = u32::from_le_bytes(*self.word(record));
        let (resized, copy) = ((self.resize)(size), self.inner.claim(1024).unwrap());
        let memory = self.inner.memory();
        memory[copy as usize..][..1024].fill(0x7f);
        memory.copy_within(record as usize..(record + size.min(resized)) as usize, copy as usize);
        *self.word(copy) = resized.to_le_bytes();
        copy
    }

    fn copy_all(&mut self, list: Span) -> Span {
        let address = self.inner.claim(4 * list.len as usize).unwrap();
        for offset in (0..list.len).map(|index| 4 * index) {
            let record = u32::from_le_bytes(*self.word(list.address + offset));
            *self.word(address + offset) = self.copy(record).to_le_bytes();
        }
        Span { address, ..list }
    }
}

impl Guest for OtherHost<'_, Box<dyn Guest + '_>> {
    fn allow_reading(&mut self, bytes: u64) {
        self.inner.allow_reading(bytes);
    }

    fn claim(&mut self, bytes: usize) -> Result<u32, Fault> {
        self.inner.claim(bytes)
    }

    fn memory(&mut self) -> &mut [u8] {
        self.inner.memory()
    }

    fn begin(&mut self, round: u32, records: usize, host: Rc<dyn Host>) -> Result<u32, Fault> {
        let round = self.copy(round);
        self.inner.begin(round, records, host)
    }

    fn remember(&mut self, plan: u32, items: u32) -> Result<(), Fault> {
        self.inner.remember(plan, items)
    }

    fn rank(&mut self, what: Ranked, list: Span, ranks: u32) -> Result<(), Fault> {
        let list = self.copy_all(list);
        self.inner.rank(what, list, ranks)
    }

    fn filter(&mut self, offers: Span, verdict: u32) -> Result<u32, Fault> {
        let offers = self.copy_all(offers);
        self.inner.filter(offers, verdict)
    }

    fn fuel_used(&self) -> u64 {
        self.inner.fuel_used()
    }
}

#[test]
fn an_older_module_ignores_the_fields_that_a_newer_host_appends() {
    for inner in fixtures() {
        assert_eq!(decisions(&OtherHost { inner, resize: &|size| size + 24 }), CAREFUL_DECISIONS);
    }
}

#[test]
fn a_newer_module_reads_zero_for_a_field_that_an_older_host_lacks() {
    // As if `failures` had been appended to the offer after this host was released.
    let resize =
        &|size| if size as usize == size_of::<proffer_sdk::abi::Offer>() { 24 } else { size };
    for inner in fixtures() {
        assert_eq!(decisions(&OtherHost { inner, resize }), ["x a1 2", "y a0 3", "x a0 2"]);
    }
}

#[test]
fn a_newer_module_may_have_hooks_and_manifest_keys_that_this_host_does_not_know() {
    let extra = r#"(func (export "proffer_rank_zones") (param f64) (unreachable))"#;
    let newer = Wat { manifest: "abi=1;name=newer;homepage=x", extra, ..HARMLESS };
    let policy = admit(&newer.build(), "").unwrap();
    assert_eq!(round(&cluster(&[1.0], &["x"]), &policy).unwrap().offers.len(), 1);
}
