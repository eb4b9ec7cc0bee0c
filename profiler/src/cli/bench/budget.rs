//! How long `bench` may go on until its gate can decide, and when it looks.

use std::time::Duration;

use clap::value_parser;

use crate::cli::values;

const DEFAULT_RUNS: u32 = 30;
const DEFAULT_TIME: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
#[group(skip)]
pub struct Budget {
    /// With --fail-above, add runs until the gate can decide, up to this many of each command [default: 30]
    #[arg(long, value_name = "N", requires = "fail_above", allow_negative_numbers = true, value_parser = value_parser!(u32).range(1..))]
    max_runs: Option<u32>,
    /// With --fail-above, add no more runs after this long [default: 10m]
    #[arg(long, value_name = "T", requires = "fail_above", value_parser = values::duration)]
    max_time: Option<Duration>,
}

impl Budget {
    pub fn is_given(&self) -> bool {
        self.max_runs.is_some() || self.max_time.is_some()
    }

    pub fn time(&self) -> Duration {
        self.max_time.unwrap_or(DEFAULT_TIME)
    }

    /// The numbers of runs at which to compare. Each look is a chance of a false alarm, so they are few.
    pub fn looks(&self, first: u32) -> Vec<u32> {
        let last = self.max_runs.unwrap_or(DEFAULT_RUNS);
        let next =
            |&runs: &u32| (runs < last).then(|| runs.saturating_add(runs.saturating_mul(3).div_ceil(5)).min(last));
        std::iter::successors(Some(first), next).collect()
    }
}
