//! Captures of the clusters that seeded runs pass through.

use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use proffer_allocator::capture::{Capture, CaptureError, CapturedPolicy, MAGIC, Outcome};
use proffer_allocator::{RoundInput, plan};
use rand::prelude::*;

use super::World;
use crate::stock_policies::stock_policies;

/// The length of what comes before the gzip stream.
const HEAD: usize = MAGIC.len() + 4;

fn capture(world: &World) -> Capture {
    let cluster = world.harness.master.allocator().cluster();
    Capture {
        input: RoundInput::full(cluster, world.harness.now, world.seed),
        policy: CapturedPolicy { links: vec![Default::default()], withholds: false },
        fallbacks: Vec::new(),
        set_aside: Vec::new(),
        outcome: Outcome::new(cluster, &[], None),
    }
}

fn busy_capture(seed: u64) -> Vec<u8> {
    let mut world = World::new(seed);
    (0..200).for_each(|_| world.step());
    capture(&world).encode()
}

#[test]
fn every_stock_policy_makes_the_same_offers_from_a_capture_as_from_the_books() {
    let mut offers = 0;
    for seed in 0..10 {
        let mut world = World::new(seed);
        for _ in 0..20 {
            (0..15).for_each(|_| world.step());
            let live = capture(&world);
            let read = Capture::decode(&live.encode()).unwrap();
            for (name, module) in stock_policies() {
                let [live, read] = [&live.input, &read.input].map(|input| {
                    let plan = plan(input, &**module).unwrap();
                    (Outcome::new(&input.cluster, &plan.offers, None), plan.fuel)
                });
                assert_eq!(live, read, "{name}, seed {seed}");
                offers += live.0.offers;
            }
        }
    }
    assert!(offers > 1000, "{offers}");
}

#[test]
fn a_capture_that_is_cut_anywhere_foreign_or_of_a_later_version_is_refused() {
    let whole = busy_capture(1);
    for length in 0..whole.len() {
        match Capture::decode(&whole[..length]).unwrap_err() {
            CaptureError::Foreign => assert!(length < MAGIC.len()),
            error => assert!(error.to_string().contains("cut short"), "{length}: {error}"),
        }
    }
    assert!(matches!(Capture::decode(b"\0asm\x01\0\0\0"), Err(CaptureError::Foreign)));
    let later = [MAGIC, &7u32.to_le_bytes(), &whole[HEAD..]].concat();
    assert!(matches!(Capture::decode(&later), Err(CaptureError::Version(7))));
    assert!(matches!(Capture::decode(&whole.repeat(2)), Err(CaptureError::Damaged(_))));
}

#[test]
fn a_capture_that_was_edited_is_refused_or_planned_without_a_panic() {
    let (mut rng, mut planned) = (StdRng::seed_from_u64(1), 0);
    let edits = std::env::var("PROFFER_SEEDS").map_or(500, |count| count.parse().unwrap());
    for whole in (0..4).map(busy_capture) {
        let mut body = Vec::new();
        GzDecoder::new(&whole[HEAD..]).read_to_end(&mut body).unwrap();
        for _ in 0..edits {
            let (mut body, at) = (body.clone(), rng.random_range(0..body.len()));
            match rng.random_range(0..3) {
                0 => body[at] = rng.random(),
                1 => body[at] = rng.random_range(0..4),
                // The largest number that postcard can hold.
                _ => drop(body.splice(at..=at, [0xfe].into_iter().chain([0xff; 8]).chain([1]))),
            }
            let mut packer = GzEncoder::new(whole[..HEAD].to_vec(), Compression::none());
            packer.write_all(&body).unwrap();
            if let Ok(capture) = Capture::decode(&packer.finish().unwrap()) {
                let input = &capture.input;
                let offers = plan(input, &super::policies::chain(0)).map(|plan| plan.offers);
                Outcome::new(&input.cluster, &offers.unwrap_or_default(), None);
                planned += 1;
            }
        }
    }
    assert!(planned > edits / 2, "{planned}");
}
