//! Withholds offers that an executor-based framework cannot use, by the rules of Spark's two modes
//! (its pull requests 3393 and 4027).

use proffer_sdk::expect;
use proffer_sdk::prelude::*;

/// How a framework uses executors.
#[derive(Clone, Copy, PartialEq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    /// Nothing is known, so nothing is withheld.
    Off,
    /// One custom executor an agent holds the memory, and runs many short tasks.
    Fine,
    /// Each executor is one long task.
    Coarse,
}

proffer_sdk::settings! {
    /// A framework's label `executor-fit.SETTING` overrides any setting but `roles`.
    pub struct ExecutorFit {
        /// How frameworks use executors: fine, coarse, or off to leave them alone.
        mode: Mode = Mode::Off,
        /// The roles that mode applies to, with those below them. Empty means all.
        roles: Vec<String> = Vec::new(),
        /// The cpus of one executor.
        executor_cpus: f64 = 1.0,
        /// The memory of one executor with its overhead, in MB.
        executor_mem: f64 = 1408.0,
        /// Fine mode: the cpus of one task.
        task_cpus: f64 = 1.0,
        /// Coarse mode: the most cpus that a framework wants in all.
        max_cores: Option<f64> = None,
        /// Coarse mode: the most executors that a framework wants on one agent.
        max_executors_per_agent: Option<u32> = None,
        /// Coarse mode: how many failures on an agent make a framework give it up.
        max_failures: u32 = 2,
        #[serde(skip)]
        known: Memo<Needs> = Memo::default(),
    }
}

/// The settings as they apply to one framework.
#[derive(Clone, Copy)]
struct Needs {
    mode: Mode,
    executor_cpus: f64,
    executor_mem: f64,
    task_cpus: f64,
    max_cores: f64,
    max_executors_per_agent: f64,
    max_failures: f64,
}

impl ExecutorFit {
    fn needs(&self, framework: &Framework) -> Needs {
        let labels = framework.labels();
        let label = |key, setting| labels.number(key).filter(|it| *it >= 0.0).unwrap_or(setting);
        let role = framework.role();
        let is_listed = self.roles.iter().any(|path| role.is_within(path));
        let per_agent = self.max_executors_per_agent.map_or(f64::INFINITY, f64::from);
        Needs {
            mode: match labels.get("executor-fit.mode") {
                Some("fine") => Mode::Fine,
                Some("coarse") => Mode::Coarse,
                None if self.roles.is_empty() || is_listed => self.mode,
                _ => Mode::Off,
            },
            executor_cpus: label("executor-fit.executor_cpus", self.executor_cpus),
            executor_mem: label("executor-fit.executor_mem", self.executor_mem),
            task_cpus: label("executor-fit.task_cpus", self.task_cpus),
            max_cores: label("executor-fit.max_cores", self.max_cores.unwrap_or(f64::INFINITY)),
            max_executors_per_agent: label("executor-fit.max_executors_per_agent", per_agent),
            max_failures: label("executor-fit.max_failures", self.max_failures.into()),
        }
    }
}

/// How many times `each` fits into `amount`. The slack keeps 0.1 + 0.2 within 0.3.
fn times(each: f64, amount: f64) -> f64 {
    ((amount + 1e-6) / each).floor()
}

fn fine(needs: &Needs, offer: &Offer) -> Verdict {
    let (cpus, mem) = (offer.resources().cpus(), offer.resources().mem());
    if offer.executors() > 0 {
        if times(needs.task_cpus, cpus) < 1.0 {
            return Verdict::skip("too few cpus for a task");
        }
    } else if times(needs.executor_cpus + needs.task_cpus, cpus) < 1.0 {
        return Verdict::skip("too few cpus for a new executor and its first task");
    } else if times(needs.executor_mem, mem) < 1.0 {
        return Verdict::skip("too little memory for a new executor");
    }
    Verdict::offer()
}

fn coarse(needs: &Needs, offer: &Offer) -> Verdict {
    if f64::from(offer.failures()) >= needs.max_failures {
        return Verdict::skip("its executors have failed too often on this agent");
    }
    let wanted_here = needs.max_executors_per_agent - f64::from(offer.tasks());
    if wanted_here < 1.0 {
        return Verdict::skip("it has all the executors that it wants on this agent");
    }
    let cores_left = needs.max_cores - offer.framework().allocated().cpus();
    let wanted = times(needs.executor_cpus, cores_left).min(wanted_here);
    if wanted < 1.0 {
        return Verdict::skip("it uses or has on offer all the cores that it wants");
    }
    let (cpus, mem) = (offer.resources().cpus(), offer.resources().mem());
    let fit = times(needs.executor_cpus, cpus).min(times(needs.executor_mem, mem));
    if fit < 1.0 {
        return Verdict::skip("too small for an executor");
    }
    let verdict = Verdict::offer();
    if fit <= wanted {
        return verdict;
    }
    // A need of 0 is no reason to offer none.
    let bounded = [("cpus", needs.executor_cpus), ("mem", needs.executor_mem)].into_iter();
    bounded
        .filter(|it| it.1 > 0.0)
        .fold(verdict, |it, (name, each)| it.at_most(name, wanted * each))
}

impl Policy for ExecutorFit {
    fn is_link(&self) -> bool {
        true
    }

    fn filter(&self, _: &Round, offer: &Offer) -> Verdict {
        let framework = offer.framework();
        if self.mode == Mode::Off && framework.labels().is_empty() {
            return Verdict::offer();
        }
        let key = framework.key() ^ framework.role().key();
        let needs = self.known.get(key, || self.needs(&framework));
        match needs.mode {
            Mode::Off => Verdict::offer(),
            Mode::Fine => fine(&needs, offer),
            Mode::Coarse => coarse(&needs, offer),
        }
    }

    fn validate(&self) -> Result<(), String> {
        self.roles.iter().for_each(|role| expect::role(role));
        require(self.executor_cpus >= 0.0, "executor_cpus cannot be negative")?;
        require(self.executor_mem >= 0.0, "executor_mem cannot be negative")?;
        require(self.task_cpus >= 0.0, "task_cpus cannot be negative")?;
        require(
            self.max_cores.is_none_or(|cores| cores >= self.executor_cpus),
            "max_cores must be at least executor_cpus",
        )?;
        require(
            self.max_executors_per_agent != Some(0),
            "max_executors_per_agent must be at least 1",
        )?;
        require(self.max_failures > 0, "max_failures must be at least 1")
    }
}

proffer_sdk::export!(ExecutorFit);

#[cfg(test)]
mod tests;
