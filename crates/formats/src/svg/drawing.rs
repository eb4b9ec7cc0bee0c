//! Draws a laid-out flame graph. The picture is complete without its script, which adds the controls.

use std::fmt;
use std::io::{self, Write};
use std::ops::Range;

use super::layout::{Block, Layout};
use super::palette::Fill;
use crate::display_names::clipped;
use crate::text::{counted, printable};

const STYLE: &str = include_str!("flame.css");
const SCRIPT: &str = concat!("\"use strict\";\n", include_str!("../search.js"), include_str!("flame.js"));

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 20.0;
const INNER_WIDTH: f64 = WIDTH - 2.0 * MARGIN;
const HEADER_HEIGHT: usize = 96;
const FOOTER_HEIGHT: usize = 40;
const ROW_HEIGHT: usize = 18;
/// The picture opens with no more rows than fit a laptop's screen.
const MOST_OPENING_ROWS: usize = 36;
/// Names are in a font of fixed width, so that what fits is known without measuring.
const COLUMN_WIDTH: f64 = 6.65;
const PADDING: f64 = 4.0;
/// Of the other text, on the safe side of the usual fonts.
const LETTER_WIDTH: f64 = 6.6;
const TEXT_COLUMNS: usize = (INNER_WIDTH / LETTER_WIDTH) as usize;

