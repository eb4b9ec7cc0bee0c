//! Numbers by which a profile is known again, so that merging counts no run twice.

use super::Profile;

/// These numbers are stored, so the hash must never change.
fn hash(parts: &[&[u8]]) -> u64 {
    let mut context = ring::digest::Context::new(&ring::digest::SHA256);
    parts.iter().for_each(|part| context.update(part));
    context.finish().as_ref().first_chunk().copied().map_or(0, u64::from_le_bytes)
}

impl Profile {
    /// One number for each run that it holds.
    pub fn runs(&self) -> Vec<u64> {
        let run = &self.run;
        if !self.made_from.is_empty() {
            self.made_from.clone()
        } else if self.health.is_some() {
            vec![hash(&[&run.started_unix_ns.to_le_bytes(), &run.duration_seconds.to_le_bytes(), run.host.as_bytes()])]
        } else {
            vec![self.checksum()]
        }
    }

    /// Of the functions' self costs. A merged profile's checksum is the wrapping sum of those of its parts.
    pub fn checksum(&self) -> u64 {
        let mut of_function = vec![None; self.functions.len()];
        let terms = self.aggregates.iter().filter_map(|aggregate| {
            let mut locations = self.stacks[aggregate.stack as usize].locations.iter().rev();
            let leaf =
                locations.find_map(|&location| self.locations[location as usize].lines.last())?.function as usize;
            let name = *of_function[leaf].get_or_insert_with(|| hash(&[self.functions[leaf].name.as_bytes()]));
            Some(name.wrapping_mul(aggregate.weight))
        });
        terms.fold(0, u64::wrapping_add)
    }
}
