//! The part of the real program's command line that is simulated.

use crate::Failure;

pub const HELP: &str = "\
nvidia-smi, simulated by Kerf

  nvidia-smi                        a table of cards and processes
  -L, --list-gpus                   each card's name and UUID
  --query-gpu=FIELD,...             those fields of each card
  --query-compute-apps=FIELD,...    those fields of each process
  --format=csv[,noheader][,nounits] needed with a query
  -i, --id=ID,...                   only these cards: indices, UUIDs or bus ids
  --simulator-state                 what is really on the cards, as JSON
";

pub struct Arguments {
    pub report: Report,
    pub format: Format,
    pub ids: Option<String>,
}

pub enum Report {
    Help,
    Table,
    List,
    Cards(String),
    Processes(String),
    Truth,
}

#[derive(Clone, Copy)]
pub struct Format {
    pub header: bool,
    pub units: bool,
}

pub fn misuse(message: String) -> Failure {
    Failure(2, message)
}

impl Arguments {
    pub fn parse(mut words: impl Iterator<Item = String>) -> Result<Self, Failure> {
        let (mut report, mut format, mut ids) = (Report::Table, None, None);
        while let Some(word) = words.next() {
            let (flag, attached) =
                word.split_once('=').map_or((&*word, None), |(f, v)| (f, Some(v)));
            let mut value = || {
                let value = attached.map(str::to_owned).or_else(|| words.next());
                value.ok_or_else(|| misuse(format!("{flag} needs a value. See nvidia-smi -h.")))
            };
            match flag {
                "-h" | "--help" => report = Report::Help,
                "-L" | "--list-gpus" => report = Report::List,
                "--query-gpu" => report = Report::Cards(value()?),
                "--query-compute-apps" => report = Report::Processes(value()?),
                "--simulator-state" => report = Report::Truth,
                "--format" => format = Some(Format::parse(&value()?)?),
                "-i" | "--id" => ids = Some(value()?),
                _ => return Err(misuse(format!("{flag} is not simulated. See nvidia-smi -h."))),
            }
        }
        if format.is_none() && matches!(report, Report::Cards(_) | Report::Processes(_)) {
            return Err(misuse("A query needs --format=csv.".into()));
        }
        Ok(Self { report, format: format.unwrap_or(Format { header: true, units: true }), ids })
    }
}

impl Format {
    fn parse(text: &str) -> Result<Self, Failure> {
        let options: Vec<_> = text.split(',').map(str::trim).collect();
        let known = options.iter().all(|option| ["csv", "noheader", "nounits"].contains(option));
        if !known || !options.contains(&"csv") {
            return Err(misuse(format!("--format={text} is not csv[,noheader][,nounits].")));
        }
        Ok(Self { header: !options.contains(&"noheader"), units: !options.contains(&"nounits") })
    }
}
