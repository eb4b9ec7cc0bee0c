//! End-to-end tests: each runs the real `sampler` binary on a real target with a known answer.

mod split;

use std::process::ExitCode;

fn main() -> ExitCode {
    sampler_tests::run_suite([("split", split::tests())])
}
