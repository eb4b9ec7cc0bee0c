//! Turns a symbol into the name that its author wrote: no hash, compiler suffix or parameters.

use cpp_demangle::{DemangleOptions, Symbol};

use crate::profile::names::without_suffixes;

const MAX_NAME_BYTES: usize = 4096;

pub(super) fn demangle(symbol: &[u8]) -> String {
    let symbol = String::from_utf8_lossy(&Vec::from(symbol)).into_owned();
    let name = without_version(&symbol);
    let name = without_suffixes(name.strip_prefix("__GI_").unwrap_or(name));
    if let Some(function) = name.strip_suffix("$plt").or_else(|| name.strip_suffix("$pltgot")) {
        return format!("{}@plt", demangle(function.as_bytes()));
    }
    let mut text = Bounded(String::new());
    if rust(name, &mut text).or_else(|| cpp(name, &mut text)).is_some() || text.0.len() >= MAX_NAME_BYTES {
        text.0
    } else {
        name.to_owned()
    }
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

fn rust(name: &str, text: &mut Bounded) -> Option<()> {
    // The older scheme is a subset of C++'s, and differs by its closing hash.
    let has_hash = name.len() > 20 && name.as_bytes()[name.len() - 20..].starts_with(b"17h");
    let demangled = rustc_demangle::try_demangle(name).ok().filter(|_| has_hash || name.starts_with("_R"))?;
    std::fmt::write(text, format_args!("{demangled:#}")).ok()
}

fn cpp(name: &str, text: &mut Bounded) -> Option<()> {
    let symbol = Symbol::new(name).ok().filter(|_| name.starts_with("_Z") && text.0.is_empty())?;
    symbol.structured_demangle(text, &DemangleOptions::new().no_params().no_return_type()).ok()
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
            ("_Znot_mangled", "_Znot_mangled"),
        ] {
            assert_eq!(demangle(symbol.as_bytes()), name);
        }
    }
}
