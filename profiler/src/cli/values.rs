//! Parses durations, intervals and frequencies.

use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use sampler_profile::Choice;
use sampler_sources::events::Rate;

/// Longer than any recording, and short enough for every clock's arithmetic.
const LONGEST_SECONDS: f64 = 1e9;

/// The parser of a setting that is picked by name.
pub fn choice<T: Choice>() -> impl TypedValueParser<Value = T> {
    let names =
        PossibleValuesParser::new(T::ALL.iter().map(|choice| PossibleValue::new(choice.name()).help(choice.help())));
    names.try_map(|name| T::ALL.iter().copied().find(|choice| choice.name() == name).ok_or("no such value"))
}

fn positive(text: &str) -> Option<f64> {
    text.trim().replace('_', "").parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0)
}

fn from_seconds(seconds: f64) -> Option<Duration> {
    (seconds <= LONGEST_SECONDS).then(|| Duration::from_secs_f64(seconds)).filter(|time| !time.is_zero())
}

fn time_with_unit(text: &str) -> Option<Duration> {
    let time = jiff::fmt::friendly::SpanParser::new().parse_duration(text.trim()).ok()?;
    from_seconds(Some(time.as_secs_f64()).filter(|&seconds| seconds > 0.0)?)
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    time_with_unit(text)
        .or_else(|| from_seconds(positive(text)?))
        .ok_or("give a time above zero, such as 60, 1.5, 500ms or 2m")
}

pub fn size(text: &str) -> Result<u64, &'static str> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text.trim());
    bytes.ok().filter(|&bytes| bytes >= 4096).ok_or("give a size of 4K or more, such as 100M or 2G")
}

pub fn interval(text: &str) -> Result<Rate, &'static str> {
    let events = || {
        positive(text).filter(|count| count.fract() == 0.0 && *count <= 1e18).map(|count| Rate::Events(count as u64))
    };
    time_with_unit(text)
        .map(Rate::Time)
        .or_else(events)
        .ok_or("give a whole number of events, such as 1e7, or a time, such as 1ms")
}

pub fn frequency(text: &str) -> Result<Rate, &'static str> {
    let hz = positive(text.to_lowercase().trim_end_matches("hz"));
    hz.and_then(|hz| from_seconds(hz.recip()))
        .map(Rate::Time)
        .ok_or("give a number of samples a second above zero, such as 999")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_time() {
        for (text, millis) in
            [("60", 60_000), ("1.5", 1500), ("500ms", 500), ("2m", 120_000), ("1 h", 3_600_000), ("2000us", 2)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "0", "-1", "nan", "inf", "1e30", "1e-30", "s", "1,5", "5 parsecs"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn spellings_of_size() {
        assert_eq!(["8192", "8k", "1.5 MiB", "2GB"].map(size), [8192, 8192, 3 << 19, 2 << 30].map(Ok));
        assert!(["", "100", "-1M", "1 X", "M"].iter().all(|text| size(text).is_err()));
    }

    #[test]
    fn an_interval_is_events_unless_it_has_a_unit() {
        assert_eq!(interval("1e7"), Ok(Rate::Events(10_000_000)));
        assert_eq!(interval("1ms"), Ok(Rate::Time(Duration::from_millis(1))));
        assert_eq!(frequency("500Hz"), interval("2ms"));
        assert!(interval("0.5").is_err());
    }
}
