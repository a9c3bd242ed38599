//! What the rollout decides alone is stored before it shows.

use super::*;
use crate::storing::STORE_PATIENCE;

fn rig_with_store(active: &str, guard: Option<GuardTerms>) -> Rig {
    let mut rig = Rig::new("good");
    rig.rollout.store_decisions_first();
    rig.activate(active, guard);
    assert_eq!(rig.actions(), [Action::Activate]);
    rig
}

#[test]
fn a_decision_shows_only_once_it_is_stored_and_then_exactly_as_stored() {
    let cases = [
        ("loops", None, 10, Action::Eject),
        ("loops", GUARD, 10, Action::GuardTripped),
        ("starves", GUARD, 10, Action::GuardTripped),
        ("fine", GUARD, 305, Action::GuardPassed),
    ];
    for (active, guard, rounds, action) in cases {
        let mut rig = rig_with_store(active, guard);
        let offers = rig.run(rounds, Ending::Accepted);
        assert_eq!(offers, if active == "starves" { 0 } else { rounds });
        assert!(rig.rollout.totals().faults <= EJECTION_FAULTS as u64);
        assert!(rig.rollout.next_timer().is_some_and(|at| at > rig.now));

        let (state, history) = rig.rollout.take_unsaved();
        assert_eq!(Vec::from_iter(history.iter().map(|entry| entry.action)), [action]);
        rig.run(1, Ending::Accepted);
        assert_eq!((rig.deciding(), rig.rollout.state().revision), (active, 1));

        rig.rollout.confirm_saved();
        assert_eq!(rig.stored(), serde_json::to_value(state).unwrap());
        assert!(!rig.rollout.has_unsaved());
    }
}

#[test]
fn a_write_that_began_before_a_decision_does_not_confirm_it() {
    let mut rig = rig_with_store("starves", GUARD);
    rig.run(10, Ending::Accepted);
    rig.rollout.confirm_saved();
    assert_eq!((rig.deciding(), rig.rollout.has_unsaved()), ("starves", true));
}

#[test]
fn a_store_that_keeps_failing_delays_a_trip_but_loses_none_of_it() {
    let mut rig = rig_with_store("starves", GUARD);
    rig.run(10, Ending::Accepted);
    let refused = rig.rollout.take_unsaved().1;
    rig.rollout.return_unsaved(refused);
    assert_eq!(rig.deciding(), "starves");

    let refused = rig.rollout.take_unsaved().1;
    rig.run(STORE_PATIENCE.as_secs() as usize, Ending::Accepted);
    assert_eq!(rig.deciding(), "good");
    rig.rollout.return_unsaved(refused);
    assert_eq!(rig.actions(), [Action::GuardTripped]);
}

#[test]
fn a_fault_ends_an_experiment_once_that_is_stored() {
    let mut rig = rig_with_store("fine", None);
    let [period, washout] = [2, 1].map(Duration::from_secs);
    rig.rollout
        .start_experiment(
            ["loops"; 2].map(policy),
            ExperimentTerms::new(period, washout),
            7,
            rig.now,
        )
        .unwrap();
    assert_eq!((rig.run(20, Ending::Accepted), results(&rig).pairs), (20, 0));
    assert_eq!(rig.actions(), [Action::ExperimentStarted, Action::ExperimentStopped]);
    rig.rollout.confirm_saved();
    assert_eq!(rig.deciding(), "fine");
}
