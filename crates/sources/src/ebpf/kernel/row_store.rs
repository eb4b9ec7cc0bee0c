//! The kernel's copy of the unwind rows.
//!
//! Directories fill the start of the array. Chunks go round the rest, so the oldest give way when
//! it is full, and code that is still hot is simply built again. A chunk leaves its directory
//! long before its words are reused, so no walk can be in the middle of it.

use std::collections::VecDeque;
use std::ops::Range;

use sampler_profile::intern::Interner;
use sampler_symbolize::unwind::Row;
use sampler_walker::cpu::Rule;

use super::shared_array::SharedArray;

/// 8 MiB, which holds the rows of about 40 MB of C++. Allocating more would slow the start.
pub(super) const ROW_WORDS: usize = 2 << 20;

pub struct RowStore {
    words: SharedArray<u32>,
    /// The words that no directory has, in order. All are zero.
    vacant: Vec<Range<u32>>,
    /// Counts every word that chunks have used or skipped, without wrapping.
    cursor: usize,
    /// The chunks in the ring, oldest first: the cursor at their start, and their directory word.
    resident: VecDeque<(usize, usize)>,
    rules: SharedArray<Rule>,
    known_rules: Interner<Rule>,
    pub ran_out_of_room: bool,
}

impl RowStore {
    pub(super) fn new(words: SharedArray<u32>, rules: SharedArray<Rule>) -> Self {
        let known_rules = [Rule::MISSING].into_iter().collect();
        let (vacant, resident) = (Vec::new(), VecDeque::new());
        let mut store = Self { words, vacant, cursor: 0, resident, rules, known_rules, ran_out_of_room: false };
        store.keep_only(&[]);
        store
    }

    /// Where the ring starts, and also how far ahead of the cursor it is kept clear.
    fn eighth(&self) -> usize {
        self.words.len() / 8
    }

    /// Makes an empty directory for a file.
    pub fn add_directory(&mut self, chunks: u32) -> Option<u32> {
        let room = self.vacant.iter_mut().find(|words| words.len() >= chunks as usize);
        self.ran_out_of_room |= room.is_none();
        room.map(|words| {
            words.start += chunks;
            words.start - chunks
        })
    }

    /// Frees all but these directories, which must be in order. Rows do not say which rules are
    /// still in use, so if those are full, all chunks go too.
    pub fn keep_only(&mut self, directories: &[Range<u32>]) {
        let has_full_rules = self.known_rules.len() == self.rules.len();
        self.resident.retain(|&(_, entry)| {
            let around = directories.get(directories.partition_point(|words| words.end as usize <= entry));
            let stays = !has_full_rules && around.is_some_and(|words| words.start as usize <= entry);
            if !stays {
                self.words.set(entry, 0);
            }
            stays
        });
        if has_full_rules {
            self.known_rules.truncate(1);
        }
        // Word 0 stays unused, so that 0 can mean "none".
        let starts = [1].into_iter().chain(directories.iter().map(|words| words.end));
        let ends = directories.iter().map(|words| words.start).chain([self.eighth() as u32]);
        self.vacant = starts.zip(ends).map(|(start, end)| start..end).filter(|words| !words.is_empty()).collect();
        self.ran_out_of_room = false;
    }

    pub fn words_written(&self) -> usize {
        self.cursor
    }

    pub fn has_chunk(&self, directory: u32, chunk: u32) -> bool {
        self.words.as_slice()[(directory + chunk) as usize] != 0
    }

    pub fn add_chunk(&mut self, directory: u32, chunk: u32, rows: &[Row]) {
        let (length, ring_length) = (1 + rows.len(), self.words.len() - self.eighth());
        if self.cursor % ring_length + length > ring_length {
            self.cursor = self.cursor.next_multiple_of(ring_length);
        }
        let clear_until = self.cursor + length + self.eighth();
        while let Some((_, entry)) = self.resident.pop_front_if(|(start, _)| *start + ring_length < clear_until) {
            self.words.set(entry, 0);
        }
        let (start, entry) = (self.eighth() + self.cursor % ring_length, (directory + chunk) as usize);
        self.words.set(start, rows.len() as u32);
        for (index, row) in rows.iter().enumerate() {
            let word = u32::from(row.offset) << 16 | self.index_of(row.rule);
            self.words.set(start + 1 + index, word);
        }
        self.words.set(entry, start as u32);
        self.resident.push_back((self.cursor, entry));
        self.cursor += length;
    }

