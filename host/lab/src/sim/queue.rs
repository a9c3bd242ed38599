//! A framework's waiting tasks, kept by size so that a long queue is not searched.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use proffer_allocator::Quantities;

/// Tasks by their shape. A task's index is also its order of arrival.
#[derive(Default)]
pub(super) struct Queue(BTreeMap<u32, VecDeque<u32>>);

impl Queue {
    /// Says whether the task is the only one of its shape.
    pub fn push(&mut self, shape: u32, task: u32) -> bool {
        let alike = self.0.entry(shape).or_default();
        // One whose agent was lost comes back to its old place.
        alike.insert(alike.partition_point(|other| *other < task), task);
        alike.len() == 1
    }

    /// The task that has waited longest.
    pub fn oldest(&self) -> Option<u32> {
        self.0.values().map(|alike| alike[0]).min()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives each task, in order of arrival, the first of `places` that `takes` it.
    ///
    /// Places only fill up, so one that refuses a shape is not asked about it again.
    pub fn place(&mut self, places: usize, mut takes: impl FnMut(usize, u32) -> bool) {
        let head = |(&shape, alike): (&u32, &VecDeque<u32>)| Reverse((alike[0], shape, 0));
        let mut heads: BinaryHeap<_> = self.0.iter().map(head).collect();
        while let Some(Reverse((task, shape, first))) = heads.pop() {
            let Some(place) = (first..places).find(|&place| takes(place, task)) else { continue };
            let alike = self.0.entry(shape).or_default();
            alike.pop_front();
            match alike.front() {
                Some(&next) => heads.push(Reverse((next, shape, place))),
                None => drop(self.0.remove(&shape)),
            }
        }
    }

    /// The waiting shapes that hold no other: an offer that fits none of these fits nothing.
    pub fn smallest(&self, shapes: &[Quantities]) -> Vec<u32> {
        let holds = |a: u32, b: u32| shapes[a as usize].contains(&shapes[b as usize]);
        let mut smallest: Vec<u32> = Vec::new();
        for &shape in self.0.keys() {
            if !smallest.iter().any(|&kept| holds(shape, kept)) {
                smallest.retain(|&kept| !holds(kept, shape));
                smallest.push(shape);
            }
        }
        smallest
    }
}
