use k8s_openapi::api::{
    admissionregistration::v1::MutatingWebhookConfiguration, core::v1::Namespace,
};

use super::world::*;

fn unseen(name: &str) -> Value {
    with(pod(name, json!({"kerf.dev/memory": "10Gi"})), "schedulerName", "default-scheduler")
}

#[test]
fn a_waiting_pod_is_told_once_and_not_again_by_the_next_leader() {
    let mut world = World::new(&[&[80]]);
    world.apply([slice("a", 60), slice("b", 60)]);
    assert_mentions(&world.told("b"), &["Unschedulable: cannot place default/b", "60Gi", "20Gi"]);
    world.wait(300);
    world.restart();
    world.wait(300);
    assert_eq!(world.count("tell"), 1);
}

#[test]
fn new_figures_are_written_in_due_course_and_a_new_cause_at_once() {
    let mut world = World::new(&[&[80]]);
    world.apply([slice("a", 60), slice("b", 60)]);
    world.apply([slice("c", 5)]);
    world.wait(5);
    assert_mentions(&world.told("b"), &["20Gi"]);
    world.wait(30);
    assert_mentions(&world.told("b"), &["15Gi"]);
    world.report("n1", |status| {
        status["conditions"][0] = condition("Ready", false, "X", "no driver")
    });
    world.wait(1);
    assert_mentions(&world.told("b"), &["no driver"]);
}

#[test]
fn a_reason_that_could_not_be_written_is_written_again() {
    let mut world = World::new(&[&[80]]);
    world.refuse = |_| Some("conflict");
    world.apply([slice("a", 99)]);
    world.refuse = |_| None;
    world.wait(1);
    assert_mentions(&world.told("a"), &["99Gi"]);
}

#[test]
fn a_crowd_that_cannot_fit_is_told_at_a_measured_pace_and_holds_up_nobody_else() {
    let mut world = World::new(&[&[80]]);
    world.apply((0..2000).map(|n| slice(&format!("p{n}"), 99)));
    world.apply([slice("fits", 10), slice("other", 75)]);
    assert_eq!(world.node_of("fits"), "n1");
    world.wait(1);
    assert_mentions(&world.told("other"), &["75Gi"]);
    assert!(world.count("tell") <= 130, "{} in the first second", world.count("tell"));
    world.wait(80);
    assert_eq!(world.count("tell"), 2001);
}

#[test]
fn a_slice_that_missed_the_webhook_gets_one_event_with_the_remedy_and_no_grant() {
    let mut world = World::new(&[&[80]]);
    world.apply([unseen("a"), with(unseen("bound"), "nodeName", "n1")]);
    world.wait(60);
    for pod in ["a", "bound"] {
        assert_mentions(&world.events(pod).concat(), &["MissedWebhook", "create it again"]);
    }
    assert_eq!(world.writes.len(), 2);
}

#[test]
fn a_slice_that_the_webhook_is_told_to_leave_alone_gets_no_event() {
    let mut world = World::new(&[&[80]]);
    let selector = json!({"matchLabels": {"served": "yes"}});
    let hook = json!({"name": "pods.kerf.dev", "namespaceSelector": selector});
    world.show::<MutatingWebhookConfiguration>(json!({"metadata": {}, "webhooks": [hook]}));
    world.show::<Namespace>(json!({"metadata": {"name": "default"}}));
    world.apply([unseen("a")]);
    world.wait(3);
    assert!(world.writes.is_empty());
}

#[test]
fn a_pod_that_names_kerf_but_cannot_be_served_is_told_so_in_words_no_autoscaler_acts_on() {
    let mut world = World::new(&[&[80]]);
    world.apply([pod("plain", json!({})), pod("wrong", json!({"kerf.dev/compute": "150"}))]);
    assert_mentions(&world.told("plain"), &["SchedulerError", "Remove spec.schedulerName"]);
    assert_mentions(&world.told("wrong"), &["SchedulerError", "kerf.dev/compute"]);
}
