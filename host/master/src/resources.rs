//! Between the resources of the Mesos APIs and those of the allocator.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};

use proffer_allocator::{
    Quantities, Ranges, Reservation, Resource, Resources, Value, Volume, is_within, to_thousandths,
};
use proffer_mesos::text::{self, MAX_SCALAR};
use proffer_mesos::v1::resource::{self, ReservationInfo, disk_info, reservation_info};
use proffer_mesos::v1::{self, value, volume};
use proffer_mesos::validate_id;

use crate::refusal::ensure;
use crate::role;

/// The most entries in one list of resources, and so the most kinds that one agent can have.
pub const MAX_RESOURCES: usize = 4096;

const MAX_NAME_BYTES: u64 = 128;

/// Reads resources in either of Mesos's formats. The error is fit to show to their sender.
pub fn from_messages(messages: &[v1::Resource]) -> Result<Resources, String> {
    Ok(read(messages, None)?.into_iter().collect())
}

/// Writes resources in the `reservations` format.
pub fn to_messages(resources: &Resources) -> Vec<v1::Resource> {
    write(resources, None, Format::Refined)
}

/// Reads the value of `--min_allocatable_resources`, such as `cpus:0.01|mem:32`.
pub fn parse_minimums(text: &str) -> Result<Vec<Quantities>, String> {
    let alternative = |part: &str| {
        let resources = from_messages(&text::parse_resources(part).map_err(|it| it.to_string())?)?;
        let plain = resources.iter().all(|it| it.is_scalar() && it.role().is_none());
        ensure!(plain, "{part:?} must hold only names and numbers, as in cpus:1;mem:32");
        Ok(resources.quantities())
    };
    text.split('|').filter(|part| !part.trim().is_empty()).map(alternative).collect()
}

/// Reads each entry by itself. An entry that names the role it is allocated to must name `role`.
pub(crate) fn read(messages: &[v1::Resource], role: Option<&str>) -> Result<Vec<Resource>, String> {
    ensure!(messages.len() <= MAX_RESOURCES, "A list may hold at most {MAX_RESOURCES} resources");
    let read_one = |message: &v1::Resource| {
        if let Some((named, role)) = allocation_role(message).zip(role) {
            ensure!(named == role, "It is allocated to '{named}', but was offered to '{role}'");
        }
        read_resource(message)
    };
    let named = |message: &v1::Resource| {
        read_one(message).map_err(|why| format!("Resource '{}' is invalid: {why}", message.name))
    };
    messages.iter().map(named).collect()
}

/// For a name that may be new to the cluster.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    crate::limits::check_bytes("The name of a resource", name.len(), MAX_NAME_BYTES)
}

pub(crate) fn allocation_role(message: &v1::Resource) -> Option<&str> {
    message.allocation_info.as_ref()?.role.as_deref()
}

/// Reads amounts by name, as quota and declared minimums give them. Zeros are kept.
pub(crate) fn read_amounts(
    amounts: &BTreeMap<String, value::Scalar>,
) -> Result<BTreeMap<String, i64>, String> {
    ensure!(amounts.len() <= MAX_RESOURCES, "At most {MAX_RESOURCES} resources may be named");
    let entry = |(name, scalar): (&String, &value::Scalar)| {
        let amount = read_scalar(scalar).map_err(|why| format!("'{name}' is invalid: {why}"))?;
        Ok((name.clone(), amount))
    };
    amounts.iter().map(entry).collect()
}

pub(crate) fn quantities(amounts: &BTreeMap<String, i64>) -> Quantities {
    amounts.iter().map(|(name, amount)| (name.as_str().into(), *amount)).collect()
}

/// Thousandths in a resource's own units.
pub fn amount(thousandths: i64) -> f64 {
    thousandths as f64 / 1000.0
}

/// Only a task can hold part of a GPU.
pub(crate) fn check_whole_gpus(resources: &[Resource]) -> Result<(), String> {
    let gpus = resources.iter().filter(|resource| resource.name == "gpus".into());
    let parts: i64 = gpus.map(|resource| resource.value.thousandths() % 1000).sum();
    ensure!(parts % 1000 == 0, "The 'gpus' resource must be an unsigned integer");
    Ok(())
}

/// No two volumes of one role may share an id, since it names their directory.
pub(crate) fn check_unique_volumes<'a>(
    resources: impl IntoIterator<Item = &'a Resource>,
) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for resource in resources {
        if let Some(Volume { id, .. }) = &resource.volume {
            ensure!(seen.insert((resource.role(), id)), "Persistence ID '{id}' is not unique");
        }
    }
    Ok(())
}

