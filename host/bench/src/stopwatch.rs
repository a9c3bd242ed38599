//! Wraps a module to find how much of a round is spent inside it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use proffer_allocator::guest::{Fault, Guest, Module, Ranked};
use proffer_sdk::abi::Span;

pub struct Stopwatch {
    module: Arc<dyn Module>,
    nanoseconds: AtomicU64,
    readings: AtomicU64,
    candidates: AtomicU64,
}

struct Timed<'a> {
    guest: Box<dyn Guest + 'a>,
    watch: &'a Stopwatch,
}

impl Stopwatch {
    pub fn new(module: Arc<dyn Module>) -> Self {
        Self { module, nanoseconds: 0.into(), readings: 0.into(), candidates: 0.into() }
    }

    /// The time inside the module, less what reading the clock has added to it.
    pub fn inside(&self) -> Duration {
        const TRIES: u32 = 10_000;
        let nothing: Duration = (0..TRIES).map(|_| Instant::now().elapsed()).sum();
        let readings = self.readings.load(Relaxed) as f64 / f64::from(TRIES);
        Duration::from_nanos(self.nanoseconds.load(Relaxed))
            .saturating_sub(nothing.mul_f64(readings))
    }

    /// How many offers `filter` has looked at.
    pub fn candidates(&self) -> u64 {
        self.candidates.load(Relaxed)
    }

    fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let result = work();
        self.nanoseconds.fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
        self.readings.fetch_add(1, Relaxed);
        result
    }
}

impl Module for Stopwatch {
    fn settings(&self) -> &[u8] {
        self.module.settings()
    }

    fn instantiate(&self) -> Result<Box<dyn Guest + '_>, Fault> {
        Ok(Box::new(Timed { guest: self.time(|| self.module.instantiate())?, watch: self }))
    }
}

impl Guest for Timed<'_> {
    fn claim(&mut self, bytes: usize) -> Result<u32, Fault> {
        self.watch.time(|| self.guest.claim(bytes))
    }

    fn memory(&mut self) -> &mut [u8] {
        self.guest.memory()
    }

    fn begin(&mut self, round: u32, records: usize) -> Result<(), Fault> {
        self.watch.time(|| self.guest.begin(round, records))
    }

    fn allow_reading(&mut self, bytes: u64) {
        self.guest.allow_reading(bytes);
    }

    fn rank(&mut self, what: Ranked, list: Span, ranks: u32) -> Result<(), Fault> {
        self.watch.time(|| self.guest.rank(what, list, ranks))
    }

    fn filter(&mut self, offers: Span, verdict: u32) -> Result<u32, Fault> {
        let position = self.watch.time(|| self.guest.filter(offers, verdict))?;
        self.watch.candidates.fetch_add(offers.len.min(position.saturating_add(1)).into(), Relaxed);
        Ok(position)
    }

    fn fuel_used(&self) -> u64 {
        self.guest.fuel_used()
    }
}
