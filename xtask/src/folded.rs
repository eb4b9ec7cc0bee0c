//! Reading folded stacks back, to show or to judge a recording.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

/// One line of a folded file.
pub struct Stack {
    /// The process's name, then the frames from the root to the leaf.
    pub frames: Vec<String>,
    pub samples: u64,
}

impl Stack {
    /// Whether the stack has all of `names` in this order, with any frames between them.
    pub fn has_in_order(&self, names: &[&str]) -> bool {
        let mut frames = self.frames.iter();
        names.iter().all(|name| frames.any(|frame| frame == name))
    }
}

/// The stacks in the folded file at `path`.
pub fn read(path: &Path) -> Result<Vec<Stack>> {
    fs::read_to_string(path)
        .with_context(|| format!("cannot read {}", path.display()))?
        .lines()
        .map(|line| parse_line(line).with_context(|| format!("not a folded stack: {line}")))
        .collect()
}

fn parse_line(line: &str) -> Option<Stack> {
    let (frames, samples) = line.rsplit_once(' ')?;
    Some(Stack { frames: frames.split(';').map(String::from).collect(), samples: samples.parse().ok()? })
}

/// How many samples have a stack that `selects` accepts.
pub fn count(stacks: &[Stack], selects: impl Fn(&Stack) -> bool) -> u64 {
    let selected = stacks.iter().filter(|stack| selects(stack));
    selected.map(|stack| stack.samples).sum()
}

/// The percentage of samples with a stack that `selects` accepts; 0 if there are no samples.
pub fn percent(stacks: &[Stack], selects: impl Fn(&Stack) -> bool) -> f64 {
    100.0 * count(stacks, selects) as f64 / count(stacks, |_| true).max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_may_hold_spaces() {
        let stack = parse_line("python3;main (my app.py);deflate 42").unwrap();
        assert_eq!(stack.frames, ["python3", "main (my app.py)", "deflate"]);
        assert_eq!(stack.samples, 42);
    }

    #[test]
    fn order_allows_gaps_but_not_swaps_or_reuse() {
        let stack = parse_line("app;a;b;c 1").unwrap();
        assert!(stack.has_in_order(&["a", "c"]));
        assert!(!stack.has_in_order(&["c", "a"]));
        assert!(!stack.has_in_order(&["b", "b"]));
    }
}
