//! `--simulator-state`: what is really on the cards, whatever NVML or a limiter would say.

use kerf_simgpu::Machine;

use crate::Failure;

pub fn json() -> Result<String, Failure> {
    let machine = std::env::current_exe()
        .map_err(|error| format!("cannot tell where this program is: {error}"))
        .and_then(|program| Machine::above(&program))
        .map_err(|why| Failure(9, why))?;
    let (mut cards, mut processes) = (Vec::new(), Vec::new());
    for card in &machine.cards {
        let state = card.observe();
        cards.push(object(&[
            ("uuid", &format_args!("\"{}\"", card.uuid)),
            ("index", &card.index),
            ("total", &card.model.total),
            ("reserved", &card.model.reserved),
            ("used", &state.used()),
            ("peak_used", &state.peak),
            ("busy_nanoseconds", &state.engine.busy().total()),
            ("at_nanoseconds", &state.engine.now()),
        ]));
        processes.extend(state.clients.iter().map(|client| {
            object(&[
                ("pid", &card.pid(client).unwrap_or(0)),
                ("own_pid", &client.own_pid),
                ("pid_namespace", &client.pid_namespace),
                ("mount_namespace", &client.mount_namespace),
                ("card", &card.index),
                ("bytes", &client.bytes()),
                ("busy_nanoseconds", &state.engine.done(client.queue)),
            ])
        }));
    }
    let (cards, processes) = (cards.join(","), processes.join(","));
    Ok(format!("{{\"version\":1,\"cards\":[{cards}],\"processes\":[{processes}]}}\n"))
}

fn object(fields: &[(&str, &dyn std::fmt::Display)]) -> String {
    let fields: Vec<_> = fields.iter().map(|(key, value)| format!("\"{key}\":{value}")).collect();
    format!("{{{}}}", fields.join(","))
}
