//! Splits one recording into the slowest tenth of the calls of one name and the others, as two sides to compare.

mod calls;
mod causes;
mod side;

use std::time::Duration;

use anyhow::{Result, ensure};

pub(super) use self::causes::SMALLEST_SHARE;
pub use self::causes::{Activity, Cause};
use self::side::Timelines;
use super::{Comparison, Settings, compare};
use crate::Profile;
use crate::view::Options;

const FEWEST_CALLS: usize = 10;

/// What a comparison of the slowest calls has beside that of two runs.
pub struct Slowest {
    pub name: String,
    /// How many the others are, and the slowest.
    pub calls: [usize; 2],
    /// The largest first.
    pub causes: Vec<Cause>,
}

/// Calls that start within `skip` are left out.
pub fn compare_slowest(
    profile: &Profile,
    name: &str,
    skip: Duration,
    options: &Options,
    settings: Settings,
) -> Result<Comparison> {
    let name = calls::full_name(&profile.markers, name)?;
    let (mut calls, counted) = calls::named(&profile.markers, name)?;
    let mut warnings = Vec::new();
    if (calls.len() as u64) < counted - counted / 10 {
        warnings.push(format!(
            "only {} of the {counted} calls are on the timeline; record with a higher max_markers, and no min_duration",
            calls.len()
        ));
    }
    if profile.timeline.overflowed {
        let remedy = "record for less long, or at a lower frequency";
        warnings.push(format!("the timeline was subsampled, so what the calls did is a rough estimate; {remedy}"));
    }
    calls.retain(|call| u128::from(call.start_ns) >= skip.as_nanos());
    let count = calls.len();
    ensure!(count >= FEWEST_CALLS, "a tenth takes {FEWEST_CALLS} calls, and {name} has {count}; record for longer");
    calls.sort_by_key(|call| call.length_ns);
    let groups: [_; 2] = calls.split_at(count - count / 10).into();

    let timelines = Timelines::of(profile);
    let sides = groups.map(|calls| {
        let mut side = side::profile_of(calls, profile, &timelines);
        side.add_label_frames(&options.by);
        [side]
    });
    let (calls, options) = (groups.map(<[_]>::len), Options { show: None, ..options.clone() });
    let names = ["the others", "the slowest tenth"].map(str::to_owned);
    let settings = Settings { work: Some(calls.map(|count| count as f64)), names, is_one_run: true, ..settings };
    let mut comparison = compare([&sides[0], &sides[1]], &options, settings)?;
    let causes = causes::find([&sides[0][0], &sides[1][0]], calls, &options);
    comparison.slowest = Some(Slowest { name: name.to_owned(), calls, causes });
    comparison.warnings = warnings;
    Ok(comparison)
}
