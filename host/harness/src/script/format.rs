//! A script as it is written. `docs/scripts.md` describes it.

use std::collections::{BTreeMap, BTreeSet};

use proffer_allocator as allocator;
use proffer_mesos::mistyped;
use proffer_mesos::v1::resource::{DiskInfo, ReservationInfo, SharedInfo, disk_info};
use proffer_mesos::v1::{self, resource::reservation_info, value};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value, json};

use proffer_master::resources::amount;

/// A scenario, with the offers that it should lead to.
#[derive(Clone, Debug)]
pub struct Script {
    pub(super) head: Head,
    pub(super) steps: Vec<Step>,
}

/// A file is no script.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ReadError {
    #[error("it is not a script, which is a JSON object with \"steps\": {0}")]
    Document(String),
    #[error("step {0}: {1}")]
    Step(usize, String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    name: Option<String>,
    description: Option<String>,
    config: Option<Flags>,
    steps: Vec<Map<String, Value>>,
}

#[derive(Clone, Debug)]
pub(super) struct Head {
    name: Option<String>,
    description: Option<String>,
    pub config: Option<Flags>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Flags {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocation_interval_seconds: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_allocatable_resources: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter_gpu_resources: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fair_sharing_excluded_resource_names: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub op: Op,
    pub expect_rescinded: Vec<String>,
    pub expect_status: Option<u16>,
}

/// The keys that any step may have.
#[derive(Deserialize)]
struct Common {
    op: String,
    #[serde(default)]
    expect_rescinded: Vec<String>,
    expect_status: Option<u16>,
}

/// [`Step`] moves its name to and from the key `op`. Serde could, but would then lose track of
/// which key a bad value has.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Op {
    AddAgent(NewAgent),
    RemoveAgent {
        agent: String,
    },
    AddFramework(NewFramework),
    RemoveFramework {
        framework: String,
    },
    SetWeights {
        weights: Amounts,
    },
    SetQuota {
        role: String,
        #[serde(default)]
        guarantees: Amounts,
        #[serde(default)]
        limits: Amounts,
    },
    Allocate(Expectation),
    Launch(Answer),
    Reserve(Answer),
    Unreserve(Answer),
    CreateVolume(Answer),
    DestroyVolume(Answer),
    Decline(Answer),
    DeclineAll {
        framework: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        refuse_seconds: Option<Number>,
    },
    Finish {
        framework: String,
        task: String,
    },
    Fail {
        framework: String,
        task: String,
    },
    Label {
        agent: String,
        attributes: BTreeMap<String, Option<String>>,
    },
    SetTable {
        table: String,
        rows: Value,
    },
    Suppress {
        framework: String,
        #[serde(default)]
        roles: Vec<String>,
    },
    Revive {
        framework: String,
        #[serde(default)]
        roles: Vec<String>,
    },
    Advance {
        seconds: Number,
    },
}

