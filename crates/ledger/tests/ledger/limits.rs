use kerf_ledger::limits::{CardLimits, Error, Limits, MAX_SIZE, Priority};
use kerf_ledger::{CardUuid, MAX_CARDS};

const UUID: &str = "GPU-00112233-4455-6677-8899-aabbccddeeff";

const TEXT: &str = "kerf-limits 1
generation 7
tenant pod.main
priority high
card GPU-00112233-4455-6677-8899-aabbccddeeff memory=17179869184 surplus=5 context=9 share=25 limit=50
end
";

#[test]
fn the_first_version_reads_and_writes_as_it_always_will() {
    let card = CardLimits {
        uuid: UUID.parse().unwrap(),
        memory: 16 << 30,
        surplus: 5,
        context: 9,
        compute_share: 25,
        compute_limit: 50,
    };
    let limits = Limits::new("pod.main", 7, Priority::High, &[card]).unwrap();
    assert_eq!(limits.to_string(), TEXT);
    assert_eq!(Limits::parse(TEXT.as_bytes()), Ok(limits));
}

#[test]
fn lines_and_fields_from_a_newer_host_are_skipped() {
    let newer = TEXT.replace("end\n", "colour blue\nend\n").replace(" memory", " memory2=1 memory");
    assert_eq!(Limits::parse(newer.as_bytes()), Limits::parse(TEXT.as_bytes()));
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    for length in 0..TEXT.trim_end().len() {
        assert!(Limits::parse(&TEXT.as_bytes()[..length]).is_err(), "{length}");
    }
}

#[test]
fn an_error_names_the_version_or_the_line() {
    let with = |old, new| Limits::parse(TEXT.replace(old, new).as_bytes());
    assert_eq!(with("limits 1", "limits 2"), Err(Error::Version(2)));
    assert_eq!(with("17179869184", "16Gi"), Err(Error::Line(5)));
    assert_eq!(with("eeff", "eef"), Err(Error::Line(5)));
}

#[test]
fn the_largest_limits_fit_the_readers_buffer_and_larger_ones_are_refused() {
    let (most, top) = (u64::MAX, u8::MAX);
    let card = |n| CardLimits {
        uuid: CardUuid([n; 16]),
        memory: most,
        surplus: most,
        context: most,
        compute_share: top,
        compute_limit: top,
    };
    let cards: Vec<_> = (0..).map(card).take(MAX_CARDS + 1).collect();
    let new = |tenant: &str, cards: &[_]| Limits::new(tenant, most, Priority::Critical, cards);
    assert!(new(&"a".repeat(128), &cards[1..]).unwrap().to_string().len() <= MAX_SIZE);
    assert_eq!(new("a", &cards), Err(Error::Cards));
    assert_eq!(new("a", &[card(1), card(1)]), Err(Error::Cards));
    for tenant in ["", "..", "a/b", "a\ncard", &"a".repeat(129)] {
        assert_eq!(new(tenant, &[]), Err(Error::Tenant));
    }
}
