//! The calls of one thread that wait to be sent, as one record of the kind `P`.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Call = 0,
    Resumption = 1,
    Return = 2,
}

/// A function's name as JSON text, and its place in the batch that last used it.
pub struct Name {
    json: String,
    batch_number: Option<u64>,
    index: u64,
}

impl Name {
    pub fn new(json: String) -> Self {
        Self { json, batch_number: None, index: 0 }
    }
}

/// Each batch has its own list of names, so a recorder that joins later needs nothing from earlier ones.
#[derive(Default)]
pub struct Batch {
    pub tid: u64,
    number: u64,
    names: String,
    name_count: u64,
    last_ns: u64,
    /// Two numbers for each event: its name's index and its kind, and the time since the last event. The recorder's
    /// `marking/record.rs` describes their digits.
    events: String,
}

impl Batch {
    /// Gives the bytes that it has grown by.
    #[inline]
    pub fn add(&mut self, event: Event, name: &mut Name, time_ns: u64) -> usize {
        let before = self.names.len() + self.events.len();
        if name.batch_number != Some(self.number) {
            (name.batch_number, name.index) = (Some(self.number), self.name_count);
            self.name_count += 1;
            self.names.extend([&name.json, ","]);
        }
        self.add_number(name.index << 2 | event as u64);
        self.add_number(time_ns - self.last_ns);
        self.last_ns = time_ns;
        self.names.len() + self.events.len() - before
    }

    #[inline]
    fn add_number(&mut self, mut number: u64) {
        while number >= 32 {
            self.events.push(char::from(b']' + (number % 32) as u8));
            number /= 32;
        }
        self.events.push(char::from(b'#' + number as u8));
    }

    /// Empties it, and gives its record if it had events.
    pub fn take(&mut self) -> Option<String> {
        let (names, events) = (self.names.strip_suffix(',')?, &self.events);
        let record = format!(r#"["P",{},0,0,null,null,[{names}],"{events}"]"#, self.tid);
        self.names.clear();
        self.events.clear();
        (self.number, self.name_count, self.last_ns) = (self.number + 1, 0, 0);
        Some(record)
    }
}
