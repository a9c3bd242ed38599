//! One round in a file, to be planned again elsewhere.
//!
//! A file is [`MAGIC`], a version as four little-endian bytes, and a gzip stream of that version's
//! structs in postcard. They are kept apart from the books' own, which may change freely.

mod read;
mod v1;
mod v2;
mod write;

use std::io::{Read, Write};

use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use proffer_sdk::abi::key_of;
pub use v1::{CapturedLink, CapturedPolicy, Outcome};

use crate::{Cluster, LinkState, Planned, PolicyState, RoundInput, Subject, scramble};

/// How every capture begins.
pub const MAGIC: &[u8] = b"proffer capture\n";

const VERSION: u32 = 2;

/// The size of a capture, both as a file and unpacked.
pub const MAX_BYTES: u64 = 1 << 30;

/// A round's input, with the policies that planned it and what came of that.
#[derive(Clone, Debug)]
pub struct Capture {
    /// What the round was planned from.
    pub input: RoundInput,
    /// The policy that decided.
    pub policy: CapturedPolicy,
    /// Those that stood ready to take its place, in order.
    pub fallbacks: Vec<CapturedPolicy>,
    /// What earlier rounds had set aside, each with the fault that it had caused.
    pub set_aside: Vec<(Subject, String)>,
    /// What the master got.
    pub outcome: Outcome,
}

/// Why some bytes give no [`Capture`].
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum CaptureError {
    #[error("it is not a capture: make one with `proffer policy capture FILE`")]
    Foreign,
    #[error("it has format version {0}, and this release reads up to {VERSION}: upgrade Proffer")]
    Version(u32),
    #[error("it is cut short or damaged ({0}): copy it again, or make another")]
    Damaged(String),
    #[error("it is over the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
}

impl Capture {
    /// The bytes of its file.
    pub fn encode(&self) -> Vec<u8> {
        let parts = (write::file(self), v2::Additions::of(&self.input));
        let body = postcard::to_stdvec(&parts).expect("every list knows its length");
        let head = [MAGIC, &VERSION.to_le_bytes()].concat();
        let mut packer = GzEncoder::new(head, Compression::default());
        packer.write_all(&body).and_then(|()| packer.finish()).expect("memory takes any write")
    }

    /// Reads a file of this release or an earlier one.
    pub fn decode(bytes: &[u8]) -> Result<Self, CaptureError> {
        let rest = bytes.strip_prefix(MAGIC).ok_or(CaptureError::Foreign)?;
        let (version, mut packed) =
            rest.split_first_chunk().ok_or_else(|| damaged("no version"))?;
        let version = u32::from_le_bytes(*version);
        match version {
            0 => return Err(damaged("no version")),
            1..=VERSION => {}
            later => return Err(CaptureError::Version(later)),
        }
        let mut body = Vec::new();
        GzDecoder::new(&mut packed).take(MAX_BYTES + 1).read_to_end(&mut body).map_err(damaged)?;
        if body.len() as u64 > MAX_BYTES {
            return Err(CaptureError::TooLarge);
        } else if !packed.is_empty() {
            return Err(damaged("something follows its end"));
        }
        let (file, rest) = postcard::take_from_bytes(&body).map_err(damaged)?;
        let mut capture = read::capture(file)?;
        if version > 1 {
            postcard::from_bytes::<v2::Additions>(rest)
                .map_err(damaged)?
                .apply(&mut capture.input)?;
        }
        Ok(capture)
    }
}

impl CapturedLink {
    /// What it had remembered.
    pub fn state(&self) -> LinkState {
        LinkState { bytes: self.state.as_slice().into(), ..LinkState::default() }
    }
}

impl CapturedPolicy {
    /// What its links had remembered.
    pub fn state(&self) -> PolicyState {
        let links = self.links.iter().map(CapturedLink::state).collect();
        PolicyState { links, ..PolicyState::default() }
    }
}

impl Outcome {
    /// Sums up a round's offers, in any order, by what a framework would see of them.
    pub fn new(cluster: &Cluster, offers: &[Planned], fault: Option<String>) -> Self {
        let fingerprint = |offer: &Planned| {
            let (agent, role) = (cluster.agent(offer.agent).id(), offer.role(cluster));
            let framework = &cluster.membership(offer.membership).profile.id;
            let terms =
                [offer.expires_in, offer.refusal_at_most].map(|it| it.map(|it| it.as_nanos()));
            scramble(key_of(&format!("{agent} {framework} {role} {} {terms:?}", offer.resources)))
        };
        let fingerprint = offers.iter().map(fingerprint).fold(0, u64::wrapping_add);
        Self { offers: offers.len() as u64, fingerprint, fault }
    }
}

fn damaged(cause: impl ToString) -> CaptureError {
    CaptureError::Damaged(cause.to_string())
}
