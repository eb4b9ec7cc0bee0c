//! Interning: gives each distinct value a small index.

use std::borrow::Borrow;
use std::hash::Hash;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

pub type Interner<T> = IndexSet<T, FxBuildHasher>;

/// The index of `value`, which is only copied when it is new.
pub fn intern<T, Q>(set: &mut Interner<T>, value: &Q) -> u32
where
    T: Borrow<Q> + Hash + Eq,
    Q: ToOwned<Owned = T> + Hash + Eq + ?Sized,
{
    set.get_index_of(value).unwrap_or_else(|| set.insert_full(value.to_owned()).0) as u32
}

/// By index, the index that each value would have if they were sorted.
pub fn ranks<T: Ord>(set: &Interner<T>) -> Vec<u32> {
    let mut sorted: Vec<(&T, usize)> = set.iter().zip(0..).collect();
    sorted.sort_unstable();
    let mut ranks = vec![0; set.len()];
    sorted.into_iter().zip(0..).for_each(|((_, index), rank)| ranks[index] = rank);
    ranks
}
