//! Has the operator told of a name that the cluster does not have, which is most often a typo.
//!
//! Call these in [`validate`](crate::Policy::validate), so that the warning comes at activation. A
//! name that a hook passes to `at_most`, `Resources::get`, `Role::is_within`, `Round::spread` or
//! `Round::data` is checked when it is first used. In a unit test they do nothing.

use crate::abi;
use crate::guest::imports::expect;

/// Some agent should have this resource.
pub fn resource(name: &str) {
    expect(abi::EXPECT_RESOURCE, name);
}

/// Some framework, reservation, weight or quota should be in this role or below it.
pub fn role(path: &str) {
    expect(abi::EXPECT_ROLE, path);
}

/// Some agent should have this [attribute](crate::Agent::attribute).
pub fn attribute(name: &str) {
    expect(abi::EXPECT_ATTRIBUTE, name);
}

/// This table should be published.
pub fn table(name: &str) {
    expect(abi::EXPECT_TABLE, name);
}
