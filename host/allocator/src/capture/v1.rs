//! Version 1 of a capture. Postcard names no field, so any change here needs a new version.
//!
//! An agent, role, membership or bundle is referred to by its position in its list. Amounts are in
//! thousandths, and an `f64` time is in seconds.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::data::Table;

/// A module with its settings, and what it had remembered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CapturedLink {
    /// The module's name.
    pub name: String,
    /// The module's bytes.
    pub wasm: Vec<u8>,
    /// A JSON object.
    pub settings: String,
    /// What its last round left it.
    pub state: Vec<u8>,
}

/// A chain of one link or more.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CapturedPolicy {
    /// In order.
    pub links: Vec<CapturedLink>,
    /// Whether what it faults on gets nothing, instead of a fallback's offers.
    pub withholds: bool,
}

/// What came of a round, in brief.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    /// How many offers were planned, by any policy.
    pub offers: u64,
    /// Differs if any of them does.
    pub fingerprint: u64,
    /// The deciding policy's first fault.
    pub fault: Option<String>,
}

macro_rules! records {
    ($($item:item)*) => {$(
        #[derive(Serialize, Deserialize)]
        $item
    )*};
}

pub type Amounts = Vec<(String, i64)>;

records! {
    pub struct File {
        pub policy: CapturedPolicy,
        pub fallbacks: Vec<CapturedPolicy>,
        pub set_aside: Vec<(Subject, String)>,
        pub outcome: Outcome,
        pub now: Duration,
        pub seed: u64,
        pub chosen_agents: Option<Vec<u32>>,
        pub config: Config,
        pub data: Vec<(String, Table)>,
        /// All, the scalars, the unreserved scalars, and what agents have yet to report.
        pub totals: [Amounts; 4],
        /// Each distinct one once, since most agents are alike.
        pub bundles: Vec<Vec<Resource>>,
        pub roles: Vec<Role>,
        pub frameworks: Vec<Framework>,
        pub memberships: Vec<Membership>,
        pub agents: Vec<Agent>,
        /// Each agent whose GPUs tasks hold, with the thousandths of each device.
        pub gpus_used: Vec<(u32, Vec<u16>)>,
    }

    pub enum Subject {
        Framework(u32),
        Agent(u32),
    }

    pub struct Config {
        pub interval: Duration,
        pub minimums: Vec<Amounts>,
        pub filter_gpu_agents: bool,
        pub excluded_from_shares: Vec<String>,
        pub offer_timeout: Option<Duration>,
        pub region: Option<String>,
        pub round_steps: u64,
    }

    pub struct Resource {
        pub name: String,
        pub value: Value,
        pub reservations: Vec<Reservation>,
        /// Its id, and whether it is shared.
        pub volume: Option<(String, bool)>,
        pub copies: u32,
    }

    pub enum Value {
        Scalar(i64),
        Ranges(Vec<(u64, u64)>),
        Set(Vec<String>),
    }

    pub struct Reservation {
        pub role: String,
        pub dynamic: bool,
        pub principal: Option<String>,
        pub labels: Vec<(String, Option<String>)>,
    }

    pub struct Role {
        pub path: String,
        pub weight: f64,
        /// Its guarantees and its limits.
        pub quota: Option<(Amounts, Amounts)>,
        /// That of its subtree, and that of its own frameworks.
        pub shares: [Share; 2],
        pub reserved: Amounts,
        pub unreserved: Amounts,
        pub unreserved_used: Amounts,
    }

    pub struct Share {
        pub holdings: Holdings,
        pub times_offered: u64,
        pub last_offer: f64,
    }

    pub struct Holdings {
        pub allocated: Amounts,
        /// The shared volumes among those.
        pub volumes: Vec<SharedVolume>,
        pub used: Amounts,
        pub usage_as_of: f64,
        pub usage_current: Amounts,
        pub usage_averages: Vec<(String, [f64; 4])>,
    }

    pub struct SharedVolume {
        pub agent: u32,
        pub reserved_for: String,
        pub id: String,
        pub holding_role: u32,
        pub users: u32,
        pub size: Amounts,
    }

    pub struct Framework {
        pub id: String,
        pub name: String,
        pub principal: String,
        pub payer: String,
        /// As the module boundary packs them.
        pub labels: Vec<u8>,
        pub arrival: u64,
        pub capabilities: u32,
        pub demand: Amounts,
        pub is_active: bool,
    }

    pub struct Membership {
        pub framework: u32,
        pub role: u32,
        pub subscription: Option<Subscription>,
        pub is_suppressed: bool,
        pub holdings: Holdings,
        /// Open offers, tasks, executors and expired offers.
        pub counts: [u32; 4],
        pub times_offered: u64,
        pub declines_in_a_row: u64,
        /// Its arrival, the start of its wait, and its last offer, launch, revival, expiry and decline.
        pub times: [f64; 7],
        pub usual_task: Amounts,
        pub declines: [f64; 4],
    }

    pub struct Subscription {
        pub minimums: Option<Vec<Amounts>>,
        pub constraints: Vec<Vec<(Selector, Predicate)>>,
    }

    pub enum Selector {
        Hostname,
        Region,
        Zone,
        Attribute(String),
    }

    pub enum Predicate {
        Exists,
        NotExists,
        Equals(String),
        NotEquals(String),
        Matches(String),
        NotMatches(String),
    }

    pub struct Agent {
        pub id: String,
        pub name: String,
        /// The name, the value, and whether that is text.
        pub attributes: Vec<(String, String, bool)>,
        pub region: Option<String>,
        pub zone: Option<String>,
        /// The bundles that it has in all, free and in use.
        pub bundles: [u32; 3],
        pub is_active: bool,
        pub last_offer: f64,
        pub last_release: f64,
        pub last_failure: f64,
        /// The membership, the bundle, and how many milliseconds ago it was made.
        pub offers: Vec<(u32, u32, u64)>,
        /// The membership, the bundle, and how many milliseconds it has left.
        pub filters: Vec<(u32, u32, u64)>,
        /// The memberships that have counts, each as its distance from the one before.
        pub counted: Vec<u32>,
        /// Their executors, tasks, failures and declines.
        pub counts: Vec<[u32; 4]>,
    }
}
