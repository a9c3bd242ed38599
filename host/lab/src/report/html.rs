//! The report: one page that loads nothing and runs nothing.

use proffer_allocator::text::printable;
use proffer_stats::Conclusion;

use super::plots::{self, Axis};
use super::{Finding, Table};
use crate::comparison::Comparison;
use crate::metrics::Plots;
use crate::study::Trial;

/// Shorter waits are drawn as this long, since the scale is logarithmic.
const SHORTEST_WAIT: f64 = 0.01;

type Line<'a> = (&'a str, &'a [(f64, f64)]);

impl Comparison {
    /// The verdict, then plots, then tables.
    pub fn html(&self) -> String {
        let labels: Vec<&str> =
            self.policies.iter().map(|outcome| outcome.label.as_str()).collect();
        let title = labels.join(" vs ");
        let title = text(&title);
        let style = include_str!("report.css");
        let findings = all(self.findings().iter(), finding);
        let circumstances =
            all(self.circumstances().iter(), |line| format!("<li>{}</li>", text(line)));
        let plots = all(self.trials.iter().take(1), |trial| plots(&labels, trial));
        let tables = all(self.tables().iter(), table);
        let frameworks = table(&self.framework_table());
        format!(
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title} · Proffer</title>
<style>{style}</style>
<main>
<h1>{title}</h1>
{findings}
<ul class="circumstances">{circumstances}</ul>
{plots}
<h2>All metrics</h2>
{tables}
<h2>The busiest frameworks</h2>
{frameworks}
</main>
</html>
"#
        )
    }
}

fn text(untrusted: &str) -> String {
    html_escape::encode_safe(&printable(untrusted)).into_owned()
}

fn all<T>(items: impl Iterator<Item = T>, render: impl Fn(T) -> String) -> String {
    items.map(render).collect()
}

fn class(verdict: &str) -> &'static str {
    let classes = [(Conclusion::Better, "better"), (Conclusion::Worse, "worse")];
    classes.into_iter().find(|(it, _)| it.to_string() == verdict).map_or("unclear", |it| it.1)
}

fn finding(finding: &Finding) -> String {
    let sentences = all(finding.sentences.iter(), |sentence| format!("<p>{}</p>", text(sentence)));
    format!(
        "<section class=\"finding {}\">{sentences}</section>\n",
        class(&finding.verdict.to_string())
    )
}

fn table(table: &Table) -> String {
    let headings = all(table.headings.iter(), |it| format!("<th scope=\"col\">{}</th>", text(it)));
    let rows = all(table.rows.iter(), |row| {
        let cells = all(row.iter(), |cell| format!("<td>{}</td>", text(cell)));
        format!("<tr class=\"{}\">{cells}</tr>\n", class(row.last().map_or("", String::as_str)))
    });
    format!(
        "<div class=\"table\"><table><thead><tr>{headings}</tr></thead><tbody>{rows}</tbody></table></div>\n"
    )
}

fn plots(labels: &[&str], trial: &Trial) -> String {
    let runs: Vec<(&str, &Plots)> =
        labels.iter().zip(&trial.runs).map(|(label, run)| (*label, &run.1.plots)).collect();
    let (mut time, unit) = Axis::time(trial.horizon.as_secs_f64());
    time.range.start = trial.workload.window.as_secs_f64() / unit;
    let over_time =
        |caption: &str, y: Axis, lines: &[Line]| figure(caption, (&time, unit), &y, lines);
    let resources = runs.first().map_or(&[][..], |(_, plots)| &plots.utilisation);

    let mut figures = all(resources.iter().enumerate(), |(at, (name, _))| {
        let lines: Vec<Line> =
            runs.iter().map(|(label, it)| (*label, &it.utilisation[at].1[..])).collect();
        over_time(&format!("Utilisation of {name}"), Axis::percent("In use", 1.0), &lines)
    });
    let queues: Vec<Line> = runs.iter().map(|(label, plots)| (*label, &plots.queue[..])).collect();
    figures += &over_time("Queue", Axis::plain("Tasks waiting", highest(&queues) * 1.05), &queues);
    figures += &waits(&runs);

    let shares: Vec<Vec<Line>> = runs
        .iter()
        .map(|(_, plots)| plots.shares.iter().map(|(name, it)| (name.as_str(), &it[..])).collect())
        .collect();
    let most = highest(&shares.concat());
    let shares = all(labels.iter().zip(&shares), |(label, lines)| {
        over_time(&format!("Under {label}"), Axis::percent("Dominant share", most), lines)
    });
    format!(
        "<h2>The run with seed {}</h2><div class=\"plots\">{figures}</div>\n\
         <h2>Shares of the busiest frameworks</h2><div class=\"plots\">{shares}</div>",
        trial.seed
    )
}

fn highest(lines: &[Line]) -> f64 {
    lines.iter().flat_map(|(_, points)| *points).map(|point| point.1).fold(0.0, f64::max)
}

fn waits(runs: &[(&str, &Plots)]) -> String {
    let all_waits =
        || runs.iter().flat_map(|(_, plots)| &plots.waits).map(|wait| wait.max(SHORTEST_WAIT));
    let x = Axis::log_seconds(
        "Wait (seconds)",
        all_waits().fold(f64::MAX, f64::min),
        all_waits().fold(0.0, f64::max),
    );
    let curve = |waits: &[f64]| -> Vec<(f64, f64)> {
        let point = |(at, wait): (usize, &f64)| {
            (wait.max(SHORTEST_WAIT).log10(), at as f64 / (waits.len() - 1) as f64)
        };
        waits.iter().enumerate().map(point).collect()
    };
    let curves: Vec<_> = runs.iter().map(|(label, plots)| (*label, curve(&plots.waits))).collect();
    let lines: Vec<Line> = curves.iter().map(|(label, curve)| (*label, &curve[..])).collect();
    figure("Distribution of waits", (&x, 1.0), &Axis::percent("Tasks started", 1.0), &lines)
}

fn figure(caption: &str, (x, unit): (&Axis, f64), y: &Axis, lines: &[Line]) -> String {
    let legend = all(lines.iter().enumerate(), |(at, (name, _))| {
        format!("<span><i style=\"background:{}\"></i>{}</span>", plots::colour(at), text(name))
    });
    let scaled = |(_, points): &Line| points.iter().map(|(x, y)| (x / unit, *y)).collect();
    let svg = plots::draw(x, y, lines.iter().map(scaled).collect());
    let svg =
        svg.unwrap_or_else(|error| format!("<p>This could not be drawn: {}</p>", text(&error)));
    format!("<figure><figcaption><b>{}</b>{legend}</figcaption>{svg}</figure>\n", text(caption))
}
