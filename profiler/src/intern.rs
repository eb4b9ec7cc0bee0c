//! Gives each distinct value a small number.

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
