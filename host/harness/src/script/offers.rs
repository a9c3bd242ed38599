//! A round's offers as a script writes them.

use std::collections::{BTreeMap, BTreeSet};

use proffer_allocator::{Quantities, Resource, to_thousandths};

use super::format::{self, Expectation, Number, Op, Step, Total};
use proffer_master::Offer;
use proffer_master::resources::{self, amount};

/// Hands out `o1`, `o2` and so on, but for those that the script gives to offers itself.
pub(super) struct Labels {
    taken: BTreeSet<String>,
    last: usize,
}

impl Labels {
    pub fn new(steps: &[Step]) -> Self {
        let expected = steps.iter().filter_map(|step| match &step.op {
            Op::Allocate(expectation) => expectation.expect.as_ref(),
            _ => None,
        });
        Self { taken: expected.flatten().map(|it| it.offer.clone()).collect(), last: 0 }
    }

    fn fresh(&mut self) -> String {
        loop {
            self.last += 1;
            let label = format!("o{}", self.last);
            if !self.taken.contains(&label) {
                return label;
            }
        }
    }

    /// The expectation that `offers` would meet, in the manner of `old` and with its labels.
    pub fn describe(
        &mut self,
        old: &Expectation,
        mut offers: Vec<Offer>,
        by_label: &mut BTreeMap<String, Offer>,
    ) -> Expectation {
        if old.compare.is_some() || old.expect_totals.is_some() {
            let compare = Some(format::Compare::Totals);
            return Expectation { expect: None, compare, expect_totals: Some(totals(&offers)) };
        }
        offers.sort_by(|a, b| parties(a).cmp(&parties(b)));
        let known = old.expect.iter().flatten();
        let known: BTreeMap<_, _> =
            known.map(|it| ((&*it.agent, &*it.framework, &*it.role), &it.offer)).collect();
        let mut expect = Vec::new();
        for offer in offers {
            let (agent, framework, role) = parties(&offer);
            let label =
                known.get(&parties(&offer)).map_or_else(|| self.fresh(), |it| (*it).clone());
            expect.push(format::Offer {
                offer: label.clone(),
                framework: framework.to_owned(),
                role: role.to_owned(),
                agent: agent.to_owned(),
                resources: format::Resource::list(&offer.resources),
            });
            by_label.insert(label, offer);
        }
        Expectation { expect: Some(expect), compare: None, expect_totals: None }
    }
}

fn parties(offer: &Offer) -> (&str, &str, &str) {
    (&offer.agent.info.hostname, &offer.to.framework.name, &offer.to.role)
}

fn totals(offers: &[Offer]) -> Vec<Total> {
    let mut sums = BTreeMap::<_, (usize, Quantities)>::new();
    for offer in offers {
        let (count, sum) = sums.entry((&offer.to.framework.name, &offer.to.role)).or_default();
        *count += 1;
        *sum += &offer.resources.scalars();
    }
    let totals = sums.into_iter().map(|((framework, role), (offers, sum))| Total {
        framework: framework.clone(),
        role: role.to_string(),
        offers,
        scalars: sum.iter().map(|(name, it)| (name.to_string(), Number(amount(it)))).collect(),
    });
    totals.collect()
}

/// A sorted line for each offer or total. Two expectations are the same if their lines are.
pub(super) fn lines(expectation: &Expectation) -> Result<Vec<String>, String> {
    let mut lines: Vec<_> = match expectation {
        Expectation { expect: Some(offers), compare: None, expect_totals: None } => {
            offers.iter().map(offer_line).collect::<Result<_, _>>()?
        }
        Expectation { expect: None, expect_totals: Some(totals), .. } => {
            totals.iter().map(total_line).collect()
        }
        Expectation { expect: None, .. } => {
            return Err("it expects nothing yet: fill that in with --record".into());
        }
        _ => return Err("give either \"expect\", or \"compare\" and \"expect_totals\"".into()),
    };
    lines.sort();
    Ok(lines)
}

fn offer_line(offer: &format::Offer) -> Result<String, String> {
    let messages = Vec::from_iter(offer.resources.iter().map(format::Resource::to_message));
    let parts = Vec::from_iter(resources::from_messages(&messages)?.iter().map(resource_text));
    Ok(format!("{} to {} as {}: {}", offer.agent, offer.framework, offer.role, parts.join("; ")))
}

/// With the whole stack of reservations, as in `cpus(a, dynamic a/x):1`.
fn resource_text(mut resource: Resource) -> String {
    let levels = resource
        .reservations
        .iter()
        .map(|it| format!("{}{}", if it.dynamic { "dynamic " } else { "" }, it.role));
    let stack = Vec::from_iter(levels).join(", ");
    if let Some(last) = resource.reservations.last_mut() {
        last.role = stack;
    }
    resource.to_string()
}

fn total_line(Total { framework, role, offers, scalars }: &Total) -> String {
    let sum: Quantities =
        scalars.iter().map(|(name, it)| (name.as_str().into(), to_thousandths(it.0))).collect();
    format!("{offers} to {framework} as {role}, in all {sum}")
}
