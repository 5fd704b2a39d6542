//! Who is evicted, and who gets the room.

use std::sync::Arc;

use kerf_model::GrantId;
use kerf_placement::{Budget, Cause, Cluster, Pod};

use crate::fixtures::*;

fn victims(cluster: &mut Cluster, pod: &Pod, budgets: &[Budget]) -> Option<String> {
    let victims = cluster.preempt(pod, budgets)?.victims;
    let mut names: Vec<&str> = victims.iter().map(|victim| victim.id.as_str()).collect();
    names.sort_unstable();
    Some(names.join(" "))
}

/// Card 0 has four small pods of priority 1; card 1 has two large ones, of priorities 1 and 5.
fn full() -> Cluster {
    let mut cluster = cluster(&[2]);
    for name in ["s1", "s2", "s3", "s4"] {
        put(&mut cluster, "n1", 0, slice(name, 12).ranked(1));
    }
    put(&mut cluster, "n1", 1, slice("low", 24).ranked(1));
    put(&mut cluster, "n1", 1, slice("high", 24).ranked(5));
    cluster
}

#[test]
fn the_lowest_priorities_go_first_and_of_those_the_fewest() {
    assert_eq!(victims(&mut full(), &slice("p", 20).ranked(9), &[]).unwrap(), "low");
    assert_eq!(victims(&mut full(), &whole("p", 1).ranked(9), &[]).unwrap(), "s1 s2 s3 s4");
}

#[test]
fn a_pod_evicts_nobody_of_its_own_priority_and_nobody_at_all_if_it_must_not() {
    assert_eq!(victims(&mut full(), &slice("p", 20).ranked(1), &[]), None);
    let mut polite = slice("p", 20).ranked(9);
    polite.shape.preempts = false;
    assert_eq!(victims(&mut full(), &polite, &[]), None);
}

#[test]
fn a_disruption_budget_is_never_exceeded() {
    let budget = |allowed, prefix: &'static str| Budget {
        allowed,
        covers: Box::new(move |pod| pod.id.as_str().starts_with(prefix)),
    };
    let pod = slice("p", 20).ranked(9);
    assert_eq!(victims(&mut full(), &pod, &[budget(0, "low")]).unwrap(), "s3 s4");
    assert_eq!(victims(&mut full(), &pod, &[budget(0, "low"), budget(1, "s")]).unwrap(), "high");
    assert_eq!(victims(&mut full(), &pod, &[budget(0, "")]), None);
}

#[test]
fn a_pod_with_no_gpu_is_evicted_for_its_cpu() {
    let mut cluster = full();
    place(&mut cluster, &pod("etl", vec![]).with_cpus(15));
    assert_eq!(
        victims(&mut cluster, &slice("p", 20).with_cpus(4).ranked(9), &[]).unwrap(),
        "etl low"
    );
}

#[test]
fn freed_room_is_held_against_equal_priority_but_not_against_higher() {
    let (mut cluster, pod) = (full(), slice("p", 20).with_cpus(10).ranked(9));
    let preemption = cluster.preempt(&pod, &[]).unwrap();
    cluster.nominate(&pod, &preemption);
    assert_eq!(cluster.decide(&pod), None);
    cluster.remove_pod(&GrantId::new("low"));

    let rival = |priority| slice("rival", 20).with_cpus(10).ranked(priority);
    assert_eq!(cluster.decide(&rival(9)), None);
    assert_eq!(cluster.why(&rival(9)).cause, Cause::Reserved);
    assert!(cluster.decide(&rival(10)).is_some());
    assert_eq!(cluster.decide(&pod), Some(preemption.placement));
    cluster.release(&pod.id);
    assert!(cluster.decide(&rival(0)).is_some());
}

#[test]
fn nobody_else_is_evicted_while_a_victim_lingers_in_the_book() {
    let (mut cluster, pod) = (full(), slice("p", 20).ranked(9));
    cluster.set_book("n1", vec![booked("low", "n1/1", 24)]);
    let preemption = cluster.preempt(&pod, &[]).unwrap();
    cluster.nominate(&pod, &preemption);
    cluster.remove_pod(&GrantId::new("low"));
    for _ in 0..2 {
        assert_eq!(cluster.decide(&pod), None);
        let again = cluster.preempt(&pod, &[]).unwrap();
        assert_eq!(again.victims, []);
        cluster.nominate(&pod, &again);
    }
}

#[test]
fn a_restarted_controller_waits_for_terminating_pods_and_evicts_no_others() {
    let mut cluster = cluster(&[1]);
    put(&mut cluster, "n1", 0, slice("stays", 24));
    let mut leaving = put(&mut cluster, "n1", 0, slice("leaves", 24));
    Arc::make_mut(&mut leaving.footprint).terminating = true;
    cluster.set_pod("n1", leaving);
    cluster.set_book("n1", vec![booked("leaves", "n1/0", 24)]);
    let pod = slice("p", 20).ranked(9);
    let preemption = cluster.preempt(&pod, &[]).unwrap();
    assert_eq!(preemption.victims, []);
    cluster.nominate(&pod, &preemption);
    cluster.remove_pod(&GrantId::new("leaves"));
    assert_eq!(victims(&mut cluster, &pod, &[]).unwrap(), "");
}

#[test]
fn two_preemptors_do_not_count_on_the_same_room() {
    let (mut cluster, first) = (full(), slice("first", 20).ranked(9));
    let preemption = cluster.preempt(&first, &[]).unwrap();
    cluster.nominate(&first, &preemption);
    assert_eq!(victims(&mut cluster, &slice("second", 20).ranked(9), &[]).unwrap(), "s3 s4");
}

#[test]
fn the_fewest_victims_are_found_among_a_hundred_pods() {
    let mut cluster = cluster(&[8]);
    for index in 0..8 {
        let sizes =
            if index == 5 { [[9; 4], [3; 4]].concat() } else { [vec![3; 12], vec![6; 2]].concat() };
        for (at, gib) in sizes.into_iter().enumerate() {
            put(&mut cluster, "n1", index, slice(&format!("{index}.{at}"), gib));
        }
    }
    let evicted = victims(&mut cluster, &slice("p", 36).ranked(1), &[]);
    assert_eq!(evicted.unwrap(), "5.0 5.1 5.2 5.3");
}

#[test]
fn nobody_is_evicted_for_room_that_an_ended_pod_is_about_to_give_back() {
    let (mut cluster, pod) = (full(), slice("p", 20).ranked(9));
    cluster.set_book("n1", vec![booked("high", "n1/1", 24)]);
    cluster.remove_pod(&GrantId::new("high"));
    assert_eq!(cluster.decide(&pod), None);
    assert_eq!(victims(&mut cluster, &pod, &[]).unwrap(), "");
}

#[test]
fn pods_bound_by_hand_with_absurd_requests_do_not_stop_the_search() {
    let mut cluster = cluster(&[1]);
    put(&mut cluster, "n1", 0, slice("low", 40));
    for name in ["a", "b"] {
        let mut leaving = put(&mut cluster, "n1", 0, slice(name, 1));
        let footprint = Arc::make_mut(&mut leaving.footprint);
        (footprint.requests.cpu, footprint.terminating) = (u64::MAX, true);
        cluster.set_pod("n1", leaving);
    }
    assert_eq!(victims(&mut cluster, &slice("p", 20).ranked(9), &[]).unwrap(), "low");
}
