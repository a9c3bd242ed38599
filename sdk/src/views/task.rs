use super::record::Record;
use super::{Agent, Framework, Resources};

/// Running work that could be taken back: a task, or an executor with all of its tasks.
#[derive(Clone, Copy)]
pub struct Task<'a>(pub(crate) Record<'a>);

impl<'a> Task<'a> {
    /// Whose it is, in the role that it runs in.
    pub fn framework(&self) -> Framework<'a> {
        Framework(self.0.follow(field!(self.0, Task.framework)))
    }

    /// Where it runs.
    pub fn agent(&self) -> Agent<'a> {
        Agent(self.0.follow(field!(self.0, Task.agent)))
    }

    /// What its end would free.
    pub fn resources(&self) -> Resources<'a> {
        amounts!(self.0, Task.resources)
    }

    /// How many tasks would end. Only an executor has another number than one.
    pub fn tasks(&self) -> u32 {
        field!(self.0, Task.tasks)
    }

    /// Seconds since its oldest task was launched, or since this master learned of it.
    pub fn age(&self) -> f64 {
        self.0.since(field!(self.0, Task.started)).unwrap_or(0.0)
    }
}
