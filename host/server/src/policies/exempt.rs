//! Which modules need no signature: those that came with a release, or from the master's own flags.

use proffer_runtime::digest;

use super::{PolicyOptions, records};
use crate::store::{Store, StoreError};

/// The stock modules of release 0.1.0, which did not mark them as exempt in its store.
const STOCK_OF_0_1_0: [&str; 11] = [
    "7716ec6ee64e8130220795ffa33fc1c1e7ab3df2eacad4a60897a55a3be1e433", // backoff
    "e3cd8fa7660e620cd587a26ed5bab2413caa7dda7691250df1d12e89676cc968", // cpu-and-mem
    "afbcc67cc7572cbc96119106c73aae53d438c4dfd315a1015f7b052817bd72f4", // drf
    "e1ffb70c410e35c83077c92558ed9c4ec9b976c22563d71731921bacd31a8e72", // executor-fit
    "6214c6ab81822412ae621f9ea7f00bc3c99879bfa6737a34cd08760aa957a0dc", // fair-share
    "c85353b2a9a47c9c5a3605473608ebc13670865daaf4537f511960883a6bcd0e", // fifo
    "3447b511791eee30314aafcb941c97de94f34c9c6e6720619d47b8f263cbae4b", // gpu-guard
    "6ff8259aab293d008c87fb28460b21c6e69cebc491fcd2ce97d1d12c347010d1", // pack
    "50917dff1da104cd5b8b53bb232e2675579387582055c339aeefc98887726c00", // priority
    "bbca9adf36245fd65877f0adaac1449b223a179a6ae7eb750ffece3cd6258605", // random
    "5f7c6ad8f21c22e6263b4b70961914b81e50d9a5fba7632ce8f33d568cbec66c", // spread
];

/// The digests of the modules that are exempt whatever their records say.
pub(super) fn digests(options: &PolicyOptions, store: &Store) -> Result<Vec<String>, StoreError> {
    // A history begins with the `--policy` that the first master was given.
    let first = records::read_history(store, 1)
        .next()
        .transpose()?
        .into_iter()
        .map(|entry| entry.policy.digest);
    let initial = options.initial.iter().map(|(wasm, _)| digest(wasm));
    let released = STOCK_OF_0_1_0.map(String::from);
    Ok(first.chain(released).chain(initial).collect())
}
