//! One process's executable mappings.

use sampler_symbolize::FileAddress;
use sampler_walker::CodeAddress;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ModuleId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub module: ModuleId,
    /// A runtime address less its file address.
    pub bias: u64,
    /// Since when this code has been here.
    pub since_ns: u64,
    /// Whether its module is generated code, kept here to spare each frame a lookup.
    pub is_generated: bool,
}

impl Mapping {
    pub fn file_address(&self, runtime_address: u64) -> FileAddress {
        FileAddress(runtime_address.wrapping_sub(self.bias))
    }

    pub fn holds(&self, ip: CodeAddress) -> bool {
        (self.start..self.end).contains(&ip.for_lookup())
    }
}

/// Mappings in order, none overlapping.
#[derive(Clone, Default)]
pub struct Space(Vec<Mapping>);

impl Space {
    pub fn mappings(&self) -> &[Mapping] {
        &self.0
    }

    pub(crate) fn modules_mut(&mut self) -> impl Iterator<Item = &mut ModuleId> {
        self.0.iter_mut().map(|mapping| &mut mapping.module)
    }

    pub fn find(&self, ip: CodeAddress) -> Option<&Mapping> {
        self.0.get(self.0.partition_point(|mapping| mapping.end <= ip.for_lookup())).filter(|mapping| mapping.holds(ip))
    }

    fn overlapping(&self, start: u64, end: u64) -> std::ops::Range<usize> {
        self.0.partition_point(|mapping| mapping.end <= start)..self.0.partition_point(|mapping| mapping.start < end)
    }

    /// The parts of mappings that lie in a range.
    pub fn within(&self, start: u64, end: u64) -> impl Iterator<Item = Mapping> {
        let overlapping = self.0.get(self.overlapping(start, end)).filter(|_| start < end).unwrap_or_default();
        overlapping.iter().map(move |old| Mapping { start: old.start.max(start), end: old.end.min(end), ..*old })
    }

    /// Adds a mapping, and says whether it took the place of other code.
    pub fn insert(&mut self, mut new: Mapping) -> bool {
        let old = &self.0[self.overlapping(new.start, new.end)];
        let replaces = old.iter().any(|old| (old.module, old.bias) != (new.module, new.bias));
        // A change of protection announces the same code again.
        if !replaces {
            new.since_ns = old.iter().map(|old| old.since_ns).max().unwrap_or(new.since_ns);
        }
        let index = self.remove(new.start, new.end);
        self.0.insert(index, new);
        replaces
    }

    /// Clears a range, and gives the index of the first mapping after it.
    pub fn remove(&mut self, start: u64, end: u64) -> usize {
        let range = self.overlapping(start, end);
        let old = &self.0[range.clone()];
        let before = old.first().filter(|old| old.start < start).map(|&old| Mapping { end: start, ..old });
        let after = old.last().filter(|old| old.end > end).map(|&old| Mapping { start: end, ..old });
        self.0.splice(range.clone(), before.into_iter().chain(after));
        range.start + usize::from(before.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapping(start: u64, end: u64, module: u32, since_ns: u64) -> Mapping {
        Mapping { start, end, module: ModuleId(module), bias: 0, since_ns, is_generated: false }
    }

    #[test]
    fn new_code_splits_what_it_lands_on() {
        let mut space = Space::default();
        assert!(!space.insert(mapping(10, 40, 1, 1)));
        assert!(space.insert(mapping(20, 30, 2, 2)));
        assert_eq!(space.mappings(), [mapping(10, 20, 1, 1), mapping(20, 30, 2, 2), mapping(30, 40, 1, 1)]);
        assert_eq!(space.find(CodeAddress::returning_to(20)).unwrap().module, ModuleId(1));
        assert_eq!(space.find(CodeAddress::interrupted(20)).unwrap().module, ModuleId(2));
        assert_eq!(space.find(CodeAddress::interrupted(40)), None);
    }

    #[test]
    fn the_same_code_keeps_its_age() {
        let mut space = Space::default();
        space.insert(mapping(10, 20, 1, 1));
        assert!(!space.insert(mapping(10, 30, 1, 9)));
        assert_eq!(space.mappings(), [mapping(10, 30, 1, 1)]);
    }
}
