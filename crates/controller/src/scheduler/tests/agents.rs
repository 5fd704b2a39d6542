use super::world::*;
use crate::watch::{Change, Key, Kind};

fn liveness(world: &World, node: &str) -> String {
    let condition = &world.gpu_node(node)["status"]["conditions"][1];
    format!("{} {}", text(&condition["status"]), text(&condition["reason"]))
}

#[test]
fn a_node_whose_agent_is_silent_is_withdrawn_with_a_reason_and_returns_unaided() {
    let mut world = World::new(&[&[80], &[40]]);
    world.agents.remove("n1");
    world.wait(11);
    assert_eq!(liveness(&world, "n1"), "False LeaseExpired");
    assert_eq!(liveness(&world, "n2"), "True LeaseRenewed");
    world.apply([slice("large", 60), slice("small", 10)]);
    assert_eq!(world.node_of("small"), "n2");
    assert_mentions(&world.told("large"), &["Unschedulable", "n1", "silent for more than 10 s"]);

    world.agents.insert("n1".into());
    world.wait(1);
    assert_eq!((world.node_of("large"), &*liveness(&world, "n1")), ("n1", "True LeaseRenewed"));
}

#[test]
fn a_node_whose_lease_is_gone_or_whose_agent_is_not_ready_is_withdrawn_at_once() {
    let mut world = World::new(&[&[80], &[80]]);
    world.observe(Change::Deleted(Kind::Lease, Key { name: "agent.n1".into(), ..Key::default() }));
    world.report("n2", |status| {
        status["conditions"][0] = condition("Ready", false, "X", "no driver")
    });
    world.apply([slice("a", 10)]);
    assert_eq!((world.node_of("a"), &*liveness(&world, "n1")), ("", "False AgentStopped"));
}

#[test]
fn a_node_whose_agent_gives_way_to_a_rival_plugin_still_takes_whole_card_pods() {
    let mut world = World::new(&[&[80]]);
    let displaced = condition("Ready", false, "RivalDevicePlugin", "another plugin is here");
    world.report("n1", |status| status["conditions"][0] = displaced);
    world.apply([slice("part", 10), whole("a")]);
    assert_eq!((world.node_of("a"), world.grant("a"), world.node_of("part")), ("n1", None, ""));
}

#[test]
fn the_agents_of_a_large_cluster_are_asked_once_to_renew_less_often() {
    let mut world = World::new(&[&[80][..]; 51]);
    world.wait(10);
    assert!((1..=51).all(|n| world.gpu_node(&format!("n{n}"))["spec"]["leasePeriodSeconds"] == 5));
    world.writes.clear();
    world.restart();
    world.wait(2);
    assert_eq!(world.writes, [""; 0]);
}
