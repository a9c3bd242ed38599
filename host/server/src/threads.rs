//! Where long work runs, so that it holds up no socket and no round.

/// Runs what would hold up one of the network's threads.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Runs `work`, and any process that it starts, at a low priority. That takes a thread of its own,
/// since none can raise its priority again.
pub(crate) fn giving_way<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let lowered = || {
        // Elsewhere it would lower the whole process.
        #[cfg(target_os = "linux")]
        #[allow(unsafe_code)]
        // SAFETY: `nice` touches no memory.
        unsafe {
            nix::libc::nice(10);
        }
        work()
    };
    std::thread::scope(|scope| {
        let done = scope.spawn(lowered).join();
        done.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::Command;

    use super::*;

    fn niceness_of_a_child() -> i32 {
        let output = Command::new("nice").output().unwrap().stdout;
        String::from_utf8(output).unwrap().trim().parse().unwrap()
    }

    #[test]
    fn only_the_work_and_its_children_give_way() {
        let usual = niceness_of_a_child();
        assert_eq!(giving_way(niceness_of_a_child), (usual + 10).min(19));
        assert_eq!(niceness_of_a_child(), usual);
    }
}
