//! What this machine lacks is never a policy's fault, nor a result.

use std::process::Command;

use super::*;

fn within(kilobytes: u64, words: &str) -> Output {
    let script = format!(r#"ulimit -v {kilobytes} && exec "$0" {words}"#);
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_proffer")]).env("RAYON_NUM_THREADS", "4");
    Process::start(&mut shell).finish()
}

#[test]
#[cfg(target_os = "linux")]
fn a_limit_on_address_space_changes_no_figure() {
    let words = "drf backoff --workload offer-starvation --seeds 1 --json";
    let unlimited = compare(words, &[]).json();
    for kilobytes in [8_000_000, 4_000_000] {
        let limited = within(kilobytes, &format!("compare {words}")).json();
        assert_eq!(means(&limited, "faults"), [0.0; 2]);
        assert_eq!(limited, unlimited);
    }
}

/// Its memory moves as it grows, since little is reserved for it.
#[test]
#[cfg(target_os = "linux")]
fn a_round_over_many_agents_is_the_same_in_little_address_space() {
    let words = "policy bench pack --agents 5000 --frameworks 10 --rounds 1 --json";
    let unlimited = run(&words.split(' ').collect::<Vec<_>>()).json();
    let limited = within(4_000_000, words).json();
    assert_eq!([&limited["offers"], &limited["fuel"]], [&unlimited["offers"], &unlimited["fuel"]]);
}
