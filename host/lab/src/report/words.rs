//! Metrics in words, and the sentence that a result opens with.

use std::time::Duration;

use proffer_rollout::explain::span;
use proffer_stats::{Conclusion, Goal};

use super::figure;
use crate::comparison::{Comparison, Metric, Outcome};

/// How many of a policy's other effects a sentence names.
const EFFECTS_NAMED: usize = 2;
/// A gain of this share is worth a mention even where it is not clear.
const NOTABLE: f64 = 0.1;

/// Such as "the mean wait for prod".
pub(crate) fn phrase(metric: &str) -> String {
    let goal = Goal::parse(metric);
    let (kind, resource) = goal.metric.split_once('_').unwrap_or_default();
    let words = match (goal.metric.as_str(), goal.share_on(), goal.skew()) {
        (_, Some((key, value)), _) => format!("the share of work on agents whose {key} is {value}"),
        (_, _, Some(key)) => format!("the skew by {key}"),
        ("wait_seconds", ..) => "the mean wait".into(),
        ("wait_p50_seconds", ..) => "the median wait".into(),
        ("wait_p95_seconds", ..) => "the wait that 1 task in 20 exceeds".into(),
        ("wait_p99_seconds", ..) => "the wait that 1 task in 100 exceeds".into(),
        ("wait_max_seconds", ..) => "the longest wait".into(),
        ("bounded_slowdown", ..) => "the mean slowdown".into(),
        ("makespan_seconds", ..) => "the time to finish all work".into(),
        ("unfinished_tasks", ..) => "the number of tasks that never start".into(),
        ("lost_tasks", ..) => "the number of tasks preempted or lost with agents".into(),
        ("lost_cpu_seconds", ..) => "the work lost to preemption or with agents".into(),
        ("longest_offer_wait_seconds", ..) => "the longest wait for an offer".into(),
        ("cost" | "fairness" | "fuel", ..) => format!("the {}", goal.metric),
        _ if kind == "utilisation" => format!("the use of {resource}"),
        _ if kind == "stranded" => format!("the share of {resource} idle while tasks wait"),
        _ if kind == "allocated" => format!("the share of {resource} allocated"),
        (other, ..) => format!("the number of {}", other.replace('_', " ")),
    };
    match goal.scope {
        Some(scope) if words.contains(" for ") || words.contains(" whose ") => {
            format!("{}'s {}", scope.name(), &words["the ".len()..])
        }
        Some(scope) => format!("{words} for {}", scope.name()),
        None => words,
    }
}

/// With its unit.
pub(crate) fn amount(metric: &str, value: f64) -> String {
    let metric = Goal::parse(metric).metric;
    let shares = ["utilisation_", "stranded_", "allocated_", "share_on:"];
    match Duration::try_from_secs_f64(value) {
        _ if shares.iter().any(|it| metric.starts_with(it)) => format!("{:.1}%", value * 100.0),
        Ok(Duration::ZERO) if metric.ends_with("_seconds") => "0s".into(),
        Ok(_) if metric.ends_with("_seconds") && (10.0..60.0).contains(&value) => {
            format!("{value:.1}s")
        }
        Ok(time) if metric.ends_with("_seconds") => span(time),
        _ => figure(value),
    }
}

