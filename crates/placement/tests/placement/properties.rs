//! Seeded random clusters, checked against trying everything.

use kerf_model::{
    Ask, Bytes, Card, ContainerGrant, Grant, GrantId, Link, Load, Packing, Phase, Request,
};
use kerf_placement::{Budget, Cluster, Gpus, Pod, Policy, Resident};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus as Random, seq::IndexedRandom};

use crate::fixtures::*;

/// The test's own record of a node, which has 16 CPUs.
struct Machine {
    name: String,
    cards: Vec<Card>,
    pods: Vec<Resident>,
}

impl Machine {
    fn random(name: String, random: &mut Random, cluster: &mut Cluster) -> Self {
        let card = |index| {
            let mut card = card(&name, index);
            card.memory = Bytes::gib(if random.random_bool(0.2) { 24 } else { 48 });
            card.numa = Some(index / 2);
            card.links.extend(random.random_bool(0.2).then_some((index ^ 2, Link::NvLink(2))));
            card
        };
        let cards: Vec<Card> =
            (0..2 + name.len() as u64 % 3).flat_map(u32::try_from).map(card).collect();
        cluster.set_node(facts(&name));
        let states = cards.iter().cloned().map(Into::into).collect();
        cluster.set_gpus(&name, Some(Gpus { cards: states, ..Gpus::default() }));
        Self { name, cards, pods: Vec::new() }
    }

    fn held(&self, card: &Card, gone: u32) -> Load {
        let loads = self.staying(gone).flat_map(|pod| &pod.cards);
        loads.filter(|(id, _)| *id == card.id).map(|(_, load)| *load).sum()
    }

    /// `gone` has a bit for each pod.
    fn staying(&self, gone: u32) -> impl Iterator<Item = &Resident> {
        self.pods.iter().enumerate().filter(move |(at, _)| gone >> at & 1 == 0).map(|(_, pod)| pod)
    }

    fn allows(&self, pod: &Pod, containers: &[ContainerGrant], gone: u32) -> bool {
        let selector = &pod.shape.request.selector;
        let suits = |grant: &ContainerGrant| {
            let cards =
                || self.cards.iter().filter(|c| grant.shares.iter().any(|s| s.card == c.id));
            let idle = |card| !selector.idle_only || self.held(card, gone).tenants == 0;
            cards().count() == grant.shares.len()
                && cards().all(|card| selector.accepts(card) && idle(card))
                && (!selector.one_numa_node || cards().all(|a| cards().all(|b| a.numa == b.numa)))
        };
        let cpu: u64 = self.staying(gone).map(|pod| pod.footprint.requests.cpu).sum();
        let grant = Grant { id: pod.id.clone(), generation: 0, containers: containers.to_vec() };
        cpu + pod.shape.constraints.footprint.requests.cpu <= 16_000
            && containers.iter().all(suits)
            && grant.fits(&self.cards, |card| self.held(card, gone)).is_ok()
    }

    fn could_take(&self, pod: &Pod, so_far: &[ContainerGrant], gone: u32) -> bool {
        let Some(next) = pod.shape.request.containers.get(so_far.len()) else { return true };
        (0..1u32 << self.cards.len()).filter(|set| set.count_ones() == next.cards).any(|set| {
            let cards = self.cards.iter().filter(|card| set >> card.index & 1 == 1);
            let shares = cards.map(|card| next.ask.share_of(card).expect("no speed is asked"));
            let grants = [so_far, &[ContainerGrant::new(next, shares.collect())]].concat();
            self.allows(pod, &grants, gone) && self.could_take(pod, &grants, gone)
        })
    }
}

fn random_pod(name: usize, random: &mut Random) -> Pod {
    let containers = (0..random.random_range(1..=3)).map(|_| {
        let phase = if random.random_bool(0.3) { Phase::Init } else { Phase::Lasting };
        let slice = share(random.random_range(1..=8) * 4, 0);
        let ask = if random.random_bool(0.1) { Ask::Whole } else { slice };
        container(phase, if random.random_bool(0.25) { 2 } else { 1 }, ask)
    });
    let pod = pod(&name.to_string(), containers.collect());
    let wishes = [None, None, Some(Packing::Binpack), Some(Packing::Spread)];
    let change = |request: &mut Request| {
        request.selector.idle_only = random.random_bool(0.1);
        request.selector.one_numa_node = random.random_bool(0.2);
        request
            .selector
            .indices
            .extend(random.random_bool(0.1).then_some([0, 2]).into_iter().flatten());
        request.selector.not_ids.extend(random.random_bool(0.1).then(|| card("n", 0).id));
        request.preferences.cards = wishes.choose(random).copied().flatten();
    };
    pod.asking(change).with_cpus(random.random_range(0..6)).ranked(random.random_range(0..4))
}

