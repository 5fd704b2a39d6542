//! Whose agent is alive, judged by the renewals of its Lease.
//!
//! Silence is timed on a clock that runs only while this controller hears from the API server. The
//! leader's own Lease comes down the same watch, so there is always something to hear. A controller
//! that was cut off or frozen therefore blames no agent for the time that it was not listening.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use k8s_openapi::{api::coordination::v1::LeaseSpec, jiff::Timestamp};

use crate::election;

/// The most that one wait between two Lease events can add to the clock.
const LONGEST_GAP: Duration = election::PERIOD.saturating_add(Duration::from_secs(1));

/// What is known of a node's agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It renews its Lease.
    Live,
    /// Its Lease looked expired when first seen, which a skewed clock could explain.
    Unconfirmed,
    /// It has not renewed its Lease for this long, the Lease's duration.
    Silent(Duration),
    /// It gave up its Lease, or has none.
    Stopped,
}

struct Agent {
    renewed: Option<Timestamp>,
    duration: Duration,
    /// When, on the listening clock, it stops counting as live.
    live_until: Duration,
    /// When it has been silent for the whole duration, whatever the timestamps say.
    silent_from: Duration,
    standing: Standing,
}

/// The standing of every agent.
#[derive(Default)]
pub struct Liveness {
    agents: HashMap<String, Agent>,
    listened: Duration,
    last_heard: Option<Instant>,
}

impl Liveness {
    /// Notes that some Lease, of any kind, has just changed.
    pub fn heard(&mut self, now: Instant) {
        let gap = self.last_heard.replace(now).map(|last| now.saturating_duration_since(last));
        self.listened += gap.unwrap_or_default().min(LONGEST_GAP);
    }

    /// Takes in an agent's Lease. If it was found in a list rather than seen to change, its age is
    /// unknown, and the wall-clock time at which it was `listed` is used to estimate it.
    pub fn observe(&mut self, node: &str, lease: &LeaseSpec, listed: Option<Timestamp>) {
        if lease.holder_identity.as_deref().is_none_or(str::is_empty) {
            return self.forget(node);
        }
        let renewed = lease.renew_time.as_ref().map(|time| time.0);
        let seconds = lease.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
        let duration = Duration::from_secs(seconds.unwrap_or(0));
        let known = self.agents.get(node);
        if known.is_some_and(|agent| (agent.renewed, agent.duration) == (renewed, duration)) {
            return;
        }
        let age = match (listed, renewed) {
            (None, _) => Duration::ZERO,
            (Some(now), Some(then)) => now.duration_since(then).try_into().unwrap_or_default(),
            (Some(_), None) => duration,
        };
        let mut agent = Agent {
            renewed,
            duration,
            live_until: self.listened + duration.saturating_sub(age),
            silent_from: self.listened + duration,
            standing: Standing::Live,
        };
        agent.standing = agent.standing_at(self.listened);
        self.agents.insert(node.to_owned(), agent);
    }

    /// Notes that an agent's Lease is gone.
    pub fn forget(&mut self, node: &str) {
        self.agents.remove(node);
    }

    /// Lets time take its toll, and returns the nodes whose standing it changed.
    pub fn expire(&mut self) -> Vec<String> {
        let changed = self.agents.iter_mut().filter_map(|(node, agent)| {
            let standing = agent.standing_at(self.listened);
            (std::mem::replace(&mut agent.standing, standing) != standing).then(|| node.clone())
        });
        changed.collect()
    }

    /// The standing of one node's agent.
    pub fn standing(&self, node: &str) -> Standing {
        self.agents.get(node).map_or(Standing::Stopped, |agent| agent.standing)
    }
}

impl Agent {
    fn standing_at(&self, listened: Duration) -> Standing {
        if listened < self.live_until {
            Standing::Live
        } else if listened < self.silent_from {
            Standing::Unconfirmed
        } else {
            Standing::Silent(self.duration)
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

    use super::*;

    const SILENT: Standing = Standing::Silent(Duration::from_secs(10));

    fn wall(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn lease(renewed: i64, seconds: i32) -> LeaseSpec {
        LeaseSpec {
            holder_identity: Some("agent".into()),
            renew_time: Some(MicroTime(wall(renewed))),
            lease_duration_seconds: Some(seconds),
            ..Default::default()
        }
    }

    /// Lets so many seconds pass, hearing from the API server in each.
    fn listen(liveness: &mut Liveness, seconds: u64) {
        let start = liveness.last_heard.unwrap_or_else(Instant::now);
        (0..=seconds).for_each(|second| liveness.heard(start + Duration::from_secs(second)));
        liveness.expire();
    }

    #[test]
    fn only_the_agent_that_stops_renewing_goes_silent_and_it_returns_by_renewing() {
        let mut liveness = Liveness::default();
        liveness.observe("n1", &lease(0, 10), None);
        liveness.observe("n2", &lease(0, 10), None);
        listen(&mut liveness, 9);
        liveness.observe("n2", &lease(9, 10), None);
        listen(&mut liveness, 1);
        assert_eq!((liveness.standing("n1"), liveness.standing("n2")), (SILENT, Standing::Live));
        liveness.observe("n1", &lease(10, 10), None);
        assert_eq!(liveness.standing("n1"), Standing::Live);
    }

    #[test]
    fn time_in_which_the_controller_heard_nothing_counts_against_nobody() {
        let (mut liveness, start) = (Liveness::default(), Instant::now());
        liveness.heard(start);
        liveness.observe("n1", &lease(0, 10), None);
        liveness.heard(start + Duration::from_secs(600));
        assert!(liveness.expire().is_empty());
    }

    #[test]
    fn after_a_restart_a_long_dead_agent_is_never_taken_for_live() {
        let mut liveness = Liveness::default();
        liveness.observe("n1", &lease(0, 10), Some(wall(3600)));
        assert_eq!(liveness.standing("n1"), Standing::Unconfirmed);
        listen(&mut liveness, 10);
        assert_eq!(liveness.standing("n1"), SILENT);
    }

    #[test]
    fn a_clock_that_is_hours_behind_costs_a_live_agent_one_renewal() {
        let mut liveness = Liveness::default();
        liveness.observe("n1", &lease(0, 10), Some(wall(8 * 3600)));
        liveness.observe("n1", &lease(3, 10), None);
        assert_eq!(liveness.standing("n1"), Standing::Live);
    }

    #[test]
    fn a_clock_that_is_hours_ahead_keeps_a_dead_agent_alive_for_one_duration() {
        let mut liveness = Liveness::default();
        liveness.observe("n1", &lease(8 * 3600, 10), Some(wall(0)));
        listen(&mut liveness, 10);
        assert_eq!(liveness.standing("n1"), SILENT);
    }

    #[test]
    fn a_lease_that_outlasts_the_run_needs_no_renewal() {
        let mut liveness = Liveness::default();
        liveness.observe("n1", &lease(0, 86_400), Some(wall(600)));
        listen(&mut liveness, 3600);
        assert_eq!(liveness.standing("n1"), Standing::Live);
    }
}
