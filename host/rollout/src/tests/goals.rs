//! Guards and experiments that go by an operator's goal.

use super::*;

fn goal(text: &str) -> Result<LiveGoal, String> {
    LiveGoal::try_from(text.to_owned()).map_err(|error| error.to_string())
}

#[test]
fn a_goal_that_cannot_be_measured_is_refused_with_the_nearest_that_can() {
    let nearest = goal("prod.wait_seconds").unwrap_err();
    assert!(nearest.contains("The nearest that it can is prod.offer_wait_seconds"), "{nearest}");
    assert!(goal("prod.cost").unwrap_err().contains("only for the whole cluster"));
    assert!(Threshold::try_from("utilisation".to_owned()).is_err());
    let rig = Rig::new("good");
    let check = |text| goal(text).unwrap().check(&rig.allocator).is_ok();
    let goals = ["job.utilisation", "jbo.utilisation", "role:later.utilisation", "skew", "cost"];
    assert_eq!(goals.map(check), [true, false, true, false, false]);
}

#[test]
fn a_guard_trips_when_its_goal_is_missed_and_not_otherwise() {
    for (threshold, deciding) in [("job.utilisation>0.5", "good"), ("job.utilisation<0.5", "new")] {
        let mut rig = Rig::new("good");
        let goal = Some(threshold.to_owned().try_into().unwrap());
        rig.activate("new", GUARD.map(|terms| GuardTerms { goal, ..terms }));
        rig.run(10, Ending::Declined);
        assert_eq!(rig.deciding(), deciding, "{threshold}");
    }
}

fn experiment(arms: [&str; 2], change: impl FnOnce(&mut ExperimentTerms)) -> Experiment {
    let mut rig = Rig::new("good");
    let mut terms = ExperimentTerms::new(Duration::from_secs(10), Duration::from_secs(2));
    change(&mut terms);
    rig.rollout.start_experiment(arms.map(policy), terms, 7, rig.now).unwrap();
    for second in 0..1000 {
        // Launches follow offers, with some noise.
        let offers = rig.run(1, Ending::Accepted) as u64;
        rig.counters.tasks_launched += 100 * offers + second % 7;
    }
    assert_eq!((rig.deciding(), rig.rollout.state().experiment.is_none()), ("good", true));
    rig.rollout.state().ended_experiment.clone().unwrap()
}

#[test]
fn an_experiment_ends_once_its_goal_is_decided_or_its_time_is_up() {
    for (text, winner) in [("launches_per_minute", Arm::B), ("min:launches_per_minute", Arm::A)] {
        let ended = experiment(["starves", "fine"], |terms| {
            (terms.goal, terms.until_decided) = (goal(text).ok(), true);
        });
        assert_eq!(ended.results().winner, Some(winner));
        assert!(ended.results().pairs < 6);
    }
    let ended = experiment(["a", "b"], |terms| terms.duration = Some(Duration::from_secs(200)));
    assert_eq!((ended.results().winner, ended.results().pairs), (None, 10));
}
