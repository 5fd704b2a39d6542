//! Kerf on Kubernetes 1.18 with cgroup v1: node `n1`, with one simulated V100.

use kerf_tests::*;

#[test]
fn three_pods_share_a_card_and_a_fourth_waits() {
    scenario(|t| {
        main_job::three_pods_share_a_card_and_a_fourth_waits(t, &nodes::cards("n1")[0], 5)
    });
}

#[test]
fn a_whole_card_waits_for_a_slice_to_leave() {
    scenario(|t| {
        t.apply(&slice("slice", "1Gi"));
        t.report("slice").assert_held_to(GI);
        nodes::assert_offers("n1", 0);
        t.apply(&whole("whole", 1));
        t.waiting("whole", "whole");
        t.delete("slice");
        assert_eq!(t.report("whole").card().nvml_total, 16 * GI);
    });
}

#[test]
fn a_bad_request_is_refused_when_it_is_applied() {
    scenario(|t| {
        let refusal = t.try_apply(&slice("bad", "10240")).refusal();
        assert_mentions(&refusal, &["kerf.dev/memory", "10Gi"]);
    });
}

#[test]
fn an_init_container_has_a_slice_of_its_own() {
    scenario(|t| {
        let mut pod = slice("turns", "10Gi");
        pod["spec"]["initContainers"] =
            json!([init_container("init", json!({"kerf.dev/memory": "12Gi"}))]);
        t.apply(&pod);
        t.report_of("turns", "init").assert_held_to(12 * GI);
        t.report("turns").assert_held_to(10 * GI);
    });
}
