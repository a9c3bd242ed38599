use super::*;

fn reserved(role: &str, resource: Resource) -> Resource {
    Resource {
        reservations: vec![Reservation { role: role.into(), ..Default::default() }],
        ..resource
    }
}

fn volume(id: &str, size: f64, shared: bool) -> Resource {
    let volume = Some(Volume { id: id.into(), shared, ..Default::default() });
    Resource { volume, ..reserved("web", Resource::scalar("disk", size)) }
}

#[test]
fn twenty_tenths_of_a_cpu_fit_in_two() {
    let tasks: Resources = (0..20).map(|_| Resource::scalar("cpus", 0.1)).collect();
    assert_eq!(tasks, Resource::scalar("cpus", 2.0).into());
}

#[test]
fn reservations_do_not_mix_but_their_quantities_do() {
    let cpus = Resource::scalar("cpus", 2.0);
    let both = Resources::from_iter([cpus.clone(), reserved("web", cpus)]);
    assert!(!both.contains(&Resource::scalar("cpus", 3.0).into()));
    assert_eq!(both.quantities().amount("cpus"), 4.0);
    assert_eq!(both.unreserved_scalars().amount("cpus"), 2.0);
}

#[test]
fn a_reservation_is_open_to_its_role_and_those_below() {
    let cpus = reserved("web", Resource::scalar("cpus", 1.0));
    assert_eq!(
        ["web", "web/a", "webs", "*"].map(|role| cpus.is_open_to(role)),
        [true, true, false, false]
    );
}

#[test]
fn a_volume_is_never_split() {
    let whole = Resources::from(volume("data", 100.0, false));
    let part = Resources::from(volume("data", 50.0, false));
    assert!(!whole.contains(&part));
    assert_eq!(whole.clone() - &part, whole);
}

#[test]
fn a_shared_volume_counts_its_users_but_its_size_once() {
    let one = Resources::from(volume("data", 100.0, true));
    let two = one.clone() + &one;
    assert_eq!(two.quantities().amount("disk"), 100.0);
    assert!(!one.contains(&two));
    assert_eq!(two - &one, one);
}

#[test]
fn a_task_may_mount_a_volume_anywhere() {
    let mut elsewhere = volume("data", 100.0, false);
    elsewhere.volume.as_mut().unwrap().container_path = "elsewhere".into();
    assert!(Resources::from(volume("data", 100.0, false)).contains(&elsewhere.into()));
}

#[test]
fn a_cap_keeps_whole_volumes_then_reservations() {
    let disk = Resource::scalar("disk", 100.0);
    let mut all = Resources::from_iter([
        Resource::scalar("cpus", 1.0),
        disk.clone(),
        reserved("web", disk),
        volume("big", 500.0, false),
        volume("small", 20.0, false),
    ]);
    all.cap(&"disk".into(), 150_000);
    assert_eq!(all.to_string(), "cpus:1;disk:30;disk(web):100;disk(web)[small]:20");
}

#[test]
fn any_name_works_and_nothing_is_left_of_what_is_taken_out() {
    let odd = Resources::from_iter([
        Resource::scalar("licences", 3.0),
        Resource::new("slots", Value::Set(["a".into(), "b".into()].into())),
        Resource::new("ports", Value::Ranges(Ranges::from_iter([1..=10]))),
    ]);
    assert_eq!(odd.quantities().to_string(), "ports:10;licences:3;slots:2");
    assert_eq!(odd.scalars().to_string(), "licences:3");
    assert!(odd.iter().fold(odd.clone(), |left, one| left - &one.into()).is_empty());
    assert!((odd.quantities() - &odd.quantities()).is_empty());
}
