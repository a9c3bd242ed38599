use super::*;

#[test]
fn a_guard_takes_back_a_policy_that_starves_a_framework() {
    let mut rig = Rig::new("good");
    rig.activate("starves", GUARD);
    assert_eq!((rig.run(4, Ending::Accepted), rig.deciding()), (0, "starves"));
    assert_eq!((rig.run(20, Ending::Accepted), rig.deciding()), (20, "good"));
    let history = rig.rollout.take_unsaved().1;
    let why = "job (f) got no offer for 3s, although good would have offered to it";
    assert_eq!((history.len(), history[1].detail.as_deref()), (2, Some(why)));
}

#[test]
fn a_guard_lets_a_policy_withhold_only_where_it_was_told_to() {
    let exempting =
        |role: &str| GUARD.map(|it| GuardTerms { exempt_roles: vec![role.into()], ..it });
    let faults_only = GUARD.map(|it| GuardTerms { faults_only: true, ..it });
    for (policy, terms, outcome) in [
        ("starves", exempting("*"), Action::GuardPassed),
        ("starves", exempting("other"), Action::GuardTripped),
        ("starves", faults_only.clone(), Action::GuardPassed),
        ("loops", faults_only, Action::GuardTripped),
    ] {
        let mut rig = Rig::new("good");
        rig.activate(policy, terms);
        rig.restart();
        rig.run(301, Ending::Accepted);
        assert_eq!(rig.actions().last(), Some(&outcome), "{policy}");
        assert_eq!(rig.rollout.totals().guard_trips, u64::from(outcome == Action::GuardTripped));
    }
}

#[test]
fn a_guard_trips_on_the_first_fault() {
    let mut rig = Rig::new("good");
    rig.activate("loops", GUARD);
    rig.restart();
    assert_eq!((rig.run(1, Ending::Accepted), rig.deciding()), (1, "good"));
}

#[test]
fn a_guard_does_not_blame_a_policy_for_a_full_cluster() {
    let mut rig = Rig::new("good");
    rig.activate("starves", GUARD);
    rig.run(1, Ending::Accepted);
    let (agent, all) =
        rig.allocator.agents().map(|it| (it.0, it.1.total().clone())).next().unwrap();
    rig.allocator.hold(rig.framework, "*", agent, &all, Holder::Task, rig.now);
    rig.run(100, Ending::Accepted);
    rig.allocator.release(rig.framework, "*", agent, &all, Holder::Task, false, rig.now);
    rig.run(2, Ending::Accepted);
    assert_eq!(rig.deciding(), "starves");
}

#[test]
fn a_guard_blames_a_policy_for_a_decliner_only_if_it_takes_a_probe() {
    for (answer, outcome) in
        [(Ending::Declined, Action::GuardPassed), (Ending::Accepted, Action::GuardTripped)]
    {
        let mut rig = Rig::new("good");
        rig.run(1, Ending::Declined);
        rig.activate("starves", GUARD);
        assert!(rig.run(301, answer) > 0);
        assert_eq!(rig.actions(), [Action::Activate, outcome]);
    }
}

#[test]
fn after_a_restart_a_guard_probes_a_framework_whose_last_answer_it_never_saw() {
    for (answer, outcome) in
        [(Ending::Declined, Action::GuardPassed), (Ending::Accepted, Action::GuardTripped)]
    {
        let mut rig = Rig::new("good");
        rig.activate("starves", GUARD);
        rig.restart();
        assert!(rig.run(301, answer) > 0);
        assert_eq!(rig.actions(), [outcome]);
    }
}

#[test]
fn a_guard_whose_time_ran_out_in_an_outage_still_watches_the_cluster_that_returns() {
    for (guarded, outcome) in [("starves", Action::GuardTripped), ("fine", Action::GuardPassed)] {
        let mut rig = Rig::new("good");
        rig.activate(guarded, GUARD);
        rig.restart();
        rig.now += Duration::from_hours(1);
        rig.is_whole = false;
        rig.allocator.set_framework_active(rig.framework, false);
        rig.run(100, Ending::Accepted);
        assert_eq!(rig.actions(), []);

        rig.is_whole = true;
        rig.allocator.set_framework_active(rig.framework, true);
        rig.run(7, Ending::Accepted);
        assert_eq!(rig.actions(), [outcome]);
    }
}

#[test]
fn an_agent_that_stays_away_does_not_let_a_guarded_policy_starve_a_framework() {
    let mut rig = Rig::new("good");
    rig.activate("starves", GUARD);
    rig.restart();
    rig.is_whole = false;
    rig.run(7, Ending::Accepted);
    assert_eq!(rig.actions(), [Action::GuardTripped]);
}

