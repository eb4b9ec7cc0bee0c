//! Picking the Python frames out of a stack.

use sampler_tests::{Stack, Stacks};

/// The Python side of a [`Stack`]. All lists are root first.
pub trait PythonStack {
    /// Each Python frame's function and location: its file, or `file:line`.
    fn python_frames(&self) -> Vec<(&str, &str)>;

    /// The Python functions.
    fn calls(&self) -> Vec<&str> {
        let frames = self.python_frames().into_iter();
        frames.map(|(function, _)| function).collect()
    }

    /// Whether this Python function is anywhere in the stack.
    fn is_below(&self, function: &str) -> bool {
        self.calls().contains(&function)
    }
}

impl PythonStack for Stack {
    fn python_frames(&self) -> Vec<(&str, &str)> {
        let frames = self.frames.iter();
        frames
            .filter_map(|frame| frame.strip_suffix(')')?.split_once(" ("))
            .filter(|(_, location)| is_python_location(location))
            .collect()
    }
}

/// Native frames have a location only with `--lines`, and then it is in no Python file.
fn is_python_location(location: &str) -> bool {
    location.rsplit_once(':').is_none_or(|(file, _)| file.ends_with(".py") || file.starts_with('<'))
}

/// Requires that nearly all stacks reach the entry point of a process or a thread.
#[track_caller]
pub fn assert_complete(stacks: &Stacks) {
    stacks.assert_nearly_all("complete", |stack| !stack.is_truncated());
}

/// Requires that `percent` of the samples, give or take 5 points, end in exactly these calls.
#[track_caller]
pub fn assert_share_ending(stacks: &Stacks, percent: f64, calls: &[&str]) {
    stacks.assert_share(&calls.join(";"), percent - 5.0..=percent + 5.0, |stack| stack.calls().ends_with(calls));
}
