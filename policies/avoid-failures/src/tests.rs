use proffer_sdk::testing::*;

use super::*;

type Streaks = BTreeMap<String, Streak>;

/// Plays one round at each time, and says whether the last offered the agent.
fn is_offered_after(rounds: &[(f64, AgentBuilder)]) -> bool {
    let (mut state, mut is_offered) = (Streaks::new(), true);
    for (now, agent) in rounds {
        let cluster =
            Cluster::new().now(*now).state(&state).agent(agent.clone()).framework(framework("f"));
        let policy = AvoidFailures::default();
        is_offered = cluster.filter(&policy, offer("a", "f")).is_offer();
        state = cluster.next_state(&policy, []);
    }
    is_offered
}

fn failed(now: f64, seconds_ago: f64) -> (f64, AgentBuilder) {
    (now, agent("a", "cpus:1").since_failure(seconds_ago))
}

#[test]
fn three_failures_in_a_row_count_however_many_rounds_see_each() {
    assert!(!is_offered_after(&[failed(1.0, 0.0), failed(2.0, 0.0), failed(3.0, 0.0)]));
    assert!(is_offered_after(&[
        failed(1.1, 0.0),
        failed(2.3, 1.2),
        failed(3.7, 2.6),
        failed(4.0, 0.0)
    ]));
}

#[test]
fn a_success_or_a_quiet_time_clears_the_record() {
    let succeeded = (3.0, failed(3.0, 1.0).1.since_release(0.0));
    for between in [succeeded, failed(700.0, 698.0)] {
        let later = failed(between.0 + 1.0, 0.0);
        assert!(is_offered_after(&[failed(1.0, 0.0), failed(2.0, 0.0), between, later]));
    }
}
