//! Rounds that are slow, cancelled, or the first after a change.

use proffer_allocator::guest::Ranked;
use proffer_sdk::abi::Span;

use super::*;

/// Passes every offer, and claims to have used this much fuel.
struct Burns(u64, Native<Passes>);

struct Burning<'a>(u64, Box<dyn Guest + 'a>);

impl Module for Burns {
    fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
        Ok(vec![self.1.instantiate()?.remove(0).wrap(|guest| Burning(self.0, guest))])
    }
}

impl Guest for Burning<'_> {
    fn claim(&mut self, bytes: usize) -> Result<u32, Fault> {
        self.1.claim(bytes)
    }

    fn memory(&mut self) -> &mut [u8] {
        self.1.memory()
    }

    fn begin(
        &mut self,
        round: u32,
        records: usize,
        host: std::rc::Rc<dyn Host>,
    ) -> Result<u32, Fault> {
        self.1.begin(round, records, host)
    }

    fn remember(&mut self, plan: u32, items: u32) -> Result<(), Fault> {
        self.1.remember(plan, items)
    }

    fn allow_reading(&mut self, _: u64) {}

    fn rank(&mut self, what: Ranked, list: Span, ranks: u32) -> Result<(), Fault> {
        self.1.rank(what, list, ranks)
    }

    fn filter(&mut self, offers: Span, verdict: u32) -> Result<u32, Fault> {
        self.1.filter(offers, verdict)
    }

    fn fuel_used(&self) -> u64 {
        self.0
    }
}

fn burning(fuel: u64) -> LoadedPolicy {
    LoadedPolicy { module: Arc::new(Burns(fuel, Native(Passes(true)))), ..policy("burns") }
}

fn start(rig: &mut Rig) -> RoundJob {
    rig.rollout.begin(RoundInput::full(&rig.allocator, rig.now, 0)).unwrap()
}

fn change(rig: &mut Rig, to: LoadedPolicy) {
    let now = rig.now;
    rig.rollout.change(&Operator::default(), |it| it.activate(to, None, now)).unwrap();
}

#[test]
fn a_slow_policy_keeps_its_plans_until_its_third_slow_round_ejects_it() {
    let mut rig = Rig::new("good");
    change(&mut rig, burning(1_000_001_000));
    assert_eq!((rig.run(5, Ending::Accepted), rig.rollout.totals().faults), (5, 0));

    change(&mut rig, burning(1_000_001_001));
    assert_eq!((rig.run(2, Ending::Accepted), rig.deciding()), (2, "burns"));
    assert!(rig.rollout.conclude_change().is_ok());
    assert_eq!((rig.run(1, Ending::Accepted), rig.deciding()), (1, "good"));
    assert!(rig.rollout.state().faults.iter().all(|fault| fault.kind == "slow"));
}

#[test]
fn a_change_cancels_the_round_in_flight_whether_or_not_it_has_been_planned() {
    let mut rig = Rig::new("good");
    let planned = start(&mut rig).run();
    rig.activate("other", None);
    assert_eq!(rig.finish(planned), []);

    let waiting = start(&mut rig);
    rig.rollout.rollback(rig.now).unwrap();
    assert_eq!(rig.finish(waiting.run()), []);
    assert_eq!((rig.rollout.totals().faults, rig.rollout.alarm(), rig.plan().len()), (0, false, 1));
}

#[test]
fn a_shadow_a_look_at_the_store_or_an_experiments_turn_cancels_nothing() {
    let mut rig = Rig::new("good");
    let [period, washout] = [2, 1].map(Duration::from_secs);
    rig.rollout
        .start_experiment(["a", "b"].map(policy), ExperimentTerms::new(period, washout), 7, rig.now)
        .unwrap();
    let (job, first) = (start(&mut rig), rig.deciding().to_owned());
    rig.rollout.start_shadow(policy("other"), rig.now);
    rig.rollout.take_unsaved();
    for _ in 0..3 {
        rig.rollout.advance(&rig.allocator, true, &rig.counters, rig.now);
        rig.now += washout;
    }
    assert_ne!(rig.deciding(), first);
    assert_eq!(rig.finish(job.run()).len(), 1);
}

#[test]
fn a_change_whose_first_round_fails_is_taken_back_unless_nobody_waits_for_that() {
    let mut rig = Rig::new("good");
    change(&mut rig, policy("panics"));
    assert_eq!((rig.run(1, Ending::Accepted), rig.rollout.awaits_proof()), (1, false));
    let refusal = rig.rollout.conclude_change().unwrap_err().to_string();
    assert!(
        refusal.starts_with("panics failed its first round, and good still decides"),
        "{refusal}"
    );
    assert_eq!(rig.actions(), []);

    change(&mut rig, policy("panics"));
    rig.rollout.conclude_change().unwrap();
    assert_eq!((rig.run(1, Ending::Accepted), rig.deciding()), (1, "panics"));
}

#[test]
fn a_fallback_or_a_shadow_that_is_still_being_compiled_is_passed_over() {
    struct Compiling;

    impl Module for Compiling {
        fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
            panic!("a round waited for the compiler")
        }

        fn prepare(&self) -> bool {
            false
        }
    }

    let compiling = |name| LoadedPolicy { module: Arc::new(Compiling), ..policy(name) };
    let mut rig = Rig::new("good");
    rig.rollout.start_shadow(compiling("shadow"), rig.now);
    assert_eq!(rig.run(2, Ending::Accepted), 2);
    assert_eq!(rig.rollout.state().shadow.as_ref().unwrap().rounds_skipped, 2);
    rig.rollout.activate(compiling("previous"), None, rig.now).unwrap();
    rig.activate("loops", None);
    assert_eq!((rig.run(1, Ending::Accepted), rig.rollout.totals().faults), (1, 1));
}
