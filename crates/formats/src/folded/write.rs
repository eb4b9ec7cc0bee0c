//! Writes one line for each distinct stack, in order.

use std::io::{self, Write};

use sampler_profile::view::View;

use super::KERNEL_FOLLOWS;
use crate::rows::Rows;
use crate::text::printable;

pub fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let Rows { display_names, rows } = Rows::new(view, escape);
    let mut line = String::new();
    for (row, value) in rows {
        line.clear();
        row.iter().for_each(|&display_name| line.extend([&display_names[display_name as usize], ";"]));
        line.pop();
        writeln!(out, "{line} {value}")?;
    }
    Ok(())
}

pub fn escape(name: &str) -> String {
    let mut name = printable(name).trim().replace(';', ":");
    // Readers would take `worker 2 57` for a comparison of two counts, and `# x` for a comment.
    if let Some((before, last)) = name.rsplit_once(char::is_whitespace)
        && last.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    {
        name = format!("{before}_{last}");
    }
    if name.is_empty() || name.starts_with(['#', '\u{feff}']) || name == KERNEL_FOLLOWS {
        name.insert(0, '_');
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_changes_the_shape_of_a_line() {
        for (name, escaped) in [
            ("a;b\nc", "a:b?c"),
            ("worker 2 ", "worker_2"),
            ("v 1.5", "v_1.5"),
            ("", "_"),
            ("# x", "_# x"),
            ("f (a.py:3)", "f (a.py:3)"),
        ] {
            assert_eq!(escape(name), escaped);
        }
    }
}
