use std::cell::{Cell, OnceCell};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Round;
use crate::abi::MAX_SUMMARY_BYTES;

thread_local! {
    /// Whether a `State` has been made. Only a policy that has one pays for being shown its plan.
    static IS_MADE: Cell<bool> = const { Cell::new(false) };
}

/// The one value that a policy keeps from round to round, of at most 1 MiB in postcard.
///
/// Hooks read it, and [`remember`](crate::Policy::remember) gives the next. A swap, a change of
/// settings and a failover all start from `T::default()`. A unit test makes a new policy for each
/// cluster, as the master does.
///
/// ```
/// use proffer_sdk::prelude::*;
/// use proffer_sdk::testing::*;
/// use proffer_sdk::{NextState, Plan, State};
///
/// proffer_sdk::settings! {
///     struct Tally {
///         #[serde(skip)]
///         offers: State<usize> = State::default(),
///     }
/// }
///
/// impl Policy for Tally {
///     fn remember(&self, round: &Round, plan: &Plan) -> NextState {
///         self.offers.update(round, |offers| *offers += plan.offers().len())
///     }
/// }
///
/// let cluster = Cluster::new().agent(agent("a", "cpus:1")).framework(framework("f")).state(&6usize);
/// assert_eq!(cluster.next_state::<usize>(&Tally::default(), [offer("a", "f")]), 7);
/// ```
pub struct State<T>(OnceCell<T>);

/// What [`remember`](crate::Policy::remember) leaves to the next round.
#[must_use]
pub struct NextState(pub(crate) Option<Encoded>);

pub(crate) struct Encoded {
    pub bytes: Vec<u8>,
    /// As much of it in JSON as `proffer policy status` shows.
    pub summary: Vec<u8>,
}

impl<T: Default + Serialize + DeserializeOwned> State<T> {
    /// What the last round left.
    pub fn get(&self, round: &Round) -> &T {
        self.0.get_or_init(|| decode(round.state()))
    }

    /// What the last round left, with a change.
    pub fn update(&self, round: &Round, change: impl FnOnce(&mut T)) -> NextState {
        let mut value = decode(round.state());
        change(&mut value);
        let bytes = encode(&value);
        NextState((bytes != round.state()).then(|| Encoded { bytes, summary: summarise(&value) }))
    }
}

impl<T> Default for State<T> {
    fn default() -> Self {
        IS_MADE.set(true);
        Self(OnceCell::new())
    }
}

impl NextState {
    /// The next round has the same state as this one.
    pub fn unchanged() -> Self {
        Self(None)
    }
}

/// Whether a `State` has been made since the last call.
pub(crate) fn take_is_made() -> bool {
    IS_MADE.take()
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("postcard cannot write the state")
}

pub(crate) fn decode<T: Default + DeserializeOwned>(bytes: &[u8]) -> T {
    if bytes.is_empty() {
        return T::default();
    }
    postcard::from_bytes(bytes).expect("postcard cannot read the state back: keep one State only")
}

/// Writing stops where the room ends, so a large state costs no more than a small one.
fn summarise(value: &impl Serialize) -> Vec<u8> {
    let mut room = std::io::Cursor::new(vec![0; MAX_SUMMARY_BYTES].into_boxed_slice());
    let _ = serde_json::to_writer(&mut room, value);
    room.get_ref()[..room.position() as usize].to_vec()
}