fn read_resource(message: &v1::Resource) -> Result<Resource, String> {
    ensure!(!message.name.is_empty(), "Empty resource name");
    ensure!(message.revocable.is_none(), "Proffer does not support revocable resources");
    ensure!(message.provider_id.is_none(), "Proffer does not support resource providers");
    let resource = Resource {
        name: message.name.as_str().into(),
        value: read_value(message)?,
        reservations: read_reservations(message)?,
        volume: message.disk.as_ref().map(|disk| read_volume(message, disk)).transpose()?,
    };
    if resource.volume.is_some() {
        ensure!(resource.is_scalar(), "A persistent volume must be a scalar");
        ensure!(
            resource.role().is_some(),
            "Persistent volumes cannot be created from unreserved resources"
        );
    } else {
        ensure!(message.shared.is_none(), "Only persistent volumes can be shared");
    }
    Ok(resource)
}

fn read_value(message: &v1::Resource) -> Result<Value, String> {
    match (message.r#type(), &message.scalar, &message.ranges, &message.set) {
        (value::Type::Scalar, Some(scalar), None, None) => read_scalar(scalar).map(Value::Scalar),
        (value::Type::Ranges, None, Some(value::Ranges { range }), None) => {
            let mut sorted: Vec<_> = range.iter().map(|it| (it.begin, it.end)).collect();
            sorted.sort_unstable();
            ensure!(sorted.iter().all(|it| it.0 <= it.1), "Invalid ranges resource: begin > end");
            ensure!(
                sorted.windows(2).all(|pair| pair[0].1 < pair[1].0),
                "Invalid ranges resource: overlapping ranges"
            );
            Ok(Value::Ranges(sorted.into_iter().map(|it| it.0..=it.1).collect::<Ranges>()))
        }
        (value::Type::Set, None, None, Some(value::Set { item })) => {
            let set: BTreeSet<_> = item.iter().cloned().collect();
            ensure!(set.len() == item.len(), "Invalid set resource: duplicated elements");
            Ok(Value::Set(set))
        }
        (value::Type::Text, ..) => Err("Unsupported resource type".into()),
        (kind, ..) => Err(format!("Invalid {} resource", kind.as_str_name().to_lowercase())),
    }
}

fn read_scalar(&value::Scalar { value }: &value::Scalar) -> Result<i64, String> {
    ensure!(
        (0.0..=MAX_SCALAR).contains(&value),
        "Invalid scalar resource: {value} is not between 0 and {MAX_SCALAR}"
    );
    Ok(to_thousandths(value))
}

fn read_reservations(message: &v1::Resource) -> Result<Vec<Reservation>, String> {
    if message.reservations.is_empty() {
        let dynamic = message.reservation.as_ref();
        if message.role() == "*" && dynamic.is_none() {
            return Ok(Vec::new());
        }
        let info = dynamic.cloned().unwrap_or_default();
        return Ok(vec![read_reservation(message.role(), dynamic.is_some(), &info)?]);
    }
    let mut stack = Vec::<Reservation>::new();
    for info in &message.reservations {
        let (role, kind) = (info.role(), info.r#type());
        ensure!(
            kind != reservation_info::Type::Unknown && info.role.is_some(),
            "Invalid reservation: 'type' and 'role' must be set"
        );
        let dynamic = kind == reservation_info::Type::Dynamic;
        if let Some(Reservation { role: outer, .. }) = stack.last() {
            ensure!(dynamic, "Invalid refined reservation: A refined reservation cannot be STATIC");
            ensure!(
                role != outer && is_within(role, outer),
                "Invalid refined reservation: role '{role}' is not a refinement of '{outer}'"
            );
        }
        stack.push(read_reservation(role, dynamic, info)?);
    }
    ensure!(
        message.role.as_ref().is_none_or(|role| stack.len() == 1 && *role == stack[0].role),
        "Invalid resource format: 'Resource.role' does not match 'Resource.reservations'"
    );
    Ok(stack)
}

fn read_reservation(
    role: &str,
    dynamic: bool,
    info: &ReservationInfo,
) -> Result<Reservation, String> {
    role::validate(role)?;
    ensure!(role != "*", "Invalid reservation: role \"*\" cannot be reserved");
    let labels = info.labels.iter().flat_map(|labels| &labels.labels);
    let mut labels: Vec<_> = labels.map(|it| (it.key.clone(), it.value.clone())).collect();
    labels.sort();
    Ok(Reservation { role: role.to_owned(), dynamic, principal: info.principal.clone(), labels })
}

fn read_volume(message: &v1::Resource, disk: &resource::DiskInfo) -> Result<Volume, String> {
    ensure!(message.name == "disk", "DiskInfo should not be set for this resource");
    ensure!(disk.source.is_none(), "Proffer does not support disk sources ('disk.source')");
    let persistence = disk.persistence.as_ref().ok_or("Non-persistent volume not supported")?;
    let volume =
        disk.volume.as_ref().ok_or("Expecting 'volume' to be set for persistent volume")?;
    ensure!(volume.host_path.is_none(), "Expecting 'host_path' to be unset for persistent volume");
    ensure!(
        volume.image.is_none() && volume.source.is_none(),
        "Proffer does not support volumes from images or other sources"
    );
    validate_id(&persistence.id)
        .map_err(|why| format!("Invalid persistence ID for persistent volume: {why}"))?;
    let path = &volume.container_path;
    let mut parts = Path::new(path).components().filter(|it| *it != Component::CurDir).peekable();
    ensure!(
        parts.peek().is_some() && parts.all(|part| matches!(part, Component::Normal(_))),
        "'container_path' must be a relative path inside the sandbox, not {path:?}"
    );
    Ok(Volume {
        id: persistence.id.clone(),
        principal: persistence.principal.clone(),
        container_path: path.clone(),
        read_only: volume.mode() == volume::Mode::Ro,
        shared: message.shared.is_some(),
    })
}

/// How a message shows reservations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// `role` and `reservation`, for frameworks that lack RESERVATION_REFINEMENT.
    Legacy,
    /// `reservations`.
    Refined,
    /// Both, as operators are shown.
    Endpoint,
}

