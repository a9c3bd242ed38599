//! A master and its policies in one thread, on a virtual clock, with a way to speak for its peers.
//!
//! The simulator, `policy test`, `policy bench` and the tests of the master all drive it. It makes the
//! calls that the server makes, but plans each round inline, so the same steps give the same result.

mod peers;
mod rounds;
pub mod script;

use std::collections::VecDeque;
use std::time::Duration;

pub use peers::{Agent, Framework, STREAM_ID};
use proffer_master::{Config, Connection, Master, Output, Record, Time};
use proffer_rollout::{FinishedRound, LoadedPolicy, Rollout};

/// Connections below this are left for a driver to number as it likes.
const FIRST_CONNECTION: u64 = 1 << 32;

/// A cluster without processes or sockets. Messages take no time.
pub struct Harness {
    /// The real state machine.
    pub master: Master,
    /// Its policies.
    pub rollout: Rollout,
    /// The time that each call is made at. It must not go back.
    pub now: Time,
    /// How long the next plan takes to reach the master. With zero, nothing can come between.
    pub plan_delay: Duration,
    /// The plan that is on its way, and when it arrives.
    in_flight: Option<(Time, FinishedRound)>,
    connections: u64,
    /// Outputs that were passed over in the search for an answer.
    held: VecDeque<Output>,
}

impl Harness {
    /// An empty cluster at time zero. With no fallback, whatever is offered is this policy's doing.
    pub fn new(config: Config, policy: LoadedPolicy) -> Self {
        Self::resume(config, Rollout::new(policy, None), Vec::new(), Time::ZERO)
    }

    /// A master that starts from what another has stored.
    pub fn resume(config: Config, rollout: Rollout, stored: Vec<Record>, now: Time) -> Self {
        Self {
            master: Master::new(config, stored, now),
            rollout,
            now,
            plan_delay: Duration::ZERO,
            in_flight: None,
            connections: FIRST_CONNECTION,
            held: VecDeque::new(),
        }
    }

    /// Replaces the master with one that has only `stored` to go on.
    pub fn restart(&mut self, config: Config, rollout: Rollout, stored: Vec<Record>) {
        *self = Self {
            connections: self.connections,
            ..Self::resume(config, rollout, stored, self.now)
        };
    }

    /// A master's settings without heartbeats or pings, for peers that never fail.
    pub fn quiet_config() -> Config {
        Config { heartbeat_interval: None, agent_ping_timeout: None, ..Config::default() }
    }

    /// A connection that has not been used.
    pub fn connect(&mut self) -> Connection {
        self.connections += 1;
        Connection(self.connections)
    }

    /// The next thing that the master has said or stored.
    pub fn poll_output(&mut self) -> Option<Output> {
        self.held.pop_front().or_else(|| self.master.poll_output())
    }
}
