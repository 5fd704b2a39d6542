//! Which replica places pods.
//!
//! The replicas contend for one Lease. Each times it on its own monotonic clock and never reads
//! the timestamps in it, so skewed clocks do no harm. A leader's mandate ends some seconds before
//! any rival may take over, whether or not the leader is running at that moment to notice.

use std::time::{Duration, Instant};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{Api, Client, ResourceExt, api::PostParams, core::ObjectMeta};
use tokio::{sync::watch, time};
use tracing::{info, warn};

/// The name of the Lease.
pub const LEASE: &str = "kerf-controller";
/// How often the leader renews, and a standby looks.
pub const PERIOD: Duration = Duration::from_secs(2);
/// How long a renewal lets the leader act.
const MANDATE: Duration = Duration::from_secs(10);
/// How long a rival must see the Lease unchanged before it takes over.
const LEASE_SECONDS: u16 = 15;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

/// This replica's right to act, if it has one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mandate {
    /// How many mandates this replica has lost. What it believed under an earlier one is void.
    lost: u64,
    until: Option<Instant>,
}

impl Mandate {
    /// Whether the replica may act.
    pub fn holds(&self, now: Instant) -> bool {
        self.until.is_some_and(|until| now < until)
    }

    /// How many mandates have ended by `now`.
    pub fn lost(&self, now: Instant) -> u64 {
        self.lost + u64::from(self.until.is_some_and(|until| now >= until))
    }

    /// Follows a renewal that was `sent`, and is known to have succeeded `now`.
    fn renewed(self, sent: Instant, now: Instant) -> Self {
        Self { lost: self.lost(now), until: Some(sent + MANDATE) }
    }

    fn ended(self) -> Self {
        Self { lost: self.lost + u64::from(self.until.is_some()), until: None }
    }
}

/// What one replica has seen of the Lease.
struct Candidate {
    identity: String,
    /// The last version seen, and when it first was.
    seen: Option<(String, Instant)>,
}

impl Candidate {
    /// The Lease with this replica as its holder, unless another holds it still.
    fn claim(&mut self, mut lease: Lease, now: Instant, wall: Timestamp) -> Option<Lease> {
        let version = lease.resource_version().unwrap_or_default();
        let since =
            self.seen.take().filter(|(seen, _)| *seen == version).map_or(now, |seen| seen.1);
        self.seen = Some((version, since));

        let spec = lease.spec.get_or_insert_default();
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        if holder != self.identity {
            let lasts = spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
            let lasts = Duration::from_secs(lasts.unwrap_or(LEASE_SECONDS.into()));
            if !holder.is_empty() && now < since + lasts {
                return None;
            }
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(MicroTime(wall));
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        spec.lease_duration_seconds = Some(LEASE_SECONDS.into());
        spec.renew_time = Some(MicroTime(wall));
        Some(lease)
    }
}

/// One replica's part in the election.
pub struct Election {
    leases: Api<Lease>,
    candidate: Candidate,
    mandate: watch::Sender<Mandate>,
}

impl Election {
    /// Enters the election in `namespace`. No two running replicas may share an `identity`.
    pub fn new(client: Client, namespace: &str, identity: String) -> Self {
        Self {
            leases: Api::namespaced(client, namespace),
            candidate: Candidate { identity, seen: None },
            mandate: watch::Sender::default(),
        }
    }

    /// Follows this replica's mandate.
    pub fn mandate(&self) -> watch::Receiver<Mandate> {
        self.mandate.subscribe()
    }

    /// Takes the Lease when it is free and keeps it renewed, until the future is dropped.
    pub async fn contend(&mut self) -> std::convert::Infallible {
        loop {
            let sent = Instant::now();
            let outcome = time::timeout(REQUEST_TIMEOUT, self.try_to_lead()).await;
            let (before, now) = (*self.mandate.borrow(), Instant::now());
            let unless_expired = if before.holds(now) { before } else { before.ended() };
            let after = match outcome {
                Ok(Ok(true)) => before.renewed(sent, now),
                Ok(Ok(false)) => before.ended(),
                Ok(Err(kube::Error::Api(status))) if status.code == 409 => unless_expired,
                Ok(Err(error)) => {
                    warn!(%error, "cannot read or write the Lease {LEASE}");
                    unless_expired
                }
                Err(_) => {
                    warn!("no answer about the Lease {LEASE} in {REQUEST_TIMEOUT:?}");
                    unless_expired
                }
            };
            if after.lost != before.lost {
                warn!("stepping down: the Lease {LEASE} was not renewed in time");
            }
            if after.holds(now) && !before.holds(now) {
                info!(identity = self.candidate.identity, "leading");
            }
            self.mandate.send_replace(after);
            time::sleep_until((sent + PERIOD).into()).await;
        }
    }

