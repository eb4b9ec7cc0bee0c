//! What the name of a native function says, whichever tool wrote it.

/// What compilers append to a copy or a part of a function, before any number.
const SUFFIXES: &[&str] = &[
    "cold",
    "part",
    "isra",
    "constprop",
    "lto_priv",
    "llvm",
    "localalias",
    "warm",
    "org",
    "abi0",
    "__uniq",
    "specialized",
];
/// Those that count only before a number: Go's `main.part` is a function, where C's `main.part.0` is a piece of one.
const ALSO_NAMES: &[&str] = &[".part", ".org", ".warm", ".llvm", ".isra", ".specialized"];

/// `inflate` of `inflate.part.0.cold`.
pub fn without_suffixes(name: &str) -> &str {
    let mut kept = name;
    let mut rest = name;
    while let Some((before, last)) = rest.rsplit_once('.') {
        if SUFFIXES.contains(&last) && !before.is_empty() {
            kept = before;
        } else if !last.bytes().all(|byte| byte.is_ascii_digit()) {
            break;
        }
        rest = before;
    }
    if ALSO_NAMES.contains(&&name[kept.len()..]) { name } else { kept }
}

/// `libz.so.1` of `[libz.so.1+0x40]`, which stands for code that has no name.
pub fn module_of_unnamed(name: &str) -> Option<&str> {
    Some(name.strip_prefix('[')?.strip_suffix(']')?.rsplit_once("+0x")?.0)
}

/// The name of the same unnamed code, with another name for its module.
pub fn with_module(name: &str, module: &str) -> Option<String> {
    let rest = &name[1 + module_of_unnamed(name)?.len()..];
    Some(format!("[{}{rest}", module.trim_matches(['[', ']'])))
}