pub(super) type Amounts = BTreeMap<String, Number>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NewAgent {
    pub agent: String,
    pub resources: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attributes: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NewFramework {
    pub framework: String,
    pub roles: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub minimum: Option<Amounts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capabilities: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suppressed_roles: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

/// What a framework does with some of its offers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Answer {
    pub framework: String,
    pub offers: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<NewTask>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Resource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refuse_seconds: Option<Number>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NewTask {
    pub task: String,
    pub resources: Vec<Resource>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Expectation {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<Vec<Offer>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compare: Option<Compare>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect_totals: Option<Vec<Total>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Compare {
    Totals,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Offer {
    pub offer: String,
    pub framework: String,
    pub role: String,
    pub agent: String,
    pub resources: Vec<Resource>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Total {
    pub framework: String,
    pub role: String,
    pub offers: usize,
    pub scalars: Amounts,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Resource {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    scalar: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ranges: Option<Vec<(u64, u64)>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    set: Option<BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    reservations: Vec<Reservation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    volume: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    shared: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", content = "role", rename_all = "UPPERCASE", deny_unknown_fields)]
enum Reservation {
    Static(String),
    Dynamic(String),
}

/// Written without a fraction when it has none, as a person would write it.
#[derive(Clone, Copy, Debug, Deserialize)]
pub(super) struct Number(pub f64);

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 as i64 {
            whole if whole as f64 == self.0 => serializer.serialize_i64(whole),
            _ => serializer.serialize_f64(self.0),
        }
    }
}

impl Script {
    /// Reads a script's JSON.
    pub fn parse(text: &str) -> Result<Self, ReadError> {
        let Document { name, description, config, steps } =
            mistyped::from_str(text.trim_start_matches('\u{feff}')).map_err(ReadError::Document)?;
        let read = |(number, step)| Step::read(step).map_err(|why| ReadError::Step(number, why));
        let steps = (1..).zip(steps).map(read).collect::<Result<_, _>>()?;
        Ok(Self { head: Head { name, description, config }, steps })
    }

    /// Its JSON, with a step on each line so that a change shows well in a diff.
    pub fn to_json(&self) -> String {
        let Head { name, description, config } = &self.head;
        let steps = Vec::from_iter(self.steps.iter().map(|step| format!("\n  {}", step.to_json())));
        let fields = [
            ("name", name.as_ref().map(compact)),
            ("description", description.as_ref().map(compact)),
            ("config", config.as_ref().map(compact)),
            ("steps", Some(format!("[{}\n ]", steps.join(",")))),
        ];
        let lines =
            fields.into_iter().filter_map(|(key, json)| Some(format!(" {key:?}:{}", json?)));
        format!("{{\n{}\n}}\n", Vec::from_iter(lines).join(",\n"))
    }
}

impl Step {
    fn read(mut keys: Map<String, Value>) -> Result<Self, String> {
        let common = ["op", "expect_rescinded", "expect_status"].map(|key| keys.remove_entry(key));
        let Common { op, expect_rescinded, expect_status } =
            mistyped::from_value(&Map::from_iter(common.into_iter().flatten()).into())?;
        let op = mistyped::from_value(&json!({op: keys}))?;
        Ok(Self { op, expect_rescinded, expect_status })
    }

    fn to_json(&self) -> String {
        let (name, fields) = self.op.name_and_fields();
        let rescinded = Some(&self.expect_rescinded).filter(|labels| !labels.is_empty());
        let parts = [
            Some(format!("\"op\":\"{name}\"")),
            Some(fields).filter(|fields| !fields.is_empty()),
            rescinded.map(|labels| format!("\"expect_rescinded\":{}", compact(labels))),
            self.expect_status.map(|status| format!("\"expect_status\":{status}")),
        ];
        format!("{{{}}}", Vec::from_iter(parts.into_iter().flatten()).join(","))
    }
}

impl Op {
    /// The two parts of `{"NAME":{FIELDS}}`. As text, the fields keep their order.
    pub fn name_and_fields(&self) -> (String, String) {
        let json = compact(self);
        let parts = json[2..json.len() - 2].split_once("\":{");
        let (name, fields) = parts.expect("every op has named fields");
        (name.into(), fields.into())
    }
}

pub(super) fn compact(part: &impl Serialize) -> String {
    serde_json::to_string(part).expect("a script's parts have only text as their keys")
}

impl Resource {
    pub fn to_message(&self) -> v1::Resource {
        let kind = match self {
            Self { ranges: Some(_), .. } => value::Type::Ranges,
            Self { set: Some(_), .. } => value::Type::Set,
            _ => value::Type::Scalar,
        };
        let range = |&(begin, end): &(u64, u64)| value::Range { begin, end };
        let disk = |id: &String| DiskInfo {
            persistence: Some(disk_info::Persistence { id: id.clone(), principal: None }),
            volume: Some(v1::Volume {
                container_path: id.clone(),
                mode: v1::volume::Mode::Rw.into(),
                ..Default::default()
            }),
            source: None,
        };
        v1::Resource {
            name: self.name.clone(),
            r#type: kind.into(),
            scalar: self.scalar.map(|it| value::Scalar { value: it.0 }),
            ranges: self
                .ranges
                .as_ref()
                .map(|it| value::Ranges { range: it.iter().map(range).collect() }),
            set: self.set.clone().map(|it| value::Set { item: it.into_iter().collect() }),
            reservations: self.reservations.iter().map(Reservation::to_message).collect(),
            disk: self.volume.as_ref().map(disk),
            shared: self.shared.then_some(SharedInfo {}),
            ..Default::default()
        }
    }

    /// In order of name.
    pub fn list(resources: &allocator::Resources) -> Vec<Self> {
        let mut list = Vec::from_iter(resources.iter().map(Self::from));
        list.sort_by(|a, b| a.name.cmp(&b.name));
        list
    }
}

impl Reservation {
    fn to_message(&self) -> ReservationInfo {
        let (kind, role) = match self {
            Self::Static(role) => (reservation_info::Type::Static, role),
            Self::Dynamic(role) => (reservation_info::Type::Dynamic, role),
        };
        ReservationInfo {
            r#type: Some(kind.into()),
            role: Some(role.clone()),
            ..Default::default()
        }
    }
}

impl From<allocator::Resource> for Resource {
    fn from(resource: allocator::Resource) -> Self {
        let level = |it: allocator::Reservation| match it.dynamic {
            true => Reservation::Dynamic(it.role),
            false => Reservation::Static(it.role),
        };
        let mut written = Self {
            name: resource.name.to_string(),
            shared: resource.is_shared(),
            reservations: resource.reservations.into_iter().map(level).collect(),
            volume: resource.volume.map(|volume| volume.id),
            ..Default::default()
        };
        match resource.value {
            allocator::Value::Scalar(it) => written.scalar = Some(Number(amount(it))),
            allocator::Value::Ranges(it) => {
                written.ranges = Some(it.iter().map(|range| range.into_inner()).collect());
            }
            allocator::Value::Set(it) => written.set = Some(it),
        }
        written
    }
}
