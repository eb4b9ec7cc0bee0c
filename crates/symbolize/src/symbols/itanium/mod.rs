//! Demangles C++ symbols by the Itanium ABI, and spells them as `c++filt --no-params` does.
//!
//! A symbol is parsed into a graph, in which a back-reference is an edge to an earlier node, and the graph
//! is then printed. A short symbol can so stand for a name of any length, and both steps have a [`Budget`].
//!
//! The `cpp_demangle` crate (0.6) must understand the whole signature before it gives a name, and so fails on
//! functions as common as GCC's `std::swap`. Here a name needs only its own part of the symbol.

mod expressions;
mod names;
mod node;
mod operators;
mod parser;
mod print;
#[cfg(test)]
mod tests;
mod types;

use parser::Parser;

/// `c++filt` gives up at this depth too.
const MAX_DEPTH: usize = 1024;
const MAX_STEPS: usize = 1 << 16;

/// Bounds the stack and the time that one symbol can take.
#[derive(Default)]
struct Budget {
    depth: usize,
    steps: usize,
}

impl Budget {
    fn step(&mut self) -> Option<()> {
        self.steps += 1;
        (self.steps <= MAX_STEPS).then_some(())
    }

    fn enter(&mut self) -> Option<()> {
        self.step().filter(|()| self.depth < MAX_DEPTH)?;
        self.depth += 1;
        Some(())
    }

    fn leave(&mut self) {
        self.depth -= 1;
    }
}

/// The name, and what follows the mangled part, such as `.resume`. A name that would be longer than
/// `max_bytes` has `<...>` for its inner template arguments, so that its end is not lost.
pub(super) fn demangle(symbol: &str, max_bytes: usize) -> Option<(String, &str)> {
    let mangled = symbol.strip_prefix("_Z")?;
    let parse = |has_old_scopes| {
        let mut parser = Parser::new(mangled, has_old_scopes);
        let name = parser.symbol()?;
        let suffix = parser.skip_signature();
        Some((parser.nodes, name, suffix))
    };
    let (nodes, name, suffix) = match parse(false) {
        whole @ Some((.., Some(_))) => whole,
        partial => parse(true).filter(|(.., suffix)| suffix.is_some() || partial.is_none()).or(partial),
    }?;
    let text = [usize::MAX, 4, 2, 1, 0].into_iter().find_map(|levels| print::print(&nodes, name, levels, max_bytes))?;
    Some((text, suffix.unwrap_or_default()))
}
