//! Finds the nearest symbol at or before each of a few addresses, in one pass over many symbols.
//! A profile hits a small part of a library, so sorting all of its symbols would be wasted.

pub(super) struct Nearest<'a, T> {
    addresses: &'a [u64],
    /// For each address, the best symbol that starts after the address before it.
    best: Vec<Option<(u64, T)>>,
}

impl<'a, T: Copy> Nearest<'a, T> {
    /// `addresses` must be sorted.
    pub fn new(addresses: &'a [u64]) -> Self {
        Self { addresses, best: vec![None; addresses.len()] }
    }

    /// `beats` decides against another symbol at the same address.
    pub fn offer(&mut self, start: u64, symbol: T, beats: impl FnOnce(&T) -> bool) {
        let index = self.addresses.partition_point(|&address| address < start);
        if let Some(best) = self.best.get_mut(index)
            && best.as_ref().is_none_or(|(known, other)| start > *known || (start == *known && beats(other)))
        {
            *best = Some((start, symbol));
        }
    }

    pub fn finish(self) -> impl Iterator<Item = Option<T>> {
        self.best.into_iter().scan(None, |last, best| {
            *last = best.map(|(_, symbol)| symbol).or(*last);
            Some(*last)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_may_come_in_any_order() {
        let mut nearest = Nearest::new(&[5, 10, 19, 25]);
        for (start, name) in [(20, "c"), (8, "a"), (10, "b2"), (10, "b1"), (10, "b3"), (30, "d")] {
            nearest.offer(start, name, |other| name < *other);
        }
        assert_eq!(nearest.finish().collect::<Vec<_>>(), [None, Some("b1"), Some("b1"), Some("c")]);
    }
}
