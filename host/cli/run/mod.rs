//! `proffer run`: a framework with one task, or several copies of it.

mod follower;
mod job;
mod waiting;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use proffer_allocator::{GANG_LABEL, GPU_MODEL, GPU_SHARING};
use proffer_input::values::Numbers;
use proffer_master::DETACHED_LABEL;
use proffer_mesos::scheduler::{OfferConstraints, call};
use proffer_mesos::v1::framework_info::{Capability, capability};
use proffer_mesos::{duration, scalar, text, v1};

use crate::connect;

/// How long the task runs on if this command is killed, or cannot reach the master.
const FAILOVER_TIMEOUT: Duration = Duration::from_secs(60);
/// The master removes a detached framework when its tasks have ended, so this is never reached.
const DETACHED_TIMEOUT: Duration = Duration::from_hours(50 * 365 * 24);

#[derive(clap::Args)]
pub struct Args {
    /// How many cpus the task needs
    #[arg(long, value_name = "N", default_value_t = 0.1, value_parser = amount)]
    cpus: f64,
    /// How much memory it may use, in MB or as in 4G
    #[arg(long, value_name = "MB", default_value_t = 256.0, value_parser = megabytes)]
    mem: f64,
    /// How much its sandbox may hold, likewise [default: no limit]
    #[arg(long, value_name = "MB", default_value_t = 0.0, hide_default_value = true, value_parser = megabytes)]
    disk: f64,
    /// How many GPUs it needs, or what part of one
    #[arg(long, value_name = "N", default_value_t = 0.0, value_parser = gpus)]
    gpus: f64,
    /// The kinds of GPU that will do, as in agents' attribute gpu_model [default: any]
    #[arg(long, value_name = "MODEL", value_delimiter = ',', requires = "gpus")]
    gpu_model: Vec<String>,
    /// The role to run it in
    #[arg(long, default_value = "*")]
    role: String,
    /// The name of the task and of its framework
    #[arg(long, default_value = "proffer-run")]
    name: String,
    /// A label of its framework, for policies to read
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<String>,
    /// How many copies to run. Each has its number, from 0, in PROFFER_TASK_INDEX
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1000))]
    count: u16,
    /// Start no copy until there is room for all
    #[arg(long)]
    together: bool,
    /// Once every copy runs, print the framework's id and leave them running
    #[arg(long)]
    detach: bool,
    /// The user to run it as. Without a credential, only root may name another [default: you]
    #[arg(long)]
    user: Option<String>,
    /// A variable of its environment
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A file for the agent to fetch into its sandbox, and to unpack if it is an archive
    #[arg(long, value_parser = uri)]
    uri: Vec<String>,
    /// Kill it at once if it runs for longer than this
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    timeout: Option<Duration>,
    /// Run it from this image, such as debian:12. Without a command, the image's own runs
    #[arg(long)]
    image: Option<String>,
    /// Ask the registry even if the agent has an image of that name
    #[arg(long, requires = "image")]
    pull: bool,
    /// A shell command that is run beside it every 2 s. Three failures in a row kill it, but none counts
    /// in the first 10 s until one has passed
    #[arg(long, value_name = "COMMAND")]
    health_check: Option<String>,
    /// A program and its arguments, or one argument that is a shell script
    #[arg(required_unless_present = "image", trailing_var_arg = true)]
    command: Vec<String>,
    #[command(flatten)]
    connect: connect::Args,
}

fn amount(typed: &str) -> anyhow::Result<f64> {
    let number: f64 = typed.parse().context("write a number, such as 0.5")?;
    let is_valid = number == 0.0 || (0.001..=text::MAX_SCALAR).contains(&number);
    ensure!(is_valid, "it must be 0, or from 0.001 to {}", text::MAX_SCALAR);
    Ok(number)
}

fn megabytes(typed: &str) -> anyhow::Result<f64> {
    if typed.parse::<f64>().is_ok() {
        return amount(typed);
    }
    amount(&Numbers::DecimalPoint.megabytes(typed, 1.0)?.to_string())
}

fn uri(typed: &str) -> anyhow::Result<String> {
    ensure!(
        typed.starts_with('/') || typed.contains(":/"),
        "the agent fetches it, so give a URL or an absolute path on the agent's machine"
    );
    Ok(typed.into())
}

