//! Wraps a module to find how much of a round is spent inside it.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use proffer_allocator::guest::{Fault, Guest, Host, Link, Module, Ranked};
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
    /// The first link sees every candidate.
    is_first: bool,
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
    fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
        let links = self.time(|| self.module.instantiate())?.into_iter().enumerate();
        let timed = |at: usize| move |guest| Timed { guest, watch: self, is_first: at == 0 };
        Ok(links.map(|(at, link)| link.wrap(timed(at))).collect())
    }
}

impl Guest for Timed<'_> {
    fn claim(&mut self, bytes: usize) -> Result<u32, Fault> {
        self.watch.time(|| self.guest.claim(bytes))
    }

    fn memory(&mut self) -> &mut [u8] {
        self.guest.memory()
    }

    fn begin(&mut self, round: u32, records: usize, host: Rc<dyn Host>) -> Result<u32, Fault> {
        self.watch.time(|| self.guest.begin(round, records, host))
    }

    fn remember(&mut self, plan: u32, items: u32) -> Result<(), Fault> {
        self.watch.time(|| self.guest.remember(plan, items))
    }

    fn allow_reading(&mut self, bytes: u64) {
        self.guest.allow_reading(bytes);
    }

    fn rank(&mut self, what: Ranked, list: Span, ranks: u32) -> Result<(), Fault> {
        self.watch.time(|| self.guest.rank(what, list, ranks))
    }

    fn filter(&mut self, offers: Span, verdict: u32) -> Result<u32, Fault> {
        let position = self.watch.time(|| self.guest.filter(offers, verdict))?;
        let seen = if self.is_first { offers.len.min(position.saturating_add(1)) } else { 0 };
        self.watch.candidates.fetch_add(seen.into(), Relaxed);
        Ok(position)
    }

    fn fuel_used(&self) -> u64 {
        self.guest.fuel_used()
    }
}
