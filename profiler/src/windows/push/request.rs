//! Turns a window into requests of Pyroscope's ingest API.

use sampler_formats::Plain;
use sampler_profile::labels::{CONTAINER, CONTAINER_NAME, NAMESPACE, POD, Value};
use sampler_profile::view::Options;
use sampler_profile::{AggregatedSample, Event, Profile, Role, Split};
use serde::{Deserialize, Serialize};

use super::labels::{SeriesLabels, identifier};

/// By default the server refuses a profile of over 16,000 samples, or a burst of over 2 MB.
const MOST_SAMPLES: usize = 10_000;
const MOST_BYTES: usize = 1 << 20;
/// By default the server refuses a profile that is dated over an hour ago. So a long window is dated no
/// earlier than this before its end, which leaves most of that hour for an outage.
const LONGEST_BACKDATING_NS: i64 = 60_000_000_000;

/// The spool stores these fields by name, for a later version to read.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub name: String,
    /// In seconds since 1970.
    pub from: i64,
    pub until: i64,
    #[serde(skip)]
    pub body: Vec<u8>,
}

/// Each event goes alone, since the server names a profile after just one of its sample types.
pub fn all_for(window: &Profile, options: &Options, labels: &SeriesLabels) -> Vec<Request> {
    // The server makes a series of each distinct set of labels, so only these go.
    let pushed = |aggregate: &AggregatedSample| {
        let is_pushed = |key: &str| [CONTAINER, NAMESPACE, POD, CONTAINER_NAME].contains(&key) && !labels.has(key);
        let set = window.label_set(aggregate).iter().filter(|label| is_pushed(&label.key));
        Vec::from_iter(set.filter_map(|label| match &label.value {
            Value::Text(text) => Some((label.key.as_str(), text.as_str())),
            Value::Number(..) => None,
        }))
    };
    let in_common = window.aggregates.iter().map(pushed).reduce(|mut shared, own| {
        shared.retain(|pair| own.contains(pair));
        shared
    });
    let shared = in_common.unwrap_or_default();
    let labels_of =
        |aggregate: &AggregatedSample| pushed(aggregate).into_iter().filter(|pair| !shared.contains(pair)).collect();
    let end_ns = window.run.started_unix_ns + (window.run.duration_seconds * 1e9) as i64;
    let time_ns = window.run.started_unix_ns.max(end_ns - LONGEST_BACKDATING_NS);
    let from = time_ns / 1_000_000_000;
    let until = (end_ns / 1_000_000_000).max(from + 1);

    let (split, mut requests) = (Split::new(window, options), Vec::new());
    // A server would add up the peaks of a range of time.
    let is_pushed = |event: &Event| !event.role.is_derived() && event.role != Role::Peak;
    for (index, event) in window.events.iter().enumerate().filter(|(_, event)| is_pushed(event)) {
        let (sample_type, unit, scale) = measure(window, index);
        let plain = Plain {
            sample_type: &sample_type,
            unit,
            scale,
            time_ns,
            labels_of: &labels_of,
            most_samples: MOST_SAMPLES,
            most_bytes: MOST_BYTES,
        };
        let options = Options { show: Some(event.name.clone()), ..options.clone() };
        let bodies = plain.files(&split.view(&options)).into_iter();
        requests.extend(bodies.map(|body| Request { name: labels.name_with(&shared), from, until, body }));
    }
    requests
}

/// An event's sample type, its unit, and what turns weights into that.
///
/// Grafana looks for `cpu` in nanoseconds. With no clock, cycles share out the window's CPU time,
/// so that hosts with and without a PMU add up.
fn measure(window: &Profile, index: usize) -> (String, &str, f64) {
    let (event, first) = (&window.events[index], |role| window.events.iter().position(|event| event.role == role));
    if first(Role::CpuTime).or(first(Role::Cycles)) != Some(index) {
        // By Go's names, a server knows to average the first over time.
        let name = match event.role {
            Role::Retained => "inuse_space",
            Role::Allocated => "alloc_space",
            _ => &event.name,
        };
        return (identifier(name), &event.unit, 1.0);
    }
    let aggregates = window.aggregates.iter().filter(|aggregate| aggregate.event as usize == index);
    let weight = aggregates.map(|aggregate| aggregate.weight as f64).sum::<f64>().max(1.0);
    ("cpu".to_owned(), Event::NANOSECONDS, if event.is_time() { 1.0 } else { window.run.cpu_seconds * 1e9 / weight })
}

#[cfg(test)]
mod tests {
    use sampler_formats::read::read_file;
    use sampler_profile::{AggregatedSample, Builder, Function, Run, Stack, Thread};

    use super::*;

    #[test]
    fn a_large_window_of_cycles_becomes_parts_that_add_up_to_its_cpu_time() {
        let mut builder = Builder::default();
        let thread = builder.thread(Thread::default());
        for index in 0..25_000 {
            let locations = vec![builder.frame(Function { name: format!("f{index}"), ..Function::default() })];
            let stack = builder.stack(Stack { locations, ..Stack::default() });
            builder.aggregate(AggregatedSample {
                event: 0,
                thread,
                labels: None,
                stack,
                samples: 1,
                weight: 10_000_000,
            });
        }
        let run = Run { cpu_seconds: 100.0, started_unix_ns: 1 << 60, ..Run::default() };
        let window = builder.finish(Profile {
            run,
            events: vec![Event::recorded("cycles", Role::Cycles)],
            ..Profile::default()
        });
        let labels = SeriesLabels::new("app", "here", &[]).unwrap();
        let requests = all_for(&window, &Options::default(), &labels);
        let file = tempfile::NamedTempFile::new().unwrap();
        let read_back = |request: Request| {
            std::fs::write(&file, request.body).unwrap();
            read_file(file.path(), &mut Vec::new()).unwrap()
        };
        let parts: Vec<_> = requests.into_iter().map(read_back).collect();
        assert_eq!(parts.iter().map(|part| part.aggregates.len()).collect::<Vec<_>>(), [10_000, 10_000, 5000]);
        assert!(parts.iter().all(|part| part.events[0].name == "cpu" && part.events[0].is_time()));
        assert!(parts.is_sorted_by(|left, right| left.run.started_unix_ns < right.run.started_unix_ns));
        assert_eq!(
            parts.iter().flat_map(|part| &part.aggregates).map(|aggregate| aggregate.weight).sum::<u64>(),
            100_000_000_000
        );
    }
}
