//! What is measured: each target, with each program, on each kind of card in turn.

use kerf_ledger::limits::Priority;

/// A simulated card's time slice in milliseconds, and its noise in percent.
pub type Card = (u8, u8);
const CARDS: [Card; 3] = [(1, 0), (5, 20), (2, 10)];

/// What each of a tenant's processes does. The figures are those of `load.c`.
#[derive(Clone, Copy)]
pub struct Program {
    pub name: &'static str,
    pub micros: u32,
    pub blocks: u32,
    pub graph: u32,
    pub sync: u32,
    pub processes: usize,
}

const PLAIN: Program =
    Program { name: "1ms", micros: 1000, blocks: 1024, graph: 0, sync: 0, processes: 1 };

/// Programs that could each keep a card busy.
const PROGRAMS: [Program; 7] = [
    Program { name: "20us", micros: 20, blocks: 1, ..PLAIN },
    Program { name: "200us, sync every 20", micros: 200, blocks: 65_536, sync: 20, ..PLAIN },
    Program { name: "5ms, sync each", micros: 5000, blocks: 128, sync: 1, ..PLAIN },
    Program { name: "50ms", micros: 50_000, ..PLAIN },
    Program { name: "50ms, sync each", micros: 50_000, sync: 1, ..PLAIN },
    Program { name: "graph of 40 x 100us", micros: 100, graph: 40, ..PLAIN },
    Program { name: "3 processes, 2ms", micros: 2000, processes: 3, ..PLAIN },
];

/// It leaves the card idle for much of the time, so it can be held only to a low cap.
const HOST_PACED: Program = Program { name: "20us, sync each", micros: 20, sync: 1, ..PLAIN };

/// A row of the targets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    CapAlone,
    CapBesideNeighbours,
    Shares,
    IdleNeighbours,
    Waking,
    Priority,
}

#[derive(Clone, Copy)]
pub struct Tenant {
    pub share: u8,
    pub limit: u8,
    pub priority: Priority,
    pub program: Program,
    /// The percentage of the card that it should get, if it is judged by that.
    pub expected: Option<u8>,
}

pub struct Case {
    pub name: String,
    pub target: Target,
    pub card: Card,
    pub tenants: Vec<Tenant>,
}

fn tenant(share: u8, limit: u8, program: Program, expected: Option<u8>) -> Tenant {
    Tenant { share, limit, priority: Priority::Normal, program, expected }
}

pub fn all() -> Vec<Case> {
    let mut cases = Vec::new();
    let mut add = |target, title: &str, program: Program, tenants| {
        let card @ (slice, noise) = CARDS[cases.len() % CARDS.len()];
        let name = format!("{title}: {} (slice {slice}ms, noise {noise})", program.name);
        cases.push(Case { name, target, card, tenants });
    };

    for cap in [10, 30, 50, 80] {
        for program in PROGRAMS.into_iter().chain((cap <= 30).then_some(HOST_PACED)) {
            let tenants = vec![tenant(0, cap, program, Some(cap))];
            add(Target::CapAlone, &format!("cap {cap} alone"), program, tenants);
        }
    }
    for cap in [10, 30, 50, 80] {
        for program in PROGRAMS {
            let neighbour = |program| tenant((100 - cap) / 2, 100, program, None);
            let tenants = vec![
                tenant(cap, cap, program, Some(cap)),
                neighbour(PLAIN),
                neighbour(PROGRAMS[2]),
            ];
            add(Target::CapBesideNeighbours, &format!("cap {cap} beside 2"), program, tenants);
        }
    }
    for (index, program) in PROGRAMS.into_iter().enumerate() {
        let nth = |step: usize| PROGRAMS[(index + step) % PROGRAMS.len()];
        let shares = [(20, program), (30, nth(2)), (50, nth(5))];
        let tenants = shares.map(|(share, program)| tenant(share, 100, program, Some(share)));
        add(Target::Shares, "shares 20/30/50, the first", program, tenants.into());
    }
    for program in PROGRAMS.into_iter().chain([HOST_PACED]) {
        let tenants = vec![tenant(10, 100, program, None), tenant(90, 100, PLAIN, None)];
        add(Target::IdleNeighbours, "idle neighbour", program, tenants);
    }
    for program in PROGRAMS {
        let tenants = vec![tenant(30, 100, program, None), tenant(70, 100, PLAIN, None)];
        add(Target::Waking, "share 70 wakes beside", program, tenants);
    }
    let ranked = [(Priority::Low, 20), (Priority::High, 60), (Priority::Normal, 20)];
    let ranked =
        ranked.map(|(priority, gets)| Tenant { priority, ..tenant(20, 100, PLAIN, Some(gets)) });
    add(Target::Priority, "shares of 20, low/high/normal", PLAIN, ranked.into());
    cases
}
