//! Health checks and checks. The supervisor runs them, so they go on while the agent is away.

use std::collections::BTreeMap;
use std::future::Future;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use proffer_mesos::v1::{self, check_info, health_check, network_info::Protocol};
use reqwest::redirect::Policy;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, sleep, timeout};

use super::children::Launcher;
use super::spec::{command_line, variables};
use crate::state::{Checked, Health};

/// Mesos allows an interval of zero, with which a check would take a whole cpu.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

/// Longer than any task runs, and short enough to add to a time.
const FOREVER: Duration = Duration::from_hours(100 * 365 * 24);

const MAX_REDIRECTS: usize = 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Check {
    probe: Probe,
    delay: Duration,
    interval: Duration,
    timeout: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct HealthCheck {
    check: Check,
    /// Failures do not count for this long after the start, unless there has been a success.
    grace: Duration,
    failures_to_kill: u32,
    /// The HTTP statuses that pass, if not those from 200 to 399.
    statuses: Vec<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Probe {
    Command { program: String, arguments: Vec<String>, environment: BTreeMap<String, String> },
    Http(String),
    Tcp(SocketAddr),
}

/// What the supervisor is told.
pub enum Finding {
    Health { health: Health, must_kill: bool },
    Checked(Checked),
}

fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(FOREVER).min(FOREVER)
}

/// A forwarded port accepts any connection, so a probe goes to the port behind it.
fn loopback(protocol: Protocol, port: u32, forwarded: &[(SocketAddr, u16)]) -> SocketAddr {
    let behind = forwarded.iter().find(|(outer, _)| u32::from(outer.port()) == port);
    let ip: IpAddr = match protocol {
        Protocol::IPv4 => Ipv4Addr::LOCALHOST.into(),
        Protocol::IPv6 => Ipv6Addr::LOCALHOST.into(),
    };
    SocketAddr::new(ip, behind.map_or(port as u16, |it| it.1))
}

impl Probe {
    fn command(command: &v1::CommandInfo) -> Self {
        let (program, arguments) = command_line(command);
        Probe::Command { program, arguments, environment: variables(command).collect() }
    }
}

impl Check {
    fn timed(probe: Probe, [delay, interval, timeout]: [f64; 3]) -> Self {
        // For Mesos, a timeout of zero is none.
        let timeout = if timeout == 0.0 { FOREVER } else { seconds(timeout) };
        Check {
            probe,
            delay: seconds(delay),
            interval: seconds(interval).max(SHORTEST_INTERVAL),
            timeout,
        }
    }

    pub fn new(info: &v1::CheckInfo, forwarded: &[(SocketAddr, u16)]) -> Option<Self> {
        let probe = match info.r#type() {
            check_info::Type::Command => Probe::command(&info.command.as_ref()?.command),
            check_info::Type::Http => {
                let http = info.http.as_ref()?;
                Probe::Http(format!(
                    "http://{}{}",
                    loopback(Protocol::IPv4, http.port, forwarded),
                    http.path()
                ))
            }
            _ => Probe::Tcp(loopback(Protocol::IPv4, info.tcp?.port, forwarded)),
        };
        Some(Check::timed(
            probe,
            [info.delay_seconds(), info.interval_seconds(), info.timeout_seconds()],
        ))
    }

    pub async fn run(self, launcher: Launcher, findings: UnboundedSender<Finding>) {
        sleep(self.delay).await;
        let mut last = None;
        loop {
            let checked = Checked { result: self.probe_once(&launcher).await.ok() };
            if last.replace(checked) != Some(checked) {
                let _ = findings.send(Finding::Checked(checked));
            }
            sleep(self.interval).await;
        }
    }

    /// An exit code, an HTTP status or whether a connection was made, or else why there is none.
    async fn probe_once(&self, launcher: &Launcher) -> Result<i32, String> {
        let probe = async {
            match &self.probe {
                Probe::Command { program, arguments, environment } => {
                    let exit = launcher.run_check(program, arguments, environment).await?;
                    let signal = exit.signal().unwrap_or_default();
                    exit.code().ok_or(format!("its command was ended by signal {signal}"))
                }
                Probe::Http(url) => get(url).await.map_err(|error| {
                    let cause =
                        std::iter::successors(Some(&error as &dyn std::error::Error), |it| {
                            it.source()
                        });
                    format!("{url}: {}", cause.last().unwrap_or(&error))
                }),
                Probe::Tcp(address) => Ok(TcpStream::connect(address).await.is_ok().into()),
            }
        };
        within(self.timeout, probe).await
    }
}

