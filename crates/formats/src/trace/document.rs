//! A trace as plain data, and its form in Chrome's Trace Event Format.
//!
//! Times are whole microseconds. Perfetto converts a start and a length separately, so with
//! fractions a slice could end a nanosecond after its parent, and be dropped.

use std::io::{self, Write};

use serde::Serialize;

use super::markers::Placed;
use crate::display_names::{DisplayNames, Kind};

pub struct Trace<'a> {
    pub markers: Placed<'a>,
    pub display_names: DisplayNames,
    pub processes: Vec<Process>,
    pub about: About,
}

pub struct Process {
    pub pid: u32,
    pub name: String,
    pub threads: Vec<Thread>,
}

pub struct Thread {
    pub tid: u32,
    pub name: String,
    /// By start, each before those within it. Two either nest or are apart.
    pub slices: Vec<Slice>,
}

#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub display_name: u32,
    pub start_us: u64,
    pub length_us: u64,
    /// Of the samples in it, in the event's own unit.
    pub weight: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    Timeline,
    Thinned,
    Aggregate,
}

#[derive(Serialize)]
pub struct About {
    pub subject: String,
    pub event: String,
    pub unit: String,
    pub layout: Layout,
    pub notes: Vec<String>,
    /// Where it is not, each slice states its weight.
    #[serde(skip)]
    pub is_length_the_weight: bool,
}

#[derive(Serialize)]
#[serde(tag = "ph")]
enum Event<'a> {
    #[serde(rename = "M")]
    Name { name: &'a str, pid: u32, tid: u32, args: Named<'a> },
    #[serde(rename = "X")]
    Slice {
        name: &'a str,
        cat: Kind,
        pid: u32,
        tid: u32,
        ts: u64,
        dur: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        args: Option<Weighed>,
    },
}

#[derive(Serialize)]
struct Named<'a> {
    name: &'a str,
}

#[derive(Serialize)]
struct Weighed {
    weight: u64,
}

impl Trace<'_> {
    fn events(&self) -> impl Iterator<Item = Event<'_>> {
        self.processes.iter().flat_map(move |Process { pid, name, threads }| {
            let pid = *pid;
            let of_threads = threads.iter().flat_map(move |Thread { tid, name, slices }| {
                let named = Event::Name { name: "thread_name", pid, tid: *tid, args: Named { name } };
                std::iter::once(named).chain(slices.iter().map(move |slice| self.event_of(slice, pid, *tid)))
            });
            let tid = threads.first().map_or(pid, |thread| thread.tid);
            std::iter::once(Event::Name { name: "process_name", pid, tid, args: Named { name } }).chain(of_threads)
        })
    }

    fn event_of(&self, slice: &Slice, pid: u32, tid: u32) -> Event<'_> {
        let display_name = self.display_names.get(slice.display_name);
        let args = (!self.about.is_length_the_weight).then_some(Weighed { weight: slice.weight });
        Event::Slice {
            name: &display_name.text,
            cat: display_name.kind,
            pid,
            tid,
            ts: slice.start_us,
            dur: slice.length_us,
            args,
        }
    }

    /// One event a line, for `grep` and `diff`.
    pub fn save(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(br#"{"traceEvents":["#)?;
        let rows = self.markers.rows.iter();
        let rows = rows.map(|(&(pid, tid), name)| Event::Name { name: "thread_name", pid, tid, args: Named { name } });
        let mut separator: &[u8] = b"\n";
        for event in self.events().chain(rows) {
            out.write_all(std::mem::replace(&mut separator, b",\n"))?;
            serde_json::to_writer(&mut *out, &event)?;
        }
        for event in self.markers.events() {
            out.write_all(separator)?;
            serde_json::to_writer(&mut *out, &event)?;
        }
        out.write_all(b"\n],\n\"otherData\":")?;
        serde_json::to_writer(&mut *out, &self.about)?;
        out.write_all(b"}\n")
    }
}