    /// What the kernel would find. `None` if the chunk is not here, or its rule may have found no room.
    #[cfg(test)]
    fn rule(&self, directory: u32, chunk: u32, offset: u16) -> Option<Rule> {
        let words = self.words.as_slice();
        let start = Some(words[(directory + chunk) as usize] as usize).filter(|&start| start != 0)?;
        let rows = &words[start + 1..][..words[start] as usize];
        let index = rows[..rows.partition_point(|row| row >> 16 <= offset.into())].last()? & 0xffff;
        (index != 0 || self.known_rules.len() < self.rules.len()).then(|| self.known_rules[index as usize])
    }

    fn index_of(&mut self, rule: Rule) -> u32 {
        let index = self.known_rules.get_index_of(&rule).unwrap_or_else(|| {
            if self.known_rules.len() == self.rules.len() {
                self.ran_out_of_room = true;
                return 0;
            }
            self.rules.set(self.known_rules.len(), rule);
            self.known_rules.insert_full(rule).0
        });
        index as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(number: u32) -> Rule {
        Rule::of_size(number.into())
    }

    #[test]
    fn old_chunks_give_way_and_none_is_ever_misread() {
        let mut store = RowStore::new(SharedArray::unshared(800), SharedArray::unshared(128));
        let directory = store.add_directory(90).unwrap();
        for newest in 0..90 {
            let rows: Vec<_> = (0..10 + newest as u16 % 23).map(|offset| Row { offset, rule: rule(newest) }).collect();
            store.add_chunk(directory, newest, &rows);
            for chunk in 0..=newest {
                let found = store.rule(directory, chunk, 5);
                assert!(found == Some(rule(chunk)) || (found.is_none() && chunk + 15 < newest), "{chunk} of {newest}");
            }
        }
        assert!(!store.has_chunk(directory, 0) && !store.ran_out_of_room);
        assert_eq!((store.add_directory(10), store.ran_out_of_room), (None, true));
    }

    #[test]
    fn a_rule_with_no_room_is_unknown_and_not_missing() {
        let mut store = RowStore::new(SharedArray::unshared(800), SharedArray::unshared(2));
        let directory = store.add_directory(1).unwrap();
        store.add_chunk(directory, 0, &[Row { offset: 0, rule: rule(1) }, Row { offset: 9, rule: rule(2) }]);
        assert_eq!([8, 9].map(|offset| store.rule(directory, 0, offset)), [Some(rule(1)), None]);
        store.keep_only(std::slice::from_ref(&(directory..directory + 1)));
        assert!(!store.has_chunk(directory, 0) && !store.ran_out_of_room);
        store.add_chunk(directory, 0, &[Row { offset: 0, rule: rule(2) }]);
        assert_eq!(store.rule(directory, 0, 9), Some(rule(2)));
    }

    #[test]
    fn a_freed_directory_comes_back_empty_and_its_neighbours_stay() {
        let mut store = RowStore::new(SharedArray::unshared(800), SharedArray::unshared(128));
        let [first, freed, last] = [1, 2, 3].map(|number| {
            let directory = store.add_directory(33).unwrap();
            for chunk in [0, 32] {
                store.add_chunk(directory, chunk, &[Row { offset: 0, rule: rule(number) }]);
            }
            directory
        });
        assert_eq!(store.add_directory(1), None);
        store.keep_only(&[first..first + 33, last..last + 33]);
        assert_eq!([34, 33, 1].map(|chunks| store.add_directory(chunks)), [None, Some(freed), None]);
        for chunk in [0, 32] {
            let found = [first, freed, last].map(|directory| store.rule(directory, chunk, 0));
            assert_eq!(found, [Some(rule(1)), None, Some(rule(3))]);
        }
    }
}
