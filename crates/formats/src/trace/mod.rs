//! Chrome's trace format, for Perfetto and vizviewer.
//!
//! [`build`] gives a [`Trace`], which is plain data until it is saved: each thread's samples are
//! [placed](placing) in time, and then [joined](slices) into slices.

mod document;
mod markers;
mod placing;
mod slices;

use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexMap;
use rustc_hash::FxHashSet;
use sampler_profile::view::View;
use sampler_profile::{Profile, Role};

use self::document::{About, Layout, Process, Thread, Trace};
use self::markers::Placed;
use self::placing::Placing;
use super::caption;
use super::display_names::{Kind, clipped};
use super::tracks::{Track, Tracks};
use crate::Format;

impl Format {
    pub const TRACE: Self = Self {
        options: &["show", "lines", "addresses", "by", "tag"],
        implied_options: &["threads"],
        needs_timeline: true,
        shows_stacks: true,
        ..Self::new(
            "trace.json",
            "A timeline in Chrome's trace format, for Perfetto and vizviewer",
            &[".trace.json"],
            write,
        )
    };

    pub const TRACE_GZ: Self = Self {
        name: "trace.json.gz",
        help: "The same, gzipped",
        endings: &[".trace.json.gz"],
        write: write_gzipped,
        ..Self::TRACE
    };
}

/// About a gigabyte of JSON, which is more than a browser's tab can open.
const MOST_SLICES: usize = 10_000_000;
/// The kernel's ids are all below this.
const FIRST_INVENTED_ID: u32 = 1 << 22;
/// In wall mode a thread is always accounted for, so a gap of a few periods is only sampling noise.
const WALL_SLACK_PERIODS: u64 = 5;
/// Keeps an aggregate's times well within Perfetto's 63 bits of nanoseconds.
const LONGEST_AGGREGATE_US: f64 = 1e15;

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    build(view)?.save(out)
}

fn write_gzipped(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut packer = BufWriter::new(GzEncoder::new(out, Compression::new(3)));
    write(view, &mut packer)?;
    packer.into_inner()?.finish().map(drop)
}

fn build<'a>(view: &View<'a>) -> io::Result<Trace<'a>> {
    let mut all = Tracks::new(view);
    let left_out = all.display_names.add("[frames left out]", Kind::Unknown);
    let mut notes = vec![caption::facts(view)];
    notes.extend(caption::health(view.profile));
    notes.extend(view.profile.call_graph.as_ref().map(|_| caption::ESTIMATE.to_owned()));

    let timed = all.in_order_of_time().and_then(|tracks| {
        let processes = processes(&tracks, placing_in_time(view), left_out);
        notes.extend(processes.is_none().then(|| format!("A timeline would take over {MOST_SLICES} slices")));
        processes
    });
    let (mut processes, layout, is_length_the_weight) = match timed {
        Some(processes) if view.profile.timeline.overflowed => {
            notes.push("Thinned: one sample may stand for several, so times are approximate".to_owned());
            (processes, Layout::Thinned, view.event.is_time())
        }
        Some(processes) => (processes, Layout::Timeline, view.event.is_time()),
        None => {
            let tracks = all.added_up();
            let (us_per_unit, is_time) = aggregate_scale(view, &tracks);
            let placing = Placing::Packed { us_per_unit, shortest_us: u64::from(!is_time) };
            let processes = processes(&tracks, placing, left_out).ok_or_else(|| {
                io::Error::other(format!("no viewer opens over {MOST_SLICES} slices; choose fewer with --focus"))
            })?;
            notes.push("Aggregate: stacks are added up and sorted by name, so left to right is not time".to_owned());
            (processes, Layout::Aggregate, is_time)
        }
    };
    if !is_length_the_weight {
        notes.push("Lengths are not measurements; each slice's `weight` is".to_owned());
    }
    // Viewers do not show the notes unasked, and do show a process's name.
    let remark = match layout {
        Layout::Timeline => "",
        Layout::Thinned => " (thinned timeline)",
        Layout::Aggregate if view.profile.call_graph.is_some() => " (estimated aggregate, not a timeline)",
        Layout::Aggregate => " (aggregate, not a timeline)",
    };
    processes.iter_mut().for_each(|process| process.name += remark);
    let (subject, event, unit) = (caption::subject(view.profile), clipped(&view.event.name), clipped(&view.event.unit));
    Ok(Trace {
        markers: place_markers(view.profile, &mut processes),
        display_names: all.display_names,
        processes,
        about: About { subject, event, unit, layout, notes, is_length_the_weight },
    })
}

