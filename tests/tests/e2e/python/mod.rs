//! Python frames: on every interpreter, under every kind of control flow, and in every view.

mod callback;
mod code;
mod concurrency;
mod interpreter;
mod packaging;
mod real_program;
mod stack;
mod views;
mod waits;

use sampler_tests::{Need, Test};

pub fn tests() -> Vec<Test> {
    let topics = [
        callback::tests(),
        packaging::tests(),
        concurrency::tests(),
        code::tests(),
        views::tests(),
        waits::tests(),
        real_program::tests(),
    ];
    let all = topics.into_iter().flatten();
    all.map(|test| test.needing(&[Need::Root, Need::Tool("gcc")])).collect()
}
