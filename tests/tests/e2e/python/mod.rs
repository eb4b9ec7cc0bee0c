//! Python frames: on every interpreter, under every kind of control flow, and in every view.

mod callback;
mod code;
mod compiled;
mod concurrency;
mod generated;
mod interpreter;
mod other_runtimes;
mod packaging;
mod plumbing;
mod real_program;
mod stack;
mod thread_names;
mod views;
mod waits;

use sampler_tests::{Need, Test};

pub fn tests() -> Vec<Test> {
    let topics = [
        callback::tests(),
        packaging::tests(),
        compiled::tests(),
        concurrency::tests(),
        code::tests(),
        thread_names::tests(),
        generated::tests(),
        plumbing::tests(),
        other_runtimes::tests(),
        views::tests(),
        waits::tests(),
        real_program::tests(),
    ];
    let all = topics.into_iter().flatten();
    all.map(|test| test.needing(&[Need::Root, Need::Tool("gcc")])).collect()
}
