//! Files through their readers, and what was read through the writers.

use std::io::{self, Read};
use std::sync::LazyLock;

use prost::Message;
use regex::Regex;
use sampler_formats::pprof_messages::{self, Extension};
use sampler_formats::read::read_bytes;
use sampler_formats::{Format, recording_bytes};
use sampler_profile::view::{Frames, Options, View};
use sampler_profile::{Choice, Profile, merge};

use super::{owned, sample};

/// The format is told by the content, so the readers' targets differ only in their seeds.
pub fn file(input: &[u8]) -> bool {
    read_bytes(input.to_vec()).map(|profile| write_one_way(profile, input)).is_ok()
}

/// The input's checksum picks the format and the view, so an input is still a file that `report` takes.
pub fn write_one_way(mut profile: Profile, input: &[u8]) {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new("r").unwrap());
    let mut choices = sampler_walker::mix(0, crc32fast::hash(input).into());
    let mut below = |limit: usize| {
        choices = sampler_walker::mix(choices, 0x5eed);
        (choices >> 24) as usize % limit
    };
    if below(6) == 0 {
        let Ok(merged) = merge(vec![profile.clone(), profile]) else { return };
        profile = merged;
    }
    if below(4) == 0 && !profile.markers.is_empty() {
        profile = profile.markers.traced(&profile);
    }
    let [focus, ignore, hide, callers, callees] =
        [12, 12, 12, 3, 3].map(|odds| (below(odds) == 0).then(|| PATTERN.clone()));
    let options = Options {
        show: Some(profile.events[below(profile.events.len())].name.clone()),
        frames: Frames::ALL.get(below(8)).copied().unwrap_or_default(),
        lines: below(3) == 0,
        addresses: below(4) == 0,
        threads: below(2) == 0,
        tree_cutoff_percent: (below(3) == 0).then_some(0.5),
        focus,
        ignore,
        hide,
        callers,
        callees,
        ..Options::default()
    };
    let view = View::new(&profile, &options);
    // A writer may refuse a profile. Drawing a call graph is Graphviz's work.
    let _ = match Format::ALL[below(Format::ALL.len())] {
        format if format == Format::CALL_GRAPH_SVG => Format::TEXT,
        format if format == Format::TRACE_GZ => Format::TRACE,
        other => other,
    }
    .write(&view, &mut io::sink());
}

fn written(format: Format, profile: &Profile) -> Vec<u8> {
    let (mut bytes, options) = (Vec::new(), Options { lines: true, ..Options::default() });
    format.write(&View::new(profile, &options), &mut bytes).unwrap();
    bytes
}

fn pprof_of(profile: &Profile) -> pprof_messages::Profile {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(&recording_bytes(profile).unwrap()[..]).read_to_end(&mut bytes).unwrap();
    pprof_messages::Profile::decode(&bytes[..]).unwrap()
}

fn extension_of(file: &pprof_messages::Profile) -> Extension {
    Extension::decode(file.extension.as_deref().unwrap()).unwrap()
}

pub fn pprof_seeds() -> Vec<Vec<u8>> {
    let foreign = pprof_messages::Profile { extension: None, ..pprof_of(&sample::recorded()) };
    let files = [pprof_of(&sample::recorded()), pprof_of(&sample::marked()), pprof_of(&sample::traced()), foreign];
    files.iter().map(Message::encode_to_vec).chain(recording_bytes(&sample::recorded())).collect()
}

/// The input is the extension's facts, and on a second line its markers. Within a file, text could
/// hardly change its length, which is stored twice around it.
pub fn pprof_json(input: &[u8]) -> bool {
    static FILE: LazyLock<pprof_messages::Profile> = LazyLock::new(|| pprof_of(&sample::marked()));
    let Ok(text) = str::from_utf8(input) else { return false };
    let (facts, markers) = text.split_once('\n').unwrap_or((text, ""));
    let extension = Extension { facts: facts.into(), markers: markers.into(), ..extension_of(&FILE) };
    // Of two values of a field, the last counts.
    let ending = pprof_messages::Profile { extension: Some(extension.encode_to_vec()), ..Default::default() };
    file(&[FILE.encode_to_vec(), ending.encode_to_vec()].concat())
}

pub fn pprof_json_seeds() -> Vec<Vec<u8>> {
    let with_graph = Profile { call_graph: sample::traced().call_graph, ..sample::recorded() };
    let with_graph = Profile { functions: sample::marked().functions, health: None, ..with_graph };
    let extensions = [sample::marked(), with_graph].map(|profile| extension_of(&pprof_of(&profile)));
    extensions.iter().map(|Extension { facts, markers, .. }| format!("{facts}\n{markers}").into_bytes()).collect()
}

