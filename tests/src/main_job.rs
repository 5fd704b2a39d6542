//! Kerf's main job, which every supported kind of cluster must do.

use crate::{GI, Scenario, assert_mentions, condition, on_card, slice};

/// Three pods share `card`, each held to `gib`; a fourth waits, says why, and starts when one goes.
pub fn three_pods_share_a_card_and_a_fourth_waits(t: &Scenario, card: &str, gib: u64) {
    let size = format!("{gib}Gi");
    let on_the_card = |name| on_card(card, slice(name, &size));
    t.apply_all(["a", "b", "c"].map(on_the_card));
    for name in ["a", "b", "c"] {
        let report = t.report(name);
        report.assert_held_to(gib * GI);
        assert_eq!(report.card().uuid, card);
    }

    t.apply(&on_the_card("d"));
    let reason = t.waiting("d", &format!("it needs {size}"));
    assert_mentions(&reason, &["the most free is", &format!("{}/", t.namespace)]);
    t.event("d", &format!("it needs {size}"));

    t.delete("a");
    t.report("d").assert_held_to(gib * GI);
    assert_eq!(condition(&t.pod("d"), "PodScheduled")["status"], "True");
}
