//! The naming and encoding of events, through `sampler events`. None of it needs a PMU.

mod against_perf;
mod choices;
mod libpfm;
mod listing;
mod machine;
mod refusals;
mod spelling;

use sampler_tests::Test;

pub fn tests() -> Vec<Test> {
    let topics = [
        against_perf::tests(),
        spelling::tests(),
        choices::tests(),
        listing::tests(),
        refusals::tests(),
        libpfm::tests(),
    ];
    topics.into_iter().flatten().collect()
}
