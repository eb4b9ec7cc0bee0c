use std::io::{Seek, Write};
use std::process::Command;

use super::demangle;

fn name(symbol: &str) -> Option<String> {
    demangle(symbol, 4096).map(|(name, _)| name)
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().expect("binutils and g++ are installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Gives the number of functions that were compared.
fn assert_functions_agree(object: &std::path::Path) -> usize {
    let listing = output_of(Command::new("nm").arg("--defined-only").arg(object));
    let symbols = listing.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, "T" | "t" | "W", symbol] if symbol.starts_with("_Z") => symbol.split(['.', '@']).next(),
        _ => None,
    });
    let symbols: Vec<_> = symbols.collect();
    let mut input = tempfile::tempfile().unwrap();
    writeln!(input, "{}", symbols.join("\n")).and_then(|()| input.rewind()).unwrap();
    let expected = output_of(Command::new("c++filt").arg("--no-params").stdin(input));
    for (symbol, expected) in symbols.iter().zip(expected.lines()).filter(|(symbol, expected)| *symbol != expected) {
        let name = name(symbol).unwrap_or_default();
        // c++filt keeps the return type and the parameters of a thunk's or a clone's target.
        let target = [" thunk to ", " clone for "].iter().find_map(|words| name.split_once(words));
        let is_right = match target {
            Some((kind, target)) => expected.starts_with(kind) && expected.contains(&format!(" {target}(")),
            None => name == expected,
        };
        assert!(is_right, "{symbol}\n{name}\n{expected}");
    }
    symbols.len()
}

#[test]
fn the_standard_library_reads_as_in_cxxfilt() {
    let library = output_of(Command::new("g++").arg("-print-file-name=libstdc++.a"));
    assert!(assert_functions_agree(library.trim_end().as_ref()) > 4000);
}

#[test]
fn templates_and_lambdas_read_as_in_cxxfilt() {
    let folder = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/targets/languages/manglings.cpp");
    output_of(Command::new("g++").args(["-std=c++20", "-c", source, "-o", "all.o"]).current_dir(&folder));
    assert!(assert_functions_agree(&folder.path().join("all.o")) > 300);
}

#[test]
fn a_name_does_not_depend_on_its_parameters() {
    assert_eq!(name("_ZN4grid5solveEQ?").as_deref(), Some("grid::solve"));
}

/// `f<A, A<A, A>, ...>`, in which each argument holds the one before it twice.
fn doubling(levels: u32) -> String {
    let reference = |level: u32| format!("S{}_", char::from_digit(level, 36).unwrap().to_ascii_uppercase());
    let arguments: String = (0..levels).map(|level| format!("S0_I{0}{0}E", reference(level))).collect();
    format!("_ZN1fI1A{arguments}E3runEv")
}

#[test]
fn a_name_that_is_too_long_keeps_its_end() {
    assert_eq!(name(&doubling(2)).unwrap(), "f<A, A<A, A>, A<A<A, A>, A<A, A> > >::run");
    let name = name(&doubling(35)).unwrap();
    assert!(name.len() <= 4096 && name.contains("<...>") && name.ends_with(">::run"), "{name}");
}

/// The main thread has the smallest stack of those that name frames.
#[test]
fn hostile_symbols_are_bounded() {
    std::thread::Builder::new().stack_size(8 << 20).spawn(name_hostile_symbols).unwrap().join().unwrap();
}

/// Each would overflow the stack, or never end, without the budget.
fn name_hostile_symbols() {
    for unit in ["P", "1AI", "J", "Z", "N1AI", "Xng", "F", "A1_", "L_Z1fI", "DTcl", "Tp", "N1AcvT_I", "Th0_", "NUl"] {
        for symbol in [format!("_Z1fI{}", unit.repeat(100_000)), format!("_Z{}", unit.repeat(100_000))] {
            assert!(name(&symbol).is_none_or(|name| name.len() <= 4096));
        }
    }
    assert_eq!(name(&format!("_ZN{}E", "1a".repeat(100_000))), None);
    assert_eq!(name(&format!("_Z1fI{}iEv", "P".repeat(1000))).unwrap(), format!("f<int{}>", "*".repeat(1000)));
    // A parameter that is its own argument.
    assert_eq!(name("_ZZ1fIT_EvT_E1x").as_deref(), None);
}
