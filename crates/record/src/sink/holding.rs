//! The memory that one stack holds, and when that grew.
//!
//! A release is taken from the latest growth, whichever block it was. So a buffer that keeps being replaced by a
//! larger one shows as growing, and a cache that only replaces its entries does not.

/// Bytes that have been held since a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rise {
    pub time_ns: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Holding {
    /// In order of time.
    rises: Vec<Rise>,
    /// What was held at the peak of this time, and has been released since.
    released: (u64, Vec<Rise>),
}

impl Holding {
    pub fn add(&mut self, rise: Rise) {
        self.rises.push(rise);
    }

    /// `peak_ns` is when all stacks together held most.
    pub fn release(&mut self, mut bytes: u64, peak_ns: u64) {
        if self.released.0 != peak_ns {
            self.released = (peak_ns, Vec::new());
        }
        while let Some(latest) = self.rises.last_mut().filter(|_| bytes > 0) {
            let part = bytes.min(latest.bytes);
            self.released.1.extend((latest.time_ns <= peak_ns).then_some(Rise { bytes: part, ..*latest }));
            (latest.bytes, bytes) = (latest.bytes - part, bytes - part);
            self.rises.pop_if(|latest| latest.bytes == 0);
        }
    }

    pub fn now(&self) -> &[Rise] {
        &self.rises
    }

    pub fn at_peak(&self, peak_ns: u64) -> impl Iterator<Item = &Rise> {
        let released = self.released.1.iter().filter(move |_| self.released.0 == peak_ns);
        self.rises.iter().take_while(move |rise| rise.time_ns <= peak_ns).chain(released)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_that_doubles_keeps_its_history_and_its_part_of_the_peak() {
        let (mut holding, rise) = (Holding::default(), |time_ns, bytes| Rise { time_ns, bytes });
        holding.add(rise(1, 10));
        for (time_ns, bytes) in [(2, 20), (3, 40)] {
            holding.add(rise(time_ns, bytes));
            holding.release(bytes / 2, 0);
        }
        assert_eq!(holding.now(), [rise(1, 10), rise(2, 10), rise(3, 20)]);
        holding.release(35, 2);
        assert_eq!(holding.now(), [rise(1, 5)]);
        assert_eq!(holding.at_peak(2).map(|rise| rise.bytes).sum::<u64>(), 20);
    }
}
