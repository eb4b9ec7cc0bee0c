//! Declaring tests and running them: those that record one at a time, and the others side by side.

use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Trial};
use nix::sys::signal::{SigHandler, Signal, signal};

use crate::record::BACKEND;
use crate::steal::repeat_if_disturbed;
use crate::{Need, Scratch};

/// One end-to-end test.
pub struct Test {
    name: String,
    needs: Vec<Need>,
    body: Box<dyn Fn(&Scratch) + Send>,
}

/// Makes a [`Test`] named after a function: `test!(function, Need::Root, Need::Tool("xz"))`.
#[macro_export]
macro_rules! test {
    ($function:ident $(, $need:expr)* $(,)?) => {
        $crate::Test::new(stringify!($function), [$($need),*], $function)
    };
}

impl Test {
    /// A test that passes if `body` returns without a panic.
    pub fn new(
        name: impl Into<String>,
        needs: impl IntoIterator<Item = Need>,
        body: impl Fn(&Scratch) + Send + 'static,
    ) -> Self {
        Self { name: name.into(), needs: needs.into_iter().collect(), body: Box::new(body) }
    }

    /// Adds needs, typically those that a whole topic shares.
    #[must_use]
    pub fn needing(mut self, needs: &[Need]) -> Self {
        self.needs.extend_from_slice(needs);
        self
    }

    /// The same test, with every [`Record`](crate::Record) made by another backend than eBPF.
    #[must_use]
    pub fn with_backend(self, backend: &'static str) -> Self {
        let Self { name, needs, body } = self;
        Self::new(format!("{backend}_{name}"), needs, move |scratch| {
            struct Chosen;
            impl Drop for Chosen {
                fn drop(&mut self) {
                    BACKEND.set(None);
                }
            }
            BACKEND.set(Some(backend));
            let _chosen = Chosen;
            body(scratch);
        })
    }

    /// Without its topic.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn into_trial(self, topic: &str) -> Trial {
        Trial::ignorable_test(format!("{topic}::{}", self.name), move || {
            let missing: Vec<_> = self.needs.iter().filter(|need| !need.is_met()).collect();
            if missing.is_empty() {
                repeat_if_disturbed(|| (self.body)(&Scratch::create()));
                return Ok(Completion::Completed);
            }
            let names: Vec<_> = missing.iter().map(ToString::to_string).collect();
            let reason = format!("not run: needs {}", names.join(", "));
            let in_ci = std::env::var_os("CI").is_some_and(|value| value == "true");
            if in_ci && missing.iter().any(|need| need.is_required_in_ci()) {
                return Err(reason.into());
            }
            Ok(Completion::ignored_with(reason))
        })
    }
}

/// Runs the tests that the command line selects. Each is named `topic::test`.
pub fn run_suite(topics: impl IntoIterator<Item = (&'static str, Vec<Test>)>) -> ExitCode {
    restore_default_signals();
    let mut arguments = Arguments::from_args();
    let tests = topics.into_iter().flat_map(|(topic, tests)| tests.into_iter().map(move |test| (topic, test)));
    // A test that records needs root.
    let (recording, others): (Vec<_>, Vec<_>) =
        tests.partition(|(_, test)| test.needs.iter().any(|need| matches!(need, Need::Root)));
    let trials = |tests: Vec<(&str, Test)>| tests.into_iter().map(|(topic, test)| test.into_trial(topic)).collect();
    let side_by_side = libtest_mimic::run(&arguments, trials(others));
    // Two recordings at once compete for CPUs, and the kernel drops a sample that arrives while
    // another sampling program is running.
    arguments.test_threads = Some(1);
    let one_at_a_time = libtest_mimic::run(&arguments, trials(recording));
    if side_by_side.has_failed() { side_by_side } else { one_at_a_time }.exit_code()
}

/// A background job and `nohup` ignore these, and every process of a test would inherit that.
#[allow(unsafe_code, reason = "signal dispositions have no safe interface")]
fn restore_default_signals() {
    for ignored in [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGHUP] {
        // SAFETY: the default action runs no code in this process.
        unsafe { signal(ignored, SigHandler::SigDfl) }.expect("a signal that can be caught");
    }
}
