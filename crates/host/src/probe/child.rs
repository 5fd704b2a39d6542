//! The probe's child: the only process of Kerf's that loads the driver.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    path::Path,
    sync::{Arc, mpsc},
    thread,
    time::Instant,
};

use nvml_wrapper::Nvml;

use super::{Answer, LostCard, Question, Survey, nvml, topology};

/// Answers a [`Probe`](super::Probe)'s questions, on the socket that is standard input, until the
/// probe goes away.
pub fn serve_probe(library: &Path) -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let questions = BufReader::new(socket.try_clone()?);
    let (asked, next) = mpsc::channel::<Question>();
    let library = library.to_owned();
    // The driver gets a thread of its own, so that this one sees the probe go even while it hangs.
    thread::spawn(move || {
        let driver = nvml::start(&library).map(Arc::new);
        for question in next {
            let answer = driver.clone().and_then(|driver| survey(&driver, question));
            socket.write_all((serde_json::to_string(&answer)? + "\n").as_bytes())?;
        }
        io::Result::Ok(())
    });
    for line in questions.lines() {
        asked.send(serde_json::from_str(&line?)?).map_err(io::Error::other)?;
    }
    Ok(())
}

/// Asks each card from a thread of its own, so that one that hangs does not hide the rest.
fn survey(driver: &Arc<Nvml>, question: Question) -> Answer {
    let driver_version = driver.sys_driver_version().map_err(nvml::explain)?;
    let count = driver.device_count().map_err(nvml::explain)?;
    let (found, results) = mpsc::channel();
    for index in 0..count {
        let (driver, found) = (Arc::clone(driver), found.clone());
        thread::spawn(move || found.send((index, nvml::card(&driver, index))).is_ok());
    }
    drop(found);

    let deadline = Instant::now() + question.patience;
    let next = || results.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
    let mut answered: BTreeMap<_, _> = std::iter::from_fn(next).collect();
    let mut survey = Survey { driver_version, ..Survey::default() };
    for index in 0..count {
        match answered.remove(&index) {
            Some(Ok(card)) => survey.cards.push(card),
            Some(Err(lost)) => survey.lost.push(lost),
            None => {
                let reason = format!("it did not answer within {:?}", question.patience);
                survey.lost.push(LostCard { index, id: None, reason });
            }
        }
    }
    if question.links {
        topology::link(driver, &mut survey.cards);
    }
    Ok(survey)
}
