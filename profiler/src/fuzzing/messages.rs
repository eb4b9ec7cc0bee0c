//! What comes in on sockets: requests to the agent, and the Python package's batches of markers.

use std::io;
use std::time::Duration;

use sampler_formats::read::read_bytes;
use sampler_formats::recording_bytes;
use sampler_sources::Target;

use super::{owned, readers, sample};
use crate::agent::protocol::{Request, StartRequest};
use crate::agent::{Limits, wire};
use crate::marking::Collector;

const LIMITS: Limits = Limits {
    runs_for_each_user: 1,
    runs_in_all: 1,
    starts_a_minute: 1,
    results_for_each_user: 1,
    highest_frequency: 10_000,
    longest_duration: Duration::from_secs(3600),
    keep_for: Duration::ZERO,
    ignores_yama: false,
};

/// A request goes as far as its plan of events. Nothing is recorded.
pub fn requests(mut input: &[u8]) -> bool {
    let mut is_good = false;
    while let Ok(line) = wire::read_line(&mut input, 1 << 10) {
        is_good |= match Request::parse(&line) {
            Ok(Request::Start(start_request)) => is_allowed(&start_request),
            Ok(_) => true,
            Err(refusal) => wire::send(io::sink(), &refusal, &[]).map(|()| false).unwrap(),
        };
    }
    is_good
}

fn is_allowed(start_request: &StartRequest) -> bool {
    LIMITS.duration_of(start_request).is_ok()
        && start_request
            .options(Target::Processes(Vec::new()))
            .and_then(|options| options.plan())
            .is_ok_and(|plan| plan.samplings.iter().all(|sampling| LIMITS.check_rate(sampling).is_ok()))
}

pub fn request_seeds() -> Vec<Vec<u8>> {
    owned(&[
        "\u{feff}{\"request\":\"hello\"}\r\n{\"request\":\"list\"}\n{\"request\":\"fetch\",\"run\":1798199412000000}\n",
        r#"{"request":"start","pids":[12],"frequency":9.9e1,"max_duration":1e2,"max_depth":64,"tags":["a=b"]}"#,
        r#"{"request":"start","launch":true,"events":["page-faults:u"],"interval":1000,"command_line":["a"]}"#,
        r#"{"request":"start","mode":"wall","presets":[],"pid_namespace":4,"tied":true,"description":"\u00e9"}"#,
        r#"{"request":"start","events":["cpu-clock/period=1000000/,faults/freq=9/"],"per_task":true}"#,
    ])
}

/// Whatever a program sends, its recording must open.
pub fn markers(input: &[u8]) -> bool {
    let mut collector = Collector::new(8, 2);
    input.split(|&byte| byte == b'\n').zip(0..).for_each(|(line, index)| collector.add_batch(line, 1, index < 3));
    let profile = sample::cut_to_regions(collector);
    if profile.markers.is_empty() && profile.aggregates.is_empty() {
        return false;
    }
    readers::write_one_way(read_bytes(recording_bytes(&profile).unwrap()).unwrap(), input);
    true
}

pub fn marker_seeds() -> Vec<Vec<u8>> {
    owned(&[
        sample::BATCH,
        r#"[["+",1,0,0],["W",0,0,1,null,null,[1,[["f","a.py",3]]]],["B",1,1,2,"s",null,[1,"f",3]],["C",1,0,3,"f"],["A",1,0,4,"f",null,[9,1,1]],["w",0,0,5,null,null,[1,[9]]],["S",1,0,8,null,null,[[1],[],2,1]],["c",1,0,9,"f",null,9],["R",1,0,10,"f"],["E",1,1,11,"s",null,1]]"#,
        "[[\"+\",1,0,1000],[\"B\",1,0,1e3]]\n[[\"+\",1,0,1000],[\"B\",1,0,1200,\"\\udcff \\ud83d\\ude00\"]]",
        r#"[["+",1,0,0],["C",1,0,1,"f"],["C",1,0,2,"f"],["R",1,0,999999999999999999,"f"],["-",1,0,9999999999999999999]]"#,
    ])
}
