//! A framework's offer constraints, put in the allocator's words.

use proffer_allocator::constraints::{Constraint, Constraints, Pattern, Predicate, Selector};
use proffer_mesos::scheduler::attribute_constraint::selector::PseudoattributeType;
use proffer_mesos::scheduler::attribute_constraint::{predicate, selector};
use proffer_mesos::scheduler::offer_constraints::{RoleConstraints, role_constraints::Group};
use proffer_mesos::scheduler::{AttributeConstraint, OfferConstraints};

use crate::refusal::ensure;

/// Every round tests each of them against each agent, and the master compiles their patterns.
const MAX_CONSTRAINTS: usize = 1000;

pub(super) fn check_size(constraints: &OfferConstraints) -> Result<(), String> {
    let groups = constraints.role_constraints.values().flat_map(|role| &role.groups);
    let count: usize = groups.map(|group| group.attribute_constraints.len()).sum();
    ensure!(
        count <= MAX_CONSTRAINTS,
        "A framework may have at most {MAX_CONSTRAINTS} offer constraints"
    );
    Ok(())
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
