//! Stretches of time that are entered and left, in bounded memory.

/// Beyond this, stretches are joined across the shortest gaps.
const MOST: usize = 1 << 21;

#[derive(Clone, Default)]
pub struct Intervals {
    /// In order and apart: the start, the end, and the length of all up to that end.
    closed: Vec<(u64, u64, u64)>,
    depth: u64,
    open_since: u64,
    /// Gaps up to this long count as inside.
    pub joined_gap_ns: u64,
}

impl Intervals {
    pub fn enter(&mut self, time_ns: u64) {
        if self.depth == 0 {
            self.open_since = time_ns;
        }
        self.depth += 1;
    }

    pub fn leave(&mut self, time_ns: u64) {
        if self.depth == 1 {
            self.push(self.open_since, time_ns);
        }
        self.depth = self.depth.saturating_sub(1);
        while self.closed.len() > MOST {
            self.joined_gap_ns = self.joined_gap_ns.saturating_mul(2).max(100);
            std::mem::take(&mut self.closed).into_iter().for_each(|(start, end, _)| self.push(start, end));
        }
    }

    pub fn close(&mut self, time_ns: u64) {
        self.depth = self.depth.min(1);
        self.leave(time_ns);
    }

    fn push(&mut self, start: u64, end: u64) {
        match self.closed.last_mut() {
            _ if end <= start => {}
            Some(last) if start <= last.1.saturating_add(self.joined_gap_ns) => {
                *last = (last.0, last.1.max(end), last.2 + end.saturating_sub(last.1));
            }
            last => {
                let before = last.map_or(0, |last| last.2);
                self.closed.push((start, end, before + (end - start)));
            }
        }
    }

    /// The first start and the last end.
    pub fn extent(&self) -> Option<(u64, u64)> {
        Some((self.closed.first()?.0, self.closed.last()?.1))
    }

    pub fn edges(&self) -> impl Iterator<Item = u64> {
        self.closed.iter().flat_map(|&(start, end, _)| [start, end])
    }

    /// The first moment inside, from `time_ns` on.
    pub fn next_inside(&self, time_ns: u64) -> Option<u64> {
        self.closed.get(self.closed.partition_point(|closed| closed.1 <= time_ns)).map(|next| next.0.max(time_ns))
    }

    pub fn contains(&self, time_ns: u64) -> bool {
        self.next_inside(time_ns) == Some(time_ns)
    }

    pub fn overlap(&self, start: u64, end: u64) -> u64 {
        let up_to = |time: u64| {
            let begun = &self.closed[..self.closed.partition_point(|closed| closed.0 < time)];
            begun.last().map_or(0, |&(_, end, length)| length - end.saturating_sub(time))
        };
        up_to(end).saturating_sub(up_to(start))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_stretches_count_once() {
        let mut intervals = Intervals::default();
        intervals.leave(5);
        [10, 12].into_iter().for_each(|time| intervals.enter(time));
        [15, 20].into_iter().for_each(|time| intervals.leave(time));
        [30, 31].into_iter().for_each(|time| intervals.enter(time));
        intervals.close(40);
        assert_eq!(intervals.edges().collect::<Vec<_>>(), [10, 20, 30, 40]);
        assert_eq!([9, 10, 19, 20].map(|time| intervals.contains(time)), [false, true, true, false]);
        assert_eq!([(0, 99), (15, 35), (21, 29)].map(|(start, end)| intervals.overlap(start, end)), [20, 10, 0]);
    }

    #[test]
    fn the_shortest_gaps_are_joined_first() {
        let mut intervals = Intervals::default();
        for index in 0..=MOST as u64 {
            let start = index * 100 + index / 2 * 1000;
            intervals.enter(start);
            intervals.leave(start + 10);
        }
        assert!(intervals.closed.len() < MOST && intervals.contains(50) && !intervals.contains(500));
    }
}
