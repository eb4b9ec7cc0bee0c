//! Tells the user's own code from that of the system, of a language's standard library, and of installed packages.

use rustc_hash::FxHashSet;

use super::view::View;
use super::{Function, Language, in_package};

const SYSTEM_FOLDERS: [&str; 8] =
    ["/usr/bin/", "/usr/sbin/", "/usr/local/lib", "/bin/", "/sbin/", "/snap/", "/nix/store/", "/opt/conda/"];
/// Parts of the paths of sources that are compiled into the user's program.
const DEPENDENCY_SOURCES: [&str; 8] = [
    "/node_modules/",
    "/.cargo/registry/",
    "/.cargo/git/",
    "/rust/deps/",
    "/pkg/mod/",
    "/include/c++/",
    "/lib/gcc/",
    "/sysdeps/",
];
/// The same code where the program has no debug data, and so only names.
const STANDARD_NAMES: [&str; 7] = ["std::", "core::", "alloc::", "__gnu_cxx::", "runtime.", "__libc_", "_dl_"];
/// Code that was typed in, and so has no file.
const TYPED_SOURCES: [&str; 3] = ["<cell ", "<stdin>", "<python-input-"];

/// Whether its path alone shows that it belongs to the system or to a package.
pub(crate) fn is_installed(function: &Function) -> bool {
    let (file, module) = (&function.file, &function.mapping.path);
    match function.language {
        Language::Kernel | Language::Label => true,
        Language::Python => in_package(file).is_some() || file.starts_with("<frozen ") || is_our_package(file),
        Language::Native => {
            ["/usr/lib", "/lib", "[vdso]"].iter().any(|start| module.starts_with(start))
                || in_package(module).is_some()
                || function.mapping.is_python()
                || file.starts_with("node:")
                || file.starts_with("/rustc/")
                || file.starts_with("/usr/include/")
        }
    }
}

/// Its wrappers lie on the user's stacks, and it may be run from a checkout.
fn is_our_package(file: &str) -> bool {
    let module = file.rsplit_once("/sampler/").map(|(_, module)| module);
    module.is_some_and(|module| module.starts_with("_tracing/") || module.starts_with('_') && !module.contains('/'))
}

impl View<'_> {
    /// By function, whether it is the user's own: by `--own` if that is given, and otherwise by where it comes from.
    pub fn own_functions(&self) -> Vec<bool> {
        let (functions, globs) = (&self.profile.functions, &self.options.own);
        if !globs.is_empty() {
            return (0..functions.len() as u32).map(|function| self.is_in_files(globs, function)).collect();
        }
        let toolchains = toolchain_folders(functions);
        let is_in_toolchain = |path: &str| toolchains.iter().any(|folder| path.starts_with(folder));
        let is_own = |function: &Function| match function.language {
            _ if is_installed(function) || function.is_plumbing => false,
            Language::Python => is_own_python(function),
            _ => {
                is_own_native(function) && !is_in_toolchain(&function.file) && !is_in_toolchain(&function.mapping.path)
            }
        };
        functions.iter().map(is_own).collect()
    }
}

/// A toolchain can be installed anywhere, but its standard library shows where. These are the `lib` folders of Python
/// installations, which in conda also hold the native libraries, and the sources of Go's standard library.
fn toolchain_folders(functions: &[Function]) -> FxHashSet<&str> {
    const MOST_FOLDERS: usize = 16;
    let mut folders = FxHashSet::default();
    for Function { name, file, language, .. } in functions {
        let end = match language {
            Language::Python => file.rfind("/lib/python3").map(|start| start + "/lib/".len()),
            _ if name.starts_with("runtime.") => file.rfind("/src/runtime/").map(|start| start + "/src/".len()),
            _ => None,
        };
        folders.extend(end.filter(|_| folders.len() < MOST_FOLDERS).map(|end| &file[..end]));
    }
    folders
}

fn is_own_python(Function { name, file, .. }: &Function) -> bool {
    if file.starts_with('<') {
        return TYPED_SOURCES.iter().any(|start| file.starts_with(start));
    }
    // pip writes a script such as bin/gunicorn for a package's command, and that only calls the package.
    let is_in_bin = file.rsplit_once('/').is_some_and(|(folder, _)| folder.ends_with("/bin"));
    !(name == "<module>" && is_in_bin && !file.ends_with(".py"))
}

/// Generated code has no file that would tell whose it is, and nor has a bare name in folded stacks.
fn is_own_native(Function { name, file, mapping, .. }: &Function) -> bool {
    let module = &mapping.path;
    let has_origin = if module.is_empty() { !file.is_empty() } else { !module.starts_with('[') };
    has_origin
        && !SYSTEM_FOLDERS.iter().any(|folder| module.starts_with(folder))
        && !DEPENDENCY_SOURCES.iter().any(|part| file.contains(part))
        && !STANDARD_NAMES.iter().any(|start| name.trim_start_matches('<').starts_with(start))
        && name != "_start"
        && !name.ends_with("@plt")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::Options;
    use crate::{Event, Mapping, Profile, Role};

    #[test]
    fn only_the_users_code_is_own() {
        let python = |name, file| (Language::Python, name, file, "");
        let native = |name, file, module| (Language::Native, name, file, module);
        let own = [
            python("view", "/srv/shop/views.py"),
            python("<module>", "/home/a/bin/backup.py"),
            python("<module>", "<cell In[3]>"),
            native("parse", "/src/parse.c", "/usr/local/bin/server"),
            native("[server+0x40]", "", "/srv/server"),
            native("main.handle", "/src/shop/main.go", "/srv/shop"),
        ];
        let others = [
            python("loads", "/home/a/env/lib/python3.12/json/__init__.py"),
            python("loads", "/usr/lib64/python3.9/json/__init__.py"),
            python("<module>", "/srv/venv/bin/gunicorn"),
            python("ASGIMiddleware.__call__", "/src/python/sampler/_middleware.py"),
            python("Point.__init__", "<string>"),
            native("deflate", "", "/home/a/env/lib/libz.so.1"),
            native("[xz+0x40]", "", "/usr/bin/xz"),
            native("std::sort<int*>", "/opt/gcc/include/c++/14/bits/stl_algo.h", "/srv/server"),
            native("<alloc::vec::Vec<T> as Drop>::drop", "", "/srv/server"),
            native("serde_json::from_str", "/home/a/.cargo/registry/src/x/de.rs", "/srv/server"),
            native("runtime.main", "/opt/go/src/runtime/proc.go", "/srv/shop"),
            native("sort.Sort", "/opt/go/src/sort/sort.go", "/srv/shop"),
            native("handler", "", "[anon]"),
            native("bare", "", ""),
        ];
        let function = |&(language, name, file, module): &(Language, &str, &str, &str)| Function {
            name: name.to_owned(),
            file: file.to_owned(),
            mapping: Mapping::at(module),
            language,
            is_plumbing: false,
        };
        let functions = own.iter().chain(&others).map(function).collect();
        let profile = Profile { functions, events: vec![Event::recorded("cpu", Role::CpuTime)], ..Profile::default() };
        let verdicts = View::new(&profile, &Options::default()).own_functions();
        let found = own.iter().chain(&others).zip(verdicts).filter(|(_, is_own)| *is_own).map(|(case, _)| *case);
        assert_eq!(found.collect::<Vec<_>>(), own);
    }
}