/// Resources as messages, allocated to `role` if there is one.
pub fn write(resources: &Resources, role: Option<&str>, format: Format) -> Vec<v1::Resource> {
    resources.iter().map(|resource| write_resource(&resource, role, format)).collect()
}

/// One entry of [`write()`].
pub fn write_resource(resource: &Resource, role: Option<&str>, format: Format) -> v1::Resource {
    let name = resource.name.as_str();
    let mut message = match &resource.value {
        Value::Scalar(thousandths) => proffer_mesos::scalar(name, amount(*thousandths)),
        Value::Ranges(ranges) => proffer_mesos::ranges(name, ranges.iter()),
        Value::Set(set) => v1::Resource {
            name: name.to_owned(),
            r#type: value::Type::Set.into(),
            set: Some(value::Set { item: set.iter().cloned().collect() }),
            ..Default::default()
        },
    };
    message.allocation_info = role.map(allocation_info);
    if format != Format::Legacy {
        message.reservations = resource.reservations.iter().map(write_reservation).collect();
    }
    if format != Format::Refined && resource.reservations.len() <= 1 {
        message.role = Some(resource.role().unwrap_or("*").to_owned());
        let dynamic = resource.reservations.first().filter(|it| it.dynamic).map(write_reservation);
        message.reservation = dynamic.map(|it| ReservationInfo { role: None, r#type: None, ..it });
    }
    if let Some(volume) = &resource.volume {
        message.disk = Some(write_volume(volume));
        message.shared = volume.shared.then_some(resource::SharedInfo {});
    }
    message
}

pub(crate) fn allocation_info(role: &str) -> resource::AllocationInfo {
    resource::AllocationInfo { role: Some(role.to_owned()) }
}

fn write_reservation(reservation: &Reservation) -> ReservationInfo {
    use reservation_info::Type::{Dynamic, Static};
    let labels = reservation.labels.iter().cloned().map(|(key, value)| v1::Label { key, value });
    ReservationInfo {
        principal: reservation.principal.clone(),
        labels: (!reservation.labels.is_empty()).then(|| v1::Labels { labels: labels.collect() }),
        role: Some(reservation.role.clone()),
        r#type: Some(if reservation.dynamic { Dynamic } else { Static }.into()),
    }
}

fn write_volume(volume: &Volume) -> resource::DiskInfo {
    let Volume { id, principal, container_path, read_only, .. } = volume.clone();
    let mode = if read_only { volume::Mode::Ro } else { volume::Mode::Rw };
    resource::DiskInfo {
        persistence: Some(disk_info::Persistence { id, principal }),
        volume: Some(v1::Volume { container_path, mode: mode.into(), ..Default::default() }),
        source: None,
    }
}
