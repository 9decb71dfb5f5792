//! What the SDK makes of a provider's three functions, against a cloud that lets two machines have one name.

use std::cell::RefCell;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cloud::{Cloud, Creation, Machine, NewMachine, State};
use crate::prelude::*;
use crate::provider::{Group, Launch, LaunchProgress, Launched};
use crate::testing::{FakeHost, json, operation, reply};

#[derive(Deserialize, JsonSchema)]
struct Plain {}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Target {
    image: String,
    script: Option<String>,
}

impl Cloud for Plain {
    type Target = Target;

    fn needs(&self, _: &Usage) -> Result<Needs> {
        Ok(Needs::new().read("api", ["GET /"]).write("api", ["POST /", "DELETE /*"]))
    }

    fn list(&self) -> Result<Vec<Machine>> {
        let servers: Vec<Value> = http::get("api", "/").send()?.json()?;
        let machine = |server: Value| Machine {
            id: server["id"].as_str().unwrap().into(),
            name: server["name"].as_str().unwrap().into(),
            zone: server["zone"].as_str().map(String::from),
            state: if server["fault"].is_null() { State::Running } else { State::Failed },
            failure: server["fault"].as_str().map(String::from),
            made_from: json!({"image": server["image"]}),
            ..Machine::default()
        };
        Ok(servers.into_iter().map(machine).collect())
    }

    fn create(&self, new: &NewMachine<Target>) -> Result<Creation> {
        let body = json!({"name": new.name, "zone": new.zone, "image": new.target.image});
        Ok(Creation::Done(http::post("api", "/").json(&body).send()?.text()))
    }

    fn delete(&self, machine: &Machine) -> Result<Progress> {
        http::delete("api", path!("/{}", machine.id)).send().map(|_| Progress::Done)
    }
}

#[derive(Default)]
struct World {
    servers: Vec<Value>,
    /// How many of the newest servers the listing lacks.
    unlisted: usize,
    /// For the next creations: whether each is carried out, and the status of its reply.
    outcomes: Vec<(bool, u16)>,
}

struct Rig(FakeHost<Plain>, Rc<RefCell<World>>);

impl Rig {
    fn new() -> Self {
        let old = |id: &str, zone: &str| json!({"id": id, "name": id, "zone": zone, "image": "v1"});
        let world =
            World { servers: vec![old("old-1", "a"), old("old-2", "a"), old("old-3", "b")], ..World::default() };
        Self::on(Rc::new(RefCell::new(world)), json!({"image": "v2"}))
    }

    fn on(world: Rc<RefCell<World>>, target: Value) -> Self {
        let (mut host, shared) = (FakeHost::for_pool(json!({}), json!({"target": target})).unwrap(), world.clone());
        host.serve("api", move |request| {
            let world = &mut *shared.borrow_mut();
            match request.method.as_str() {
                "GET" => reply(200, json!(world.servers[..world.servers.len() - world.unlisted])),
                "POST" => {
                    let mut server: Value = serde_json::from_slice(&request.body)?;
                    let id = format!("new-{}", world.servers.len());
                    server["id"] = json!(id);
                    let (is_made, status) =
                        if world.outcomes.is_empty() { (true, 200) } else { world.outcomes.remove(0) };
                    world.servers.extend(is_made.then_some(server));
                    reply(status, id)
                }
                _ => {
                    world.servers.retain(|server| server["id"] != request.path()[1..]);
                    reply(200, "")
                }
            }
        });
        host.resolve("0123456789").unwrap();
        Self(host, world)
    }

    fn with_target(&self, target: Value) -> Self {
        Self::on(self.1.clone(), target)
    }

    fn group(&self) -> Group {
        self.0.call(|it| it.list_groups(self.0.pool())).unwrap().remove(0)
    }

    fn outdated(&self, id: &str) -> Option<String> {
        self.group().instances.into_iter().find(|it| it.id == id).unwrap().outdated
    }

    fn step(&self, op: &mut Operation, count: u32) -> Result<LaunchProgress> {
        self.0.step_launch(op, |it, op| it.launch(self.0.pool(), &Launch::new("workers", count, None), op))
    }

    fn launch(&self, op: &mut Operation, count: u32) -> Result<Launched> {
        self.0.finish_launch(op, |it, op| it.launch(self.0.pool(), &Launch::new("workers", count, None), op))
    }

    fn count(&self) -> usize {
        self.1.borrow().servers.len()
    }
}

