//! A timeout for a peer's silence, which this process's own pause does not use up.

use std::pin::pin;
use std::time::Duration;

use tokio::time::error::Elapsed;
use tokio::time::timeout;

const STEPS: u32 = 8;

/// Like [`tokio::time::timeout`], but a pause of this process costs at most an eighth of `limit`.
///
/// A process that wakes from SIGSTOP may see its timers before what has arrived on its sockets.
pub async fn running_timeout<F: Future>(limit: Duration, future: F) -> Result<F::Output, Elapsed> {
    let mut future = pin!(future);
    for _ in 1..STEPS {
        if let Ok(output) = timeout(limit / STEPS, &mut future).await {
            return Ok(output);
        }
    }
    timeout(limit / STEPS, future).await
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: Duration = Duration::from_millis(80);

    #[tokio::test]
    async fn silence_ends_the_wait_but_a_pause_does_not() {
        assert!(running_timeout(LIMIT, std::future::pending::<()>()).await.is_err());
        let (answer, answered) = tokio::sync::oneshot::channel();
        let peer = async {
            std::thread::sleep(2 * LIMIT);
            tokio::time::sleep(LIMIT / STEPS).await;
            answer.send(())
        };
        let (waited, _) = tokio::join!(biased; running_timeout(LIMIT, answered), peer);
        assert_eq!(waited, Ok(Ok(())));
    }
}
