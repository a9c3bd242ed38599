//! `policy new` and `policy build`, with the code of `docs/writing-policies.md`, far from the
//! checkout. These need cargo, a registry and the wasm target.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{self, *};

/// A new policy, in a folder with a space in its path, inside another workspace.
struct Crate {
    dir: PathBuf,
    _outer: TempDir,
}

impl Crate {
    fn new(name: &str) -> Self {
        let outer = TempDir::new().unwrap();
        fs::write(outer.path().join("Cargo.toml"), "[workspace]\n").unwrap();
        let dir = outer.path().join("my policies").join(name);
        run(&["policy", "new", text(&dir)]).success();
        Self { dir, _outer: outer }
    }

    fn paste(&self, code: &str) {
        fs::write(self.dir.join("src/lib.rs"), code).unwrap();
    }

    /// Tests share what cargo has built, and wait for it however long it takes.
    fn with_cargo(&self, command: &mut Command) -> Output {
        for (name, _) in std::env::vars_os() {
            let prefixes = ["CARGO_BUILD_", "CARGO_UNSTABLE_", "CARGO_RESOLVER_", "RUSTC_"];
            if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join("authoring");
        let ended = command.current_dir(&self.dir).env("CARGO_TARGET_DIR", built).output().unwrap();
        let [stdout, stderr] =
            [ended.stdout, ended.stderr].map(|it| String::from_utf8(it).unwrap());
        Output { status: ended.status, stdout, stderr }
    }

    fn try_build(&self) -> Output {
        self.with_cargo(&mut proffer(&["policy", "build", text(&self.dir)]))
    }

    fn build(&self) -> String {
        let built = self.try_build();
        assert!(!built.stderr.contains("warning: `"), "{}", built.stderr);
        let module = built.success().lines().last().unwrap().to_owned();
        assert!(fs::metadata(&module).unwrap().len() < 200 << 10);
        module
    }

    fn passes_tests(&self, count: usize) {
        let report = self.with_cargo(Command::new("cargo").arg("test")).success();
        assert!(report.contains(&format!("ok. {count} passed")), "{report}");
    }
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// The tutorial's first policy, its second, and the second's tests.
fn tutorial() -> [String; 3] {
    rust_blocks("docs/writing-policies.md")
}

fn rust_blocks<const N: usize>(page: &str) -> [String; N] {
    let page = fs::read_to_string(repository(page)).unwrap();
    let blocks =
        page.split("```rust\n").skip(1).map(|it| it.split("```").next().unwrap().to_owned());
    blocks.collect::<Vec<_>>().try_into().expect("each block of Rust has a test")
}

#[test]
fn a_new_crate_passes_its_test_its_check_and_its_script() {
    let new = Crate::new("fresh");
    new.passes_tests(1);
    let module = new.build();
    let checked = run(&["policy", "check", &module]).success();
    assert!(checked.contains("fresh") && checked.contains("least memory worth"), "{checked}");
    let script = new.dir.join("scripts/memory.json");
    run(&["policy", "test", &module, text(&script)]).success();
    assert!(!run(&["policy", "test", "drf", text(&script)]).status.success());
}

#[test]
fn a_pasted_policy_withholds_explains_and_then_lets_a_task_run() {
    let new = Crate::new("needs-memory");
    new.paste(&tutorial()[0]);
    let module = new.build();
    let master = harness::master(&[]);
    let _agent = harness::agent(&master, "cpus:2;mem:1024", &[]);

    master.run(&["policy", "activate", &module, "--set", "min_mem=4096"]).success();
    let task = ["run", "--master", &master.address, "--name", "hello", "--", "echo", "it ran"];
    let mut task = Process::start(&mut proffer(&task));
    wait_until("the policy's reason", || {
        master.run(&["explain", "hello"]).stdout.contains("too little memory")
    });
    assert!(task.is_running() && task.stdout().is_empty());

    master.run(&["policy", "activate", &module, "--set", "min_mem=512"]).success();
    assert_eq!(task.finish().success(), "it ran\n");
}

#[test]
fn the_tutorials_second_policy_passes_its_tests_and_refuses_in_its_own_words() {
    let new = Crate::new("interactive");
    new.paste(&tutorial()[1..].concat());
    new.passes_tests(2);
    let module = new.build();
    run(&["policy", "check", &module]).success();
    run(&["policy", "check", &module, "--set", "max_cpus=0"])
        .fails_with("max_cpus must be above 0");
}

#[test]
fn the_manuals_links_pass_their_tests_and_run_in_a_chain() {
    let master = harness::master(&[]);
    let _agent = harness::agent(&master, "cpus:2;mem:1024", &["--hostname", "a.localhost"]);
    let [green, wear] = rust_blocks("docs/links.md");
    let modules = [("green", green), ("even-wear", wear)].map(|(name, code)| {
        let new = Crate::new(name);
        new.paste(&code);
        new.passes_tests(1);
        new.build()
    });
    let activated = master.run(&["policy", "activate", &modules.join("+")]);
    assert!(activated.stderr.contains("green: there is no table `carbon`"), "{activated:?}");
    master.run(&["run", "true"]).success();
    let status = master.run(&["policy", "status"]).success();
    assert!(status.contains(r#"{"a.localhost":"#), "{status}");
}

#[test]
fn the_manuals_preempting_link_takes_only_what_it_names() {
    let master = harness::master(&[]);
    let _agent = harness::agent(&master, "cpus:2;mem:1024", &[]);
    let ([code], new) = (rust_blocks("docs/preemption.md"), Crate::new("urgent"));
    new.paste(&code.replace("room_for(1, 30.0)", "room_for(1, 0.0)"));
    new.passes_tests(1);
    master.run(&["policy", "activate", &new.build(), "--allow-preemption"]).success();
    for role in ["batch", "web"] {
        let flags = ["--role", role, "--name", role, "--cpus", "1", "--mem", "512"];
        master.run(&[&["run", "--detach"], &flags[..], &["sleep 600"]].concat()).success();
    }
    master.run(&["run", "--label", "urgent=yes", "--cpus", "1", "true"]).success();
    assert_eq!(column(&master.run(&["tasks", "--json"]).json(), "name"), ["web"]);
}

#[test]
fn an_authors_mistakes_are_named() {
    let new = Crate::new("mistaken");
    let [policy, ..] = tutorial();
    new.paste(&policy.replace("mem()", "memory()"));
    new.try_build().fails_with("no method named `memory`");
    new.paste(&policy.replace("proffer_sdk::export!(NeedsMemory);", ""));
    new.try_build().fails_with("export!");
    new.paste(
        &policy.replace("defaults::filter(round, offer)", r#"panic!("at {}", round.now() > -1.0)"#),
    );
    let module = new.try_build().success();
    run(&["policy", "check", module.trim()]).fails_with("panicked at src/lib.rs:15: at true");
}

#[test]
fn a_panic_on_one_label_is_confined_captured_and_cured_in_the_authors_crate() {
    let new = Crate::new("tiers");
    let with = |code: &str| tutorial()[0].replace("defaults::filter(round, offer)", code);
    let reading = r#"let tier = offer.framework().labels().get("tier").unwrap_or("1");
        Verdict::offer().at_most("cpus", tier.parse::<f64>().unwrap() + round.now() * 0.0)"#;
    new.paste(&with(reading));
    let (module, master) = (new.build(), harness::master(&["--allocation-interval", "20ms"]));
    master.run(&["policy", "activate", &module]).success();
    let subscribe = |name: &str, tier: &str| {
        let labels = json!({"labels": [{"key": "tier", "value": tier}]});
        Scheduler::subscribe(&master, json!({"name": name, "labels": labels}))
    };
    let (mut usual, mut odd) = (subscribe("usual", "1"), subscribe("odd", "gold"));
    let _agents = [(); 2].map(|()| FakeAgent::start(&master, "cpus:2;mem:128"));
    let take_turn = |framework: &mut Scheduler| {
        let offer = framework.offer();
        framework.decline(&offer, 0.0);
        offer["resources"][0]["scalar"]["value"].as_f64().unwrap()
    };
    for _ in 0..5 {
        // Only the policy cuts an offer down. The odd one gets a whole agent, or what that leaves.
        assert_eq!(take_turn(&mut usual), 1.0);
        assert!([1.0, 2.0].contains(&take_turn(&mut odd)));
    }
    let status = master.run(&["policy", "status", "--json"]).json();
    assert_eq!([&status["active"]["name"], &status["faults"][0]["framework"]], ["tiers", "odd"]);
    let said = master.run(&["policy", "status"]).success();
    assert!(said.contains("set aside") && said.contains("framework odd"), "{said}");

    let capture = new.dir.join("gold.capture");
    master.run(&["policy", "capture", text(&capture), "--fault"]).success();
    master.run(&["policy", "activate", &module, "--on-fault", "withhold"]).success();
    // It may hold an offer from before, which would keep the policy from being asked about it.
    odd.call("TEARDOWN", Value::Null);
    let _odd = subscribe("odd", "gold");
    wait_until("the odd one to go without", || {
        take_turn(&mut usual);
        master.run(&["explain", "odd"]).stdout.contains("set aside")
    });

    run(&["policy", "replay", text(&capture), "--add-test", text(&new.dir)]).success();
    let failed = new.with_cargo(Command::new("cargo").arg("test"));
    assert!(failed.stdout.contains("ParseFloatError") && !failed.status.success(), "{failed:?}");
    let source = fs::read_to_string(new.dir.join("src/lib.rs")).unwrap();
    new.paste(&source.replace("unwrap() +", "unwrap_or(1.0) +"));
    new.passes_tests(1);
    run(&["policy", "check", &new.build(), text(&capture)]).success();
}

#[test]
fn check_warns_of_a_policy_that_reads_every_agent_for_each_offer() {
    let new = Crate::new("quadratic");
    let scan = "let free: f64 = round.agents().map(|agent| agent.free().mem()).sum();
        Verdict::offer().at_most(\"mem\", free)";
    new.paste(&tutorial()[0].replace("defaults::filter(round, offer)", scan));
    let checked = run(&["policy", "check", &new.build()]);
    assert!(checked.stderr.contains("grows faster than its fuel: with about"), "{checked:?}");
    assert!(checked.stderr.contains(" agents, "), "{checked:?}");
}

#[test]
fn new_overwrites_nothing() {
    let dir = TempDir::new().unwrap();
    let (ignored, source) = (dir.path().join(".gitignore"), dir.path().join("src/lib.rs"));
    fs::write(&ignored, "mine").unwrap();
    let here = || Process::start(proffer(&["policy", "new", "."]).current_dir(&dir)).finish();
    here().success();
    fs::write(&source, "mine").unwrap();
    here().fails_with("exists already");
    assert_eq!([ignored, source].map(|file| fs::read_to_string(file).unwrap()), ["mine"; 2]);
}

#[test]
fn build_says_what_is_missing() {
    let new = Crate::new("unbuilt");
    let build = || proffer(&["policy", "build", text(&new.dir)]);
    run(&["policy", "build", text(&new.dir.join("src"))]).fails_with("has no Cargo.toml");
    Process::start(build().env("PATH", "").env_remove("RUSTC")).finish().fails_with("rustup.rs");
    // `echo` answers as a rustc without the target does: with a folder that does not exist.
    let without_target = Process::start(build().env("RUSTC", "echo")).finish();
    without_target.fails_with("rustup target add wasm32-unknown-unknown");
}

#[test]
fn the_page_on_stock_policies_lists_each_ones_settings() {
    let page = fs::read_to_string(repository("docs/policies.md")).unwrap();
    let is_policy = |section: &&str| section.starts_with(char::is_lowercase);
    let sections: Vec<_> = page.split("\n## ").filter(is_policy).collect();
    assert_eq!(sections.len() + 1, fs::read_dir(repository("policies")).unwrap().count());
    for section in sections {
        let name = section.lines().next().unwrap();
        let rows = section.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
        let checked = run(&["policy", "check", name, "--json"]).json();
        let settings = checked["declared"].as_array().unwrap().iter();
        let settings: Vec<_> = settings.map(|it| it["name"].as_str().unwrap()).collect();
        assert_eq!(rows.collect::<Vec<_>>(), settings, "{name}");
    }
}