impl Comparison {
    /// Which policy to choose or keep, why, and what that costs elsewhere.
    pub(crate) fn headline(&self) -> String {
        let (baseline, position) = (&self.policies[0], self.recommendation.position);
        let (kept, goal) = (&baseline.label, phrase(&self.recommendation.goal));
        if position > 0 {
            let chosen = &self.policies[position];
            let why = match trouble(baseline) {
                Some(trouble) => format!("{kept} {trouble}, and this"),
                None => "it".into(),
            };
            let cost = match self.effects(chosen, Conclusion::Worse) {
                Some(costs) => format!("but takes {costs}"),
                None => "and nothing else is clearly worse".into(),
            };
            let gain = self.movement(self.goal_of(chosen));
            return format!("Choose {}: {why} takes {gain}, {cost}.", chosen.label);
        }
        let (all, before) = (1..self.policies.len(), self.goal_of(baseline));
        let sound = all.clone().filter(|at| self.policies[*at].is_sound());
        let Some(rival) = self.best(sound).or(self.best(all)).map(|at| &self.policies[at]) else {
            return self.capacity();
        };
        let name = match self.policies.len() {
            2 => rival.label.clone(),
            _ => format!("the best of the others, {},", rival.label),
        };
        let after = self.goal_of(rival);
        let [from, to] = [before, after].map(|it| amount(&it.name, it.mean));
        let gains =
            self.effects(rival, Conclusion::Better).map(|it| format!(", although it takes {it}"));
        let gains = gains.unwrap_or_default();
        match (trouble(rival), after.change.and_then(|it| it.verdict)) {
            (Some(_), _) if !baseline.is_sound() => {
                "None of these will do: each one faults, or leaves tasks that never start.".into()
            }
            (Some(trouble), _) => format!("Keep {kept}: {name} {trouble}."),
            (_, Some(Conclusion::Worse)) => {
                format!("Keep {kept}: {name} is worse, and takes {}{gains}.", self.movement(after))
            }
            (_, Some(Conclusion::NoClearDifference))
                if after.loss() < before.loss() - NOTABLE * before.mean =>
            {
                format!(
                    "Keep {kept} for now: {name} takes {}, but chance could explain that{gains}.",
                    self.movement(after)
                )
            }
            (_, Some(Conclusion::NoClearDifference)) => format!(
                "Keep {kept}: {name} makes no clear difference to {goal} ({to} against {from}){gains}."
            ),
            _ => format!(
                "Keep {kept} for now: {name} takes {}, but there is too little data to tell if that \
                 would hold.",
                self.movement(after)
            ),
        }
    }

    /// For one policy alone: whether the cluster keeps up.
    fn capacity(&self) -> String {
        let (only, metric) = (&self.policies[0], self.goal_of(&self.policies[0]));
        let shown = |value: f64| amount(&metric.name, value.max(0.0));
        let range =
            metric.mean_interval.map(|it| format!(" ({} to {})", shown(it.low), shown(it.high)));
        let used = only.metrics.iter().filter(|it| it.name.starts_with("utilisation_"));
        let fullest =
            used.max_by(|a, b| a.mean.total_cmp(&b.mean)).filter(|it| it.name != metric.name);
        let used = fullest
            .map(|it| format!(", and {} is {}", phrase(&it.name), amount(&it.name, it.mean)));
        let verdict = match trouble(only) {
            Some(trouble) => format!("; it {trouble}"),
            None if self.method.overloaded => {
                "; its queue goes for long stretches without draining".into()
            }
            None => String::new(),
        };
        let [range, used] = [range, used].map(Option::unwrap_or_default);
        format!(
            "Under {}, {} is {}{range}{used}{verdict}.",
            only.label,
            phrase(&metric.name),
            shown(metric.mean)
        )
    }

    /// Such as "the mean wait from 2m to 36s".
    fn movement(&self, metric: &Metric) -> String {
        let before = self.policies[0].metric(&metric.name).map_or(0.0, |it| it.mean);
        let [from, to] = [before, metric.mean].map(|value| amount(&metric.name, value));
        format!("{} from {from} to {to}", phrase(&metric.name))
    }

    /// The metrics other than the goal that have this verdict. Means go before their percentiles.
    fn effects(&self, outcome: &Outcome, verdict: Conclusion) -> Option<String> {
        let mut found = Vec::from_iter(outcome.metrics.iter().filter(|it| {
            it.name != self.recommendation.goal
                && it.change.is_some_and(|it| it.verdict == Some(verdict))
        }));
        let details = ["wait_p", "wait_max", "bounded_", "longest_", "stranded_"];
        found.sort_by_key(|it| details.iter().any(|detail| it.name.starts_with(detail)));
        let named = Vec::from_iter(found.iter().take(EFFECTS_NAMED).map(|it| self.movement(it)));
        let more = match found.len().checked_sub(EFFECTS_NAMED) {
            Some(more @ 1..) => format!(" (and {more} more in the table)"),
            _ => String::new(),
        };
        (!named.is_empty()).then(|| named.join(" and ") + &more)
    }
}

fn trouble(outcome: &Outcome) -> Option<&'static str> {
    let deadlock = outcome.deadlock.as_ref().map(|_| "leaves tasks that never start");
    outcome.fault.as_ref().map(|_| "faults").or(deadlock)
}
