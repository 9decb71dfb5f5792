//! A set overwrites fields of its Machines with its template's.

use super::*;
use crate::objects::key;

fn towards(scene: &Scene, target: Value) -> Scene {
    let scene = scene.with_pool(json!({"target": target}));
    scene.update().unwrap();
    scene.world().settle();
    scene
}

fn secret(name: &str) -> Value {
    json!({"bootstrap": {"dataSecretName": name}})
}

fn add_a_machine(scene: &Scene) {
    let size = scene.group().size;
    scene.drive(&resize(size, size + 1)).unwrap();
    scene.world().settle();
}

#[track_caller]
fn assert_note_comes_off(scene: &Scene) {
    assert_eq!(scene.codes(), ["needs-update"]);
    scene.update().unwrap();
    assert_eq!((scene.codes(), scene.root()["metadata"]["annotations"].get(key::EARLIER)), (vec![], None));
    assert!(scene.outdated().iter().all(Option::is_none));
}

#[test]
fn a_machine_stays_outdated_when_its_set_overwrites_it() {
    let changes = [
        (secret("join-2"), "bootstrap join-1, not join-2"),
        (json!({"version": "v1.34.3"}), "version v1.33.0, not v1.34.3"),
    ];
    for (target, reason) in changes {
        let scene = Scene::new(SETS, 1);
        scene.world().overwrites_versions = true;
        let scene = towards(&scene, target);
        add_a_machine(&scene);
        assert_eq!((scene.outdated(), scene.codes()), (vec![Some(reason.into()), None], vec![]));

        scene.drive(&shrink(&scene.ids()[0])).unwrap();
        scene.world().settle();
        assert_note_comes_off(&scene);
    }
}

#[test]
fn going_back_outdates_only_what_was_made_since() {
    let scene = towards(&Scene::new(SETS, 1), secret("join-2"));
    add_a_machine(&scene);
    let scene = towards(&scene, secret("join-1"));
    assert_eq!(scene.outdated(), [None, Some("bootstrap join-2, not join-1".into())]);

    scene.drive(&shrink(&scene.ids()[1])).unwrap();
    scene.world().settle();
    assert_note_comes_off(&scene);
}

#[test]
fn a_deployment_or_a_new_machine_template_needs_no_note() {
    let image = json!({"infrastructureRef": infrastructure("image-2")});
    for (plural, target) in [(DEPLOYMENTS, secret("join-2")), (SETS, image)] {
        let scene = towards(&Scene::new(plural, 1), target);
        assert_eq!(scene.root()["metadata"]["annotations"].get(key::EARLIER), None);
        assert!(scene.outdated()[0].is_some());
    }
}

#[test]
fn a_machine_is_reproduced_by_what_it_was_made_from_and_not_by_what_its_set_has_written_over_that() {
    let scene = towards(&Scene::new(SETS, 1), secret("join-2"));
    let machine = scene.ids().remove(0);
    let target = scene.host.call(|it| it.template_of(scene.host.pool(), "workers", Some(&machine))).unwrap().unwrap();

    assert_eq!(target["bootstrap"]["dataSecretName"], "join-1");
    assert_eq!(towards(&scene, target).outdated(), [None]);
}
