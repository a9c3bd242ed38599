//! What both drivers share: their status, their two threads, and the way that they end.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// How long `stop` and `abort` wait for earlier calls to be sent, since the process may exit next.
pub(super) const FAREWELL_PATIENCE: Duration = Duration::from_secs(5);

/// After this much of that, a TEARDOWN overtakes the calls before it, which it makes moot.
const BACKLOG_PATIENCE: Duration = Duration::from_secs(2);

/// Where a driver stands. The numbers are those of Mesos.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Status {
    #[default]
    NotStarted = 1,
    Running = 2,
    Aborted = 3,
    Stopped = 4,
}

/// For the network's thread, which takes them in order.
pub(super) enum Order<Call> {
    Send(Box<Call>),
    /// Dropping the sender says that it is done.
    End(End, mpsc::Sender<()>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Abort,
    Stop { failover: bool },
}

pub(super) struct Orders<Call> {
    queue: UnboundedReceiver<Order<Call>>,
    skips_calls: Arc<AtomicBool>,
}

impl<Call> Orders<Call> {
    /// `None` once the driver has been dropped. It may be cancelled without losing an order.
    pub async fn recv(&mut self) -> Option<Order<Call>> {
        loop {
            match self.queue.recv().await {
                Some(Order::Send(_)) if self.skips_calls.load(Ordering::Relaxed) => {}
                order => return order,
            }
        }
    }
}

/// An `Err` aborts the driver, once the events before it have been handled.
pub(super) type Outbox<Event> = mpsc::Sender<Result<Event, String>>;

pub(super) struct Control<Call> {
    state: Mutex<State<Call>>,
    changed: Condvar,
    skips_calls: Arc<AtomicBool>,
}

struct State<Call> {
    status: Status,
    orders: Option<UnboundedSender<Order<Call>>>,
    /// Why it was aborted, until the user has been told.
    error: Option<String>,
    /// Whether `join` must go on waiting.
    is_busy: bool,
}

impl<Call> Default for Control<Call> {
    fn default() -> Self {
        let state = State { status: Status::NotStarted, orders: None, error: None, is_busy: false };
        Self { state: state.into(), changed: Condvar::new(), skips_calls: Arc::default() }
    }
}

impl<Call: Send + 'static> Control<Call> {
    /// Starts both threads. The last that `handle` gets may be an `Err`, which says why it aborted.
    pub fn start<Event: Send + 'static>(
        self: &Arc<Self>,
        session: impl AsyncFnOnce(Orders<Call>, Outbox<Event>) + Send + 'static,
        handle: impl FnMut(Result<Event, String>) -> Result<(), String> + Send + 'static,
    ) -> Status {
        let ((sender, queue), (outbox, events)) = (unbounded_channel(), mpsc::channel());
        let orders = Orders { queue, skips_calls: self.skips_calls.clone() };
        let mut state = self.state();
        if state.status != Status::NotStarted {
            return state.status;
        }
        let run_session =
            move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime.block_on(session(orders, outbox)),
                Err(error) => drop(outbox.send(Err(format!("cannot start the driver: {error}")))),
            };
        let (control, thread) =
            (self.clone(), |name: &str| std::thread::Builder::new().name(name.into()));
        // A JVM runs the callbacks on this stack.
        let callbacks = thread("mesos-callbacks").stack_size(8 << 20);
        if callbacks.spawn(move || control.dispatch(events, handle)).is_err() {
            state.status = Status::Aborted;
            return state.status;
        }
        // If this fails, the other thread finds its channel closed, and says so.
        let _ = thread("mesos-network").spawn(run_session);
        (state.status, state.orders, state.is_busy) = (Status::Running, Some(sender), true);
        state.status
    }

    /// Aborts a driver that has not started, and says whether it had not.
    pub fn abort_unstarted(&self) -> bool {
        let mut state = self.state();
        let is_new = state.status == Status::NotStarted;
        if is_new {
            state.status = Status::Aborted;
        }
        is_new
    }

    pub fn status(&self) -> Status {
        self.state().status
    }

    /// Queues a call, if the driver is running.
    pub fn send(&self, call: Call) -> Status {
        let state = self.state();
        if let Some(orders) = state.orders.as_ref().filter(|_| state.status == Status::Running) {
            let _ = orders.send(Order::Send(call.into()));
        }
        state.status
    }

    pub fn stop(&self, failover: bool) -> Status {
        let mut state = self.state();
        let before = state.status;
        if !matches!(before, Status::Running | Status::Aborted) {
            return before;
        }
        state.status = Status::Stopped;
        self.end(state, End::Stop { failover });
        self.release_joiners();
        if before == Status::Aborted { before } else { Status::Stopped }
    }

    pub fn abort(&self, error: Option<String>) -> Status {
        let mut state = self.state();
        if state.status != Status::Running {
            return state.status;
        }
        let has_news = error.is_some();
        (state.status, state.error) = (Status::Aborted, error);
        self.end(state, End::Abort);
        // Otherwise `join` waits until the user has the error, or the process might exit without it.
        if !has_news {
            self.release_joiners();
        }
        Status::Aborted
    }

    pub fn join(&self) -> Status {
        let state = self.changed.wait_while(self.state(), |state| state.is_busy);
        state.unwrap_or_else(PoisonError::into_inner).status
    }

    fn dispatch<Event>(
        &self,
        events: mpsc::Receiver<Result<Event, String>>,
        mut handle: impl FnMut(Result<Event, String>) -> Result<(), String>,
    ) {
        let mut handle = |event| {
            let handled = catch_unwind(AssertUnwindSafe(|| handle(event)));
            handled.unwrap_or_else(|panic| Err(describe_panic(&*panic)))
        };
        let mut running = events.iter().take_while(|_| self.status() == Status::Running);
        let failure = running.find_map(|event| event.and_then(|event| handle(Ok(event))).err());
        self.abort(failure.or_else(|| Some("the driver's network thread has failed".into())));
        let error = self.state().error.take();
        if let Some(error) = error {
            let _ = handle(Err(error));
            self.release_joiners();
        }
    }

    fn end(&self, state: MutexGuard<'_, State<Call>>, how: End) {
        let (done, is_done) = mpsc::channel();
        state.orders.as_ref().map(|orders| orders.send(Order::End(how, done)));
        drop(state);
        let is_late =
            |patience| is_done.recv_timeout(patience) == Err(mpsc::RecvTimeoutError::Timeout);
        if is_late(BACKLOG_PATIENCE) {
            self.skips_calls.store(how == End::Stop { failover: false }, Ordering::Relaxed);
            if is_late(FAREWELL_PATIENCE - BACKLOG_PATIENCE) {
                complain("the driver has ended, and its last calls may not have been sent");
            }
        }
    }

    fn release_joiners(&self) {
        self.state().is_busy = false;
        self.changed.notify_all();
    }

    fn state(&self) -> MutexGuard<'_, State<Call>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// For what goes wrong once no callback may follow, when the process may be about to exit.
pub(super) fn complain(message: &str) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "proffer: {}", message.replace(char::is_control, " "));
}

/// The message of a panic that has been caught.
pub fn describe_panic(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    format!("a panic: {}", text.or(panic.downcast_ref().copied()).unwrap_or("it has no message"))
}
