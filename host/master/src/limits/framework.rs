//! How large a framework's terms may be, and what they add to the totals.

use proffer_allocator::FrameworkKey;
use proffer_mesos::scheduler::OfferConstraints;
use proffer_mesos::v1;
use prost::Message;
use rustc_hash::FxHashSet;

use super::{KIB, MIB, Total, Totals, check_bytes};
use crate::frameworks::{constraints, roles_of};
use crate::refusal::ensure;
use crate::{Master, resources, role};

const MAX_INFO_BYTES: u64 = MIB;
const MAX_CONSTRAINT_BYTES: u64 = MIB;
const MAX_TEXT_BYTES: u64 = 4 * KIB;
const MAX_LABELS: usize = 1024;
const MAX_LABEL_BYTES: u64 = 64 * KIB;
/// For one role.
const MAX_MINIMUMS: usize = 64;
/// In one minimum, or one REQUEST.
const MAX_NAMES: usize = 32;

/// The totals that a framework's terms count towards.
const OF_TERMS: [Total; 4] =
    [Total::Frameworks, Total::Roles, Total::FrameworkBytes, Total::Constraints];

/// Checks the resources that a minimum or a REQUEST names.
pub(crate) fn check_names<'a>(
    what: &str,
    names: impl Iterator<Item = &'a str>,
) -> Result<(), String> {
    for (position, name) in names.enumerate() {
        ensure!(position < MAX_NAMES, "{what} may name at most {MAX_NAMES} resources");
        resources::check_name(name)?;
    }
    Ok(())
}

fn check_info(info: &v1::FrameworkInfo) -> Result<(), String> {
    let texts = [
        ("name", info.name.as_str()),
        ("user", &info.user),
        ("principal", info.principal()),
        ("hostname", info.hostname()),
        ("webui_url", info.webui_url()),
    ];
    for (field, text) in texts {
        check_bytes(&format!("'FrameworkInfo.{field}'"), text.len(), MAX_TEXT_BYTES)?;
    }
    if let Some(labels) = &info.labels {
        ensure!(
            labels.labels.len() <= MAX_LABELS,
            "A framework may have at most {MAX_LABELS} labels"
        );
        check_bytes("'FrameworkInfo.labels'", labels.encoded_len(), MAX_LABEL_BYTES)?;
    }
    for minimums in info.offer_filters.values().flat_map(|it| &it.min_allocatable_resources) {
        ensure!(
            minimums.quantities.len() <= MAX_MINIMUMS,
            "A framework may declare at most {MAX_MINIMUMS} minimums for one role"
        );
        for minimum in &minimums.quantities {
            check_names("A minimum", minimum.quantities.keys().map(String::as_str))?;
        }
    }
    roles_of(info).try_for_each(role::check_size)?;
    check_bytes("'FrameworkInfo'", info.encoded_len(), MAX_INFO_BYTES)
}

impl Master {
    /// Checks new terms before any work is done on them. What a framework has already, it may keep.
    pub(crate) fn check_terms_fit(
        &self,
        known: Option<FrameworkKey>,
        info: &v1::FrameworkInfo,
        constraints: Option<&OfferConstraints>,
    ) -> Result<(), String> {
        let is_unchanged = |key: FrameworkKey| {
            let old = &*self.frameworks[key].info;
            *old == v1::FrameworkInfo { local_owner: old.local_owner.clone(), ..info.clone() }
        };
        if !known.is_some_and(is_unchanged) {
            check_info(info)?;
        }
        if let Some(constraints) = constraints {
            check_bytes("'OfferConstraints'", constraints.encoded_len(), MAX_CONSTRAINT_BYTES)?;
            constraints::check_count(constraints)?;
        }
        let had = known.map(|key| self.totals_in_use.of_framework(key)).unwrap_or_default();
        let (wanted, principal) = (self.totals_of(known, info, constraints), counted_under(info));
        OF_TERMS.into_iter().try_for_each(|total| {
            self.check_room(principal, total, wanted[total].saturating_sub(had[total]))
        })
    }

    /// Enters a framework's present terms in the totals.
    pub(crate) fn count_terms(&mut self, key: FrameworkKey) {
        let framework = &self.frameworks[key];
        let now = self.totals_of(Some(key), &framework.info, Some(&framework.constraints));
        self.totals_in_use.assign(key, counted_under(&framework.info));
        self.totals_in_use
            .change(key, |totals| OF_TERMS.iter().for_each(|it| totals[*it] = now[*it]));
    }

    fn totals_of(
        &self,
        known: Option<FrameworkKey>,
        info: &v1::FrameworkInfo,
        constraints: Option<&OfferConstraints>,
    ) -> Totals {
        // A framework stays in a role that it has left for as long as it runs anything there.
        let members = known.into_iter().flat_map(|key| self.allocator.members_of(key));
        let busy = members.filter(|it| it.tasks + it.executors > 0).map(|it| it.role);
        let roles: FxHashSet<_> = roles_of(info).chain(busy).collect();
        let tree: FxHashSet<_> = roles.iter().flat_map(|it| role::with_ancestors(it)).collect();
        let labels = info.labels.as_ref().map_or(0, Message::encoded_len);
        let shown = info.name.len() + info.principal().len() + labels;
        let held = info.encoded_len() + constraints.map_or(0, Message::encoded_len);

        let mut totals = Totals::default();
        totals[Total::Frameworks] = 1;
        totals[Total::Roles] = tree.len() as u64;
        totals[Total::FrameworkBytes] = (held + shown * roles.len().saturating_sub(1)) as u64;
        totals[Total::Constraints] = constraints.map_or(0, constraints::size);
        totals
    }
}

/// The principal whose totals a framework counts towards. A local user may claim any principal, so
/// it counts under its own name, unless it is an operator.
fn counted_under(info: &v1::FrameworkInfo) -> &str {
    let tenant = info.local_owner.as_ref().filter(|owner| !owner.is_operator);
    tenant.map(|owner| &owner.name).or(info.principal.as_ref()).unwrap_or(&info.user)
}
