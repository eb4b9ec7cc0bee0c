//! The name of a function, span or category.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::rc::Rc;

use rustc_hash::FxBuildHasher;

/// Shared text with its hash, since each traced call looks its name up several times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(Rc<(u64, Box<str>)>);

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self(Rc::new((FxBuildHasher.hash_one(text), text.into())))
    }
}

impl Default for Name {
    fn default() -> Self {
        "".into()
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.0.0);
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0.1
    }
}
