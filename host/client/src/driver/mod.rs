//! Schedulers and executors that outlast their connections, with the behaviour of Mesos's drivers.
//!
//! A driver has two threads. One talks to the master or the agent. The other hands you events, one at
//! a time and in order, so a slow answer of yours holds up no call and no heartbeat. Any thread may
//! make calls, and none of those waits for the network.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use proffer_client::driver::{Acknowledgements, SchedulerDriver, SchedulerEvent};
//! use proffer_client::{Client, Options};
//! use proffer_mesos::{scheduler::Call, v1::FrameworkInfo};
//!
//! let client = Client::new(Options::new("127.0.0.1:5050".parse()?))?;
//! let framework = FrameworkInfo { name: "browser".into(), ..Default::default() };
//! let driver = SchedulerDriver::default();
//! driver.start(client, framework.into(), Acknowledgements::Implicit, |driver, event| {
//!     if let SchedulerEvent::Offers(offers) = event {
//!         driver.send(Call::decline(offers.into_iter().map(|it| it.id), Duration::from_secs(5)));
//!     }
//!     Ok(())
//! });
//! driver.join();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod control;
mod executor;
mod executor_session;
mod launches;
mod scheduler;
mod scheduler_session;

pub use control::{Status, describe_panic};
pub use executor::{ExecutorDriver, ExecutorEvent};
pub use scheduler::{Acknowledgements, SchedulerDriver, SchedulerEvent};

/// A number of bytes, for a message.
fn mebibytes(bytes: usize) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

fn seconds_since_epoch() -> f64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
