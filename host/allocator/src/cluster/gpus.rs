//! An agent's GPUs, device by device.
//!
//! The books count `gpus` as one amount. A task holds whole devices or a part of one, so once a
//! device is shared, less can be offered than that amount says. The whole GPUs of an offer are always
//! whole, and its fraction lies on one device.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::Agent;
use crate::Resources;

/// The thousandths in one device.
const WHOLE: u16 = 1000;
/// An agent with more than this has its GPUs counted, and not told apart.
pub const MAX_GPU_DEVICES: usize = 1024;
/// The attribute that lets tasks hold part of an agent's GPU, when it is `true`.
pub const GPU_SHARING: &str = "gpu_sharing";
/// The attribute that names an agent's kind of GPU.
pub const GPU_MODEL: &str = "gpu_model";

type Devices = SmallVec<[u16; 8]>;

/// Chooses devices for the tasks of one launch.
#[derive(Clone, Debug)]
pub struct GpuPicker {
    /// The thousandths that are left of each device.
    free: Devices,
    /// How many whole devices no open offer has been promised.
    spare: i64,
}

impl GpuPicker {
    /// Takes whole devices, or the fullest one that has room for a fraction.
    pub fn pick(&mut self, thousandths: i64) -> Option<Vec<u16>> {
        let (count, part) = (thousandths / 1000, (thousandths % 1000) as u16);
        let devices = || (0..).zip(self.free.iter().copied());
        let shared = devices().filter(|it| (part..WHOLE).contains(&it.1)).min_by_key(|it| it.1);
        let picked = match (count, part, shared) {
            (1.., 1.., _) => return None,
            (0, 0, _) => Vec::new(),
            (0, _, Some((device, _))) => vec![device],
            _ if count.max(1) > self.spare => return None,
            _ => {
                self.spare -= count.max(1);
                let whole = devices().filter(|it| it.1 == WHOLE);
                whole.map(|it| it.0).take(count.max(1) as usize).collect()
            }
        };
        picked.iter().for_each(|device| self.free[usize::from(*device)] -= each(thousandths));
        Some(picked)
    }

    /// Whether these very devices could hold a task, as one that is already running there says.
    pub fn has_room_on(&self, devices: &[u16], thousandths: i64) -> bool {
        let has_room =
            |it: &u16| self.free.get(usize::from(*it)).is_some_and(|it| *it >= each(thousandths));
        devices.len() as i64 * i64::from(each(thousandths)) == thousandths
            && devices.is_sorted_by(|a, b| a < b)
            && devices.iter().all(has_room)
    }
}

/// What a task holds of each of its devices.
fn each(thousandths: i64) -> u16 {
    thousandths.min(WHOLE.into()) as u16
}

impl Agent {
    /// Whether a task may hold part of one of its GPUs.
    pub fn shares_gpus(&self) -> bool {
        self.attribute(GPU_SHARING) == Some("true")
    }

    /// For a launch from an open offer that holds `own` thousandths, or with zero from one that has
    /// ended. `None` if it has no devices to tell apart.
    pub fn gpu_picker(&self, own: i64) -> Option<GpuPicker> {
        let free = Some(self.free_gpus()).filter(|free| !free.is_empty())?;
        Some(GpuPicker { spare: self.spare_gpus(&free) + own / 1000, free })
    }

    /// What is free, less the scraps of shared GPUs that no one task could use.
    #[inline]
    pub fn offerable(&self) -> Resources {
        let mut free = self.free.clone();
        if self.has_shared_gpu() {
            let devices = self.free_gpus();
            let is_offered = self.offers.iter().any(|it| it.resources.gpus() % 1000 != 0);
            let part = devices.iter().filter(|it| **it < WHOLE && !is_offered).max().unwrap_or(&0);
            free.cap(&"gpus".into(), self.spare_gpus(&devices).max(0) * 1000 + i64::from(*part));
        }
        free
    }

    /// Whether the whole GPUs of an offer that was planned a while ago are still whole.
    #[inline]
    pub(crate) fn has_whole_gpus_for(&self, offer: &Resources) -> bool {
        !self.has_shared_gpu() || offer.gpus() / 1000 <= self.spare_gpus(&self.free_gpus()).max(0)
    }

    #[inline]
    pub(crate) fn has_shared_gpu(&self) -> bool {
        self.gpus_used.as_ref().is_some_and(|used| used.iter().any(|it| it % WHOLE != 0))
    }

    /// The thousandths that tasks leave of each device. Executors are given no particular devices, so
    /// theirs are counted from the end.
    #[inline]
    pub(crate) fn free_gpus(&self) -> Devices {
        let count = usize::try_from(self.total.gpus() / 1000).unwrap_or(0);
        let mut free: Devices = smallvec![WHOLE; if count > MAX_GPU_DEVICES { 0 } else { count }];
        let mut unassigned = self.used.gpus();
        if unassigned == 0 {
            return free;
        }
        for (free, used) in free.iter_mut().zip(self.gpus_used.iter().flat_map(|it| &***it)) {
            *free = free.saturating_sub(*used);
            unassigned -= i64::from(*used);
        }
        let whole = free.iter_mut().rev().filter(|free| **free == WHOLE);
        whole.take((unassigned.max(0) as usize).div_ceil(1000)).for_each(|free| *free = 0);
        free
    }

    fn spare_gpus(&self, free: &[u16]) -> i64 {
        let promised: i64 = self.offers.iter().map(|it| it.resources.gpus() / 1000).sum();
        free.iter().filter(|free| **free == WHOLE).count() as i64 - promised
    }

    /// Enters the start or the end of a task's use of its devices.
    pub(crate) fn use_gpus(&mut self, devices: &[u16], thousandths: i64, starts: bool) {
        let used = Arc::make_mut(self.gpus_used.get_or_insert_default());
        for device in devices.iter().map(|device| usize::from(*device)) {
            used.resize(used.len().max(device + 1), 0);
            let change = if starts { u16::saturating_add } else { u16::saturating_sub };
            used[device] = change(used[device], each(thousandths));
        }
        self.gpus_used.take_if(|used| used.iter().all(|it| *it == 0));
    }
}