#[test]
fn a_guard_does_not_pass_while_the_host_cannot_run_one_of_its_policies() {
    for (previous, guarded) in [("unlucky", "starves"), ("good", "unlucky")] {
        let mut rig = Rig::new(previous);
        rig.activate(guarded, GUARD);
        rig.run(400, Ending::Accepted);
        assert_eq!(rig.actions(), [Action::Activate]);
        let faults = rig.rollout.state().faults.iter();
        assert_eq!(Vec::from_iter(faults.map(|it| &it.policy.name)), ["unlucky"]);
    }
}

#[test]
fn a_guard_whose_previous_policy_faults_does_not_pass_and_says_why() {
    let mut rig = Rig::new("panics");
    rig.activate("starves", GUARD);
    rig.run(400, Ending::Accepted);
    assert_eq!(rig.actions(), [Action::Activate]);
    let why = rig.stored()["guard"]["cannot_compare"].to_string();
    assert!(why.contains("panics") && why.contains("no such label"), "{why}");

    // Neither a restart nor a time without rounds makes up for it.
    rig.restart();
    rig.allocator.set_framework_active(rig.framework, false);
    rig.run(400, Ending::Accepted);
    assert_eq!(rig.actions(), []);
    assert!(rig.rollout.next_timer().is_none_or(|at| at > rig.now));
}

#[test]
fn a_guard_that_can_compare_again_gives_a_stall_time_to_show() {
    for (guarded, outcome) in [("starves", Action::GuardTripped), ("fine", Action::GuardPassed)] {
        let mut rig = Rig::new("panics");
        rig.activate(guarded, GUARD);
        rig.run(2, Ending::Accepted);
        rig.now += Duration::from_hours(1);
        rig.rollout.loaded[0].module = policy("good").module;
        rig.run(10, Ending::Accepted);
        assert_eq!(rig.actions(), [Action::Activate, outcome]);
    }
}

#[test]
fn a_guard_does_not_pass_before_its_comparisons_are_back() {
    let mut rig = Rig::new("panics");
    rig.activate("starves", GUARD);
    rig.plan();
    rig.allocator.set_framework_active(rig.framework, false);
    rig.now += Duration::from_hours(1);
    rig.plan();
    assert_eq!(rig.actions(), [Action::Activate]);
    assert!(rig.rollout.next_timer().is_none_or(|at| at > rig.now));
}

#[test]
fn a_guard_whose_comparisons_are_too_slow_to_show_a_stall_does_not_pass() {
    let mut rig = Rig::new("good");
    let [lasts, stall_after] = [60, 30].map(Duration::from_secs);
    rig.activate("starves", Some(GuardTerms { lasts, stall_after, ..GuardTerms::default() }));
    let mut waiting = std::collections::VecDeque::new();
    for second in 1..=120 {
        rig.plan();
        waiting.extend(rig.rollout.take_comparisons());
        if let Some(comparison) = waiting.pop_front_if(|_| second % 15 == 0) {
            rig.rollout.finish_comparison(comparison.run(), rig.now);
        }
    }
    assert_eq!(rig.actions(), [Action::Activate]);
    assert!(rig.stored()["guard"]["cannot_compare"].to_string().contains("too slow"));
}

#[test]
fn a_guard_goes_on_over_new_settings_even_in_its_last_second() {
    for (again, seconds) in [(tuned("starves"), 299), (policy("starves"), 1)] {
        let mut rig = Rig::new("good");
        rig.activate("starves", GUARD);
        rig.now += Duration::from_secs(seconds);
        rig.rollout.activate(again, None, rig.now).unwrap();
        rig.run(10, Ending::Accepted);
        assert_eq!(rig.actions(), [Action::Activate, Action::Activate, Action::GuardTripped]);
        assert_eq!(rig.deciding(), "good");
    }
}

#[test]
fn the_history_says_when_another_policy_ends_a_guard() {
    let mut rig = Rig::new("good");
    rig.activate("starves", GUARD);
    rig.activate("other", None);
    let entry = rig.rollout.take_unsaved().1.pop().unwrap();
    assert_eq!(entry.detail.as_deref(), Some("ends the guard over starves, which had not passed"));
}

#[test]
fn a_policy_whose_guard_an_operator_ends_is_returned_to() {
    let mut rig = Rig::new("panics");
    rig.activate("fine", GUARD);
    rig.rollout.activate_unguarded(policy("fine"), rig.now).unwrap();
    rig.activate("other", None);
    for expected in ["fine", "panics"] {
        rig.rollout.rollback(rig.now).unwrap();
        assert_eq!(rig.deciding(), expected);
    }
}
