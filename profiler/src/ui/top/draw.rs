//! Draws the live table.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Cell, Paragraph, Row, Table};
use sampler_formats::text::printable;
use sampler_profile::totals::percent;
use sampler_profile::{Choice, Language, Profile, Split};

use super::state::{Order, State};

const KEYS: [(&str, &str); 8] = [
    ("q", "quit"),
    ("s", "sort"),
    ("/", "filter"),
    ("c", "callers"),
    ("p", "pause"),
    ("w", "save"),
    ("f", "frames"),
    ("e", "event"),
];
const BAR_CELLS: usize = 8;

pub fn draw(frame: &mut Frame<'_>, state: &mut State) {
    let callers_height = if state.callers.is_some() { frame.area().height / 3 } else { 0 };
    let heights =
        [Constraint::Length(3), Constraint::Fill(1), Constraint::Length(callers_height), Constraint::Length(1)];
    let [head, body, callers, foot] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(Paragraph::new(heading(state)), head);
    draw_table(frame, body, state);
    draw_callers(frame, callers, state);
    frame.render_widget(footer(state), foot);
}

fn heading(state: &State) -> Vec<Line<'static>> {
    let Some(Profile { run, health: Some(health), events, .. }) = state.profile.as_ref().map(Split::whole) else {
        return vec!["sampler top".bold().into(), "Waiting for the first samples".dim().into()];
    };
    let event = state.options.show.as_deref().unwrap_or(&events[0].name);
    let frames = state.options.frames.name();
    let mut title = Line::from(vec![
        "sampler top  ".bold(),
        printable(&format!("{}  {event}, {frames} frames  ", run.target)).into_owned().into(),
    ]);
    let marks = [(state.is_paused, " paused "), (state.has_ended, " the target has ended ")];
    title.extend(marks.into_iter().filter(|mark| mark.0).map(|mark| mark.1.reversed()));
    let account = format!(
        "{} samples in {:.0} s: {:.1}% complete, {} truncated, {} lost; {:.0}% of a CPU",
        health.taken,
        run.sampled_seconds(),
        percent(health.complete, health.taken),
        health.truncated,
        health.lost,
        100.0 * run.cpu_seconds / run.sampled_seconds(),
    );
    let warning = health.warnings.first().map(|warning| printable(warning).into_owned()).unwrap_or_default();
    vec![title, account.dim().into(), warning.yellow().into()]
}

fn bar(percent: f64) -> String {
    let eighths = (percent / 100.0 * 8.0 * BAR_CELLS as f64).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

fn draw_table(frame: &mut Frame<'_>, area: Rect, state: &mut State) {
    let number = |text: String| Cell::from(Line::from(text).right_aligned());
    let titles = [(Order::Own, "self %"), (Order::Total, "total %"), (Order::Recent, "recent %")];
    let titles = titles.map(|(order, title)| number(format!("{}{title}", if order == state.order { "▼" } else { "" })));
    let last_needed = state.cursor.selected().unwrap_or(0).max(state.cursor.offset()) + usize::from(area.height);
    let rows = state.rows().take(last_needed).map(|row| {
        let colour = match row.language() {
            Language::Python => Color::Blue,
            Language::Native => Color::Yellow,
            Language::Kernel => Color::Green,
            Language::Label => Color::Gray,
        };
        let shares = [row.own_percent, row.total_percent, row.recent_percent];
        let sorted_by = shares[state.order as usize];
        let rest =
            [bar(sorted_by).fg(colour), Span::raw(row.display_name.clone()), row.module.clone().dim()].map(Cell::from);
        Row::new(shares.map(|share| number(format!("{share:.1}"))).into_iter().chain(rest))
    });
    let widths = [7, 8, 9, BAR_CELLS as u16]
        .map(Constraint::Length)
        .into_iter()
        .chain([Constraint::Fill(3), Constraint::Fill(1)]);
    let header = Row::new(titles.into_iter().chain(["", "function", "module"].map(Cell::from))).bold();
    let table = Table::new(rows, widths).header(header).row_highlight_style(Style::new().reversed());
    frame.render_stateful_widget(table, area, &mut state.cursor);
}

fn draw_callers(frame: &mut Frame<'_>, area: Rect, state: &State) {
    let (Some(callers), Some(row)) = (&state.callers, state.selected()) else { return };
    let lines =
        callers.iter().take(area.height.into()).map(|(label, share)| Line::from(format!("{share:>7.1}  {label}")));
    let block = Block::new().borders(Borders::TOP).title(format!(" callers of {} ", row.display_name));
    frame.render_widget(Paragraph::new(lines.collect::<Vec<_>>()).block(block), area);
}

fn footer(state: &State) -> Line<'static> {
    let filter = printable(&state.filter);
    if state.is_typing {
        return format!("filter: {filter}▏  Enter keeps it, Esc clears it").into();
    }
    if !state.message.is_empty() {
        return printable(&state.message).into_owned().bold().into();
    }
    let mut line: Line<'_> =
        KEYS.into_iter().flat_map(|(key, action)| [key.bold(), format!(" {action}  ").dim()]).collect();
    line.extend((!filter.is_empty()).then(|| format!("filter: {filter}").into()));
    line
}
