use super::*;

#[test]
fn a_lack_of_room_is_told_with_figures_and_says_whether_eviction_could_cure_it() {
    let mut index = cluster();
    index.add_pod(N0, cpus(5500).into());
    let (some, too_many) = (waiting(cpus(4000)), waiting(cpus(9000)));
    assert_eq!(
        told(&index, &some, N0),
        "it needs 4 CPU and the node has 2.5 free. Ask for less CPU, or wait for a pod to finish."
    );
    assert_eq!(
        told(&index, &too_many, N0),
        "it needs 9 CPU and the node has 8 in all. Ask for at most 8 CPU, or add a larger node."
    );
    assert_eq!(check(&index, &some, N0).unwrap_err().cure(), Cure::Eviction);
    assert_eq!(check(&index, &too_many, N0).unwrap_err().cure(), Cure::Never);
}

#[test]
fn of_several_refusals_the_hardest_to_cure_is_given() {
    let mut index = cluster();
    index.add_pod(N0, cpus(8000).into());
    edit_node(&mut index, N0, |node| {
        node.taints = ["node.kubernetes.io/not-ready", "dedicated"]
            .map(|key| taint(key, Effect::NoSchedule))
            .into();
    });
    let pod = waiting(cpus(1));
    let cures: Vec<_> =
        index.filter(&pod).unwrap().refusals(N0).iter().map(Refusal::cure).collect();
    assert_eq!(cures, [Cure::Never, Cure::Waiting, Cure::Eviction]);
    assert_eq!(
        told(&index, &pod, N0),
        "it does not tolerate the node's taint dedicated:NoSchedule. \
         Tolerate dedicated in the pod, or remove the taint."
    );
}

#[test]
fn a_refusal_by_other_pods_names_the_selector_and_the_domain() {
    let mut index = cluster();
    index.add_pod(N0, app("db").into());
    let cause = |pod: &Constraints, node| check(&index, pod, node).unwrap_err().to_string();
    let with = |pull| waiting(Footprint { terms: vec![term(pull, "db", "zone")], ..app("web") });
    assert_eq!(
        cause(&with(Pull::Forbids), N1),
        "its anti-affinity avoids pods matching app=db, and zone=a has 1"
    );
    assert_eq!(
        cause(&with(Pull::Requires), N2),
        "its pod affinity needs a pod matching app=db in zone=b, which has none"
    );
    assert_eq!(
        cause(&Constraints { spread: vec![spread("db", "zone")], ..waiting(app("db")) }, N1),
        "its topology spread allows a skew of 1, and zone=a would have 2 pods against 0 in the \
         emptiest domain"
    );
}

#[test]
fn cards_that_the_kubelet_does_not_count_yet_hold_back_a_binding_but_not_a_preemption() {
    let (index, pod) = (cluster(), Constraints::new(Resources { cards: 1, ..Default::default() }));
    let filter = index.filter(&pod).unwrap();
    let cause = filter.check(N0).unwrap_err().to_string();
    assert_eq!(cause, "it needs 1 nvidia.com/gpu and the node advertises 0 free");
    assert_eq!(filter.check_without(N0, &[]), Ok(()));
}

#[test]
fn pods_count_whenever_their_node_is_known_and_only_then() {
    let mut index = cluster();
    let (node, pod) = (index.node(N0).unwrap().clone(), waiting(app("web")));
    index.remove_node(N0);
    let loner = Footprint { terms: vec![term(Pull::Forbids, "web", "zone")], ..cpus(1000) };
    index.add_pod(N0, loner.clone().into());
    assert_eq!([N0, N1].map(|id| check(&index, &pod, id)), [Err(Refusal::NodeUnknown), Ok(())]);

    index.set_node(N0, node);
    assert!(matches!(check(&index, &pod, N1), Err(Refusal::Shunned { .. })));
    assert_eq!(index.free(N0).0, 7000);

    index.remove_pod(N0, &loner);
    assert_eq!((check(&index, &pod, N1), index.free(N0).0), (Ok(()), 8000));
}

#[test]
fn an_absurd_request_leaves_no_trace_once_its_pod_has_gone() {
    let mut index = cluster();
    index.add_pod(N0, cpus(1000).into());
    index.add_pod(N0, cpus(u64::MAX).into());
    assert_eq!(index.free(N0).0, 0);
    index.remove_pod(N0, &cpus(u64::MAX));
    assert_eq!(index.free(N0).0, 7000);
}
