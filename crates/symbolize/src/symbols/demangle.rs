//! Turns a symbol into the name that its author wrote: no hash, compiler suffix or parameters.

use sampler_profile::names::without_suffixes;

use super::{fortran, itanium};

const MAX_SYMBOL_BYTES: usize = 1 << 14;
const MAX_NAME_BYTES: usize = 4096;

/// The copy comes first, because a mapped file can change between the check for UTF-8 and the use.
pub(super) fn text(symbol: &[u8]) -> String {
    String::from_utf8_lossy(&Vec::from(&symbol[..symbol.len().min(MAX_SYMBOL_BYTES)])).into_owned()
}

/// Still mangled, but without a version, glibc's prefix for its own calls, or a compiler's suffix.
pub(super) fn bare(symbol: &str) -> &str {
    let name = without_version(symbol);
    without_suffixes(name.strip_prefix("__GI_").unwrap_or(name))
}

pub fn demangle(symbol: &[u8]) -> String {
    let symbol = text(symbol);
    let name = bare(&symbol);
    let (name, ending) = match name.strip_suffix("$plt").or_else(|| name.strip_suffix("$pltgot")) {
        Some(function) => (bare(function), "@plt"),
        None => (name, ""),
    };
    rust(name).or_else(|| cpp(name)).or_else(|| fortran::demangle(name)).unwrap_or_else(|| name.to_owned()) + ending
}

/// Back-references let a short symbol stand for a name of any length.
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        if self.0.len() >= MAX_NAME_BYTES {
            return Err(std::fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}

fn rust(name: &str) -> Option<String> {
    // The older scheme is a subset of C++'s, and differs by its closing hash.
    let has_hash = name.len() > 20 && name.as_bytes()[name.len() - 20..].starts_with(b"17h");
    let demangled = rustc_demangle::try_demangle(name).ok().filter(|_| has_hash || name.starts_with("_R"))?;
    let mut text = Bounded(String::new());
    let written = std::fmt::write(&mut text, format_args!("{demangled:#}"));
    (written.is_ok() || text.0.len() >= MAX_NAME_BYTES).then_some(text.0)
}

fn cpp(name: &str) -> Option<String> {
    // GCC's initializer of a file's globals is named after the first of them.
    if let Some(first) = name.strip_prefix("_GLOBAL__sub_I_") {
        return Some(format!("global constructors keyed to {}", itanium::demangle(first, MAX_NAME_BYTES)?.0));
    }
    let (name, suffix) = itanium::demangle(name, MAX_NAME_BYTES)?;
    // A suffix with a word in it, such as a coroutine's `.resume`, marks another function than the plain name does.
    Some(if suffix.contains(char::is_alphabetic) { format!("{name} [clone {suffix}]") } else { name })
}

/// `memcpy@@GLIBC_2.14` is `memcpy`. Go's names may hold an `@` of their own, after a `/`.
fn without_version(name: &str) -> &str {
    name.split_once('@').map(|(name, _)| name).filter(|name| !name.is_empty() && !name.contains('/')).unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_their_authors_wrote_them() {
        for (symbol, name) in [
            ("deflate_slow.part.0.cold", "deflate_slow"),
            ("__libc_start_main@@GLIBC_2.34", "__libc_start_main"),
            ("__GI__IO_fwrite", "_IO_fwrite"),
            ("_ZN5shape4areaIdEET_S1_.isra.0", "shape::area<double>"),
            ("_ZNK3VecplERKS_", "Vec::operator+"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"),
            ("_RNvCs1234_5crate4work", "crate::work"),
            ("main.part", "main.part"),
            ("main.run.func1.2", "main.run.func1.2"),
            ("runtime.goexit.abi0", "runtime.goexit"),
            ("puts$plt", "puts@plt"),
            ("_Z4taskv.resume", "task [clone .resume]"),
            ("_GLOBAL__sub_I__ZN2io4sinkE", "global constructors keyed to io::sink"),
            ("__physics_MOD_step.constprop.0", "physics::step"),
            ("__physics.fluids_MOD_flow", "physics::fluids::flow"),
            ("physics_mp_step_", "physics::step"),
            ("physics_mp_step_IP_inner_", "physics::step::inner"),
            ("_QMphysicsPstep", "physics::step"),
            ("_QMphysicsSfluidsFflowPinner", "physics::fluids::flow::inner"),
            ("_QFPinner", "inner"),
            ("s_mp_add", "s_mp_add"),
            ("_Znot_mangled", "_Znot_mangled"),
        ] {
            assert_eq!(demangle(symbol.as_bytes()), name);
        }
    }
}
