//! The flame graph as one SVG file.
//!
//! [`layout`] places blocks by their widths, and [`drawing`] draws them. Neither knows of profiles:
//! this file says what the widths, colours and words of a single profile are, and [`comparison`]
//! those of two sides.

mod comparison;
mod drawing;
mod layout;
mod palette;

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use sampler_profile::totals::percent;
use sampler_profile::view::View;

pub(super) use self::comparison::write_comparison;
use self::drawing::{Cut, Look, Page};
use self::layout::{Block, Path, lay_out};
use super::caption;
use super::display_names::{DisplayNames, FrameNames, Kind, TRUNCATED};
use crate::Format;

impl Format {
    pub const SVG: Self = Self {
        options: &["show", "lines", "addresses", "threads", "by", "tag"],
        shows_stacks: true,
        ..Self::new("svg", "A flame graph, as a picture", &[".svg"], write)
    };
}

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut display_names = DisplayNames::default();
    let mut frame_names = FrameNames::new(view);
    let (all_names, lengths) = name_stacks(view, &mut frame_names, &mut display_names);
    let origin = |function| (view.module_display_name(function), view.function(function).file.as_str());
    let origins: FxHashMap<_, _> = frame_names.functions().map(|(name, function)| (name, origin(function))).collect();
    let mut rest = all_names.as_slice();
    let path = |(length, &width)| {
        let display_names: &[u32] = rest.split_off(..length).unwrap_or_default();
        Path { display_names, width }
    };
    let mut paths: Vec<_> = lengths.into_iter().zip(view.stacks.values()).map(path).collect();
    let layout = lay_out(&mut paths, &display_names.ranks());

    let (health, whole) = (view.profile.health.as_ref(), view.total());
    let is_estimate = view.profile.call_graph.is_some();
    let page = Page {
        title: caption::subject(view.profile),
        facts: caption::facts(view),
        remark: if is_estimate { Some(caption::ESTIMATE.to_owned()) } else { caption::health(view.profile) },
        is_remark_a_warning: is_estimate || health.is_some_and(|health| !health.warnings.is_empty()),
        notes: Vec::new(),
        cut: Cut::default(),
        legend: legend(&paths, &display_names, whole),
    };
    let share = |value| format!("{} ({:.2}%)", caption::amount(view, value), percent(value, whole));
    let look = |block: &Block| {
        let ending_here = paths[block.paths.clone()].iter().take_while(|path| path.display_names.len() == block.depth);
        let own = ending_here.fold(0u64, |sum, path| sum.saturating_add(path.width));
        let origin = block.display_name.and_then(|display_name| origins.get(&display_name));
        let display_name = block.display_name.map(|display_name| display_names.get(display_name));
        Look {
            name: display_name.map_or("all", |display_name| &display_name.text),
            sign: "",
            origin: origin.map_or([""; 2], |(module, file)| [module, file]),
            fill: display_name.map_or(palette::of_kind(Kind::Group), palette::of_name).into(),
            details: share(block.width) + &if own > 0 { format!(", self {}", share(own)) } else { String::new() },
        }
    };
    drawing::draw(&page, &layout, look, out)
}

/// The names of all the view's stacks, one stack after the other, and how many each has.
fn name_stacks(
    view: &View<'_>,
    frame_names: &mut FrameNames<'_>,
    display_names: &mut DisplayNames,
) -> (Vec<u32>, Vec<usize>) {
    let mut heads = FxHashMap::default();
    let mut all = Vec::with_capacity(view.stacks.keys().map(|stack| stack.frames.len() + 3).sum());
    let lengths = view.stacks.keys().map(|stack| {
        let before = all.len();
        let head = [
            Some((stack.process, Kind::Group)).filter(|_| !stack.process.is_empty()),
            stack.thread.map(|thread| (thread, Kind::Group)),
        ];
        for (text, kind) in head.into_iter().flatten() {
            all.push(*heads.entry((text, kind)).or_insert_with(|| display_names.add(text, kind)));
        }
        all.extend(stack.frames.iter().map(|&frame| frame_names.index_of(frame, display_names)));
        if stack.truncated {
            let index = all.len() - stack.frames.len() + view.label_frames(&stack.frames);
            all.insert(index, display_names.add(TRUNCATED, Kind::Unknown));
        }
        all.len() - before
    });
    let lengths = lengths.collect();
    (all, lengths)
}

/// The kinds that occur, each with the share of the stacks that end in it.
fn legend(paths: &[Path<'_>], display_names: &DisplayNames, whole: u64) -> Vec<(palette::Fill, String)> {
    let mut own: FxHashMap<Kind, u64> = display_names.iter().map(|display_name| (display_name.kind, 0)).collect();
    for path in paths {
        if let Some(&leaf) = path.display_names.last() {
            own.entry(display_names.get(leaf).kind).and_modify(|sum| *sum = sum.saturating_add(path.width));
        }
    }
    let entry = |(kind, name)| {
        Some((palette::of_kind(kind).into(), format!("{name} {:.0}%", percent(*own.get(&kind)?, whole))))
    };
    let grey = if display_names.iter().any(|display_name| display_name.text == TRUNCATED) {
        "unnamed or truncated"
    } else {
        "unnamed"
    };
    let names = [(Kind::Python, "Python"), (Kind::Native, "native"), (Kind::Kernel, "kernel"), (Kind::Unknown, grey)];
    names.into_iter().filter_map(entry).collect()
}