/// Pods come and go; `refused` sees each one that finds no place.
fn churn(seed: u64, policy: Policy, mut refused: impl FnMut(&mut Cluster, &[Machine], &Pod)) {
    let (random, mut cluster) = (&mut Random::seed_from_u64(seed), Cluster::new(policy));
    let mut machines = ["n", "nn", "nnn"].map(|n| Machine::random(n.into(), random, &mut cluster));
    let shapes: Vec<Pod> = (0..12).map(|name| random_pod(name, random)).collect();
    for step in 0..40 {
        let shape = &shapes[random.random_range(0..shapes.len())];
        let pod = Pod { id: GrantId::new(step.to_string()), ..shape.clone() };
        let fitting = cluster.explain(&pod).iter().filter(|v| v.cause.is_none()).count();
        let able = machines.iter().filter(|machine| machine.could_take(&pod, &[], 0)).count();
        assert_eq!(fitting, able, "seed {seed}: {pod:?}");
        match place(&mut cluster, &pod) {
            Some(placement) => {
                let at = machines.iter().position(|machine| machine.name == *placement.node);
                let machine = &mut machines[at.expect("the node is one of ours")];
                assert!(machine.allows(&pod, &placement.containers, 0), "seed {seed}: {pod:?}");
                machine.pods.push(pod.resident(&placement));
            }
            None => {
                assert_eq!(able, 0, "seed {seed}: {pod:?}");
                refused(&mut cluster, &machines, &pod);
            }
        }
        let pods = &mut machines[random.random_range(0..3)].pods;
        if pods.len() > 6 || !pods.is_empty() && random.random_bool(0.2) {
            cluster.remove_pod(&pods.remove(random.random_range(0..pods.len())).id);
        }
    }
}

#[test]
fn every_policy_places_a_pod_if_and_only_if_it_fits_and_knows_whether_it_ever_could() {
    let mut refusals = 0;
    for seed in 0..12 {
        let fgd = Policy::Fgd(vec![slice("a", 8).shape, whole("b", 1).shape]);
        for policy in [Policy::Kerf, Policy::BestFit, Policy::Spread, fgd] {
            churn(seed, policy, |cluster, machines, pod| {
                let when_empty =
                    machines.iter().any(|machine| machine.could_take(pod, &[], u32::MAX));
                assert_eq!(cluster.why(pod).could_ever_fit, when_empty, "seed {seed}: {pod:?}");
                refusals += 1;
            });
        }
    }
    assert!((200..1_700).contains(&refusals), "{refusals} of 1,920 pods were refused");
}

#[test]
fn no_set_of_victims_does_less_harm_than_the_one_chosen() {
    let is_guarded = |pod: &Resident| pod.id.as_str().len() == 1;
    let harm = |victims: &[&Resident]| {
        let priorities = || victims.iter().map(|pod| pod.priority);
        (priorities().max(), victims.len(), priorities().sum::<i32>())
    };
    let mut preemptions = 0;
    for seed in 0..20 {
        churn(seed, Policy::BestFit, |cluster, machines, pod| {
            let options = machines.iter().flat_map(|machine| {
                (0..1u32 << machine.pods.len()).filter_map(move |gone| {
                    let victims: Vec<&Resident> = machine.staying(!gone).collect();
                    let allowed = victims.iter().all(|victim| victim.priority < pod.shape.priority)
                        && victims.iter().filter(|victim| is_guarded(victim)).count() <= 1;
                    (allowed && machine.could_take(pod, &[], gone)).then(|| harm(&victims))
                })
            });
            let chosen =
                cluster.preempt(pod, &[Budget { allowed: 1, covers: Box::new(is_guarded) }]);
            let chosen = chosen.map(|preemption| {
                let pods = machines.iter().flat_map(|machine| &machine.pods);
                let evicted = |pod: &&Resident| preemption.victims.iter().any(|v| v.id == pod.id);
                harm(&pods.filter(evicted).collect::<Vec<_>>())
            });
            assert_eq!(chosen, options.min(), "seed {seed}: {pod:?}");
            preemptions += u32::from(chosen.is_some());
        });
    }
    assert!(preemptions > 50, "only {preemptions} preemptions were compared");
}
