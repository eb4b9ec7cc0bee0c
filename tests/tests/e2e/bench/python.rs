//! An edit that calls unchanged library code is blamed, and not the library.

use sampler_tests::{Need, Scratch, Test, read_text, target_source, test, tools};

use super::{bench, json};

const PYTHON: &str = "3.12";

pub fn tests() -> Vec<Test> {
    vec![
        test!(a_call_to_a_library_function_that_is_new, Need::Root, Need::Python(PYTHON)),
        test!(a_call_to_a_library_function_that_is_used_elsewhere, Need::Root, Need::Python(PYTHON)),
    ]
}

fn a_call_to_a_library_function_that_is_new(scratch: &Scratch) {
    assert_price_is_blamed(scratch, "shlex.split(NOTE[:110])", "split");
}

fn a_call_to_a_library_function_that_is_used_elsewhere(scratch: &Scratch) {
    assert_price_is_blamed(scratch, "copy.deepcopy(order), copy.deepcopy(order[\"lines\"][:5])", "deepcopy");
}

/// Each call is worth about a tenth of the program's time.
fn assert_price_is_blamed(scratch: &Scratch, call: &str, callee: &str) {
    let source = read_text(target_source("bench/orders.py"));
    let edited = source
        .replace("import copy\n", "# Every line moves.\n\nimport copy\nimport shlex\n")
        .replace("    total = Fraction(0)\n", &format!("    {call}\n    total = Fraction(0)\n"));
    let [base, new] = [("old", source), ("new", edited)].map(|(side, source)| {
        scratch.folder(side);
        scratch.write(format!("{side}/orders.py"), source);
        format!("'{}' {side}/orders.py", tools::python(PYTHON).display())
    });
    let outcome = bench(scratch, &["--base", &base, "--new", &new, "--report", "diff.json"]).expect_status(0);
    let origin = &json(scratch, "diff.json")["origins"][0];
    assert_eq!((&origin["name"], &origin["through"]), (&"price".into(), &callee.into()), "{outcome}");
}
