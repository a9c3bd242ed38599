//! What frameworks do with offers. Some of it is valid, and some asks for what an offer lacks.

use proffer_allocator::Resource;
use proffer_master::resources::to_messages;
use proffer_mesos::text;
use proffer_mesos::v1::offer::{Operation, operation};
use proffer_mesos::v1::resource::{self, ReservationInfo, disk_info, reservation_info};
use proffer_mesos::v1::{self, executor_info};
use rand::prelude::*;

use super::books::Offer;

fn resources(text: &str) -> Vec<v1::Resource> {
    text::parse_resources(text).unwrap()
}

pub fn reserved(text: &str, role: &str) -> Vec<v1::Resource> {
    let mut reservation = ReservationInfo { role: Some(role.into()), ..Default::default() };
    reservation.set_type(reservation_info::Type::Dynamic);
    let reserve = |it| v1::Resource { reservations: vec![reservation.clone()], ..it };
    resources(text).into_iter().map(reserve).collect()
}

fn of_type(kind: operation::Type, operation: Operation) -> Operation {
    Operation { r#type: Some(kind.into()), ..operation }
}

fn reserve(resources: Vec<v1::Resource>) -> Operation {
    let reserve = Some(operation::Reserve { resources, ..Default::default() });
    of_type(operation::Type::Reserve, Operation { reserve, ..Default::default() })
}

fn create(id: &str, role: &str, is_shared: bool) -> Operation {
    let mut volume = v1::Volume { container_path: "data".into(), ..Default::default() };
    volume.set_mode(v1::volume::Mode::Rw);
    let persistence = Some(disk_info::Persistence { id: id.into(), principal: None });
    let volumes = vec![v1::Resource {
        disk: Some(resource::DiskInfo { persistence, volume: Some(volume), ..Default::default() }),
        shared: is_shared.then(Default::default),
        ..reserved("disk:10", role).remove(0)
    }];
    let create = Some(operation::Create { volumes });
    of_type(operation::Type::Create, Operation { create, ..Default::default() })
}

/// `name` is new, and goes to the task or volume.
pub fn random(offer: &Offer, name: &str, rng: &mut StdRng) -> Vec<Operation> {
    let some = |rng: &mut StdRng, wanted: fn(&Resource) -> bool| {
        Vec::from_iter(to_messages(&offer.resources.filter(wanted)).into_iter().choose(rng))
    };
    let command = Some(v1::CommandInfo { value: Some("run".into()), ..Default::default() });
    let mut task = v1::TaskInfo {
        name: name.into(),
        task_id: name.into(),
        agent_id: offer.agent.clone(),
        command: command.clone(),
        resources: resources(["cpus:0.7;mem:32", "cpus:1;ports:[2-3]"].choose(rng).unwrap()),
        ..Default::default()
    };
    let mut executor = v1::ExecutorInfo {
        executor_id: "e".into(),
        framework_id: Some(offer.framework.clone()),
        resources: resources("cpus:0.1;mem:32;disk:1"),
        ..Default::default()
    };
    let none = Operation::default();
    match rng.random_range(0..10) {
        0 => return vec![reserve(reserved("cpus:1", &offer.role))],
        1 => {
            let resources = some(rng, |it| it.role().is_some());
            let unreserve = Some(operation::Unreserve { resources });
            return vec![of_type(operation::Type::Unreserve, Operation { unreserve, ..none })];
        }
        2 => {
            let disk = reserved("disk:10", &offer.role);
            return vec![reserve(disk), create(name, &offer.role, rng.random())];
        }
        3 => {
            let destroy = Some(operation::Destroy { volumes: some(rng, |it| it.volume.is_some()) });
            return vec![of_type(operation::Type::Destroy, Operation { destroy, ..none })];
        }
        4 | 5 => task.resources = some(rng, |it| it.role().is_some()),
        6 => (task.command, task.executor) = (None, Some(v1::ExecutorInfo { command, ..executor })),
        7 => {
            executor.executor_id = "group".into();
            executor.set_type(executor_info::Type::Default);
            let task_group = v1::TaskGroupInfo { tasks: vec![task] };
            let launch_group = Some(operation::LaunchGroup { executor, task_group });
            return vec![of_type(operation::Type::LaunchGroup, Operation { launch_group, ..none })];
        }
        _ => {}
    }
    let launch = Some(operation::Launch { task_infos: vec![task] });
    vec![of_type(operation::Type::Launch, Operation { launch, ..none })]
}
