//! Stretches of time that are entered and left, in bounded memory.

/// Beyond this, past stretches are joined across the shortest gaps.
const MOST: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Intervals {
    /// In order and apart: the start, the end, and the length of all up to that end.
    closed: Vec<(u64, u64, u64)>,
    depth: u64,
    open_since: u64,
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
            self.push(self.open_since, time_ns, 0);
        }
        self.depth = self.depth.saturating_sub(1);
    }

    /// Bounds the memory. Answers about times from `time_ns` on stay exact.
    pub fn coarsen_before(&mut self, time_ns: u64) {
        let mut gap_ns = 100;
        while self.closed.partition_point(|closed| closed.0 <= time_ns) > MOST {
            for (start, end, _) in std::mem::take(&mut self.closed) {
                self.push(start, end, if start <= time_ns { gap_ns } else { 0 });
            }
            gap_ns *= 2;
        }
    }

    pub fn close(&mut self, time_ns: u64) {
        self.depth = self.depth.min(1);
        self.leave(time_ns);
    }

    /// Joins it to the last stretch across a gap of up to `gap_ns`.
    fn push(&mut self, start: u64, end: u64, gap_ns: u64) {
        match self.closed.last_mut() {
            _ if end <= start => {}
            Some(last) if start <= last.1.saturating_add(gap_ns) => {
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

    pub fn open_since(&self) -> Option<u64> {
        (self.depth > 0).then_some(self.open_since)
    }

    /// The first moment inside, from `time_ns` on.
    pub fn next_inside(&self, time_ns: u64) -> Option<u64> {
        let next = self.closed.get(self.closed.partition_point(|closed| closed.1 <= time_ns));
        next.map(|next| next.0).or(self.open_since()).map(|start| start.max(time_ns))
    }

    pub fn contains(&self, time_ns: u64) -> bool {
        self.next_inside(time_ns) == Some(time_ns)
    }

    pub fn overlap(&self, start: u64, end: u64) -> u64 {
        let up_to = |time: u64| {
            let begun = &self.closed[..self.closed.partition_point(|closed| closed.0 < time)];
            let open = self.open_since().map_or(0, |start| time.saturating_sub(start));
            open + begun.last().map_or(0, |&(_, end, length)| length - end.saturating_sub(time))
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
        assert!(intervals.contains(35) && intervals.overlap(15, 35) == 10);
        intervals.close(40);
        assert_eq!(intervals.closed, [(10, 20, 10), (30, 40, 20)]);
        assert_eq!([9, 10, 19, 20].map(|time| intervals.contains(time)), [false, true, true, false]);
        assert_eq!([(0, 99), (15, 35), (21, 29)].map(|(start, end)| intervals.overlap(start, end)), [20, 10, 0]);
    }

    #[test]
    fn the_shortest_past_gaps_are_joined_first() {
        let mut intervals = Intervals::default();
        for index in 0..MOST as u64 + 4 {
            let start = index * 100 + index / 2 * 1000;
            intervals.enter(start);
            intervals.leave(start + 10);
        }
        let now = (MOST as u64 + 2) * 600;
        intervals.coarsen_before(now);
        assert!(intervals.closed.len() < MOST && intervals.contains(50) && !intervals.contains(500));
        assert_eq!(intervals.overlap(now, now + 1000), 20);
    }
}