/// All that is around the blocks.
pub struct Page {
    pub title: String,
    pub facts: String,
    pub remark: Option<String>,
    pub is_remark_a_warning: bool,
    /// Further sentences, each with its class in the style sheet.
    pub notes: Vec<(&'static str, String)>,
    pub legend: Vec<(Fill, String)>,
    pub cut: Cut,
}

/// Where the graph ends until a zoom: at the first row, beyond the fewest, that fills less than a share of it.
#[derive(Clone, Copy)]
pub struct Cut {
    pub fewest_rows: usize,
    pub thin_share: f64,
    /// A row that must be among those that the picture opens with.
    pub key_row: Option<usize>,
}

impl Default for Cut {
    fn default() -> Self {
        Self { fewest_rows: 20, thin_share: 0.015, key_row: None }
    }
}

pub struct Look<'a> {
    pub name: &'a str,
    /// Drawn before the name, but no part of it for a search.
    pub sign: &'static str,
    pub fill: Fill,
    /// The tooltip's line below the name.
    pub details: String,
    /// The module's name and the source file's path, each perhaps empty, for the tooltip and the search.
    pub origin: [&'a str; 2],
}

pub fn draw<'a>(
    page: &Page,
    layout: &Layout,
    look: impl Fn(&Block) -> Look<'a>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let whole = layout.blocks.first().map_or(0, |root| root.width);
    let Cut { fewest_rows, thin_share, .. } = page.cut;
    let worth_showing = rows_worth_showing(layout, whole, page.cut);
    let rows = opening_rows(layout, whole, page.cut, worth_showing);
    let notes = note_lines(page);
    let header_height = notes.last().map_or(0, |&(_, y, _)| y + 22).max(HEADER_HEIGHT);
    let floor = header_height + rows.len() * ROW_HEIGHT;
    let height = floor + FOOTER_HEIGHT;
    writeln!(
        out,
        r##"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" aria-label="Flame graph of {}">
<style>{STYLE}</style>
<rect id="paper" x="0.5" y="0.5" width="{}" height="{}" rx="8" fill="#fff" stroke="#d8dce3"/>"##,
        Xml(&page.title),
        WIDTH - 1.0,
        height - 1,
    )?;
    draw_header(page, out)?;
    for (class, y, text) in &notes {
        writeln!(out, r#"<text class="note {class}" x="{MARGIN}" y="{y}">{}</text>"#, Xml(text))?;
    }
    // From here on, y is 0 at the foot of the graph, so that the script can add rows at its top.
    writeln!(out, r#"<g id="body" transform="translate(0 {floor})">"#)?;
    let is_cut = layout.blocks.iter().any(|block| block.depth >= worth_showing);
    draw_footer(page, layout, is_cut, out)?;
    let left_out = match (rows.start, worth_showing - rows.end) {
        (0, 0) => String::new(),
        (0, above) => format!("{} above not shown.", counted(above as u64, "row")),
        (below, 0) => format!("{} below not shown.", counted(below as u64, "row")),
        (below, above) => format!("{} below and {above} above not shown.", counted(below as u64, "row")),
    };
    let (right, y) = (WIDTH - MARGIN, -((rows.len() * ROW_HEIGHT) as f64) - 6.0);
    writeln!(out, r#"<text id="cut" class="quiet" x="{right}" y="{y}" text-anchor="end">{left_out}</text>"#)?;
    let (first, lift) = (rows.start, rows.start * ROW_HEIGHT);
    let is_partial = layout.lacks_narrow || layout.lacks_deep;
    writeln!(
        out,
        r#"<g id="frames" transform="translate(0 {lift})" data-first="{first}" data-left="{MARGIN}" data-width="{INNER_WIDTH}" data-column="{COLUMN_WIDTH}" data-padding="{PADDING}" data-partial="{is_partial}" data-header="{header_height}" data-footer="{FOOTER_HEIGHT}" data-row="{ROW_HEIGHT}" data-fewest="{fewest_rows}" data-thin="{thin_share}">"#
    )?;
    for block in layout.blocks.iter().filter(|_| whole > 0) {
        draw_block(block, &look(block), INNER_WIDTH / whole as f64, rows.contains(&block.depth), out)?;
    }
    writeln!(out, "</g>")?;
    if whole == 0 {
        writeln!(out, r#"<text class="quiet" x="{}" y="0" text-anchor="middle">No samples</text>"#, WIDTH / 2.0)?;
    }
    writeln!(out, "</g>\n<script><![CDATA[\n{SCRIPT}]]></script>\n</svg>")
}

/// One thin tower would otherwise put a screen of blank paper above the graph. The script has its
/// twin, so a zoom brings the tower's top back.
fn rows_worth_showing(layout: &Layout, whole: u64, cut: Cut) -> usize {
    let mut filled = vec![0.0; layout.blocks.iter().map(|block| block.depth + 1).max().unwrap_or(1)];
    layout.blocks.iter().for_each(|block| filled[block.depth] += block.width as f64);
    let is_shown = |&(row, &width): &(usize, &f64)| row < cut.fewest_rows || width >= cut.thin_share * whole as f64;
    filled.iter().enumerate().take_while(is_shown).count()
}

/// If they are too many, the rows at the root that nearly all stacks share go first, and then those at the top.
fn opening_rows(layout: &Layout, whole: u64, cut: Cut, worth_showing: usize) -> Range<usize> {
    const CONTEXT_ROWS: usize = 3;
    let shared = layout.blocks.iter().filter(|block| block.width as f64 >= 0.9 * whole as f64);
    let past_trunk = shared
        .map(|block| block.depth.saturating_sub(CONTEXT_ROWS))
        .max()
        .filter(|&rows| rows > CONTEXT_ROWS)
        .unwrap_or(0);
    let first = cut.key_row.map_or(past_trunk, |row| {
        past_trunk.clamp((row + CONTEXT_ROWS).saturating_sub(MOST_OPENING_ROWS), row.saturating_sub(CONTEXT_ROWS))
    });
    let first = first.min(worth_showing.saturating_sub(MOST_OPENING_ROWS));
    first..worth_showing.min(first + MOST_OPENING_ROWS)
}

/// Each line's class, y and text.
fn note_lines(page: &Page) -> Vec<(&'static str, usize, String)> {
    let lines = page.notes.iter().flat_map(|(class, text)| wrap(text).into_iter().map(|line| (*class, line)));
    let places = (if page.remark.is_some() { 92 } else { 74 }..).step_by(ROW_HEIGHT);
    lines.zip(places).map(|((class, line), y)| (class, y, line)).collect()
}

/// At most two lines.
fn wrap(text: &str) -> Vec<String> {
    let first = fit(text, TEXT_COLUMNS);
    match first.rfind(' ').filter(|_| first != text) {
        Some(space) => vec![text[..space].to_owned(), fit(&text[space + 1..], TEXT_COLUMNS)],
        None => vec![first],
    }
}

fn draw_header(page: &Page, out: &mut dyn Write) -> io::Result<()> {
    let remark_class = if page.is_remark_a_warning { "warning" } else { "quiet" };
    // The title leaves room for the search box.
    let lines = [
        ("title", "strong", 34, Some(&page.title), 68),
        ("facts", "quiet", 56, Some(&page.facts), TEXT_COLUMNS),
        ("remark", remark_class, 74, page.remark.as_ref(), TEXT_COLUMNS),
    ];
    for (id, class, y, text, columns) in lines {
        let Some(text) = text else { continue };
        let shown = fit(text, columns);
        writeln!(out, r#"<text id="{id}" class="{class}" x="{MARGIN}" y="{y}">{}</text>"#, Xml(&shown))?;
    }
    Ok(())
}

fn draw_footer(page: &Page, layout: &Layout, is_cut: bool, out: &mut dyn Write) -> io::Result<()> {
    let (mut x, y) = (MARGIN, 25);
    // Outside the legend, which the script hides at times.
    page.legend.iter().try_for_each(|(fill, _)| out.write_all(fill.definition().as_bytes()))?;
    writeln!(out, r#"<g id="legend">"#)?;
    for (fill, text) in &page.legend {
        write!(out, r#"<rect x="{x:.0}" y="{}" width="11" height="11" rx="2" fill="{fill}"/>"#, y - 10)?;
        writeln!(out, r#"<text class="quiet" x="{:.0}" y="{y}">{}</text>"#, x + 16.0, Xml(text))?;
        x += 36.0 + LETTER_WIDTH * text.chars().count() as f64;
    }
    let lacking = match (layout.lacks_narrow || is_cut, layout.lacks_deep) {
        (false, false) => "",
        (true, false) => "The narrowest frames are left out",
        (false, true) => "The deepest frames are left out",
        (true, true) => "The narrowest and the deepest frames are left out",
    };
    writeln!(out, r#"<text class="quiet" x="{}" y="{y}" text-anchor="end">{lacking}</text></g>"#, WIDTH - MARGIN)?;
    writeln!(out, r#"<text id="status" x="{MARGIN}" y="{y}"/>"#)
}

fn draw_block(block: &Block, look: &Look<'_>, scale: f64, is_shown: bool, out: &mut dyn Write) -> io::Result<()> {
    let (x, width) = (MARGIN + block.start as f64 * scale, block.width as f64 * scale);
    let y = -(((block.depth + 1) * ROW_HEIGHT) as f64);
    let class = if is_shown { "" } else { r#" class="hidden""# };
    let sign = if look.sign.is_empty() { String::new() } else { format!(r#" data-sign="{}""#, Xml(look.sign)) };
    let origin = match look.origin.map(clipped) {
        [module, file] if module.is_empty() && file.is_empty() => String::new(),
        [module, file] => format!("&#10;{}&#10;{}", Xml(&module), Xml(&file)),
    };
    write!(
        out,
        r#"<g{class}{sign} data-at="{} {} {}"><title>{}&#10;{}{origin}</title><rect x="{x:.2}" y="{y}" width="{:.2}" height="{}" rx="2" fill="{}"/>"#,
        block.depth,
        block.start,
        block.width,
        Xml(look.name),
        Xml(&look.details),
        // A hairline parts neighbours.
        width - (width / 4.0).min(0.75),
        ROW_HEIGHT - 1,
        look.fill,
    )?;
    let name = fit(&[look.sign, look.name].concat(), ((width - 2.0 * PADDING) / COLUMN_WIDTH) as usize);
    if !name.is_empty() {
        write!(out, r#"<text x="{:.1}" y="{}">{}</text>"#, x + PADDING, y + 12.5, Xml(&name))?;
    }
    writeln!(out, "</g>")
}

/// As much of the text as fits, or nothing where that would be too little to read. The script has its twin.
fn fit(text: &str, columns: usize) -> String {
    let ends = text.chars().scan(0, |used, letter| {
        *used += if letter >= '\u{2e80}' { 2 } else { 1 };
        Some((letter, *used))
    });
    if ends.clone().all(|(_, used)| used <= columns) {
        return text.to_owned();
    }
    if columns < 4 {
        return String::new();
    }
    ends.take_while(|&(_, used)| used < columns).map(|(letter, _)| letter).chain(['…']).collect()
}

/// Text, for an element or for an attribute in double quotes.
struct Xml<'a>(&'a str);

impl fmt::Display for Xml<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        printable(self.0).chars().try_for_each(|letter| match letter {
            '<' => formatter.write_str("&lt;"),
            '>' => formatter.write_str("&gt;"),
            '&' => formatter.write_str("&amp;"),
            '"' => formatter.write_str("&quot;"),
            // XML has no way to write these two.
            '\u{fffe}' | '\u{ffff}' => formatter.write_str("?"),
            _ => fmt::Write::write_char(formatter, letter),
        })
    }
}
