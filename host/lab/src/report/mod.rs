//! A comparison in words and tables, for the terminal and for the HTML page alike.

mod html;
mod plots;
mod sheets;
pub(crate) mod words;

use proffer_stats::{Conclusion, Interval};

use crate::comparison::{Change, Comparison, Metric, Outcome};
use crate::workload::FrameworksBy;

/// How many frameworks a table shows.
const TABLED_FRAMEWORKS: usize = 12;

/// What a comparison found about one policy.
pub struct Finding {
    /// The verdict that the first sentence gives.
    pub verdict: Conclusion,
    /// The most important first.
    pub sentences: Vec<String>,
}

/// Cells under headings.
#[allow(missing_docs)]
pub struct Table {
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Comparison {
    /// The recommendation, then faults, deadlocks and warnings, then each candidate against the
    /// baseline.
    pub fn findings(&self) -> Vec<Finding> {
        let troubles = self.policies.iter().filter_map(|outcome| self.trouble(outcome));
        let verdict = match self.recommendation.position {
            0 => Conclusion::NoClearDifference,
            _ => Conclusion::Better,
        };
        let headline = Finding { verdict, sentences: vec![self.recommendation.summary.clone()] };
        let candidates = self.policies.iter().filter_map(|outcome| self.finding(outcome));
        [headline].into_iter().chain(troubles).chain(candidates).collect()
    }

    fn trouble(&self, outcome: &Outcome) -> Option<Finding> {
        let label = &outcome.label;
        let fault = outcome.fault.iter().map(|fault| {
            format!("{label} faulted: {fault}. No other policy stood in, so what it could not plan was not offered.")
        });
        let deadlock = outcome.deadlock.iter().map(|it| {
            let more = match it.more_frameworks {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            format!(
                "{label} deadlocked in {} of {}. From {} s on, {} of {}{more} never started: {}.",
                outcome.deadlocked_seeds,
                count(self.method.seeds.len(), "run"),
                figure(it.since_seconds),
                count(it.tasks, "task"),
                it.frameworks.join(", "),
                it.cause,
            )
        });
        let mut sentences: Vec<String> = fault.chain(deadlock).collect();
        let verdict =
            if sentences.is_empty() { Conclusion::TooLittleData } else { Conclusion::Worse };
        let warn = |warning| format!("{label} may not do what is meant. {warning}.");
        sentences.extend(outcome.warnings.iter().map(warn));
        (!sentences.is_empty()).then_some(Finding { verdict, sentences })
    }

    fn finding(&self, outcome: &Outcome) -> Option<Finding> {
        let (baseline, goal) = (self.policies.first()?, self.goal_of(outcome));
        let (change, before) = (goal.change?, self.goal_of(baseline).mean);
        let (label, other, verdict) = (&outcome.label, &baseline.label, change.verdict?);
        let name = words::phrase(&goal.name);
        let mut sentences = vec![match verdict {
            Conclusion::Better | Conclusion::Worse => {
                format!("{label} is {verdict} than {other} on {name}.")
            }
            _ => format!("{label} against {other}, on {name}: {verdict}."),
        }];
        let interval = change.interval.map(|_| format!(" (interval {})", interval(&change)));
        sentences.push(format!(
            "{} is {} against {}, a difference of {}{}.",
            goal.name,
            figure(goal.mean),
            figure(before),
            signed(change.difference),
            interval.unwrap_or_default(),
        ));
        for (word, wanted) in [("Better", Conclusion::Better), ("Worse", Conclusion::Worse)] {
            let is_so = |it: &&Metric| {
                it.name != goal.name && it.change.is_some_and(|it| it.verdict == Some(wanted))
            };
            let names: Vec<&str> =
                outcome.metrics.iter().filter(is_so).map(|it| it.name.as_str()).collect();
            if !names.is_empty() {
                sentences.push(format!("{word} on {}.", names.join(", ")));
            }
        }
        Some(Finding { verdict, sentences })
    }

    /// What ran, on what, how, and what was left out.
    pub fn circumstances(&self) -> Vec<String> {
        let Self { workload, cluster, method, .. } = self;
        let total = cluster.total.iter().map(|(name, amount)| format!("{name}:{amount}"));
        let mut lines = vec![
            format!(
                "{}: {} of {}, at load {}, on {} ({}).",
                workload.name,
                count(workload.tasks, "task"),
                count(workload.frameworks, "framework"),
                workload.load,
                count(cluster.agents, "agent"),
                total.collect::<Vec<_>>().join(";"),
            ),
            format!(
                "{}; allocation interval {} s; reply latency {} s.",
                count(method.seeds.len(), "seed"),
                method.allocation_interval_seconds,
                method.reply_latency_seconds,
            ),
            method.description.clone(),
        ];
        let grouping = workload.frameworks_by.map(|by| match by {
            FrameworksBy::Job => "Each job is a framework of its own, as in a batch queue",
            FrameworksBy::User => "The jobs of each user share a framework",
            FrameworksBy::Group => {
                "The jobs of each group, or recorded framework, share a framework"
            }
        });
        lines.extend(grouping.map(|words| format!("{words}; --frameworks-by changes that.")));
        lines.extend(workload.fill.map(|fill| {
            format!("Jobs come one by one and never end, until they ask for {fill} times the cluster. One that finds no room is given up.")
        }));
        // An earlier clock is a count of seconds, and no date.
        if workload.starts_at > 1e8 {
            let start =
                std::time::UNIX_EPOCH + std::time::Duration::from_secs_f64(workload.starts_at);
            lines
                .push(format!("The clock starts at {}.", humantime::format_rfc3339_seconds(start)));
        }
        lines.extend(workload.notes.0.iter().map(ToString::to_string));
        lines
    }

    /// For each candidate, its metrics beside the baseline's, and beside the waits that a trace records.
    pub fn tables(&self) -> Vec<Table> {
        let Some((baseline, candidates)) = self.policies.split_first() else { return Vec::new() };
        let recorded = Some(&self.workload.recorded).filter(|recorded| !recorded.is_empty());
        let table = |headings: &[&str], cells: &dyn Fn(usize, &Metric) -> Vec<String>| {
            let first = ["metric"].into_iter().chain(recorded.map(|_| "recorded"));
            let headings = first.chain([baseline.label.as_str()]).chain(headings.iter().copied());
            let row = |(at, it): (usize, &Metric)| {
                let recorded =
                    recorded.map(|all| all.get(&it.name).copied().map(figure).unwrap_or_default());
                [it.name.clone()]
                    .into_iter()
                    .chain(recorded)
                    .chain([figure(it.mean)])
                    .chain(cells(at, it))
                    .collect()
            };
            let rows = baseline.metrics.iter().enumerate().map(row).collect();
            Table { headings: headings.map(String::from).collect(), rows }
        };
        if candidates.is_empty() {
            let range =
                |it: Interval| format!("{} to {}", figure(it.low.max(0.0)), figure(it.high));
            return vec![table(&["interval"], &|_, it| {
                vec![it.mean_interval.map(range).unwrap_or_default()]
            })];
        }
        let beside = |outcome: &Outcome| {
            table(&[&outcome.label, "difference", "interval", "verdict"], &|at, _| {
                let Metric { mean, change, .. } = &outcome.metrics[at];
                let change = change.iter().flat_map(|change| {
                    let verdict = change.verdict.map(|verdict| verdict.to_string());
                    [signed(change.difference), interval(change), verdict.unwrap_or_default()]
                });
                [figure(*mean)].into_iter().chain(change).collect()
            })
        };
        candidates.iter().map(beside).collect()
    }

    /// The busiest frameworks, under each policy.
    pub fn framework_table(&self) -> Table {
        const SHOWN: [&str; 5] = [
            "wait_seconds",
            "wait_p95_seconds",
            "unfinished_tasks",
            "longest_offer_wait_seconds",
            "offers_made",
        ];
        let row = |at: usize, outcome: &Outcome| {
            let framework = outcome.frameworks.get(at)?;
            let shown =
                framework.metrics.iter().filter(|metric| SHOWN.contains(&metric.name.as_str()));
            let names = [framework.name.clone(), outcome.label.clone()];
            Some(names.into_iter().chain(shown.map(|metric| figure(metric.mean))).collect())
        };
        let rows = (0..TABLED_FRAMEWORKS)
            .flat_map(|at| self.policies.iter().filter_map(move |it| row(at, it)));
        let headings = ["framework", "policy"].into_iter().chain(SHOWN).map(String::from).collect();
        Table { headings, rows: rows.collect() }
    }
}

fn count(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", figure(count as f64), if count == 1 { "" } else { "s" })
}

/// A number to read: thousands grouped, and no more decimals than matter.
fn figure(number: f64) -> String {
    let size = number.abs();
    let decimals = match size {
        ..5e-6 => return "0".into(),
        _ if size.fract() == 0.0 || size >= 1e5 => 0,
        10.0.. => 1,
        1.0.. => 2,
        0.0095.. => 3,
        _ => 5,
    };
    let mut text = format!("{size:.decimals$}");
    for at in (1..text.find('.').unwrap_or(text.len())).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    if number < 0.0 { format!("-{text}") } else { text }
}

fn signed(number: f64) -> String {
    let figure = figure(number);
    if number > 0.0 && figure != "0" { format!("+{figure}") } else { figure }
}

fn interval(change: &Change) -> String {
    change
        .interval
        .map(|it| format!("{} to {}", signed(it.low), signed(it.high)))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    #[test]
    fn figures_are_grouped_and_rounded() {
        let numbers = [-1e-9, 0.1234, -1.234, 999.0, 5763.68, -123_456.7, 1_000_000.0];
        let expected = ["0", "0.123", "-1.23", "999", "5,763.7", "-123,457", "1,000,000"];
        assert_eq!(numbers.map(super::figure), expected);
    }
}
