//! Pieces of messages. A target's names must not act in them as anything but text.

use std::borrow::Cow;

/// Replaces what would break a line, drive a terminal or reorder the text around it.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |character: char| {
        character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if text.contains(acts) { text.replace(acts, "?").into() } else { text.into() }
}

/// As much of a file's text as a message has room for.
pub fn excerpt(text: &str) -> Cow<'_, str> {
    const MOST_CHARACTERS: usize = 60;
    text.char_indices().nth(MOST_CHARACTERS).map_or(text.into(), |(end, _)| format!("{}...", &text[..end]).into())
}

/// Such as `1 run` or `2 runs`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `a`, `a and b`, `a, b and c`, or the first few and how many more there are.
pub fn listed(items: &[String]) -> String {
    const MOST_LISTED: usize = 5;
    match items {
        [] | [_] => items.concat(),
        [first @ .., last] if items.len() <= MOST_LISTED => format!("{} and {last}", first.join(", ")),
        _ => format!("{} and {} more", items[..MOST_LISTED - 1].join(", "), items.len() + 1 - MOST_LISTED),
    }
}
