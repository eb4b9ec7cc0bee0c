use std::io::Read;

use prost::Message;
use sampler_profile::health::Health;
use sampler_profile::labels::{Label, Value};
use sampler_profile::{
    AggregatedSample, Builder, CallGraph, Edge, Event, Function, Language, Line, Location, Mapping, Node, Profile,
    Role, Stack, Tag, Thread, TimedSample,
};
use sampler_walker::mix;

use super::messages::{self, Extension};
use super::{read, recognizes, write};

struct Random(u64);

impl Random {
    fn below(&mut self, limit: u32) -> u32 {
        self.0 = mix(self.0, 0x5eed);
        (self.0 >> 24) as u32 % limit
    }

    fn name(&mut self) -> String {
        ["", "main", "<module>", "[truncated]", "a\0\n;b", "größe"][self.below(6) as usize].to_owned()
    }
}

/// Parts are made in the order in which a reader meets them, so that indexes survive too.
fn random_profile(random: &mut Random) -> Profile {
    let (mut builder, mut rest) = (Builder::default(), Profile::default());
    let mut locations = Vec::new();
    for address in 0..12 {
        let lines = (0..1 + random.below(3)).map(|_| {
            let language = [Language::Native, Language::Python, Language::Kernel][random.below(3) as usize];
            let (name, file, module) = (random.name(), random.name(), random.name());
            let function = builder.function(Function {
                name,
                file,
                mapping: Mapping { build_id: module.to_uppercase(), path: module },
                language,
                is_plumbing: random.below(2) == 0,
            });
            Line { function, number: random.below(900) }
        });
        let lines = lines.collect();
        locations.push(builder.location(Location { address, lines }));
    }
    for tid in 0..random.below(20) {
        let thread =
            builder.thread(Thread { process_name: random.name(), name: random.name(), pid: random.below(3), tid });
        let stack = builder.stack(Stack {
            locations: (0..random.below(9)).map(|_| locations[random.below(12) as usize]).collect(),
            native_truncated: random.below(4) == 0,
            python_truncated: random.below(4) == 0,
        });
        let all_labels = [
            Label::text("route", &format!("/{}", random.name())),
            Label { key: "bytes".to_owned(), value: Value::Number(random.below(3).into(), "bytes".to_owned()) },
        ];
        let labels = builder.labels(&all_labels[..random.below(3) as usize]);
        for event in 0..1 + random.below(2) {
            let weight = u64::from(random.below(1 << 30)) << 10;
            let aggregate = builder.aggregate(AggregatedSample {
                event,
                thread,
                labels,
                stack,
                samples: 1 + u64::from(random.below(9)),
                weight,
            });
            rest.timeline.timed_samples.push(TimedSample { time_ns: u64::from(tid) * 7, aggregate, weight });
        }
    }
    let node = Node { event: 1, function: 0, own: 1, total: 2, calls: 3, primitive_calls: 4 };
    rest.call_graph =
        (random.below(2) == 0).then(|| CallGraph { nodes: vec![node], edges: vec![Edge { caller: 0, callee: node }] });
    rest.health =
        (random.below(2) == 0).then(|| Health { lost: 3, warnings: vec![random.name()], ..Health::default() });
    rest.events = vec![Event::recorded("wall", Role::Wall), Event::recorded("samples", Role::Other)];
    (rest.run.tags, rest.run.duration_seconds) =
        (vec![Tag::parse("a=b=c").unwrap()], f64::from(random.below(999)) / 7.0);
    rest.timeline.overflowed = random.below(2) == 0;
    rest.timeline.whole_until_ns = 7 * u64::from(rest.timeline.overflowed);
    builder.finish(rest)
}

fn unpacked(profile: &Profile) -> Vec<u8> {
    let (mut packed, mut bytes) = (Vec::new(), Vec::new());
    write(profile, &mut packed).unwrap();
    flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_round_trip_keeps_everything() {
    for seed in 1..=200 {
        let profile = random_profile(&mut Random(seed));
        let bytes = unpacked(&profile);
        assert!(recognizes(&bytes));
        assert_eq!(read(&bytes, &mut Vec::new()).unwrap(), profile, "seed {seed}");
    }
}

#[test]
fn damage_gives_an_error_or_a_profile_that_can_be_written() {
    let mut refused = 0;
    for seed in 1..=1500 {
        let mut random = Random(seed);
        let mut bytes = unpacked(&random_profile(&mut random));
        let at = random.below(bytes.len() as u32) as usize;
        bytes[at] = random.below(256) as u8;
        match read(&bytes, &mut Vec::new()) {
            Ok(profile) => drop(unpacked(&profile)),
            Err(_) => refused += 1,
        }
    }
    assert!((300..1400).contains(&refused), "{refused}");
}

#[test]
fn a_newer_version_is_refused_by_name_whatever_else_it_holds() {
    let mut file = messages::Profile::decode(&unpacked(&random_profile(&mut Random(1)))[..]).unwrap();
    let header = Extension { version: 2, writer: "sampler 9.0".into(), ..Extension::default() }.encode_to_vec();
    // Field 3 as a number, which version 1 has as text.
    file.extension = Some([&header[..], &[0x18, 1]].concat());
    let error = read(&file.encode_to_vec(), &mut Vec::new()).unwrap_err().to_string();
    assert!(error.contains("format version 2, from sampler 9.0"), "{error}");
}

#[test]
fn text_is_not_taken_for_pprof() {
    for text in ["\n\n\n\nmain;work 1\n".repeat(40), "\r\n".repeat(200), "\"a\" 1\n".repeat(99), "*2*2*2".repeat(99)] {
        assert!(!recognizes(text.as_bytes()), "{text:?}");
    }
}
