//! Text and numbers as editors and spreadsheets save them.

/// Decodes UTF-8, UTF-16 or Latin-1, drops byte order marks, and ends every line with `\n`.
pub(crate) fn decode(bytes: Vec<u8>) -> String {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units = bytes.as_chunks().0.iter().map(|&pair| unit(pair));
        char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    };
    let text: String = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0xff, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0xff, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes)
            .unwrap_or_else(|error| error.as_bytes().iter().copied().map(char::from).collect()),
    };
    if text.contains(['\r', '\u{feff}', '\u{1a}']) {
        return text.replace("\r\n", "\n").replace('\r', "\n").replace(['\u{feff}', '\u{1a}'], "");
    }
    text
}

/// Why a cell is not a whole number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NotWhole {
    /// Like `1.000`, which is one or a thousand according to where it was saved.
    Ambiguous,
    Other,
}

/// Reads `12000`, `12,000`, `12 000`, `12000.0`, `12000,00` or `1.2E+04`. Where commas do not
/// separate a file's cells, they may be its decimal marks.
pub(crate) fn whole_number(cell: &str, comma_may_be_decimal: bool) -> Result<u64, NotWhole> {
    if let Ok(number) = cell.parse() {
        return Ok(number);
    }
    let is_spacer = |c: char| c.is_whitespace() || matches!(c, '\'' | '’' | '_');
    let cell = cell.trim_start_matches(['\'', '+']).replace(is_spacer, " ");
    let (integer, mark) = match cell.rfind(['.', ',']).map(|at| cell.split_at(at)) {
        Some((integer, mark)) if mark.len() != 4 || mark.contains(['e', 'E']) => (integer, mark),
        _ => (cell.as_str(), ""),
    };
    let groups: Vec<&str> = integer.split([' ', ',', '.']).collect();
    let digits = match groups[..] {
        [only] => only.to_owned(),
        [first, ref rest @ ..] if first.len() <= 3 && rest.iter().all(|group| group.len() == 3) => {
            let could_be_decimal =
                integer.contains('.') || comma_may_be_decimal && integer.contains(',');
            if rest.len() == 1 && mark.is_empty() && could_be_decimal || first.starts_with('0') {
                return Err(NotWhole::Ambiguous);
            }
            groups.concat()
        }
        [long, "000"] if !integer.contains(' ') => long.to_owned(),
        _ => return Err(NotWhole::Other),
    };
    let number: f64 = (digits + &mark.replace(',', ".")).parse().map_err(|_| NotWhole::Other)?;
    format!("{number}").parse().map_err(|_| NotWhole::Other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_the_same_however_a_spreadsheet_wrote_them() {
        let forms = ["12000", "12,000", "12 000", "12\u{a0}000", "12'000", "12000.0", "12000,00"];
        for form in forms.into_iter().chain(["1.2E+04", "12,000.00", "12.000,00", "12000.000"]) {
            assert_eq!(whole_number(form, false), Ok(12_000), "{form}");
        }
    }

    #[test]
    fn a_mark_that_could_be_decimal_is_not_guessed_at() {
        assert_eq!(whole_number("1.000", false), Err(NotWhole::Ambiguous));
        assert_eq!(whole_number("1,000", true), Err(NotWhole::Ambiguous));
        assert_eq!(whole_number("1.000.000", true), Ok(1_000_000));
    }

    #[test]
    fn fractions_negatives_and_words_are_not_whole_numbers() {
        for form in ["0.5", "-1", "NaN", "inf", "1e30", "8 cores", "1,23", "0,500", "é.é"] {
            assert!(whole_number(form, false).is_err(), "{form}");
        }
    }
}
