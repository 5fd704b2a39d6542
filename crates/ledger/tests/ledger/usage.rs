use kerf_ledger::CardUuid;
use kerf_ledger::usage::{self, Error, HEADER, SIZE, SLOTS, Snapshot};

const CARD: CardUuid = CardUuid([7; 16]);

#[test]
fn a_new_file_shows_no_use_and_asks_about_no_slot() {
    let bytes: Vec<_> = usage::initial().collect();
    assert_eq!(bytes.len(), SIZE);
    assert_eq!(Snapshot::parse(&bytes).unwrap().used(CARD, |_| panic!("no slot is in use")), 0);
}

#[test]
fn a_truncated_garbled_or_newer_file_is_an_error() {
    let mut bytes: Vec<_> = usage::initial().collect();
    assert_eq!(Snapshot::parse(&bytes[..SIZE - 1]).err(), Some(Error::Truncated(SIZE - 1)));
    bytes[HEADER.len() - 1] = 2;
    assert_eq!(Snapshot::parse(&bytes).err(), Some(Error::Version(2)));
    bytes[0] = 0;
    assert_eq!(Snapshot::parse(&bytes).err(), Some(Error::Garbled));
}

#[test]
fn the_largest_figures_saturate_and_never_reach_past_the_last_slot() {
    // The first version's key for this card, in its last column.
    const KEY: u64 = 0xed32_d4b8_dc66_ecf5;
    let mut bytes: Vec<_> = HEADER.into_iter().chain([0xff; SIZE - 8]).collect();
    bytes[136..144].copy_from_slice(&KEY.to_le_bytes());
    let snapshot = Snapshot::parse(&bytes).unwrap();
    let mut asked = 0;
    let used = snapshot.used(CARD, |_| {
        asked += 1;
        true
    });
    assert_eq!((used, asked), (u64::MAX, SLOTS));
    assert_eq!(snapshot.used(CARD, |_| false), 0);
}
