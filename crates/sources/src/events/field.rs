//! Where a term's value goes, as a file in a PMU's `format` folder says: `config:0-7,32-35`.

use std::ops::RangeInclusive;

use super::Encoding;

#[derive(Clone, Debug)]
pub struct Field {
    /// 0 for `config`, 1 for `config1`, 2 for `config2`.
    word: usize,
    /// The value's lowest bit goes to the lowest of these.
    mask: u64,
}

impl Field {
    pub fn parse(text: &str) -> Option<Self> {
        let (word, ranges) = text.trim().split_once(':')?;
        let word = ["config", "config1", "config2"].iter().position(|&name| name == word)?;
        let mut mask = 0;
        for bit in parse_ranges(ranges)?.into_iter().flatten() {
            mask |= 1_u64.checked_shl(bit)?;
        }
        Some(Self { word, mask })
    }

    pub fn largest_value(&self) -> u64 {
        u64::MAX.checked_shr(self.mask.count_zeros()).unwrap_or(0)
    }

    /// Replaces what the field held, so that a later term overrides an alias's own.
    pub fn store(&self, value: u64, encoding: &mut Encoding) {
        let word = match self.word {
            0 => &mut encoding.config,
            1 => &mut encoding.config1,
            _ => &mut encoding.config2,
        };
        *word &= !self.mask;
        for (from, to) in (0..u64::BITS).filter(|bit| self.mask >> bit & 1 == 1).enumerate() {
            *word |= (value >> from & 1) << to;
        }
    }
}

/// Reads sysfs's lists of bits and of CPUs: `0-7,32-35`, `18`.
pub fn parse_ranges(text: &str) -> Option<Vec<RangeInclusive<u32>>> {
    // Sixteen bits hold any CPU's number, and bound what a damaged file can ask for.
    let number = |digits: &str| digits.trim().parse::<u16>().ok().map(u32::from);
    text.split(',')
        .filter(|range| !range.trim().is_empty())
        .map(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            Some(number(first)?..=number(last)?)
        })
        .collect()
}