async fn within(
    limit: Duration,
    probe: impl Future<Output = Result<i32, String>>,
) -> Result<i32, String> {
    let late = |_| format!("it timed out after {}", proffer_mesos::duration::format(limit));
    timeout(limit, probe).await.map_err(late)?
}

/// As Mesos does, it trusts any certificate. It follows redirects only on the same host.
async fn get(url: &str) -> reqwest::Result<i32> {
    proffer_client::install_crypto();
    let redirects = Policy::custom(|attempt| match attempt.previous() {
        earlier if earlier.len() > MAX_REDIRECTS => attempt.error("too many redirects"),
        [first, ..] if first.host() == attempt.url().host() => attempt.follow(),
        _ => attempt.stop(),
    });
    let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true);
    Ok(client.redirect(redirects).build()?.get(url).send().await?.status().as_u16().into())
}

impl HealthCheck {
    pub fn new(info: &v1::HealthCheck, forwarded: &[(SocketAddr, u16)]) -> Option<Self> {
        let probe = match info.r#type() {
            health_check::Type::Command => Probe::command(info.command.as_ref()?),
            health_check::Type::Http => {
                let http = info.http.as_ref()?;
                let scheme = if http.scheme() == "https" { "https" } else { "http" };
                Probe::Http(format!(
                    "{scheme}://{}{}",
                    loopback(http.protocol(), http.port, forwarded),
                    http.path()
                ))
            }
            _ => Probe::Tcp(loopback(info.tcp?.protocol(), info.tcp?.port, forwarded)),
        };
        let times = [info.delay_seconds(), info.interval_seconds(), info.timeout_seconds()];
        Some(HealthCheck {
            check: Check::timed(probe, times),
            grace: seconds(info.grace_period_seconds()),
            failures_to_kill: info.consecutive_failures(),
            statuses: info.http.iter().flat_map(|http| &http.statuses).copied().collect(),
        })
    }

    /// Tells of each failure that counts, and of the first success after one or after the start.
    pub async fn run(self, launcher: Launcher, findings: UnboundedSender<Finding>) {
        let mut grace_ends = Some(Instant::now() + self.grace);
        let (mut number, mut failures) = (0, 0u32);
        sleep(self.check.delay).await;
        loop {
            let problem =
                self.check.probe_once(&launcher).await.and_then(|it| self.judge(it)).err();
            let is_news = match problem {
                None => std::mem::take(&mut failures) > 0 || grace_ends.is_some(),
                Some(_) => grace_ends.is_none_or(|end| Instant::now() > end),
            };
            if is_news {
                (number, grace_ends) = (number + 1, None);
                failures = failures.saturating_add(problem.is_some().into());
                let must_kill = problem.is_some() && failures >= self.failures_to_kill;
                let _ = findings
                    .send(Finding::Health { health: Health { number, problem }, must_kill });
            }
            sleep(self.check.interval).await;
        }
    }

    fn judge(&self, result: i32) -> Result<(), String> {
        let passes_http = match &self.statuses[..] {
            [] => (200..400).contains(&result),
            statuses => statuses.contains(&result.cast_unsigned()),
        };
        match &self.check.probe {
            Probe::Command { .. } if result != 0 => {
                Err(format!("its command exited with status {result}"))
            }
            Probe::Http(url) if !passes_http => Err(format!("{url} answered {result}")),
            Probe::Tcp(address) if result == 0 => {
                Err(format!("nothing accepts connections at {address}"))
            }
            _ => Ok(()),
        }
    }
}