#[test]
fn a_launch_fills_the_emptiest_zone_and_names_the_same_machines_when_repeated() {
    let (rig, mut op) = (Rig::new(), operation());
    let launched = rig.launch(&mut op, 2).unwrap();

    assert_eq!((&launched, rig.group().size), (&rig.launch(&mut op, 2).unwrap(), 5));
    assert_eq!(launched.instances, ["new-3", "new-4"]);
    let new: Vec<_> = rig.1.borrow().servers[3..].iter().map(|it| format!("{} {}", it["name"], it["zone"])).collect();
    assert_eq!(new, [r#""workers-e3d496-6f1c1a5200" "b""#, r#""workers-e3d496-6f1c1a5201" "a""#]);
    assert_eq!([rig.outdated("old-1"), rig.outdated("new-3")], [Some("image v1, not v2".into()), None]);
}

#[test]
fn a_machine_whose_reply_was_lost_is_waited_for_and_not_made_twice() {
    let (rig, mut op) = (Rig::new(), operation());
    rig.1.borrow_mut().outcomes = vec![(true, 504)];
    assert_eq!(rig.step(&mut op, 1).unwrap_err().kind, ErrorKind::Unavailable);

    (rig.1.borrow_mut().unlisted, op.is_uncertain) = (1, true);
    let cancel = |it: &Plain, op: &Operation| it.cancel_launch(rig.0.pool(), &Launch::new("workers", 1, None), op);
    assert!(matches!(rig.step(&mut op, 1), Ok(LaunchProgress::Pending { .. })));
    assert!(matches!(rig.0.step_launch(&mut op, cancel), Ok(LaunchProgress::Pending { .. })));

    rig.1.borrow_mut().unlisted = 0;
    let with_another_target = rig.with_target(json!({"image": "v3"}));
    assert_eq!((with_another_target.launch(&mut op, 1).unwrap().instances, rig.count()), (vec!["new-3".into()], 4));
}

#[test]
fn a_cancelled_launch_names_what_it_has_made_and_makes_no_more() {
    let (rig, mut op) = (Rig::new(), operation());
    rig.step(&mut op, 3).unwrap();
    let launched =
        rig.0.finish_launch(&mut op, |it, op| it.cancel_launch(rig.0.pool(), &Launch::new("workers", 3, None), op));
    assert_eq!((launched.unwrap().instances, rig.count()), (vec!["new-3".into()], 4));
}

#[test]
fn a_refused_creation_ends_the_launch_with_whatever_exists() {
    for (outcome, kind, count) in [
        ((false, 429), ErrorKind::NoCapacity, 1),
        ((false, 400), ErrorKind::Failed, 1),
        ((true, 400), ErrorKind::Failed, 2),
    ] {
        let rig = Rig::new();
        rig.1.borrow_mut().outcomes = vec![(true, 200), outcome];
        let Launched { instances, shortfall } = rig.launch(&mut operation(), 3).unwrap();
        assert_eq!((instances.len(), shortfall.unwrap().kind, rig.count()), (count, kind, 3 + count));
    }
}

#[test]
fn a_resize_fails_only_if_it_has_made_nothing() {
    let resize = |outcomes, expected, size| {
        let rig = Rig::new();
        rig.1.borrow_mut().outcomes = outcomes;
        let outcome = rig.0.finish(&mut operation(), |it, op| it.resize(rig.0.pool(), "workers", expected, size, op));
        (outcome.map_err(|error| error.kind), rig.count())
    };
    assert_eq!(resize(vec![(false, 400)], 3, 5), (Err(ErrorKind::Failed), 3));
    assert_eq!(resize(vec![(true, 200), (false, 400)], 3, 5), (Ok(()), 5));
    assert_eq!([resize(vec![], 2, 5), resize(vec![], 3, 2)], [(Err(ErrorKind::Conflict), 3); 2]);
}

#[test]
fn only_a_listed_machine_is_deleted() {
    let rig = Rig::new();
    rig.1.borrow_mut().unlisted = 1;
    let remove =
        |id| rig.0.finish(&mut operation(), |it, op| it.remove_instance(rig.0.pool(), "workers", id, true, op));
    assert_eq!((remove("old-3").unwrap_err().kind, rig.count()), (ErrorKind::NotFound, 3));
    assert_eq!((remove("old-1"), rig.count()), (Ok(()), 2));
}

#[test]
fn a_failed_machine_counts_and_is_reported_with_the_clouds_words() {
    let rig = Rig::new();
    rig.1.borrow_mut().servers[0]["fault"] = json!("no valid host");
    let Group { size, findings, .. } = rig.group();
    assert_eq!(
        (size, &*findings[0].code, &*findings[0].message),
        (3, "launch-failed", "old-1 has failed: no valid host")
    );
}

#[test]
fn a_field_that_the_cloud_does_not_report_is_compared_by_the_name() {
    let first = Rig::new().with_target(json!({"image": "v1", "script": "one"}));
    first.launch(&mut operation(), 1).unwrap();
    let second = first.with_target(json!({"image": "v1", "script": "two"}));
    let third = first.with_target(json!({"image": "v2", "script": "one"}));

    assert_eq!([first.outdated("new-3"), second.outdated("old-1")], [None, None]);
    assert_eq!(second.outdated("new-3").unwrap(), "made for a target with another script");
    let findings = second.0.call(|it| Provider::preflight(it, second.0.pool())).unwrap();
    assert!(findings[0].message.contains("the script of 3 of the machines"), "{findings:?}");

    let way_back =
        |rig: &Rig| rig.0.call(|it| it.template_of(rig.0.pool(), "workers", Some("new-3"))).map_err(|it| it.kind);
    assert_eq!(way_back(&third), Ok(Some(json!({"image": "v1", "script": "one"}))));
    assert_eq!(way_back(&second), Err(ErrorKind::Unsupported));
}
