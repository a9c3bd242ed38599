//! `proffer tune`.

use super::*;

/// A hoarder has the only agent until `backoff` takes it back, so a shorter hold is always better.
const HOARDED: &str = "cluster = '1x cpus:4'
[[framework]]
name = 'hoarder'
model = 'hoarder'
[[framework]]
name = 'queue'
arrives = '1s..2s'
[[framework.jobs]]
resources = 'cpus:4'
run = 1";

fn tune(words: &str) -> Output {
    let scenario = file(HOARDED);
    let usual = ["--workload", path(&scenario), "--goal", "wait_seconds", "--trials", "20"];
    run(&Vec::from_iter(["tune"].into_iter().chain(words.split(' ')).chain(usual)))
}

#[test]
fn it_finds_a_better_setting_and_judges_it_on_other_seeds() {
    let result = tune("pack+backoff:max_hold=40 --vary backoff.max_hold=5s..1m --json").json();
    let best = result["best"]["policy"].as_str().unwrap();
    let hold: f64 = best.strip_prefix("pack+backoff:max_hold=").unwrap().parse().unwrap();
    assert!((5.0..15.0).contains(&hold), "{best}");
    assert_eq!(result["best"]["verdict"], "better");
    assert_eq!(result["comparison"]["method"]["seeds"][0], 5);
    master(&[]).run(&["policy", "activate", best]).success();
}

#[test]
fn it_says_so_when_nothing_beats_the_start() {
    let said = tune("backoff:max_hold=5 --vary max_hold=5..50").success();
    assert!(said.starts_with("Nothing that was tried clearly beats the start."), "{said}");
    assert!(!said.contains("policy activate"), "{said}");
}

#[test]
fn what_cannot_be_searched_is_named() {
    tune("drf").fails_with("has no number or switch");
    tune("backoff --vary stpe").fails_with("did you mean `step`");
    tune("backoff --vary step=9..1").fails_with("the lower first");
    tune("backoff --vary max_refusal").fails_with("give it a range");
    tune("pack --vary by").fails_with("only numbers and switches");
}
