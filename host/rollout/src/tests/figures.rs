//! A figure is about one policy, or one pair.

use super::*;

/// The shadow's baseline, its rounds, and how many of them differed.
fn shadow(rig: &Rig) -> serde_json::Value {
    let shadow = &rig.stored()["shadow"];
    serde_json::json!([shadow["baseline"]["name"], shadow["rounds"], shadow["rounds_differing"]])
}

#[test]
fn a_shadow_counts_again_from_zero_against_each_new_baseline() {
    let mut rig = Rig::new("starves");
    rig.rollout.start_shadow(policy("fine"), rig.now);
    rig.run(3, Ending::Accepted);
    // This round's comparison comes back after the change.
    rig.plan();
    rig.activate("good", None);
    rig.run(2, Ending::Accepted);
    assert_eq!(shadow(&rig), serde_json::json!(["good", 2, 0]));
    assert!(rig.rollout.state().shadow.as_ref().unwrap().first_difference.is_none());

    rig.rollout.rollback(rig.now).unwrap();
    assert_eq!(shadow(&rig), serde_json::json!(["starves", 0, 0]));
}

#[test]
fn a_shadow_follows_a_guards_trip_and_an_experiments_turns() {
    let mut rig = Rig::new("good");
    rig.activate("starves", GUARD);
    rig.rollout.start_shadow(policy("fine"), rig.now);
    rig.run(10, Ending::Accepted);
    assert_eq!(shadow(&rig), serde_json::json!(["good", 6, 0]));

    let [period, washout] = [10, 2].map(Duration::from_secs);
    rig.rollout
        .start_experiment(["a", "b"].map(policy), ExperimentTerms::new(period, washout), 7, rig.now)
        .unwrap();
    rig.run(15, Ending::Accepted);
    assert_eq!(shadow(&rig), serde_json::json!([rig.deciding(), 5, 0]));
}

#[test]
fn a_shadow_stored_without_a_baseline_keeps_its_counts_unless_they_are_mixed() {
    for (changes, expected) in [(false, ("good", 4)), (true, ("other", 1))] {
        let mut rig = Rig::new("first");
        rig.activate("good", None);
        rig.rollout.start_shadow(policy("fine"), rig.now);
        if changes {
            rig.activate("other", None);
        }
        rig.run(3, Ending::Accepted);
        let mut stored = rig.stored();
        stored["shadow"].as_object_mut().unwrap().remove("baseline");
        rig.restart_from(stored);
        rig.run(1, Ending::Accepted);
        assert_eq!(shadow(&rig), serde_json::json!([expected.0, expected.1, 0]));
    }
}

#[test]
fn a_turn_counts_only_the_deciding_policys_own_rounds_and_totals_count_all() {
    let mut rig = Rig::new("good");
    rig.rollout.start_shadow(policy("fine"), rig.now);
    rig.run(5, Ending::Accepted);
    rig.activate("other", None);
    rig.run(2, Ending::Accepted);
    assert_eq!((rig.rollout.turn().rounds, rig.rollout.totals().rounds), (2, 7));
    assert_eq!(rig.rollout.state().shadow.as_ref().unwrap().totals().same, 7);

    rig.activate("loops", None);
    rig.run(2, Ending::Accepted);
    assert_eq!((rig.rollout.turn().rounds, rig.rollout.totals().rounds), (0, 9));
}