/// Exact slices do not nest with sampled ones, so a thread that has markers moves its samples aside.
fn place_markers<'a>(profile: &'a Profile, processes: &mut [Process]) -> Placed<'a> {
    let ids = processes.iter().flat_map(|process| process.threads.iter().map(|thread| thread.tid).chain([process.pid]));
    let taken: FxHashSet<_> = ids.chain(profile.markers.tracks.iter().map(|track| track.tid)).collect();
    let mut invented = (FIRST_INVENTED_ID..u32::MAX).filter(|id| !taken.contains(id));
    let placed = Placed::new(&profile.markers, || invented.next().unwrap_or(0));
    for Process { pid, threads, .. } in processes {
        for thread in threads.iter_mut().filter(|thread| placed.rows.contains_key(&(*pid, thread.tid))) {
            thread.tid = invented.next().unwrap_or(0);
            thread.name += " (samples)";
        }
    }
    placed
}

fn placing_in_time(view: &View<'_>) -> Placing {
    let profile = view.profile;
    // Samples and weight.
    let sums = |is_wanted: &dyn Fn(usize) -> bool| {
        let aggregates = profile.aggregates.iter().filter(|aggregate| is_wanted(aggregate.event as usize));
        aggregates
            .fold((0.0, 0.0), |sum, aggregate| (sum.0 + aggregate.samples as f64, sum.1 + aggregate.weight as f64))
    };
    if !view.event.is_time() {
        let (samples, weight) = sums(&|event| profile.events[event] == *view.event);
        let known = [profile.run.cpu_seconds, profile.run.sampled_seconds()].into_iter().find(|&seconds| seconds > 0.0);
        return Placing::Counts { usual_ns_per_unit: known.unwrap_or(samples / 1e3) * 1e9 / weight };
    }
    let (samples, weight) = sums(&|event| profile.events[event].role == Role::CpuTime);
    let period_ns = if view.event.role == Role::Wall { (weight / samples.max(1.0)) as u64 } else { 0 };
    Placing::Times { slack_ns: period_ns.saturating_mul(WALL_SLACK_PERIODS), is_clock: !view.event.role.is_elapsed() }
}

/// Microseconds for each unit of weight, and whether they are true ones. If not, a sample is 1 ms.
fn aggregate_scale(view: &View<'_>, tracks: &[Track<'_>]) -> (f64, bool) {
    let units = [("nanoseconds", 1e-3), ("microseconds", 1.0), ("milliseconds", 1e3), ("seconds", 1e6)];
    let in_time = units.into_iter().find(|&(unit, _)| unit == view.event.unit).map(|(_, scale)| scale);
    let wanted = in_time.unwrap_or(1e3 / view.weight_of_one);
    let largest = LONGEST_AGGREGATE_US / tracks.iter().map(Track::total).max().unwrap_or(1) as f64;
    (wanted.min(largest), in_time.is_some() && wanted <= largest)
}

/// `None` if there would be too many slices.
fn processes(tracks: &[Track<'_>], placing: Placing, left_out: u32) -> Option<Vec<Process>> {
    let taken: FxHashSet<u32> = tracks.iter().flat_map(|track| [track.thread.pid, track.thread.tid]).collect();
    let mut invented = (FIRST_INVENTED_ID..u32::MAX).filter(|id| !taken.contains(id));
    let mut or_invented = |id: u32| if id == 0 { invented.next().unwrap_or(0) } else { id };
    let (mut processes, mut room) = (IndexMap::<_, Process>::new(), MOST_SLICES);
    for track in tracks {
        let (pid, tid) = (track.thread.pid, track.thread.tid);
        let process = processes.entry((pid, (pid == 0).then_some(&track.thread.process_name)));
        let process =
            process.or_insert_with(|| Process { pid: or_invented(pid), name: track.process_name(), threads: vec![] });
        let lanes = placing.lanes(&track.samples, tid == 0);
        for lane in &lanes {
            let slices = slices::join(lane, left_out, room)?;
            room -= slices.len();
            let name = track.thread_name() + if lanes.len() > 1 { " (several threads)" } else { "" };
            process.threads.push(Thread { tid: or_invented(tid), name, slices });
        }
    }
    Some(processes.into_values().collect())
}
