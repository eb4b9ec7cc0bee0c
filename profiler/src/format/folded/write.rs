//! Writes one line for each distinct stack, in order.

use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::{KERNEL_FOLLOWS, TRUNCATED};
use crate::format::text::printable;
use crate::intern::Interner;
use crate::profile::view::View;

pub fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    // Different functions can share a label, and then their stacks share a line.
    let mut labels = Interner::default();
    let mut by_frame = FxHashMap::default();
    let mut lines: Vec<(Vec<u32>, u64)> = Vec::new();
    for (stack, &value) in &view.stacks {
        let mut label = |text: &str| labels.insert_full(escape(text)).0 as u32;
        let head =
            [Some(stack.process).filter(|name| !name.is_empty()), stack.thread, stack.truncated.then_some(TRUNCATED)];
        let mut line: Vec<u32> = head.into_iter().flatten().map(&mut label).collect();
        line.extend(
            stack.frames.iter().map(|&frame| *by_frame.entry(frame).or_insert_with(|| label(&view.label(frame)))),
        );
        lines.push((line, value));
    }
    lines.sort_by(|(left, _), (right, _)| match left.iter().zip(right).find(|(left, right)| left != right) {
        Some((&left, &right)) => labels[left as usize].cmp(&labels[right as usize]),
        None => left.len().cmp(&right.len()),
    });
    for equal in lines.chunk_by(|left, right| left.0 == right.0) {
        for (index, &label) in equal[0].0.iter().enumerate() {
            out.write_all(&b";"[..index.min(1)])?;
            out.write_all(labels[label as usize].as_bytes())?;
        }
        writeln!(out, " {}", equal.iter().map(|line| line.1).sum::<u64>())?;
    }
    Ok(())
}

fn escape(name: &str) -> String {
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
