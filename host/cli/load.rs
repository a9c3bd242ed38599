//! `proffer load`: simulated agents and frameworks against an empty master on loopback.

use std::net::SocketAddr;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use proffer_bench::Size;
use proffer_bench::load::{Load, Spread};
use proffer_mesos::duration;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// An empty master on loopback
    #[arg(long, env = "PROFFER_MASTER", default_value = "127.0.0.1:5050", value_name = "IP:PORT")]
    master: SocketAddr,
    /// How many agents to simulate
    #[arg(long, default_value_t = 5_000, value_name = "N")]
    agents: usize,
    /// How many frameworks to simulate
    #[arg(long, default_value_t = 200, value_name = "M")]
    frameworks: usize,
    /// How many tasks should end each second
    #[arg(long, default_value_t = 5_000.0, value_name = "N")]
    rate: f64,
    /// How long to measure, up to an hour
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = duration::parse)]
    duration: Duration,
    /// Also read /state, with this pause in between
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    poll_state: Option<Duration>,
    /// Also swap between `spread` and `drf`, with this pause in between. One of them stays active
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    swap_every: Option<Duration>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    // Each agent has a connection of its own.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    let Args { master, agents, frameworks, rate, duration, poll_state, swap_every, json } = args;
    let size = Size { agents, frameworks };
    let user = proffer_access::LocalUser::current().name();
    let outcome = Load { master, user, size, rate, duration, poll_state, swap_every }.run().await?;
    if json {
        return output::json(&outcome);
    }
    output::line(format!(
        "{} tasks launched and finished, {:.0} a second",
        outcome.tasks, outcome.tasks_per_second
    ));
    let spreads = [
        ("freed to offered", outcome.reoffer_ms),
        ("/state", outcome.state_ms),
        ("swap", outcome.swap_ms),
    ];
    let row = |(name, Spread { count, median, p99, max }): (&str, Spread)| {
        let [median, p99, max] = [median, p99, max].map(|time| format!("{time:.1} ms"));
        [name.into(), count.to_string(), median, p99, max]
    };
    output::table(
        &["", "COUNT", "MEDIAN", "99TH", "LONGEST"],
        spreads.into_iter().filter(|it| it.1.count > 0).map(row),
    );
    Ok(())
}
