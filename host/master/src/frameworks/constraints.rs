//! A framework's offer constraints, put in the allocator's words.

use proffer_allocator::constraints::{Constraint, Constraints, Pattern, Predicate, Selector};
use proffer_mesos::scheduler::attribute_constraint::selector::PseudoattributeType;
use proffer_mesos::scheduler::attribute_constraint::{predicate, selector};
use proffer_mesos::scheduler::offer_constraints::{RoleConstraints, role_constraints::Group};
use proffer_mesos::scheduler::{AttributeConstraint, OfferConstraints};

use crate::refusal::ensure;

/// Every round tests each of them against each agent, and the master compiles their patterns.
const MAX_CONSTRAINTS: usize = 1000;

fn each(constraints: &OfferConstraints) -> impl Iterator<Item = &AttributeConstraint> {
    let groups = constraints.role_constraints.values().flat_map(|role| &role.groups);
    groups.flat_map(|group| &group.attribute_constraints)
}

pub(crate) fn check_count(constraints: &OfferConstraints) -> Result<(), String> {
    ensure!(
        each(constraints).count() <= MAX_CONSTRAINTS,
        "A framework may have at most {MAX_CONSTRAINTS} offer constraints"
    );
    Ok(())
}

/// One for each constraint, or the size of its pattern. An invalid one is refused when it is read.
pub(crate) fn size(constraints: &OfferConstraints) -> u64 {
    use predicate::Predicate::{TextMatches, TextNotMatches};
    let size = |constraint: &AttributeConstraint| match &constraint.predicate.predicate {
        Some(TextMatches(text)) => Pattern::size(&text.regex).unwrap_or(1),
        Some(TextNotMatches(text)) => Pattern::size(&text.regex).unwrap_or(1),
        _ => 1,
    };
    each(constraints).map(size).sum()
}

pub(super) fn read(role: Option<&RoleConstraints>) -> Result<Constraints, String> {
    let Some(RoleConstraints { groups }) = role else { return Ok(Constraints::default()) };
    ensure!(!groups.is_empty(), "'OfferConstraints' has empty 'RoleConstraints'");
    let read_group = |group: &Group| {
        ensure!(!group.attribute_constraints.is_empty(), "'OfferConstraints' has an empty 'Group'");
        group.attribute_constraints.iter().map(read_constraint).collect()
    };
    groups.iter().map(read_group).collect::<Result<_, _>>().map(Constraints)
}

fn read_constraint(constraint: &AttributeConstraint) -> Result<Constraint, String> {
    use predicate::Predicate::*;
    let selector = match &constraint.selector.selector {
        Some(selector::Selector::AttributeName(name)) => Selector::Attribute(name.clone()),
        Some(selector::Selector::PseudoattributeType(kind)) => {
            match PseudoattributeType::try_from(*kind) {
                Ok(PseudoattributeType::Hostname) => Selector::Hostname,
                Ok(PseudoattributeType::Region) => Selector::Region,
                Ok(PseudoattributeType::Zone) => Selector::Zone,
                _ => return Err("An offer constraint has an unknown 'pseudoattribute_type'".into()),
            }
        }
        None => return Err("An offer constraint has an empty 'selector'".into()),
    };
    let compile = |regex: &str| {
        Pattern::new(regex)
            .map_err(|why| format!("An offer constraint has an invalid regex: {why}"))
    };
    let predicate = match &constraint.predicate.predicate {
        Some(Exists(_)) => Predicate::Exists,
        Some(NotExists(_)) => Predicate::NotExists,
        Some(TextEquals(text)) => Predicate::Equals(text.value.clone()),
        Some(TextNotEquals(text)) => Predicate::NotEquals(text.value.clone()),
        Some(TextMatches(text)) => Predicate::Matches(compile(&text.regex)?),
        Some(TextNotMatches(text)) => Predicate::NotMatches(compile(&text.regex)?),
        None => return Err("An offer constraint has an empty 'predicate'".into()),
    };
    Ok(Constraint { selector, predicate })
}
