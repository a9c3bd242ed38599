//! A module that is no longer trusted runs in no place.

use super::*;

fn distrust(rig: &mut Rig, name: &str) {
    rig.restart();
    rig.rollout.distrust([(name.into(), "its key is gone".into())].into(), rig.now);
}

#[test]
fn an_untrusted_module_is_neither_rolled_back_to_nor_a_fallback() {
    let mut rig = Rig::new("good");
    rig.activate("starves", None);
    rig.activate("loops", None);
    distrust(&mut rig, "starves");
    let refusal = rig.rollout.rollback(rig.now).unwrap_err().to_string();
    assert!(refusal.contains("starves, which is no longer trusted: its key is gone"), "{refusal}");
    assert_eq!((rig.run(4, Ending::Accepted), rig.deciding()), (4, "good"));
}

#[test]
fn an_untrusted_module_leaves_every_place_that_it_had() {
    let mut rig = Rig::new("good");
    rig.activate("bad", None);
    rig.rollout.start_shadow(tuned("bad"), rig.now);
    let [period, washout] = [10, 2].map(Duration::from_secs);
    rig.rollout
        .start_experiment(
            ["fine", "bad"].map(policy),
            ExperimentTerms::new(period, washout),
            7,
            rig.now,
        )
        .unwrap();
    distrust(&mut rig, "bad");
    assert_eq!(rig.actions(), [Action::ShadowStopped, Action::ExperimentStopped, Action::Eject]);
    assert_eq!(Vec::from_iter(rig.rollout.state().policies()), [&policy("good").id]);
}

#[test]
fn a_guard_over_an_untrusted_policy_goes_on_against_the_next_good_one() {
    let mut rig = Rig::new("bad");
    rig.activate("starves", GUARD);
    distrust(&mut rig, "bad");
    rig.run(10, Ending::Accepted);
    assert_eq!((rig.actions(), rig.deciding()), (vec![Action::GuardTripped], "stock"));
}

#[test]
fn a_guard_with_nothing_trusted_to_return_to_ends_and_says_why() {
    let mut rig = Rig::new("bad");
    rig.activate("stock", GUARD);
    distrust(&mut rig, "bad");
    let (state, history) = rig.rollout.take_unsaved();
    assert!(state.guard.is_none());
    let why = "ends the guard, which can no longer return to bad";
    assert_eq!(Vec::from_iter(history.iter().map(|it| it.detail.as_deref())), [Some(why)]);
}
