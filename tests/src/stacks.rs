//! Folded stacks, and assertions about their shares.

use std::fmt;
use std::ops::RangeInclusive;

/// A share of fewer samples than this says little, and a share of none would pass any test.
const FEWEST_SAMPLES: u64 = 20;

/// One line of folded output.
#[derive(Clone, Debug)]
pub struct Stack {
    /// The first field.
    pub process: String,
    /// The other fields, root first.
    pub frames: Vec<String>,
    /// The value.
    pub count: u64,
}

impl Stack {
    #[track_caller]
    fn parse(line: &str) -> Self {
        let parsed = line.rsplit_once(' ').and_then(|(names, count)| {
            let mut names = names.split(';').map(str::to_owned);
            Some(Self { process: names.next()?, frames: names.collect(), count: count.parse().ok()? })
        });
        match parsed {
            Some(stack) if !stack.process.is_empty() && !stack.has("") => stack,
            _ => panic!("not a folded stack: {line:?}"),
        }
    }

    /// Whether a frame has exactly this name.
    pub fn has(&self, name: &str) -> bool {
        self.frames.iter().any(|frame| frame == name)
    }

    /// Whether a frame's name contains this text.
    pub fn mentions(&self, text: &str) -> bool {
        self.frames.iter().any(|frame| frame.contains(text))
    }

    /// Whether these frames appear one directly after the other.
    pub fn has_chain(&self, chain: &[&str]) -> bool {
        self.frames.windows(chain.len()).any(|run| run == chain)
    }

    /// Whether these frames appear in this order, with any others between them.
    pub fn has_in_order(&self, names: &[&str]) -> bool {
        let mut frames = self.frames.iter();
        names.iter().all(|name| frames.any(|frame| frame == name))
    }

    /// The frames below the kernel's.
    pub fn user_frames(&self) -> &[String] {
        let first_in_kernel = self.frames.iter().position(|frame| frame.ends_with("_[k]"));
        &self.frames[..first_in_kernel.unwrap_or(self.frames.len())]
    }

    /// Whether the sample landed in the kernel.
    pub fn is_in_kernel(&self) -> bool {
        self.user_frames().len() < self.frames.len()
    }

    /// The outermost frame, or `""`.
    pub fn root(&self) -> &str {
        self.frames.first().map_or("", String::as_str)
    }

    /// The innermost frame that is not the kernel's, or `""`.
    pub fn leaf(&self) -> &str {
        self.user_frames().last().map_or("", String::as_str)
    }

    /// Whether the walk is marked as not having reached the root.
    pub fn is_truncated(&self) -> bool {
        self.has("[truncated]")
    }
}

impl fmt::Display for Stack {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:6} {}", self.count, self.process)?;
        for run in self.frames.chunk_by(|left, right| left == right) {
            match run.len() {
                1 => write!(formatter, ";{}", run[0])?,
                repeats => write!(formatter, ";{} (x{repeats})", run[0])?,
            }
        }
        Ok(())
    }
}

/// A folded profile, or a part of one.
#[derive(Clone, Debug)]
pub struct Stacks {
    /// Heaviest first.
    stacks: Vec<Stack>,
    /// What `sampler` said while recording, which often explains a failure.
    log: String,
}

impl Stacks {
    /// Reads folded text, and rejects any malformed line.
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        assert!(text.is_empty() || text.ends_with('\n'), "cut off: {text:?}");
        let mut stacks: Vec<_> = text.lines().map(Stack::parse).collect();
        stacks.sort_by_key(|stack| std::cmp::Reverse(stack.count));
        Self { stacks, log: String::new() }
    }

    /// Adds what `sampler` said, which a failure then shows.
    #[must_use]
    pub fn with_log(mut self, log: &str) -> Self {
        log.clone_into(&mut self.log);
        self
    }

    /// The stacks, heaviest first.
    pub fn iter(&self) -> impl Iterator<Item = &Stack> {
        self.stacks.iter()
    }

    /// The number of samples.
    pub fn total(&self) -> u64 {
        self.count(|_| true)
    }

    /// The number of samples that match.
    pub fn count(&self, matches: impl Fn(&Stack) -> bool) -> u64 {
        let matching = self.iter().filter(|stack| matches(stack));
        matching.map(|stack| stack.count).sum()
    }

    /// The part of the profile that matches.
    #[must_use]
    pub fn filter(&self, matches: impl Fn(&Stack) -> bool) -> Self {
        Self { stacks: self.iter().filter(|s| matches(s)).cloned().collect(), log: self.log.clone() }
    }

    /// The part that matches, which must be large enough to judge.
    #[must_use]
    #[track_caller]
    pub fn select(&self, what: &str, matches: impl Fn(&Stack) -> bool) -> Self {
        self.assert_at_least(what, FEWEST_SAMPLES, &matches);
        self.filter(matches)
    }

    /// Requires that at least `samples` samples match.
    #[track_caller]
    pub fn assert_at_least(&self, what: &str, samples: u64, matches: impl Fn(&Stack) -> bool) {
        let count = self.count(&matches);
        if count < samples {
            let complaint = format!("{what}: {count} samples, expected {samples} or more");
            self.fail(&complaint, &matches);
        }
    }

    /// Requires that the matching samples make up a percentage within `percent`.
    #[track_caller]
    pub fn assert_share(&self, what: &str, percent: RangeInclusive<f64>, matches: impl Fn(&Stack) -> bool) {
        self.assert_at_least(&format!("the basis for {what:?}"), FEWEST_SAMPLES, |_| true);
        let (count, total) = (self.count(&matches), self.total());
        let share = 100.0 * count as f64 / total as f64;
        if !percent.contains(&share) {
            let complaint = format!("{what}: {share:.1}% ({count} of {total} samples), expected {percent:?}");
            self.fail(&complaint, &matches);
        }
    }

    /// Requires that at least 99% of the samples match.
    #[track_caller]
    pub fn assert_nearly_all(&self, what: &str, matches: impl Fn(&Stack) -> bool) {
        self.assert_share(what, 99.0..=100.0, matches);
    }

    /// Requires that every sample matches.
    #[track_caller]
    pub fn assert_all(&self, what: &str, matches: impl Fn(&Stack) -> bool) {
        self.assert_share(what, 100.0..=100.0, matches);
    }

    /// Requires that there are samples, and that none matches.
    #[track_caller]
    pub fn assert_none(&self, what: &str, matches: impl Fn(&Stack) -> bool) {
        self.assert_share(what, 0.0..=0.0, matches);
    }

    #[track_caller]
    fn fail(&self, complaint: &str, matches: &impl Fn(&Stack) -> bool) -> ! {
        panic!(
            "{complaint}\n--- matching\n{}--- not matching\n{}--- sampler's messages\n{:.4000}",
            self.filter(matches),
            self.filter(|stack| !matches(stack)),
            self.log
        );
    }
}

impl fmt::Display for Stacks {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        for stack in self.iter().take(SHOWN) {
            writeln!(formatter, "{:.700}", stack.to_string())?;
        }
        if self.stacks.len() > SHOWN {
            writeln!(formatter, "   ... and {} more", self.stacks.len() - SHOWN)?;
        }
        Ok(())
    }
}
