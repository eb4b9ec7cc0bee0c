//! What a frame's name depends on beyond its own address: the frames that call it, and that it calls.

use std::sync::Arc;

use super::SourceFrame;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CallFacts {
    pub layer: Layer,
    /// The function that the source calls here, where the call leads to folded code.
    pub callee: Option<String>,
    /// The names of the functions that share this code, if several do. The frame's own name then lists them.
    pub sharers: Option<Arc<[String]>>,
}

/// A compiler may turn one function of the source into several, of which each calls the next. They
/// share a name, and only the innermost is shown, or the function would seem to call itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    /// What GCC splits off, so that the rest can be inlined.
    Part,
    #[default]
    Body,
    Wrapper,
    /// What Python calls, with arguments that are yet to be converted.
    Entry,
    /// What a type's table of properties holds, and which calls the entry.
    Slot,
}

impl SourceFrame {
    /// Whether it is only an outer layer of `callee`.
    pub fn wraps(&self, callee: &Self) -> bool {
        self.calls.layer > callee.calls.layer && self.name == callee.name
    }

    /// For shared code, the function that `caller` called.
    pub fn called_as(&self, caller: &Self) -> Option<&str> {
        let (names, called) = (self.calls.sharers.as_ref()?, caller.calls.callee.as_ref()?);
        // GCC records a local function without its namespace.
        let is_in_scope = |name: &&String| name.strip_suffix(called).is_some_and(|scope| scope.ends_with("::"));
        let mut in_scopes = names.iter().filter(is_in_scope);
        let only_in_scope = in_scopes.next().filter(|_| in_scopes.next().is_none());
        names.iter().find(|name| *name == called).or(only_in_scope).map(String::as_str)
    }
}
