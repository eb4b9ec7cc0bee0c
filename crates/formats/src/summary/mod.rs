//! The summary that a recording ends with, as plain text and as Markdown.

mod findings;
mod namer;
mod remarks;

use std::io::{self, Write};

use sampler_profile::Role;
use sampler_profile::names::module_of_unnamed;
use sampler_profile::summary::Place;
use sampler_profile::view::View;

pub(crate) use self::findings::{Finding, Wording};
pub(crate) use self::namer::Namer;
use crate::markdown::{code, plain};
use crate::text::printable;
use crate::{Format, health};

const OPTIONS: &[&str] = &["show", "own", "no-source", "summary", "tag"];

impl Format {
    pub const MARKDOWN: Self = Self {
        options: OPTIONS,
        shows_stacks: true,
        ..Self::new("md", "The summary, as Markdown", &[".md"], write_markdown)
    };
    /// What `--summary` writes in place of [`Format::TEXT`].
    pub const SUMMARY: Self = Self {
        options: OPTIONS,
        shows_stacks: true,
        ..Self::new("summary", "The summary", &[".txt"], write_with_warnings)
    };
}

pub(crate) fn findings<'a>(view: &'a View<'a>) -> Vec<Finding<'a>> {
    Wording::new(view).findings()
}

/// The places and the remarks, then what `between` writes, and then the health.
pub fn write(
    view: &View<'_>,
    between: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let wording = Wording::new(view);
    if !wording.summary.places.is_empty() {
        writeln!(out, "{}:", wording.heading())?;
    } else if view.event.role == Role::Retained && !view.options.has_filters() {
        writeln!(out, "{}.", wording.heading())?;
    }
    for place in &wording.summary.places {
        let cost = wording.cost(place);
        writeln!(out, "  {cost}  {}", wording.place(place).text)?;
        if let Some(detail) = wording.detail(place) {
            writeln!(out, "  {:1$}      {detail}", "", cost.len())?;
        }
    }
    wording.remarks().try_for_each(|remark| writeln!(out, "{}", remark.text))?;
    between(out)?;
    write_health(&wording, out)
}

fn write_with_warnings(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    write(view, |_| Ok(()), out)?;
    view.profile.warnings().iter().try_for_each(|warning| writeln!(out, "warning: {}", printable(warning)))
}

fn write_markdown(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let wording = Wording::new(view);
    writeln!(out, "### {}\n", plain(&wording.heading()))?;
    for (place, number) in wording.summary.places.iter().zip(1..) {
        write!(out, "{number}. **{}** {}", wording.cost(place).trim(), code(&wording.place(place).text))?;
        wording.detail(place).iter().try_for_each(|detail| write!(out, "\\\n   {}", code(detail)))?;
        writeln!(out)?;
    }
    let mut health = Vec::new();
    write_health(&wording, &mut health)?;
    let remarks = wording.remarks().map(|remark| remark.text);
    let warnings = view.profile.warnings().iter().map(|warning| format!("Warning: {}", printable(warning)));
    let health = String::from_utf8_lossy(&health);
    let mut paragraphs = remarks.chain(health.lines().map(|line| line.trim().to_owned())).chain(warnings);
    paragraphs.try_for_each(|paragraph| writeln!(out, "\n{}", plain(&paragraph)))
}

/// Code with no name matters only where the summary had to show it.
fn write_health(wording: &Wording<'_>, out: &mut dyn Write) -> io::Result<()> {
    let callee = |place: &Place| place.callee.filter(|_| place.wait.is_none()).map(|(callee, _)| callee);
    let shown = wording.summary.places.iter().flat_map(|place| [Some(place.line.function), callee(place)]).flatten();
    let unnamed: Vec<_> =
        shown.filter_map(|function| module_of_unnamed(&wording.view.function(function).name)).collect();
    health::write_what_matters(wording.view.profile, &unnamed, out)
}
