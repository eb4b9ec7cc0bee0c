//! Maps an instruction to its source line, in each of CPython's three table formats.

use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub(super) enum LineFormat {
    /// Up to 3.9, `co_lnotab`: pairs of increments to the byte offset and the line.
    Increments,
    /// 3.10: pairs of a range's length and its line's increment. Positions count instructions.
    Ranges,
    /// From 3.11: variable-length entries that also hold columns.
    Locations,
}

impl LineFormat {
    /// The line of the instruction at `position`. `None` if it has none, or the table ends first.
    pub fn line(self, table: &[u8], first_line: u32, position: i64) -> Option<u32> {
        if position < 0 {
            return Some(first_line);
        }
        let delta = match self {
            Self::Increments => Some(increments(table, position)),
            Self::Ranges => ranges(table, position.saturating_mul(2)),
            Self::Locations => locations(table, position),
        };
        u32::try_from(i64::from(first_line).checked_add(delta?)?).ok()
    }
}

fn increments(table: &[u8], offset: i64) -> i64 {
    let mut start = 0;
    let reached = |pair: &&[u8; 2]| {
        start += i64::from(pair[0]);
        start <= offset
    };
    table.as_chunks().0.iter().take_while(reached).map(|pair| i64::from(pair[1].cast_signed())).sum()
}

fn ranges(table: &[u8], offset: i64) -> Option<i64> {
    const NO_LINE: i8 = -128;
    let (mut end, mut line) = (0, 0);
    for &[length, step] in table.as_chunks().0 {
        let step = Some(step.cast_signed()).filter(|&step| step != NO_LINE);
        line += i64::from(step.unwrap_or(0));
        end += i64::from(length);
        if offset < end {
            return step.map(|_| line);
        }
    }
    None
}

fn locations(table: &[u8], offset: i64) -> Option<i64> {
    let mut end = 0;
    let holds_offset = |entry: &Entry<'_>| {
        end += 2 * (i64::from(entry.bytes[0] & 7) + 1);
        offset < end
    };
    entries(table).find(holds_offset).filter(|entry| entry.form != NO_LOCATION).map(|entry| entry.line)
}

/// The line and the columns, in bytes, of each expression that lies on one line. From 3.11.
pub(super) fn spans(table: &[u8], first_line: u32) -> impl Iterator<Item = (usize, Range<usize>)> {
    entries(table).filter_map(move |Entry { form, line, bytes }| {
        let columns = match (form, &bytes[1..]) {
            (0..=9, &[packed]) => {
                let start = usize::from(8 * form + (packed >> 4));
                start..start + usize::from(packed & 15)
            }
            (10..=12, &[start, end]) => start.into()..end.into(),
            _ => return None,
        };
        Some((usize::try_from(i64::from(first_line) + line).ok()?, columns))
    })
}

const NO_LOCATION: u8 = 15;

/// A byte with its top bit set, and the bytes up to the next such.
struct Entry<'a> {
    form: u8,
    /// Counted from the first.
    line: i64,
    bytes: &'a [u8],
}

fn entries(table: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    table.chunk_by(|_, next| next & 0x80 == 0).scan(0, |line, bytes| {
        let form = bytes[0] >> 3 & 15;
        *line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed_varint(&bytes[1..]),
            _ => 0,
        };
        Some(Entry { form, line: *line, bytes })
    })
}

/// Six bits a byte, lowest first, with the sign in the lowest bit of all.
fn signed_varint(bytes: &[u8]) -> i64 {
    let mut value = 0;
    for (index, byte) in bytes.iter().take(6).enumerate() {
        value |= i64::from(byte & 63) << (6 * index);
        if byte & 64 == 0 {
            break;
        }
    }
    if value & 1 == 0 { value >> 1 } else { -(value >> 1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(format: LineFormat, table: &[u8], positions: &[i64]) -> Vec<Option<u32>> {
        positions.iter().map(|&position| format.line(table, 100, position)).collect()
    }

    #[test]
    fn increments_go_both_ways() {
        assert_eq!(
            lines(LineFormat::Increments, &[0, 1, 4, 5, 6, 0xfe], &[-1, 2, 4, 50]),
            [100, 101, 106, 104].map(Some)
        );
    }

    #[test]
    fn ranges_skip_instructions_with_no_line() {
        assert_eq!(
            lines(LineFormat::Ranges, &[4, 1, 2, 0x80, 2, 2], &[1, 2, 3, 4]),
            [Some(101), None, Some(103), None]
        );
    }

    #[test]
    fn locations_of_every_form() {
        let table =
            [0x80, 0, 0x80 | 11 << 3 | 1, 4, 9, 0x80 | 15 << 3, 0x80 | 13 << 3, 64 | 8, 3, 0x80 | 14 << 3, 7, 0, 1, 1];
        assert_eq!(
            lines(LineFormat::Locations, &table, &[0, 4, 6, 8, 10, 12]),
            [Some(100), Some(101), None, Some(201), Some(198), None]
        );
    }
}
