use super::*;

/// The nodes from the best to the worst; of equals, the lower number first.
fn ranking(index: &Index, pod: &Constraints) -> [u32; 3] {
    let filter = index.filter(pod).unwrap();
    assert!(filter.has_preferences());
    let scores = filter.scores(&[N0, N1, N2]);
    assert!(scores.iter().all(|score| (0.0..=1.0).contains(score)), "{scores:?}");
    let mut order = [0, 1, 2];
    order.sort_by(|a, b| scores[*b as usize].total_cmp(&scores[*a as usize]));
    for id in [N0, N1, N2].into_iter().filter(|id| filter.is_ideal(*id)) {
        assert_eq!(scores[id.0 as usize], scores[order[0] as usize]);
    }
    order
}

#[test]
fn a_pod_has_no_preferences_until_it_or_the_cluster_gives_it_some() {
    let (mut index, mut pod) = (cluster(), waiting(app("web")));
    assert!(!index.filter(&pod).unwrap().has_preferences());

    edit_node(&mut index, N0, |node| node.taints.push(taint("spot", Effect::PreferNoSchedule)));
    assert_eq!(ranking(&index, &pod), [1, 2, 0]);
    assert_eq!([N0, N1].map(|id| index.filter(&pod).unwrap().is_ideal(id)), [false, true]);

    pod.tolerations.push(Toleration { key: Some("spot".into()), ..Toleration::default() });
    assert!(!index.filter(&pod).unwrap().has_preferences());
    index.remove_node(N0);
    assert!(!index.filter(&waiting(app("web"))).unwrap().has_preferences());
}

#[test]
fn preferred_nodes_rank_by_the_sum_of_their_weights() {
    let preferred_nodes = vec![
        (10, node_term("zone", "a")),
        (25, node_term("zone", "b")),
        (20, node_term("host", "n1")),
    ];
    assert_eq!(
        ranking(&cluster(), &Constraints { preferred_nodes, ..Default::default() }),
        [1, 2, 0]
    );
}

#[test]
fn preferences_between_pods_count_whichever_pod_states_them() {
    let terms =
        |app| vec![term(Pull::Prefers(10), app, "zone"), term(Pull::Prefers(-50), app, "host")];
    for (placed, new) in [(terms("web"), Vec::new()), (Vec::new(), terms("db"))] {
        let mut index = cluster();
        index.add_pod(N0, Footprint { terms: placed, ..app("db") }.into());
        assert_eq!(ranking(&index, &waiting(Footprint { terms: new, ..app("web") })), [1, 2, 0]);
    }
}

#[test]
fn a_soft_spread_favours_the_emptiest_domain_and_last_a_node_in_none() {
    let mut index = cluster();
    edit_node(&mut index, N0, |node| node.labels = Labels::default());
    for node in [N1, N1, N2] {
        index.add_pod(node, app("web").into());
    }
    let spread = vec![Spread { required: false, ..spread("web", "zone") }];
    let pod = Constraints { spread, ..waiting(app("web")) };
    assert_eq!(ranking(&index, &pod), [2, 1, 0]);
    assert_eq!(check(&index, &pod, N0), Ok(()));
}
