//! Finds what a runtime had at an address at a given time, from entries that stream past.
//!
//! Memory follows the questions asked and not the entries, of which there may be many millions.

use std::ops::Range;
use std::rc::Rc;

use crate::FileAddress;

/// No function is this large, and each address that an entry covers costs time.
const MAX_FUNCTION_BYTES: u64 = 1 << 24;

/// An entry's time and name. Code that has moved away leaves an entry with no name.
type Occupant = (u64, Option<Rc<str>>);

pub struct History<'a> {
    /// Addresses and times, in order.
    questions: &'a [(FileAddress, u64)],
    /// For each question, the last entry after the previous question about its address, up to its own time.
    latest: Vec<Option<Occupant>>,
    /// For each address: its questions, and its first name.
    addresses: Vec<(u64, Range<usize>, Option<Occupant>)>,
}

impl<'a> History<'a> {
    pub fn new(questions: &'a [(FileAddress, u64)]) -> Self {
        let mut end = 0;
        let addresses = questions.chunk_by(|left, right| left.0 == right.0).map(|run| {
            end += run.len();
            (run[0].0.0, end - run.len()..end, None)
        });
        Self { questions, latest: vec![None; questions.len()], addresses: addresses.collect() }
    }

    /// Of two entries with one time, the one that is added later wins.
    pub fn add(&mut self, start: u64, size: u64, time_ns: u64, name: Option<Rc<str>>) {
        let end = start.saturating_add(if size <= MAX_FUNCTION_BYTES { size } else { 0 });
        let first = self.addresses.partition_point(|(address, ..)| *address < start);
        for (_, questions, earliest) in self.addresses[first..].iter_mut().take_while(|(address, ..)| *address < end) {
            if name.is_some() && earliest.as_ref().is_none_or(|(known_ns, _)| time_ns <= *known_ns) {
                *earliest = Some((time_ns, name.clone()));
            }
            let next = self.questions[questions.clone()].partition_point(|&(_, asked_ns)| asked_ns < time_ns);
            if let Some(latest) = self.latest[questions.clone()].get_mut(next)
                && latest.as_ref().is_none_or(|(known_ns, _)| time_ns >= *known_ns)
            {
                *latest = Some((time_ns, name.clone()));
            }
        }
    }

    /// A name for each question. Before its first entry an address has that entry's name, because a
    /// runtime may report code long after it began to run.
    pub fn answers(self) -> Vec<Option<Rc<str>>> {
        let mut answers = Vec::new();
        for (_, questions, earliest) in &self.addresses {
            let mut current = earliest.as_ref();
            for latest in &self.latest[questions.clone()] {
                current = latest.as_ref().or(current);
                answers.push(current.and_then(|(_, name)| name.clone()));
            }
        }
        answers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_the_name_that_it_had_at_the_time() {
        let questions =
            [(8, 5), (8, 15), (8, 20), (8, 25), (8, 35), (16, 15)].map(|(at, time)| (FileAddress(at), time));
        let mut history = History::new(&questions);
        for (time_ns, name) in [(20, Some("second")), (10, Some("first")), (30, None), (40, Some("too late"))] {
            history.add(0, 16, time_ns, name.map(Rc::from));
        }
        let answers = history.answers();
        let answers: Vec<_> = answers.iter().map(Option::as_deref).collect();
        assert_eq!(answers, [Some("first"), Some("first"), Some("second"), Some("second"), None, None]);
    }
}
