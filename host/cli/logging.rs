//! Logs, which go to standard error.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::EnvFilter;

use crate::output::{JsonLog, LogFields};

#[derive(clap::Args)]
#[group(id = "logging")]
#[command(next_help_heading = "Logging")]
pub struct Args {
    /// What to log, such as `debug` or `info,proffer_master=debug`
    #[arg(long, global = true, env = "PROFFER_LOG", value_name = "FILTER", value_parser = filter)]
    log: Option<String>,
    /// How to write each line of the log
    #[arg(long, global = true, env = "PROFFER_LOG_FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Args {
    /// A master or agent tells what it does; any other command only what goes wrong.
    pub fn start(&self, is_daemon: bool) {
        let default = if is_daemon { "info" } else { "warn" };
        // These libraries report each attempt, and their callers report the outcome.
        let default = &format!("{default},zookeeper_client=error,libcgroups=error");
        let logs = tracing_subscriber::fmt()
            .with_env_filter(self.log.as_deref().unwrap_or(default))
            .with_writer(stderr)
            // It would panic if standard error were a full file, or a terminal that has hung up.
            .log_internal_errors(false);
        match self.log_format {
            Format::Text => logs.with_ansi(stderr().is_terminal()).fmt_fields(LogFields).init(),
            Format::Json => logs.json().with_writer(|| JsonLog).init(),
        }
    }
}

fn filter(text: &str) -> anyhow::Result<String> {
    Ok(EnvFilter::try_new(text).map(|_| text.to_owned())?)
}
