//! Only a policy that has earned it is returned to.

use super::*;

#[test]
fn a_policy_replaced_under_guard_neither_covers_a_fault_nor_follows_an_ejection() {
    for restarts in [false, true] {
        let mut rig = Rig::new("good");
        rig.activate("starves", GUARD);
        rig.activate("loops", None);
        if restarts {
            rig.restart();
        }
        assert_eq!((rig.run(4, Ending::Accepted), rig.deciding()), (4, "good"));
    }
}

#[test]
fn a_rollback_passes_over_a_policy_replaced_under_guard() {
    for guard in [None, GUARD] {
        let mut rig = Rig::new("good");
        rig.activate("starves", GUARD);
        rig.activate("other", guard);
        rig.rollout.rollback(rig.now).unwrap();
        assert_eq!(rig.deciding(), "good");
    }
}

#[test]
fn activating_a_guards_own_fallback_leaves_nothing_of_the_guarded_policy() {
    let mut rig = Rig::new("first");
    rig.activate("good", None);
    rig.activate("starves", GUARD);
    rig.activate("good", None);
    rig.rollout.rollback(rig.now).unwrap();
    assert_eq!(rig.deciding(), "first");
}

#[test]
fn a_policy_replaced_under_guard_covers_no_fault_of_an_experiment() {
    let mut rig = Rig::new("good");
    rig.activate("starves", GUARD);
    rig.activate("loops", None);
    let [period, washout] = [10, 2].map(Duration::from_secs);
    rig.rollout
        .start_experiment(
            ["loops"; 2].map(policy),
            ExperimentTerms::new(period, washout),
            7,
            rig.now,
        )
        .unwrap();
    assert_eq!(rig.run(1, Ending::Accepted), 1);
}

#[test]
fn a_policy_that_passed_its_guard_is_returned_to() {
    let mut rig = Rig::new("good");
    rig.activate("fine", GUARD);
    rig.run(301, Ending::Accepted);
    rig.activate("loops", None);
    assert_eq!((rig.run(4, Ending::Accepted), rig.deciding()), (4, "fine"));
}

#[test]
fn a_policy_that_tripped_a_guard_loses_the_place_that_it_had_before() {
    let mut rig = Rig::new("starves");
    rig.activate("good", None);
    rig.activate("starves", GUARD);
    rig.run(10, Ending::Accepted);
    assert_eq!(rig.deciding(), "good");
    assert!(matches!(rig.rollout.rollback(rig.now), Err(ChangeError::NothingEarlier)));
}

#[test]
fn a_guard_does_not_return_to_a_policy_that_was_ejected_meanwhile() {
    let mut rig = Rig::new("good");
    rig.activate("loops", None);
    rig.activate("unlucky", GUARD);
    rig.run(4, Ending::Accepted);
    assert_eq!(rig.rollout.state().ejected, [policy("loops").id]);
    assert_eq!(rig.rollout.state().guard.as_ref().unwrap().previous.name, "good");
}

/// Release 0.1.0 listed a policy that was replaced under guard among the earlier ones.
#[test]
fn a_stored_guard_overrules_the_stored_list_of_earlier_policies() {
    for replacement in [None, Some("other")] {
        let mut rig = Rig::new("good");
        rig.activate("fine", GUARD);
        let mut stored = rig.stored();
        stored["earlier"] = serde_json::json!([policy("good").id, policy("starves").id]);
        rig.restart_from(stored);
        replacement.into_iter().for_each(|name| rig.activate(name, None));
        rig.rollout.rollback(rig.now).unwrap();
        assert_eq!(rig.deciding(), "good");
    }
}
