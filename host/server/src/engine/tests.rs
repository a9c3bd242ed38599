use std::sync::Mutex;
use std::sync::mpsc::Receiver;

use proffer_allocator::guest::{Fault, Link, Module};
use proffer_allocator::native::Native;
use proffer_master::Config;
use proffer_rollout::{LoadedPolicy, Operator, PolicyId};

use super::*;
use crate::store::Store;

struct Drf;

impl proffer_sdk::Policy for Drf {}

/// Says when its round has begun, and goes no further until `gate` closes.
struct Stuck {
    entered: mpsc::UnboundedSender<()>,
    gate: Mutex<Receiver<()>>,
}

impl Module for Stuck {
    fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
        self.entered.send(()).unwrap();
        self.gate.lock().unwrap().recv().unwrap_err();
        Err(Fault::Failed("too late to count".into()))
    }
}

#[tokio::test]
async fn calls_are_answered_and_a_policy_is_rolled_back_while_its_round_is_stuck() {
    let named = |name: &str, module: Arc<dyn Module>| LoadedPolicy {
        id: PolicyId { name: name.into(), ..PolicyId::default() },
        module,
    };
    let clock = Clock::start();
    let master = Master::new(Config::default(), Vec::new(), clock.now());
    let rollout = Rollout::new(named("drf", Arc::new(Native(Drf))), None);
    let (journal, _writer) = Journal::start(Store::in_memory().unwrap());
    let (engine, worker) =
        Engine::start((master, rollout), clock, journal.clone(), Lease::forever(), None, 0, |_| ())
            .unwrap();

    let ((entered, mut has_entered), (gate, closed)) =
        (mpsc::unbounded_channel(), std::sync::mpsc::channel());
    let stuck = named("stuck", Arc::new(Stuck { entered, gate: closed.into() }));
    let activate = engine.with_rollout(|rollout, _, now| {
        rollout.change(&Operator::default(), |it| it.activate(stuck, None, now)).map(drop)
    });
    activate.await.unwrap().unwrap();
    has_entered.recv().await.unwrap();

    engine.snapshot().await.unwrap();
    let roll_back = engine.with_rollout(|rollout, _, now| {
        rollout.change(&Operator::default(), |it| it.rollback(now)).unwrap();
        rollout.state().active.name.clone()
    });
    assert_eq!(roll_back.await.unwrap(), "drf");

    drop(gate);
    let proved = |it: &mut Rollout, _| (!it.awaits_proof()).then(|| it.totals().faults);
    assert_eq!(engine.wait_for(proved).await.unwrap(), 0, "a cancelled round is nobody's fault");
    worker.stop().await;
    journal.end();
}
