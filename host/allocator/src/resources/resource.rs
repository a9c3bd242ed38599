use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt;

use proffer_sdk::abi::from_thousandths;

use super::{Name, Ranges};

/// An amount as thousandths, rounded as Mesos rounds. NaN and negative amounts are zero.
pub fn to_thousandths(amount: f64) -> i64 {
    ((amount * 1000.0).round() as i64).max(0)
}

/// Some of one resource, with its reservations and, for a persistent volume, its identity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    /// Such as `cpus`.
    pub name: Name,
    /// How much, or which.
    pub value: Value,
    /// Outermost first. The last one says which role may use the resource.
    pub reservations: Vec<Reservation>,
    /// Set for a persistent volume.
    pub volume: Option<Volume>,
}

/// How much there is of a resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// In thousandths.
    Scalar(i64),
    /// Numbers, such as ports.
    Ranges(Ranges),
    /// Named members.
    Set(BTreeSet<String>),
}

/// One level of a reservation.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reservation {
    /// For whom.
    pub role: String,
    /// Whether it was made by a call, and not by the agent's flags.
    pub dynamic: bool,
    /// Who made it.
    pub principal: Option<String>,
    /// Sorted, because their order does not tell two reservations apart.
    pub labels: Vec<(String, Option<String>)>,
}

/// A persistent volume. As in Mesos, only `id` and `shared` tell two of one size apart, so each
/// task may mount it where and how it likes.
#[derive(Clone, Debug, Default)]
pub struct Volume {
    /// The persistence id.
    pub id: String,
    /// Who created it.
    pub principal: Option<String>,
    /// Where it appears in a sandbox.
    pub container_path: String,
    /// Whether it is to be mounted read-only.
    pub read_only: bool,
    /// Whether several tasks may use it at once.
    pub shared: bool,
}

impl PartialEq for Volume {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id && self.shared == other.shared
    }
}

impl Eq for Volume {}

impl Resource {
    /// An unreserved resource.
    pub fn new(name: impl Into<Name>, value: Value) -> Self {
        Self { name: name.into(), value, reservations: Vec::new(), volume: None }
    }

    /// An unreserved scalar, such as 2 `cpus`.
    pub fn scalar(name: impl Into<Name>, amount: f64) -> Self {
        Self::new(name, Value::Scalar(to_thousandths(amount)))
    }

    /// The role that it is reserved for.
    pub fn role(&self) -> Option<&str> {
        self.reservations.last().map(|reservation| reservation.role.as_str())
    }

    /// Whether `role` may be offered it: it is unreserved, or reserved for the role or one above.
    pub fn is_open_to(&self, role: &str) -> bool {
        self.role().is_none_or(|owner| is_within(role, owner))
    }

    /// Whether it is a shared volume.
    pub fn is_shared(&self) -> bool {
        self.volume.as_ref().is_some_and(|volume| volume.shared)
    }

    /// Whether it is a scalar.
    pub fn is_scalar(&self) -> bool {
        matches!(self.value, Value::Scalar(_))
    }

    /// Equal exactly when the two can be added up. Volumes cannot, unless they are the same one.
    pub(super) fn cmp_kind(&self, other: &Self) -> Ordering {
        fn kind(resource: &Resource) -> impl Ord {
            let volume = resource.volume.as_ref();
            let volume = volume.map(|it| (&it.id, it.shared, resource.value.thousandths()));
            let value = match resource.value {
                Value::Scalar(_) => 0,
                Value::Ranges(_) => 1,
                Value::Set(_) => 2,
            };
            (&resource.name, value, &resource.reservations, volume)
        }
        kind(self).cmp(&kind(other))
    }
}

/// Whether `role` is `ancestor` or lies below it.
pub fn is_within(role: &str, ancestor: &str) -> bool {
    role.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Value {
    /// The amount; for ranges and sets, the number of members.
    pub fn thousandths(&self) -> i64 {
        let members = match self {
            Self::Scalar(thousandths) => return *thousandths,
            Self::Ranges(ranges) => ranges.count(),
            Self::Set(set) => set.len() as u64,
        };
        i64::try_from(members).unwrap_or(i64::MAX).saturating_mul(1000)
    }

    pub(super) fn contains(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Scalar(a), Self::Scalar(b)) => a >= b,
            (Self::Ranges(a), Self::Ranges(b)) => a.contains(b),
            (Self::Set(a), Self::Set(b)) => a.is_superset(b),
            _ => false,
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        match (self, other) {
            (Self::Scalar(a), Self::Scalar(b)) => *a = a.saturating_add(*b),
            (Self::Ranges(a), Self::Ranges(b)) => a.add(b),
            (Self::Set(a), Self::Set(b)) => a.extend(b.iter().cloned()),
            _ => {}
        }
    }

    pub(super) fn subtract(&mut self, other: &Self) {
        match (self, other) {
            (Self::Scalar(a), Self::Scalar(b)) => *a = (*a - b).max(0),
            (Self::Ranges(a), Self::Ranges(b)) => a.subtract(b),
            (Self::Set(a), Self::Set(b)) => a.retain(|member| !b.contains(member)),
            _ => {}
        }
    }

    pub(super) fn truncate(&mut self, thousandths: i64) {
        let members = thousandths / 1000;
        match self {
            Self::Scalar(amount) => *amount = thousandths.min(*amount),
            Self::Ranges(ranges) => ranges.truncate(members as u64),
            Self::Set(set) => *set = set.iter().take(members as usize).cloned().collect(),
        }
    }
}

/// As Mesos writes it: `disk(web)[data]:1024`.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.name)?;
        if let Some(role) = self.role() {
            write!(f, "({role})")?;
        }
        if let Some(volume) = &self.volume {
            write!(f, "[{}]{}", volume.id, if volume.shared { "<SHARED>" } else { "" })?;
        }
        match &self.value {
            Value::Scalar(thousandths) => write!(f, ":{}", from_thousandths(*thousandths)),
            Value::Ranges(ranges) => {
                let parts = ranges.iter().map(|range| format!("{}-{}", range.start(), range.end()));
                write!(f, ":[{}]", parts.collect::<Vec<_>>().join(","))
            }
            Value::Set(set) => write!(f, ":{{{}}}", Vec::from_iter(set.clone()).join(",")),
        }
    }
}
