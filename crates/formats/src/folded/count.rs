//! The number at the end of a line, which may have decimals. No float is used, so sums are exact.

use sampler_profile::{Event, Role, ShownAs};

/// In billionths.
pub type Count = u128;

const DECIMALS: i64 = 9;
const ONE: Count = 10u128.pow(DECIMALS as u32);

/// The count, saturated, and whether it had to be rounded. `None` if `text` is no count.
pub fn parse(text: &str) -> Option<(Count, bool)> {
    if let Ok(whole) = text.parse::<u64>() {
        return Some((Count::from(whole) * ONE, false));
    }
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(exponent.parse::<i8>().ok()?) + DECIMALS;
    let padded = digits().map(|byte| byte - b'0').chain(std::iter::repeat(0)).take(kept.max(0) as usize);
    let count = padded.fold(0, |count: Count, digit| count.saturating_mul(10).saturating_add(digit.into()));
    let rest = || digits().skip(kept.max(0) as usize);
    let rounds_up = kept >= 0 && rest().next() >= Some(b'5');
    Some((count.saturating_add(rounds_up.into()), rest().any(|byte| byte != b'0')))
}

/// The event in whose unit all the counts are whole, and the count that a weight of 1 stands for.
pub fn unit_for(counts: impl Iterator<Item = Count>) -> (Event, Count) {
    let (mut finer, mut step) = (0, ONE);
    for count in counts {
        while count % step != 0 {
            (finer, step) = (finer + 1, step / 1000);
        }
    }
    let shown_as = if finer == 0 { ShownAs::Samples } else { ShownAs::Weight };
    let unit = Event::UNKNOWN_UNITS[finer].to_owned();
    (Event { name: Event::UNKNOWN_NAME.to_owned(), unit, role: Role::Other, shown_as }, step)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_a_count() {
        for (text, count, is_rounded) in [
            ("12", 12 * ONE, false),
            ("12.000000000000", 12 * ONE, false),
            (".5", ONE / 2, false),
            ("1.5e+06", 1_500_000 * ONE, false),
            ("25E-2", ONE / 4, false),
            ("0.0000000015", 2, true),
            ("9e-99", 0, true),
            ("9e99", Count::MAX, false),
        ] {
            assert_eq!(parse(text), Some((count, is_rounded)), "{text}");
        }
        for text in ["", ".", "-1", "1,5", "1.2.3", "e5", "1e", "nan", "inf", "0x10"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
