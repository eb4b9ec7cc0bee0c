//! A small profile with one of everything, from which the writers make seeds.

use sampler_profile::health::{EventHealth, Health, Shortfall, WaitHealth};
use sampler_profile::{
    AggregatedSample, Builder, Event, Function, Language, Line, Location, Mapping, Profile, Role, Stack, Tag, Thread,
    TimedSample,
};

use crate::marking::{Collector, RegionProfile};

pub const END_NS: u64 = 90_000;

pub const BATCH: &str = concat!(
    r#"[["+",1,0,1000],["N",1,7,1000,"task"],["B",1,0,1100,"load",{"n":1}],["B",1,7,1200,"get",null,[1,"work",2]],"#,
    r#"["S",1,0,1300,null,null,[[1],[1]]],["C",1,0,1400,"g"],["A",1,0,1500,"g",null,[9,1,7]],["T",0,0,1600],"#,
    r#"["C",1,0,2000,"f\u0000a.py\u00003"],["c",1,0,2500,"g",null,9],["R",1,0,3000,"g"],["R",1,0,9000,"f\u0000a.py\u00003"],"#,
    r#"["X",2,0,9100,"gc",null,["gc",50]],["I",2,0,9200,"hi",null,"print"],["V",2,0,9300,"size",null,1.5],"#,
    r#"["(",2,0,9400],[")",2,0,30000],["E",1,7,40000,"get",null,1],["E",1,0,45000,"load"],["-",1,0,80000]]"#
);

pub fn recorded() -> Profile {
    let (mut builder, mut rest) = (Builder::default(), Profile::default());
    let functions = [
        ("main", "a.c", "/bin/a", Language::Native),
        ("A.work", "/lib/a.py", "", Language::Python),
        ("read", "", "[kernel]", Language::Kernel),
    ];
    let locations = functions.map(|(name, file, module, language)| {
        let (name, file, module) = (name.into(), file.into(), module.into());
        let function = builder.function(Function {
            name,
            file,
            mapping: Mapping { path: module, ..Mapping::default() },
            language,
            ..Function::default()
        });
        builder.location(Location { address: 16, lines: vec![Line { function, number: 3 }] })
    });
    let samples: [(&[u32], u32, &[usize]); 3] = [(&[0], 1, &[0, 1]), (&[1, 2], 1, &[0, 1, 0, 1, 2]), (&[0], 2, &[2])];
    for ((events, tid, frames), index) in samples.into_iter().zip(0..) {
        let thread = builder.thread(Thread { process_name: "a".into(), name: format!("t{tid}"), pid: 1, tid });
        let locations = frames.iter().map(|&frame| locations[frame]).collect();
        let stack = builder.stack(Stack { locations, native_truncated: tid == 2, python_truncated: false });
        for &event in events {
            let aggregate =
                builder.aggregate(AggregatedSample { event, thread, labels: None, stack, samples: 1, weight: 20_000 });
            rest.timeline.timed_samples.push(TimedSample { time_ns: index * 20_000, aggregate, weight: 20_000 });
        }
    }
    let events = [("cpu-clock", Role::CpuTime), ("off-cpu", Role::OffCpu), ("wall", Role::Wall)];
    rest.events = events.map(|(name, role)| Event::recorded(name, role)).into();
    (rest.run.tags, rest.run.duration_seconds) = (vec![Tag::parse("a=b").unwrap()], END_NS as f64 / 1e9);
    builder.finish(Profile { health: Some(health()), ..rest })
}

fn health() -> Health {
    let name = "cpu-clock".into();
    Health {
        taken: 3,
        complete: 1,
        truncated: 1,
        lost: 1,
        events: vec![EventHealth {
            name,
            expected: 3,
            taken: 3,
            lost: 1,
            throttled: 0,
            running_percent: 50.0,
            scale: 2.0,
        }],
        waits: Some(WaitHealth { seen: 1, lost: 0 }),
        truncations: vec![Shortfall { reason: "r".into(), module: "a".into(), samples: 1, remedy: "m".into() }],
        ..Health::default()
    }
}

pub fn marked() -> Profile {
    let mut collector = Collector::new(99, 0);
    collector.add_batch(BATCH.as_bytes(), 1, true);
    cut_to_regions(collector)
}

pub fn cut_to_regions(collector: Collector) -> Profile {
    RegionProfile::new(recorded().events).finish([recorded()].into_iter(), collector, END_NS)
}

/// It has callers in place of stacks.
pub fn traced() -> Profile {
    let marked = marked();
    marked.markers.traced(&marked)
}