pub fn folded_seeds() -> Vec<Vec<u8>> {
    let ours = written(Format::FOLDED, &sample::recorded());
    let wide = "\u{feff}a;größe 2\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let others = owned(&[
        "# note\na;b_[k];c_[j] 1.5\r\n\r\na;-;vfs_read 2e3\n",
        "process 12:\"python a.py\";thread (12): Main;f (a.py:3);g (libc.so.6) 9223372036854775\n",
        "a-12/13;[unknown];libc.so`f+0x1c;operator; (int) 3\n",
    ]);
    [vec![ours, wide], others].concat()
}

pub fn perf_script_seeds() -> Vec<Vec<u8>> {
    owned(&[
        "# header\nmy app 12/13 [001] 5.000001: 1000 cpu-clock:pppH: \n\tffffffff81000010 read+0x1 ([kernel.kallsyms])\n\
         \t1a40 std::sort(int*) (inlined)\n  a.c:3\n\t1a40 py::f:/a.py+0x6 (/tmp/perf-12.map)\n\t0 [unknown] ([unknown])\n\n",
        "  app 12 5.1: sched:sched_switch: prev_comm=app\n\t10 f (/a (deleted))\n  app 12 5.2: 7 cycles: 4004 main+0x4 (/a)\n",
    ])
}

pub fn speedscope_seeds() -> Vec<Vec<u8>> {
    let evented = r#"{"shared":{"frames":[{"name":"a","file":"a.py","line":3},{"name":"b"}]},"profiles":[{"unit":"none",
        "endValue":9,"events":[{"type":"O","frame":0,"at":0},{"type":"O","frame":1,"at":1.5},{"type":"C","frame":1,"at":4}]}]}"#;
    vec![written(Format::SPEEDSCOPE, &sample::recorded()), evented.into()]
}

pub fn cpuprofile_seeds() -> Vec<Vec<u8>> {
    let nodes = r#"{"nodes":[{"id":1,"callFrame":{"functionName":"(root)"},"children":[2]},{"id":2,"hitCount":3,
        "callFrame":{"functionName":"f","url":"file:///a%20b.js","lineNumber":1},"positionTicks":[{"line":2,"ticks":3}]},
        {"id":3,"parent":1,"callFrame":{"functionName":"(idle)"}}],"startTime":5,"endTime":99"#;
    ["}", r#","samples":[2,3,2],"timeDeltas":[1,9,-2]}"#].map(|end| format!("{nodes}{end}").into_bytes()).into()
}

pub fn pstats_seeds() -> Vec<Vec<u8>> {
    // As Python writes it, with references to earlier values.
    let figures = |calls: u8| [&[b'i', calls, 0, 0, 0][..], b"i\x02\0\0\0g", &[0x3f; 8], b"g", &[0x3f; 8]].concat();
    let key = b"{\xa9\x03\xfa\x04a.py\xe9\x03\0\0\0\xda\x01f)\x05";
    let with_references = [&key[..], &figures(1), b"{r\0\0\0\0)\x04", &figures(2), b"00"].concat();
    vec![written(Format::PSTATS, &sample::recorded()), written(Format::PSTATS, &sample::traced()), with_references]
}

pub fn callgrind_seeds() -> Vec<Vec<u8>> {
    let ours = [sample::recorded(), sample::traced()].map(|profile| written(Format::CALLGRIND, &profile));
    let others = owned(&[
        "# callgrind format\nversion: 1\ncreator: callgrind-3.19.0\npid: 7\ncmd: ./a\npart: 1\npositions: instr line\n\
         event: Ir : Instructions\nevents: Ir Dr\nsummary: 99 9\n\nob=(1) /bin/a\nfl=(1) a.c\nfn=(1) main\n0x10 3 5 1\n\
         +2 * 4\ncob=(1)\ncfi=(2) b.c\ncfn=(2) f'2\ncalls=2 0x40 9\n+3 +1 90 8\njump=1 +4 -1\n* *\n\
         fl=(2)\nfn=(2)\n0x40 9 80 8\nfi=(1)\n-1 -2 10\nfe=(2)\ncfn=(2)\ncalls=1 0x40 9\n* * 30\ntotals: 99 9\n",
        "events: Ir\nfn=main\n1 5\ncfn=f'main\ncalls=1 2\n1 9223372036854775\nfn=f'main\n2 9223372036854775\n",
    ]);
    [ours.into(), others].concat()
}
