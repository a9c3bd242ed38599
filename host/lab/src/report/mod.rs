//! A comparison in words and tables, for the terminal and for the HTML page alike.

mod html;
mod jobs;
mod plots;

use proffer_stats::Conclusion;

use crate::comparison::{Change, Comparison, Metric, Outcome};

/// The metric that the verdict leads with.
const HEADLINE: &str = "wait_seconds";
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
    /// Faults, deadlocks and warnings first, then each candidate against the baseline.
    pub fn findings(&self) -> Vec<Finding> {
        let troubles = self.policies.iter().filter_map(|outcome| self.trouble(outcome));
        troubles.chain(self.policies.iter().filter_map(|outcome| self.finding(outcome))).collect()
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
        let (baseline, wait) = (self.policies.first()?, outcome.metric(HEADLINE)?);
        let (change, before) = (wait.change?, baseline.metric(HEADLINE)?.mean);
        let (label, other, verdict) = (&outcome.label, &baseline.label, change.verdict?);
        let mut sentences = vec![match verdict {
            Conclusion::Better | Conclusion::Worse => {
                format!("{label} is {verdict} than {other} on mean wait.")
            }
            _ => format!("{label} against {other}, on mean wait: {verdict}."),
        }];
        let interval = change.interval.map(|_| format!(" (95% interval {})", interval(&change)));
        sentences.push(format!(
            "Tasks wait {} s against {} s, a difference of {} s{}.",
            figure(wait.mean),
            figure(before),
            signed(change.difference),
            interval.unwrap_or_default(),
        ));
        for (word, wanted) in [("Better", Conclusion::Better), ("Worse", Conclusion::Worse)] {
            let is_so = |it: &&Metric| {
                it.name != HEADLINE && it.change.is_some_and(|it| it.verdict == Some(wanted))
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
        lines.extend(workload.notes.0.iter().map(ToString::to_string));
        lines
    }

    /// For each candidate, its metrics beside the baseline's.
    pub fn tables(&self) -> Vec<Table> {
        let Some((baseline, candidates)) = self.policies.split_first() else { return Vec::new() };
        let row = |(before, metric): (&Metric, &Metric)| {
            let mut row = vec![metric.name.clone(), figure(before.mean), figure(metric.mean)];
            row.extend(metric.change.iter().flat_map(|change| {
                let verdict = change.verdict.map(|verdict| verdict.to_string());
                [signed(change.difference), interval(change), verdict.unwrap_or_default()]
            }));
            row
        };
        let table = |outcome: &Outcome| Table {
            headings: [
                "metric",
                &baseline.label,
                &outcome.label,
                "difference",
                "95% interval",
                "verdict",
            ]
            .map(String::from)
            .into(),
            rows: baseline.metrics.iter().zip(&outcome.metrics).map(row).collect(),
        };
        candidates.iter().map(table).collect()
    }

    /// The busiest frameworks, under each policy.
    pub fn framework_table(&self) -> Table {
        const SHOWN: [&str; 5] = [
            HEADLINE,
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
