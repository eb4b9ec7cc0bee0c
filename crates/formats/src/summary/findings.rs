//! Puts a summary into words.

use sampler_profile::summary::{Place, Summary};
use sampler_profile::totals::percent;
use sampler_profile::view::View;
use sampler_profile::{Event, Line, Role, WaitKind};
use serde::Serialize;

use super::Namer;
use crate::caption::bytes;
use crate::display_names::clipped;

const CALLERS_SHOWN: usize = 3;

/// One entry of the summary, as `.totals.json` has it.
#[derive(Default, Serialize)]
pub struct Finding<'a> {
    pub kind: &'static str,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub percent: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_per_second: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<WaitKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub longest_seconds: Option<f64>,
    #[serde(skip)]
    pub function: Option<u32>,
}

pub struct Wording<'a> {
    pub view: &'a View<'a>,
    pub summary: Summary,
}

pub fn duration(nanoseconds: u64) -> String {
    match nanoseconds as f64 / 1e6 {
        milliseconds if milliseconds >= 999.5 => format!("{:.2} s", milliseconds / 1e3),
        milliseconds if milliseconds >= 9.95 => format!("{milliseconds:.0} ms"),
        milliseconds => format!("{milliseconds:.1} ms"),
    }
}

impl<'a> Wording<'a> {
    pub fn new(view: &'a View<'a>) -> Self {
        Self { view, summary: Summary::new(view) }
    }

    pub fn findings(&self) -> Vec<Finding<'a>> {
        let places = self.summary.places.iter().map(|place| self.place(place));
        places.chain(self.remarks()).collect()
    }

    /// Its share, and for waits and for memory also the amount.
    pub fn cost(&self, place: &Place) -> String {
        let (share, event) = (percent(place.weight, self.summary.whole), self.view.event);
        if event.unit == Event::BYTES {
            format!("{share:5.1}% {:>9}", bytes(place.weight as f64))
        } else if event.role.is_elapsed() && event.is_time() {
            format!("{share:5.1}% {:>8}", duration(place.weight))
        } else {
            format!("{share:5.1}%")
        }
    }

    /// The text of the user's line, or for other code its callers.
    pub fn detail(&self, place: &Place) -> Option<String> {
        if place.line.number == 0 { self.path(place) } else { self.namer().source_line(place.line) }
    }

    pub(super) fn namer(&self) -> Namer<'a> {
        Namer(self.view)
    }

    /// Says what the shares are of.
    pub fn heading(&self) -> String {
        let (Summary { whole, activities, places, .. }, event) = (&self.summary, self.view.event);
        let what = if places.iter().any(|place| place.line.number > 0) { "lines" } else { "functions" };
        let size = bytes(*whole as f64);
        let of = match event.role {
            Role::Retained if places.is_empty() => {
                return "Nothing that the recording saw allocated is still held".to_owned();
            }
            Role::Retained => return format!("The {what} that hold most, of {size} allocated and not freed"),
            Role::Peak => return format!("The {what} that held most at the peak, of {size}"),
            Role::Allocated => return format!("The {what} that allocate most, of {size}"),
            Role::CpuTime if event.is_time() => format!("{} of CPU time", duration(*whole)),
            Role::Wall if event.is_time() => format!("{} in all threads", duration(*whole)),
            Role::OffCpu if event.is_time() => format!("{} of waits", duration(*whole)),
            Role::GilBlame => format!("{} that other threads waited while these held the GIL", duration(*whole)),
            Role::LoopStall => format!("{} in which an event loop stalled", duration(*whole)),
            Role::Elapsed if event.is_time() => duration(*whole),
            Role::Tasks => format!("{} in all tasks", duration(*whole)),
            _ => format!("{} {}", self.view.total(), crate::table::measure(self.view)),
        };
        let large = activities.iter().filter(|(_, weight)| *weight >= whole / 100);
        let parts: Vec<_> = large.map(|&(wait, weight)| format!("{} {}", duration(weight), activity(wait))).collect();
        let parts = if parts.is_empty() { String::new() } else { format!(" ({})", parts.join(", ")) };
        format!("The costliest {what}, of {of}{parts}")
    }

    pub(super) fn weighing(&self, kind: &'static str, weight: u64) -> Finding<'a> {
        let seconds = self.view.event.is_time().then_some(weight as f64 / 1e9);
        let bytes = (self.view.event.unit == Event::BYTES).then_some(weight);
        Finding { kind, percent: Some(percent(weight, self.summary.whole)), seconds, bytes, ..Finding::default() }
    }

    pub(super) fn at(&self, line: Option<Line>, finding: Finding<'a>) -> Finding<'a> {
        let Some(Line { function: index, number }) = line else { return finding };
        let function = self.view.function(index);
        let file = Some(function.file.as_str()).filter(|file| !file.is_empty());
        let line = Some(number).filter(|&number| number > 0);
        Finding { name: Some(&function.name), file, line, function: Some(index), ..finding }
    }

    pub fn place(&self, place: &Place) -> Finding<'a> {
        let mut text = self.namer().place(place.line);
        if let Some(wait) = place.wait {
            text += &format!(", {}", wait.activity());
        }
        if let Some(rate) = place.growth {
            text += &format!(", growing by {} a second", bytes(rate));
        }
        let callee = place.callee.filter(|&(callee, _)| self.namer().says_more_than(place.wait, callee));
        if let Some((callee, part)) = callee {
            let how_much = if percent(part, place.weight) < 90.0 { "mostly " } else { "" };
            text += &format!(", {how_much}in {}", self.namer().callee(callee));
        }
        let call = callee.map(|(callee, _)| self.view.function(callee).name.as_str());
        let kind = if place.line.number > 0 { "line" } else { "function" };
        let (wait, bytes_per_second) = (place.wait, place.growth);
        self.at(Some(place.line), Finding { text, call, wait, bytes_per_second, ..self.weighing(kind, place.weight) })
    }

    /// How the program gets to a place, or `None` at a root.
    fn path(&self, place: &Place) -> Option<String> {
        let callers = place.callers.iter().take(CALLERS_SHOWN).map(|&caller| clipped(&self.view.function(caller).name));
        (!place.callers.is_empty()).then(|| format!("called from {}", callers.collect::<Vec<_>>().join(" < ")))
    }
}

fn activity(wait: Option<WaitKind>) -> &'static str {
    wait.map_or("running", |kind| if kind == WaitKind::Await { "awaiting" } else { kind.phrase() })
}
