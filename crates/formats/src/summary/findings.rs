//! Puts a summary into words.

use sampler_profile::names::module_of_unnamed;
use sampler_profile::summary::{Place, Remark, Summary, WaitKind};
use sampler_profile::totals::percent;
use sampler_profile::view::View;
use sampler_profile::{Language, Line, Role};
use serde::Serialize;

use crate::display_names::clipped;
use crate::text::counted;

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
    pub name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<WaitKind>,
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
        places.chain(self.summary.remarks.iter().map(|remark| self.remark(remark))).collect()
    }

    /// Says what the shares are of.
    pub fn heading(&self) -> String {
        let (Summary { whole, activities, places, .. }, event) = (&self.summary, self.view.event);
        let what = if places.iter().any(|place| place.is_own && place.line.number > 0) { "lines" } else { "functions" };
        let of = match event.role {
            Role::CpuTime if event.is_time() => format!("{} of CPU time", duration(*whole)),
            Role::Wall if event.is_time() => format!("{} in all threads", duration(*whole)),
            Role::OffCpu if event.is_time() => format!("{} of waits", duration(*whole)),
            _ => format!("{} {}", self.view.total(), crate::table::measure(self.view)),
        };
        let large = activities.iter().filter(|(_, weight)| *weight >= whole / 100);
        let parts: Vec<_> = large.map(|&(wait, weight)| format!("{} {}", duration(weight), activity(wait))).collect();
        let parts = if parts.is_empty() { String::new() } else { format!(" ({})", parts.join(", ")) };
        format!("The costliest {what}, of {of}{parts}")
    }

    fn weighing(&self, kind: &'static str, weight: u64) -> Finding<'a> {
        let seconds = self.view.event.is_time().then_some(weight as f64 / 1e9);
        Finding { kind, percent: Some(percent(weight, self.summary.whole)), seconds, ..Finding::default() }
    }

    fn at(&self, Line { function, number }: Line, finding: Finding<'a>) -> Finding<'a> {
        let function = self.view.function(function);
        let file = Some(function.file.as_str()).filter(|file| !file.is_empty());
        Finding { name: Some(&function.name), file, line: Some(number).filter(|&number| number > 0), ..finding }
    }

    pub fn place(&self, place: &Place) -> Finding<'a> {
        let mut text = match place.line {
            Line { function, number: 0 } => self.function(function),
            line => format!("{}  {}", self.line(line), clipped(&self.view.function(line.function).name)),
        };
        if let Some(wait) = place.wait {
            text += &format!(", waiting {}", wait.phrase());
        }
        // The kind of a wait says more than the name of the C function that waited.
        let says_more = |callee| place.wait.is_none() || self.view.function(callee).language == Language::Python;
        let callee = place.callee.filter(|&(callee, _)| says_more(callee));
        if let Some((callee, part)) = callee {
            let how_much = if percent(part, place.weight) < 90.0 { "mostly " } else { "" };
            let module = module_of_unnamed(&self.view.function(callee).name);
            let callee =
                module.map_or_else(|| self.function(callee), |module| format!("unnamed code of {}", clipped(module)));
            text += &format!(", {how_much}in {callee}");
        }
        let call = callee.map(|(callee, _)| self.view.function(callee).name.as_str());
        let kind = if place.line.number > 0 { "line" } else { "function" };
        self.at(place.line, Finding { text, call, wait: place.wait, ..self.weighing(kind, place.weight) })
    }

    /// How the program gets to a place, or `None` at a root.
    pub fn path(&self, place: &Place) -> Option<String> {
        let callers = place.callers.iter().take(CALLERS_SHOWN).map(|&caller| clipped(&self.view.function(caller).name));
        (!place.callers.is_empty()).then(|| format!("called from {}", callers.collect::<Vec<_>>().join(" < ")))
    }

    pub fn remark(&self, remark: &Remark) -> Finding<'a> {
        let share = |weight| format!("{:.0}%", percent(weight, self.summary.whole));
        let run = &self.view.profile.run;
        match *remark {
            Remark::MostlyWaiting => {
                let [used, all] =
                    [run.cpu_seconds, run.sampled_seconds()].map(|seconds| duration((seconds * 1e9) as u64));
                let text = format!(
                    "The target mostly waited: it used a CPU for {used} of {all}. To see what it waits for, record it with --mode wall."
                );
                Finding { kind: "mostly_waiting", text, ..Finding::default() }
            }
            Remark::Spread { function, weight, lines } => {
                let text =
                    format!("{} takes {} in all, spread over {lines} lines.", self.function(function), share(weight));
                self.at(Line { function, number: 0 }, Finding { text, ..self.weighing("spread", weight) })
            }
            Remark::StartUp { weight, line } => {
                let known = line.filter(|line| line.number > 0);
                let cause = known.map(|line| format!(", mostly at {}", self.line(line))).unwrap_or_default();
                let text = format!("Start-up, imports and exit take {}{cause}.", share(weight));
                known
                    .into_iter()
                    .fold(Finding { text, ..self.weighing("start_up", weight) }, |finding, line| self.at(line, finding))
            }
            Remark::Kernel { weight, ref cause } => {
                let cause = cause.as_ref().map(|cause| format!(", mostly for {}", clipped(cause))).unwrap_or_default();
                let text = format!("{} is work in the kernel{cause}. The shares above include it.", share(weight));
                Finding { text, ..self.weighing("kernel", weight) }
            }
            Remark::Idle { weight, threads } => {
                let threads = counted(threads as u64, "thread");
                let text = format!(
                    "Left out: {} in which {threads} waited outside your code, as an idle pool does.",
                    duration(weight)
                );
                Finding { text, percent: None, ..self.weighing("idle", weight) }
            }
            Remark::FewSamples(count) => {
                let samples = counted(count, "sample");
                let text = format!(
                    "These shares are rough, since they rest on {samples}. Record for longer, or raise --frequency."
                );
                Finding { kind: "few_samples", text, ..Finding::default() }
            }
        }
    }

    fn line(&self, line: Line) -> String {
        format!("{}:{}", clipped(self.view.short_path(line.function)), line.number)
    }

    /// With its file if it is Python's, and otherwise with its module.
    fn function(&self, index: u32) -> String {
        let function = self.view.function(index);
        let origin = match function.language {
            Language::Python => self.view.short_path(index).to_owned(),
            Language::Kernel => "the kernel".to_owned(),
            _ => self.view.module_display_name(index),
        };
        let name = clipped(&function.name);
        if origin.is_empty() || name.starts_with('[') { name } else { format!("{name} ({})", clipped(&origin)) }
    }
}

fn activity(wait: Option<WaitKind>) -> &'static str {
    wait.map_or("running", WaitKind::phrase)
}