fn gpus(typed: &str) -> anyhow::Result<f64> {
    let gpus = amount(typed)?;
    ensure!(gpus < 1.0 || gpus.fract() == 0.0, "write a whole number, or a part of one GPU");
    Ok(gpus)
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (client, mut framework, task) =
            (self.connect.client()?, self.framework()?, self.task()?);
        let amounts = task.resources.iter().filter_map(|it| Some((&*it.name, it.scalar?.value)));
        framework.declare_minimum(amounts);
        let terms = call::Subscribe { offer_constraints: self.constraints(), ..framework.into() };
        connect::block_on(job::run(client, terms, task, self.count.into(), self.detach))
    }

    fn constraints(&self) -> Option<OfferConstraints> {
        let sharing = Vec::from_iter((self.gpus.fract() > 0.0).then_some((GPU_SHARING, "true")));
        let models = self.gpu_model.iter().map(|it| [&sharing[..], &[(GPU_MODEL, it)]].concat());
        let any = self.gpu_model.is_empty().then(|| sharing.clone());
        OfferConstraints::any_of(&self.role, models.chain(any))
    }

    fn framework(&self) -> anyhow::Result<v1::FrameworkInfo> {
        use capability::Type::*;
        let own = nix::unistd::User::from_uid(nix::unistd::getuid())?.map(|user| user.name);
        let gpus = (self.gpus > 0.0).then_some(GpuResources);
        let capabilities =
            [MultiRole, PartitionAware, ReservationRefinement].into_iter().chain(gpus);
        let label = |typed: &String| {
            let (key, value) = typed.split_once('=').context("write --label as KEY=VALUE")?;
            Ok(v1::Label { key: key.into(), value: Some(value.into()) })
        };
        let mut labels = self.label.iter().map(label).collect::<anyhow::Result<Vec<_>>>()?;
        labels.extend(self.detach.then(|| v1::Label { key: DETACHED_LABEL.into(), value: None }));
        ensure!(
            !self.together || self.gpus.fract() == 0.0,
            "copies that start together need whole GPUs: round --gpus up, or leave out --together"
        );
        let gang = v1::Label { key: GANG_LABEL.into(), value: Some(self.count.to_string()) };
        labels.extend(self.together.then_some(gang));
        let failover_timeout = if self.detach { DETACHED_TIMEOUT } else { FAILOVER_TIMEOUT };
        Ok(v1::FrameworkInfo {
            labels: (!labels.is_empty()).then_some(v1::Labels { labels }),
            name: self.name.clone(),
            user: self.user.clone().or(own).unwrap_or_default(),
            roles: vec![self.role.clone()],
            checkpoint: Some(true),
            failover_timeout: Some(failover_timeout.as_secs_f64()),
            capabilities: capabilities.map(|it| Capability { r#type: Some(it.into()) }).collect(),
            ..Default::default()
        })
    }

    /// Has no id or agent yet, and its resources are only amounts.
    fn task(&self) -> anyhow::Result<v1::TaskInfo> {
        let amounts =
            [("cpus", self.cpus), ("mem", self.mem), ("disk", self.disk), ("gpus", self.gpus)];
        let needed = amounts.into_iter().filter(|(_, amount)| *amount > 0.0);
        let resources: Vec<_> = needed.map(|(name, amount)| scalar(name, amount)).collect();
        ensure!(!resources.is_empty(), "a task needs some --cpus or --mem");
        let variable = |typed: &String| {
            let (name, value) = typed.split_once('=').context("write --env as NAME=VALUE")?;
            let (name, value) = (name.to_owned(), Some(value.to_owned()));
            Ok(v1::environment::Variable { name, value, ..Default::default() })
        };
        let variables = self.env.iter().map(variable).collect::<anyhow::Result<_>>()?;
        let uri = |uri: &String| v1::command_info::Uri { value: uri.clone(), ..Default::default() };
        let words = |start: &[&str]| {
            start.iter().map(ToString::to_string).chain(self.command.clone()).collect()
        };
        let (value, arguments) = match &self.command[..] {
            [] => (None, Vec::new()),
            // An image need not have a shell.
            [program, _, ..] if self.image.is_some() => (Some(program.clone()), words(&[])),
            [path] if self.image.is_some() && path.starts_with('/') && !path.contains(' ') => {
                (Some(path.clone()), words(&[]))
            }
            [_] => (Some("/bin/sh".into()), words(&["sh", "-c"])),
            // Even a program goes through the shell, so that one that is missing gives 127.
            _ => (Some("/bin/sh".into()), words(&["sh", "-c", r#"exec "$@""#, "sh"])),
        };
        let command = v1::CommandInfo {
            shell: Some(false),
            value,
            arguments,
            environment: Some(v1::Environment { variables }),
            uris: self.uri.iter().map(uri).collect(),
            user: None,
        };
        Ok(v1::TaskInfo {
            name: self.name.clone(),
            resources,
            command: Some(command),
            container: self.image.clone().map(|name| container(name, self.pull)),
            health_check: self.health_check.clone().map(health_check),
            max_completion_time: self.timeout.map(Into::into),
            ..Default::default()
        })
    }
}

fn container(name: String, must_pull: bool) -> v1::ContainerInfo {
    let docker = Some(v1::image::Docker { name, ..Default::default() });
    let image =
        v1::Image { r#type: v1::image::Type::Docker.into(), docker, cached: Some(!must_pull) };
    v1::ContainerInfo {
        r#type: v1::container_info::Type::Mesos.into(),
        mesos: Some(v1::container_info::MesosInfo { image: Some(image) }),
        ..Default::default()
    }
}

fn health_check(script: String) -> v1::HealthCheck {
    v1::HealthCheck {
        r#type: Some(v1::health_check::Type::Command.into()),
        command: Some(v1::CommandInfo { value: Some(script), ..Default::default() }),
        delay_seconds: Some(0.0),
        interval_seconds: Some(2.0),
        ..Default::default()
    }
}

/// Tells the user something, apart from the task's own output.
fn note(message: impl std::fmt::Display) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "proffer: {}", crate::output::text(&message.to_string()));
}
