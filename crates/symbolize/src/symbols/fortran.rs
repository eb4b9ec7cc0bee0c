//! The symbols of Fortran procedures. A procedure in a module is `module::procedure`, as in GDB.
//!
//! Compilers put names in lower case, so a capital letter in a symbol is always their own mark.

/// gfortran's and ifort's symbol for the main program, and flang's.
pub(super) const MAIN_PROGRAMS: [&str; 2] = ["MAIN__", "_QQmain"];

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_lowercase())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'$'))
}

/// For the symbols that no other language has.
pub(super) fn demangle(symbol: &str) -> Option<String> {
    let path = gfortran(symbol).or_else(|| flang(symbol)).or_else(|| intel(symbol))?;
    path.iter().all(|name| is_name(name.trim_start_matches('_'))).then(|| path.join("::"))
}

/// `__module_MOD_procedure`, or `__module.submodule_MOD_procedure`.
fn gfortran(symbol: &str) -> Option<Vec<&str>> {
    let (modules, procedure) = symbol.strip_prefix("__")?.split_once("_MOD_")?;
    Some(modules.split('.').chain([procedure]).collect())
}

/// `_QMmoduleSsubmoduleFhostPprocedure`, in which all but the last are optional.
fn flang(symbol: &str) -> Option<Vec<&str>> {
    let (scopes, procedure) = symbol.strip_prefix("_Q")?.split_once('P')?;
    let scopes = (scopes.is_empty() || scopes.starts_with(['M', 'S', 'F'])).then(|| scopes.split(['M', 'S', 'F']))?;
    Some(scopes.filter(|scope| !scope.is_empty()).chain([procedure]).collect())
}

/// `module_mp_procedure_`, or `host_IP_procedure_`.
fn intel(symbol: &str) -> Option<Vec<&str>> {
    let symbol = symbol.strip_suffix('_').filter(|symbol| !symbol.starts_with('_'))?;
    let (outer, inner) = symbol.split_once("_IP_").map_or((symbol, None), |(host, inner)| (host, Some(inner)));
    let path: Vec<_> = outer.splitn(2, "_mp_").chain(inner).collect();
    (path.len() > 1).then_some(path)
}

/// `solve` of the external procedure `solve_`, or of the internal one `solve.3`. A C function can be
/// spelled so too, so the caller must know the language.
pub(super) fn undecorated(symbol: &str) -> Option<&str> {
    let internal = symbol.split_once('.').filter(|(_, number)| number.parse::<u32>().is_ok());
    internal.map(|(name, _)| name).or_else(|| symbol.strip_suffix('_')).filter(|name| is_name(name))
}
