//! Carries stacks from one profile into a new one, so that what they do not use is left behind.

use super::{Builder, Profile};

pub struct LocationCopies<'a> {
    from: &'a Profile,
    /// By the old index.
    copies: Vec<Option<u32>>,
}

impl<'a> LocationCopies<'a> {
    pub fn new(from: &'a Profile) -> Self {
        Self { from, copies: vec![None; from.locations.len()] }
    }

    /// Its index in `builder`, which must be the same in each call.
    pub fn of(&mut self, index: u32, builder: &mut Builder) -> u32 {
        *self.copies[index as usize].get_or_insert_with(|| {
            let mut location = self.from.locations[index as usize].clone();
            for line in &mut location.lines {
                line.function = builder.function(self.from.functions[line.function as usize].clone());
            }
            builder.location(location)
        })
    }
}
