//! A binary search that the kernel's verifier accepts.

/// The last index below `count` for which `at_or_before` holds, or 0. `count` is at most
/// 2^`BITS`: the fixed number of rounds is what lets the verifier accept the loop.
///
/// `zero` must be 0. If the verifier cannot know that, it forgets the index after each round.
/// Otherwise Linux 6.1 follows every one of the 2^`BITS` outcomes.
#[inline(always)]
pub fn last_at_or_before<const BITS: u32>(count: u32, zero: u32, mut at_or_before: impl FnMut(u32) -> bool) -> u32 {
    let mut found = zero;
    for bit in (0..BITS).rev() {
        let candidate = found.wrapping_add(1 << bit);
        if candidate < count && at_or_before(candidate) {
            found = candidate;
        }
        found ^= zero;
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_finds_every_index() {
        for count in 1..=16 {
            for wanted in 0..count {
                assert_eq!(last_at_or_before::<4>(count, 0, |index| index <= wanted), wanted);
            }
        }
    }
}
