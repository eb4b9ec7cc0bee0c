//! Keeps a target's names from acting as Markdown.

/// In a code span, a name can be no link, mention or markup. Inside a table only `|` still acts.
pub fn code(text: &str) -> String {
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    if longest_run == 0 { format!("`{text}`") } else { format!("{fence} {text} {fence}") }
}

/// For a sentence that may hold a name.
pub fn plain(text: &str) -> String {
    let escape = |character: char| match character {
        // A backslash does not stop a mention, a reference to an issue, or a bare link.
        '@' | '#' | '/' => format!("{character}\u{200b}"),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '|' | '~' | '$' => format!("\\{character}"),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}