    /// Frees the Lease, if this replica holds it, so that a standby need not wait for it to expire.
    pub async fn resign(self) {
        self.mandate.send_modify(|mandate| *mandate = mandate.ended());
        match time::timeout(REQUEST_TIMEOUT, self.release()).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => warn!(%error, "cannot release the Lease {LEASE}; it will expire"),
            Err(_) => warn!("no answer on releasing the Lease {LEASE}; it will expire"),
        }
    }

    async fn try_to_lead(&mut self) -> kube::Result<bool> {
        let found = self.leases.get_opt(LEASE).await?;
        let exists = found.is_some();
        let lease = found.unwrap_or_else(|| Lease {
            metadata: ObjectMeta { name: Some(LEASE.into()), ..ObjectMeta::default() },
            spec: None,
        });
        match self.candidate.claim(lease, Instant::now(), Timestamp::now()) {
            None => return Ok(false),
            Some(lease) if exists => {
                self.leases.replace(LEASE, &PostParams::default(), &lease).await?
            }
            Some(lease) => self.leases.create(&PostParams::default(), &lease).await?,
        };
        Ok(true)
    }

    async fn release(&self) -> kube::Result<()> {
        let Some(mut lease) = self.leases.get_opt(LEASE).await? else { return Ok(()) };
        let ours =
            |spec: &&mut LeaseSpec| spec.holder_identity.as_ref() == Some(&self.candidate.identity);
        if let Some(spec) = lease.spec.as_mut().filter(ours) {
            spec.holder_identity = None;
            self.leases.replace(LEASE, &PostParams::default(), &lease).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn lease(holder: Option<&str>, version: &str) -> Lease {
        Lease {
            metadata: ObjectMeta { resource_version: Some(version.into()), ..Default::default() },
            spec: Some(LeaseSpec {
                holder_identity: holder.map(Into::into),
                lease_duration_seconds: Some(15),
                renew_time: Some(MicroTime(Timestamp::UNIX_EPOCH)),
                ..Default::default()
            }),
        }
    }

    fn claims(candidate: &mut Candidate, lease: Lease, now: Instant) -> bool {
        candidate.claim(lease, now, Timestamp::now()).is_some()
    }

    fn candidate() -> Candidate {
        Candidate { identity: "b".into(), seen: None }
    }

    #[test]
    fn a_rival_waits_until_it_has_seen_no_renewal_for_the_whole_lease_whatever_its_timestamps() {
        let (mut b, start) = (candidate(), Instant::now());
        assert!(!claims(&mut b, lease(Some("a"), "1"), start));
        assert!(!claims(&mut b, lease(Some("a"), "2"), start + 14 * SECOND));
        assert!(!claims(&mut b, lease(Some("a"), "2"), start + 28 * SECOND));
        assert!(claims(&mut b, lease(Some("a"), "2"), start + 29 * SECOND));
    }

    #[test]
    fn a_released_lease_and_ones_own_are_taken_at_once() {
        assert!(claims(&mut candidate(), lease(None, "1"), Instant::now()));
        assert!(claims(&mut candidate(), lease(Some("b"), "1"), Instant::now()));
    }

    #[test]
    fn a_frozen_leader_has_no_mandate_by_the_time_a_rival_may_take_over() {
        let start = Instant::now();
        let mandate = Mandate::default().renewed(start, start);
        assert!(mandate.holds(start + 9 * SECOND));
        assert!(!mandate.holds(start + (u32::from(LEASE_SECONDS) - 1) * SECOND));
    }

    #[test]
    fn a_mandate_that_lapsed_counts_as_lost_even_if_the_next_renewal_succeeds() {
        let start = Instant::now();
        let first = Mandate::default().renewed(start, start);
        let (soon, late) = (start + 2 * SECOND, start + 60 * SECOND);
        assert_eq!(first.renewed(soon, soon).lost(soon), 0);
        assert_eq!(first.lost(late), 1);
        assert_eq!(first.renewed(late, late).lost(late), 1);
        assert_eq!(first.ended().ended().lost(late), 1);
    }
}
