//! Says each warning once, though every window may bring it again with other figures.

use rustc_hash::FxHashSet;

use crate::ui::Messages;

/// Warnings name the targets' files, so there can be any number of distinct ones.
const MOST_REMEMBERED: usize = 1000;

pub struct Warnings {
    said: FxHashSet<String>,
    messages: Messages,
}

impl Warnings {
    pub fn new(messages: Messages) -> Self {
        Self { said: FxHashSet::default(), messages }
    }

    pub fn say_once(&mut self, warning: &str) {
        self.say_once_for(&without_figures(warning), warning);
    }

    pub fn say_once_for(&mut self, kind: &str, warning: &str) {
        if self.said.len() < MOST_REMEMBERED && self.said.insert(kind.to_owned()) {
            self.messages.warn(warning);
            if self.said.len() == MOST_REMEMBERED {
                self.messages.warn("no more warnings are shown; each window's file still holds its own");
            }
        }
    }
}

/// Digits within a word stay, since they tell one file or event from another.
fn without_figures(warning: &str) -> String {
    let is_figure = |word: &&str| !word.contains(char::is_alphabetic);
    warning.split(' ').filter(|word| !is_figure(word)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_do_not_make_a_warning_new_but_names_do() {
        assert_eq!(without_figures("12 lost, 40% (1.5 ms)"), without_figures("7 lost, 3% (20.0 ms)"));
        assert_ne!(without_figures("libz.so.1 is damaged"), without_figures("libz.so.2 is damaged"));
    }
}
