//! The signals that a master or an agent lives through.

use std::io;

use nix::libc::SIGXFSZ;
use tokio::signal::unix::{SignalKind, signal};

/// Runs `reload` at each SIGHUP, and lets a write past `ulimit -f` fail with an error.
pub fn handle(reload: impl Fn() + Clone + Send + 'static) -> io::Result<()> {
    // The handler outlives its stream. Tasks would inherit a signal that was ignored instead.
    drop(signal(SignalKind::from_raw(SIGXFSZ))?);
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        while hangup.recv().await.is_some() {
            tracing::info!("SIGHUP: reading credentials and certificates again");
            let _ = tokio::task::spawn_blocking(reload.clone()).await;
        }
    });
    Ok(())
}

/// Logs what came of reading the files of `flags` again.
pub fn report(flags: &str, reloaded: Result<(), impl Into<anyhow::Error>>) {
    match reloaded.map_err(Into::into) {
        Ok(()) => tracing::info!("reloaded {flags}"),
        Err(error) => tracing::error!("kept the earlier {flags}: {error:#}"),
    }
}
